"""The dual in logarithms, for tiny radii and masses, and for an atom whose mass is about to run out.

Up to a factor, w is (|v − anchor| + gap)^(1 / c). Below the power 1 the anchor is the smallest value. Above
it, the anchor is the largest value that keeps any mass. The search is for the logarithm of the gap,
which may be far too small for β to resolve, or for a float to hold.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize.elementwise import find_root

from ..._core.arrays import Batch, Floats, Integers
from ..._core.solution import Solution
from ..reductions import log_sums, mean_under

# No ratio of two floats has a larger logarithm.
_LOG_RANGE = 1500.0
_SERIES_BELOW = 1e-3
# Below the power 1 no mass runs out, and at 0 or less an atom without any would make the divergence infinite.
_LEAST_PROBABILITY = 1e-300


def _times_expm1(log_factor: Floats, exponent: Floats) -> Floats:
    """exp(log_factor) (exp(exponent) − 1), which overflows only if the product does."""
    return -np.sign(exponent) * np.exp(log_factor + np.maximum(exponent, 0)) * np.expm1(-np.abs(exponent))


@dataclass(frozen=True, eq=False)
class _Cells:
    """Cells with ascending values that all have mass. The batch's ``mass`` is log p0."""

    batch: Batch
    power: float

    def take(self, cells: Integers) -> "_Cells":
        """Some of the cells."""
        return _Cells(self.batch.take(cells), self.power)

    def log_ratio(self, anchor: Floats, log_gap: Floats) -> tuple[Floats, Floats]:
        """log(p / p0) of each atom, and the logarithm of each cell's multiplier."""
        batch = self.batch
        c = self.power - 1
        low = batch.values[batch.offsets[:-1]]
        # The pole or root of w lies this far from the smallest value. It is the range over |c| β.
        log_reach = np.logaddexp(np.log(anchor - low), log_gap)
        log_share = np.log(batch.values - batch.repeat(low)) - batch.repeat(log_reach)
        if c < 0:
            log_weight = np.logaddexp(0, log_share) / c
        else:
            below = batch.repeat(anchor) - batch.values
            near_root = np.logaddexp(np.log(below), batch.repeat(log_gap)) - batch.repeat(log_reach)
            log_base = np.where(log_share < -1, np.log1p(-np.exp(log_share)), near_root)
            log_weight = np.where(below >= 0, log_base / c, -np.inf)
        # The normaliser is found in two steps, so that weights near one keep their digits.
        rough = log_sums(batch, batch.mass + log_weight)
        rough = np.where(rough < -0.5, rough, 0.0)
        log_weight -= batch.repeat(rough)
        rest = np.log1p(batch.sum(_times_expm1(batch.mass, log_weight)))
        return log_weight - batch.repeat(rest), c * (rough + rest) + log_reach + math.log(abs(c))

    def excess(self, anchor: Floats, log_gap: Floats, radius: Floats) -> Floats:
        """The logarithm of the divergence over the radius, kept finite. It falls as the gap grows."""
        divergence = self.divergence(self.log_ratio(anchor, log_gap)[0], np.maximum(np.log(radius) - 100, 0))
        return np.clip(np.log(divergence) - np.minimum(np.log(radius), 100), -_LOG_RANGE, _LOG_RANGE)

    def divergence(self, log_ratio: Floats, log_unit: Floats) -> Floats:
        """Σ p0 φ(p / p0) over a unit, from terms that are never negative."""
        k = self.power
        log_mass = self.batch.mass - self.batch.repeat(log_unit)
        change = _times_expm1(log_mass, log_ratio)
        if k < 0.5:
            terms = (_times_expm1(log_mass, k * log_ratio) / k - change) / (k - 1)
        else:
            terms = (_times_expm1(log_mass + log_ratio, (k - 1) * log_ratio) / (k - 1) - change) / k
            terms = np.where(log_ratio > -np.inf, terms, np.exp(log_mass) / k)
        # With l = log t, φ(t) is the sum over n ≥ 2 of (1 + k + … + k^(n − 2)) lⁿ / n!.
        coefficients = np.cumsum(k ** np.arange(5.0)) / [2, 6, 24, 120, 720]
        series = np.exp(log_mass) * log_ratio**2 * np.polyval(coefficients[::-1], log_ratio)
        return self.batch.sum(np.where(np.abs(log_ratio) * max(abs(k), 1) < _SERIES_BELOW, series, terms))

    def anchor(self, radius: Floats) -> Floats:
        """Above the power 1, bisect for the last atom whose mass cannot run out within the ball."""
        values = self.batch.values
        first = self.batch.offsets[:-1]
        if self.power < 1:
            return values[first]
        keeps = first + self.batch.sum(1 * (values == self.batch.repeat(values[first]))) - 1
        loses = self.batch.offsets[1:].copy()
        while len(cells := np.flatnonzero(loses - keeps > 1)):
            middle = (keeps[cells] + loses[cells]) // 2
            is_outside = (
                self.take(cells).excess(values[middle], np.full(len(cells), -np.inf), radius[cells]) > 0
            )
            keeps[cells[is_outside]] = middle[is_outside]
            loses[cells[~is_outside]] = middle[~is_outside]
        return values[keeps]

    def log_gap(self, anchor: Floats, radius: Floats) -> Floats:
        """The logarithm of the gap at which the ball binds, or the end past which no float would change."""

        def excess(place: Floats, cells: Integers) -> Floats:
            return self.take(cells).excess(anchor[cells], np.sinh(place), radius[cells])

        ends = np.arcsinh([-_LOG_RANGE * (1 + 2 * abs(self.power - 1)), _LOG_RANGE])
        tolerances = {"xatol": 1e-15, "xrtol": 4e-16, "fatol": 1e-13}
        found = find_root(excess, tuple(ends), args=(np.arange(len(anchor)),), tolerances=tolerances)
        has_no_root = found.status == -1
        return np.sinh(np.where(has_no_root, np.where(found.f_bracket[0] > 0, ends[1], ends[0]), found.x))


