"""A log's confidence intervals at every step of the sweeps, or a warning that says why there are none.

Start with `Intervals`. Its `Inference` prepares the estimator that suits the reward model, with the rows and
nuisance models that it needs.
"""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Floats
from ..._core.checks import number
from ..._core.descriptions import LOG_ATTR, RULE_ONLY_ATTR
from ..._core.errors import AccuracyWarning, CoverageWarning, InSampleWarning, warn
from ..._core.progress import tracked
from ..._data.log import LogData
from ..._data.rows import Rows
from ..._data.store import Store
from ..._policies.given import is_logging, table_for
from ..._policies.layers import Shift
from ..._rewards.conditional import Conditional
from ..._rewards.fitted import FittedRewards
from ..._rewards.model import RewardLayer, Rewards
from ..._rewards.registry import fitted_rewards
from ..._sets.base import UncertaintySet
from ..._worst_case.problem import NO_SHIFT, SetAtRadius
from .context_influence import unsupported
from .estimator import Contrast, Estimate, Estimator
from .one_step import OneStepEstimator
from .pair_errors import is_counted
from .plug_in import EmpiricalEstimator
from .row_sums import RowSums

_FOLDS = 5

_LEAST_UNITS = 10

_IN_SAMPLE = (
    "A policy here was learned from this log, so its figures and intervals are optimistic. "
    "cross_validate gives held-out ones."
)


class Inference:
    """How a log's rows give intervals under one kind of reward model."""

    def __init__(self, rewards: Rewards, log: LogData) -> None:
        self.rewards = rewards
        self.log = log

    @cached_property
    def scored(self) -> LogData:
        """The log of the rows on which an estimate rests."""
        return self.log

    def sample_attrs(self, attrs: dict[str, Any], what: str) -> dict[str, Any]:
        """A result's attributes, with a note that ``what`` on a sample if the `scored` rows may be one."""
        return attrs

    def obstacle(self, reward_set: UncertaintySet) -> str | None:
        """Why the log's store cannot give an interval under this set, if it cannot."""
        return None

    def units(self) -> int:
        """The number of independent units on which an interval would rest."""
        raise NotImplementedError

    def estimator(self) -> Estimator:
        """The estimator for policies that were fixed before the log was seen."""
        raise NotImplementedError

    def nuisance_model(self, training: LogData) -> Conditional | None:
        """The model of the rows outside a fold by which the fold's rows are scored, if one is needed."""
        return None

    def held_out_estimator(self, folded: Store, models: list[Conditional | None]) -> Estimator:
        """The estimator for one policy in each fold, from the `scored` rows compacted in folds, and their models."""
        raise NotImplementedError


class _EmpiricalInference(Inference):
    """The empirical model needs only sums over each pair's own rows."""

    def obstacle(self, reward_set: UncertaintySet) -> str | None:
        if reward_set._is_tilt or is_counted(self.log):
            return None
        reason = self.log.store.pair_obstacle()
        return reason and f"{reward_set!r} {reason}. Use a KLBall"

    @cached_property
    def _sums(self) -> RowSums:
        log = self.log
        if not is_counted(log):
            return RowSums(log, log.store.compacted())
        batch = log.cells.rewards
        context, action = map(batch.repeat, np.divmod(log.cells.logged, len(log.actions)))
        return RowSums(log, log.with_rows(Rows(context, action, batch.values, count=batch.mass)).store)

    def units(self) -> int:
        return self._sums.units

    def estimator(self) -> Estimator:
        return EmpiricalEstimator(self.rewards, self._sums)

    def held_out_estimator(self, folded: Store, models: list[Conditional | None]) -> Estimator:
        return EmpiricalEstimator(self.rewards, RowSums(self.log, folded, len(models)))


