"""The KL dual for cells that lie in pieces, on several machines.

Everything that the search for the tilt p0 exp(−β x) needs is a sum or a maximum over atoms, so each
step is one pass in which every piece of a cell is read where it lies. Here x is the values scaled to
[0, 1], and β is their range over the multiplier α.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Batch, Floats, Integers
from ..._core.compiled import compiled, jitable
from ..blocks import contiguous_input
from .logarithms import Run, solve_pieces_in_logarithms
from .search import (
    MOST_STEPS,
    Search,
    exponent_shift,
    is_searching,
    new_search,
    start_from_moments,
    take_step,
)
from .sums import HUGE, Extent, Moments, TiltedSums, extent, moments, tilted_sums


@dataclass(frozen=True, eq=False)
class Tilt:
    """The worst case of each cell, with its smallest value and its range. A cell without mass is NaN."""

    value: Floats
    nominal_value: Floats
    multiplier: Floats
    low: Floats
    span: Floats


# A pass sends its records as one array of (field, cell), which a single ufunc can merge between pieces.
@jitable
def _store(record: Any, table: Floats, cell: int) -> None:
    for field in range(len(record)):
        table[field, cell] = record[field]


@compiled()
def _extent_of_cells(values: Floats, mass: Floats, offsets: Integers, out: Floats) -> None:
    for cell in range(len(offsets) - 1):
        atoms = slice(offsets[cell], offsets[cell + 1])
        _store(extent(values[atoms], mass[atoms]), out, cell)


@compiled()
def _moments_of_cells(
    values: Floats, mass: Floats, offsets: Integers, low: Floats, scale: Floats, out: Floats
) -> None:
    for cell in range(len(offsets) - 1):
        atoms = slice(offsets[cell], offsets[cell + 1])
        _store(moments(values[atoms], mass[atoms], low[cell], low[cell], scale[cell]), out, cell)


@compiled()
def _tilted_sums_of_cells(
    values: Floats, mass: Floats, offsets: Integers, low: Floats, slope: Floats, shift: Floats, out: Floats
) -> None:
    for cell in range(len(offsets) - 1):
        atoms = slice(offsets[cell], offsets[cell + 1])
        _store(tilted_sums(values[atoms], mass[atoms], low[cell], slope[cell], shift[cell]), out, cell)


def _over_cells(kernel: Any, record: Any, piece: Batch, *tables: Floats) -> Floats:
    """The fields of the record that a kernel finds for each cell of a piece, as (field, cell)."""
    out = np.empty((len(record._fields), len(piece)))
    kernel(*map(contiguous_input, (piece.values, piece.mass, piece.offsets, *tables)), out)
    return out


def _ends(piece: Batch) -> Floats:
    """The negated smallest value that has mass, and the largest, so that a maximum merges both."""
    low, high, total, _ = _over_cells(_extent_of_cells, Extent, piece)
    return np.where(total > 0, [-low, high], -np.inf)


def _moments(piece: Batch, low: Floats, span: Floats) -> Floats:
    """The ``Moments`` of x in each cell of a piece."""
    return _over_cells(_moments_of_cells, Moments, piece, low, 1 / span)


def _tilted(piece: Batch, low: Floats, slope: Floats, shift: Floats) -> Floats:
    """The ``TiltedSums`` in each cell of a piece."""
    return _over_cells(_tilted_sums_of_cells, TiltedSums, piece, low, slope, shift)


@compiled()
def _start_cells(sums: Floats, total: Floats, mean: Floats, radius: Floats, searches: Floats) -> None:
    """Start each cell's search from its moments. ``sums`` and ``searches`` are (field, cell)."""
    for cell in range(len(total)):
        first, second, third, at_low, above = sums[:, cell]
        start = start_from_moments(Moments(first, second, third, at_low, above), total[cell], radius[cell])
        _store(new_search(start, mean[cell]), searches, cell)


@compiled()
def _step_cells(
    iteration: int, sums: Floats, shift: Floats, total: Floats, span: Floats, radius: Floats, searches: Floats
) -> None:
    """Take one step in each cell that is still searching. ``sums`` and ``searches`` are (field, cell)."""
    for cell in range(len(total)):
        worst_mean, beta, lower, upper, growth = searches[:, cell]
        search = Search(worst_mean, beta, lower, upper, growth)
        if is_searching(search):
            excess, zeroth, first, second, third = sums[:, cell]
            tilted = TiltedSums(excess, zeroth, first, second, third)
            search = take_step(search, iteration, tilted, shift[cell], total[cell], span[cell], radius[cell])
            _store(search, searches, cell)


def _flat(*tables: Floats) -> list[Floats]:
    return [contiguous_input(table.ravel()) for table in tables]


def _search(run: Run, radius: Floats) -> Tilt:
    """The worst case of each cell, which is NaN where the search gave up."""
    negated_low, high = run(_ends, [], np.maximum)
    low = np.where(np.isfinite(high), -negated_low, np.nan)
    span = np.maximum(high - low, 1 / HUGE)
    sums = run(_moments, [low, span], np.add)
    nominal = Moments(*sums)
    total = np.add(nominal.mass_at_low, nominal.mass_above)
    mean = nominal.first / total
    searches = np.empty((len(Search._fields), radius.size))
    _start_cells(sums.reshape(len(sums), -1), *_flat(total, mean, radius), searches)
    search = Search(*searches.reshape(-1, *radius.shape))
    for iteration in range(MOST_STEPS):
        if not (pending := is_searching(search)).any():
            break
        shift = exponent_shift(search.beta, mean)
        sums = run(_tilted, [np.where(pending, low, np.nan), search.beta / span, shift], np.add)
        _step_cells(iteration, sums.reshape(len(sums), -1), *_flat(shift, total, span, radius), searches)
    # Each search has converged or left NaN, so the clip removes only rounding.
    value = low + span * np.clip(search.worst_mean, 0, mean)
    return Tilt(value, low + span * mean, span / search.beta, low, span)


def solve_kl_by_passes(run: Run, radius: Floats) -> Tilt:
    """The smallest mean of each cell within its ball. All tables have the shape of ``radius``."""
    with np.errstate(all="ignore"):
        tilt = _search(run, radius)
    if (unsolved := np.isnan(tilt.value) & ~np.isnan(tilt.low)).any():
        rest = solve_pieces_in_logarithms(run, np.where(unsolved, radius, np.nan))
        np.copyto(tilt.value, rest.value, where=unsolved)
        np.copyto(tilt.nominal_value, rest.nominal_value, where=unsolved)
        np.copyto(tilt.multiplier, np.asarray(rest.multiplier), where=unsolved)
    return tilt
