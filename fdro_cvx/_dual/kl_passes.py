"""The dual of a KL ball for cells that lie in pieces, on several cores or machines.

Everything that the search for the tilt p0 exp(−β x) needs is a sum or a maximum over atoms, so each
step is one pass in which every piece of a cell is read where it lies. As in ``kl``, x is the values
scaled to [0, 1] and β is the range over α.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.compiled import compiled, on_all_cores
from .._base.solution import Solution
from .kl_steps import LAST_STEP, SERIES_BELOW
from .kl_sums import HUGE, LARGEST_SHIFT, extent, frozen, moments, tilted_sums

# ``run(kernel, tables, merge)`` calls ``kernel(piece, *the tables' entries for its cells)`` on every
# piece, and merges what it returns for each cell by ``np.add`` or ``np.maximum``.
Run = Callable[[Callable[..., Any], Sequence[Floats], np.ufunc], Floats]


@dataclass(frozen=True, eq=False)
class Tilt:
    """The worst case of each cell, and what is known of its nominal. A cell without mass is NaN."""

    value: Floats
    nominal_value: Floats
    multiplier: Floats
    low: Floats
    span: Floats
    divergence: Floats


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


def _search(
    run: Run, low: Floats, span: Floats, total: Floats, mean: Floats, beta: Floats, radius: Floats
) -> Any:
    """The worst mean of x and its β, by Halley's steps on √KL within a bracket. Cells whose β is NaN are left."""
    worst, found, pending = np.zeros(beta.shape), beta.copy(), ~np.isnan(beta)
    under, over, growth = np.zeros(beta.shape), np.full(beta.shape, np.inf), np.full(beta.shape, 4.0)
    largest = HUGE * np.minimum(span, 1.0)
    for iteration in range(400):
        if not pending.any():
            return worst, found
        # Centring the exponents at the mean keeps a tiny divergence clear of cancellation.
        shift = np.minimum(beta * mean, LARGEST_SHIFT)
        excess, zeroth, *powers = run(_tilted, [np.where(pending, low, np.nan), beta / span, shift], np.add)
        log_sum = np.where(np.abs(excess) < 0.01 * total, np.log1p(excess / total), np.log(zeroth / total))
        first, second, third = powers / zeroth
        divergence, variance = -first - log_sum, second - first**2
        newton = 2 * (np.sqrt(radius * divergence) - divergence) / variance
        skew = third - first * (3 * variance + first**2)
        damping = 1 + newton * (1 - skew / variance - variance / divergence / 2) / 2
        step = newton / np.where((damping > 0.3) & (damping < 3), damping, 1.0)
        close = (variance > 0) & (np.abs(newton) * (1 + np.minimum(beta, 60.0)) < LAST_STEP)
        under, over = np.where(divergence < radius, [beta, over], [under, beta])
        stuck = np.abs(radius - divergence) <= 4e-16 * (np.abs(first) + np.abs(log_sum))
        done = pending & (close | stuck | (over - under <= 1e-15 * under) | (under >= largest))
        last = np.where(close, step, 0.0)
        worst[done] = ((shift - log_sum - radius + (radius - divergence) * last / 2) / beta)[done]
        found[done], pending = (beta * (1 + last))[done], pending & ~done
        proposal, bracketed = beta * (1 + step), (under > 0) & (over < np.inf)
        trusted = (np.maximum(under, beta / growth) < proposal) & (proposal < np.minimum(over, beta * growth))
        trusted &= iteration < 12 or iteration % 2 == 1
        leap = np.where(under > 0, beta * growth, beta / growth)
        beta = np.minimum(
            np.select([trusted, bracketed], [proposal, np.sqrt(under) * np.sqrt(over)], leap), largest
        )
        growth = np.where(trusted | bracketed, growth, np.minimum(growth**2, 1e30))
    raise FloatingPointError("The KL dual did not converge over the partitions. Please report this input.")


def solve_kl_by_passes(run: Run, radius: Floats) -> Tilt:
    """The smallest mean of each cell within its ball. All tables have the shape of ``radius``."""
    with np.errstate(all="ignore"):
        lowest, high = run(_ends, [], np.maximum)
        low = np.where(np.isfinite(high), -lowest, np.nan)
        span = np.maximum(high - low, 1 / HUGE)
        *powers, at_low, above = run(_moments, [low, span], np.add)
        total = at_low + above
        mean, second, third = powers / total
        variance = second - mean**2
        skew = third - mean * (3 * variance + mean**2)
        beta = np.sqrt(2 * radius / variance)
        saturation = np.log1p(above / at_low)
        cases = [radius == 0, radius >= saturation, beta < SERIES_BELOW]
        correction = beta * skew / (3 * variance)
        guess = np.where(beta < 1e100, beta / (1 - np.minimum(correction, 0.5)), 1.0)
        guess[np.any(cases, axis=0) | np.isnan(low)] = np.nan
        worst, found = _search(run, low, span, total, mean, guess, radius)
        worst = np.select(
            cases, [mean, 0.0, mean - beta * variance + beta**2 * skew / 6], np.clip(worst, 0, mean)
        )
        beta = np.select(cases, [0.0, np.inf, beta * (1 + correction)], found)
        return Tilt(
            low + span * worst, low + span * mean, span / beta, low, span, np.minimum(radius, saturation)
        )


def solve_on_all_cores(batch: Batch, radius: Floats) -> Solution:
    """One large cell, of which each core reads a piece."""
    edges = np.linspace(0, len(batch.values), 65).astype(np.int64)

    def run(kernel: Callable[..., Any], tables: Sequence[Floats], merge: np.ufunc) -> Floats:
        def read(first: int, last: int) -> Floats:
            atoms = slice(edges[first], edges[last])
            return kernel(Batch.dense(batch.values[atoms], batch.mass[atoms]), *tables)

        return merge.reduce(on_all_cores(read, edges))

    tilt = solve_kl_by_passes(run, radius)
    return Solution(tilt.value, tilt.nominal_value, None, tilt.multiplier, tilt.divergence)
