"""The search for the β at which the tilt p0 exp(−β x) has divergence δ, for values x scaled to [0, 1].

√KL(β) is nearly linear, so Halley's method from a first guess by cumulants usually needs two steps.
A bracket guards them. These functions see only sums, so they serve wherever the atoms lie.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.compiled import inlined, jitable
from ..vectors import where
from .sums import HUGE, LARGEST_SHIFT, Moments, TiltedSums

# Below this β, two terms of the cumulant series are exact to rounding.
SERIES_BELOW = 1e-5
# A last step of this size in the exponents leaves an error of about its cube.
LAST_STEP = 1e-4
# A step also vanishes where the divergence does, so the last must start within this share of the radius.
LAST_MISS = 1e-3
MOST_STEPS = 60
_FIRST_GROWTH = 4.0


class WorstCase(NamedTuple):
    """What the dual finds, as numbers for one cell or as arrays for many. An unsolved cell has the value NaN."""

    value: Any
    nominal_value: Any
    multiplier: Any
    divergence: Any


class Start(NamedTuple):
    """What a cell's moments tell: how far the mean of x falls, β, and the worst case's divergence.

    Where only a search can tell, ``loss`` is NaN and β is a first guess.
    """

    loss: float
    beta: float
    divergence: float


class Search(NamedTuple):
    """The state of a search, as numbers for one cell or as arrays for many.

    The root lies between ``lower`` and ``upper``, and one step changes β by at most the factor ``growth``.
    ``worst_mean``, the mean of x at the root, is NaN until the search has converged. β is NaN once it
    has given up, because floats cannot hold the cell's sums accurately.
    """

    worst_mean: Any
    beta: Any
    lower: Any
    upper: Any
    growth: Any


@inlined(fastmath={"contract"})
def first_guess(variance: float, skew: float, radius: float) -> float:
    """β = √(2δ / variance), corrected by the third cumulant of x, ``skew``."""
    beta = math.sqrt(2 * radius / variance)
    correction = beta * skew / (3 * variance)
    return beta / (1 - where(correction < 0.5, correction, 0.5))


@inlined(fastmath={"contract"})
def newton_and_halley(divergence: float, variance: float, skew: float, radius: float) -> tuple[float, float]:
    """Newton's and Halley's steps toward √KL(β) = √δ, as shares of β.

    ``variance`` and ``skew`` are the second and third cumulants of β x under the tilt.
    """
    newton = 2 * (math.sqrt(radius * divergence) - divergence) / variance
    damping = 1 + 0.5 * newton * (1 - skew / variance - 0.5 * variance / divergence)
    return newton, newton / where((damping > 0.3) & (damping < 3), damping, 1.0)


@inlined(fastmath={"contract"})
def is_near_root(divergence: float, second: float, radius: float, share: float) -> bool:
    """Whether the divergence is within this share of the radius, and rounding is below 1e-9 of it.

    The divergence is a difference of terms of size √second, the root mean square of the tilt's exponents.
    """
    return (abs(divergence - radius) <= share * radius) & (second < 1e14 * radius * radius)


@jitable
def exponent_shift(beta: Any, mean: Any) -> Any:
    """What to subtract from β x. Centring the exponents at the mean keeps a tiny divergence from cancelling."""
    return np.minimum(beta * mean, LARGEST_SHIFT)


@jitable
def start_from_moments(moments: Moments, total: float, radius: float) -> Start:
    """Solve a cell whose radius is zero, tiny or saturating in closed form, and guess β for any other."""
    first = moments.first / total
    second = moments.second / total
    variance = second - first * first
    skew = moments.third / total - first * (3 * variance + first * first)
    may_saturate = moments.mass_above <= radius * total
    saturation = math.log1p(moments.mass_above / moments.mass_at_low) if may_saturate else math.inf
    beta = np.sqrt(2 * radius / variance)
    if not 1e-100 < total < 1e100:
        return Start(math.nan, math.nan, radius)
    if radius == 0:
        return Start(0.0, np.float64(0), radius)
    if radius >= saturation and saturation < math.inf:
        return Start(math.inf, math.inf, saturation)
    if beta < SERIES_BELOW and variance > 1e-6 * second + 1e-180:
        loss = beta * variance - beta * beta * skew / 6
        return Start(loss, beta * (1 + beta * skew / (3 * variance)), radius)
    return Start(math.nan, first_guess(variance, skew, radius) if beta < 1e100 else 1.0, radius)


@jitable
def new_search(start: Start, mean: float) -> Search:
    """The search before its first step, given the nominal mean of x. It is over if a closed form applied."""
    return Search(mean - start.loss, start.beta, 0.0, math.inf, _FIRST_GROWTH)


@jitable
def is_searching(search: Search) -> Any:
    """Whether the search has neither converged nor given up."""
    return np.isnan(search.worst_mean) & ~np.isnan(search.beta)


@jitable
def take_step(
    search: Search, iteration: int, sums: TiltedSums, shift: float, total: float, span: float, radius: float
) -> Search:
    """The search after one step, from the tilted sums at its β. ``span`` is the range of the values."""
    _, beta, lower, upper, growth = search
    is_near_one = abs(sums.excess) < 0.01 * total
    log_normaliser = math.log1p(sums.excess / total) if is_near_one else np.log(sums.zeroth / total)
    first = sums.first / sums.zeroth
    second = sums.second / sums.zeroth
    divergence = -first - log_normaliser
    variance = second - first * first
    skew = sums.third / sums.zeroth - first * (3 * variance + first * first)
    newton, halley = newton_and_halley(divergence, variance, skew, radius)
    dual_times_beta = shift - log_normaliser - radius
    proposal = beta * (1 + halley)

    # Exponents are capped at 700, which is harmless only while the capped terms are negligible.
    is_in_range = sums.zeroth > 1e-200 * total
    largest_exponent = min(beta, 60 + abs(log_normaliser))
    is_last_step = variance > 1e-9 * second and abs(newton) * (1 + largest_exponent) < LAST_STEP
    if is_in_range and is_last_step and is_near_root(divergence, second, radius, LAST_MISS):
        worst_mean = (dual_times_beta + 0.5 * (radius - divergence) * halley) / beta
        return Search(worst_mean, proposal, lower, upper, growth)

    if divergence < radius:
        lower = beta
    else:
        upper = beta
    largest_beta = HUGE * min(span, 1.0)
    is_at_rounding = abs(radius - divergence) <= 4e-16 * (abs(first) + abs(log_normaliser))
    if is_at_rounding or upper - lower <= 1e-15 * lower or lower >= largest_beta:
        if is_in_range and is_near_root(divergence, second, radius, 1e-10):
            return Search(dual_times_beta / beta, beta, lower, upper, growth)
        return Search(math.nan, math.nan, lower, upper, growth)

    is_trusted = max(lower, beta / growth) < proposal < min(upper, beta * growth)
    if is_trusted and (iteration < 12 or iteration % 2):
        beta = min(proposal, largest_beta)
    elif lower > 0 and upper < math.inf:
        beta = math.sqrt(lower) * math.sqrt(upper)
    else:
        # Nearly tied values leave long plateaus, which only ever larger steps can cross.
        beta = min(beta * growth, largest_beta) if lower > 0 else beta / growth
        growth = min(growth * growth, 1e30)
    return Search(math.nan, beta, lower, upper, growth)