@np.errstate(all="ignore")
def solve_in_logarithms(batch: Batch, radius: Floats, power: float) -> Solution:
    """The worst case of cells whose values differ, for radii that are positive and finite."""
    order = batch.ascending(batch.values)
    order = order[batch.atom_mass[order] > 0]
    held = Batch.of_sizes(batch.values[order], batch.atom_mass[order], batch.sum(1 * (batch.atom_mass > 0)))
    log_nominal = np.log(held.mass) - held.repeat(np.log(held.sum(held.mass)))
    cells = _Cells(Batch(held.values, log_nominal, held.offsets), power)

    is_lowest = held.values == held.repeat(held.min(held.values))
    others = held.mean(~is_lowest)
    log_lowest = np.where(
        others < 0.5, np.log1p(-others), log_sums(held, np.where(is_lowest, log_nominal, -np.inf))
    )
    log_ratio = np.where(is_lowest, -held.repeat(log_lowest), -np.inf)
    saturation = np.expm1((1 - power) * log_lowest) / (power * (power - 1)) if power > 0 else np.inf
    multiplier = np.zeros(len(batch))
    if len(binding := np.flatnonzero(radius < saturation)):
        part = cells.take(binding)
        anchor = part.anchor(radius[binding])
        found, log_multiplier = part.log_ratio(anchor, part.log_gap(anchor, radius[binding]))
        if power < 1:
            found = np.maximum(found, np.minimum(math.log(_LEAST_PROBABILITY) - part.batch.mass, -100))
        log_ratio[held.atoms_of(binding)] = found
        multiplier[binding] = np.exp(log_multiplier)
    probability = np.zeros(len(batch.values))
    probability[order] = held.normalised(np.exp(log_nominal + log_ratio))
    nominal_value = mean_under(batch, batch.nominal)
    value = np.minimum(mean_under(batch, probability), nominal_value)
    return Solution(value, nominal_value, probability, multiplier, np.minimum(radius, saturation))
