"""From a user's CVXPY constraints to the matrices of  b − A x − B u ∈ K."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Floats, Integers
from .cones import Cone, Cones, Exponential, NonNegative, Power, Semidefinite, Zero
from .expressions import CONVEX, faithful, is_checkable

_COMPARISONS = (cp.constraints.Inequality, cp.constraints.Equality)


@dataclass(frozen=True, eq=False)
class Canonical:
    """b − matrix (x, u) ∈ cones, where u holds the user's extra variables and CVXPY's.

    ``scalars`` are the places of the scalar comparisons among the constraints, and each column of
    ``shifts`` is how b moves as the bound of one of them rises. ``columns`` gives, by a
    variable's id, the column of each of its entries, or −1 for an entry that is always 0.
    """

    matrix: Any
    b: Floats
    cones: Cones
    scalars: list[int]
    shifts: Any
    columns: dict[int, Integers]


def _marks(variables: Sequence[Any]) -> dict[int, Integers]:
    """Number the variables' entries from 1. Two entries that a symmetric matrix keeps equal get one number."""
    marks = {}
    first = 1
    for variable in variables:
        own = first + np.arange(variable.size).reshape(variable.shape)
        is_symmetric = any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD"))
        marks[variable.id] = np.minimum(own, own.T) if is_symmetric else own
        first += variable.size
    return marks


def _problem_data(
    marked: Sequence[Any], marks: dict[int, Integers], constraints: Sequence[Any], scalars: list[int]
) -> dict[str, Any]:
    """SCS's data for the constraints. The last marked variable shifts the scalar bounds."""
    shift, definitions = marked[-1], []  # type: ignore[var-annotated]
    constraints = [faithful(item, definitions) for item in constraints]
    posed = [constraints[index] for index in np.setdiff1d(range(len(constraints)), scalars).astype(int)]
    for kind in _COMPARISONS:
        if places := [k for k, index in enumerate(scalars) if isinstance(constraints[index], kind)]:
            sides = [constraints[scalars[k]].expr for k in places]
            stacked = cp.hstack([side if side.ndim < 2 else side.flatten(order="C") for side in sides])
            posed.append(kind(stacked, shift[places]))
    # The objective only shows which column each entry gets: its coefficient there is the entry's mark.
    numbers = np.concatenate([own.ravel() for own in marks.values()])
    entries = cp.hstack([each if each.ndim == 1 else each.flatten(order="C") for each in marked])
    objective = cp.Minimize((numbers / np.bincount(numbers)[numbers]) @ entries)
    problem = cp.Problem(objective, [*posed, *definitions, shift[-1] >= -1])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*too many subexpressions")
        try:
            return problem.get_problem_data(cp.SCS, ignore_dpp=True)[0]
        except cp.SolverError as error:
            raise ValueError(
                f"A constraint is not a convex one that can be certified. {CONVEX} {error}"
            ) from None


def _as_power_cones(table: Any, starts: Integers, order: int) -> tuple[list[Any], Any]:
    """Second-order cones t ≥ ‖w‖ as √(x y) ≥ ‖w‖: the rows x, the rows y, and the rows w of all cones in turn.

    CVXPY writes w² ≤ x y as ‖(x − y, 2 w)‖ ≤ x + y, where a small x is lost beside a large y. Such a
    cone is turned back, so that x and y can be scaled apart. Any other has x = y = t.
    """
    head = table[starts]
    tails = (starts[:, None] + np.arange(1, order)).ravel()
    if order == 1:
        return [head, head], table[tails]
    first = table[starts + 1]
    terms = [(rows != 0).sum(axis=1) for rows in (head + first, head - first, abs(head) + abs(first))]
    is_rotated = terms[0] + terms[1] < 2 * terms[2]
    moved = sparse.diags_array(1.0 * is_rotated) @ first
    kept = sparse.diags_array(1.0 * ~np.isin(tails, starts[is_rotated] + 1))
    return [head + moved, head - moved], kept @ table[tails]


