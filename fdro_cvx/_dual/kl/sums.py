"""The sums over one cell's atoms that the KL dual needs, each in one pass that vectorises.

A loop vectorises only if nothing is read, and no sum is changed, under a condition.
"""

import math
from typing import NamedTuple

from ..._core.arrays import Floats
from ..._core.compiled import inlined
from ..elementary import exp_and_expm1, of_rank, rank

HUGE = 1e300
LARGEST_SHIFT = 40.0
_LARGEST_EXPONENT = 700.0
_REORDERED = {"reassoc", "contract", "nsz"}


class Extent(NamedTuple):
    """The smallest and the largest value that have mass, the total mass, and a rough mean."""

    low: float
    high: float
    total: float
    center: float


class Moments(NamedTuple):
    """Σ mass yᵏ for k = 1, 2, 3, where y is a centred and scaled value, and the mass at and above the smallest."""

    first: float
    second: float
    third: float
    mass_at_low: float
    mass_above: float


class TiltedSums(NamedTuple):
    """Σ mass (exp(−u) − 1), and Σ mass exp(−u) uᵏ for k = 0…3, where u = β x − shift."""

    excess: float
    zeroth: float
    first: float
    second: float
    third: float


@inlined(fastmath=_REORDERED)
def extent(values: Floats, mass: Floats) -> Extent:
    """The range of the values that have mass, the total mass, and a mean to centre later sums on."""
    least = rank(HUGE)
    most = rank(-HUGE)
    total = moment = 0.0
    for i in range(len(values)):
        value = values[i]
        weight = mass[i]
        below = rank(value if weight > 0 else HUGE)
        above = rank(value if weight > 0 else -HUGE)
        least = below if below < least else least
        most = above if above > most else most
        total += weight
        moment += weight * value
    low = of_rank(least)
    high = of_rank(most)
    return Extent(low, high, total, min(max(moment / total, low), high))


@inlined(fastmath=_REORDERED)
def moments(values: Floats, mass: Floats, low: float, center: float, scale: float) -> Moments:
    """Three moments of y = (value − center) × scale, and the mass at and above the smallest value, ``low``."""
    first = second = third = at_low = above = 0.0
    for i in range(len(values)):
        value = values[i]
        weight = mass[i]
        y = (value - center) * scale
        y = y if weight > 0 else 0.0
        first += weight * y
        second += weight * y * y
        third += weight * y * y * y
        at_low += weight * (value == low)
        above += weight * (value != low)
    return Moments(first, second, third, at_low, above)


@inlined(fastmath={"contract"})
def _exponent(value: float, low: float, slope: float, shift: float) -> float:
    """u = (value − low) × slope − shift, kept where exp(−u) is a normal float."""
    # Only atoms without mass lie below ``low``. Two limits in a row would compile to slower code.
    rise = (value - low) * slope
    u = (rise if rise > -LARGEST_SHIFT else -LARGEST_SHIFT) - shift
    return u if u < _LARGEST_EXPONENT else _LARGEST_EXPONENT


@inlined(fastmath=_REORDERED)
def tilted_sums(values: Floats, mass: Floats, low: float, slope: float, shift: float) -> TiltedSums:
    """The normaliser and three moments of the tilt mass × exp(−u), where u = (value − low) × slope − shift."""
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
    return TiltedSums(excess, zeroth, first, second, third)


@inlined(fastmath=_REORDERED)
def write_tilt(values: Floats, mass: Floats, out: Floats, low: float, slope: float, shift: float) -> float:
    """Write the tilt mass × exp(−u) and return its sum. At an infinite slope only the smallest value keeps mass."""
    total = 0.0
    for i in range(len(values)):
        value = values[i]
        u = _exponent(value, low, slope, shift)
        factor = exp_and_expm1(-u)[0] * (u < _LARGEST_EXPONENT)
        out[i] = weight = mass[i] * (factor if slope < math.inf else 1.0 * (value == low))
        total += weight
    return total


@inlined(fastmath=_REORDERED)
def normalise(out: Floats, total: float) -> float:
    """Divide the weights by their total in place. The total is returned because a blockwise pass needs a result."""
    for i in range(len(out)):
        out[i] /= total
    return total
