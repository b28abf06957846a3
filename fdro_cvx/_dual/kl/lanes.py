"""The KL dual for many small cells at once, with one cell in each lane of a vector.

It takes the ordinary cells, for which a few of Halley's steps without a bracket suffice, and leaves the
rest unsolved for the general kernel. Here y is a cell's values less their mean, over their range, and
the tilt is p0 exp(−β y). The cells of one vector are first copied to tables of (atom, lane).

A pass over the atoms takes eight moments of the tilt. They give the sums at any β nearby, so that most
cells need only one exponential for each atom.
"""

import math

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._core.compiled import compiled, inlined
from ..blocks import contiguous_input
from ..elementary import exp_and_expm1, log1p
from ..vectors import CACHE_LINE, COLUMNS, LANES, Vector, any_lane, copy_columns, load, prefetch, store, where
from .search import (
    LAST_MISS,
    LAST_STEP,
    SERIES_BELOW,
    WorstCase,
    first_guess,
    is_near_root,
    newton_and_halley,
)

_MOST_ATOMS = 64
_MOST_STEPS = 6
_LARGEST_BETA = 60.0
# Since |y| ≤ 1, the series of the normaliser this far from its β is off by under 0.1⁹ / 9! = 3e-15 of the variance.
_REACH = 0.1
_FUSED = {"contract"}


@inlined(fastmath=_FUSED)
def _extent(values: Floats, mass: Floats, atoms: int, sizes: Vector) -> tuple[Vector, Vector, Vector]:
    """The range of the values that have mass, their mean, and 1 / Σ mass. Atoms past a cell's end lose their mass."""
    low = math.inf
    high = -math.inf
    total = moment = 0.0
    for atom in range(atoms):
        value = load(values, atom * LANES)
        weight = where(sizes > atom, load(mass, atom * LANES), 0.0)
        store(mass, atom * LANES, weight)
        low = where((weight > 0) & (value < low), value, low)
        high = where((weight > 0) & (value > high), value, high)
        total += weight
        moment += weight * value
    share = 1 / total
    return high - low, moment * share, share


@inlined(fastmath=_FUSED)
def _standardise(
    values: Floats, mass: Floats, atoms: int, span: Vector, mean: Vector, share: Vector
) -> tuple[Vector, Vector, Vector]:
    """Turn the values into y and the masses into probabilities, and return three moments of y."""
    scale = 1 / span
    first = second = third = 0.0
    for atom in range(atoms):
        weight = load(mass, atom * LANES)
        y = where(weight > 0, (load(values, atom * LANES) - mean) * scale, 0.0)
        nominal = weight * share
        store(values, atom * LANES, y)
        store(mass, atom * LANES, nominal)
        first += nominal * y
        second += nominal * y * y
        third += nominal * y * y * y
    return first, second, third


