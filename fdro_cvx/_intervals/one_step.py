"""Intervals for fitted rewards: a cross-fitted one-step estimate.

Each fold's model gives a value and worst-case weights w, and the fold's own rows add the mean of
w (π/π0) φ and of their contexts' influence. Estimated weights are not quite the worst, so this is
biased upward by about g, and the tangent φ lies below Q by about c:

    one-step − max(2 g, h) − z se  ≤  true value  ≤  one-step + c + z se

A model that shrinks weak effects to nothing has g = 0 whatever it misses. So h is the same gain
from differences between contexts that are just too small to detect.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._base.arrays import Floats
from .._rewards.fitted import FittedRewards
from .._rewards.model import Rewards
from .._rewards.trust import percent
from .._worst_case.influence import context_influence, within_groups
from .._worst_case.problem import Problem
from .cross_fit import FittedSide, cross_fitted, estimated_propensity
from .estimator import Contrast, Estimate, Estimator
from .sides import Step, informative_share
from .units import Units
from .widths import jump_sums, quantile, skewed_error, typical_jumps

_DRAWS = 10
_LEAST_UNITS = 30
_LEAST_FREEDOM = 3
_LEAST_OVERLAP = 0.9


@dataclass(frozen=True, eq=False)
class _Found:
    """A solved contrast. ``ratios`` is w over (fold, context); ``inverse`` (π/π0) and ``scores`` are by row."""

    sides: dict[int, FittedSide]
    ratios: Floats
    inverse: dict[int, Floats]
    scores: Floats
    # The contexts' values under the folds' mean model, their worst case, and g.
    problem: Problem
    worst: Floats
    gain: float


class OneStepEstimator(Estimator):
    """``models`` has, for each fold, the built-in model fitted to the other folds."""

    def __init__(self, rewards: Rewards, units: Units, models: list[FittedRewards]) -> None:
        super().__init__(rewards, units.log)
        self.units = units
        self.models, self._sides = models, dict[tuple[Step, int], FittedSide]()
        self._own = units.fold, units.rows.context

    def _side(self, step: Step, direction: int) -> FittedSide:
        if (step, direction) not in self._sides:
            self._sides[step, direction] = cross_fitted(self.units, self.models, step, direction)
        return self._sides[step, direction]

    @cached_property
    def _propensity(self) -> Floats:
        logged = self.units.rows.propensity
        return estimated_propensity(self.units, self.rewards.logging_policy) if logged is None else logged

    def _solve(self, contrast: Contrast, contexts: Step, rewards: Step) -> _Found:
        sides = {direction: self._side(rewards, direction) for direction in contrast.directions}
        weights = {direction: contrast.weights(direction) for direction in sides}
        q = {direction: side.rows.q for direction, side in sides.items()}
        values = np.sum([(weights[key] * q[key]).sum(axis=2) for key in sides], axis=0)
        problem, solution = self._worst(contexts, values)
        assert solution.probability is not None
        ratios = solution.probability.reshape(values.shape) / self.layout.context_probability
        inverse = {key: self.units.at(weights[key]) / self._propensity for key in sides}
        own = sum(inverse[key] * side.rows.influence for key, side in sides.items())
        scores = (solution.value[:, None] + context_influence(problem, solution).reshape(values.shape))[
            self._own
        ]
        scores += ratios[self._own] * (own + self.units.at(self._logging_influence(contrast, q)))

        # The folds' models differ from their mean by 1 / √(K − 1) of a model's error.
        values = np.sum([(weights[key].mean(axis=0) * q[key]).sum(axis=2) for key in sides], axis=0)
        mean = values.mean(axis=0)
        problem, solution = self._worst(contexts, mean[None])
        assert solution.probability is not None
        gain = self._gain(contexts, solution.probability, mean + np.sqrt(len(values) - 1) * (values - mean))
        return _Found(sides, ratios, inverse, scores, problem, solution.probability, gain)

    def _missed(self, contexts: Step, found: _Found) -> float:
        """h. With d effects, a spread of the values up to min(d, 2 √(2d)) sampling variances may go unseen."""
        columns, numeric = self.layout.contexts.columns, self.layout.contexts.numeric
        effects = sum(1 if name in numeric else len(pd.unique(columns[name])) - 1 for name in columns)
        terms = sum(found.inverse[key] * side.rows.influence for key, side in found.sides.items())
        variance = min(effects, 2 * np.sqrt(2 * effects)) * self.units.moment(self.units.mass * terms)
        noise = self._noise(_DRAWS)
        problem = Problem(contexts.uncertainty_set, self.layout.context_supports(noise), contexts.radii)
        noise -= within_groups(contexts.uncertainty_set, problem).reshape(noise.shape)
        noise *= np.sqrt(variance / np.mean(noise**2 @ self.layout.context_probability))
        return self._gain(contexts, found.worst, found.problem.batch.values + noise)

    def _obstacle(self, contrast: Contrast, rewards: Step, found: _Found, terms: Floats) -> str | None:
        units, weight = self.units, self.units.mass * found.ratios[self._own]
        wanted = weight * np.broadcast_to(np.abs(contrast.tables).sum(axis=2), found.ratios.shape)[self._own]
        logged = weight * sum(found.inverse.values())
        if logged.sum() + 3 * np.sqrt(units.moment(logged - wanted)) < _LEAST_OVERLAP * wanted.sum():
            return (
                f"the log covers only about {percent(logged.sum() / wanted.sum())} of the decisions. The rest "
                "are actions that were hardly ever taken in those contexts, or the propensities are wrong"
            )
        # Where two policies hardly differ, few rows bear on their difference, and its interval is still sound.
        counted = [units.mass * found.ratios.mean(axis=0)[units.rows.context]]
        counted += [] if contrast.is_difference else [logged]
        share = np.average(informative_share(self.log, rewards).ravel()[units.pair], weights=logged + 1e-300)
        if (size := share * min(map(units.effective_size, counted))) < _LEAST_UNITS:
            return (
                f"the worst case rests on {size:.0f} effective {units.noun}, and {_LEAST_UNITS} are needed. "
                "Use smaller sets or more data"
            )
        if 0 < units.freedom(terms) < _LEAST_FREEDOM:
            return (
                f"a few {units.noun} with rare rewards or extreme weights hold nearly all the variance. "
                "Use smaller sets or more data"
            )
        return None

    def _reach(
        self, contrast: Contrast, found: _Found, terms: Floats, hidden: Floats, confidence: float
    ) -> Floats:
        """z se, below and above."""
        units, weight, z = self.units, self.units.mass * found.ratios[self._own], quantile(confidence)
        unstable = np.sqrt(contrast.instability()).ravel()[units.pair] / self._propensity
        repeated = units.moment(weight * unstable * found.sides[1].rows.influence)
        errors = [
            skewed_error(units.moment(each) + repeated, units.moment(each, 3), z)[end]
            for end, each in enumerate([terms, terms + hidden])
        ]
        # With no click among a policy's rows the terms are all but equal, yet z² of its rows might have been clicks.
        unseen = np.zeros(2)
        for key, side in found.sides.items():
            if (logged := weight * found.inverse[key]).any():
                jumps = typical_jumps(jump_sums(units.mass, side.rows.residual))
                unseen = np.maximum(
                    unseen, jumps * logged.sum() * z**2 / (units.effective_size(logged) + z**2)
                )
        freedom = min(units.freedom(terms + hidden), units.size - 1)
        return np.maximum(quantile(confidence, freedom) * np.array(errors), unseen)

    def estimate(
        self, contrast: Contrast, contexts: Step, rewards: Step, confidence: float | None
    ) -> Estimate:
        units, found, possible = (
            self.units,
            self._solve(contrast, contexts, rewards),
            self._possible(contrast),
        )
        one_step = float(units.mass @ found.scores)
        value = float(np.clip(one_step - found.gain, *possible))
        by_fold = np.bincount(units.fold, units.mass * found.scores) / np.bincount(units.fold, units.mass)
        by_fold = np.clip(by_fold - found.gain, *possible)
        if confidence is None:
            return Estimate(value, by_fold)
        if not contrast.tables.any():
            return Estimate(value, by_fold, 0.0, 0.0, 0.0)
        terms, sides = units.mass * (found.scores - one_step), found.sides.items()
        # At saturation Q is flat, though a slightly better mean would raise it.
        hidden = sum(found.inverse[key] * side.rows.saturated * side.rows.residual for key, side in sides)
        hidden = units.mass * found.ratios[self._own] * hidden
        if obstacle := self._obstacle(contrast, rewards, found, terms + hidden):
            return Estimate(value, by_fold, obstacle=obstacle)
        down, up = self._reach(contrast, found, terms, hidden, confidence)
        down += max(2 * found.gain, self._missed(contexts, found))
        up += sum(
            found.worst @ (contrast.weights(key).mean(axis=0) * side.curvature).sum(axis=1)
            for key, side in sides
        )
        lower, upper = np.clip([one_step - down, one_step + up], *possible)
        return Estimate(value, by_fold, value, lower, upper)
