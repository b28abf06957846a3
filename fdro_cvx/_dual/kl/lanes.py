"""The KL dual for many small cells at once, with one cell in each lane of the vector unit.

It takes the ordinary cells, for which a few unguarded steps suffice, and leaves the rest unsolved
for the general kernel. Below, y is a cell's values less their mean, over their range.
"""

import math

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._base.compiled import compiled
from ..elementary import exp_and_expm1, log1p
from .search import LAST_STEP, NEAR, SERIES_BELOW, first_guess, is_near_root, steps

MOST_ATOMS = 64
_LANES, _MOST_PASSES, _LARGEST_BETA = 64, 6, 60.0
# Rows of one array, at offsets that are constants, so that the compiler can see that none overlap.
_LOW, _HIGH, _TOTAL, _MEAN, _SCALE, _RADIUS, _BETA, _VALUE, _OPEN, _S0, _S1, _S2, _S3 = range(
    0, 13 * _LANES, _LANES
)
_FUSED = {"contract"}


@compiled(fastmath=_FUSED, forceinline=True)
def _add_extent(values: Floats, mass: Floats, state: Floats) -> None:
    for i in range(_LANES):
        value, weight, low, high = values[i], mass[i], state[_LOW + i], state[_HIGH + i]
        state[_LOW + i] = value if (weight > 0) & (value < low) else low
        state[_HIGH + i] = value if (weight > 0) & (value > high) else high
        state[_TOTAL + i] += weight
        state[_MEAN + i] += weight * value


@compiled(fastmath=_FUSED, forceinline=True)
def _standardise(values: Floats, mass: Floats, state: Floats) -> None:
    """Turn one atom's values into y and its masses into probabilities, and add to the moments."""
    for i in range(_LANES):
        y = (values[i] - state[_MEAN + i]) * state[_SCALE + i]
        y, weight = y if mass[i] > 0 else 0.0, mass[i] * state[_TOTAL + i]
        values[i], mass[i] = y, weight
        state[_S1 + i] += weight * y
        state[_S2 + i] += weight * y * y
        state[_S3 + i] += weight * y * y * y


@compiled(fastmath=_FUSED, forceinline=True)
def _add_tilted(y: Floats, nominal: Floats, state: Floats) -> None:
    for i in range(_LANES):
        u = y[i] * state[_BETA + i]
        excess = nominal[i] * exp_and_expm1(-u)[1]
        weighted = (excess + nominal[i]) * u
        state[_S0 + i] += excess
        state[_S1 + i] += weighted
        state[_S2 + i] += weighted * u
        state[_S3 + i] += weighted * u * u


@compiled(fastmath=_FUSED, forceinline=True)
def _step(state: Floats) -> int:
    """Move each open lane's β. A lane that has converged gets its value, and one that strays is given up."""
    still_open = 0
    for i in range(_LANES):
        beta, radius, is_open, value = (
            state[_BETA + i],
            state[_RADIUS + i],
            state[_OPEN + i] > 0,
            state[_VALUE + i],
        )
        share, log_sum = 1 / (1 + state[_S0 + i]), log1p(state[_S0 + i])
        first, second, third = state[_S1 + i] * share, state[_S2 + i] * share, state[_S3 + i] * share
        divergence, variance = -first - log_sum, second - first * first
        newton, step = steps(divergence, variance, third - first * (3 * variance + first * first), radius)
        moved = beta * (1 + step)
        is_sane = is_open & (variance > 1e-9 * second) & (moved > SERIES_BELOW) & (moved < _LARGEST_BETA)
        is_done = is_sane & (abs(newton) * (1 + beta) < LAST_STEP)
        is_done &= is_near_root(divergence, second, radius, NEAR)
        found = (0.5 * (radius - divergence) * step - log_sum - radius) / beta
        state[_VALUE + i] = found if is_done else value
        state[_BETA + i] = moved if is_sane else beta
        state[_OPEN + i] = 1.0 if is_sane & ~is_done else 0.0
        still_open += is_sane & ~is_done
    return still_open


