"""The scalar dual of a KL ball (Eq. 5 to 7).

    min { p·v : KL(p ‖ p0) ≤ δ }  =  max over α > 0 of  −α log Σ p0 exp(−v/α) − α δ

The minimiser is the tilt p ∝ p0 exp(−v/α) whose divergence is δ. Below, x is the values scaled to
[0, 1] and β is the range over α, so that the tilt is p0 exp(−β x).
"""

import math

import numpy as np
from numba.extending import register_jitable

from .._base.arrays import Batch, Floats, Integers
from .._base.compiled import compiled, on_all_cores
from .._base.solution import Solution
from . import kl_lanes, kl_sums
from .blocks import read_only, shared
from .kl_steps import LAST_STEP, SERIES_BELOW, first_guess, steps
from .kl_sums import HUGE, LARGEST_SHIFT, frozen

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
# Compiled for a batch of cells, and run by Python for one large cell, whose passes then use every core.
_either_way = register_jitable(error_model="numpy", forceinline=True)


@_either_way
def _search(
    values: Floats,
    mass: Floats,
    low: float,
    span: float,
    total: float,
    mean: float,
    beta: float,
    radius: float,
) -> tuple[float, float]:
    """The worst mean of x and its β, from a first guess of β."""
    largest = HUGE * min(span, 1.0)
    under, over, growth = 0.0, math.inf, 4.0
    for iteration in range(400):
        # Centring the exponents at the mean keeps a tiny divergence clear of cancellation.
        shift = min(beta * mean, LARGEST_SHIFT)
        excess, zeroth, first, second, third = _tilted_sums(values, mass, low, beta / span, shift)
        log_sum = math.log1p(excess / total) if abs(excess) < 0.01 * total else np.log(zeroth / total)
        first, second, third = first / zeroth, second / zeroth, third / zeroth
        divergence, variance = -first - log_sum, second - first * first
        skew = third - first * (3 * variance + first * first)
        newton, step = steps(divergence, variance, skew, radius)
        bound = shift - log_sum - radius
        if variance > 0 and abs(newton) * (1 + min(beta, 60.0)) < LAST_STEP:
            return (bound + 0.5 * (radius - divergence) * step) / beta, beta * (1 + step)
        if divergence < radius:
            under = beta
        else:
            over = beta
        at_rounding = abs(radius - divergence) <= 4e-16 * (abs(first) + abs(log_sum))
        if at_rounding or over - under <= 1e-15 * under or under >= largest:
            return bound / beta, beta
        proposal = beta * (1 + step)
        trusted = max(under, beta / growth) < proposal < min(over, beta * growth)
        if trusted and (iteration < 12 or iteration % 2):
            beta = min(proposal, largest)
        elif under > 0 and over < math.inf:
            beta = math.sqrt(under) * math.sqrt(over)
        else:
            # Nearly tied values leave long plateaus, which only ever larger leaps can cross.
            beta = min(beta * growth, largest) if under > 0 else beta / growth
            growth = min(growth * growth, 1e30)
    return math.nan, math.nan


@_either_way
def _solve_cell(
    values: Floats, mass: Floats, radius: float, probability: Floats
) -> tuple[float, float, float, float]:
    """The value, nominal value, multiplier and divergence. ``probability`` is filled, unless it is empty."""
    low, high, total, center = _extent(values, mass)
    span = max(high - low, 1 / HUGE)
    first, second, third, at_low, above = _moments(values, mass, low, center, 1 / span)
    first, second, third = first / total, second / total, third / total
    mean, variance = (center - low) / span + first, second - first * first
    skew = third - first * (3 * variance + first * first)
    nominal_value = min(max(center + first * span, low), high)
    saturation = math.log1p(above / at_low) if above <= radius * total else math.inf
    beta, divergence = np.sqrt(2 * radius / variance), radius
    if radius == 0:
        value, beta = nominal_value, np.float64(0)
    elif radius >= saturation:
        value, beta, divergence = low, math.inf, saturation
    elif beta < SERIES_BELOW:
        value = nominal_value - span * (beta * variance - beta * beta * skew / 6)
        beta *= 1 + beta * skew / (3 * variance)
    else:
        guess = first_guess(variance, skew, radius) if beta < 1e100 else 1.0
        worst, beta = _search(values, mass, low, span, total, mean, guess, radius)
        value = low if worst < 0 else nominal_value if worst > mean else low + span * worst
    if len(probability):
        shift = min(beta * mean, LARGEST_SHIFT)
        _divide(probability, _write_tilt(values, mass, probability, low, beta / span, shift))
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
    if np.isnan(out[0]).any():
        raise FloatingPointError("The KL dual did not converge. Use method='primal', and report this input.")
    return Solution(out[0], out[1], probability if distribution else None, out[2], out[3])
