"""The steps toward the β at which the tilt p0 exp(−β x) has divergence δ, for x on a range of one."""

import math

import numpy as np
from numba.extending import register_jitable

from ..._base.compiled import compiled
from .sums import HUGE, LARGEST_SHIFT

# Below this β, two terms of the cumulant series are exact to rounding.
SERIES_BELOW = 1e-5
# A last step of this size in the exponents leaves an error of about its cube.
LAST_STEP = 1e-4
# A step also vanishes where the divergence does, so the last must start within this share of the radius.
NEAR = 1e-3
MOST_STEPS, FIRST_LEAP = 60, 4.0

Sums = tuple[float, float, float, float, float]
# β, the nearest β known to be too small and too large, and the factor of the next leap.
# A β of NaN says that these sums cannot solve the cell, which is then left to ``kl_logarithms``.
Search = tuple[float, float, float, float]

# Compiled for a batch of cells, and run by Python for one large cell, whose passes then use every core.
either_way = register_jitable(error_model="numpy", forceinline=True)


@compiled(fastmath={"contract"}, forceinline=True)
def first_guess(variance: float, skew: float, radius: float) -> float:
    """√(2δ / variance), corrected by the third cumulant."""
    beta = math.sqrt(2 * radius / variance)
    correction = beta * skew / (3 * variance)
    return beta / (1 - (correction if correction < 0.5 else 0.5))


@compiled(fastmath={"contract"}, forceinline=True)
def steps(divergence: float, variance: float, skew: float, radius: float) -> tuple[float, float]:
    """Newton's and Halley's relative steps for √KL(β) = √δ, which is nearly linear.

    ``variance`` and ``skew`` are the second and third cumulants of β x under the tilt.
    """
    newton = 2 * (math.sqrt(radius * divergence) - divergence) / variance
    damping = 1 + 0.5 * newton * (1 - skew / variance - 0.5 * variance / divergence)
    return newton, newton / (damping if (damping > 0.3) & (damping < 3) else 1.0)


@compiled(fastmath={"contract"}, forceinline=True)
def is_near_root(divergence: float, second: float, radius: float, share: float) -> bool:
    """Whether the divergence is within this share of the radius, and rounding is below 1e-9 of it.

    The divergence is a difference of terms of size √second, the root mean square of the tilt's exponents.
    """
    return (abs(divergence - radius) <= share * radius) & (second < 1e14 * radius * radius)


@either_way
def shift_of(beta: float, mean: float) -> float:
    """Centring the exponents at the mean keeps a tiny divergence clear of cancellation."""
    return min(beta * mean, LARGEST_SHIFT)


@either_way
def opening(sums: Sums, total: float, radius: float) -> tuple[float, float, float]:
    """From a cell's ``moments``: how far the mean of x falls, β, and the divergence.

    Where that takes a search, the fall is NaN and β is a first guess.
    """
    first, second, third, at_low, above = sums[0] / total, sums[1] / total, sums[2] / total, sums[3], sums[4]
    variance = second - first * first
    skew = third - first * (3 * variance + first * first)
    saturation = math.log1p(above / at_low) if above <= radius * total else math.inf
    beta = np.sqrt(2 * radius / variance)
    if not 1e-100 < total < 1e100:
        return math.nan, math.nan, radius
    if radius == 0:
        return 0.0, np.float64(0), radius
    if radius >= saturation and saturation < math.inf:
        return math.inf, math.inf, saturation
    if beta < SERIES_BELOW and variance > 1e-6 * second + 1e-180:
        return beta * variance - beta * beta * skew / 6, beta * (1 + beta * skew / (3 * variance)), radius
    return math.nan, first_guess(variance, skew, radius) if beta < 1e100 else 1.0, radius


@either_way
def advanced(
    search: Search, iteration: int, sums: Sums, shift: float, total: float, span: float, radius: float
) -> tuple[float, Search]:
    """From the ``tilted_sums`` at β: the worst mean of x, which is NaN until it is found, and the next β."""
    (beta, under, over, growth), (excess, zeroth, first, second, third) = search, sums
    log_sum = math.log1p(excess / total) if abs(excess) < 0.01 * total else np.log(zeroth / total)
    first, second, third = first / zeroth, second / zeroth, third / zeroth
    divergence, variance = -first - log_sum, second - first * first
    newton, step = steps(divergence, variance, third - first * (3 * variance + first * first), radius)
    bound, proposal, largest = shift - log_sum - radius, beta * (1 + step), HUGE * min(span, 1.0)
    # Exponents are capped at 700, which is harmless only while the capped terms are negligible.
    is_in_range = zeroth > 1e-200 * total
    is_last_step = variance > 1e-9 * second and abs(newton) * (1 + min(beta, 60 + abs(log_sum))) < LAST_STEP
    if is_in_range and is_last_step and is_near_root(divergence, second, radius, NEAR):
        return (bound + 0.5 * (radius - divergence) * step) / beta, (proposal, under, over, growth)
    under, over = (beta, over) if divergence < radius else (under, beta)
    at_rounding = abs(radius - divergence) <= 4e-16 * (abs(first) + abs(log_sum))
    if at_rounding or over - under <= 1e-15 * under or under >= largest:
        if is_in_range and is_near_root(divergence, second, radius, 1e-10):
            return bound / beta, search
        return math.nan, (math.nan, under, over, growth)
    trusted = max(under, beta / growth) < proposal < min(over, beta * growth)
    if trusted and (iteration < 12 or iteration % 2):
        beta = min(proposal, largest)
    elif under > 0 and over < math.inf:
        beta = math.sqrt(under) * math.sqrt(over)
    else:
        # Nearly tied values leave long plateaus, which only ever larger leaps can cross.
        beta = min(beta * growth, largest) if under > 0 else beta / growth
        growth = min(growth * growth, 1e30)
    return math.nan, (beta, under, over, growth)
