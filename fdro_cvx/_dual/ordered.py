"""Duals that one pass over the sorted values solves: chi-square, total variation and ratio bounds."""

import math
from typing import Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.compiled import compiled, on_all_cores
from .._base.solution import Solution
from .reductions import mean_under

# The chi-square dual scales a cell's mass and the width of its values to these, and raises smaller masses
# to the least. No product then leaves the range of floats, and no finite radius can tell the difference.
_TOTAL_MASS = 1e150
_LEAST_MASS = 1e-190
_WIDTH = 1e50


def _ascending(batch: Batch) -> Integers:
    if (batch.sizes == batch.sizes[0]).all():
        order = np.argsort(batch.values.reshape(len(batch), -1), axis=1, kind="stable")
        return (order + batch.offsets[:-1, None]).ravel()
    return np.lexsort((batch.values, batch.cell))


def _solve_sorted(kernel: Any, batch: Batch, mass: Floats, parameter: Floats) -> Solution:
    """Run a kernel that writes each cell's distribution, multiplier and divergence."""
    order = _ascending(batch)
    values, mass = batch.values[order], mass[order]
    in_order, out = np.zeros(len(values)), np.zeros((2, len(batch)))
    on_all_cores(
        lambda first, last: kernel(values, mass, batch.offsets, parameter, first, last, in_order, out),
        batch.offsets,
    )
    probability = np.empty(len(values))
    probability[order] = in_order
    if not np.isfinite(value := mean_under(batch, probability)).all():
        raise FloatingPointError("The sorted dual failed. Use method='primal', and report this input.")
    return Solution(value, batch.mean(batch.values), probability, out[0], out[1])


@compiled(inline="always")
def _scaled_mass(mass: float, total: float) -> float:
    return max(mass * (_TOTAL_MASS / total) if total > 1 else mass / total * _TOTAL_MASS, _LEAST_MASS)


@compiled()
def _chi_square(values: Floats, mass: Floats, radius: float, p: Floats) -> tuple[float, float]:
    """Fill p for ascending values, and return the multiplier and the divergence.

    p = p0 (1 − t (v − μ)) / M on the lowest atoms, of probability M, mean μ and variance σ², and 0 above.
    The ball binds when t² σ² = M δ − (1 − M). Atoms join until the next would get negative mass.
    μ is kept as its depth below the last atom that joined, a sum of positive terms that cannot cancel.
    """
    live = np.flatnonzero(mass)
    total = mass.sum()
    # Until it is filled, p holds the mass above each atom.
    above = 0.0
    for i in live[::-1]:
        p[i] = above
        above += _scaled_mass(mass[i], total)
    joined = width = depth = squares = 0.0
    for k in range(len(live)):
        top, weight = values[live[k]], _scaled_mass(mass[live[k]], total)
        if k and top > values[live[k - 1]]:
            shrink = width / (top - values[live[0]])
            width = top - values[live[0]]
            depth = depth * shrink + (top - values[live[k - 1]]) / width * _WIDTH
            squares = squares * shrink * shrink
        squares += depth * (depth * (min(weight, joined) * (max(weight, joined) / (joined + weight))))
        depth = depth * joined / (joined + weight)
        joined += weight
        least_radius = p[live[k]] / joined
        gap = values[live[k + 1]] - top if k + 1 < len(live) else math.inf
        if least_radius > radius or gap == 0:
            continue
        slope = 0.0
        if width > 0:
            slope = math.sqrt(radius - least_radius) * (joined / math.sqrt(_TOTAL_MASS)) / math.sqrt(squares)
        if width == 0 or gap == math.inf or slope * (depth + gap / width * _WIDTH) >= 1:
            p[:] = 0.0
            for i in live[: k + 1]:
                weight = _scaled_mass(mass[i], total)
                below_mean = (top - values[i]) / width * _WIDTH - depth if width > 0 else 0.0
                p[i] = max(weight / joined + weight * below_mean / joined * slope, 0.0)
            p /= p.sum()
            if width == 0:
                return 0.0, least_radius
            return joined / _TOTAL_MASS / (2 * slope) / _WIDTH * width, radius
    p[:] = math.nan
    return math.nan, math.nan


@compiled()
def _chi_square_cells(
    values: Floats,
    mass: Floats,
    offsets: Integers,
    radius: Floats,
    first: int,
    last: int,
    p: Floats,
    out: Floats,
) -> None:
    for cell in range(first, last):
        atoms = slice(offsets[cell], offsets[cell + 1])
        out[0, cell], out[1, cell] = _chi_square(values[atoms], mass[atoms], radius[cell], p[atoms])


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
        # A radius of one moves everything, even masses that vanish in the rounding of the sum.
        budget = radius[cell] if radius[cell] < 1 else math.inf
        for i in range(offsets[cell + 1] - 1, lowest - 1, -1):
            taken = min(nominal[i], max(budget - moved, 0.0)) if values[i] > values[lowest] else 0.0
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
        # An upper ratio of one fills every atom, even those that vanish in the rounding of the sum.
        spare = 1 - ratio[0] if ratio[1] > 1 else math.inf
        for i in range(offsets[cell], offsets[cell + 1]):
            if nominal[i] > 0:
                added = min(spare, (ratio[1] - ratio[0]) * nominal[i])
                p[i] = ratio[0] * nominal[i] + added
                spare -= added


def solve_chi_square(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to Σ (p − p0)² / p0 ≤ δ."""
    return _solve_sorted(
        _chi_square_cells, batch, batch.atom_mass.astype(float, copy=False), radius + np.zeros(len(batch))
    )


def solve_total_variation(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to ½ Σ |p − p0| ≤ δ."""
    return _solve_sorted(_total_variation_cells, batch, batch.nominal, radius + np.zeros(len(batch)))


def solve_ratio(batch: Batch, lower: float, upper: float) -> Solution:
    """min p·v subject to lower ≤ p / p0 ≤ upper."""
    nominal = batch.nominal
    if upper == math.inf:
        # Any atom that has mass may then take all, though its probability be too small for a float.
        nominal = np.maximum(nominal, np.minimum(batch.atom_mass, math.ulp(0)))
    solution = _solve_sorted(_ratio_cells, batch, nominal, np.array([lower, upper]))
    return Solution(solution.value, solution.nominal_value, solution.probability)
