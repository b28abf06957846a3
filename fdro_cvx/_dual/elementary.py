"""An exponential, a logarithm and an order of floats that the compiler can inline and vectorise.

The first two take a float or a ``Vector``.
"""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from .._core.compiled import inlined
from .vectors import bits_of

_LOG2_E = 1 / math.log(2)
# log 2 in two parts; the first ends in zero bits, so that its product with an exponent is exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds to an integer, and leaves that integer plus the exponent bias in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_ONE_BITS = 0x3FF0000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER_BITS = 0x4338000000000000
# The coefficients of the exponential's Taylor series.
_C = tuple(1 / math.factorial(power) for power in range(14))


@intrinsic
def _power_of_two(_: Any, rounded: Any) -> Any:
    """Move the low bits of a float into its exponent."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = bits_of(builder, arguments[0])
        return builder.bitcast(builder.shl(bits, bits.type(52)), arguments[0].type)

    return rounded(rounded), generate


# Reassociation would undo the rounding and the split of log 2, so only fused products are allowed.
@inlined(fastmath={"contract"})
def exp_and_expm1(t: float) -> tuple[float, float]:
    """exp(t) and exp(t) − 1 for |t| ≤ 700, each to about one unit in the last place."""
    rounded = t * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = t - k * _LOG_2_HIGH - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    # The Taylor series in pairs, which are independent and so run side by side.
    first = (_C[2] + _C[3] * r) + (_C[4] + _C[5] * r) * r2
    second = (_C[6] + _C[7] * r) + (_C[8] + _C[9] * r) * r2
    third = (_C[10] + _C[11] * r) + (_C[12] + _C[13] * r) * r2
    tail = r + r2 * (first + r4 * (second + r4 * third))
    scale = _power_of_two(rounded)
    return scale * tail + scale, scale * tail + (scale - 1.0)


@intrinsic
def _nearest_exponent(_: Any, number: Any) -> Any:
    """The k for which number / 2ᵏ lies between √½ and √2, added to the rounder."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = bits_of(builder, arguments[0])
        biased = builder.lshr(builder.add(bits, bits.type(_ONE_BITS - _ROOT_HALF_BITS)), bits.type(52))
        return builder.bitcast(builder.or_(biased, bits.type(_ROUNDER_BITS)), arguments[0].type)

    return number(number), generate


@inlined(fastmath={"contract"})
def log1p(x: float) -> float:
    """log(1 + x) for −1 < x ≤ 1e300, from the series of 2 artanh(s) with s = f / (2 + f)."""
    k = _nearest_exponent(1.0 + x) - _ROUNDER
    scale = _power_of_two(_ROUNDER - k)
    f = x * scale + (scale - 1.0)
    s = f / (2.0 + f)
    z = s * s
    series = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19 + z * (1 / 21)))))
    series = 1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * series)))
    return k * _LOG_2_HIGH + (2 * s + (2 * s * z * series + k * _LOG_2_LOW))


def _flipped(builder: Any, bits: Any) -> Any:
    """Reverse the order of the negative floats' bits. Doing it twice undoes it."""
    return builder.xor(bits, builder.lshr(builder.ashr(bits, bits.type(63)), bits.type(1)))


@intrinsic
def rank(_: Any, number: Any) -> Any:
    """An integer in the order of the floats, with NaN past either end. A minimum of floats would not vectorise."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _flipped(builder, builder.bitcast(arguments[0], context.get_value_type(types.int64)))

    return types.int64(types.float64), generate


@intrinsic
def of_rank(_: Any, integer: Any) -> Any:
    """The float that has this rank."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(_flipped(builder, arguments[0]), context.get_value_type(types.float64))

    return types.float64(types.int64), generate
