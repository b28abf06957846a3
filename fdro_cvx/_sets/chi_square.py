"""The chi-square ball."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Batch, Floats
from .._base.solution import Solution
from .._primal.region import BallRegion, Region, bisect, smallest_mass
from .base import Ball
from .support import Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision


class ChiSquareBall(Ball):
    """The distributions p with Σ (p − p0)² / p0 ≤ radius.

    Until some atom's mass reaches zero, the worst case is mean − √(radius × variance).

    Parameters
    ----------
    radius
        A number, a list or a ``DataArray``, as for :class:`KLBall`.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> round(fd.worst_case([0, 1], fd.ChiSquareBall(0.04)).value.item(), 6)
    0.4
    """

    _keeps_support = _can_pool = True

    def _region(self, supports: Supports, radius: Floats) -> Region:
        return _ChiSquareRegion(supports.batch, radius)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.ordered import solve_chi_square

        return solve_chi_square(supports.batch, radius)


class _ChiSquareRegion(BallRegion):
    _keeps_support, rank = True, 1

    def __init__(self, batch: Batch, radius: Floats) -> None:
        super().__init__(batch, radius, largest=1 / smallest_mass(batch))

    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        held, nominal = self.batch.nominal > 0, self.batch.nominal
        return [cp.sum_squares((p[held] - nominal[held]) / np.sqrt(nominal[held])) <= self.radius[0]]

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        import cvxpy as cp

        unit = self.batch.sizes / np.where(self.radius > 0, self.radius, 1.0)
        factor = np.sqrt(self.batch.spread(unit)[decision.free] / decision.nominal)
        change = cp.multiply(factor * decision.scale, decision.x) - factor * decision.nominal
        return decision.sums(np.ones(len(factor)), cp.square(change)), unit, []

    def distance(self, probability: Floats) -> Floats:
        return self.batch.sum(
            (probability - self.batch.nominal) ** 2 / np.maximum(self.batch.nominal, 1e-300)
        )

    def reach(self, probability: Floats) -> Floats:
        return np.sqrt(super().reach(probability))

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """η + Σ p0 min over r ≥ 0 of [(v − η) r + α (r − 1)²], for the η at which the ratios r average 1."""
        batch, alpha = self.batch, self.batch.spread(np.maximum(multiplier, 1e-100))

        def change(level: Floats) -> Floats:
            return np.maximum((batch.spread(level) - values) / (2 * alpha), -1) * (batch.nominal > 0)

        level = bisect(lambda level: batch.mean(change(level)) <= 0, batch.min(values), batch.max(values))
        ratio = change(level)
        return level + batch.mean((values - batch.spread(level)) * (1 + ratio) + alpha * ratio**2)
