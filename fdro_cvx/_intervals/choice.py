"""The estimator that suits a log, and its intervals at every step of the sweeps."""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.checks import number
from .._base.errors import AccuracyWarning, CoverageWarning, warn
from .._base.progress import tracked
from .._logs.data import LogData
from .._logs.folds import in_folds
from .._logs.rows import Rows
from .._rewards.choice import fitted_rewards
from .._rewards.conditional import Conditional
from .._rewards.fitted import FittedRewards
from .._rewards.model import Rewards
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._worst_case.influence import unsupported
from .._worst_case.problem import Radii
from .empirical.bias import is_counted
from .empirical.plug_in import EmpiricalEstimator
from .estimator import Contrast, Estimate, Estimator
from .fitted.one_step import OneStepEstimator
from .sides import Step
from .sums import RowSums

_FOLDS = 5
_LEAST_UNITS = 10


def check_confidence(confidence: Any) -> float | None:
    """A level of confidence, or None for no interval."""
    if confidence is None:
        return None
    if not 0.5 <= (level := number(confidence, "confidence")) < 1:
        raise ValueError(f"confidence must lie in [0.5, 1), as in confidence=0.95, not {level:g}.")
    return level


class Inference:
    """How a log's rows give intervals under one kind of reward model."""

    def __init__(self, rewards: Rewards, log: LogData) -> None:
        self.rewards = rewards
        self.log = log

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

    def held_out_estimator(self, rows: Rows, models: list[Conditional | None]) -> Estimator:
        """The estimator for one policy in each fold, from the merged rows in folds and each fold's nuisance model."""
        raise NotImplementedError


class _OwnRows(Inference):
    """The empirical model needs only sums over each pair's own rows."""

    def obstacle(self, reward_set: UncertaintySet) -> str | None:
        if isinstance(reward_set, KLBall) or is_counted(self.log):
            return None
        reason = self.log.store.pair_obstacle()
        return reason and f"{reward_set!r} {reason}. Use a KLBall"

    @cached_property
    def _sums(self) -> RowSums:
        log = self.log
        if not is_counted(log):
            return RowSums(log, log.store.compacted())
        batch = log.cells.rewards
        context, action = map(batch.spread, np.divmod(log.cells.logged, len(log.actions)))
        return RowSums(log, log.with_rows(Rows(context, action, batch.values, count=batch.mass)).store)

    def units(self) -> int:
        return self._sums.units

    def estimator(self) -> Estimator:
        return EmpiricalEstimator(self.rewards, self._sums)

    def held_out_estimator(self, rows: Rows, models: list[Conditional | None]) -> Estimator:
        return EmpiricalEstimator(
            self.rewards, RowSums(self.log, self.log.with_rows(rows).store, len(models))
        )


class _CrossFitting(Inference):
    """A model that pools contexts is corrected by rows that it has not seen, which are those of the store's sample."""

    @cached_property
    def _sample(self) -> LogData:
        sample = self.log.store.sample
        if sample.size < self.log.store.size:
            # A row's copies were drawn together, so they are not independent in the sample.
            sample = replace(sample, rows=replace(sample.rows, count=None, weight=sample.rows.mass))
        return self.log.with_store(sample)

    def units(self) -> int:
        return self._sample.rows.units

    def estimator(self) -> Estimator:
        rows = in_folds(self._sample.rows, _FOLDS, np.random.default_rng(0), stratified=True)
        folds = tracked(range(_FOLDS), "Cross-fitting")
        models = [self.nuisance_model(self._sample.subset(rows.without_fold(fold))) for fold in folds]
        return self.held_out_estimator(rows, models)

    def nuisance_model(self, training: LogData) -> Conditional | None:
        # It is the built-in model whatever the user's is, since a stiff model gives a false interval.
        return fitted_rewards(training).conditional

    def held_out_estimator(self, rows: Rows, models: list[Conditional | None]) -> Estimator:
        fitted = [FittedRewards.of_conditional(self._sample, model) for model in models if model is not None]
        return OneStepEstimator(self.rewards, self._sample, rows, fitted)


def inference_for(rewards: Rewards, log: LogData) -> Inference:
    """The kind of inference that suits a reward model."""
    return _CrossFitting(rewards, log) if rewards.pools_contexts else _OwnRows(rewards, log)


class Intervals:
    """Intervals under one pair of sets. Where there can be none, it warns once and gives NaN."""

    def __init__(
        self,
        data: LogData | xr.Dataset,
        rewards: Rewards,
        context_set: UncertaintySet,
        context_radii: list[Radii],
        reward_set: UncertaintySet,
        confidence: float | None,
    ) -> None:
        self.confidence = confidence
        self.context_steps = [Step(context_set, radii) for radii in context_radii]
        self.reward_steps = [Step(reward_set, radii) for radii in rewards.radii(reward_set)]
        self.shape = len(self.context_steps), len(self.reward_steps)
        if confidence is None:
            return
        if isinstance(data, xr.Dataset):
            reason = "a reward table does not hold the rows. Pass the BanditLog, or confidence=None"
            self._refuse(reason, AccuracyWarning)
            return
        self._inference = inference_for(rewards, data)
        if obstacle := unsupported(context_set, reward_set) or self._inference.obstacle(reward_set):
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
        self, estimator: Estimator, contrast: Contrast, contexts: Step, rewards: Step, what: str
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
