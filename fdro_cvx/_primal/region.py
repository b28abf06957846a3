"""What a proof needs to know of a set: its constraints, a check of them, and a lower bound."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Batch, Floats

if TYPE_CHECKING:
    from .decision import Decision

# A constraint holds if it is broken by no more than this share of its own terms.
FEASIBILITY = 1e-9
# A sum of floats is allowed to be wrong by this share of its terms.
ROUNDING = 1e-14
# A ball is posed this much smaller, so that the solver's point seldom has to be moved into it.
_BALL_MARGIN = 1e-8


class Region:
    """One part of an uncertainty set, laid on a batch of cells.

    A region gets its multipliers from a solver (``pose``, solve, ``read``) or from a fast dual
    (``adopt``). Its checks and bounds then use NumPy alone, and never a solver's status or objective.
    """

    # Whether atoms with no nominal mass stay without mass.
    _keeps_support = False

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        # ∂value/∂bound of the named constraints.
        self.prices: dict[str, Floats] = {}
        # How much of each cell's bound holds only to a tolerance.
        self.unproved = np.zeros(len(batch))

    def write(self, p: Any) -> list[Any]:
        """The CVXPY constraints on one cell's probabilities, as plainly as the formula, for people."""
        raise NotImplementedError

    def pose(self, decision: Decision) -> list[Any]:
        """The CVXPY constraints on the whole stack, scaled for the solver."""
        raise NotImplementedError

    def is_stackable(self) -> bool:
        """Whether the cells can share one program."""
        return True

    def ceiling(self) -> Floats:
        """The most probability that each atom can have. A low ceiling tells the solver the atom's scale."""
        return np.ones(len(self.batch.values))

    def read(self) -> None:
        """Take the multipliers from the solved constraints."""

    def adopt(self, values: Floats, probability: Floats, multiplier: Floats | None) -> Floats:
        """Take a fast dual's multiplier of the ball, once ``prices`` are set. Return the distribution to check."""
        return probability

    def repair(self, probability: Floats) -> Floats:
        """A distribution nearby that lies inside, or at least closer."""
        return probability

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        """For each cell, the largest breach over its own terms, and the value that the breaches may have gained."""
        raise NotImplementedError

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


class RegionWithRadius(Region):
    """distance(p, p0) ≤ radius, with a ``radius`` and a ``multiplier`` for each cell."""

    radius: Floats
    multiplier: Floats

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        """Each cell's distance times a unit, as a CVXPY vector; that unit; and any constraints that define it."""
        raise NotImplementedError

    def distance(self, probability: Floats) -> Floats:
        """The distance of each cell from its nominal."""
        raise NotImplementedError


class BallRegion(Neighbourhood, RegionWithRadius):
    """A ball whose dual function is known. A ``largest`` radius already allows all that any radius does."""

    def __init__(self, batch: Batch, radius: Floats, largest: Floats | float) -> None:
        super().__init__(batch)
        self.radius = np.minimum(radius, largest) + np.zeros(len(batch))
        self.multiplier = np.zeros(len(batch))

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """A lower bound on the smallest p·values + multiplier × distance(p), for a positive multiplier."""
        raise NotImplementedError

    def terms(self) -> Floats:
        """The size of the distance's terms at the ball's edge. Those of a smooth divergence go as √radius."""
        return self.radius + np.sqrt(self.radius)

    def pose(self, decision: Decision) -> list[Any]:
        distance, self._unit, constraints = self.measure(decision)
        radius = self.radius * (1 - _BALL_MARGIN)
        if self._keeps_support and (pinned := self.batch.repeat(radius == 0)).any():
            # A smooth ball of radius 0 has no interior, which interior-point solvers need.
            constraints.append(decision.p[pinned] == self.batch.nominal[pinned])
            radius = np.where(radius == 0, 1.0, radius)
        self._constraint = distance <= self._unit * radius
        return [self._constraint, *constraints]

    def read(self) -> None:
        found = np.maximum(np.ravel(self._constraint.dual_value), 0) * self._unit
        self.multiplier = np.where(self.radius > 0, found, np.inf)

    def adopt(self, values: Floats, probability: Floats, multiplier: Floats | None) -> Floats:
        assert multiplier is not None
        self.multiplier = np.where(self.radius > 0, multiplier, np.inf)
        return probability

    def repair(self, probability: Floats) -> Floats:
        """Move toward the nominal: first as if the distance were quadratic, then by what convexity makes sure."""
        for power in (0.5, 1.0):
            distance = self.distance(probability)
            if not (outside := distance > self.radius * (1 + FEASIBILITY / 10)).any():
                break
            share = np.divide(self.radius, distance, out=np.ones(len(distance)), where=outside) ** power
            probability = (
                self.batch.repeat(share) * probability + self.batch.repeat(1 - share) * self.batch.nominal
            )
        return probability

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        excess = np.maximum(self.distance(probability) - self.radius, 0)
        return relative(excess, self.terms()), np.minimum(self.multiplier, 1e100) * excess

    def floor(self, values: Floats) -> Floats:
        return np.maximum(self._dual_function(values, self.multiplier), self.lowest(values))

    def _dual_function(self, values: Floats, multiplier: Floats) -> Floats:
        """Weak duality: every multiplier gives a bound."""
        usable = np.clip(multiplier, 1e-200, 1e100)
        return self.lagrangian(values, usable) - usable * self.radius * (1 + ROUNDING)

    def sharpen(self, values: Floats) -> None:
        """Search for a lone cell's best multiplier, whose product with the radius is at most the values' range."""
        from scipy.optimize import minimize_scalar

        def loss(log_product: float) -> float:
            return -self._dual_function(values, np.exp(log_product) / self.radius).item()

        if len(self.batch) == 1 and self.radius[0] > 0:
            ends = np.log([1e-14, 1 + np.ptp(values)])
            found = minimize_scalar(loss, bounds=ends, method="bounded", options={"xatol": 1e-9})
            if -found.fun > self.floor(values)[0]:
                self.multiplier = np.exp(found.x) / self.radius


def relative(breach: Floats, terms: Floats) -> Floats:
    """A breach over the size of its own terms: 0 where there is none, and NaN where it is unknown."""
    return np.minimum(np.maximum(breach, 0), np.maximum(terms, 1e-300)) / np.maximum(terms, 1e-300)


def without_noise(price: Floats, slack: Floats) -> Floats:
    """Zero for the prices of slack constraints, which interior-point solvers leave slightly above it.

    Both are for rows of size one. A bound on a rare event binds at a tiny price, so the slack must be far larger.
    """
    size = np.abs(price)
    return np.where((size < 1e-5) & (slack > np.minimum(1e5 * size, 0.1)), 0.0, price)


def smallest_mass(batch: Batch) -> Floats:
    """The smallest positive nominal probability of each cell."""
    return batch.min(np.where(batch.nominal > 0, batch.nominal, 1.0))
