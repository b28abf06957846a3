"""The weights w = max(1 − c β x, 0)^(1 / c) of one cell, and the sums of them that the search for β needs.

The search matches R = log(1 + k c D) / (k c) in place of the divergence D. That is Rényi's divergence over k,
and needs no power of the normaliser E w.
"""

import math
from typing import NamedTuple

from ..._core.arrays import Floats
from ..._core.compiled import inlined
from ..elementary import exp_and_expm1, log1p

_ROUNDING = 4e-16
_LEAST_NORMALISER = 1e-100
# Below this size of the power, E w^k is summed by itself, since finding it from the other sums would cancel.
_SMALL_POWER = 0.1
# Sums may be taken in any order, so that they vectorise.
ANY_ORDER = {"contract", "reassoc"}


class Sums(NamedTuple):
    """The nominal means of w, w − 1, w^k − 1, w z and w z² / (1 − c z), where z = β x."""

    normaliser: float
    excess: float
    powered: float
    first: float
    second: float


class Trial(NamedTuple):
    """What one β gives: R, its slope in log β, its rounding error, log E w, and the mean of x under p0 w / E w."""

    renyi: float
    slope: float
    rounding: float
    log_normaliser: float
    mean: float


@inlined(fastmath={"contract"})
def weight_terms(z: float, power: float) -> tuple[float, float, float, float]:
    """At z = β x: w, w − 1, w^k − 1 if the power is small, and the slope of −w in log β."""
    c = power - 1
    has_mass = c * z < 1
    step = -c * z if has_mass else 0.0
    logarithm = max(log1p(step) * (1 / c), -700.0)
    weight, excess = exp_and_expm1(logarithm)
    weight = weight if has_mass else 0.0
    powered = exp_and_expm1(power * logarithm)[1] if abs(power) < _SMALL_POWER else -1.0
    return weight, excess if has_mass else -1.0, powered, weight * z / (1 + step)


@inlined(fastmath=ANY_ORDER)
def weighted_sums(x: Floats, nominal: Floats, start: int, stop: int, beta: float, power: float) -> Sums:
    """The sums over the atoms from ``start`` up to ``stop``. Unsigned places spare the check for negative ones."""
    normaliser = excess = powered = first = second = 0.0
    for i in range(start, stop):
        z = beta * x[i]
        weight, own_excess, own_powered, slope = weight_terms(z, power)
        normaliser += nominal[i] * weight
        excess += nominal[i] * own_excess
        powered += nominal[i] * own_powered
        first += nominal[i] * weight * z
        second += nominal[i] * slope * z
    return Sums(normaliser, excess, powered, first, second)


@inlined(fastmath={"contract"})
def trial(sums: Sums, beta: float, power: float) -> Trial:
    """What follows from the sums at one β. All of it is NaN if they have lost their digits."""
    c = power - 1
    first = sums.first / sums.normaliser
    if not (sums.normaliser > _LEAST_NORMALISER and c * first < 1):
        return Trial(math.nan, math.nan, math.nan, math.nan, math.nan)
    log_normaliser = log1p(sums.excess) if sums.excess > -0.8 else math.log(sums.normaliser)
    size = first / (1 - c * first)
    if sums.powered > -0.5:
        renyi = (log1p(sums.powered) / power - log_normaliser) / c
        terms = -2 * log_normaliser
    else:
        # This uses E w^k = E w (1 − c z).
        renyi = (log1p(-c * first) / c - log_normaliser) / power
        terms = (size - log_normaliser) / abs(power)
    slope = sums.second / sums.normaliser - first * size
    return Trial(renyi, slope, _ROUNDING * terms, log_normaliser, first / beta)
