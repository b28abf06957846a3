"""The best table policy as one convex program.

    max over π  min over p  Σ p(x) π(level(x), a) Q(x, a)

With the policy's constraints in conic form, b − A π − B u ∈ K, the inner maximum has a dual, and
the saddle point is the single minimisation

    min  Σ t(level) + b·z   subject to   t(level) ≥ G(p)(level, a) − (Aᵀz)(level, a),  Bᵀz = 0,  z ∈ K*

over p in the context set, where G(p) sums p Q over each level. The policy is the multiplier of the
inequality, and any feasible (p, z) bounds the value of every policy from above.

With a `Shortfall`, the adversary also chooses the mass 0 ≤ m(x, a) ≤ p(x) that is charged for it. That adds
m × price to G, and takes Σ m × price × baseline off the objective, so the program stays as convex as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Array, Batch, Floats, Integers
from .conic_form import REPAIRED, ConicForm, Scaled
from .decision import Formulation
from .program import LADDER, Program, run
from .proof import checked
from .region import Region
from .shortfall import Shortfall


@dataclass(frozen=True, eq=False)
class Candidate:
    """A table that meets the constraints, if one was found, and a bound on the value of every such table.

    ``rough`` is the solver's table before any repair, which may break the constraints by the solver's error.
    """

    table: Floats | None = None
    ceiling: float = np.inf
    rough: Floats | None = None


@dataclass(frozen=True, eq=False)
class Plane:
    """One move of the adversary. It holds every flattened table π to a value of at most gains·π − charge."""

    gains: Any
    charge: Any


def _scaled(form: ConicForm, formulation: Formulation) -> Scaled:
    size = np.ones(form.A.shape[1])
    return form.scaled(size, form.extra_sizes(size, by_bounds=formulation.scaling != "none"))


def least_cost(form: ConicForm, cost: Array | None, shape: tuple[int, int]) -> float:
    """A checked lower bound on Σ cost × table over the tables that meet the constraints.

    With no cost, the constraints may give way, and a bound above 0 proves that no table meets them.
    """
    scaled = _scaled(form, LADDER[0])
    rows = len(form.b)
    table = cp.Variable(shape[0] * shape[1], nonneg=True)
    slack = cp.Variable(rows)
    leeway = cp.Variable(rows)
    used = scaled.A @ table + (scaled.B @ cp.Variable(scaled.B.shape[1]) if scaled.B.shape[1] else 0)
    balance = used + slack == scaled.b + (leeway if cost is None else 0)
    constraints = [balance, cp.sum(table.reshape(shape, order="C"), axis=1) == 1, *form.cones.contain(slack)]
    problem = cp.Problem(cp.Minimize(cp.norm1(leeway) if cost is None else cost @ table), constraints)
    if run(problem, cp.CLARABEL, LADDER[0]) not in cp.settings.SOLUTION_PRESENT:
        return -np.inf
    found = form.relaxation(form.multipliers(scaled, balance.dual_value), scaled.extra_size)
    return (found.slope + (0 if cost is None else cost)).reshape(shape).min(axis=1).sum() - found.total


class TableProgram:
    """``q`` is (context, action) on [0, 1], and ``form`` constrains the flattened (level, action) table.

    The table is exactly 0 wherever it is not ``allowed``.
    """

    def __init__(
        self,
        q: Floats,
        level: Integers,
        form: ConicForm | None,
        shortfall: Shortfall | None = None,
        allowed: Array | None = None,
    ) -> None:
        self.form = form
        self.shape = (int(level.max()) + 1, q.shape[1])
        self.allowed = np.ones(self.shape, dtype=bool) if allowed is None else allowed
        rows = (level[:, None] * q.shape[1] + np.arange(q.shape[1])).ravel()
        places = (rows, np.repeat(np.arange(len(q)), q.shape[1]))
        self.gains = sparse.csr_array((q.ravel(), places), shape=(self.shape[0] * self.shape[1], len(q)))
        shortfall = shortfall or Shortfall(np.zeros(q.shape), np.zeros(q.shape))
        # The pairs that can fall short, with their contexts, their entries in the table, and their baselines.
        pairs = np.flatnonzero(shortfall.price)
        self._contexts = pairs // q.shape[1]
        self._entries = rows[pairs]
        self._baseline = shortfall.baseline.ravel()[pairs]
        self._price = shortfall.price.ravel()[pairs]
        places = (self._entries, np.arange(len(pairs)))
        self._prices = sparse.csr_array((self._price, places), shape=(self.gains.shape[0], len(pairs)))

    def _plane(self, population: Any, charged: Any) -> Plane:
        """The plane of a population, of which the mass ``charged`` pays each shortfall. Both may be variables."""
        if not len(self._price):
            return Plane(self.gains @ population, 0.0)
        return Plane(
            self.gains @ population + self._prices @ charged, (self._price * self._baseline) @ charged
        )

    def tangent(self, table: Floats, population: Floats) -> Plane:
        """The plane that touches the objective at a table, given the worst population there."""
        falls_short = table.ravel()[self._entries] < self._baseline
        return self._plane(population, population[self._contexts] * falls_short)

    def _pose(self, plane: Plane, formulation: Formulation) -> tuple[Any, list[Any]]:
        """The objective and constraints, scaled so that a level's gains are near one."""
        form = self.form
        levels, actions = self.shape
        best = cp.Variable(levels)
        objective = cp.sum(best) - levels * plane.charge
        constraints = []
        gains = levels * plane.gains
        if form is not None:
            self._z, self._scaled = cp.Variable(len(form.b)), (scaled := _scaled(form, formulation))
            objective = objective + scaled.b @ self._z
            gains = gains - scaled.A.T @ self._z
            constraints = form.cones.contain(self._z, dual=True)
            self._balance = [scaled.B.T @ self._z == 0] if form.B.shape[1] else []
            constraints += self._balance
        entries = np.flatnonzero(self.allowed)
        self._choice = (gains if self.allowed.all() else gains[entries]) <= best[entries // actions]
        return objective / levels, [self._choice, *constraints]

    def _feasible_table(self, raw: Floats, extra: Floats) -> Floats | None:
        """Interior-point solvers leave a trace of every action, which is cleared if the constraints allow."""
        for table in (np.where(raw < 1e-5, 0.0, raw), np.where(raw < 1e-8, 0.0, raw), raw):
            table = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
            if self.form is None:
                return table
            point = self.form.repaired(np.append(table, extra), self._scaled.extra_size)
            if self.form.violation(point).max() <= REPAIRED and not self.form.written_violation(point).any():
                return point[: table.size].reshape(self.shape)
        return None

    def _candidate(self, plane: Plane, breach_cost: float) -> Candidate:
        form = self.form
        levels = self.shape[0]
        raw = np.zeros(self.shape)
        raw[self.allowed] = np.maximum(self._choice.dual_value, 0) * levels
        if not (np.isfinite(raw).all() and raw.any(axis=1).all()):
            return Candidate()
        extra = np.zeros(0)
        gains = plane.gains
        paid = breach_cost - plane.charge
        if form is not None:
            size = self._scaled.extra_size
            extra = -levels * size * np.ravel(self._balance[0].dual_value) if self._balance else extra
            z = form.multipliers(self._scaled, self._z.value / levels)
            relaxation = form.relaxation(z, np.maximum(size, np.abs(extra)))
            gains = gains - relaxation.slope
            paid = paid + relaxation.total
        best = np.where(self.allowed, gains.reshape(self.shape), -np.inf).max(axis=1)
        return Candidate(
            self._feasible_table(raw, extra), best.sum() + paid, raw / raw.sum(axis=1, keepdims=True)
        )

    def over_set(
        self,
        batch: Batch,
        regions: Sequence[Region],
        formulation: Formulation,
        guess: Floats | None,
        blend: float,
    ) -> Candidate:
        """Solve over the context set. ``blend`` is the weight of the nominal value in the objective."""
        program = Program(batch, regions, formulation, guess)
        population = (1 - blend) * program.decision.p + blend * batch.nominal
        # In units of the nominal mass, which keeps the variables near one.
        unit = np.maximum(batch.nominal, 1e-6 / len(batch.nominal))[self._contexts]
        charged = cp.Variable(len(unit), nonneg=True) if len(unit) else None
        plane = self._plane(population, None if charged is None else cp.multiply(unit, charged))
        objective, constraints = self._pose(plane, formulation)
        if charged is not None:
            constraints.append(charged <= population[self._contexts] / unit)
        program.solve(objective, cp.CLARABEL, constraints)
        if not program.has_point:
            return Candidate()
        found = checked(batch, regions, program.decision.solved())
        mass = (
            None if charged is None else np.clip(unit * charged.value, 0, found.probability[self._contexts])
        )
        breach_cost = found.breach_cost[0] if found.is_feasible[0] else np.inf
        return self._candidate(self._plane(found.probability, mass), breach_cost)

    def over_mixtures(self, planes: list[Plane]) -> Candidate:
        """Solve over the mixtures of some planes that are known to be valid: a much smaller program."""
        gains = np.column_stack([plane.gains for plane in planes])
        charges = np.array([plane.charge for plane in planes])
        mixture = cp.Variable(len(planes))
        objective, constraints = self._pose(Plane(gains @ mixture, charges @ mixture), LADDER[0])
        problem = cp.Problem(cp.Minimize(objective), [*constraints, mixture >= 0, cp.sum(mixture) == 1])
        if run(problem, cp.CLARABEL, LADDER[0]) not in cp.settings.SOLUTION_PRESENT:
            return Candidate()
        weights = np.maximum(mixture.value, 0)
        weights /= weights.sum()
        return self._candidate(Plane(gains @ weights, charges @ weights), 0.0)
