"""The KL dual of a batch in memory. The cores share many cells by cell, and one large cell by blocks of atoms."""

import math

import numpy as np

from ..._core.arrays import Batch, Floats, Integers
from ..._core.compiled import compiled, jitable, on_all_cores
from ..._core.solution import Solution
from ..blocks import blockwise, contiguous_input, read_only
from . import sums
from .lanes import solve_small_cells
from .logarithms import solve_in_logarithms
from .search import (
    MOST_STEPS,
    WorstCase,
    exponent_shift,
    is_searching,
    new_search,
    start_from_moments,
    take_step,
)
from .sums import HUGE, Extent, Moments, TiltedSums

# With fewer cells than this, compiling the lane kernel would not pay.
_MANY_CELLS = 10_000
# A lone cell of this many atoms is shared among the cores.
_MANY_ATOMS = 500_000


def _merge_extents(blocks: Floats) -> Extent:
    low, high, total, center = blocks[Extent(*blocks.T).total > 0].T
    mean = np.clip(np.average(center, weights=total), center.min(), center.max())
    return Extent(low.min(), high.max(), total.sum(), mean)


_extent = blockwise(sums.extent, _merge_extents)
_moments = blockwise(sums.moments, lambda blocks: Moments(*blocks.sum(axis=0)))
_tilted_sums = blockwise(sums.tilted_sums, lambda blocks: TiltedSums(*blocks.sum(axis=0)))
_write_tilt = blockwise(sums.write_tilt)
_normalise = blockwise(sums.normalise)


@jitable
def _solve_cell(values: Floats, mass: Floats, radius: float, probability: Floats) -> WorstCase:
    """The worst case of one cell, with the value NaN if the search did not converge.

    ``probability`` is filled, unless it is empty. Called from Python, each pass uses all cores.
    """
    low, high, total, center = _extent(values, mass)
    span = max(high - low, 1 / HUGE)
    moments = _moments(values, mass, low, center, 1 / span)
    mean = (center - low) / span + moments.first / total
    nominal_value = min(max(center + moments.first / total * span, low), high)
    start = start_from_moments(moments, total, radius)
    search = new_search(start, mean)
    for iteration in range(MOST_STEPS):
        if not is_searching(search):
            break
        shift = exponent_shift(search.beta, mean)
        tilted = _tilted_sums(values, mass, low, search.beta / span, shift)
        search = take_step(search, iteration, tilted, shift, total, span, radius)
    # The search has converged or left NaN, so the limits below remove only rounding.
    if not math.isnan(start.loss):
        value = max(nominal_value - span * start.loss, low)
    elif search.worst_mean < 0:
        value = low
    elif search.worst_mean > mean:
        value = nominal_value
    else:
        value = low + span * search.worst_mean
    if len(probability):
        shift = exponent_shift(search.beta, mean)
        _normalise(probability, _write_tilt(values, mass, probability, low, search.beta / span, shift))
    return WorstCase(value, nominal_value, span / search.beta, start.divergence)


@compiled()
def _solve_cells(
    values: Floats,
    mass: Floats,
    offsets: Integers,
    radii: Floats,
    first_cell: int,
    last_cell: int,
    out: WorstCase,
    probability: Floats,
) -> None:
    """Solve those of a run of cells whose value in ``out`` is still NaN."""
    for cell in range(first_cell, last_cell):
        if math.isnan(out.value[cell]):
            start = offsets[cell]
            stop = offsets[cell + 1]
            mass_start = start if len(mass) == len(values) else 0
            found = _solve_cell(
                values[start:stop],
                mass[mass_start : mass_start + stop - start],
                radii[cell if len(radii) > 1 else 0],
                probability[start:stop],
            )
            out.value[cell] = found.value
            out.nominal_value[cell] = found.nominal_value
            out.multiplier[cell] = found.multiplier
            out.divergence[cell] = found.divergence


def _solve_large_cell(batch: Batch, radius: Floats, probability: Floats) -> WorstCase:
    mass = read_only(batch.mass[: len(batch.values)])
    with np.errstate(all="ignore"):
        found = _solve_cell(read_only(batch.values), mass, radius[0], probability)
    return WorstCase(*np.array(found, dtype=float)[:, None])


def _solve_by_cell(batch: Batch, radius: Floats, probability: Floats, use_lanes: bool) -> WorstCase:
    out = WorstCase(*np.empty((len(WorstCase._fields), len(batch))))
    values, mass, offsets, radii = map(contiguous_input, (batch.values, batch.mass, batch.offsets, radius))

    def solve(first: int, last: int) -> None:
        out.value[first:last] = np.nan
        if use_lanes:
            solve_small_cells(values, mass, offsets, radii, first, last, out)
        _solve_cells(values, mass, offsets, radii, first, last, out, probability)

    on_all_cores(solve, batch.offsets)
    return out


def solve_kl(batch: Batch, radius: Floats, distribution: bool = True) -> Solution:
    """The smallest mean of each cell within its KL ball. ``radius`` has one entry, or one for each cell."""
    probability = np.empty(len(batch.values) if distribution else 0)
    if len(batch) == 1 and len(batch.values) >= _MANY_ATOMS:
        found = _solve_large_cell(batch, radius, probability)
    else:
        found = _solve_by_cell(batch, radius, probability, len(batch) >= _MANY_CELLS and not distribution)
    solution = Solution(
        found.value,
        found.nominal_value,
        probability if distribution else None,
        found.multiplier,
        found.divergence,
    )
    if np.isnan(solution.value).any():
        cells = np.flatnonzero(np.isnan(solution.value))
        part = solve_in_logarithms(batch.take(cells), np.broadcast_to(radius, len(batch))[cells])
        solution.replace(batch, cells, part)
        solution.nominal_value[cells] = part.nominal_value
    return solution
