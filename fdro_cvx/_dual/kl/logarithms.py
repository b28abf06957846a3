"""The dual of a KL ball in logarithms, for the rare cells that the compiled kernel leaves unsolved.

Every sum has positive terms and is kept as its logarithm, so no mass, value or radius that a float
can hold overflows, underflows or cancels. With r = log(p / p0), the divergence is such a sum:

    KL(p ‖ p0) = Σ p0 φ(r),    φ(r) = r eʳ − eʳ + 1 ≥ 0

The tilt is r = −(v − anchor) / α − log Z. The unknown is log₂ β, where β = unit / α and the unit is
the power of two just above the range of the values. All work is done in passes over the atoms, so
the cells may lie in pieces on several machines.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array, Batch, Floats, Integers
from ..._core.solution import Solution
from ..reductions import log_sums

# ``run(kernel, tables, merge)`` calls ``kernel(piece, *the tables' entries for its cells)`` on every piece,
# and merges what it returns for each cell by ``np.add``, ``np.maximum`` or ``np.logaddexp``.
Run = Callable[[Callable[..., Any], Sequence[Floats], np.ufunc], Floats]

# An exponent of this size outweighs the ratio of any two floats, twice over.
_DECISIVE = 3000.0
_SMALLEST_POWER = -1074
# The divergence must meet the radius to this share of it.
_TOLERANCE = 1e-9


def _signed_log_sums(piece: Batch, logarithms: Floats, sign: Floats) -> list[Floats]:
    """The logarithms of the sum of each cell's positive terms, and of the sum of its negative ones."""
    return [log_sums(piece, np.where(side, logarithms, -np.inf)) for side in (sign > 0, sign < 0)]


def _log_phi(r: Floats) -> Floats:
    """log(r eʳ − eʳ + 1), by its series near 0."""
    series = 2 * np.log(np.abs(r)) + np.log(1 / 2 + r * (1 / 3 + r * (1 / 8 + r / 30)))
    large = r + np.log(r + np.expm1(-r))
    return np.where(np.abs(r) < 1e-3, series, np.where(r > 1, large, np.log(r * np.exp(r) - np.expm1(r))))


def _exponents(piece: Batch, anchor: Floats, unit_power: Floats, log2_beta: Floats) -> Floats:
    """−(v − anchor) / α at each atom. The power of two is applied apart, since 1 / α may not fit in a float."""
    whole = np.floor(log2_beta)
    power = piece.repeat((whole - unit_power).astype(np.int32))
    exponents = np.ldexp(piece.repeat(anchor) - piece.values, power) * piece.repeat(2 ** (log2_beta - whole))
    return np.clip(exponents, -2 * _DECISIVE, 2 * _DECISIVE)


def _extremes(piece: Batch) -> list[Floats]:
    """The negated smallest value that has mass, the largest such value, and the largest mass."""
    ends = [piece.max(np.where(piece.mass > 0, sign * piece.values, -np.inf)) for sign in (-1, 1)]
    return [*ends, piece.max(piece.mass)]


def _mode(piece: Batch, largest_mass: Floats) -> list[Floats]:
    """The value of an atom that has the cell's largest mass."""
    return [piece.max(np.where(piece.mass == piece.repeat(largest_mass), piece.values, -np.inf))]


def _log_masses(piece: Batch, low: Floats) -> list[Floats]:
    """The logarithms of the mass above the smallest value, and of the mass at it."""
    return _signed_log_sums(piece, np.log(piece.mass), np.where(piece.values > piece.repeat(low), 1.0, -1.0))


def _normaliser_sums(piece: Batch, *tilt: Floats) -> list[Floats]:
    """The logarithms of Σ mass eᵘ and of both signs' parts of Σ mass (eᵘ − 1), for the tilt's exponents u."""
    exponents = _exponents(piece, *tilt)
    log_mass = np.log(piece.mass)
    log_change = np.maximum(exponents, 0) + np.log(-np.expm1(-np.abs(exponents)))
    return [log_sums(piece, log_mass + exponents), *_signed_log_sums(piece, log_mass + log_change, exponents)]


def _divergence_sum(piece: Batch, log_normaliser: Floats, *tilt: Floats) -> list[Floats]:
    """The logarithm of Σ mass φ(r), where r is the tilt's exponent less the log of its normaliser."""
    log_ratio = _exponents(piece, *tilt) - piece.repeat(log_normaliser)
    return [log_sums(piece, np.log(piece.mass) + _log_phi(log_ratio))]


def _mean_sums(piece: Batch, anchor: Floats, unit_power: Floats, log2_beta: Floats) -> list[Floats]:
    """The logarithms of Σ mass eᵘ and of both signs' parts of Σ mass eᵘ (v − anchor)."""
    log_weight = np.log(piece.mass) + _exponents(piece, anchor, unit_power, log2_beta)
    distance = piece.values - piece.repeat(anchor)
    parts = _signed_log_sums(piece, log_weight + np.log(np.abs(distance)), distance)
    return [log_sums(piece, log_weight), *parts]


