"""The total-variation ball."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Floats
from .._core.solution import Solution
from .._primal.region import BallRegion, NewVariable, Region
from .ball import BuiltInBall
from .support import Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision


@dataclass(frozen=True, eq=False, repr=False)
class TotalVariationBall(BuiltInBall):
    """The distributions p with ``½ Σ |p − p0| ≤ radius``: that share of the mass may go to any atom.

    Parameters
    ----------
    radius
        A number, a list or a ``DataArray``, as for :class:`KLBall`.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.worst_case([0, 1, 2, 3], fd.TotalVariationBall(0.25)).probability.values
    array([0.5 , 0.25, 0.25, 0.  ])
    """

    radius: Any

    _meaning = "the radius is the largest part of the whole that may be replaced"
    _moves_to_extremes = True

    def _region(self, supports: Supports, radius: Floats) -> Region:
        return _TotalVariationRegion(supports.batch, radius, largest=2.0)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        from .._dual.ordered import solve_total_variation

        return solve_total_variation(supports.batch, radius)


class _TotalVariationRegion(BallRegion):
    def write(self, p: Any) -> list[Any]:
        import cvxpy as cp

        return [cp.norm1(p - self.batch.nominal) / 2 <= self.radius[0]]

    def write_lagrangian(self, values: Any, multiplier: Any, variable: NewVariable) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return self.batch.nominal @ cp.minimum(values, cp.min(values) + multiplier), []

    def write_terms(self, p: Any, nominal: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return cp.abs(p - nominal) / 2, []

    def measure(self, decision: Decision) -> tuple[Any, Floats, list[Any]]:
        import cvxpy as cp

        return (
            decision.weighted(cp.abs(decision.x - decision.nominal / decision.scale)),
            2 * decision.unit,
            [],
        )

    def distance(self, probability: Floats) -> Floats:
        return self.batch.sum(np.abs(probability - self.batch.nominal)) / 2

    def terms(self) -> Floats:
        return np.ones(len(self.batch))

    def ceiling(self) -> Floats:
        return np.minimum(self.batch.nominal + self.batch.repeat(self.radius), 1.0)

    def lagrangian(self, values: Floats, multiplier: Floats) -> Floats:
        """Σ p0 min(v, smallest v + α): each atom stays, or pays α to move to the lowest."""
        return self.batch.mean(np.minimum(values, self.batch.repeat(self.lowest(values) + multiplier)))
