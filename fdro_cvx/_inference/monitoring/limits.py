"""What each kind of context set allows of a view's cells, rebuilt from the fit's description of the set.

With q the live shares and p the fit's, a *witness* is a pair of vectors (a, b) for which  q·a − p·b ≤ radius
holds throughout the set. The witnesses are chosen where the samples differ. That does no harm, since each is then
judged at the least favourable q and p within confidence regions, which hold for all witnesses at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import boxcox, chdtri

from ..._core.arrays import Batch, Floats
from ..._core.descriptions import Description
from ..._dual.cressie_read import solve_cressie_read

# The observed ratio is the best witness only without noise, so it is also tried when drawn toward one.
_EXPONENTS = np.array([1.0, 0.8, 0.6, 0.45, 0.3, 0.15, 0.05])[:, None, None]
# A witness of a bound on the ratio is the set of cells that pass the bound by one of these factors.
_MARGINS = np.array([1.0, 1.15, 1.4, 2.0, 4.0])[:, None, None]
_LARGEST_EXPONENT = 25.0


@dataclass(frozen=True, eq=False)
class Sample:
    """The ``share`` of each cell as (period, cell), which is as exact as ``size`` independent draws (period, 1).

    ``error`` (period, 1) is the chance with which the true shares may lie outside the confidence region.
    """

    share: Floats
    size: Floats
    error: Floats

    def least_mean(self, values: Floats) -> Floats:
        """The least mean of values (witness, period, cell) over the shares that a likelihood ratio test accepts."""
        radius = chdtri(self.share.shape[1] - 1, self.error) / (2 * self.size)
        # An empty cell can be filled within the region, but the solver moves mass only to atoms that have some.
        mass = np.broadcast_to(self.share + 1e-9 / self.size, values.shape)
        radii = np.broadcast_to(radius[:, 0], values.shape[:2]).ravel()
        solution = solve_cressie_read(Batch.dense(values, mass), radii, 0.0, False)
        return solution.value.reshape(values.shape[:2])


def _smoothed(live: Sample, fit: Sample) -> tuple[Floats, Floats]:
    """Both samples' shares with half a draw from the other, so that their ratio is finite and positive."""
    q, p = live.share + 1e-15, fit.share + 1e-15
    return q + (p - q) / (2 * live.size + 1), p + (q - p) / (2 * fit.size + 1)


class Limit:
    """One member of a context set, as a limit of ``radius`` on a measure of how two distributions differ."""

    radius = 0.0

    def _witnesses(self, ratio: Floats) -> tuple[Floats, Floats]:
        """The vectors a and b as (witness, period, cell), from an estimate of q / p."""
        raise NotImplementedError

    def lower_bound(self, live: Sample, fit: Sample) -> Floats:
        """The measure that each period is sure to have."""
        q, p = _smoothed(live, fit)
        a, b = self._witnesses(q / p)
        return np.maximum((live.least_mean(a) + fit.least_mean(-b)).max(axis=0), 0.0)

    def is_broken(self, live: Sample, fit: Sample) -> Any:
        """Whether each period is sure to lie beyond the limit."""
        return self.lower_bound(live, fit) > self.radius + 1e-9


class Divergence(Limit):
    """The limit of a ball, whose measure is called ``name``."""

    name: str

    def estimate(self, live: Sample, fit: Sample) -> Floats:
        """Each period's measure, once the shares are drawn together by as much as noise alone would part them."""
        q, p = _smoothed(live, fit)
        pooled = (live.size * q + fit.size * p) / (live.size + fit.size)
        distance = ((q - p) ** 2 / pooled).sum(axis=1, keepdims=True)
        cells = (live.share + fit.share > 0).sum(axis=1, keepdims=True)
        noise = (cells - 1) * (1 / live.size + 1 / fit.size)
        q = p + (q - p) * np.sqrt(np.maximum(1 - noise / np.maximum(distance, 1e-300), 0.0))
        a, b = self._witnesses(q / p)
        return np.maximum((q * a[0] - p * b[0]).sum(axis=1), 0.0)


@dataclass(frozen=True)
class CressieRead(Divergence):
    """``unit`` times Σ p φ(q / p), for the φ of this ``power``. For any t, a = φ′(t) and b = φ*(a) are a witness."""

    radius: float
    power: float = 1.0
    unit: float = 1.0
    name: str = "KL divergence"

    def _witnesses(self, ratio: Floats) -> tuple[Floats, Floats]:
        most = _LARGEST_EXPONENT / max(abs(self.power), abs(self.power - 1))
        t = np.exp(np.clip(np.log(ratio), -most, most) * _EXPONENTS)
        return self.unit * boxcox(t, self.power - 1), self.unit * boxcox(t, self.power)


@dataclass(frozen=True)
class TotalVariation(Divergence):
    """The most by which the share of any set of cells has grown."""

    radius: float
    name: str = "total variation distance"

    def _witnesses(self, ratio: Floats) -> tuple[Floats, Floats]:
        grown = (ratio > _MARGINS).astype(float)
        return grown, grown


@dataclass(frozen=True)
class Ratio(Limit):
    """No set of cells has more than ``bound`` times its share or, if ``side`` is −1, less."""

    bound: float
    side: float

    def _witnesses(self, ratio: Floats) -> tuple[Floats, Floats]:
        beyond = np.where((ratio / self.bound) ** self.side > _MARGINS, self.side, 0.0)
        return beyond, self.bound * beyond


def limits_of(member: Description) -> list[Limit] | None:
    """The limits of a ball or a `RatioBound`. None if it is neither, or if its description does not rebuild it."""
    given = member.arguments
    if member.kind == "RatioBound" and None not in (given.get("lower"), given.get("upper")):
        sides = ((given["lower"], -1.0), (given["upper"], 1.0))
        return [Ratio(bound, side) for bound, side in sides if 0 < bound < np.inf]
    if not isinstance(radius := given.get("radius"), int | float):
        return None
    if member.kind == "CressieReadBall":
        return [
            CressieRead(radius, given["power"], name=f"Cressie-Read divergence of power {given['power']:g}")
        ]
    balls: dict[str, list[Limit]] = {
        "KLBall": [CressieRead(radius)],
        "ChiSquareBall": [CressieRead(radius, 2.0, 2.0, "χ² divergence")],
        "TotalVariationBall": [TotalVariation(radius)],
    }
    return balls.get(member.kind)
