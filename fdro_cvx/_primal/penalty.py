"""The Lagrangian of a ball that has no closed form, because it is a user's or meets other sets.

L(α) = min over the p that the other sets allow of  p·values + α × distance(p)
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from .._core.arrays import Batch, Floats
from .decision import Decision, Formulation
from .program import LADDER, Program
from .proof import checked, lower_bound
from .region import BallRegion, Neighbourhood, Region, RegionWithRadius


class _Penalty(Neighbourhood):
    """A ball whose distance is charged for and not limited. Its `floor` includes that charge."""

    rank = -1

    def __init__(self, ball: RegionWithRadius, multiplier: float) -> None:
        super().__init__(ball.batch)
        self._keeps_support = ball._keeps_support
        self.ball = ball
        self.multiplier = multiplier

    def pose(self, decision: Decision) -> list[Any]:
        distance, unit, constraints = self.ball.measure(decision)
        self.charge = self.multiplier / unit[0] * cp.sum(distance) if self.multiplier else cp.Constant(0.0)
        return constraints

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        return np.zeros(1), np.zeros(1)

    def floor(self, values: Floats) -> Floats:
        assert isinstance(self.ball, BallRegion)
        return self.ball.lagrangian(values, np.array([max(self.multiplier, 1e-200)]))


@np.errstate(over="ignore", invalid="ignore")
def solved_lagrangian(
    batch: Batch,
    ball: RegionWithRadius,
    others: Sequence[Region],
    values: Floats,
    multiplier: float,
    aim: float,
) -> tuple[float, float]:
    """A lower and an upper bound on L(α) for one cell, within ``aim`` of each other where that can be had.

    The upper one is attained by a checked distribution, and the lower one follows from the other sets'
    multipliers. A user's ball has no formula for that, so there it is the optimum that the solver reports.
    """
    penalty = _Penalty(ball, multiplier)
    regions = [penalty, *others]
    lower = float(values.min())
    upper = np.inf
    # A solver may call none of the tight tolerances met, so its own come last.
    for formulation in (*LADDER[:2], LADDER[-1], Formulation()):
        program = Program(batch, regions, formulation)
        objective = values @ program.decision.p + penalty.charge
        status = program.solve(objective, cp.CLARABEL)
        if not program.has_point:
            continue
        point = checked(batch, regions, program.decision.solved())
        charge = multiplier * ball.distance(point.probability)[0] if multiplier else 0.0
        attained = values @ point.probability + charge + point.breach_cost[0]
        if point.is_feasible[0]:
            upper = np.fmin(upper, attained)
        if isinstance(ball, BallRegion):
            lower = np.fmax(lower, lower_bound(batch, regions, values)[0])
        elif status == cp.OPTIMAL:
            lower = np.fmin(objective.value, upper)
        if upper - lower <= aim:
            break
    return lower, upper
