"""Duals that one pass over the sorted values solves: chi-square, total variation and ratio bounds."""

import math
from typing import Any

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .._core.compiled import compiled, inlined, on_all_cores
from .._core.solution import Solution
from .reductions import mean_under

# The chi-square dual scales a cell's mass and the width of its values to these, and raises smaller masses
# to the least. No product then leaves the range of floats, and no finite radius can tell the difference.
_TOTAL_MASS = 1e150
_LEAST_MASS = 1e-190
_WIDTH = 1e50


def _ascending(batch: Batch) -> Integers:
    """The order that sorts the values within each cell."""
    if (batch.sizes == batch.sizes[0]).all():
        order = np.argsort(batch.values.reshape(len(batch), -1), axis=1, kind="stable")
        return (order + batch.offsets[:-1, None]).ravel()
    return np.lexsort((batch.values, batch.cell))


def _solve_sorted(kernel: Any, batch: Batch, mass: Floats, parameter: Floats) -> Solution:
    """Sort each cell, and run a kernel that writes its distribution, multiplier and divergence.

    A ``parameter`` that is a table with a row for each atom is sorted too.
    """
    order = _ascending(batch)
    if parameter.ndim == 2 and len(parameter) > 1:
        parameter = parameter[order]
    values = batch.values[order]
    mass = mass[order]
    in_order = np.zeros(len(values))
    multiplier = np.zeros(len(batch))
    divergence = np.zeros(len(batch))

    def solve(first: int, last: int) -> None:
        kernel(values, mass, batch.offsets, parameter, first, last, in_order, multiplier, divergence)

    on_all_cores(solve, batch.offsets)
    probability = np.empty(len(values))
    probability[order] = in_order
    if not np.isfinite(value := mean_under(batch, probability)).all():
        raise FloatingPointError("The sorted dual failed. Use method='primal', and report this input.")
    return Solution(value, batch.mean(batch.values), probability, multiplier, divergence)


@inlined()
def _scaled_mass(mass: float, total: float) -> float:
    """A mass on the scale at which its cell's total is ``_TOTAL_MASS``, in the order that cannot overflow."""
    return max(mass * (_TOTAL_MASS / total) if total > 1 else mass / total * _TOTAL_MASS, _LEAST_MASS)


@compiled()
def _chi_square(values: Floats, mass: Floats, radius: float, p: Floats) -> tuple[float, float]:
    """Fill p for ascending values, and return the multiplier and the divergence.

    p = p0 (1 − t (v − μ)) / M on the lowest atoms, of probability M, mean μ and variance σ², and 0 above.
    The ball binds when t² σ² = M δ − (1 − M). Atoms join until the next would get negative mass.

    Below, ``joined`` is M, ``squares`` is M σ² and ``slope`` is t. ``depth`` is how far μ lies below the
    last atom that joined, which is a sum of positive terms and so cannot cancel as μ itself would.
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
        top = values[live[k]]
        weight = _scaled_mass(mass[live[k]], total)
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
    multiplier: Floats,
    divergence: Floats,
) -> None:
    for cell in range(first, last):
        atoms = slice(offsets[cell], offsets[cell + 1])
        multiplier[cell], divergence[cell] = _chi_square(values[atoms], mass[atoms], radius[cell], p[atoms])


@compiled()
def _total_variation_cells(
    values: Floats,
    nominal: Floats,
    offsets: Integers,
    radius: Floats,
    first: int,
    last: int,
    p: Floats,
    multiplier: Floats,
    divergence: Floats,
) -> None:
    """Move up to δ of mass from the highest values to the lowest."""
    for cell in range(first, last):
        lowest = offsets[cell]
        moved = 0.0
        # A radius of one moves everything, even masses that vanish in the rounding of the sum.
        budget = radius[cell] if radius[cell] < 1 else math.inf
        for i in range(offsets[cell + 1] - 1, lowest - 1, -1):
            taken = min(nominal[i], max(budget - moved, 0.0)) if values[i] > values[lowest] else 0.0
            p[i] = nominal[i] - taken
            moved += taken
            if p[i] > 0:
                multiplier[cell] = max(multiplier[cell], values[i] - values[lowest])
        p[lowest] += moved
        divergence[cell] = moved


@compiled()
def _ratio_cells(
    _values: Floats,
    nominal: Floats,
    offsets: Integers,
    ratio: Floats,
    first: int,
    last: int,
    p: Floats,
    _multiplier: Floats,
    _divergence: Floats,
) -> None:
    """Give every atom its least mass, and fill the lowest values up to their most.

    ``ratio`` has the lower and the upper bound in one row, or in a row for each atom.
    """
    stride = 1 if len(ratio) > 1 else 0
    for cell in range(first, last):
        spare = room = 0.0
        for i in range(offsets[cell], offsets[cell + 1]):
            if nominal[i] > 0:
                spare += (1 - ratio[i * stride, 0]) * nominal[i]
                room += (ratio[i * stride, 1] - 1) * nominal[i]
        spare = max(spare, 0.0) if stride else 1 - ratio[0, 0]
        # Upper ratios that average one fill every atom, even those that vanish in the rounding of the sum.
        spare = spare if room > 0 else math.inf
        for i in range(offsets[cell], offsets[cell + 1]):
            if nominal[i] > 0:
                lower = ratio[i * stride, 0]
                upper = ratio[i * stride, 1]
                added = min(spare, (upper - lower) * nominal[i])
                p[i] = lower * nominal[i] + added
                spare -= added


def solve_chi_square(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to Σ (p − p0)² / p0 ≤ δ."""
    return _solve_sorted(
        _chi_square_cells, batch, batch.atom_mass.astype(float, copy=False), radius + np.zeros(len(batch))
    )


def solve_total_variation(batch: Batch, radius: Floats) -> Solution:
    """min p·v subject to ½ Σ |p − p0| ≤ δ."""
    return _solve_sorted(_total_variation_cells, batch, batch.nominal, radius + np.zeros(len(batch)))


def solve_ratio(batch: Batch, lower: Floats, upper: Floats) -> Solution:
    """min p·v subject to lower ≤ p / p0 ≤ upper. Each bound has one entry, or one for each atom."""
    nominal = batch.nominal
    if np.isinf(upper).any():
        # Any atom that has mass may then take all, though its probability be too small for a float.
        nominal = np.maximum(nominal, np.minimum(batch.atom_mass, math.ulp(0)))
    solution = _solve_sorted(_ratio_cells, batch, nominal, np.column_stack(np.broadcast_arrays(lower, upper)))
    return Solution(solution.value, solution.nominal_value, solution.probability)
