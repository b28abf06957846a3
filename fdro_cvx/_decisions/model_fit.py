"""How well the reward model predicts rows that it has not seen."""

import numpy as np

from .._base.arrays import Floats
from .._logs.contexts import Contexts
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .._rewards.conditional import fit_conditional
from .._rewards.fitted import FittedRewards
from .._rewards.model import BLOCK_ATOMS, Rewards
from .held_out import counts, drawn_counts, with_counts

_HELD_OUT = 0.2
_DRAWS = 5
_LEAST_ROWS = 20
# Past this many rows, one draw measures the error well enough.
_MANY_ROWS = 2_000


def _means(rows: Rows, key: np.ndarray, fallback: Floats) -> Floats:
    mass = np.bincount(key, rows.mass, len(fallback))
    total = np.bincount(key, rows.mass * rows.reward, len(fallback))
    return np.divide(total, mass, out=fallback.copy(), where=mass > 0)


def _modelled(train: Rows, test: Rows, contexts: Contexts, actions: int, estimator: object) -> Floats:
    model = fit_conditional(train, contexts, actions, estimator)
    wanted, place = np.unique(test.context, return_inverse=True)
    step, means = max(BLOCK_ATOMS // (actions * model.atoms), 1), []
    for first in range(0, len(wanted), step):
        outcomes, probability = model.predict(contexts.take(wanted[first : first + step]))
        means.append((outcomes * probability).sum(axis=-1))
    return np.concatenate(means)[place, test.action]


def _errors(train: Rows, test: Rows, rewards: Rewards) -> Floats:
    """The held-out mass, and the squared errors of the model and of each action's mean."""
    contexts, actions = rewards.layout.shape
    plain = _means(train, train.action, np.full(actions, np.average(train.reward, weights=train.mass)))
    if isinstance(rewards, FittedRewards):
        predicted = _modelled(train, test, rewards.layout.contexts, actions, rewards.estimator)
    else:
        predicted = _means(train, train.pair(actions), np.tile(plain, contexts))[test.pair(actions)]
    squares = (test.mass @ (test.reward - guess) ** 2 for guess in (predicted, plain[test.action]))
    return np.array([test.mass.sum(), *squares])


def held_out_fit(log: BanditLog, rewards: Rewards) -> tuple[float, float]:
    """The root mean square error, and the share of the error of each action's mean that the model removes.

    Both are NaN for a tiny log, and for a model that has no distribution. Under the empirical
    model, a pair whose rows are all held out gets its action's mean.
    """
    rows, random = log._rows, np.random.default_rng(0)
    count, totals = counts(rows), np.zeros(3)
    if count.sum() < _LEAST_ROWS or not (rewards.name == "empirical" or isinstance(rewards, FittedRewards)):
        return np.nan, np.nan
    for _ in range(_DRAWS if count.sum() < _MANY_ROWS else 1):
        held = drawn_counts(rows, _HELD_OUT, random)
        train, test = with_counts(rows, count - held)[0], with_counts(rows, held)[0]
        if len(train) and len(test):
            totals += _errors(train, test, rewards)
    if not totals[0]:
        return np.nan, np.nan
    return float(np.sqrt(totals[1] / totals[0])), float(1 - totals[1] / totals[2]) if totals[2] else np.nan
