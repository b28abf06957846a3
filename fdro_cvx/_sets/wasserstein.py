"""The Wasserstein ball."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base import limits
from .._base.arrays import Batch, Floats, totals
from .._base.solution import Solution
from .._primal.region import BallRegion, Region
from .base import Ball, function_name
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
class WassersteinBall(Ball):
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

    cost: Any = field(default=None, kw_only=True)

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

    __hash__ = Ball.__hash__

    def _arguments(self) -> str:
        if self.cost is None:
            return super()._arguments()
        cost = function_name(self.cost) if callable(self.cost) else f"<matrix over {len(self.cost)} atoms>"
        return f"{super()._arguments()}, cost={cost}"

    def _matrix(self, supports: Supports, cell: int) -> Floats:
        support, atoms = Support(supports, cell), supports.batch.span(cell)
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
                "A WassersteinBall over contexts needs cost=, since contexts have no natural distance. "
                "Write, for example, cost=lambda s: abs(s['age'][:, None] - s['age'])."
            )
        limits.refuse_above(limit, int(supports.batch.sizes.max()), what, _FEWER_ATOMS)

    def _region(self, supports: Supports, radius: Floats) -> Region:
        self._check(supports, limits.TRANSPORT_PRIMAL_ATOMS, "atoms in the primal of a WassersteinBall")
        matrices = [self._matrix(supports, cell) for cell in range(len(supports.batch))]
        return _TransportRegion(supports.batch, radius, matrices)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.transport import solve_on_line, solve_transport

        if self.cost is None and not supports.of_contexts:
            return solve_on_line(supports.batch, radius)
        self._check(supports, limits.TRANSPORT_ATOMS, "atoms in the cost matrix of a WassersteinBall")
        return solve_transport(supports.batch, radius, lambda cell: self._matrix(supports, cell))


class _TransportRegion(BallRegion):
    """A plan has one entry for each allowed move: the share of its source that goes to its target."""

    def __init__(self, batch: Batch, radius: Floats, matrices: list[Floats]) -> None:
        moves = []
        for cell, matrix in enumerate(matrices):
            source, target = np.nonzero(np.isfinite(matrix) & (batch.nominal[batch.span(cell), None] > 0))
            moves.append((source + batch.offsets[cell], target + batch.offsets[cell], matrix[source, target]))
        self.source, self.target, self.cost = map(np.concatenate, zip(*moves, strict=True))
        self.dearest = np.array([cost.max() or 1.0 for _, _, cost in moves])
        super().__init__(batch, radius, largest=2 * self.dearest)
        self.sources, self.starts, self.of_source = np.unique(
            self.source, return_index=True, return_inverse=True
        )

    def _transport(self, p: Any, factor: Floats, unit: Floats) -> tuple[Any, list[Any]]:
        """The cost of each cell times ``unit``, and that the plan turns p0 into p, in rows times ``factor``."""
        import cvxpy as cp
        from scipy import sparse

        def summed(weights: Floats, into: Any, size: int) -> Any:
            return (
                sparse.csr_array((weights, (into, np.arange(len(into)))), shape=(size, len(into)))
                @ self._plan
            )

        self._plan = cp.Variable(len(self.cost), name="transport")
        mass, cell = self.batch.nominal[self.source], self.batch.cell[self.source]
        return summed(mass * self.cost * unit[cell], cell, len(self.batch)), [
            self._plan >= 0,
            summed(np.ones(len(mass)), self.of_source, len(self.sources)) == 1,
            summed(mass * factor[self.target], self.target, len(factor)) == cp.multiply(factor, p),
        ]

    def write(self, p: Any) -> list[Any]:
        cost, constraints = self._transport(p, np.ones(p.size), np.ones(1))
        return [cost <= self.radius[0], *constraints]

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        unit = self.batch.sizes / self.dearest
        cost, constraints = self._transport(decision.p, self.batch.spread(self.batch.sizes * 1.0), unit)
        return cost, unit, constraints

    def _moved(self) -> Floats:
        """The mass of each move, with every source sending exactly its nominal mass."""
        share = np.maximum(self._plan.value, 0)
        return self.batch.nominal[self.source] * share / np.add.reduceat(share, self.starts)[self.of_source]

    def _progress(self, probability: Floats) -> tuple[Floats, Floats]:
        """How much of the solver's plan ``probability`` carries out, and how much mass that leaves unexplained."""
        batch = self.batch
        planned = totals(self.target, self._moved(), len(probability)) - batch.nominal
        change = probability - batch.nominal
        share = np.clip(batch.sum(change * planned) / np.maximum(batch.sum(planned**2), 1e-300), 0, 1)
        return share, batch.sum(np.abs(change - batch.spread(share) * planned))

    def distance(self, probability: Floats) -> Floats:
        whole = totals(self.batch.cell[self.source], self._moved() * self.cost)
        return self._progress(probability)[0] * whole

    def reach(self, probability: Floats) -> Floats:
        # Free moves survive a radius of 0, so an excess at the level of rounding is left to ``violation``.
        return np.where(self.distance(probability) <= 1e-10 * self.dearest, 1.0, super().reach(probability))

    def violation(self, probability: Floats) -> Floats:
        return (
            self._progress(probability)[1]
            + np.maximum(self.distance(probability) - self.radius, 0) / self.dearest
        )

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """Σᵢ p0ᵢ minⱼ (vⱼ + α cᵢⱼ)."""
        batch = self.batch
        best = np.minimum.reduceat(
            values[self.target] + multiplier[batch.cell[self.source]] * self.cost, self.starts
        )
        return totals(batch.cell[self.sources], batch.nominal[self.sources] * best)
