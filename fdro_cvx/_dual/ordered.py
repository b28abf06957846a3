"""Duals that one pass over the sorted values solves: chi-square, total variation and ratio bounds."""

import math
from typing import Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.compiled import compiled, on_all_cores
from .._base.solution import Solution


def _ascending(batch: Batch) -> Integers:
    if (batch.sizes == batch.sizes[0]).all():
        order = np.argsort(batch.values.reshape(len(batch), -1), axis=1, kind="stable")
        return (order + batch.offsets[:-1, None]).ravel()
    return np.lexsort((batch.values, batch.cell))


def _solve_sorted(kernel: Any, batch: Batch, parameter: Floats) -> Solution:
    """Run a kernel that writes each cell's distribution, multiplier and divergence."""
    order = _ascending(batch)
    values, nominal = batch.values[order], batch.nominal[order]
    in_order, out = np.zeros(len(values)), np.zeros((2, len(batch)))
    on_all_cores(
        lambda first, last: kernel(values, nominal, batch.offsets, parameter, first, last, in_order, out),
        batch.offsets,
    )
    probability = np.empty(len(values))
    probability[order] = in_order
    low = batch.min(np.where(probability > 0, batch.values, np.inf))
    value = low + batch.sum(probability * (batch.values - batch.spread(low)))
    return Solution(value, batch.mean(batch.values), probability, out[0], out[1])


@compiled()
def _chi_square(values: Floats, nominal: Floats, radius: float, p: Floats) -> tuple[float, float]:
    """p = p0 (1 − t (x − μ)) / M on the lowest atoms, of mass M, mean μ and variance σ², and 0 above.

    The ball binds when t² σ² = M δ − (1 − M). Atoms join until the next would get negative mass.
    """
    live = np.flatnonzero(nominal)
    span = max(values[live[-1]] - values[live[0]], 1e-300)
    x = (values[live] - values[live[0]]) / span
    rest = np.append(np.cumsum(nominal[live][::-1])[::-1][1:], 0.0)
    mass = mean = squares = slope = 0.0
    for k in range(len(live)):
        weight, step = nominal[live[k]], x[k] - mean
        squares += step * step * weight * mass / (mass + weight)
        mass += weight
        mean += step * weight / mass
        room, last = mass * radius - rest[k], k + 1 == len(live)
        if room < 0 or (not last and x[k + 1] == x[k]):
            continue
        slope = math.sqrt(room * mass / squares) if squares > 0 else 0.0
        if squares == 0 or last or slope * (x[k + 1] - mean) >= 1:
            for j in range(k + 1):
                p[live[j]] = max(nominal[live[j]] * (1 - slope * (x[j] - mean)), 0.0)
            p /= p.sum()
            return (span * mass / (2 * slope), radius) if squares > 0 else (0.0, rest[k] / mass)
    return math.nan, math.nan


@compiled()
def _chi_square_cells(
    values: Floats,
    nominal: Floats,
    offsets: Integers,
    radius: Floats,
    first: int,
    last: int,
    p: Floats,
    out: Floats,
) -> None:
    for cell in range(first, last):
        atoms = slice(offsets[cell], offsets[cell + 1])
        out[0, cell], out[1, cell] = _chi_square(values[atoms], nominal[atoms], radius[cell], p[atoms])


@compiled()
def _total_variation_cells(
    values: Floats,
    nominal: Floats,
    offsets: Integers,
    radius: Floats,
    first: int,
    last: int,
    p: Floats,
    out: Floats,
) -> None:
    """Move up to δ of mass from the highest values to the lowest."""
    for cell in range(first, last):
        lowest, moved = offsets[cell], 0.0
        for i in range(offsets[cell + 1] - 1, lowest - 1, -1):
            taken = min(nominal[i], max(radius[cell] - moved, 0.0)) if values[i] > values[lowest] else 0.0
            p[i] = nominal[i] - taken
            moved += taken
            if p[i] > 0:
                out[0, cell] = max(out[0, cell], values[i] - values[lowest])
        p[lowest] += moved
        out[1, cell] = moved


@compiled()
def _ratio_cells(
    _values: Floats,
    nominal: Floats,
    offsets: Integers,
    ratio: Floats,
    first: int,
    last: int,
    p: Floats,
    _: Floats,
) -> None:
    """Give every atom its least mass, and fill the lowest values up to their most."""
    for cell in range(first, last):
        spare = 1 - ratio[0]
        for i in range(offsets[cell], offsets[cell + 1]):
            if nominal[i] > 0:
                added = min(spare, (ratio[1] - ratio[0]) * nominal[i])
                p[i] = ratio[0] * nominal[i] + added
                spare -= added


def solve_chi_square(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to Σ (p − p0)² / p0 ≤ δ."""
    return _solve_sorted(_chi_square_cells, batch, radius + np.zeros(len(batch)))


def solve_total_variation(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to ½ Σ |p − p0| ≤ δ."""
    return _solve_sorted(_total_variation_cells, batch, radius + np.zeros(len(batch)))


def solve_ratio(batch: Batch, lower: float, upper: float) -> Solution:
    """min p·v subject to lower ≤ p / p0 ≤ upper."""
    solution = _solve_sorted(_ratio_cells, batch, np.array([lower, upper]))
    return Solution(solution.value, solution.nominal_value, solution.probability)
