"""A log's confidence intervals at every step of the sweeps, or a warning that says why there are none."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Floats
from ..._core.checks import number
from ..._core.errors import AccuracyWarning, CoverageWarning, warn
from ..._core.progress import tracked
from ..._data.log import LogData
from ..._policies.outcome import Shift
from ..._rewards.model import Rewards
from ..._worst_case.problem import SetAtRadius
from .contexts import unsupported
from .estimator import Contrast, Estimate, Estimator
from .inference import inference_for

_LEAST_UNITS = 10


def check_confidence(confidence: Any) -> float | None:
    """A level of confidence, or None for no interval."""
    if confidence is None:
        return None
    if not 0.5 <= (level := number(confidence, "confidence")) < 1:
        raise ValueError(f"confidence must lie in [0.5, 1), as in confidence=0.95, not {level:g}.")
    return level


class Intervals:
    """Intervals under one pair of sets. Where there can be none, it warns once and gives NaN."""

    def __init__(
        self,
        data: LogData | xr.Dataset,
        rewards: Rewards,
        shift: Shift,
        confidence: float | None,
    ) -> None:
        self.confidence = confidence
        self.context_steps = shift.context_steps
        self.reward_steps = rewards.steps(shift.reward_set)
        self.shape = len(self.context_steps), len(self.reward_steps)
        if confidence is None:
            return
        if isinstance(data, xr.Dataset):
            reason = "a reward table does not hold the rows. Pass the BanditLog, or confidence=None"
            self._refuse(reason, AccuracyWarning)
            return
        self._inference = inference_for(rewards, data)
        if obstacle := unsupported(shift.context_set, shift.reward_set) or self._inference.obstacle(
            shift.reward_set
        ):
            self._refuse(obstacle, AccuracyWarning)
        elif (units := self._inference.units()) < _LEAST_UNITS:
            self._refuse(
                f"{_LEAST_UNITS} {data.unit_name} are needed, and the log has {units}", CoverageWarning
            )
        elif np.ptp(data.store.ends) == 0:
            self._refuse(
                "every logged reward is the same, so the log shows no noise to measure", CoverageWarning
            )

    def _refuse(self, reason: str, category: type[Warning]) -> None:
        warn(f"There is no confidence interval, because {reason}.", category)
        self.confidence = None

    @cached_property
    def _estimator(self) -> Estimator:
        return self._inference.estimator()

    def at(
        self, estimator: Estimator, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius, what: str
    ) -> Estimate:
        """One estimate, with a warning that names ``what`` if its rows are too few."""
        estimate = estimator.estimate(contrast, contexts, rewards, self.confidence)
        if estimate.obstacle:
            warn(f"There is no confidence interval for {what}, because {estimate.obstacle}.", CoverageWarning)
        return estimate

    def of(self, contrast: Contrast, what: str) -> Floats:
        """The corrected estimate and the two ends, each as (context step, reward step) in the package's sign."""
        if self.confidence is None:
            return np.full((3, *self.shape), np.nan)
        steps = tracked(list(product(self.context_steps, self.reward_steps)), "Confidence intervals")
        found = [self.at(self._estimator, contrast, *step, what) for step in steps]
        return np.array([[each.corrected, each.lower, each.upper] for each in found]).T.reshape(
            3, *self.shape
        )
