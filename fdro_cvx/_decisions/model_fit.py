"""How well the reward model predicts rows that it has not seen."""

import numpy as np

from .._base.arrays import Floats, Integers
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .._rewards.fitted import FittedRewards
from .._rewards.model import Rewards
from .held_out import in_folds, predicted

_FOLDS = 5
_LEAST_ROWS = 20
# Past this many rows, one fold measures the error well enough.
_MANY_ROWS = 2_000


def _means(rows: Rows, key: Integers, fallback: Floats) -> Floats:
    mass = np.bincount(key, rows.mass, len(fallback))
    total = np.bincount(key, rows.mass * rows.reward, len(fallback))
    return np.divide(total, mass, out=fallback.copy(), where=mass > 0)


def _errors(train: Rows, test: Rows, rewards: Rewards) -> Floats:
    """The held-out mass, and the squared errors of the model and of each action's mean."""
    contexts, actions = rewards.layout.shape
    plain = _means(train, train.action, np.full(actions, np.average(train.reward, weights=train.mass)))
    if isinstance(rewards, FittedRewards):
        means = predicted(train, rewards.layout.contexts, test.context, actions, rewards.estimator)[0]
        expected = means[np.arange(len(test)), test.action]
    else:
        expected = _means(train, train.pair(actions), np.tile(plain, contexts))[test.pair(actions)]
    squares = (test.mass @ (test.reward - guess) ** 2 for guess in (expected, plain[test.action]))
    return np.array([test.mass.sum(), *squares])


def held_out_fit(log: BanditLog, rewards: Rewards) -> tuple[float, float]:
    """The root mean square error, and the share of the error of each action's mean that the model removes.

    Both are NaN for a tiny log, and for a model that has no distribution. Under the empirical
    model, a pair whose rows are all held out gets its action's mean.
    """
    count, totals = log._rows.counts, np.zeros(3)
    if count.sum() < _LEAST_ROWS or not (rewards.name == "empirical" or isinstance(rewards, FittedRewards)):
        return np.nan, np.nan
    rows, fold = in_folds(log._rows, _FOLDS, np.random.default_rng(0))
    for number in range(_FOLDS if count.sum() < _MANY_ROWS else 1):
        train, test = rows.take(fold != number), rows.take(fold == number)
        if len(train) and len(test):
            totals += _errors(train, test, rewards)
    if not totals[0]:
        return np.nan, np.nan
    return float(np.sqrt(totals[1] / totals[0])), float(1 - totals[1] / totals[2]) if totals[2] else np.nan
