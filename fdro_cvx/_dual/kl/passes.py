"""The dual of a KL ball for cells that lie in pieces, on several machines.

Everything that the search for the tilt p0 exp(−β x) needs is a sum or a maximum over atoms, so each
step is one pass in which every piece of a cell is read where it lies. The steps are those of ``kl``:
x is the values scaled to [0, 1], and β is the range over α.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.arrays import Batch, Floats, Integers
from ..._base.compiled import compiled
from ..blocks import frozen
from .logarithms import Run, solve_pieces_in_logarithms
from .search import FIRST_LEAP, MOST_STEPS, advanced, opening, shift_of
from .sums import HUGE, extent, moments, tilted_sums


@dataclass(frozen=True, eq=False)
class Tilt:
    """The worst case of each cell, and what is known of its nominal. A cell without mass is NaN."""

    value: Floats
    nominal_value: Floats
    multiplier: Floats
    low: Floats
    span: Floats


_EXTENT, _MOMENTS, _TILTED = range(3)


@compiled()
def _over_cells(
    kind: int, values: Floats, mass: Floats, offsets: Integers, tables: Floats, out: Floats
) -> None:
    for cell in range(len(offsets) - 1):
        own_values, own_mass = (
            values[offsets[cell] : offsets[cell + 1]],
            mass[offsets[cell] : offsets[cell + 1]],
        )
        if kind == _EXTENT:
            low, high, total, _ = extent(own_values, own_mass)
            sums = (low, high, total, 0.0, 0.0)
        elif kind == _MOMENTS:
            sums = moments(own_values, own_mass, tables[0, cell], tables[0, cell], tables[1, cell])
        else:
            sums = tilted_sums(own_values, own_mass, tables[0, cell], tables[1, cell], tables[2, cell])
        for row in range(5):
            out[row, cell] = sums[row]


def _each_cell(kind: int, piece: Batch, *tables: Floats) -> Floats:
    """One kind of pass over each cell of a piece, as (sum, cell)."""
    out, arrays = np.empty((5, len(piece))), map(frozen, (piece.values, piece.mass, piece.offsets))
    _over_cells(kind, *arrays, np.array(tables, dtype=float, ndmin=2), out)
    return out


def _ends(piece: Batch) -> Floats:
    """The negated smallest value that has mass, and the largest."""
    low, high, total, _, _ = _each_cell(_EXTENT, piece)
    return np.where(total > 0, [-low, high], -np.inf)


def _moments(piece: Batch, low: Floats, span: Floats) -> Floats:
    """Three moments of x, and the mass at the smallest value and above it."""
    return _each_cell(_MOMENTS, piece, low, 1 / span)


def _tilted(piece: Batch, low: Floats, slope: Floats, shift: Floats) -> Floats:
    return _each_cell(_TILTED, piece, low, slope, shift)


@compiled()
def _step_cells(iteration: int, sums: Floats, known: Floats, state: Floats) -> None:
    """Take a step in each cell whose worst mean is not yet found. The first, number −1, reads the moments.

    Rows are cells. ``known`` has the total mass, the mean of x, the range and the radius, and ``state``
    has the worst mean, the next shift, and the search.
    """
    for cell in range(len(state)):
        own, (total, mean, span, radius), (worst, shift, beta, under, over, growth) = (
            sums[cell],
            known[cell],
            state[cell],
        )
        if not (total > 0 and math.isnan(worst)) or (iteration >= 0 and math.isnan(beta)):
            continue
        five = own[0], own[1], own[2], own[3], own[4]
        if iteration < 0:
            loss, beta, _ = opening(five, total, radius)
            worst, search = mean - loss, (beta, 0.0, math.inf, FIRST_LEAP)
        else:
            worst, search = advanced((beta, under, over, growth), iteration, five, shift, total, span, radius)
        state[cell, 0], state[cell, 1] = worst, shift_of(search[0], mean)
        state[cell, 2], state[cell, 3], state[cell, 4], state[cell, 5] = search


def _by_cell(tables: Any) -> Floats:
    return np.stack(tables, axis=-1).reshape(-1, len(tables))


def solve_kl_by_passes(run: Run, radius: Floats) -> Tilt:
    """The smallest mean of each cell within its ball. All tables have the shape of ``radius``."""
    with np.errstate(all="ignore"):
        lowest, high = run(_ends, [], np.maximum)
        low = np.where(np.isfinite(high), -lowest, np.nan)
        span = np.maximum(high - low, 1 / HUGE)
        sums = run(_moments, [low, span], np.add)
        total = sums[3] + sums[4]
        mean, state = sums[0] / total, np.full((radius.size, 6), np.nan)
        known = _by_cell([total, mean, span, radius])
        for iteration in range(-1, MOST_STEPS):
            _step_cells(iteration, _by_cell(sums), known, state)
            worst, shift, beta = state.T[:3].reshape(3, *radius.shape)
            pending = np.isnan(worst) & ~np.isnan(beta)
            if not pending.any():
                break
            sums = run(_tilted, [np.where(pending, low, np.nan), beta / span, shift], np.add)
        # Each search has converged or left NaN, so the clip removes only rounding.
        tilt = Tilt(low + span * np.clip(worst, 0, mean), low + span * mean, span / beta, low, span)
    if (unsolved := np.isnan(tilt.value) & ~np.isnan(low)).any():
        rest = solve_pieces_in_logarithms(run, np.where(unsolved, radius, np.nan))
        for name in ("value", "nominal_value", "multiplier"):
            np.copyto(getattr(tilt, name), getattr(rest, name), where=unsolved)
    return tilt
