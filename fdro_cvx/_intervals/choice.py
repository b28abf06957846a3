"""The estimator that suits a log, and its intervals at every step of the sweeps."""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from .._base import limits
from .._base.arrays import Floats
from .._base.checks import number
from .._base.errors import AccuracyWarning, CoverageWarning, warn
from .._base.progress import tracked
from .._dask.intervals import PartitionedPieces
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .._rewards.choice import rewards_of
from .._rewards.conditional import Conditional
from .._rewards.empirical import EmpiricalRewards
from .._rewards.fitted import FittedRewards
from .._rewards.model import Rewards
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._worst_case.influence import unsupported
from .._worst_case.problem import Radii
from .bias import is_counted
from .discrete import DiscreteEstimator
from .estimator import Contrast, Estimate, Estimator
from .one_step import OneStepEstimator
from .piece import Pieces, noun
from .sides import Step
from .units import Units

_FOLDS = 5
_LEAST_UNITS = 10


def check_confidence(confidence: Any) -> float | None:
    """A level of confidence, or None for no interval."""
    if confidence is None:
        return None
    if not 0.5 <= (level := number(confidence, "confidence")) < 1:
        raise ValueError(f"confidence must lie in [0.5, 1), as in confidence=0.95, not {level:g}.")
    return level


def judge(rewards: Rewards, part: BanditLog) -> Conditional | None:
    """The model of some rows by which the others are scored. The empirical model needs none.

    It is the built-in one whatever the user's is, since a stiff model gives a false interval.
    """
    if isinstance(rewards, EmpiricalRewards):
        return None
    fitted = rewards_of(part, "fitted")
    assert isinstance(fitted, FittedRewards)
    return fitted.conditional


def estimator_of(rewards: Rewards, units: Units, judges: list[Conditional | None]) -> Estimator:
    """The estimator that suits the reward model, given the judge of each fold."""
    if isinstance(rewards, EmpiricalRewards):
        return DiscreteEstimator(rewards, units)
    return OneStepEstimator(rewards, units, [FittedRewards(units.log, conditional=each) for each in judges])


def _empirical_pieces(log: BanditLog) -> Pieces:
    """The rows as the empirical model sees them, which is without their propensities."""
    if is_counted(log):
        batch = log._cells.rewards
        context, action = map(batch.spread, np.divmod(log._cells.logged, len(log._actions)))
        return Units.of_rows(log, Rows(context, action, batch.values, count=batch.mass))
    if log._spread is not None:
        return PartitionedPieces(log)
    return Units.of_rows(log, replace(log._rows, propensity=None))


def _too_large(log: BanditLog, rewards: Rewards, reward_set: UncertaintySet) -> str | None:
    """Why a log whose rows stay in their partitions has no interval, if it has none."""
    if log._spread is None or not isinstance(rewards, EmpiricalRewards):
        return None
    if isinstance(reward_set, KLBall) or is_counted(log) or log._spread.largest_pair <= limits.GATHERED_ROWS:
        return None
    return (
        f"{reward_set!r} needs each pair's rows on one worker, and one pair has more than "
        f"{limits.GATHERED_ROWS:,}. Use a KLBall"
    )


class Intervals:
    """Intervals under one pair of sets. Where there can be none, it warns once and gives NaN."""

    def __init__(
        self,
        data: Any,
        rewards: Rewards,
        context_set: UncertaintySet,
        context_radii: list[Radii],
        reward_set: UncertaintySet,
        confidence: float | None,
    ) -> None:
        self.data, self.rewards, self.confidence = data, rewards, confidence
        self.context_steps = [Step(context_set, radii) for radii in context_radii]
        self.reward_steps = [Step(reward_set, radii) for radii in rewards.radii(reward_set)]
        self.shape = len(self.context_steps), len(self.reward_steps)
        if confidence is None:
            return
        if not isinstance(data, BanditLog):
            self._refuse(
                "a reward table does not hold the rows. Pass the BanditLog, or confidence=None",
                AccuracyWarning,
            )
        elif reason := unsupported(context_set, reward_set) or _too_large(data, rewards, reward_set):
            self._refuse(reason, AccuracyWarning)
        elif (size := self.pieces.size) < _LEAST_UNITS:
            self._refuse(f"{_LEAST_UNITS} {noun(data)} are needed, and the log has {size}", CoverageWarning)
        elif np.ptp(data._ends) == 0:
            self._refuse(
                "every logged reward is the same, so the log shows no noise to measure", CoverageWarning
            )

    def _refuse(self, reason: str, category: type[Warning]) -> None:
        warn(f"There is no confidence interval, because {reason}.", category)
        self.confidence = None

    @cached_property
    def pieces(self) -> Pieces:
        """The rows on which the intervals rest."""
        if isinstance(self.rewards, EmpiricalRewards):
            return _empirical_pieces(self.data)
        return Units.of(self.data._in_memory())

    @cached_property
    def estimator(self) -> Estimator:
        """The estimator for policies that were fixed before the log was seen."""
        if isinstance(self.rewards, EmpiricalRewards):
            return DiscreteEstimator(self.rewards, self.pieces)
        assert isinstance(self.pieces, Units)
        units = self.pieces.dealt(_FOLDS, np.random.default_rng(0))
        judges = [
            judge(self.rewards, units.without(fold)) for fold in tracked(range(_FOLDS), "Cross-fitting")
        ]
        return estimator_of(self.rewards, units, judges)

    def at(
        self, estimator: Estimator, contrast: Contrast, contexts: Step, rewards: Step, what: str
    ) -> Estimate:
        """One estimate, with a warning that names ``what`` if its rows are too few."""
        estimate = estimator.estimate(contrast, contexts, rewards, self.confidence)
        if estimate.obstacle:
            warn(f"There is no confidence interval for {what}, because {estimate.obstacle}.", CoverageWarning)
        return estimate

    def of(self, contrast: Contrast, what: str) -> Floats:
        """(corrected estimate, lower or upper; context step; reward step), in the package's sign."""
        if self.confidence is None:
            return np.full((3, *self.shape), np.nan)
        steps = tracked(list(product(self.context_steps, self.reward_steps)), "Confidence intervals")
        found = [self.at(self.estimator, contrast, *step, what) for step in steps]
        return np.array([[each.corrected, each.lower, each.upper] for each in found]).T.reshape(
            3, *self.shape
        )