@dataclass(frozen=True, eq=False)
class _Tilts:
    """The tilts of each cell's nominal, as functions of log₂ β. A cell that is not asked for is NaN."""

    run: Run
    anchor: Floats
    unit_power: Floats
    log_total: Floats

    def _tables(self, log2_beta: Floats) -> list[Floats]:
        return [np.where(np.isnan(log2_beta), np.nan, self.anchor), self.unit_power, log2_beta]

    def log_divergence(self, log2_beta: Floats) -> Floats:
        """The logarithm of each tilt's divergence, in one pass for its normaliser and one for the sum."""
        tables = self._tables(log2_beta)
        whole, gained, lost = self.run(_normaliser_sums, tables, np.logaddexp) - self.log_total
        log_normaliser = np.where(np.abs(whole) < 0.1, np.log1p(np.exp(gained) - np.exp(lost)), whole)
        return self.run(_divergence_sum, [log_normaliser, *tables], np.logaddexp)[0] - self.log_total

    def mean(self, log2_beta: Floats) -> Floats:
        """The mean of the values under each tilt."""
        whole, above, below = self.run(_mean_sums, self._tables(log2_beta), np.logaddexp)
        return self.anchor + (np.exp(above - whole) - np.exp(below - whole))


def _find_log2_beta(tilts: _Tilts, radius: Floats, most: Floats, asked: Array) -> Floats:
    """The log₂ β at which each cell that is asked for has the radius as its divergence."""
    from scipy.optimize.elementwise import find_root

    def by_cell(entries: Floats, cells: Integers) -> Floats:
        table = np.full(radius.shape, np.nan)
        table.flat[cells] = entries
        return table

    def miss(log2_beta: Floats, cells: Integers) -> Floats:
        log_ratio = tilts.log_divergence(by_cell(log2_beta, cells)) - np.log(radius)
        return np.maximum(log_ratio.flat[cells], -_DECISIVE)

    cells = np.flatnonzero(asked)
    # By Hoeffding's lemma the divergence is at most β² / 8, so β = √δ is too small.
    bracket = np.log2(radius.flat[cells]) / 2, most.flat[cells]
    root = find_root(miss, bracket, args=(cells,), tolerances={"xatol": 1e-16, "fatol": 1e-13})
    if not (np.abs(root.f_x) <= _TOLERANCE).all():
        raise FloatingPointError("The KL dual did not converge. Use method='primal', and report this input.")
    return by_cell(root.x, cells)


def _solve(run: Run, radius: Floats) -> tuple[Solution, list[Floats]]:
    """The solution without its distribution, and the tables from which ``_exponents`` gives that."""
    negated_low, high, largest_mass = run(_extremes, [], np.maximum)
    low = np.where(np.isnan(radius), np.nan, -negated_low)
    mode = run(_mode, [largest_mass], np.maximum)[0]
    log_above, log_at_low = run(_log_masses, [low], np.logaddexp)
    log_total = np.logaddexp(log_above, log_at_low)
    saturation = np.logaddexp(0, log_above - log_at_low)
    # Closer to saturation than this, rounding could leave the root outside its bracket.
    is_saturated = (radius > 0) & (radius >= saturation * (1 - 1e-11))
    # A radius too small to empty the heaviest atom leaves its exponent near 0, where it must not be rounded.
    keeps_mode = (np.log(4 * radius) < np.log(largest_mass) - log_total) & ~is_saturated
    unit_power = np.frexp(high - low)[1].astype(float)
    tilts = _Tilts(run, np.where(keeps_mode, mode, low), unit_power, log_total)
    gap_power = np.maximum(np.log2(tilts.anchor - low), _SMALLEST_POWER)
    most = np.log2(_DECISIVE) + unit_power - gap_power
    untilted = np.where(np.isnan(radius), np.nan, -_DECISIVE)
    log2_beta = np.where(is_saturated, most, untilted)
    if (searched := (radius > 0) & ~is_saturated).any():
        log2_beta = np.where(searched, _find_log2_beta(tilts, radius, most, searched), log2_beta)
    nominal_value = np.clip(_Tilts(run, mode, unit_power, log_total).mean(untilted), low, high)
    solution = Solution(
        value=np.where(is_saturated, low, np.clip(tilts.mean(log2_beta), low, nominal_value)),
        nominal_value=nominal_value,
        multiplier=np.where(is_saturated, 0.0, 2 ** (unit_power - log2_beta)),
        divergence=np.where(is_saturated, np.minimum(saturation, radius), radius),
    )
    return solution, [tilts.anchor, unit_power, log2_beta]


def solve_pieces_in_logarithms(run: Run, radius: Floats) -> Solution:
    """The smallest mean of each cell that lies in pieces. A cell whose radius is NaN is left out."""
    with np.errstate(all="ignore"):
        return _solve(run, radius)[0]


def solve_in_logarithms(batch: Batch, radius: Floats) -> Solution:
    """The smallest mean of each cell and its distribution, given a mass for each atom and a radius for each cell."""
    with np.errstate(all="ignore"):
        solution, tilt = _solve(lambda kernel, tables, _: np.array(kernel(batch, *tables)), radius)
        log_weight = np.log(batch.mass) + _exponents(batch, *tilt)
        weight = np.exp(log_weight - batch.repeat(batch.max(log_weight)))
        solution.probability = weight / batch.repeat(batch.sum(weight))
    return solution
