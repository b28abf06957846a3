"""The two sides of the reward layer, as the estimators of intervals see them.

A side has a ``direction``: 1 for the worst case Q of the rewards, and −1 for the worst case of the
negated rewards, which is −Q⁺. A policy's value reads the first, and an advantage reads both.
"""

import numpy as np

from ..._core.arrays import Floats
from ..._data.log import LogData
from ..._worst_case.problem import SetAtRadius


def has_two_outcomes(log: LogData) -> bool:
    """Whether the rewards are successes and failures."""
    outcomes = log.cells.outcomes
    return outcomes is not None and len(outcomes) == 2


def informative_share(log: LogData, step: SetAtRadius) -> Floats:
    """The share of each (context, action) pair's rows that its worst case effectively rests on.

    Two outcomes have no tail that the rows could miss.
    """
    influence = step.uncertainty_set._influence
    assert influence is not None
    share = np.ones(1) if has_two_outcomes(log) else influence.informative_share(step.radius)
    return np.broadcast_to(share, log.cells.mass.size).reshape(log.cells.mass.shape)


def reward_ends(log: LogData, direction: int) -> Floats:
    """The log's least and greatest reward on one side, after each action's cost, as (2, action)."""
    logged = log.sign * log.store.ends
    return np.sort(direction * (logged[:, None] - log.cost), axis=0)
