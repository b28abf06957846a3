"""Importance sampling, which assumes that nothing shifts, and POEM, which penalises its standard error."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._core.checks import flag, number
from .._core.pieces import Pieces, added, summed
from .._data.log import LogData
from .._data.store import Store, constant
from .._policies.layers import Policy
from ._method import BaselineObjective, Entries, Method, Sample, Weighted


@dataclass(frozen=True, kw_only=True)
class ImportanceSampling(Method):
    """V = mean(w r), with w = π(a|x) / π0(a|x): the paper's baseline-IS.

    Parameters
    ----------
    self_normalized
        Divide by mean(w). The plain estimate is unbiased, but its noise, and so the policy that it
        learns, depends on where the rewards' zero lies. The self-normalised one does not.

    Examples
    --------
    >>> from fdro_cvx import baselines
    >>> baselines.ImportanceSampling(self_normalized=True)
    ImportanceSampling(self_normalized=True)
    """

    self_normalized: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "self_normalized", flag(self.self_normalized, "self_normalized"))

    def _objective(self, sample: Sample) -> BaselineObjective:
        return _Ratio(sample) if self.self_normalized else _Mean(sample)

    def _store(self, log: LogData, learning: bool) -> Store:
        # One pass gives the tables from which any policy on the listed contexts is valued.
        return log.listed.store if learning else log.store


def _pair_sums(entries: Entries) -> list[Floats]:
    weight = entries.share / entries.propensity
    return [entries.by_pair(weight * entries.reward), entries.by_pair(weight)]


def _weighted_sums(weighted: Weighted) -> list[Any]:
    weight = weighted.entries.share * weighted.weights
    return [weight @ weighted.entries.reward, weight.sum()]


class _Mean(BaselineObjective):
    """The mean of the importance-weighted rewards, which is linear in the policy."""

    is_concave = True

    @cached_property
    def _tables(self) -> list[Floats]:
        """What each pair, if always taken, adds to the mean of the weighted rewards and to that of the weights."""
        return self.sample.total(_pair_sums)

    def _value(self, score: float, weight: float) -> float:
        return score

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        score, _ = self._tables
        return float(np.einsum("xa,xa->", policy, score)), score

    def variables(self, policy: Policy) -> dict[str, float]:
        value = self._value(*self.sample.weighted(policy).reduce(_weighted_sums, added))
        return dict.fromkeys(("value", "nominal_value"), self.layout.signed(value))


class _Ratio(_Mean):
    """The mean of the importance-weighted rewards, over the mean of the weights."""

    is_concave = False

    def _value(self, score: float, weight: float) -> float:
        return score / weight if weight > 1e-100 else float(self.sample.ends[0])

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        score, weight = self._tables
        total = float(np.einsum("xa,xa->", policy, weight))
        value = self._value(super().__call__(policy)[0], total)
        return value, (score - value * weight) / total if total > 1e-100 else self.scale * weight


@dataclass(frozen=True)
class POEM(Method):
    """V = r₀ + mean(z) − penalty √(var(z) / n), with z = (r − r₀) min(w, clip): the paper's baseline-POEM.

    This is the objective of Swaminathan and Joachims (2015). Rewards are measured from the log's
    worst one, r₀, since a policy could otherwise gain by avoiding the logged actions. The result's
    ``nominal_value`` is V without the penalty. Rows count as independent, whatever the ``cluster``.

    Parameters
    ----------
    penalty
        λ, in standard errors. To first order it is a KL ball of radius λ² / 2n on the n rows.
    clip
        The largest importance weight, at least 1. By default there is none.

    Examples
    --------
    >>> from fdro_cvx import baselines
    >>> baselines.POEM(2, clip=50)
    POEM(penalty=2.0, clip=50.0)
    """

    penalty: float
    _: KW_ONLY
    clip: float = math.inf

    def __post_init__(self) -> None:
        object.__setattr__(self, "penalty", number(self.penalty, "penalty", least=0))
        object.__setattr__(self, "clip", number(self.clip, "clip", least=1, infinite=True))

    def _objective(self, sample: Sample) -> BaselineObjective:
        return _Penalised(sample, self)


@dataclass(frozen=True, eq=False)
class _Clipped:
    """Some ``entries`` with their z, and the ``slope`` of each z in its pair's probability."""

    entries: Entries
    z: Floats
    slope: Floats


def _clipped(floor: float, clip: float, weighted: Weighted) -> _Clipped:
    entries = weighted.entries
    gain = entries.reward - floor
    slope = gain * (weighted.weights < clip) / entries.propensity
    return _Clipped(entries, gain * np.minimum(weighted.weights, clip), slope)


def _mean_z(clipped: _Clipped) -> Any:
    return clipped.entries.share @ clipped.z


def _residual_sums(mean: float, clipped: _Clipped) -> list[Any]:
    weighted_residual = clipped.entries.square * (clipped.z - mean)
    return [weighted_residual.sum(), weighted_residual @ (clipped.z - mean)]


def _gradient(mean: float, residual: float, price: float, clipped: _Clipped) -> list[Floats]:
    entries = clipped.entries
    slope = entries.share - price * (entries.square * (clipped.z - mean) - entries.share * residual)
    return [entries.by_pair(slope * clipped.slope)]


def _least_propensity(entries: Entries) -> Any:
    return entries.propensity.min()


class _Penalised(BaselineObjective):
    """The mean of the rewards under clipped weights, less a multiple of its standard error."""

    def __init__(self, sample: Sample, method: POEM) -> None:
        super().__init__(sample)
        self.penalty = method.penalty
        self.clip = method.clip
        self.floor = float(sample.ends[0])
        rows = sample.store.total_count
        self.bessel = rows / (rows - 1) if rows > 1 else 1.0
        self.is_concave = (
            self.clip == math.inf or self.clip * sample.entries.reduce(_least_propensity, np.min) > 1
        )

    def _terms(self, policy: Policy) -> tuple[Pieces[_Clipped], float, float, float]:
        """The entries' z, its mean, its standard error, and the sum of its residuals times their squared shares."""
        clipped = self.sample.weighted(policy).map(partial(_clipped, self.floor, self.clip))
        mean = float(clipped.reduce(_mean_z, summed))
        residual, squares = clipped.reduce(partial(_residual_sums, mean), added)
        return clipped, mean, math.sqrt(self.bessel * squares), residual

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        clipped, mean, error, residual = self._terms(constant(policy))
        price = self.bessel * self.penalty / error if error else 0.0
        (gradient,) = clipped.reduce(partial(_gradient, mean, residual, price), added)
        return self.floor + mean - self.penalty * error, gradient

    def variables(self, policy: Policy) -> dict[str, float]:
        _, mean, error, _ = self._terms(policy)
        nominal = self.floor + mean
        signed = self.layout.signed
        return {"value": signed(nominal - self.penalty * error), "nominal_value": signed(nominal)}
