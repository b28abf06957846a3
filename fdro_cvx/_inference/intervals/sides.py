"""The two sides of the reward layer, as the estimators of intervals see them.

A side has a ``direction``: 1 for the worst case Q of the rewards, and −1 for the worst case of the
negated rewards, which is −Q⁺. A policy's value reads the first, and an advantage reads both.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats
from ..._data.log import LogData
from ..._sets.base import UncertaintySet
from ..._sets.kl import KLBall
from ..._sets.ratio import RatioBound
from ..._worst_case.problem import Radii


@dataclass(frozen=True, eq=False)
class Step:
    """An uncertainty set with the radii of one step of its sweep."""

    uncertainty_set: UncertaintySet
    radii: Radii


NO_SHIFT = Step(KLBall(0), (np.zeros(1),))


def has_two_outcomes(log: LogData) -> bool:
    """Whether the rewards are successes and failures."""
    outcomes = log.cells.outcomes
    return outcomes is not None and len(outcomes) == 2


def informative_share(log: LogData, step: Step) -> Floats:
    """The share of each (context, action) pair's rows that its worst case effectively rests on.

    It is 1 / E ρ², where ρ is the ratio of the worst case to the nominal. For a KL ball it is that of
    normal rewards. Two outcomes have no tail that the rows could miss.
    """
    kind = step.uncertainty_set
    shape = log.cells.mass.shape
    if has_two_outcomes(log):
        share = np.ones(1)
    elif isinstance(kind, RatioBound):
        share = np.array([1 / (1 + (kind.upper - 1) * (1 - kind.lower)) if kind.lower < 1 else 1.0])
    else:
        share = np.exp(-2 * step.radii[0]) if isinstance(kind, KLBall) else 1 / (1 + step.radii[0])
    return np.broadcast_to(share, shape[0] * shape[1]).reshape(shape)


def reward_ends(log: LogData, direction: int) -> Floats:
    """The log's least and greatest reward on one side, after each action's cost, as (2, action)."""
    logged = log.sign * log.store.ends
    return np.sort(direction * (logged[:, None] - log.cost), axis=0)
