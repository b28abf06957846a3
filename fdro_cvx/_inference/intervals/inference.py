"""The estimator that suits a reward model, with the rows and nuisance models that it needs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._core.progress import tracked
from ..._data.folds import in_folds
from ..._data.log import LogData
from ..._data.rows import Rows
from ..._rewards.choice import fitted_rewards
from ..._rewards.conditional import Conditional
from ..._rewards.fitted import FittedRewards
from ..._rewards.model import Rewards
from ..._sets.base import UncertaintySet
from .empirical.bias import is_counted
from .empirical.plug_in import EmpiricalEstimator
from .estimator import Estimator
from .fitted.one_step import OneStepEstimator
from .sums import RowSums

_FOLDS = 5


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
