"""The constraints on a table, written in CVXPY for its convex program."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._core import limits
from ..._core.arrays import Floats, Integers, totals
from ..._data.codes import numbered
from ..._primal.conic_dual import conic_dual
from ..._primal.conic_form import ConicForm
from ..._primal.expressions import named_constraints
from ..._primal.program import LADDER, run
from ..._primal.region import FEASIBILITY
from ..._primal.table import least_cost
from ..._rewards.layout import Layout
from ..._sets.base import function_name
from ..._sets.support import Support
from .feasible import EXCESS, Bound, Feasible, NotFoundError, by_level


class PolicySupport(Support):
    """The contexts along a policy's rows, with the ``actions`` along its columns."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.population, 0)
        self.actions = layout.actions.tolist()


def _written(feasible: Feasible, level: Integers) -> tuple[Any, list[Any]]:
    """The (level, action) table as a variable, and the constraints that the user's functions put on it."""
    layout = feasible.layout
    table = cp.Variable((int(level.max()) + 1, len(layout.actions)), nonneg=True, name="policy")
    constraints: list[Any] = []
    for function in feasible.functions:
        owner = f"The constraint {function_name(function)}"
        example = "[policy[support['age'] < 18, 1] == 0]"
        constraints += named_constraints(
            function(table[level], PolicySupport(layout)), owner, example
        ).values()
    allowed = feasible.allowed_by_level(level)
    if constraints and allowed is not None and not allowed.all():
        constraints.append(table[~allowed] == 0)
    return table, constraints


def _form(table: Any, constraints: list[Any]) -> ConicForm | None:
    levels, actions = table.shape
    return ConicForm([table], constraints, np.repeat(np.arange(levels), actions)) if constraints else None


def is_empty(feasible: Feasible, level: Integers) -> bool:
    """Whether it is proved that no table meets the functions and takes only allowed pairs."""
    table, constraints = _written(feasible, level)
    form = _form(table, constraints)
    return form is not None and least_cost(form, None, table.shape) > FEASIBILITY


def cheapest_table(feasible: Feasible, level: Integers) -> Callable[[Floats], Floats]:
    """The function from (level, action) costs to the cheapest table that the mask and the functions allow."""
    table, constraints = _written(feasible, level)
    allowed = feasible.allowed_by_level(level)
    constraints += [cp.sum(table, axis=1) == 1, table <= (1 if allowed is None else allowed)]

    def cheapest(cost: Floats) -> Floats:
        problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost / (cost.max() or 1.0), table))), constraints)
        if all(run(problem, cp.CLARABEL, each) not in cp.settings.SOLUTION_PRESENT for each in LADDER):
            raise NotFoundError("The solver found no table. Loosen the constraints a little.")
        found = np.maximum(table.value, 0) * (1 if allowed is None else allowed)
        return found / found.sum(axis=1, keepdims=True)

    return cheapest


def _linear(bound: Bound, table: Any, level: Integers) -> Any:
    return cp.sum(cp.multiply(by_level(bound.row, level), table)) <= max(bound.limit, 0.0)


def _under_shift(bound: Bound, table: Any, level: Integers, most_atoms: int) -> list[Any]:
    """A bound for every population of its set, by that set's dual, or nothing if that needs too many atoms."""
    assert bound.under is not None
    uncertainty_set = bound.under.uncertainty_set
    layout = bound.layout
    example: Integers = np.arange(len(level))
    if uncertainty_set._can_pool:
        # The set cannot tell apart the contexts that cost the same under every table.
        atom, example = numbered(level, *bound.table.T)
        mass = totals(atom, layout.context_probability)
        layout = replace(layout, contexts=layout.contexts.take(example), context_probability=mass, index=None)
    if len(example) ** (2 if uncertainty_set._is_pairwise else 1) > min(most_atoms, limits.PRIMAL_ATOMS):
        return []
    problem = bound.under.on(layout.population)
    costs = cp.sum(cp.multiply(bound.table[example], table[level[example]]), axis=1)
    dual = conic_dual(problem.batch, problem.regions(), -costs)
    return [dual.objective >= -max(bound.limit, 0.0), *dual.constraints]


class TableConstraints:
    """The constraints on a (level, action) table: the pairs that are ``allowed``, and all others in conic ``form``.

    A bound under a set is written by its dual if that has at most ``most_atoms`` atoms. Otherwise the form holds only
    those of its tangents that `admitted` has found, and so is a relaxation. ``inner`` is a table inside the bounds.
    """

    def __init__(self, feasible: Feasible, level: Integers, inner: Floats | None, most_atoms: int) -> None:
        self.level = level
        self.inner = inner
        self.allowed = feasible.allowed_by_level(level)
        self._table, self._constraints = _written(feasible, level)
        self._shifting = [bound for bound in feasible.bounds if bound.under is not None]
        for bound in feasible.bounds:
            dual = [] if bound.under is None else _under_shift(bound, self._table, level, most_atoms)
            assert inner is not None
            self._constraints += dual or [
                _linear(bound.tangent(bound.costs(inner[level])), self._table, level)
            ]
        self.form = _form(self._table, self._constraints)

    def admitted(self, table: Floats) -> Floats | None:
        """A table that meets the form, moved toward the inner one until it keeps the bounds under their sets too."""
        way = 0.0
        for bound in self._shifting:
            assert self.inner is not None
            costs = bound.costs(table[self.level])
            tangent = bound.tangent(costs)
            if (excess := tangent.excess(costs)) > EXCESS:
                self._constraints = [*self._constraints, _linear(tangent, self._table, self.level)]
                self.form = _form(self._table, self._constraints)
                room = -bound.excess(bound.costs(self.inner[self.level]))
                # The excess is convex, so along the way it lies below the straight line between its ends.
                way = max(way, excess / (excess + max(room, 0.0)) if room >= -EXCESS else np.inf)
        if way > 1:
            return None
        return table + way * (self.inner - table) if way and self.inner is not None else table
