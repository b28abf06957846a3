"""Importance sampling, which assumes that nothing shifts, and POEM, which penalises its standard error."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._core.arrays import Floats
from .._core.checks import flag, number
from ._method import BaselineObjective, Method, Sample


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


class _Mean(BaselineObjective):
    """The mean of the importance-weighted rewards, which is linear in the policy."""

    is_concave = True

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.score = sample.by_pair(sample.share * sample.reward / sample.propensity)

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        return float(np.einsum("xa,xa->", policy, self.score)), self.score

    def variables(self, policy: Floats) -> dict[str, float]:
        return dict.fromkeys(("value", "nominal_value"), self.layout.signed(self(policy)[0]))


class _Ratio(_Mean):
    """The mean of the importance-weighted rewards, over the mean of the weights."""

    is_concave = False

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.weight = sample.by_pair(sample.share / sample.propensity)

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        if not (total := float(np.einsum("xa,xa->", policy, self.weight))) > 1e-100:
            return float(self.sample.reward.min()), self.scale * self.weight
        value = super().__call__(policy)[0] / total
        return value, (self.score - value * self.weight) / total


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


class _Penalised(BaselineObjective):
    """The mean of the rewards under clipped weights, less a multiple of its standard error."""

    def __init__(self, sample: Sample, method: POEM) -> None:
        super().__init__(sample)
        self.penalty = method.penalty
        self.clip = method.clip
        self.floor = float(sample.reward.min())
        self.gain = sample.reward - self.floor
        rows = sample.count.sum()
        self.square = sample.square * (rows / (rows - 1) if rows > 1 else 1.0)
        self.is_concave = method.clip * sample.propensity.min() > 1

    def _terms(self, policy: Floats) -> tuple[float, float, Floats]:
        """The mean, its standard error, and the gradient of V."""
        sample = self.sample
        weights = self.sample.weights(policy)
        z = self.gain * np.minimum(weights, self.clip)
        mean = float(sample.share @ z)
        weighted_residual = self.square * (z - mean)
        error = math.sqrt(weighted_residual @ (z - mean))
        slope = sample.share - (self.penalty / error if error else 0.0) * (
            weighted_residual - sample.share * weighted_residual.sum()
        )
        gradient = sample.by_pair(slope * self.gain * (weights < self.clip) / sample.propensity)
        return self.floor + mean, error, gradient

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        mean, error, gradient = self._terms(policy)
        return mean - self.penalty * error, gradient

    def variables(self, policy: Floats) -> dict[str, float]:
        mean, error, _ = self._terms(policy)
        signed = self.layout.signed
        return {"value": signed(mean - self.penalty * error), "nominal_value": signed(mean)}
