"""The passes over one cell's atoms that the KL dual needs, written so that they vectorise."""

import math

from ..._base.arrays import Floats
from ..._base.compiled import compiled
from ..elementary import exp_and_expm1, of_rank, rank

_SUMS = {"reassoc", "contract", "nsz"}
HUGE = 1e300
LARGEST_SHIFT = 40.0


@compiled(fastmath=_SUMS, forceinline=True)
def extent(values: Floats, mass: Floats) -> tuple[float, float, float, float]:
    """The smallest and largest value that have mass, the total mass, and a rough mean."""
    least, most, total, moment = rank(HUGE), rank(-HUGE), 0.0, 0.0
    for i in range(len(values)):
        value, weight = values[i], mass[i]
        below, above = rank(value if weight > 0 else HUGE), rank(value if weight > 0 else -HUGE)
        least = below if below < least else least
        most = above if above > most else most
        total += weight
        moment += weight * value
    low, high = of_rank(least), of_rank(most)
    return low, high, total, min(max(moment / total, low), high)


@compiled(fastmath=_SUMS, forceinline=True)
def moments(
    values: Floats, mass: Floats, low: float, center: float, scale: float
) -> tuple[float, float, float, float, float]:
    """Three moments of (values − center) × scale, and the mass at and above the smallest value."""
    first = second = third = at_low = above = 0.0
    for i in range(len(values)):
        # The loop vectorises only if nothing is read, and no sum is changed, under a condition.
        value, weight = values[i], mass[i]
        y = (value - center) * scale
        y = y if weight > 0 else 0.0
        first += weight * y
        second += weight * y * y
        third += weight * y * y * y
        at_low += weight * (value == low)
        above += weight * (value != low)
    return first, second, third, at_low, above


@compiled(fastmath={"contract"}, forceinline=True)
def _exponent(value: float, low: float, slope: float, shift: float) -> float:
    # Only atoms without mass lie below ``low``. Two limits in a row would compile to slower code.
    rise = (value - low) * slope
    u = (rise if rise > -LARGEST_SHIFT else -LARGEST_SHIFT) - shift
    return u if u < 700.0 else 700.0


@compiled(fastmath=_SUMS, forceinline=True)
def tilted_sums(
    values: Floats, mass: Floats, low: float, slope: float, shift: float
) -> tuple[float, float, float, float, float]:
    """Σ mass (exp(−u) − 1), and Σ mass exp(−u) uᵏ for k = 0…3, with u = β x − shift."""
    excess = zeroth = first = second = third = 0.0
    for i in range(len(values)):
        u = _exponent(values[i], low, slope, shift)
        factor, factor_less_one = exp_and_expm1(-u)
        weight = mass[i] * factor
        excess += mass[i] * factor_less_one
        zeroth += weight
        first += weight * u
        second += weight * u * u
        third += weight * u * u * u
    return excess, zeroth, first, second, third


@compiled(fastmath=_SUMS)
def write_tilt(values: Floats, mass: Floats, out: Floats, low: float, slope: float, shift: float) -> float:
    """Write mass × exp(−u), which at an infinite slope is the mass at the smallest value. Return its sum."""
    total = 0.0
    for i in range(len(values)):
        value = values[i]
        u = _exponent(value, low, slope, shift)
        factor = exp_and_expm1(-u)[0] * (u < 700.0)
        out[i] = weight = mass[i] * (factor if slope < math.inf else 1.0 * (value == low))
        total += weight
    return total


@compiled(fastmath=_SUMS)
def divide(out: Floats, total: float) -> float:
    """Divide in place."""
    for i in range(len(out)):
        out[i] /= total
    return total
