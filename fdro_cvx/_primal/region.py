"""What a proof needs to know of a set: its constraints, a check of them, and a lower bound."""

from __future__ import annotations

from collections.abc import Callable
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
# From this radius on, a ball allows every distribution.
_UNLIMITED = 1e300

# ``variable(name, shape, nonneg=...)`` makes a CVXPY variable whose name no other part of the set uses.
NewVariable = Callable[..., Any]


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

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        """`relax` for one cell with variables as its multipliers: w, then c or None for 0, and their constraints."""
        raise NotImplementedError

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        """The CVXPY constraints that put mass / share in the region, where each cell's mass sums to its share."""
        raise NotImplementedError

    def mass_outside(self, probability: Floats) -> Floats:
        """For each cell, enough mass to move a user's distribution inside, or NaN if that takes a cone program."""
        return np.full(len(self.batch), np.nan)

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        """A clause that says how one cell's distribution breaks the region's constraints."""
        return "it breaks a constraint"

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

    def write_floor(self, values: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """One cell's dual: a concave objective and constraints, whose maximum is the smallest p·values."""
        raise NotImplementedError

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        split = variable("split", values.size)
        return values - split, *self.write_floor(split, variable)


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

    def least_distance(self, probability: Floats) -> Floats:
        """The distance of a distribution that did not come from this region's own solve."""
        return self.distance(probability)

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        distance = self.least_distance(probability)[0]
        if not distance < _UNLIMITED:
            return "its distance from the nominal is infinite"
        return f"its distance from the nominal, {distance:.6g}, exceeds the radius by {distance - self.radius[0]:.3g}"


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

    def write_lagrangian(self, values: Any, multiplier: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """`lagrangian` for one cell, as the maximum of a concave CVXPY objective under constraints."""
        raise NotImplementedError

    def write_floor(self, values: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        if self._keeps_support and self.radius[0] == 0:
            # The multiplier of a smooth ball is then infinite, and this is the limit.
            return self.batch.nominal @ values, []
        multiplier = variable("multiplier", nonneg=True)
        if self.radius[0] >= _UNLIMITED:
            return cp.min(self.on_support(values)), [multiplier == 0]
        lagrangian, constraints = self.write_lagrangian(values, multiplier, variable)
        return lagrangian - self.radius[0] * multiplier, constraints

    def on_support(self, per_atom: Any) -> Any:
        """The entries of an array or a CVXPY vector for the atoms that can get mass."""
        held = self.batch.nominal > 0
        return per_atom[held] if self._keeps_support and not held.all() else per_atom

    def write_terms(self, p: Any, nominal: Any) -> tuple[Any, list[Any]]:
        """Each atom's term of a divergence, which is convex in both CVXPY vectors, and any constraints on it."""
        raise NotImplementedError

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        """A divergence's terms grow in proportion to both arguments, so the nominal and the radius are scaled too."""
        import cvxpy as cp

        batch = self.batch
        nominal = cp.multiply(batch.nominal, share[batch.cell])
        # A ball of radius 0 has no interior, which interior-point solvers need.
        pinned = batch.repeat(self.radius == 0)
        constraints = [mass[pinned] == nominal[pinned]] if pinned.any() else []
        if len(cells := np.flatnonzero((self.radius > 0) & (self.radius < _UNLIMITED))):
            atoms = np.intersect1d(batch.atoms_of(cells), self.on_support(np.arange(mass.size)))
            terms, own = self.write_terms(mass[atoms], nominal[atoms])
            distance = cell_sums(batch)[cells][:, atoms] @ terms
            constraints += [distance <= cp.multiply(self.radius[cells], share[cells]), *own]
        return constraints

    def mass_outside(self, probability: Floats) -> Floats:
        """The mass that moves on the straight way to the nominal, up to the edge of the ball, which is bisected."""
        batch = self.batch
        change = batch.nominal - probability
        outside = np.zeros(len(batch))
        inside = 1.0 * (self.distance(probability) > self.radius)
        for _ in range(50 if inside.any() else 0):
            middle = (outside + inside) / 2
            is_inside = self.distance(probability + batch.repeat(middle) * change) <= self.radius
            inside = np.where(is_inside, middle, inside)
            outside = np.where(is_inside, outside, middle)
        return inside * batch.sum(np.abs(change)) / 2


def relative(breach: Floats, terms: Floats) -> Floats:
    """A breach over the size of its own terms: 0 where there is none, and NaN where it is unknown."""
    return np.minimum(np.maximum(breach, 0), np.maximum(terms, 1e-300)) / np.maximum(terms, 1e-300)


def without_noise(price: Floats, slack: Floats) -> Floats:
    """Zero for the prices of slack constraints, which interior-point solvers leave slightly above it.

    Both are for rows of size one. A bound on a rare event binds at a tiny price, so the slack must be far larger.
    """
    size = np.abs(price)
    return np.where((size < 1e-5) & (slack > np.minimum(1e5 * size, 0.1)), 0.0, price)


def cell_sums(batch: Batch) -> Any:
    """The sparse matrix that sums a vector over the atoms of each cell."""
    from scipy import sparse

    atoms = len(batch.values)
    return sparse.csr_array((np.ones(atoms), np.arange(atoms), batch.offsets), shape=(len(batch), atoms))


def smallest_mass(batch: Batch) -> Floats:
    """The smallest positive nominal probability of each cell."""
    return batch.min(np.where(batch.nominal > 0, batch.nominal, 1.0))
