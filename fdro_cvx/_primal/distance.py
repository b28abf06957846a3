"""The region of a ball whose distance is a user's own CVXPY expression."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from .._core.arrays import Array, Batch, Floats
from .conic import ConicRegion
from .decision import Decision
from .expressions import value_at, with_values_fixed
from .region import FEASIBILITY, ROUNDING, NewVariable, RegionWithRadius

_EXAMPLE = "cp.norm(p - support.nominal)"
_NAME = "radius"
# A smooth ball of radius 0 has no interior, and a solver misses its one point by up to this much mass.
_SOLVER_NOISE = 1e-4


def _check_form(distance: Any, p: Any, owner: str) -> None:
    """Refuse all but a real, convex scalar whose only variable is p."""
    if not isinstance(distance, cp.Expression):
        raise TypeError(
            f"{owner} must return a CVXPY expression in p, not {type(distance).__name__}. "
            f"Use CVXPY's functions and no comparison, as in {_EXAMPLE}."
        )
    if distance.size != 1 or not distance.is_real():
        raise ValueError(
            f"{owner} must return a real scalar, but its shape is {distance.shape}. "
            f"Add up its terms with cp.sum, or take a norm, as in {_EXAMPLE}."
        )
    if not distance.is_convex():
        raise ValueError(
            f"{owner} is not convex by CVXPY's rules: {str(distance)[:200]}. Build it from convex functions of "
            "affine arguments: write cp.norm(x) for cp.sqrt(cp.sum_squares(x)), and cp.rel_entr for p log(p / p0)."
        )
    if [variable.id for variable in distance.variables()] != [p.id]:
        raise ValueError(
            f"{owner} must depend on p and on no other variable. A set that needs more is written with Constraints."
        )


@np.errstate(all="ignore")
def _at(distance: Any, p: Any, probability: Floats) -> float:
    """The value of a distance where its variable p has these probabilities."""
    return float(np.asarray(value_at(distance, {p.id: probability})).item())


def _check_nominal(distance: Any, p: Any, nominal: Floats, owner: str) -> None:
    """Refuse a distance that is not 0 at the nominal, beyond the rounding of terms as large as it has nearby."""
    if (found := _at(distance, p, nominal)) == 0:
        return
    nearby = _at(distance, p, nominal * np.linspace(0.5, 1.25, len(nominal)))
    if np.isfinite(found) and abs(found) <= FEASIBILITY * np.nan_to_num(abs(nearby - found), nan=1, posinf=1):
        return
    remedy = "Measure it from support.nominal."
    if not np.isfinite(found) and not nominal.all():
        remedy = (
            "Some atoms have no nominal mass. If it divides by support.nominal, leave them out of the sum, "
            "and add `& RatioBound()` to the set to keep them without mass."
        )
    raise ValueError(f"{owner} must be 0 where p is the nominal, but is {found:g}. {remedy}")


class DistanceRegion(ConicRegion, RegionWithRadius):
    """``distance(cell, p)`` ≤ radius, which is checked and proved like any constraint that a user writes.

    ``owner(cell)`` names the function in a message.
    """

    def __init__(
        self, batch: Batch, radius: Floats, distance: Callable[[int, Any], Any], owner: Callable[[int], str]
    ) -> None:
        super().__init__(batch, self._within_radius)
        self.radius = radius + np.zeros(len(batch))
        self.multiplier = np.zeros(len(batch))
        self._written = distance
        self._owner = owner
        self._checked: dict[int, tuple[Any, Any]] = {}

    def _expression(self, cell: int, p: Any) -> Any:
        """One cell's distance in the variable p. It is kept, so that to evaluate it needs no further call."""
        distance = self._written(cell, p)
        owner = self._owner(cell)
        _check_form(distance, p, owner)
        distance = with_values_fixed(cp.sum(distance) if distance.ndim else distance)
        _check_nominal(distance, p, self.batch.nominal[self.batch.span(cell)], owner)
        self._checked[cell] = distance, p
        return distance

    def parameters(self) -> list[Any]:
        return self._written(0, cp.Variable(self.batch.sizes[0], nonneg=True, name="p")).parameters()

    def _within_radius(self, cell: int, p: Any) -> dict[str, Any]:
        return {_NAME: self._expression(cell, p) <= self.radius[cell]}

    def _distances(self) -> list[tuple[Any, Any]]:
        """Each cell's distance, with the variable that it is written in."""
        for cell, size in enumerate(self.batch.sizes):
            if cell not in self._checked:
                self._expression(cell, cp.Variable(size, nonneg=True, name="p"))
        return [self._checked[cell] for cell in range(len(self.batch))]

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        distances, vectors = zip(*self._distances(), strict=True)
        return cp.hstack(distances), np.ones(len(self.batch)), [cp.hstack(vectors) == decision.p]

    def distance(self, probability: Floats) -> Floats:
        cells = np.split(probability, self.batch.offsets[1:-1])
        pairs = zip(self._distances(), cells, strict=True)
        return np.array([_at(distance, p, own) for (distance, p), own in pairs])

    def read(self) -> None:
        super().read()
        self.multiplier = np.maximum(-self.prices.pop(_NAME), 0)

    def _is_unshifted(self, probability: Floats, tolerance: float) -> Array:
        """Whether each cell has the radius 0, and a distribution this close to its nominal."""
        return (self.radius == 0) & (self.batch.sum(np.abs(probability - self.batch.nominal)) <= tolerance)

    def repair(self, probability: Floats) -> Floats:
        is_unshifted = self.batch.repeat(self._is_unshifted(probability, _SOLVER_NOISE))
        return np.where(is_unshifted, self.batch.nominal, super().repair(probability))

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        """The nominal lies inside, whatever the solver left in the extra variables: its distance was checked."""
        worst, cost = np.where(self._is_unshifted(probability, ROUNDING), 0.0, super().breach(probability))
        return worst, cost

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        """The ball's multiplier is that of the row which holds the radius."""
        multiplier = variable("multiplier", nonneg=True)
        of_cones = variable("cone_multipliers", len(self._form.b))
        relaxed, constant, constraints = self._write_conic_dual(values, of_cones)
        return relaxed, constant, [multiplier == self._form.canonical.shifts.T @ of_cones, *constraints]

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        return RegionWithRadius.objection(self, probability, atom_name)
