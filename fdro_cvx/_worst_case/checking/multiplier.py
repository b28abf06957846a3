"""The dual function of a set's only ball, at a multiplier that a user gives.

g(α) = min over the p that the rest of the set allows of  p·values + α (distance(p) − radius)

By weak duality, every α ≥ 0 makes it a lower bound on the worst case.
"""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Floats
from ..._core.solution import Proof
from ..._primal.proof import only_ball, standardised
from ..._primal.region import BallRegion
from ..problem import Problem


def _by_cones(problem: Problem, values: Floats, multiplier: float, aim: float) -> tuple[float, float]:
    """Bounds on one cell's Lagrangian. The radius only scales its program, so one of 0 or ∞ is replaced."""
    from ..._primal.penalty import solved_lagrangian

    radii = tuple(
        radius if radius is None or 0 < radius[0] < np.inf else np.ones(1) for radius in problem.radii
    )
    regions = replace(problem, radii=radii).regions()
    ball = only_ball(regions)
    assert ball is not None
    others = [region for region in regions if region is not ball]
    return solved_lagrangian(problem.batch, ball, others, values, multiplier, aim)


@np.errstate(over="ignore", invalid="ignore")
def dual_function(problem: Problem, multiplier: Floats, truth: Proof, aim: Floats) -> tuple[Floats, Floats]:
    """The least and the most that g(α) can be in each cell. They are NaN where α is negative or NaN.

    For a built-in ball alone both are its closed form. Otherwise a cone program brings them within ``aim``.
    """
    batch = problem.batch
    radius = problem.ball_radius
    assert radius is not None
    low, span = problem.extent
    unit = span + (span == 0)
    values = standardised(batch, problem.free, low, unit)
    is_finite = (multiplier >= 0) & (multiplier < np.inf)
    scaled = np.where(is_finite, np.minimum(multiplier / unit, 1e100), 1.0)
    regions = problem.regions(of_dual=True) if len(problem.radii) == 1 else [None]
    if isinstance(ball := regions[0], BallRegion):
        lagrangian = np.tile(ball.lagrangian(values, np.maximum(scaled, 1e-200)), (2, 1))
    else:
        lagrangian = np.zeros((2, len(batch)))
        for cell in np.flatnonzero(is_finite & (span > 0)).tolist():
            own = problem.take(np.array([cell]))
            lagrangian[:, cell] = _by_cones(
                own, values[batch.span(cell)], scaled[cell], aim[cell] / unit[cell]
            )
    charge = np.where((multiplier > 0) & (radius > 0), multiplier * radius, 0.0)
    sides = np.where(is_finite, low + span * lagrangian - charge, np.nan)
    # As α grows, g(α) tends to the worst case at the radius 0, and falls without end at any other.
    at_infinity = np.where(radius > 0, -np.inf, [truth.bound, truth.ceiling])
    least, most = np.where(multiplier == np.inf, at_infinity, sides)
    return least, np.maximum(least, np.fmin(most, truth.ceiling))
