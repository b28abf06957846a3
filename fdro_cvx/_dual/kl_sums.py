"""The passes over one cell's atoms that the KL dual needs, written so that they vectorise."""

import numpy as np

from .._base.arrays import Array, Floats
from .._base.compiled import compiled
from .elementary import exp_and_expm1

_SUMS = {"reassoc", "contract", "nsz"}
HUGE = 1e300
LARGEST_SHIFT = 40.0


def frozen(array: Array) -> Array:
    """One array type for every input, so that the kernel is compiled once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled(fastmath=True, forceinline=True)
def extent(values: Floats, mass: Floats) -> tuple[float, float, float, float]:
    """The smallest and largest value that have mass, the total mass, and a rough mean."""
    low, high, total, moment = HUGE, -HUGE, 0.0, 0.0
    for i in range(len(values)):
        below = values[i] if mass[i] > 0 else HUGE
        above = values[i] if mass[i] > 0 else -HUGE
        low = below if below < low else low
        high = above if above > high else high
        total += mass[i]
        moment += mass[i] * values[i]
    return low, high, total, min(max(moment / total, low), high)


@compiled(fastmath=_SUMS, forceinline=True)
def moments(
    values: Floats, mass: Floats, low: float, center: float, scale: float
) -> tuple[float, float, float, float, float]:
    """Three moments of (values − center) × scale, and the mass at and above the smallest value."""
    first = second = third = at_low = above = 0.0
    for i in range(len(values)):
        y = (values[i] - center) * scale if mass[i] > 0 else 0.0
        first += mass[i] * y
        second += mass[i] * y * y
        third += mass[i] * y * y * y
        at_low += mass[i] if values[i] == low else 0.0
        above += 0.0 if values[i] == low else mass[i]
    return first, second, third, at_low, above


@compiled(fastmath={"contract"}, forceinline=True)
def _exponent(value: float, low: float, slope: float, shift: float) -> float:
    u = (value - low) * slope - shift
    u = u if u < 700.0 else 700.0
    return u if u > -2 * LARGEST_SHIFT else -2 * LARGEST_SHIFT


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
def write_tilt(values: Floats, mass: Floats, low: float, slope: float, shift: float, out: Floats) -> None:
    total = 0.0
    for i in range(len(values)):
        out[i] = mass[i] * exp_and_expm1(-_exponent(values[i], low, slope, shift))[0]
        total += out[i]
    for i in range(len(values)):
        out[i] /= total
