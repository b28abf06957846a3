"""POEM: importance sampling with a penalty on its standard error."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from .._core.arrays import Floats
from .._core.checks import number
from ._method import BaselineObjective, Method
from ._sample import Sample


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