class _CrossFittedInference(Inference):
    """A model that pools contexts is corrected by rows that it has not seen, which are those of the store's sample."""

    @cached_property
    def scored(self) -> LogData:
        return self.log.sampled

    def sample_attrs(self, attrs: dict[str, Any], what: str) -> dict[str, Any]:
        return self.log.store.sample_attrs(attrs, what)

    def units(self) -> int:
        return self.scored.rows.units

    def estimator(self) -> Estimator:
        folded = self.scored.with_store(self.scored.store.in_folds(_FOLDS, 0, stratified=True))
        folds = tracked(range(_FOLDS), "Cross-fitting")
        models = [self.nuisance_model(folded.of_folds(np.arange(_FOLDS) != fold)) for fold in folds]
        return self.held_out_estimator(folded.store, models)

    def nuisance_model(self, training: LogData) -> Conditional | None:
        # It is the built-in model whatever the user's is, since a stiff model gives a false interval.
        return fitted_rewards(training).conditional

    def held_out_estimator(self, folded: Store, models: list[Conditional | None]) -> Estimator:
        fitted = [FittedRewards.of_conditional(self.scored, model) for model in models if model is not None]
        return OneStepEstimator(self.rewards, self.scored, folded.rows, fitted)


def inference_for(rewards: Rewards, log: LogData) -> Inference:
    """The kind of inference that suits a reward model."""
    return (
        _CrossFittedInference(rewards, log) if rewards.pools_contexts else _EmpiricalInference(rewards, log)
    )


def check_confidence(confidence: Any) -> float | None:
    """A level of confidence, or None for no interval."""
    if confidence is None:
        return None
    if not 0.5 <= (level := number(confidence, "confidence")) < 1:
        raise ValueError(f"confidence must lie in [0.5, 1), as in confidence=0.95, not {level:g}.")
    return level


def _warn_of_obstacle(estimates: Iterable[Estimate], what: str, category: type[Warning]) -> None:
    """Say why the first of these estimates that lacks an interval does."""
    if obstacle := next(filter(None, (estimate.obstacle for estimate in estimates)), None):
        warn(f"There is no confidence interval for {what}, because {obstacle}.", category)


def gain_intervals(gains: dict[str, list[Estimate]]) -> dict[str, list[float]]:
    """The variables that hold the intervals of `Intervals.gains`."""
    ends = {
        f"{name}_{end}": [getattr(estimate, end) for estimate in estimates]
        for name, estimates in gains.items()
        for end in ("lower", "upper")
    }
    return {"advantage_estimate": [estimate.corrected for estimate in gains["advantage"]], **ends}


