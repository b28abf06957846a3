"""What the primal needs to know of a set: its constraints, a check of them, and a lower bound."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Batch, Floats

if TYPE_CHECKING:
    from .decision import Decision


class Region:
    """One part of an uncertainty set, laid on a batch of cells.

    A region serves one solve: ``pose`` it, solve, ``read`` the multipliers, then ask for checks
    and bounds. Those use NumPy alone, and never the solver's status or objective.
    """

    # Whether atoms with no nominal mass stay without mass.
    _keeps_support = False
    # Whether the cells can share one program.
    stackable = True

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        # ∂value/∂bound of the named constraints, for values scaled to [0, 1].
        self.prices: dict[str, Floats] = {}

    def write(self, p: Any) -> list[Any]:
        """The CVXPY constraints on one cell's probabilities, as plainly as the formula, for people."""
        raise NotImplementedError

    def pose(self, decision: Decision) -> list[Any]:
        """The CVXPY constraints on the whole stack, scaled for the solver."""
        raise NotImplementedError

    def read(self) -> None:
        """Take the multipliers from the solved constraints."""

    def reach(self, probability: Floats) -> Floats:
        """For each cell, the share of the way from the nominal to ``probability`` that stays inside."""
        return np.ones(len(self.batch))

    def violation(self, probability: Floats) -> Floats:
        """For each cell, how far ``probability`` lies outside, on a scale of one."""
        return np.zeros(len(self.batch))

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        """New values w and a constant c for each cell, with p·values ≥ p·w + c throughout the region."""
        raise NotImplementedError


class Neighbourhood(Region):
    """A region around the nominal, over which any mean has a lower bound in closed form.

    The first such region of a set gives the final bound. Any other constrains a copy of the
    distribution, and the multiplier y of "copy = distribution" splits the values into y and the rest.
    """

    # The lowest rank gives the final bound. Smooth sets forgive errors in the other multipliers.
    rank = 2
    slope: Floats

    def floor(self, values: Floats) -> Floats:
        """For each cell, a lower bound on p·values throughout the region."""
        raise NotImplementedError

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        return values - self.slope, self.floor(self.slope)

    def lowest(self, values: Floats) -> Floats:
        """The smallest value that can get mass."""
        return self.batch.min(
            np.where(self.batch.nominal > 0, values, np.inf) if self._keeps_support else values
        )


class BallRegion(Neighbourhood):
    """distance(p, p0) ≤ radius. A ``largest`` radius already allows all that any radius does."""

    def __init__(self, batch: Batch, radius: Floats, largest: Floats | float) -> None:
        super().__init__(batch)
        self.radius = np.minimum(radius, largest) + np.zeros(len(batch))
        self.multiplier = np.zeros(len(batch))

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        """The distance of each cell times a unit, that unit, and any constraints that define it."""
        raise NotImplementedError

    def distance(self, probability: Floats) -> Floats:
        """The distance of each cell from its nominal."""
        raise NotImplementedError

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """A lower bound on the smallest p·values + multiplier × distance(p), for a positive multiplier."""
        raise NotImplementedError

    def pose(self, decision: Decision) -> list[Any]:
        distance, self._unit, constraints = self.measure(decision)
        radius = self.radius
        if self._keeps_support and (pinned := self.batch.spread(radius == 0)).any():
            # A smooth ball of radius 0 has no interior, which interior-point solvers need.
            constraints.append(decision.p[pinned] == self.batch.nominal[pinned])
            radius = np.where(radius == 0, 1.0, radius)
        self._constraint = distance <= self._unit * radius
        return [self._constraint, *constraints]

    def read(self) -> None:
        self.multiplier = np.maximum(np.ravel(self._constraint.dual_value), 0) * self._unit
        if self._keeps_support:
            self.multiplier[self.radius == 0] = np.inf

    def reach(self, probability: Floats) -> Floats:
        distance = self.distance(probability)
        return np.divide(self.radius, distance, out=np.ones(len(distance)), where=distance > self.radius)

    def floor(self, values: Floats) -> Floats:
        return self._floor_at(values, self.multiplier)

    def _floor_at(self, values: Floats, multiplier: Floats) -> Floats:
        """Weak duality: every multiplier gives a bound, and 0 gives the smallest value."""
        usable = np.clip(multiplier, 1e-200, 1e100)
        return np.maximum(self.lagrangian(values, usable) - usable * self.radius, self.lowest(values))

    def sharpen(self, values: Floats) -> None:
        """Search for a multiplier with a higher floor. The floor is concave in it, so thirds suffice."""
        low, high = np.full(len(self.batch), -30.0), np.full(len(self.batch), 30.0)
        for _ in range(45):
            left, right = np.exp((2 * low + high) / 3), np.exp((low + 2 * high) / 3)
            heights = [self.lagrangian(values, side) - side * self.radius for side in (left, right)]
            rising = heights[0] <= heights[1]
            low, high = np.where(rising, np.log(left), low), np.where(rising, high, np.log(right))
        better = self._floor_at(values, np.exp(low)) > self.floor(values)
        self.multiplier = np.where(better, np.exp(low), self.multiplier)


def bisect(holds: Callable[[Floats], Any], low: Floats, high: Floats, steps: int = 60) -> Floats:
    """For each cell, about the largest number at which a condition that holds at ``low`` still holds."""
    for _ in range(steps):
        middle = (low + high) / 2
        good = holds(middle)
        low, high = np.where(good, middle, low), np.where(good, high, middle)
    return low


def without_noise(price: Floats, slack: Floats) -> Floats:
    """Zero for the prices of slack constraints, which interior-point solvers leave slightly above it."""
    return np.where((np.abs(price) < 1e-5) & (slack > np.abs(price)), 0.0, price)


def smallest_mass(batch: Batch) -> Floats:
    """The smallest positive nominal probability of each cell."""
    return batch.min(np.where(batch.nominal > 0, batch.nominal, 1.0))