@compiled(fastmath=_FUSED, inline="always")
def _fill(state: Floats, first: int, last: int, value: float) -> None:
    for i in range(first, last + _LANES):
        state[i] = value


@compiled(fastmath=_FUSED)
def _solve_lanes(values: Floats, mass: Floats, atoms: int, state: Floats, nominal_value: Floats) -> None:
    """Leave the worst mean of y in each lane's value, or NaN. ``values`` and ``mass`` are (atom, lane)."""
    _fill(state, _LOW, _LOW, math.inf)
    _fill(state, _HIGH, _HIGH, -math.inf)
    _fill(state, _TOTAL, _MEAN, 0.0)
    _fill(state, _S0, _S3, 0.0)
    for atom in range(atoms):
        _add_extent(values[atom], mass[atom], state)
    for i in range(_LANES):
        state[_TOTAL + i] = 1 / state[_TOTAL + i]
        state[_MEAN + i] *= state[_TOTAL + i]
        state[_SCALE + i] = 1 / (state[_HIGH + i] - state[_LOW + i])
    for atom in range(atoms):
        _standardise(values[atom], mass[atom], state)
    still_open = 0
    for i in range(_LANES):
        beta = first_guess(state[_S2 + i], state[_S3 + i], state[_RADIUS + i])
        # A mean that rounding has moved off centre would spoil the sums.
        is_open = (beta > SERIES_BELOW) & (beta < _LARGEST_BETA) & (abs(state[_S1 + i]) < 1e-6)
        state[_BETA + i], state[_OPEN + i], state[_VALUE + i] = (
            beta if is_open else 1.0,
            1.0 * is_open,
            math.nan,
        )
        nominal_value[i] = state[_MEAN + i] + state[_S1 + i] * (state[_HIGH + i] - state[_LOW + i])
        still_open += is_open
    for _ in range(_MOST_PASSES):
        if not still_open:
            break
        _fill(state, _S0, _S3, 0.0)
        for atom in range(atoms):
            _add_tilted(values[atom], mass[atom], state)
        still_open = _step(state)


@compiled()
def solve_small_cells(
    all_values: Floats, all_mass: Floats, offsets: Integers, radii: Floats, first: int, last: int, out: Floats
) -> None:
    """Fill the columns of ``out`` that belong to the ordinary small cells."""
    values, mass = np.zeros((MOST_ATOMS, _LANES)), np.zeros((MOST_ATOMS, _LANES))
    state, nominal_value, shared = np.zeros(13 * _LANES), np.zeros(_LANES), len(all_mass) != len(all_values)
    for base in range(first, last - _LANES + 1, _LANES):
        # A constant here would get a compilation of its own.
        atoms = offsets[base + 1] - offsets[base]
        for cell in range(base, base + _LANES):
            atoms = max(atoms, offsets[cell + 1] - offsets[cell])
        if atoms > MOST_ATOMS:
            continue
        for i in range(_LANES):
            # Unsigned indices spare the check for negative ones.
            start, size = np.uint64(offsets[base + i]), np.uint64(offsets[base + i + 1] - offsets[base + i])
            mass_start = np.uint64(0) if shared else start
            for atom in range(size):
                values[atom, i], mass[atom, i] = all_values[start + atom], all_mass[mass_start + atom]
            for atom in range(size, np.uint64(atoms)):
                values[atom, i] = mass[atom, i] = 0.0
            state[_RADIUS + i] = radii[base + i if len(radii) > 1 else 0]
        _solve_lanes(values, mass, atoms, state, nominal_value)
        for i in range(_LANES):
            span = state[_HIGH + i] - state[_LOW + i]
            out[0, base + i] = state[_MEAN + i] + span * state[_VALUE + i]
            out[1, base + i], out[2, base + i] = nominal_value[i], span / state[_BETA + i]
            out[3, base + i] = state[_RADIUS + i]
