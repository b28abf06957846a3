"""The scalar dual of a Wasserstein ball.

min { p·v : W(p, p0) ≤ δ }  =  max over α ≥ 0 of  Σᵢ p0ᵢ minⱼ (vⱼ + α cᵢⱼ) − α δ
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.arrays import Batch, Floats
from .._base.compiled import compiled
from .._base.solution import Solution


def solve_on_line(batch: Batch, radius: Floats) -> Solution:
    """With cost |v − v′|, every unit of transport downward lowers the mean by one unit."""
    low = batch.min(batch.values)
    above = batch.values - batch.spread(low)
    room = batch.mean(above)
    used = np.minimum(radius, room)
    moved = np.divide(used, room, out=np.zeros(len(batch)), where=room > 0)
    probability = batch.nominal * batch.spread(1 - moved)
    probability[batch.min(np.where(above == 0, np.arange(len(above)), len(above)))] += moved
    return Solution(low + (room - used), low + room, probability, (radius < room).astype(float), used)


class _Plan(NamedTuple):
    probability: Floats
    mean: float
    cost: float


@compiled()
def _best_moves(values: Floats, nominal: Floats, cost: Floats, price: float) -> tuple[Floats, float, float]:
    """Send each atom where value + price × cost is least, and among equals where the cost is."""
    probability, mean, spent = np.zeros(len(values)), 0.0, 0.0
    for i in range(len(values)):
        if nominal[i] == 0:
            continue
        target, least = i, values[i]
        for j in range(len(values)):
            total = values[j] + (price * cost[i, j] if cost[i, j] > 0 else 0.0)
            if total < least or (total == least and cost[i, j] < cost[i, target]):
                target, least = j, total
        probability[target] += nominal[i]
        mean += nominal[i] * values[target]
        spent += nominal[i] * cost[i, target]
    return probability, mean, spent


def _transport(values: Floats, nominal: Floats, cost: Floats, radius: float) -> tuple[Floats, float, float]:
    """The dual is piecewise linear, so cross its lines from both sides until none lies below."""
    values = values - values.min()
    dear, cheap = (_Plan(*_best_moves(values, nominal, cost, price)) for price in (0.0, np.inf))
    if dear.cost <= radius:
        return dear.probability, 0.0, dear.cost
    while True:
        price = (cheap.mean - dear.mean) / (dear.cost - cheap.cost)
        plan = _Plan(*_best_moves(values, nominal, cost, price))
        gain = (cheap.mean + price * cheap.cost) - (plan.mean + price * plan.cost)
        if gain <= 1e-14 * values.max() or not cheap.cost < plan.cost < dear.cost:
            share = (radius - cheap.cost) / (dear.cost - cheap.cost)
            return share * dear.probability + (1 - share) * cheap.probability, price, radius
        dear, cheap = (plan, cheap) if plan.cost > radius else (dear, plan)


def solve_transport(batch: Batch, radius: Floats, cost_of: Callable[[int], Floats]) -> Solution:
    """Any cost matrix with a zero diagonal, one for each cell."""
    probability, (multiplier, used) = np.empty(len(batch.values)), np.empty((2, len(batch)))
    for cell, own_radius in enumerate(np.broadcast_to(radius, len(batch))):
        atoms = batch.span(cell)
        probability[atoms], multiplier[cell], used[cell] = _transport(
            batch.values[atoms], batch.nominal[atoms], cost_of(cell), own_radius
        )
    return Solution(
        batch.sum(probability * batch.values), batch.mean(batch.values), probability, multiplier, used
    )
