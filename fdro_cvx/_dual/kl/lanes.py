"""The KL dual for many small cells at once, with one cell in each lane of the vector unit.

It takes the ordinary cells, for which a few of Halley's steps without a bracket suffice, and leaves the
rest unsolved for the general kernel. Here y is a cell's values less their mean, over their range, and
the tilt is p0 exp(−β y). Each loop runs over the lanes, and has no branch, so that it vectorises.
"""

import math

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._core.compiled import compiled, inlined
from ..elementary import exp_and_expm1, log1p
from .search import (
    LAST_MISS,
    LAST_STEP,
    SERIES_BELOW,
    WorstCase,
    first_guess,
    is_near_root,
    newton_and_halley,
)

_LANES = 64
_MOST_ATOMS = 64
_MOST_PASSES = 6
_LARGEST_BETA = 60.0
# The lanes' state is one array, with each quantity at a constant offset. With a record of arrays the
# compiler could not tell that none overlap, which it must know to vectorise.
_LOW = 0 * _LANES  # the smallest value that has mass
_HIGH = 1 * _LANES  # the largest
_TOTAL = 2 * _LANES  # the total mass, and then its reciprocal
_MEAN = 3 * _LANES  # the nominal mean of the values
_SCALE = 4 * _LANES  # the reciprocal of their range
_RADIUS = 5 * _LANES
_BETA = 6 * _LANES
_VALUE = 7 * _LANES  # the worst mean of y, or NaN
_SEARCHING = 8 * _LANES  # 1 until the lane has converged or given up
_EXCESS = 9 * _LANES  # the tilt's normaliser less one
_FIRST = 10 * _LANES  # three moments: of y under the nominal, and then of β y under the tilt
_SECOND = 11 * _LANES
_THIRD = 12 * _LANES
_STATE_SIZE = 13 * _LANES
_FUSED = {"contract"}


@inlined(fastmath=_FUSED)
def _add_extent(values: Floats, mass: Floats, state: Floats) -> None:
    """Add one atom of each lane to its range, its total mass and its sum of values."""
    for i in range(_LANES):
        value = values[i]
        weight = mass[i]
        low = state[_LOW + i]
        high = state[_HIGH + i]
        state[_LOW + i] = value if (weight > 0) & (value < low) else low
        state[_HIGH + i] = value if (weight > 0) & (value > high) else high
        state[_TOTAL + i] += weight
        state[_MEAN + i] += weight * value


@inlined(fastmath=_FUSED)
def _standardise(values: Floats, mass: Floats, state: Floats) -> None:
    """Turn one atom's values into y and its masses into probabilities, and add to the moments."""
    for i in range(_LANES):
        y = (values[i] - state[_MEAN + i]) * state[_SCALE + i]
        y = y if mass[i] > 0 else 0.0
        weight = mass[i] * state[_TOTAL + i]
        values[i] = y
        mass[i] = weight
        state[_FIRST + i] += weight * y
        state[_SECOND + i] += weight * y * y
        state[_THIRD + i] += weight * y * y * y


@inlined(fastmath=_FUSED)
def _add_tilted(y: Floats, nominal: Floats, state: Floats) -> None:
    """Add one atom of each lane to the normaliser and the moments of its tilt."""
    for i in range(_LANES):
        u = y[i] * state[_BETA + i]
        excess = nominal[i] * exp_and_expm1(-u)[1]
        weighted = (excess + nominal[i]) * u
        state[_EXCESS + i] += excess
        state[_FIRST + i] += weighted
        state[_SECOND + i] += weighted * u
        state[_THIRD + i] += weighted * u * u


@inlined(fastmath=_FUSED)
def _step(state: Floats) -> int:
    """Take Halley's step in each lane that is searching, and return how many still are.

    A lane that has converged gets its value, and one whose β or variance is extreme gives up.
    """
    searching = 0
    for i in range(_LANES):
        beta = state[_BETA + i]
        radius = state[_RADIUS + i]
        is_searching = state[_SEARCHING + i] > 0
        value = state[_VALUE + i]
        share = 1 / (1 + state[_EXCESS + i])
        log_normaliser = log1p(state[_EXCESS + i])
        first = state[_FIRST + i] * share
        second = state[_SECOND + i] * share
        third = state[_THIRD + i] * share
        divergence = -first - log_normaliser
        variance = second - first * first
        skew = third - first * (3 * variance + first * first)
        newton, step = newton_and_halley(divergence, variance, skew, radius)
        moved = beta * (1 + step)
        is_ordinary = (
            is_searching & (variance > 1e-9 * second) & (moved > SERIES_BELOW) & (moved < _LARGEST_BETA)
        )
        has_converged = is_ordinary & (abs(newton) * (1 + beta) < LAST_STEP)
        has_converged &= is_near_root(divergence, second, radius, LAST_MISS)
        found = (0.5 * (radius - divergence) * step - log_normaliser - radius) / beta
        state[_VALUE + i] = found if has_converged else value
        state[_BETA + i] = moved if is_ordinary else beta
        state[_SEARCHING + i] = 1.0 if is_ordinary & ~has_converged else 0.0
        searching += is_ordinary & ~has_converged
    return searching


