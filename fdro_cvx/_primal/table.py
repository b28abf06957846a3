"""The best table policy as one convex program.

    max over π  min over p  Σ p(x) π(level(x), a) Q(x, a)

With the policy's constraints in conic form, b − A π − B u ∈ K, the inner maximum has a dual, and
the saddle point is the single minimisation

    min  Σ t(level) + b·z   subject to   t(level) ≥ G(p)(level, a) − (Aᵀz)(level, a),  Bᵀz = 0,  z ∈ K*

over p in the context set, where G(p) sums p Q over each level. The policy is the multiplier of the
inequality, and any feasible (p, z) bounds the value of every policy from above.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._base.arrays import Batch, Floats, Integers
from .bounds import FEASIBILITY, feasible
from .conic import ConicForm
from .program import LADDER, Formulation, Program, run
from .region import Region


@dataclass(frozen=True, eq=False)
class Candidate:
    """A table that meets the constraints, if one was found, and a bound on the value of every such table."""

    table: Floats | None = None
    ceiling: float = np.inf


class TableProgram:
    """``q`` is (context, action) on [0, 1], and ``form`` constrains the flattened (level, action) table."""

    def __init__(self, q: Floats, level: Integers, form: ConicForm | None) -> None:
        self.form, self.shape = form, (int(level.max()) + 1, q.shape[1])
        rows = (level[:, None] * q.shape[1] + np.arange(q.shape[1])).ravel()
        places = (rows, np.repeat(np.arange(len(q)), q.shape[1]))
        self.gains = sparse.csr_array((q.ravel(), places), shape=(self.shape[0] * self.shape[1], len(q)))

    def _pose(self, gains: Any) -> tuple[Any, list[Any]]:
        """The objective and constraints, scaled so that a level's gains are near one."""
        form, (levels, actions) = self.form, self.shape
        best = cp.Variable(levels)
        objective, constraints, gains = cp.sum(best), [], levels * gains
        if form is not None:
            self._z = cp.Variable(len(form.b))
            objective, gains = objective + form.b @ self._z, gains - form.A.T @ self._z
            constraints = form.cones.contain(self._z, dual=True)
            self._balance = [form.B.T @ self._z == 0] if form.B.shape[1] else []
            constraints += self._balance
        self._choice = gains <= best[np.repeat(np.arange(levels), actions)]
        return objective / levels, [self._choice, *constraints]

    def _candidate(self, population: Floats | None) -> Candidate:
        form, levels = self.form, self.shape[0]
        raw = np.maximum(self._choice.dual_value, 0).reshape(self.shape) * levels
        if not (np.isfinite(raw).all() and raw.any(axis=1).all()):
            return Candidate()
        extra, charges, paid = np.zeros(0), 0.0, 0.0
        if form is not None:
            z = self._z.value / levels
            extra = -levels * np.ravel(self._balance[0].dual_value) if self._balance else extra
            charges, paid = form.A.T @ z, form.b @ z + sum(map(np.sum, form.doubt(z, raw.ravel(), extra)))
        ceiling = np.inf
        if population is not None:
            ceiling = (self.gains @ population - charges).reshape(self.shape).max(axis=1).sum() + paid
        # Interior-point solvers leave a trace of every action, which is cleared if the constraints allow.
        for table in (np.where(raw < 1e-5, 0.0, raw), np.where(raw < 1e-8, 0.0, raw), raw):
            table = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
            if form is None or form.violation(table.ravel(), extra).max() <= FEASIBILITY:
                return Candidate(table, ceiling)
        return Candidate(None, ceiling)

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
        gains = (1 - blend) * self.gains @ program.decision.p + blend * (self.gains @ batch.nominal)
        objective, constraints = self._pose(gains)
        program.solve(objective, cp.CLARABEL, formulation, constraints)
        if not program.has_point:
            return Candidate()
        population, inside = feasible(batch, regions, program.decision.solved())
        return self._candidate(population if inside[0] else None)

    def over_mixtures(self, populations: Floats) -> Candidate:
        """Solve over the mixtures of populations that are known to be in the set: a much smaller program."""
        mixture = cp.Variable(len(populations))
        objective, constraints = self._pose((self.gains @ populations.T) @ mixture)
        problem = cp.Problem(cp.Minimize(objective), [*constraints, mixture >= 0, cp.sum(mixture) == 1])
        run(problem, cp.CLARABEL, LADDER[0])
        if mixture.value is None:
            return Candidate()
        weights = np.maximum(mixture.value, 0)
        return self._candidate(weights @ populations / weights.sum())
