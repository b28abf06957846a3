"""The Kullback-Leibler ball."""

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


class KLBall(Ball):
    """The distributions p with KL(p ‖ p0) = Σ p log(p / p0) ≤ radius.

    Parameters
    ----------
    radius
        In nats. A list adds a dimension to the result. A ``DataArray`` over dimensions of the
        data, such as ``action``, gives each cell its own radius.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.worst_case([0, 1, 2, 3, 4], fd.KLBall([0, 0.1, 2])).value.values.round(4)
    array([2.    , 1.3745, 0.    ])
    """

    _keeps_support = _can_pool = True

    def _region(self, supports: Supports, radius: Floats) -> Region:
        return _KLRegion(supports.batch, radius)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.kl import solve_kl

        return solve_kl(supports.batch, radius, distribution)


class _KLRegion(BallRegion):
    _keeps_support, rank = True, 0

    def __init__(self, batch: Batch, radius: Floats) -> None:
        super().__init__(batch, radius, largest=1 - np.log(smallest_mass(batch)))

    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        held = self.batch.nominal > 0
        return [cp.sum(cp.rel_entr(p if held.all() else p[held], self.batch.nominal[held])) <= self.radius[0]]

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        import cvxpy as cp

        x, reference = decision.x, decision.nominal / decision.scale
        if decision.entropy_form:
            return decision.weighted(-cp.entr(x) - cp.multiply(np.log(reference), x)), decision.unit, []
        return decision.weighted(cp.rel_entr(x, reference)), decision.unit, []

    def distance(self, probability: Floats) -> Floats:
        # The terms p log(p / p0) − p + p0 are never negative, so a tiny divergence does not cancel.
        nominal = np.maximum(self.batch.nominal, 1e-300)
        change = probability - self.batch.nominal
        return self.batch.sum(probability * np.log1p(np.maximum(change / nominal, 1e-16 - 1)) - change)

    def reach(self, probability: Floats) -> Floats:
        batch, sure = self.batch, super().reach(probability)

        def inside(share: Floats) -> Any:
            return (
                self.distance(batch.nominal + batch.spread(share) * (probability - batch.nominal))
                <= self.radius
            )

        return sure if sure.min() > 1 - 1e-9 else bisect(inside, sure, np.ones(len(batch)), steps=30)

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """−α log Σ p0 exp(−v/α), as in Eq. 5."""
        batch, low = self.batch, self.lowest(values)
        exponent = np.minimum(batch.spread(low) - values, 0) / batch.spread(multiplier)
        excess = batch.mean(np.expm1(exponent))
        logarithm = np.where(
            excess > -0.5, np.log1p(np.maximum(excess, -0.5)), np.log(batch.mean(np.exp(exponent)))
        )
        return low - multiplier * logarithm
