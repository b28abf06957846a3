"""The least KL radius that moves a mean as far as it was seen to move.

Bins hide whatever happens inside them, such as large purchases that shrink. This measure uses the values
themselves, so no change of the mean escapes it. It is blind to other changes, and so serves as a floor.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array, Batch, Floats, Integers, totals
from ..._data.codes import numbered
from ..._data.rows import Rows, kish_size
from ..._dual.kl import solve_kl
from .divergence import variance

# The estimate counts only the part of a move that exceeds so many standard errors.
_DISCOUNTED_ERRORS = 2.0
_MOST_STEPS = 50
_TOLERANCE = 1e-3
_ROUNDING = 1e-9


@dataclass(frozen=True)
class MeanShift:
    """A move of a mean, as the square ``root`` of the radius that it takes, which is negative for a rise.

    On that scale a small move is linear in the mean, and has the standard ``error``. ``source_error`` is the
    same if the target varied only as much as the source. A fall that is ``out_of_reach`` ends below all
    that the source holds, and its root is that of the radius beyond which a ball gains nothing.
    """

    root: float = 0.0
    error: float = 0.0
    source_error: float = 0.0
    out_of_reach: bool = False

    @property
    def value(self) -> float:
        """The radius of the part of the move that sampling error cannot explain."""
        return max(abs(self.root) - _DISCOUNTED_ERRORS * self.error, 0.0) ** 2

    def upper(self, z: float) -> float:
        """The radius that reaches a mean which is ``z`` standard errors below the one that was seen."""
        # One huge value in the target makes its mean uncertain upwards, and is no reason to fear a fall.
        error = self.error if self.root > 0 else self.source_error
        return max(max(self.root + z * error, 0.0) ** 2, self.value)


class _Moments:
    """One sample's ``mean``, ``deviation`` and effective ``size`` in each cell."""

    def __init__(self, rows: Rows, values: Floats, cell: Integers, cells: int) -> None:
        self.rows = rows
        self.cell = cell
        mass = rows.mass
        total = totals(cell, mass, cells)
        self.size = kish_size(total, rows.squares_by(mass, cell, cells))
        share = mass / total[cell]
        self.mean = totals(cell, share * values, cells)
        centred = values - self.mean[cell]
        self.deviation = np.sqrt(totals(cell, share * centred**2, cells))
        self.influence = centred / total[cell]

    def variances(self, weight: Floats, group: Integers, groups: int) -> Floats:
        """For each group of cells, the variance of Σ weight × mean."""
        influence = weight[self.cell] * self.influence
        if groups == 1:
            return np.array([variance(self.rows, influence)])
        return self.rows.squares_by(self.rows.mass * influence, group[self.cell], groups)


class MeanShifts:
    """The means of a source and a target in each cell.

    ``values`` and ``cell`` are for the source's rows and then the target's. Higher values are better.
    """

    def __init__(self, source: Rows, target: Rows, values: Floats, cell: Integers, cells: int) -> None:
        split = len(source)
        # Measured from one of the values, a constant has no spread at all, whatever the rounding.
        values = values - values[0]
        self.source = _Moments(source, values[:split], cell[:split], cells)
        self.target = _Moments(target, values[split:], cell[split:], cells)
        atom, example = numbered(cell[:split], values[:split])
        self.held, sizes = np.unique(cell[example], return_counts=True)
        self.batch = Batch.of_sizes(values[example], totals(atom, source.mass), sizes)

    def by_group(self, weight: Floats, group: Integers, groups: int) -> list[MeanShift]:
        """For each group of cells, the move of their weighted mean. A cell with weight has rows on both sides."""
        source = self.source
        target = self.target
        weight = _ratio(weight, totals(group, weight, groups)[group])
        fall = totals(group, weight * (source.mean - target.mean), groups)
        deviation = totals(group, weight * source.deviation, groups)
        # A target that happens to hold none of the rare values does not show how much its mean varies.
        expected = source.variances(weight * np.sqrt(_ratio(source.size, target.size)), group, groups)
        own = source.variances(weight, group, groups)
        noise = own + np.maximum(expected, target.variances(weight, group, groups))
        # For small radii, a ball moves a mean by its standard deviation times √(2 radius).
        errors = _ratio(np.sqrt([noise, own + expected]), np.sqrt(2) * deviation)
        sign = np.sign(fall)
        batch = self.batch.with_values(self.batch.values * self.batch.repeat(sign[group[self.held]]))
        guess = _ratio(fall, deviation) ** 2 / 2
        radius, beyond = _radii_that_lower(batch, weight[self.held], group[self.held], np.abs(fall), guess)
        parts = zip(sign * np.sqrt(radius), *errors, beyond & (fall > 0), strict=True)
        return [MeanShift(*part) for part in parts]

    def mean(self, weight: Floats) -> MeanShift:
        """The move of the weighted mean over all cells."""
        return self.by_group(weight, np.zeros(len(weight), dtype=np.int64), 1)[0]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """The quotient, or 0 where the divisor is 0."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def _radii_that_lower(
    batch: Batch, weight: Floats, group: Integers, fall: Floats, guess: Floats
) -> tuple[Floats, Array]:
    """For each group, the one radius for all its cells that lowers their weighted mean by ``fall``.

    Also marks the groups whose mean cannot fall so far. They get the radius at which all their cells are at
    their least values. The fall is concave in the radius, and its slope is the multiplier, so Newton's
    method finds the others from the ``guess``.
    """
    groups = len(fall)
    least = batch.min(batch.values)
    saturation = -np.log(batch.mean(batch.values == batch.repeat(least)))
    largest = np.zeros(groups)
    np.maximum.at(largest, group, saturation * (weight > 0))
    reach = totals(group, weight * (batch.mean(batch.values) - least), groups)
    rounding = _ROUNDING * np.abs(batch.values).max()
    radius = np.where(fall < reach - rounding, np.minimum(guess, largest / 2), largest) * (fall > rounding)
    unsettled = (fall < reach - rounding) & (radius > 0)
    for _ in range(_MOST_STEPS):
        if not unsettled.any():
            break
        found = solve_kl(batch, (radius * unsettled)[group], distribution=False)
        assert found.multiplier is not None
        short = fall - totals(group, weight * (found.nominal_value - found.value), groups)
        slope = totals(group, weight * np.where(unsettled[group], found.multiplier, 0.0), groups)
        step = np.where(slope > 0, _ratio(short, slope), -radius / 2)
        unsettled &= np.abs(step) > _TOLERANCE * radius
        radius = np.where(unsettled, np.clip(radius + step, radius / 8, (radius + largest) / 2), radius)
    return radius, fall > reach + rounding
