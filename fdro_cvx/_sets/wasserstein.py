"""The Wasserstein ball."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.arrays import Batch, Floats, Integers, totals
from .._core.solution import Solution
from .._primal.region import BallRegion, NewVariable, Region, relative
from .ball import BuiltInBall
from .base import function_name
from .support import Support, Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision

_FEWER_ATOMS = "Bin the columns or round the values so that there are fewer atoms, or use another ball."


def _checked_cost(cost: Any) -> Floats:
    try:
        matrix = np.array(cost, dtype=float, order="C")
    except (TypeError, ValueError):
        raise TypeError(
            "cost must be a square matrix of numbers, or a function of the support that returns one, such as "
            "lambda s: abs(s['age'][:, None] - s['age'])."
        ) from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"cost must be a square matrix over the atoms, but its shape is {matrix.shape}.")
    if not (matrix >= 0).all() or matrix.diagonal().any():
        raise ValueError(
            "cost must be 0 on its diagonal and never negative or NaN. Use inf to forbid a move."
        )
    matrix.flags.writeable = False
    return matrix


def _labelled_or_plain(cost: Any) -> pd.DataFrame | Floats:
    """A frame whose labels are only positions says no more than an array."""
    cost = cost.to_pandas() if isinstance(cost, xr.DataArray) and cost.ndim == 2 else cost
    if not isinstance(cost, pd.DataFrame) or all(isinstance(axis, pd.RangeIndex) for axis in cost.axes):
        return _checked_cost(cost)
    if set(cost.index) != set(cost.columns) or not cost.index.is_unique:
        raise ValueError("A labelled cost needs the same labels, once each, on its rows and columns.")
    return pd.DataFrame(_checked_cost(cost.loc[:, cost.index]), cost.index, cost.index)


@dataclass(frozen=True, eq=False, repr=False)
class WassersteinBall(BuiltInBall):
    """The distributions to which p0 can be transported at a mean cost of at most ``radius``.

    Parameters
    ----------
    radius
        In the units of the cost. A number, a list or a ``DataArray``, as for :class:`KLBall`.
    cost
        The cost of moving mass from the row's atom to the column's: a matrix, or a function
        ``cost(support)`` that returns one. A frame is matched by label to the column that its
        index is named after, or else covers. An infinite entry forbids the move. The default is
        the distance between the values; a context set has no default.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.worst_case([0, 1, 2, 3], fd.WassersteinBall(0.5)).value.item()
    1.0
    """

    radius: Any
    cost: Any = field(default=None, kw_only=True)

    _meaning = "shares move only as far as a total cost of moving allows"
    _is_pairwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cost is not None and not callable(self.cost):
            object.__setattr__(self, "cost", _labelled_or_plain(self.cost))

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, WassersteinBall) and super().__eq__(other)):
            return False
        if isinstance(self.cost, pd.DataFrame):
            return self.cost.equals(other.cost)
        return type(self.cost) is type(other.cost) and np.array_equal(self.cost, other.cost)

    __hash__ = BuiltInBall.__hash__

    @property
    def _moves_to_extremes(self) -> bool:  # type: ignore[override]
        return self.cost is None

    def _arguments(self) -> str:
        if self.cost is None:
            return super()._arguments()
        cost = function_name(self.cost) if callable(self.cost) else f"<matrix over {len(self.cost)} atoms>"
        return f"{super()._arguments()}, cost={cost}"

    def _matrix(self, supports: Supports, cell: int) -> Floats:
        support = Support(supports, cell)
        atoms = supports.batch.span(cell)
        if self.cost is None:
            return np.abs(support.value[:, None] - support.value)
        matrix = _labelled_or_plain(self.cost(support)) if callable(self.cost) else self.cost
        if isinstance(matrix, pd.DataFrame):
            places = supports.match(matrix.index, cell, "cost")
            return matrix.to_numpy()[np.ix_(places, places)]
        if len(matrix) == len(support):
            return matrix
        if callable(self.cost) or len(matrix) != supports.length:
            raise ValueError(
                f"cost is over {len(matrix)} atoms, but there are {len(support)}{supports.where(cell)}. "
                "Give a function of the support, such as lambda s: abs(s['age'][:, None] - s['age'])."
            )
        return matrix[np.ix_(supports.atom_places[atoms], supports.atom_places[atoms])]

    def _check(self, supports: Supports, limit: int, what: str) -> None:
        if self.cost is None and supports.of_contexts:
            raise ValueError(
                "A WassersteinBall over contexts or scenarios needs cost=, since they have no natural distance. "
                "Write, for example, cost=lambda s: abs(s['age'][:, None] - s['age'])."
            )
        limits.refuse_above(limit, int(supports.batch.sizes.max()), what, _FEWER_ATOMS)

    def _region(self, supports: Supports, radius: Floats) -> Region:
        self._check(supports, limits.TRANSPORT_PRIMAL_ATOMS, "atoms in the primal of a WassersteinBall")
        matrices = [self._matrix(supports, cell) for cell in range(len(supports.batch))]
        return _TransportRegion(supports.batch, radius, matrices)

    def _dual_region(self, supports: Supports, radius: Floats) -> Region:
        if self.cost is None and not supports.of_contexts:
            return _LineRegion(supports.batch, radius, largest=1e300)
        return self._region(supports, radius)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.transport import solve_on_line, solve_transport

        if self.cost is None and not supports.of_contexts:
            return solve_on_line(supports.batch, radius)
        self._check(supports, limits.TRANSPORT_ATOMS, "atoms in the cost matrix of a WassersteinBall")
        return solve_transport(supports.batch, radius, lambda cell: self._matrix(supports, cell))


class _LineRegion(BallRegion):
    """The ball alone, with the distance between the values as its cost. It needs no plan, and only checks."""

    def _gaps(self) -> tuple[Integers, Floats]:
        """The atoms in order, and the distance from each to the next of its cell."""
        order = self.batch.ascending(self.batch.values)
        gaps = np.append(np.diff(self.batch.values[order]), 0.0)
        gaps[self.batch.offsets[1:] - 1] = 0.0
        return order, gaps

    def distance(self, probability: Floats) -> Floats:
        """The area between the two distribution functions."""
        order, gaps = self._gaps()
        return self.batch.sum(
            gaps * np.abs(self.batch.running_sum((probability - self.batch.nominal)[order]))
        )

    def terms(self) -> Floats:
        return self.batch.max(self.batch.values) - self.batch.min(self.batch.values)

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """For values that rise in step with the batch's, each atom stays or moves to the lowest."""
        batch = self.batch
        travel = batch.values - batch.repeat(batch.min(batch.values))
        with np.errstate(over="ignore"):
            return batch.mean(
                np.minimum(values, batch.repeat(batch.min(values)) + batch.repeat(multiplier) * travel)
            )


