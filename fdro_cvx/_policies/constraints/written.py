"""The constraints on a table, written in CVXPY for its convex program."""

from collections.abc import Callable, Sequence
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
from ..._primal.table import Candidate, least_cost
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
        self.feasible = feasible
        self.level = level
        self.inner = inner
        self.allowed = feasible.allowed_by_level(level)
        self.has_duals = False
        self._table, self._constraints = _written(feasible, level)
        self._relaxed: list[Bound] = []
        for bound in feasible.bounds:
            if dual := bound.under is not None and _under_shift(bound, self._table, level, most_atoms):
                self.has_duals = True
                self._constraints += dual
            else:
                self._relaxed += [] if bound.under is None else [bound]
                self._constraints.append(_linear(self._tangent(bound, inner), self._table, level))
        self.form = _form(self._table, self._constraints)

    def _tangent(self, bound: Bound, table: Floats | None) -> Bound:
        assert table is not None
        return bound.tangent(bound.costs(table[self.level]))

    def _moved_inside(self, table: Floats, bounds: Sequence[Bound]) -> Floats | None:
        """The table, moved toward the inner one until it keeps these bounds, or None if even that does not."""
        way = 0.0
        for bound in bounds:
            assert self.inner is not None
            if (excess := bound.excess(bound.costs(table[self.level]))) <= 0:
                continue
            room = -bound.excess(bound.costs(self.inner[self.level]))
            if room > EXCESS:
                # The excess is convex, so along the way it lies below the straight line between its ends.
                way = max(way, excess / (excess + room))
            elif excess > EXCESS:
                return None
        return table + way * (self.inner - table) if way and self.inner is not None else table

    def admitted(self, candidate: Candidate) -> list[Floats]:
        """The feasible tables that can be made of a candidate. The form gains any tangents that it breaks."""
        tables = []
        if candidate.table is not None:
            tangents = [self._tangent(bound, candidate.table) for bound in self._relaxed]
            policy = candidate.table[self.level]
            if broken := [each for each in tangents if each.excess(each.costs(policy)) > EXCESS]:
                self._constraints = [
                    *self._constraints,
                    *(_linear(each, self._table, self.level) for each in broken),
                ]
                self.form = _form(self._table, self._constraints)
            shifting = [bound for bound in self.feasible.bounds if bound.under is not None]
            tables.append(self._moved_inside(candidate.table, shifting))
        if self.has_duals and candidate.rough is not None and not self.feasible.functions:
            # To repair a large dual's own variables takes the table further than its bound needs.
            tables.append(self._moved_inside(candidate.rough, self.feasible.bounds))
        return [table for table in tables if table is not None]
