"""Importance sampling, which assumes that nothing shifts."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats
from .._core.checks import flag
from ._method import BaselineObjective, Method
from ._sample import Sample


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
    is_concave = True

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.score = sample.by_pair(sample.share * sample.reward / sample.propensity)

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        return float(np.einsum("xa,xa->", policy, self.score)), self.score

    def variables(self, policy: Floats) -> dict[str, float]:
        return dict.fromkeys(("value", "nominal_value"), self.layout.signed(self(policy)[0]))


class _Ratio(_Mean):
    is_concave = False

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.weight = sample.by_pair(sample.share / sample.propensity)

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        if not (total := float(np.einsum("xa,xa->", policy, self.weight))) > 1e-100:
            return float(self.sample.reward.min()), self.scale * self.weight
        value = super().__call__(policy)[0] / total
        return value, (self.score - value * self.weight) / total