def _regrouped(table: Any, dims: Any) -> tuple[Any, Cones]:
    """The rows of SCS's layout, regrouped by kind of cone."""
    orders = np.array(dims.soc, dtype=int)
    sides = np.array(dims.psd, dtype=int)
    lengths = [dims.zero + dims.nonneg, *orders, *(sides * (sides + 1) // 2), 3 * dims.exp, 3 * len(dims.p3d)]
    if sum(lengths) != table.shape[0]:
        raise ValueError(
            "A constraint uses a kind of cone that cannot be certified. Write it with real atoms."
        )
    starts = np.cumsum(lengths) - lengths
    blocks: list[Any] = []

    def add(block: Any, cones: int) -> Integers:
        first = sum(each.shape[0] for each in blocks)
        blocks.append(block)
        return first + np.arange(block.shape[0]).reshape(cones, block.shape[0] // max(cones, 1))

    kinds: list[Cone] = [
        Zero(add(table[: dims.zero], dims.zero)),
        NonNegative(add(table[dims.zero : lengths[0]], dims.nonneg)),
        Exponential(add(table[starts[-2] : starts[-1]], dims.exp)),
        Power(add(table[starts[-1] :], len(dims.p3d)), np.array(dims.p3d, dtype=float)),
    ]
    for order in np.unique(orders):
        heads = starts[1 : 1 + len(orders)][orders == order]
        pair, tails = _as_power_cones(table, heads, order)
        rows = np.hstack([add(block, len(heads)) for block in (*pair, tails)])
        kinds.append(Power(rows, np.full(len(heads), 0.5)))
    for side in np.unique(sides):
        heads = starts[1 + len(orders) : -2][sides == side]
        entries = heads[:, None] + np.arange(side * (side + 1) // 2)
        kinds.append(Semidefinite(add(table[entries.ravel()], len(heads)), side))
    return sparse.vstack(blocks, format="csc"), Cones(kinds)


def _without_infinite_bounds(matrix: Any, b: Floats, dims: Any) -> tuple[Any, Floats]:
    """An inequality with an infinite bound becomes 0 ≤ 1, or 0 ≤ −1 if nothing can meet it."""
    is_infinite = np.isinf(b)
    is_infinite[: dims.zero] = is_infinite[dims.zero + dims.nonneg :] = False
    b = np.where(is_infinite, np.sign(b), b)
    if not (np.isfinite(matrix.data).all() and np.isfinite(b).all()):
        raise ValueError(
            "A constraint holds NaN, or an infinity that is not the bound of an inequality. "
            "Check the columns that it reads."
        )
    return sparse.diags_array(1.0 * ~is_infinite) @ matrix, b


def _offsets(matrix: Any, b: Floats, simplices: Integers) -> Floats:
    """For each row that covers a whole simplex, the number between its coefficients that is nearest to b.

    Since the simplex sums to one, that number may be taken from both. A feature such as a date then
    counts by how it varies, and its large common part hides no breach.
    """
    counts = np.diff(matrix.indptr)
    offsets = np.zeros(len(b))
    if len(rows := np.flatnonzero(counts)):
        starts = matrix.indptr[rows]
        simplex = simplices[matrix.indices]
        low = np.minimum.reduceat(matrix.data, starts)
        high = np.maximum.reduceat(matrix.data, starts)
        is_whole = np.maximum.reduceat(simplex, starts) == np.minimum.reduceat(simplex, starts)
        is_whole &= counts[rows] == np.bincount(simplices)[simplex[starts]]
        offsets[rows] = np.where(is_whole & (low < high), np.clip(b[rows], low, high), 0.0)
    return offsets


def canonical(variables: Sequence[Any], constraints: Sequence[Any], simplices: Integers) -> Canonical:
    """The conic form of constraints on x, the variables' entries. ``simplices`` numbers its parts that sum to one.

    Entries beyond the length of ``simplices`` belong to u.
    """
    constraints = [item.args[0] >= 0 if isinstance(item, cp.NonNeg) else item for item in constraints]
    scalars = [k for k, item in enumerate(constraints) if isinstance(item, _COMPARISONS) and item.size == 1]
    shift = cp.Variable(len(scalars) + 1)
    read = [variable for item in constraints if is_checkable(item) for variable in item.variables()]
    marked = list({variable.id: variable for variable in (*variables, *read, shift)}.values())
    marks = _marks(marked)
    data = _problem_data(marked, marks, constraints, scalars)
    matrix, b = _without_infinite_bounds(sparse.csr_array(data["A"]), data["b"], data["dims"])
    table, cones = _regrouped(
        sparse.hstack([matrix, sparse.csr_array(b[:, None])], format="csr"), data["dims"]
    )
    table.eliminate_zeros()
    mark_of = np.rint(data["c"]).astype(int)
    first_shift = marks[shift.id][0]
    # In the order of their marks come CVXPY's own variables, x, the user's extra variables, and the shifts.
    edges = np.searchsorted(np.sort(mark_of), [1, len(simplices) + 1, first_shift])
    unmarked, x, named, shifts = np.split(np.argsort(mark_of, kind="stable"), edges)
    extra = np.append(named, unmarked)
    column_of = np.full(first_shift + shift.size, -1)
    column_of[mark_of[np.append(x, extra)]] = np.arange(len(x) + len(extra))
    on_x = table[:, x].tocsr()
    b = table[:, [-1]].toarray().ravel()
    offsets = _offsets(on_x, b, simplices)
    on_x.data -= np.repeat(offsets, np.diff(on_x.indptr))
    matrix = sparse.hstack([on_x, table[:, extra]], format="csr")
    matrix.eliminate_zeros()
    # In "bound <= expression", raising the bound tightens the constraint.
    sides = [constraints[index].args for index in scalars]
    signs = [1.0 if left.is_constant() and not right.is_constant() else -1.0 for left, right in sides]
    columns = {key: column_of[own] for key, own in marks.items()}
    return Canonical(matrix, b - offsets, cones, scalars, table[:, shifts[:-1]] * np.array(signs), columns)
