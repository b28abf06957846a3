"""The scalar dual of a Wasserstein ball.

min { p·v : W(p, p0) ≤ δ }  =  max over α ≥ 0 of  Σᵢ p0ᵢ minⱼ (vⱼ + α cᵢⱼ) − α δ
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.arrays import Batch, Floats, Integers, totals
from .._core.compiled import compiled
from .._core.solution import Solution
from .reductions import mean_under

# The search ends when the prices on both sides of the optimum are within this ratio.
_CLOSE = 1 + 1e-14
# Values are scaled so that the optimal price is below the largest, and so that the smallest is as good as 0.
_SMALLEST_PRICE = 1e-305
_LARGEST_PRICE = 1e305
_MOST_STEPS = 200


def solve_on_line(batch: Batch, radius: Floats) -> Solution:
    """The smallest means for the cost |v − v′|, with which every unit of transport downward lowers the mean by one."""
    low = batch.min(batch.values)
    above = batch.values - batch.repeat(low)
    room = batch.mean(above)
    used = np.minimum(radius, room)
    moved = np.divide(used, room, out=np.zeros(len(batch)), where=room > 0)
    probability = batch.nominal * batch.repeat(1 - moved)
    probability[batch.min(np.where(above == 0, np.arange(len(above)), len(above)))] += moved
    mean = low + room
    # A rare value far below the others makes that sum cancel.
    if (cancels := room > 1e4 * np.abs(mean)).any():
        mean = np.where(cancels, batch.mean(batch.values), mean)
    value = np.where(radius < room, np.maximum(mean - used, low), np.where(radius > 0, low, mean))
    return Solution(value, mean, probability, (radius < room).astype(float), used)


class _Plan(NamedTuple):
    """Where each atom's mass goes at one price of transport, and what that costs in all."""

    price: float
    targets: Integers
    cost: float


@compiled()
def _best_moves(values: Floats, nominal: Floats, cost: Floats, price: float) -> tuple[Integers, float]:
    """Send each atom where value + price × cost is least, and among equals where the cost is.

    Two targets are compared by their differences, which a huge value or cost elsewhere cannot round away.
    """
    targets = np.empty(len(values), dtype=np.int64)
    spent = 0.0
    for i in range(len(values)):
        targets[i] = i
        if nominal[i] == 0:
            continue
        best_value = values[i]
        best_cost = 0.0
        for j in range(len(values)):
            rise = values[j] - best_value
            saving = best_cost - cost[i, j]
            if rise > price * saving:
                continue
            if rise < price * saving or saving > 0 or (saving == 0 and rise < 0):
                targets[i] = j
                best_value = values[j]
                best_cost = cost[i, j]
        spent += nominal[i] * best_cost
    return targets, spent


@compiled()
def _break_even(values: Floats, nominal: Floats, cost: Floats, dear: Integers, cheap: Integers) -> float:
    """The price at which two plans' targets are equally good. Atoms that they treat alike add no rounding."""
    gain = extra_cost = 0.0
    for i in range(len(values)):
        gain += nominal[i] * (values[cheap[i]] - values[dear[i]])
        extra_cost += nominal[i] * (cost[i, dear[i]] - cost[i, cheap[i]])
    return gain / extra_cost


def _transport(values: Floats, nominal: Floats, cost: Floats, radius: float) -> tuple[Floats, float, float]:
    """The distribution, the multiplier and the cost of transport in one cell.

    The dual is piecewise linear. Cross the lines of a plan that costs too much and of one that does not,
    until both are optimal at the same price. Their mixture that spends the radius is then optimal.
    """
    dear = _Plan(_SMALLEST_PRICE, *_best_moves(values, nominal, cost, 0.0))
    if dear.cost <= radius:
        return totals(dear.targets, nominal, len(values)), 0.0, dear.cost
    cheap = _Plan(_LARGEST_PRICE, *_best_moves(values, nominal, cost, math.inf))
    for step in range(_MOST_STEPS):
        price = _break_even(values, nominal, cost, dear.targets, cheap.targets)
        if math.isnan(price) or (step > 20 and step % 2):
            price = math.sqrt(dear.price) * math.sqrt(cheap.price)
        if cheap.price <= dear.price * _CLOSE**3:
            share = (radius - cheap.cost) / (dear.cost - cheap.cost)
            probability = totals(dear.targets, share * nominal, len(values))
            probability += totals(cheap.targets, (1 - share) * nominal, len(values))
            return probability, min(max(price, dear.price), cheap.price), radius
        price = min(max(price, dear.price * _CLOSE), cheap.price / _CLOSE)
        plan = _Plan(price, *_best_moves(values, nominal, cost, price))
        if plan.cost > radius:
            dear = plan
        else:
            cheap = plan
    raise FloatingPointError(
        "The transport dual did not converge. Use method='primal', and report this input."
    )


def solve_transport(batch: Batch, radius: Floats, cost_of: Callable[[int], Floats]) -> Solution:
    """The smallest mean of each cell within its ball. ``cost_of(cell)`` is a cost matrix with a zero diagonal."""
    probability = np.empty(len(batch.values))
    multiplier = np.empty(len(batch))
    used = np.empty(len(batch))
    radius = np.broadcast_to(radius, len(batch))
    # The optimal price is at most the range of the values over the radius, which this scale puts near 2⁹⁹⁰.
    power = np.where(radius > 0, 990 + np.frexp(np.minimum(radius, 1.0))[1], 0)
    power -= np.frexp(batch.max(np.abs(batch.values)))[1]
    values = np.ldexp(batch.values, batch.repeat(power))
    for cell, cell_radius in enumerate(radius.tolist()):
        atoms = batch.span(cell)
        probability[atoms], multiplier[cell], used[cell] = _transport(
            values[atoms], batch.nominal[atoms], cost_of(cell), cell_radius
        )
    with np.errstate(over="ignore"):
        multiplier = np.ldexp(multiplier, -power)
    return Solution(mean_under(batch, probability), batch.mean(batch.values), probability, multiplier, used)
