"""The reward layer as an interval needs it: Q, and what each row says about its error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base.arrays import Array, Floats, Integers
from .._base.solution import Solution
from .._rewards.model import Block
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.ratio import RatioBound
from .._worst_case.engine import solve
from .._worst_case.problem import Radii
from .influence import Tangent
from .units import Units


@dataclass(frozen=True, eq=False)
class Step:
    """A set at one step of its sweep."""

    uncertainty_set: UncertaintySet
    radii: Radii


NO_SHIFT = Step(KLBall(0), (np.zeros(1),))


@dataclass(frozen=True, eq=False)
class Side:
    """The worst case of the rewards, or of their negatives, which is −Q⁺.

    ``q`` is over (model, context, action). The other arrays are over the rows: the influence φ of
    each, its distance from the mean, and whether its pair is saturated.
    """

    q: Floats
    influence: Floats
    residual: Floats
    saturated: Array

    @classmethod
    def empty(cls, models: int, shape: tuple[int, int], rows: int) -> Self:
        """Room for the results."""
        return cls(np.zeros((models, *shape)), np.zeros(rows), np.zeros(rows), np.zeros(rows, dtype=bool))

    def record(
        self, rows: Integers, cells: Integers, rewards: Floats, solution: Solution, tangent: Tangent
    ) -> None:
        """Set some rows against the cells of a solved block."""
        self.influence[rows] = tangent(cells, rewards)
        self.residual[rows] = rewards - solution.nominal_value[cells]
        self.saturated[rows] = tangent.saturated[cells]


def net_rewards(units: Units) -> Floats:
    """Each row's reward in the package's sign, after its action's cost."""
    sign = 1.0 if units.log.higher_is_better else -1.0
    return sign * units.rows.reward - units.log._cost[units.rows.action]


def has_two_outcomes(units: Units) -> bool:
    """Whether the rewards are successes and failures."""
    outcomes = units.log._cells.outcomes
    return outcomes is not None and len(outcomes) == 2


def informative_share(units: Units, step: Step) -> Floats:
    """(context, action): the part 1 / E ρ² of a pair's rows that its worst case rests on.

    For a KL ball it is that of normal rewards. Two outcomes have no tail that the rows could miss.
    """
    kind, shape = step.uncertainty_set, units.log._cells.mass.shape
    if has_two_outcomes(units):
        share = np.ones(1)
    elif isinstance(kind, RatioBound):
        share = np.array([1 / (1 + (kind.upper - 1) * (1 - kind.lower)) if kind.lower < 1 else 1.0])
    else:
        share = np.exp(-2 * step.radii[0]) if isinstance(kind, KLBall) else 1 / (1 + step.radii[0])
    return np.broadcast_to(share, shape[0] * shape[1]).reshape(shape)


def reward_ends(units: Units, direction: int) -> Floats:
    """(worst or best, action): the log's extreme rewards on one side."""
    logged = (1.0 if units.log.higher_is_better else -1.0) * units.rows.reward
    return np.sort(direction * (np.array([[logged.min()], [logged.max()]]) - units.log._cost), axis=0)


def solved(block: Block, step: Step) -> tuple[Solution, Tangent]:
    """A block's worst case, and its tangent."""
    problem = block.problem(step.uncertainty_set, step.radii)
    solution = solve(problem, distribution=isinstance(step.uncertainty_set, RatioBound))
    return solution, Tangent.of(step.uncertainty_set, problem, solution)