@inlined(fastmath=_FUSED)
def _fill(state: Floats, first: int, last: int, value: float) -> None:
    """Set the quantities from ``first`` to ``last``, both included, to one value in every lane."""
    for i in range(first, last + _LANES):
        state[i] = value


@inlined(fastmath=_FUSED)
def _solve_lanes(values: Floats, mass: Floats, atoms: int, state: Floats, nominal_value: Floats) -> None:
    """Leave the worst mean of y in each lane's value, or NaN. ``values`` and ``mass`` are (atom, lane)."""
    _fill(state, _LOW, _LOW, math.inf)
    _fill(state, _HIGH, _HIGH, -math.inf)
    _fill(state, _TOTAL, _MEAN, 0.0)
    _fill(state, _EXCESS, _THIRD, 0.0)
    for atom in range(atoms):
        _add_extent(values[atom], mass[atom], state)
    for i in range(_LANES):
        state[_TOTAL + i] = 1 / state[_TOTAL + i]
        state[_MEAN + i] *= state[_TOTAL + i]
        state[_SCALE + i] = 1 / (state[_HIGH + i] - state[_LOW + i])
    for atom in range(atoms):
        _standardise(values[atom], mass[atom], state)
    searching = 0
    for i in range(_LANES):
        beta = first_guess(state[_SECOND + i], state[_THIRD + i], state[_RADIUS + i])
        # A mean that rounding has moved off centre would spoil the sums.
        is_searching = (beta > SERIES_BELOW) & (beta < _LARGEST_BETA) & (abs(state[_FIRST + i]) < 1e-6)
        state[_BETA + i] = beta if is_searching else 1.0
        state[_SEARCHING + i] = 1.0 * is_searching
        state[_VALUE + i] = math.nan
        nominal_value[i] = state[_MEAN + i] + state[_FIRST + i] * (state[_HIGH + i] - state[_LOW + i])
        searching += is_searching
    for _ in range(_MOST_PASSES):
        if not searching:
            break
        _fill(state, _EXCESS, _THIRD, 0.0)
        for atom in range(atoms):
            _add_tilted(values[atom], mass[atom], state)
        searching = _step(state)


@compiled(wide=True)
def solve_small_cells(
    all_values: Floats,
    all_mass: Floats,
    offsets: Integers,
    radii: Floats,
    first: int,
    last: int,
    out: WorstCase,
) -> None:
    """Write to ``out`` the worst cases of the ordinary small cells in a run, and leave the others' values NaN."""
    values = np.zeros((_MOST_ATOMS, _LANES))
    mass = np.zeros((_MOST_ATOMS, _LANES))
    state = np.zeros(_STATE_SIZE)
    nominal_value = np.zeros(_LANES)
    is_mass_shared = len(all_mass) != len(all_values)
    for base in range(first, last - _LANES + 1, _LANES):
        # A constant here would get a compilation of its own.
        atoms = offsets[base + 1] - offsets[base]
        for cell in range(base, base + _LANES):
            atoms = max(atoms, offsets[cell + 1] - offsets[cell])
        if atoms > _MOST_ATOMS:
            continue
        for i in range(_LANES):
            # Unsigned indices spare the check for negative ones.
            start = np.uint64(offsets[base + i])
            size = np.uint64(offsets[base + i + 1] - offsets[base + i])
            mass_start = np.uint64(0) if is_mass_shared else start
            for atom in range(size):
                values[atom, i] = all_values[start + atom]
                mass[atom, i] = all_mass[mass_start + atom]
            for atom in range(size, np.uint64(atoms)):
                values[atom, i] = mass[atom, i] = 0.0
            state[_RADIUS + i] = radii[base + i if len(radii) > 1 else 0]
        _solve_lanes(values, mass, atoms, state, nominal_value)
        for i in range(_LANES):
            span = state[_HIGH + i] - state[_LOW + i]
            out.value[base + i] = state[_MEAN + i] + span * state[_VALUE + i]
            out.nominal_value[base + i] = nominal_value[i]
            out.multiplier[base + i] = span / state[_BETA + i]
            out.divergence[base + i] = state[_RADIUS + i]