class _TransportRegion(BallRegion):
    """A *plan* has one entry for each allowed move: the mass that goes from its source to its target."""

    def __init__(self, batch: Batch, radius: Floats, matrices: list[Floats]) -> None:
        moves = []
        for cell, matrix in enumerate(matrices):
            source, target = np.nonzero(np.isfinite(matrix) & (batch.nominal[batch.span(cell), None] > 0))
            moves.append((source + batch.offsets[cell], target + batch.offsets[cell], matrix[source, target]))
        self.source, self.target, self.cost = map(np.concatenate, zip(*moves, strict=True))
        super().__init__(batch, radius, largest=np.array([2 * cost.max() or 1.0 for _, _, cost in moves]))
        self.cell = batch.cell[self.source]
        self.mass = batch.nominal[self.source]
        self.sources, self.starts, self.of_source = np.unique(
            self.source, return_index=True, return_inverse=True
        )
        self.staying = self.mass * (self.source == self.target)
        self._plan: Floats | None = None

    def _room(self) -> Floats:
        """The most mass that each move can carry. A dear move carries next to none, and is scaled by that."""
        return self.mass * np.where(
            self.cost > 0, relative(self.radius[self.cell], self.mass * self.cost), 1.0
        )

    def ceiling(self) -> Floats:
        return np.minimum(self._arrivals(self._room()), 1.0)

    def _transport(self, p: Any, room: Floats, factor: Floats, unit: Floats) -> tuple[Any, list[Any]]:
        """The cost of each cell times ``unit``, and that the plan turns p0 into p, in rows times ``factor``."""
        import cvxpy as cp
        from scipy import sparse

        moves = np.flatnonzero(room)
        self._variable = cp.Variable(len(moves), name="transport")
        self._scale = sparse.csr_array((room[moves], (moves, np.arange(len(moves)))), (len(room), len(moves)))
        self._plan = None

        def summed(weights: Floats, into: Integers, size: int) -> Any:
            return ((self._summing(into, size) * weights) @ self._scale) @ self._variable

        return summed(self.cost * unit[self.cell], self.cell, len(self.batch)), [
            self._variable >= 0,
            summed(1 / np.maximum(self.mass, 1e-300), self.of_source, len(self.sources)) == 1,
            summed(factor[self.target], self.target, len(factor)) == cp.multiply(factor, p),
        ]

    def write(self, p: Any) -> list[Any]:
        cost, constraints = self._transport(p, self.mass, np.ones(p.size), np.ones(1))
        return [cost <= self.radius[0], *constraints]

    def write_lagrangian(self, values: Any, multiplier: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        """Σ p0ᵢ sᵢ, with sᵢ ≤ vⱼ + α cᵢⱼ for every allowed move."""
        best = variable("best_move", len(self.sources))
        charged = values[self.target] + multiplier * self.cost
        return self.batch.nominal[self.sources] @ best, [best[self.of_source] <= charged]

    def _summing(self, into: Integers, size: int) -> Any:
        """The sparse matrix that sums a plan by the source, the target or the cell of each move."""
        from scipy import sparse

        return sparse.csr_array((np.ones(len(into)), (into, np.arange(len(into)))), shape=(size, len(into)))

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        import cvxpy as cp

        batch = self.batch
        plan = cp.Variable(len(self.cost), name="reward_transport", nonneg=True)
        return [
            self._summing(self.source, mass.size) @ plan == cp.multiply(batch.nominal, share[batch.cell]),
            self._summing(self.target, mass.size) @ plan == mass,
            (self._summing(self.cell, len(batch)) * self.cost) @ plan <= cp.multiply(self.radius, share),
        ]

    def least_distance(self, probability: Floats) -> Floats:
        """The cost of each cell's cheapest plan, by a linear program. It is infinite if no plan is allowed."""
        from scipy import sparse
        from scipy.optimize import linprog

        batch = self.batch
        distance = np.empty(len(batch))
        edges = np.searchsorted(self.cell, np.arange(len(batch) + 1))
        tight = {
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
            "presolve": False,
        }
        for cell, size in enumerate(batch.sizes):
            atoms = batch.span(cell)
            moves = slice(edges[cell], edges[cell + 1])
            ends = [self._summing(end[moves] - atoms.start, size) for end in (self.source, self.target)]
            masses = np.append(batch.nominal[atoms], probability[atoms])
            cost = self.cost[moves]
            unit = np.median(cost[cost > 0]) if cost.any() else 1.0
            found = linprog(cost / unit, A_eq=sparse.vstack(ends), b_eq=masses, options=tight)
            distance[cell] = unit * found.fun if found.success else np.inf if found.status == 2 else np.nan
        return distance

    def mass_outside(self, probability: Floats) -> Floats:
        """To bisect would take a linear program at every step."""
        return Region.mass_outside(self, probability)

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        room = self._room()
        scale = decision.on_all_atoms(decision.scale)
        dearest = np.zeros(len(self.batch))
        np.maximum.at(dearest, self.cell, room * self.cost)
        unit = 1 / np.where(dearest > 0, dearest, 1.0)
        cost, constraints = self._transport(decision.p, room, 1 / np.where(scale > 0, scale, 1.0), unit)
        return cost, unit, constraints

    def _arrivals(self, plan: Floats) -> Floats:
        return totals(self.target, plan, len(self.batch.values))

    def _spent(self, plan: Floats) -> Floats:
        return totals(self.cell, plan * self.cost)

    def _departures(self, plan: Floats) -> Floats:
        """For each move, all that its source sends."""
        return np.add.reduceat(plan, self.starts)[self.of_source]

    def _balanced(self, plan: Floats) -> Floats:
        """The plan with every source sending exactly its nominal mass."""
        sent = self._departures(plan)
        return np.where(sent > 0, self.mass * (plan / np.where(sent > 0, sent, 1.0)), self.staying)

    def _plan_for(self, probability: Floats) -> Floats:
        """The last plan, cut back as far as ``probability`` is toward the nominal, and scaled to arrive at it."""
        batch = self.batch
        plan = (
            self._balanced(self._scale @ np.abs(self._variable.value)) if self._plan is None else self._plan
        )
        planned = self._arrivals(plan) - batch.nominal
        share = relative(batch.sum((probability - batch.nominal) * planned), batch.sum(planned**2))[self.cell]
        plan = share * plan + (1 - share) * self.staying
        arrivals = self._arrivals(plan)[self.target]
        return probability[self.target] * (plan / np.where(arrivals > 0, arrivals, 1.0))

    def adopt(self, values: Floats, probability: Floats, multiplier: Floats | None) -> Floats:
        """A fast dual keeps no plan, so mix the cheapest and the dearest of those that are best at its multiplier."""
        super().adopt(values, probability, multiplier)
        charged, best = self._best_moves(values, np.minimum(self.multiplier, 1e100))
        is_best = charged <= best[self.of_source] + 1e-10
        plans = []
        for cost in (np.where(is_best, self.cost, np.inf), np.where(is_best, -self.cost, np.inf)):
            plans.append(
                self._balanced(1.0 * (cost == np.minimum.reduceat(cost, self.starts)[self.of_source]))
            )
        cheap, dear = map(self._spent, plans)
        share = relative(self.radius - cheap, dear - cheap)[self.cell]
        self._plan = (1 - share) * plans[0] + share * plans[1]
        return self._arrivals(self._plan)

    def distance(self, probability: Floats) -> Floats:
        return self._spent(self._plan_for(probability))

    def terms(self) -> Floats:
        return self.radius

    def repair(self, probability: Floats) -> Floats:
        plan = self._balanced(self._plan_for(probability))
        held_back = plan * (self.cost > 0) * (1 - relative(self.radius, self._spent(plan)))[self.cell]
        self._plan = plan - held_back + (self.source == self.target) * self._departures(held_back)
        return self._arrivals(self._plan)

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        violation, cost = super().breach(probability)
        sent = self._departures(self._plan_for(probability))
        unsent = np.abs(sent - self.mass)[self.starts]
        mass = self.mass[self.starts]
        np.maximum.at(violation, self.batch.cell[self.sources], relative(unsent, mass))
        return violation, cost + totals(self.batch.cell[self.sources], unsent)

    def _best_moves(self, values: Floats, multiplier: Floats) -> tuple[Floats, Floats]:
        """vⱼ + α cᵢⱼ for every move, and its least for every source."""
        with np.errstate(over="ignore"):
            charged = values[self.target] + multiplier[self.cell] * self.cost
        return charged, np.minimum.reduceat(charged, self.starts)

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """Σᵢ p0ᵢ minⱼ (vⱼ + α cᵢⱼ)."""
        best = self._best_moves(values, multiplier)[1]
        return totals(self.batch.cell[self.sources], self.batch.nominal[self.sources] * best)