@inlined(fastmath=_FUSED)
def _tilted_sums(
    y: Floats, nominal: Floats, atoms: int, beta: Vector, ahead: tuple[Floats, Floats]
) -> tuple[Vector, ...]:
    """Σ p0 (exp(−β y) − 1), and then Σ p0 exp(−β y) yᵏ for k = 1…8.

    Meanwhile the values and masses of the next cells, which lie ``ahead``, come in from memory.
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
    for atom in range(atoms):
        prefetch(ahead[0], atom * LANES)
        prefetch(ahead[1], atom * LANES)
        y1 = load(y, atom * LANES)
        y2 = y1 * y1
        y3 = y2 * y1
        weight = load(nominal, atom * LANES)
        change = weight * exp_and_expm1(-beta * y1)[1]
        weight += change
        s0 += change
        s1 += weight * y1
        s2 += weight * y2
        weight = weight * y3
        s3 += weight
        s4 += weight * y1
        s5 += weight * y2
        weight = weight * y3
        s6 += weight
        s7 += weight * y1
        s8 += weight * y2
    return s0, s1, s2, s3, s4, s5, s6, s7, s8


@inlined(fastmath=_FUSED)
def _moved(sums: tuple[Vector, ...], order: int, fall: Vector) -> Vector:
    """One of the tilted sums after β has fallen a little, by its Taylor series, whose terms are the later sums."""
    found = sums[-1]
    for k in range(len(sums) - 1 - order, 0, -1):
        found = sums[order + k - 1] + found * (fall * (1 / k))
    return found


@inlined(fastmath=_FUSED)
def _search(
    y: Floats, nominal: Floats, atoms: int, beta: Vector, radius: Vector, ahead: tuple[Floats, Floats]
) -> tuple[Vector, Vector]:
    """The worst mean of y and its β, from a first guess. The mean is NaN where β or the variance is extreme."""
    worst_mean = math.nan
    is_searching = (beta > SERIES_BELOW) & (beta < _LARGEST_BETA)
    beta = where(is_searching, beta, 1.0)
    anchor = math.inf
    for _ in range(_MOST_STEPS):
        if not any_lane(is_searching):
            break
        if any_lane(is_searching & (abs(anchor - beta) > _REACH)):
            sums = _tilted_sums(y, nominal, atoms, beta, ahead)
            anchor = beta
        fall = anchor - beta
        excess = _moved(sums, 0, fall)
        share = beta / (1 + excess)
        first = _moved(sums, 1, fall) * share
        second = _moved(sums, 2, fall) * share * beta
        third = _moved(sums, 3, fall) * share * beta * beta
        log_normaliser = log1p(excess)
        divergence = -first - log_normaliser
        variance = second - first * first
        skew = third - first * (3 * variance + first * first)
        newton, step = newton_and_halley(divergence, variance, skew, radius)
        moved = beta * (1 + step)
        is_ordinary = (
            is_searching & (variance > 1e-9 * second) & (moved > SERIES_BELOW) & (moved < _LARGEST_BETA)
        )
        is_last_step = is_ordinary & (abs(newton) * (1 + beta) < LAST_STEP)
        has_converged = is_last_step & is_near_root(divergence, second, radius, LAST_MISS)
        found = (0.5 * (radius - divergence) * step - log_normaliser - radius) / beta
        worst_mean = where(has_converged, found, worst_mean)
        beta = where(is_ordinary, moved, beta)
        is_searching = is_ordinary ^ has_converged
    return worst_mean, beta


@compiled(fastmath=_FUSED, wide=True)
def _solve_vectors(
    all_values: Floats,
    all_mass: Floats,
    offsets: Integers,
    mass_offsets: Integers,
    radii: Floats,
    first: int,
    last: int,
    out: WorstCase,
    values: Floats,
    mass: Floats,
) -> None:
    """Solve each whole vector of a run of cells. ``values`` and ``mass`` are room for its tables."""
    for base in range(first, last - LANES + 1, LANES):
        atoms = 0
        for cell in range(base, base + LANES):
            size = offsets[cell + 1] - offsets[cell]
            atoms = size if size > atoms else atoms
        # The copy reads on past a short cell's end, which must not be past the array's.
        if atoms > _MOST_ATOMS or offsets[base + LANES - 1] + atoms + COLUMNS > len(all_values):
            continue
        for column in range(0, atoms, COLUMNS):
            copy_columns(all_values, offsets[base:], column, values)
            copy_columns(all_mass, mass_offsets[base if len(mass_offsets) > LANES else 0 :], column, mass)
        radius = load(radii, base) if len(radii) > 1 else radii[0]
        span, mean, share = _extent(values, mass, atoms, load(offsets, base + 1) - load(offsets, base))
        off_centre, variance, skew = _standardise(values, mass, atoms, span, mean, share)
        # A mean that rounding has moved off centre would spoil the sums.
        guess = where(abs(off_centre) < 1e-6, first_guess(variance, skew, radius), math.nan)
        end = offsets[base + LANES]
        worst_mean, beta = _search(values, mass, atoms, guess, radius, (all_values[end:], all_mass[end:]))
        store(out.value, base, mean + span * worst_mean)
        store(out.nominal_value, base, mean + span * off_centre)
        store(out.multiplier, base, span / beta)
        store(out.divergence, base, radius)


def _table() -> Floats:
    """Room for (atom, lane), starting on a line of the processor's cache, so that no vector straddles two."""
    room = np.empty((_MOST_ATOMS + 1) * LANES)
    return room[-room.ctypes.data % CACHE_LINE // room.itemsize :]


def solve_small_cells(
    values: Floats, mass: Floats, offsets: Integers, radii: Floats, first: int, last: int, out: WorstCase
) -> None:
    """Write to ``out`` the worst cases of the ordinary small cells in a run, and leave the others' values NaN."""
    mass_offsets = offsets
    if len(mass) != len(values):
        # Every lane reads the shared row from its start, and may read past its end.
        mass = contiguous_input(np.resize(mass[:_MOST_ATOMS], _MOST_ATOMS))
        mass_offsets = contiguous_input(np.zeros(LANES, dtype=np.int64))
    _solve_vectors(values, mass, offsets, mass_offsets, radii, first, last, out, _table(), _table())
