"""The outer search: the β at which p ∝ p0 exp(−β x + θ·f), with θ meeting the bounds, uses up the radius.

Each step is Newton's for the root of the divergence, within a bracket, and moves θ along its tangent
before the inner search corrects it. If the ball is slack, β grows until the radius no longer matters.

``terms`` is (term, atom): row 0 is x, the values scaled to [0, 1], and the other rows are the features f.
``theta`` holds their coefficients in the exponent, so that ``theta[0]`` is −β.
"""

import math

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._core.compiled import compiled, subroutine
from .bounds import (
    IMPOSSIBLE,
    MET,
    MOST_STEPS,
    NEGLIGIBLE_MASS,
    Bounds,
    advance,
    length_to_zero,
    measure_residuals,
    meet_bounds,
    regress,
)
from .tilt import (
    LARGEST_RADIUS,
    Tilt,
    absolute_dot,
    combine,
    covariance_of,
    divergence_of,
    dot,
    move,
    safe_length,
    smallest_size,
)

# A ball counts as slack once the rest of its radius is worth less than this share of the mean of x.
_SLACK = 1e-11


@subroutine(makes_arrays=True)
def _tangent(terms: Floats, theta: Floats, tilt: Tilt, size: Floats) -> tuple[Floats, float]:
    """dθ/dβ while the binding means stay put, and the variance of x that their features do not explain."""
    beta = -theta[0]
    covariance = covariance_of(terms, tilt.p)
    # At a large β few atoms keep mass, too few to fix the tangent. Regressing −log(p / p0) / β in place
    # of x then lets θ grow in proportion to β wherever it is free, which keeps the other atoms empty.
    is_proportional = beta > 0 and beta * beta * covariance[0, 0] >= 100
    if is_proportional:
        terms = terms.copy()
        for i in range(len(tilt.p)):
            terms[0, i] = -max(tilt.log_ratio[i], -2 * LARGEST_RADIUS) / beta
        covariance = covariance_of(terms, tilt.p)
    active = np.zeros(len(theta), dtype=np.bool_)
    for j in range(1, len(theta)):
        active[j] = theta[j] != 0
    tangent = regress(covariance, covariance[0], active, size)
    # Where the features explain all of x, the ridge leaves a remainder that is not variance.
    variance = max((1 - 1e-11) * covariance[0, 0] - dot(tangent, covariance[0]), 1e-300)
    for j in range(1, len(theta)):
        tangent[j] += theta[j] / beta if is_proportional else 0.0
    tangent[0] = -1.0
    return tangent, variance


@subroutine(makes_arrays=True)
def _is_optimal(terms: Floats, bounds: Bounds, radius: float, theta: Floats, tilt: Tilt) -> bool:
    """Empty the atoms that a bound of 0 excludes. Then check the bounds, and the duality gap from θ alone."""
    p = tilt.p
    residual = np.zeros(len(theta))
    size = np.zeros(len(theta))
    for j in range(1, len(theta)):
        is_zero = bounds.lower[j] == 0 or bounds.upper[j] == 0
        if is_zero and absolute_dot(terms[j], p) <= NEGLIGIBLE_MASS * smallest_size(terms[j]):
            for i in range(len(p)):
                p[i] = p[i] if terms[j, i] == 0 else 0.0
    if not measure_residuals(terms, bounds, theta, p, residual, size):
        return False
    exponents = combine(terms, theta)
    shift = move(Tilt(tilt.log_nominal, np.zeros(len(p)), np.zeros(len(p))), exponents, exponents, 0.0)
    gap_times_beta = shift + radius - dot(p, exponents) - dot(theta, residual)
    scale = dot(terms[0], p) + smallest_size(terms[0])
    beta = -theta[0]
    rounding = 2e-16 * (1 + radius + absolute_dot(theta, size))
    return abs(gap_times_beta) + rounding <= 1e-9 * beta * scale + min(500 * rounding, 1e-9 * beta + 1e-12)


