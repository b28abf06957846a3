"""The scalar dual of a KL ball (Eq. 5 to 7).

    min { p·v : KL(p ‖ p0) ≤ δ }  =  max over α > 0 of  −α log Σ p0 exp(−v/α) − α δ

The minimiser is the tilt p ∝ p0 exp(−v/α) whose divergence is δ. Below, x is the values scaled to
[0, 1] and β is the range over α, so that the tilt is p0 exp(−β x).
"""

import math

import numpy as np

from ..._base.arrays import Batch, Floats, Integers
from ..._base.compiled import compiled, on_all_cores
from ..._base.solution import Solution
from ..blocks import frozen, read_only, shared
from . import lanes as kl_lanes
from . import sums as kl_sums
from .logarithms import solve_in_logarithms
from .search import FIRST_LEAP, MOST_STEPS, advanced, either_way, opening, shift_of
from .sums import HUGE

# With fewer cells than this, compiling the kernel for small cells would not pay.
_MANY_CELLS = 10_000
# A lone cell of this many atoms is shared among the cores.
_MANY_ATOMS = 500_000


def _whole_extent(blocks: Floats) -> tuple[float, float, float, float]:
    low, high, total, center = blocks[blocks[:, 2] > 0].T
    mean = np.clip(np.average(center, weights=total), center.min(), center.max())
    return low.min(), high.max(), total.sum(), mean


_extent = shared(kl_sums.extent, _whole_extent)
_moments, _tilted_sums = shared(kl_sums.moments), shared(kl_sums.tilted_sums)
_write_tilt, _divide = shared(kl_sums.write_tilt), shared(kl_sums.divide)


@either_way
def _solve_cell(
    values: Floats, mass: Floats, radius: float, probability: Floats
) -> tuple[float, float, float, float]:
    """The value, nominal value, multiplier and divergence. ``probability`` is filled, unless it is empty.

    The value is NaN if the search did not converge.
    """
    low, high, total, center = _extent(values, mass)
    span = max(high - low, 1 / HUGE)
    sums = _moments(values, mass, low, center, 1 / span)
    mean, nominal_value = (center - low) / span + sums[0] / total, center + sums[0] / total * span
    nominal_value = min(max(nominal_value, low), high)
    loss, beta, divergence = opening(sums, total, radius)
    value = max(nominal_value - span * loss, low)
    if math.isnan(loss):
        worst, search = math.nan, (beta, 0.0, math.inf, FIRST_LEAP)
        for iteration in range(MOST_STEPS):
            if math.isnan(search[0]):
                break
            shift = shift_of(search[0], mean)
            sums = _tilted_sums(values, mass, low, search[0] / span, shift)
            worst, search = advanced(search, iteration, sums, shift, total, span, radius)
            if not math.isnan(worst):
                break
        # The search has converged or left NaN, so these limits remove only rounding.
        value, beta = low if worst < 0 else nominal_value if worst > mean else low + span * worst, search[0]
    if len(probability):
        _divide(probability, _write_tilt(values, mass, probability, low, beta / span, shift_of(beta, mean)))
    return value, nominal_value, span / beta, divergence


@compiled()
def _solve_cells(
    values: Floats,
    mass: Floats,
    offsets: Integers,
    radii: Floats,
    first_cell: int,
    last_cell: int,
    out: Floats,
    probability: Floats,
) -> None:
    """Fill ``out`` with rows of value, nominal value, multiplier and divergence, where the value is NaN."""
    for cell in range(first_cell, last_cell):
        if math.isnan(out[0, cell]):
            start, stop = offsets[cell], offsets[cell + 1]
            mass_start = start if len(mass) == len(values) else 0
            out[0, cell], out[1, cell], out[2, cell], out[3, cell] = _solve_cell(
                values[start:stop],
                mass[mass_start : mass_start + stop - start],
                radii[cell if len(radii) > 1 else 0],
                probability[start:stop],
            )


def solve_kl(batch: Batch, radius: Floats, distribution: bool = True) -> Solution:
    """The smallest mean of each cell within its KL ball. ``radius`` has one entry, or one for each cell."""
    out = np.empty((4, len(batch)))
    probability = np.empty(len(batch.values) if distribution else 0)
    if len(batch) == 1 and len(batch.values) >= _MANY_ATOMS:
        values, mass = read_only(batch.values), read_only(batch.mass[: len(batch.values)])
        with np.errstate(all="ignore"):
            out[:, 0] = _solve_cell(values, mass, radius[0], probability)
    else:
        arrays = [frozen(array) for array in (batch.values, batch.mass, batch.offsets, radius)]

        def solve(first: int, last: int) -> None:
            out[0, first:last] = np.nan
            if len(batch) >= _MANY_CELLS and not distribution:
                kl_lanes.solve_small_cells(*arrays, first, last, out)
            _solve_cells(*arrays, first, last, out, probability)

        on_all_cores(solve, batch.offsets)
    solution = Solution(out[0], out[1], probability if distribution else None, out[2], out[3])
    if np.isnan(solution.value).any():
        cells = np.flatnonzero(np.isnan(solution.value))
        part = solve_in_logarithms(batch.take(cells), np.broadcast_to(radius, len(batch))[cells])
        solution.replace(batch, cells, part)
        solution.nominal_value[cells] = part.nominal_value
    return solution
