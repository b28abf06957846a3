"""Users' own CVXPY constraints in conic form, where their multipliers can be checked.

The constraints become  b − A p − B u ∈ K,  with u the extra variables. For any z in the dual cone,
(−Aᵀz)·p ≥ −b·z + (Bᵀz)·u  on the set. That is a bound once the dual residual Bᵀz vanishes.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._base.arrays import Batch, Floats, Integers, totals
from .cones import Cones
from .decision import Decision
from .region import Region, without_noise

_COMPARISONS = (cp.constraints.Inequality, cp.constraints.Equality)


def named_constraints(returned: Any, owner: str, example: str) -> dict[str, Any]:
    """What a callback returned, by name, once each entry is known to be a convex constraint."""
    if isinstance(returned, cp.Constraint | bool | np.bool_ | np.ndarray):
        returned = [returned]
    if not isinstance(returned, Mapping | list | tuple):
        raise TypeError(
            f"{owner} must return a list or a dict of CVXPY constraints, not {type(returned).__name__}. "
            f"Write, for example, {example}."
        )
    pairs = returned.items() if isinstance(returned, Mapping) else enumerate(returned)
    named = {str(key) if isinstance(returned, Mapping) else f"constraint {key}": item for key, item in pairs}
    for name, item in named.items():
        if not isinstance(item, cp.Constraint):
            raise TypeError(
                f"{owner} returned a {type(item).__name__} for {name!r}, not a CVXPY constraint. "
                f"Each comparison must involve the first argument, as in {example}."
            )
        if not item.is_dcp() or any(
            v.attributes["boolean"] or v.attributes["integer"] for v in item.variables()
        ):
            raise ValueError(
                f"{owner} returned {name!r}, which is not convex by CVXPY's rules: {str(item)[:200]}. Write "
                "convex <= concave or affine == affine, with no integer variables."
            )
    return named


def _centred(matrix: Any, bound: Floats, simplices: Integers) -> tuple[Any, Floats]:
    """Move a large offset that a row has on a whole simplex into its bound, where it hides no violation."""
    matrix = sparse.csr_array(matrix)
    counts = np.diff(matrix.indptr)
    if not len(rows := np.flatnonzero(counts)):
        return matrix, bound
    starts, part = matrix.indptr[rows], simplices[matrix.indices]
    low, high = np.minimum.reduceat(matrix.data, starts), np.maximum.reduceat(matrix.data, starts)
    is_whole = np.maximum.reduceat(part, starts) == np.minimum.reduceat(part, starts)
    is_whole &= counts[rows] == np.bincount(simplices)[part[starts]]
    offset = np.zeros(len(bound))
    offset[rows] = np.where(is_whole & (low < high) & (high - low < 0.1 * np.abs(low)), low, 0.0)
    matrix.data -= np.repeat(offset, counts)
    return matrix, bound - offset


class ConicForm:
    """b − A x − B u ∈ K for the vector expression x. ``shifts`` is how b moves with each scalar bound.

    ``simplices`` numbers the parts of x that are known to sum to one.
    """

    def __init__(self, x: Any, constraints: Sequence[Any], simplices: Integers | None = None) -> None:
        constraints = [item.args[0] >= 0 if isinstance(item, cp.NonNeg) else item for item in constraints]
        is_scalar = [isinstance(item, _COMPARISONS) and item.size == 1 for item in constraints]
        self.scalars = [index for index, scalar in enumerate(is_scalar) if scalar]
        posed = [item for item, scalar in zip(constraints, is_scalar, strict=True) if not scalar]
        # Each scalar bound gets a variable that shifts it. The objective only marks the columns.
        shift, marks = cp.Variable(len(self.scalars) + 1), x.size + 1 + np.arange(len(self.scalars) + 1)
        for kind in _COMPARISONS:
            if places := [k for k, index in enumerate(self.scalars) if isinstance(constraints[index], kind)]:
                sides = [constraints[self.scalars[k]].expr for k in places]
                stacked = cp.hstack([side if side.ndim < 2 else side[0] for side in sides])
                posed.append(kind(stacked, shift[places]))
        objective = cp.Minimize(np.arange(1.0, x.size + 1) @ x + marks @ shift)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*too many subexpressions")
            problem = cp.Problem(objective, [*posed, shift[-1] >= -1])
            data = problem.get_problem_data(cp.SCS, ignore_dpp=True)[0]
        if not (np.isfinite(data["A"].data).all() and not np.isnan(data["b"]).any()):
            raise ValueError(
                "A constraint holds NaN or an infinite coefficient. Check the columns that it reads."
            )
        self.cones = Cones(data["dims"], len(data["b"]))
        matrix, marked = sparse.csc_array(data["A"]), np.argsort(data["c"])[-(x.size + shift.size) :]
        self.A, shifts = matrix[:, marked[: x.size]], matrix[:, marked[x.size : -1]]
        self.B = matrix[:, np.flatnonzero(data["c"] == 0)]
        if simplices is not None:
            self.A, data["b"] = _centred(self.A, data["b"], simplices)
        # Rows of one size make a violation of 1e-8 mean the same in dollars as in shares.
        largest = abs(sparse.hstack([self.A, self.B]).tocsr()).max(axis=1).toarray().ravel()
        largest = np.maximum.reduceat(largest, self.cones.starts)[self.cones.of_row]
        rescale = sparse.diags_array(1 / np.where(largest > 0, largest, 1.0))
        self.A, self.B, self.b = rescale @ self.A, rescale @ self.B, np.clip(rescale @ data["b"], -1e15, 1e15)
        # In "bound <= expression", raising the bound tightens the constraint.
        sides = [constraints[index].args for index in self.scalars]
        signs = [-1.0 if left.is_constant() and not right.is_constant() else 1.0 for left, right in sides]
        self.shifts = -(rescale @ shifts) * np.array(signs)

    def violation(self, x: Floats, u: Floats) -> Floats:
        """For each cone, how far the point lies outside, relative to the size of its entries."""
        slack = self.b - self.A @ x - self.B @ u
        return self.cones.outside(slack) / np.maximum(
            np.maximum.reduceat(np.abs(slack), self.cones.starts), 1
        )

    def doubt(self, z: Floats, x: Floats, u: Floats) -> tuple[Floats, Floats]:
        """What the dual residual could take from the bound near (x, u): by cone, and by extra variable."""
        slack = np.add.reduceat(np.abs(self.b - self.A @ x - self.B @ u), self.cones.starts)
        by_cone = self.cones.outside(z, dual=True) * np.maximum(slack, 1)
        return by_cone, np.abs(self.B.T @ z) * np.maximum(np.abs(u), 1)


class ConicRegion(Region):
    """The constraints that ``build(cell, p)`` returns by name, for every cell of a stack."""

    def __init__(self, batch: Batch, build: Any) -> None:
        super().__init__(batch)
        self._build = build

    def write(self, p: Any) -> list[Any]:
        return list(self._build(0, p).values())

    def pose(self, decision: Decision) -> list[Any]:
        vectors = [cp.Variable(size, nonneg=True, name="p") for size in self.batch.sizes]
        built: list[Any] = [
            (cell, *pair) for cell, p in enumerate(vectors) for pair in self._build(cell, p).items()
        ]
        self._form = form = ConicForm(cp.hstack(vectors), [item for _, _, item in built], self.batch.cell)
        self._priced = [built[index][:2] for index in form.scalars]
        self._decision = decision
        self._assign_cells()
        self._slack, self._extra = cp.Variable(len(form.b)), cp.Variable(form.B.shape[1] + 1)
        used = form.A @ decision.p + (form.B @ self._extra[1:] if form.B.shape[1] else 0)
        self._balance = used + self._slack == form.b
        return [self._balance, self._extra[0] == 0, *form.cones.contain(self._slack)]

    def _assign_cells(self) -> None:
        """Find the cell of each cone and extra variable, from which variables the rows share."""
        form, cells = self._form, len(self.batch)
        on_p, on_extra, cones = form.A.tocoo(), form.B.tocoo(), len(form.cones.starts)
        ends = (
            cells + form.cones.of_row[np.concatenate([on_p.row, on_extra.row])],
            np.concatenate([self.batch.cell[on_p.col], cells + cones + on_extra.col]),
        )
        nodes = cells + cones + form.B.shape[1]
        graph = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(nodes, nodes))
        count, component = connected_components(graph, directed=False)
        # A variable made outside the callback would tie the cells of a stack together.
        self.stackable = len(set(component[:cells])) == cells
        owner = np.zeros(count, dtype=int)
        owner[component[:cells]] = np.arange(cells)
        self._cone_cell, self._extra_cell = np.split(owner[component[cells:]], [cones])

    def read(self) -> None:
        form, self._z = self._form, np.ravel(self._balance.dual_value)
        self._u, self._at = self._extra.value[1:], self._decision.solved()
        prices = -(form.shifts.T @ without_noise(self._z, form.cones.slack(self._slack.value)))
        for (cell, name), price in zip(self._priced, prices, strict=True):
            self.prices.setdefault(name, np.zeros(len(self.batch)))[cell] = price

    def violation(self, probability: Floats) -> Floats:
        worst = np.zeros(len(self.batch))
        np.maximum.at(worst, self._cone_cell, self._form.violation(probability, self._u))
        return worst

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        form, cells = self._form, len(self.batch)
        by_cone, by_extra = form.doubt(self._z, self._at, self._u)
        by_cone += np.add.reduceat(form.b * self._z, form.cones.starts)
        loss = totals(self._cone_cell, by_cone, cells) + totals(self._extra_cell, by_extra, cells)
        return values + form.A.T @ self._z, -loss