@subroutine(makes_arrays=True)
def _solve_cell(terms: Floats, bounds: Bounds, radius: float, theta: Floats, tilt: Tilt) -> float:
    """Move θ from 0 and the tilt from the nominal to the optimum, and return the divergence.

    That is NaN if the search failed, and above the radius if no distribution in the ball meets the bounds.
    """
    size = np.zeros(len(theta))
    most = 0.0
    for log_nominal in tilt.log_nominal:
        most = max(most, 1 - log_nominal)
    status = meet_bounds(terms, bounds, theta, tilt, size, most)
    if status != MET:
        return math.inf if status == IMPOSSIBLE else math.nan
    least = divergence = divergence_of(tilt) if absolute_dot(theta, size) else 0.0
    rounding = 2e-14 * max(radius, min(math.sqrt(radius), 1e8 * radius))
    if least > radius + rounding / 2 or radius == 0:
        return least
    smallest_x = smallest_size(terms[0])
    too_small = 0.0
    too_large = math.inf
    growth = 4.0
    slack_beta = math.inf
    for _ in range(MOST_STEPS):
        beta = -theta[0]
        before = divergence
        direction, variance = _tangent(terms, theta, tilt, size)
        root = math.sqrt(2 * max(divergence - least, 0.0))
        target = math.sqrt(2 * max(radius - least, 0.0))
        proposal = beta + (target - root) * root / (beta * variance) if root else target / math.sqrt(variance)
        if root < 0.01 * target:
            # This far below the radius, Newton's step may be mere rounding.
            proposal = max(proposal, 2 * beta)
        proposal = min(proposal, growth * beta + 4, 2 * slack_beta)
        crosses_bracket = abs(proposal - beta) > (too_large - too_small) * 0.9
        if crosses_bracket or not too_small < proposal < too_large:
            proposal = (too_small + too_large) / 2 if too_large < math.inf else 2 * beta + 1e-12
        for j in range(len(theta)):
            direction[j] *= proposal - beta
        change = combine(terms, direction)
        length = safe_length(tilt, change, min(1.0, length_to_zero(theta, direction, bounds)))
        advance(theta, direction, length)
        # A long step starts afresh from θ, so that rounding does not pile up. The last ones must be smooth.
        if abs(theta[0] + beta) > 0.1 * beta:
            move(tilt, combine(terms, theta), change, 0.0)
        else:
            move(tilt, tilt.log_ratio, change, length)
        if meet_bounds(terms, bounds, theta, tilt, size, math.inf) != MET:
            break
        beta = -theta[0]
        divergence = divergence_of(tilt)
        slack_beta = max(radius / (dot(terms[0], tilt.p) + smallest_x), 1.0) / _SLACK
        is_binding = abs(divergence - radius) <= 1e-10 * min(radius, beta) + rounding
        if is_binding or (divergence < radius and beta > slack_beta):
            if _is_optimal(terms, bounds, radius, theta, tilt):
                return radius if is_binding else divergence
            break
        if divergence < radius:
            too_small = beta
        else:
            too_large = beta
        # Nearly tied values leave long plateaus, which only ever larger steps can cross.
        growth = min(4 * growth, 1e3) if abs(divergence - before) < 1e-6 * radius else 4.0
    return math.nan


@compiled()
def solve_cells(
    terms: Floats,
    log_nominal: Floats,
    offsets: Integers,
    bounds: Bounds,
    radius: Floats,
    first: int,
    last: int,
    theta: Floats,
    p: Floats,
    divergence: Floats,
) -> None:
    """Solve a run of cells. ``theta`` and ``bounds`` are (cell, term), and ``p`` starts as the nominal."""
    for cell in range(first, last):
        atoms = slice(offsets[cell], offsets[cell + 1])
        tilt = Tilt(log_nominal[atoms], np.zeros(len(p[atoms])), p[atoms])
        cell_bounds = Bounds(bounds.lower[cell], bounds.upper[cell])
        divergence[cell] = _solve_cell(terms[:, atoms].copy(), cell_bounds, radius[cell], theta[cell], tilt)
