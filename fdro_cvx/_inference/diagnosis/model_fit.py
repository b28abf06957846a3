"""How well the reward model predicts rows that it has not seen."""

import numpy as np

from ..._core.arrays import Floats
from ..._data.folds import in_folds
from ..._data.log import LogData
from ..._data.rows import Rows
from ..._rewards.empirical import action_means
from ..._rewards.model import Rewards

_FOLDS = 5
_LEAST_ROWS = 20
# Past this many rows, one fold measures the error well enough.
_MANY_ROWS = 2_000


def _errors(train: Rows, test: Rows, rewards: Rewards) -> Floats:
    """The held-out mass, and the squared errors of the model and of each action's mean."""
    plain = action_means(train, len(rewards.layout.actions))
    expected = rewards.held_out_means(train, test)
    squares = (test.mass @ (test.reward - guess) ** 2 for guess in (expected, plain[test.action]))
    return np.array([test.mass.sum(), *squares])


def held_out_fit(log: LogData, rewards: Rewards) -> tuple[float, float]:
    """The root mean square error, and the share of the error of each action's mean that the model removes.

    Both are NaN for a tiny log, and for a model that has no distribution. Under the empirical
    model, a pair whose rows are all held out gets its action's mean.
    """
    count = log.rows.counts
    totals = np.zeros(3)
    if count.sum() < _LEAST_ROWS or not rewards.has_distribution:
        return np.nan, np.nan
    rows = in_folds(log.rows, _FOLDS, np.random.default_rng(0))
    for number in range(_FOLDS if count.sum() < _MANY_ROWS else 1):
        train = rows.without_fold(number)
        test = rows.in_fold(number)
        if len(train) and len(test):
            totals += _errors(train, test, rewards)
    if not totals[0]:
        return np.nan, np.nan
    return float(np.sqrt(totals[1] / totals[0])), float(1 - totals[1] / totals[2]) if totals[2] else np.nan
