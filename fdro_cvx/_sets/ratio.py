"""Bounds on how much any atom may grow or shrink."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.checks import number
from .._core.errors import EmptySetError
from .._core.solution import Solution
from .._primal.region import Neighbourhood, Region, relative
from .base import UncertaintySet
from .influence import Anchors, Influence
from .support import Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision


@dataclass(frozen=True, kw_only=True)
class RatioBound(UncertaintySet):
    """The distributions p with lower ≤ p / p0 ≤ upper on every atom.

    Parameters
    ----------
    lower, upper
        ``upper=2`` says that no group more than doubles. Alone, ``upper=1/a`` gives the mean of the
        worst share ``a`` of outcomes, which is CVaR.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.worst_case([0, 1, 2, 3], fd.RatioBound(upper=2)).value.item()
    0.5
    """

    lower: float = 0.0
    upper: float = math.inf

    _meaning = "each share may grow or shrink only by a bounded factor"
    _keeps_support = _can_pool = True

    def __post_init__(self) -> None:
        for name in ("lower", "upper"):
            object.__setattr__(self, name, number(getattr(self, name), name, least=0, infinite=True))
        if not self.lower <= 1 <= self.upper:
            raise EmptySetError(
                f"{self!r} is empty: p and p0 both sum to one, so it needs lower <= 1 <= upper."
            )

    @property
    def _influence(self) -> Influence:  # type: ignore[override]
        return _RatioInfluence(self.lower, self.upper)

    def _region(self, supports: Supports, radius: None) -> Region:
        return _RatioRegion(supports.batch, self.lower, self.upper)

    def _dual(self, supports: Supports, radius: None, distribution: bool) -> Solution:
        from .._dual.ordered import solve_ratio

        return solve_ratio(supports.batch, self.lower, self.upper)


@dataclass(frozen=True)
class _RatioInfluence(Influence):
    """Values below the pivot have the ratio ``upper``, and those above it ``lower``."""

    lower: float
    upper: float

    needs_distribution = True

    def anchors(self, solution: Solution, radius: None, lowest: Floats, batch: Batch | None) -> Anchors:
        assert batch is not None
        assert solution.probability is not None
        is_raised = solution.probability > (self.lower + 1e-9) * batch.nominal
        pivot = np.maximum(batch.max(np.where(is_raised, batch.values, -np.inf)), lowest)
        saturated = (pivot == lowest) & (self.lower == 0)
        return super().anchors(solution, radius, lowest, batch)._replace(pivot=pivot, saturated=saturated)

    def integrand(self, values: Floats, at: Anchors) -> Floats:
        excess = values - at.pivot
        return np.where(excess < 0, self.upper if np.isfinite(self.upper) else 0.0, self.lower) * excess

    def informative_share(self, radius: None) -> Floats:
        return np.array([1 / (1 + (self.upper - 1) * (1 - self.lower)) if self.lower < 1 else 1.0])


class _RatioRegion(Neighbourhood):
    _keeps_support = True

    def __init__(self, batch: Batch, lower: float, upper: float) -> None:
        super().__init__(batch)
        self.least = lower * batch.nominal
        self.most = np.minimum(min(upper, 1e300) * batch.nominal, 1.0)

    def write(self, p: Any) -> list[Any]:
        return [p >= self.least, p <= self.most]

    def ceiling(self) -> Floats:
        return self.most

    def pose(self, decision: Decision) -> list[Any]:
        least, most = (limit[decision.free] / decision.scale for limit in (self.least, self.most))
        # A limit far above the variable's scale is divided down, so that it does not swamp the other rows.
        return [decision.x >= least, decision.x / np.maximum(most, 1) <= np.minimum(most, 1)]

    def repair(self, probability: Floats) -> Floats:
        """Clip to the limits, and let the atoms that have room make up the total."""
        batch = self.batch
        clipped = np.clip(probability, self.least, self.most)
        lacking = 1 - batch.sum(clipped)
        room = np.where(
            batch.repeat(lacking > 0), np.minimum(self.most - clipped, clipped), clipped - self.least
        )
        share = np.sign(lacking) * relative(np.abs(lacking), batch.sum(room))
        return batch.normalised(clipped + batch.repeat(share) * room)

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        excess = np.abs(probability - (clipped := np.clip(probability, self.least, self.most)))
        return self.batch.max(relative(excess, probability + clipped)), self.batch.sum(excess)

    def floor(self, values: Floats) -> Floats:
        """η + Σ min(least (v − η), most (v − η)). Any η gives a bound, and the best is where the mass runs out."""
        batch = self.batch
        order = self.batch.ascending(values)
        filled = batch.running_sum((self.most - self.least)[order]) + batch.repeat(batch.sum(self.least))
        level = np.minimum(batch.min(np.where(filled >= 1, values[order], np.inf)), batch.max(values))
        excess = values - batch.repeat(level)
        return level + batch.sum(np.where(excess < 0, self.most, self.least) * excess)
