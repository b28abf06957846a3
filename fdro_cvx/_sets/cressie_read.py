"""The Cressie-Read family of balls, which holds KL, reverse KL, Hellinger and chi-square."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.checks import number
from .._core.solution import Solution
from .._primal.cressie_read import NEARLY_ZERO, CressieReadRegion
from .._primal.region import Region
from .ball import BuiltInBall
from .influence import Anchors, BallInfluence, Influence
from .kl import KLBall
from .support import Supports

# Past this size, a power is a ratio bound in all but name, and the powers of ratios leave the range of floats.
_LARGEST_POWER = 1e6


@dataclass(frozen=True)
class _CressieReadInfluence(BallInfluence):
    power: float

    def anchors(self, solution: Solution, radius: Any, lowest: Floats, batch: Batch | None) -> Anchors:
        """The pivot, at which the ratio p / p0 is one, lies k α δ above the worst-case value."""
        at = super().anchors(solution, radius, lowest, batch)
        return at._replace(pivot=solution.value + self.power * (at.pivot - solution.value))

    @np.errstate(all="ignore")
    def binding_integrand(self, values: Floats, at: Anchors) -> Floats:
        """α (1 − t^k) / k, where t = (1 + (k − 1) (pivot − v) / α)^(1 / (k − 1)) is the ratio p / p0.

        Far below all atoms it would grow too fast, so there it goes on straight, as a KL ball's does.
        """
        k = self.power if abs(self.power) > NEARLY_ZERO else NEARLY_ZERO
        c = k - 1
        exponent = (at.pivot - values) / at.multiplier
        at_lowest = (at.pivot - at.lowest) / at.multiplier
        capped = np.minimum(exponent, at_lowest + (1 + c * at_lowest if c > 0 else 0))
        log_ratio = np.log1p(np.maximum(c * capped, -1 if c > 0 else 1e-16 - 1)) / c
        beyond = np.where(exponent > capped, np.exp(log_ratio) * (exponent - capped), 0.0)
        return -at.multiplier * (np.expm1(k * log_ratio) / k + beyond)

    def informative_share(self, radius: Floats) -> Floats:
        """With m = 1 + k (k − 1) δ, this is m^(−1 / (k − 1)) from the power 2 on: the least that the ball allows.

        Between the powers 1 and 2 it is m^(−2 / (k (k − 1))), which meets the KL ball's share at one end.
        """
        k = self.power
        return np.exp(-np.log1p(k * (k - 1) * radius) / (k - 1) * max(2 / k, 1))


@dataclass(frozen=True, eq=False, repr=False)
class CressieReadBall(BuiltInBall):
    """The distributions p with Σ p0 φ(p / p0) ≤ radius, where φ(t) = (t^k − k t + k − 1) / (k (k − 1)).

    Atoms with no nominal mass stay without. The lower the power, the more mass a rare atom can gain.
    Below 1, the value hangs on the worst possible outcome however rare it is, so a reward set gets no interval.

    Parameters
    ----------
    radius
        A number, a list or a ``DataArray``, as for :class:`KLBall`.
    power
        The real number k. Power 1 is KL(p ‖ p0), 0 is KL(p0 ‖ p), ½ is 2 Σ (√p − √p0)², and 2 is half of χ².

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> round(fd.worst_case([0, 1], fd.CressieReadBall(0.02, power=2)).value.item(), 6)
    0.4
    >>> round(fd.worst_case([0, 1], fd.CressieReadBall(0.02, power=0)).value.item(), 6)
    0.400992
    """

    radius: Any
    power: float = field(kw_only=True)

    _keeps_support = _can_pool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "power", number(self.power, "power") + 0.0)
        if abs(self.power) > _LARGEST_POWER:
            raise ValueError(
                f"power must lie within ±{_LARGEST_POWER:,.0f}, not {self.power:g}. Its limits are a RatioBound."
            )

    def _arguments(self) -> str:
        return f"{super()._arguments()}, power={self.power!r}"

    @property
    def _as_cressie_read(self) -> tuple[float, float]:  # type: ignore[override]
        return self.power, 1.0

    @property
    def _is_tilt(self) -> bool:  # type: ignore[override]
        return self.power == 1

    @property
    def _influence(self) -> Influence | None:  # type: ignore[override]
        return KLBall._influence if self._is_tilt else _CressieReadInfluence(self.power)

    @property
    def _needs_worst_outcome(self) -> bool:  # type: ignore[override]
        return self.power < 1

    def _region(self, supports: Supports, radius: Floats) -> Region:
        if self._is_tilt:
            return KLBall(0)._region(supports, radius)
        return CressieReadRegion(supports.batch, radius, self.power)

    def _dual(self, supports: Supports, radius: Floats, distribution: bool) -> Solution:
        if self._is_tilt:
            return KLBall(0)._dual(supports, radius, distribution)
        from .._dual.cressie_read import solve_cressie_read

        return solve_cressie_read(supports.batch, radius, self.power, distribution)
