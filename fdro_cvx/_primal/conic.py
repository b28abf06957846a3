"""The region of a user's own CVXPY constraints."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._core.arrays import Batch, Floats, Integers, totals
from .conic_form import REPAIRED, ConicForm
from .decision import Decision
from .expressions import excess_at, with_values_fixed
from .region import NewVariable, Region, without_noise

# From one solve to the next, an extra variable's size shrinks by at most this factor.
_LEAST_RESIZE = 1e-4


class ConicRegion(Region):
    """The constraints that ``build(cell, p)`` returns by name, for every cell of a stack."""

    def __init__(self, batch: Batch, build: Callable[[int, Any], dict[str, Any]]) -> None:
        super().__init__(batch)
        self._build = build
        self._solved_sizes: Floats | None = None

    def write(self, p: Any) -> list[Any]:
        return list(self._build(0, p).values())

    def parameters(self) -> list[Any]:
        """The CVXPY parameters that the first cell's constraints read."""
        p = cp.Variable(self.batch.sizes[0], nonneg=True, name="p")
        return [parameter for constraint in self.write(p) for parameter in constraint.parameters()]

    def _write_conic_dual(self, values: Any, multipliers: Any) -> tuple[Any, Any, list[Any]]:
        """With the constraints as b − A p − B u ∈ K, any y ∈ K* with Bᵀy = 0 gives the values v + Aᵀy, less b·y."""
        form = self._form
        balance = [form.B.T @ multipliers == 0] if form.B.shape[1] else []
        constraints = [*balance, *form.cones.contain(multipliers, dual=True)]
        return values + form.A.T @ multipliers, -form.b @ multipliers, constraints

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        return self._write_conic_dual(values, variable("cone_multipliers", len(self._form.b)))

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        """b × share − A mass − B u ∈ K. Rows that are tied to no cell keep their b."""
        form = self._form
        slack = cp.multiply(form.b, cp.hstack([share, np.ones(1)])[self._owners[0]]) - form.A @ mass
        if form.B.shape[1]:
            slack = slack - form.B @ cp.Variable(form.B.shape[1], name="reward_set_variables")
        return form.cones.contain(slack)

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        """Name the comparisons that fail, among those that read p alone."""
        p = cp.Variable(len(probability), nonneg=True, name="p")
        broken = []
        for name, constraint in self._build(0, p).items():
            if (excess := excess_at(constraint, p, probability)) > 0:
                broken.append(f"{name!r} is broken by {excess:.3g}")
        return ", and ".join(broken) or "its constraints cannot all hold there"

    @cached_property
    def _form(self) -> ConicForm:
        vectors = [cp.Variable(size, nonneg=True, name="p") for size in self.batch.sizes]
        built = [
            (cell, name, with_values_fixed(constraint))
            for cell, p in enumerate(vectors)
            for name, constraint in self._build(cell, p).items()
        ]
        form = ConicForm(vectors, [constraint for _, _, constraint in built], self.batch.cell)
        self._priced = [built[index][:2] for index in form.canonical.scalars]
        self._cell_of_constraint = np.array([cell for cell, _, _ in built], dtype=int)
        return form

    @cached_property
    def _components(self) -> tuple[Integers, Integers, Integers]:
        """Number the cells, rows and extra variables, alike where the constraints tie them together."""
        form = self._form
        cells = len(self.batch)
        entries = form.matrix.tocoo()
        cones = form.cones.count
        extras = form.B.shape[1]
        node_of_column = np.append(self.batch.cell, cells + cones + np.arange(extras))
        ends = cells + form.cones.of_row[entries.row], node_of_column[entries.col]
        graph = sparse.coo_array((np.ones(entries.nnz), ends), shape=(cells + cones + extras,) * 2)
        of_cell, of_cone, of_extra = np.split(
            connected_components(graph, directed=False)[1], [cells, cells + cones]
        )
        return of_cell, of_cone[form.cones.of_row], of_extra

    @cached_property
    def _owners(self) -> tuple[Integers, Integers]:
        """The cell of each row and of each extra variable. In a stack, those tied to no cell get one past the last."""
        of_cell, of_row, of_extra = self._components
        owner = np.full(len(of_cell) + len(of_row) + len(of_extra), len(of_cell) if len(of_cell) > 1 else 0)
        owner[of_cell] = np.arange(len(of_cell))
        return owner[of_row], owner[of_extra]

    def _by_cell(self, owner: Integers, terms: Floats) -> Floats:
        return totals(owner, terms, len(self.batch) + 1)[:-1]

    def is_stackable(self) -> bool:
        return len(set(self._components[0])) == len(self.batch)

    def ceiling(self) -> Floats:
        return self._form.ceiling

    def pose(self, decision: Decision) -> list[Any]:
        form = self._form
        size = decision.on_all_atoms(decision.scale)
        extra_size = self._solved_sizes
        if extra_size is None or decision.formulation.scaling != "best":
            extra_size = form.extra_sizes(size, by_bounds=decision.formulation.scaling != "none")
        self._scaled = scaled = form.scaled(size, extra_size)
        self._slack = cp.Variable(len(form.b))
        self._extra = cp.Variable(len(extra_size) + 1)
        used = scaled.A @ decision.p + (scaled.B @ self._extra[1:] if len(extra_size) else 0)
        self._balance = used + self._slack == scaled.b + decision.leeway(len(form.b))
        return [self._balance, self._extra[0] == 0, *form.cones.contain(self._slack)]

    def read(self) -> None:
        form = self._form
        scaled = self._scaled
        found = np.ravel(self._balance.dual_value)
        self._u = scaled.extra_size * self._extra.value[1:]
        self._solved_sizes = np.maximum(np.abs(self._u), _LEAST_RESIZE * scaled.extra_size)
        self._z = form.multipliers(scaled, found)
        self._relaxation = form.relaxation(self._z, np.maximum(np.abs(self._u), scaled.extra_size))
        self.unproved = self._by_cell(self._owners[1], self._relaxation.unproved)
        binding = without_noise(found, np.where(form.cones.is_inequality, self._slack.value, 0.0))
        prices = -(form.canonical.shifts.T @ (scaled.rescaling.T @ binding))
        for (cell, name), price in zip(self._priced, prices, strict=True):
            self.prices.setdefault(name, np.zeros(len(self.batch)))[cell] = price

    def _worst_by_cell(self, by_row: Floats) -> Floats:
        worst = np.zeros(len(self.batch) + 1)
        np.maximum.at(worst, self._owners[0], by_row)
        return np.maximum(worst[:-1], worst[-1])

    def repair(self, probability: Floats) -> Floats:
        point = self._form.repaired(np.append(probability, self._u), self._scaled.extra_size)
        self._is_repaired = self._worst_by_cell(self._form.violation(point)) <= REPAIRED
        probability, self._u = np.split(point, [len(probability)])
        return probability

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        """A breach that no repair could remove may be worth any amount, however small it looks."""
        point = np.append(probability, self._u)
        worst = self._worst_by_cell(violation := self._form.violation(point))
        np.maximum.at(worst, self._cell_of_constraint, self._form.written_violation(point))
        cost = self._by_cell(self._owners[0], violation * self._form.sizes(point) * np.abs(self._z))
        return worst, np.where(self._is_repaired, cost, np.inf)

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        found = self._relaxation
        of_row, of_extra = self._owners
        return values + found.slope, -self._by_cell(of_row, found.by_row) - self._by_cell(
            of_extra, found.by_extra
        )
