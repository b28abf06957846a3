"""The proof that a set is empty, and the radius that would cure it.

"Infeasible" is a solver's claim like any other. The mean of zero is 0 under every distribution, so
multipliers that bound it above 0 show that there is none.
"""

from collections.abc import Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np

from .._core.arrays import Batch, Floats
from .program import LADDER, Program
from .proof import checked, lower_bound, only_ball
from .region import FEASIBILITY, Region


@np.errstate(over="ignore", invalid="ignore")
def is_empty(batch: Batch, regions: Sequence[Region], solver: str) -> bool:
    """Whether one cell's set is proved empty, by the multipliers of the least leeway that its constraints need."""
    for formulation in (*LADDER[:2], LADDER[-1]):
        program = Program(batch, regions, replace(formulation, elastic=True))
        if not program.decision.leeways:
            return False
        program.solve(cp.norm1(cp.hstack(program.decision.leeways)), solver)
        if (
            program.has_point
            and lower_bound(batch, regions, np.zeros(len(batch.values)), True)[0] > FEASIBILITY
        ):
            return True
    return False


def least_radius(batch: Batch, regions: Sequence[Region], solver: str) -> float:
    """The radius that one cell's only ball needs to reach its other regions: infinite if none, NaN if unknown."""
    if (ball := only_ball(regions)) is None:
        return np.nan
    others = [*(region for region in regions if region is not ball), _Support(ball)]
    ball.radius = np.where(ball.radius > 0, ball.radius, 1.0)
    for formulation in LADDER[:2]:
        program = Program(batch, others, formulation)
        distance, unit, constraints = ball.measure(program.decision)
        status = program.solve(cp.sum(distance) / unit[0], solver, constraints)
        if (
            status == cp.OPTIMAL
            and (found := checked(batch, others, program.decision.solved())).is_feasible[0]
        ):
            return float(ball.distance(found.probability)[0])
    return np.inf if is_empty(batch, others, solver) else np.nan


class _Support(Region):
    """What a ball demands at any radius."""

    def __init__(self, ball: Region) -> None:
        super().__init__(ball.batch)
        self._keeps_support = ball._keeps_support

    def pose(self, decision: object) -> list[object]:
        return []

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        return np.zeros(1), np.zeros(1)

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        return values, np.zeros(1)
