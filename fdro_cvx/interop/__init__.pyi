from ._open_bandit import from_open_bandit as from_open_bandit
from ._open_bandit import to_action_dist as to_action_dist
from ._scikit_learn import RobustPolicy as RobustPolicy
from ._sql.export import to_sql as to_sql
from ._vowpal_wabbit import read_vowpal_wabbit as read_vowpal_wabbit