class Intervals:
    """Intervals under one shift. Where there can be none, it warns once and gives NaN.

    A value's rewards shift within the reward set, and those of a difference within the effect set.
    """

    def __init__(
        self,
        data: LogData | xr.Dataset,
        rewards: Rewards,
        shift: Shift,
        confidence: float | None,
    ) -> None:
        self.context_steps = shift.context_steps
        self.reward_steps = rewards.steps(shift.reward_set)
        self.effect_steps = rewards.steps(shift.effect_set) if shift.has_effect_set else self.reward_steps
        # The confidence of a value's interval and of an advantage's, each None if there can be no such interval.
        self._value_confidence = None
        self._advantage_confidence = None
        if confidence is None:
            return
        if isinstance(data, xr.Dataset):
            reason = "a reward table does not hold the rows. Pass the BanditLog, or confidence=None"
            warn(f"There is no confidence interval, because {reason}.", AccuracyWarning)
            return
        self._inference = inference_for(rewards, data)
        of_value = self._obstacle(data, shift.context_set, shift.reward_set)
        of_advantage = self._obstacle(data, shift.context_set, shift.effect_set)
        self._value_confidence = None if of_value else confidence
        self._advantage_confidence = None if of_advantage else confidence
        obstacles = {" for the value": of_value, " for the advantage": of_advantage}
        for what, obstacle in ({"": of_value} if of_value == of_advantage else obstacles).items():
            if obstacle:
                warn(f"There is no confidence interval{what}, because {obstacle[0]}.", obstacle[1])

    def _obstacle(
        self, log: LogData, context_set: UncertaintySet, reward_set: UncertaintySet
    ) -> tuple[str, type[Warning]] | None:
        """Why there can be no interval under these sets, with the kind of warning that says so."""
        if reason := unsupported(context_set, reward_set) or self._inference.obstacle(reward_set):
            return reason, AccuracyWarning
        if (units := self._inference.units()) < _LEAST_UNITS:
            return f"{_LEAST_UNITS} {log.unit_name} are needed, and the log has {units}", CoverageWarning
        if np.ptp(log.store.ends) == 0:
            return "every logged reward is the same, so the log shows no noise to measure", CoverageWarning
        return None

    def confidence(self, contrast: Contrast) -> float | None:
        """The level of the contrast's interval, or None if it can have none."""
        return self._advantage_confidence if contrast.is_difference else self._value_confidence

    @cached_property
    def _estimator(self) -> Estimator:
        return self._inference.estimator()

    def at(
        self, estimator: Estimator, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius, what: str
    ) -> Estimate:
        """One estimate, with a warning that names ``what`` if its rows are too few."""
        estimate = estimator.estimate(contrast, contexts, rewards, self.confidence(contrast))
        _warn_of_obstacle([estimate], what, CoverageWarning)
        return estimate

    def of(self, contrast: Contrast, what: str) -> Floats:
        """A value's corrected estimate and two ends, each as (context step, reward step) in the package's sign."""
        shape = 3, len(self.context_steps), len(self.reward_steps)
        if self.confidence(contrast) is None:
            return np.full(shape, np.nan)
        steps = tracked(list(product(self.context_steps, self.reward_steps)), "Confidence intervals")
        found = [self.at(self._estimator, contrast, *step, what) for step in steps]
        return np.array([[each.corrected, each.lower, each.upper] for each in found]).T.reshape(shape)

    def gains(
        self,
        contrast: Contrast,
        what: str,
        context_steps: Sequence[SetAtRadius],
        effect_steps: Sequence[SetAtRadius],
        estimator: Estimator | None = None,
        category: type[Warning] = CoverageWarning,
    ) -> dict[str, list[Estimate]]:
        """A difference under both shifts, under the population's alone, and under none, at each step that it has.

        Without an ``estimator``, the policies are taken as fixed, and nothing is estimated unless it gets an
        interval. Where the rows are too few for one, a warning of this ``category`` names ``what``.
        """
        confidence = self.confidence(contrast)

        @cache
        def estimate(contexts: SetAtRadius, effect: SetAtRadius) -> Estimate:
            if estimator is None and confidence is None:
                return Estimate(np.nan, np.zeros(0))
            return (estimator or self._estimator).estimate(contrast, contexts, effect, confidence)

        steps = tracked(list(product(context_steps, effect_steps)), "Confidence intervals")
        gains = {
            "advantage": [estimate(*step) for step in steps],
            "population_advantage": [estimate(contexts, NO_SHIFT) for contexts in context_steps],
            "nominal_advantage": [estimate(NO_SHIFT, NO_SHIFT)],
        }
        _warn_of_obstacle((each for estimates in gains.values() for each in estimates), what, category)
        return gains


def given_contrast(policy: Any, rewards: Rewards) -> Contrast:
    """A policy's table, marked if it is the estimate of the logging policy."""
    layout = rewards.layout
    table = table_for(policy, rewards)
    return Contrast(table[None], int(is_logging(policy, layout.actions)))


def warn_if_in_sample(policies: Iterable[Any], rewards: Rewards, layer: RewardLayer) -> None:
    """Warn if one of the policies is a fit to these very rewards or, if it keeps none, to a log with their summary."""
    layout = rewards.layout
    for policy in policies:
        if (
            isinstance(policy, xr.Dataset)
            and "policy_class" in policy.attrs
            and (
                policy.attrs.get(LOG_ATTR, "") == layout.attrs.get(LOG_ATTR)
                if RULE_ONLY_ATTR in policy.attrs
                else np.array_equal(policy.get("nominal_q_value", ()), layout.signed(layer.nominal_q))
            )
        ):
            warn(_IN_SAMPLE, InSampleWarning)
            return


def signed_interval(rewards: Rewards, interval: Floats) -> dict[str, Floats]:
    """The estimate and the two ends, which lie along the first axis, in the user's sign."""
    estimate, *ends = rewards.layout.signed(interval)
    return {"estimate": estimate, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}
