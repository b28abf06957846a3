"""The user's constraints in conic form,  b − B u ∈ K,  and the bound that multipliers prove over them.

A *point* u holds the user's variables, the features of the values, and CVXPY's own extra variables.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Floats
from .._primal.conic_form import ConicForm
from .._primal.program import LADDER, run
from .._primal.propagation import typical_sizes
from .._primal.region import FEASIBILITY, ROUNDING
from .relaxed import Relaxed
from .terms import Terms

# A bound that holds to a tolerance covers this many times each variable's size, on either side of the point.
_REACH = 10


@dataclass(frozen=True, eq=False)
class Step:
    """The point  origin + size × ``variable``,  with ``constraints`` that keep it feasible, scaled for a solver."""

    origin: Floats
    size: Floats
    variable: Any
    constraints: list[Any]
    rescaling: Any

    def point(self) -> Floats:
        """The point that a solver found."""
        return self.origin + self.size * self.variable.value


class Feasible:
    """The points that meet the constraints. ``features`` and ``integers`` are places in a point."""

    def __init__(self, relaxed: Relaxed, terms: Terms) -> None:
        self.terms = terms
        self._variables = list(relaxed.copies.values())
        # A conic form starts with a distribution. This one has a single atom, which no constraint reads.
        marked = [cp.Variable(1), terms.variable, *self._variables]
        self._form = form = ConicForm(marked, [*relaxed.constraints, *terms.definitions()], np.zeros(1, int))
        self._columns = {own.id: form.canonical.columns[own.id] - 1 for own in marked[1:]}
        # The columns follow the order of the marked variables.
        self.features = slice(0, terms.variable.size)
        self.integers = np.concatenate([self._columns[key][mask] for key, mask in relaxed.is_integer.items()])
        self.has_continuous = not all(entries.all() for entries in relaxed.is_integer.values())
        self.offset = form.origin[1:]
        self.low = form.low[1:]
        self.high = form.high[1:]
        self._absolute = abs(form.B)

    def sizes(self, point: Floats, unit: float) -> Floats:
        """How far each feature moves when the values move by ``unit``, and how large any other entry then is."""
        width = self.high - self.low
        # An entry that the constraints pin has a width of rounding errors, which is no size for a solver.
        width[width <= FEASIBILITY * np.abs(self.high)] = np.inf
        known = np.full(len(width), np.nan)
        sway = np.where(self.terms.sway > 0, self.terms.sway, np.nan)
        known[self.features] = np.minimum(unit / sway, width[self.features])
        balanced = typical_sizes(self._form.canonical, np.append(1.0, known))[1:]
        return np.minimum(np.where(np.isnan(known), np.maximum(balanced, np.abs(point)), known), width)

    def step(self, origin: Floats, size: Floats, of_ray: bool = False) -> Step:
        """A step from the origin to a feasible point or, ``of_ray``, in a direction that never leaves the set."""
        form = self._form
        room = np.zeros(len(form.b)) if of_ray else form.b - form.B @ origin
        moves = form.B @ sparse.diags_array(size)
        rescaling = form.cones.rescaling(np.maximum(abs(moves).max(axis=1).toarray().ravel(), np.abs(room)))
        variable = cp.Variable(len(size))
        slack = cp.Variable(len(room))
        balance = (rescaling @ moves) @ variable + slack == rescaling @ room
        return Step(origin, size, variable, [balance, *form.cones.contain(slack)], rescaling)

    def starts(self, solver: str) -> Iterator[Floats]:
        """Feasible points near 0, by one guess at the variables' sizes after another. Raise if there are none."""
        statuses = set()
        for size in self._guessed_sizes():
            step = self.step(np.zeros(len(size)), size)
            problem = cp.Problem(cp.Minimize(cp.sum_squares(step.variable) / len(size)), step.constraints)
            statuses.add(status := run(problem, solver, LADDER[0]))
            if (
                status in cp.settings.SOLUTION_PRESENT
                and (point := self.checked(step.point(), size)) is not None
            ):
                yield point
        if statuses & {cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE}:
            raise ValueError(
                "The problem is infeasible: no point meets all the constraints. Loosen or remove one."
            )

    def _guessed_sizes(self) -> Iterator[Floats]:
        """At most one; then by the bounds; then the size at which an entry alone would balance a row's constant."""
        bound = np.maximum(np.abs(self.low), np.abs(self.high))
        yield np.where(bound > 0, np.minimum(bound, 1.0), 1.0)
        yield self._form.extra_sizes(np.ones(1))
        inverse = self._absolute.copy()
        inverse.data = 1 / inverse.data
        size = (sparse.diags_array(np.abs(self._form.b)) @ inverse).max(axis=0).toarray().ravel()
        yield typical_sizes(self._form.canonical, np.append(1.0, np.where(size > 0, size, np.nan)))[1:]

    def _is_inside(self, point: Floats, size: Floats) -> bool:
        """Whether no constraint is broken beyond a tiny share of its terms, each taken to be of at least its size."""
        form = self._form
        slack = form.b - form.B @ point
        terms = self._absolute @ np.maximum(np.abs(point), size) + np.abs(form.b)
        tangents, _ = form.cones.tangents(slack, terms)
        return bool((-(tangents @ slack) <= FEASIBILITY * (abs(tangents) @ terms)).all())

    def checked(self, point: Floats, size: Floats) -> Floats | None:
        """The point, or one nearby, if it can be shown to meet the constraints."""
        if not np.isfinite(point).all():
            return None
        if self._is_inside(clipped := np.clip(point, self.low, self.high), size):
            return clipped
        repaired = self._form.repaired(np.append(1.0, point), size)[1:]
        return repaired if self._is_inside(repaired, size) else None

    def assign(self, point: Floats) -> None:
        """Give the variables their values at a point."""
        # An entry that is always 0 has no place in a point, and reads the padding.
        padded = np.append(point + self.offset, [0.0, 0.0])
        for variable in self._variables:
            variable.value = variable.project(padded[self._columns[variable.id]])

    def with_present_values(self, point: Floats) -> Floats:
        """The point with the present values of the variables and of the features in their places."""
        padded = np.append(point + self.offset, [0.0, 0.0])
        for variable in self._variables:
            padded[self._columns[variable.id]] = variable.value
        padded[self.features] = self.terms.features()
        return padded[:-2] - self.offset

    def most_gain(self, slope: Floats, step: Step, weight: float) -> tuple[float, float]:
        """Two bounds on how far slope·features can rise from a step's origin, by ``weight`` times its multipliers.

        For z in the dual cone, g·(u − o) ≤ z·(b − B o) + (g − Bᵀz)·(u − o). The first bound prices that residual
        over the bounds on u, and is proved. The second holds to a tolerance: it does so only near the origin o.
        """
        form = self._form
        origin = step.origin
        z = weight * (step.rescaling.T @ form.cones.into_dual(np.ravel(step.constraints[0].dual_value)))
        gradient = np.zeros(len(origin))
        gradient[self.features] = slope
        residual = gradient - form.B.T @ z
        blur = ROUNDING * (np.abs(gradient) + self._absolute.T @ np.abs(z))
        total = z @ (form.b - form.B @ origin) + ROUNDING * np.abs(z) @ form.sizes(np.append(1.0, origin))

        # The origin need not be feasible, so the second bound also covers the step's own point.
        taken = step.point() - origin

        def within(reach: Floats | float) -> float:
            moves = (
                np.maximum(self.low - origin, np.minimum(taken, 0) - reach),
                np.minimum(self.high - origin, np.maximum(taken, 0) + reach),
            )
            pulls = residual - blur, residual + blur
            ends = [pull * np.where(pull == 0, 0.0, move) for pull, move in zip(pulls, moves, strict=True)]
            return float(total + np.maximum(*ends).sum())

        return within(np.inf), within(_REACH * step.size)
