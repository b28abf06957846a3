"""What both estimators ask of the reward layer. Its two sides are the worst case and the best."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Floats
from .._base.solution import Solution
from .._logs.log import BanditLog
from .._rewards.model import Block
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.ratio import RatioBound
from .._worst_case.engine import solve
from .._worst_case.influence import Tangent
from .._worst_case.problem import Radii


@dataclass(frozen=True, eq=False)
class Step:
    """A set at one step of its sweep."""

    uncertainty_set: UncertaintySet
    radii: Radii


NO_SHIFT = Step(KLBall(0), (np.zeros(1),))


def has_two_outcomes(log: BanditLog) -> bool:
    """Whether the rewards are successes and failures."""
    outcomes = log._cells.outcomes
    return outcomes is not None and len(outcomes) == 2


def informative_share(log: BanditLog, step: Step) -> Floats:
    """(context, action): the part 1 / E ρ² of a pair's rows that its worst case rests on.

    For a KL ball it is that of normal rewards. Two outcomes have no tail that the rows could miss.
    """
    kind, shape = step.uncertainty_set, log._cells.mass.shape
    if has_two_outcomes(log):
        share = np.ones(1)
    elif isinstance(kind, RatioBound):
        share = np.array([1 / (1 + (kind.upper - 1) * (1 - kind.lower)) if kind.lower < 1 else 1.0])
    else:
        share = np.exp(-2 * step.radii[0]) if isinstance(kind, KLBall) else 1 / (1 + step.radii[0])
    return np.broadcast_to(share, shape[0] * shape[1]).reshape(shape)


def reward_ends(log: BanditLog, direction: int) -> Floats:
    """(worst or best, action): the log's extreme rewards on one side."""
    logged = (1.0 if log.higher_is_better else -1.0) * log._ends
    return np.sort(direction * (logged[:, None] - log._cost), axis=0)


def solved(block: Block, step: Step) -> tuple[Solution, Tangent]:
    """A block's worst case, and its tangent."""
    problem = block.problem(step.uncertainty_set, step.radii)
    solution = solve(problem, distribution=isinstance(step.uncertainty_set, RatioBound))
    return solution, Tangent.of(step.uncertainty_set, problem, solution)
