"""The inner search: at a fixed β, the θ for which p ∝ p0 exp(−β x + θ·f) meets the bounds on the means of f.

That θ maximises the concave dual θ·bound − log Σ p0 exp(−β x + θ·f), with the sign of θⱼ fixed for an
inequality. The method is Newton's, with an active set and a line search.

``terms`` is (term, atom): row 0 is x, the values scaled to [0, 1], and the other rows are the features f.
``theta`` holds their coefficients in the exponent, so that ``theta[0]`` is −β.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.compiled import subroutine
from .tilt import (
    LARGEST_RADIUS,
    Tilt,
    absolute_dot,
    combine,
    covariance_of,
    dot,
    move,
    safe_length,
    smallest_size,
)

# A bound is met to this share of the size of its own terms, Σ p |f| + |bound|.
_TOLERANCE = 1e-12
# A bound of 0 may be met only as θ grows without limit. Atoms are emptied once their mass is below this.
NEGLIGIBLE_MASS = 1e-20
MOST_STEPS = 400
MET, IMPOSSIBLE, STUCK = range(3)


class Bounds(NamedTuple):
    """The least and the greatest mean allowed to each term. They are equal for an equality."""

    lower: Floats
    upper: Floats


@subroutine(makes_arrays=True)
def regress(covariance: Floats, target: Floats, active: Array, size: Floats) -> Floats:
    """Solve covariance · b = target on the active rows. A small ridge allows collinear and constant features."""
    matrix = covariance.copy()
    solution = target.copy()
    rows = len(target)
    for j in range(rows):
        matrix[j, j] += 1e-13 * matrix[j, j] + 1e-22 * size[j] * size[j] + 1e-300
    # Unlike Gauss–Jordan elimination, this leaves a small residual even where the matrix is nearly singular.
    for j in range(rows):
        for k in range(j + 1, rows):
            if active[j] and active[k]:
                factor = matrix[k, j] / matrix[j, j]
                solution[k] -= factor * solution[j]
                for column in range(j, rows):
                    matrix[k, column] -= factor * matrix[j, column]
    for j in range(rows - 1, -1, -1):
        for k in range(j + 1, rows):
            solution[j] -= matrix[j, k] * solution[k]
        solution[j] = solution[j] / matrix[j, j] if active[j] else 0.0
    return solution


@subroutine(makes_arrays=True)
def _newton_direction(
    covariance: Floats, residual: Floats, size: Floats, theta: Floats, bounds: Bounds
) -> Floats:
    """Newton's step for θ. A multiplier that is 0 may only move toward its violated bound."""
    active = np.zeros(len(theta), dtype=np.bool_)
    for j in range(1, len(theta)):
        active[j] = theta[j] != 0 or residual[j] != 0 or bounds.lower[j] == bounds.upper[j]
    while True:
        step = regress(covariance, residual, active, size)
        settled = True
        for j in range(1, len(theta)):
            is_wrong_way = residual[j] == 0 or (step[j] < 0) != (residual[j] < 0)
            if settled and active[j] and theta[j] == 0 and is_wrong_way and bounds.lower[j] < bounds.upper[j]:
                active[j] = settled = False
        if settled:
            return step


@subroutine()
def length_to_zero(theta: Floats, direction: Floats, bounds: Bounds) -> float:
    """How far θ can go in a direction before the multiplier of an inequality changes sign."""
    length = math.inf
    for j in range(1, len(theta)):
        if theta[j] != 0 and theta[j] / direction[j] < 0 and bounds.lower[j] < bounds.upper[j]:
            length = min(length, -theta[j] / direction[j])
    return length


@subroutine()
def advance(theta: Floats, direction: Floats, length: float) -> None:
    """Add length × direction to θ. A multiplier that this takes to 0 becomes exactly 0."""
    for j in range(len(theta)):
        theta[j] = 0.0 if length == -theta[j] / direction[j] else theta[j] + length * direction[j]


@subroutine()
def measure_residuals(
    terms: Floats, bounds: Bounds, theta: Floats, p: Floats, residual: Floats, size: Floats
) -> bool:
    """Fill in how far each mean is from where it must be, and the size of its terms. Return whether all are met."""
    is_met = True
    for j in range(1, len(theta)):
        mean = dot(terms[j], p)
        nearest = min(max(mean, bounds.lower[j]), bounds.upper[j])
        target = bounds.lower[j] if theta[j] > 0 else bounds.upper[j] if theta[j] < 0 else nearest
        size[j] = absolute_dot(terms[j], p) + abs(target)
        residual[j] = 0.0 if abs(target - mean) <= 2e-16 * size[j] else target - mean
        if (
            target == 0
            and size[j] <= NEGLIGIBLE_MASS
            and size[j] <= NEGLIGIBLE_MASS * smallest_size(terms[j])
        ):
            residual[j] = 0.0
        is_met = is_met and abs(residual[j]) <= _TOLERANCE * size[j]
    return is_met


@subroutine(makes_arrays=True)
def _search_line(tilt: Tilt, change: Floats, slope: float, noise: float, longest: float) -> float:
    """Move the tilt along a change of its exponents until the dual has nearly stopped rising.

    ``slope`` is the dual's slope at the start, which rounding blurs by ``noise``. Return the length of
    the move, which is at most ``longest``, or NaN if none was found.
    """
    start = np.zeros(len(change))
    mean = dot(tilt.p, change)
    for i in range(len(change)):
        start[i] = tilt.log_ratio[i]
        change[i] -= mean
    length = safe_length(tilt, change, min(1.0, longest))
    too_small = 0.0
    too_large = math.inf
    for _ in range(MOST_STEPS):
        gain = length * slope - move(tilt, start, change, length)
        slope_there = slope - dot(tilt.p, change)
        is_level = abs(slope_there) <= 0.25 * slope + noise and gain >= -1e-12 - length * noise
        if is_level or (slope_there > 0 and (length == longest or gain > 2 * LARGEST_RADIUS)):
            return length
        if slope_there > 0:
            too_small = length
        else:
            too_large = length
        if too_large == math.inf:
            length = min(8 * length, longest)
        elif too_large - too_small <= 1e-15 * too_large:
            return length
        else:
            length = math.sqrt(too_small) * math.sqrt(too_large) if too_small > 0 else too_large / 2
    return math.nan


@subroutine(makes_arrays=True)
def meet_bounds(terms: Floats, bounds: Bounds, theta: Floats, tilt: Tilt, size: Floats, most: float) -> int:
    """Move θ until every bound holds, and binds where θⱼ ≠ 0. No divergence exceeds ``most``.

    Return ``MET``, ``IMPOSSIBLE`` if no distribution meets the bounds, or ``STUCK``. ``size`` is filled
    with the size of each bound's terms.
    """
    residual = np.zeros(len(theta))
    for _ in range(MOST_STEPS):
        if measure_residuals(terms, bounds, theta, tilt.p, residual, size):
            return MET
        # By weak duality, every distribution that meets the bounds has at least this divergence.
        if dot(tilt.p, tilt.log_ratio) + dot(theta, residual) - _TOLERANCE * absolute_dot(theta, size) > most:
            return IMPOSSIBLE
        direction = _newton_direction(covariance_of(terms, tilt.p), residual, size, theta, bounds)
        slope = dot(direction, residual)
        noise = 1e-15 * absolute_dot(direction, size)
        longest = length_to_zero(theta, direction, bounds)
        length = _search_line(tilt, combine(terms, direction), slope, noise, longest)
        if not length > 0:
            break
        advance(theta, direction, length)
    return STUCK
