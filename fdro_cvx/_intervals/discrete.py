"""Intervals for the empirical reward model.

With V the plug-in value, b the jackknife bias of the pairs' worst cases, and g what the worst case
over contexts gains from noise in their values:

    V − max(b, 0) − z se  ≤  true value  ≤  V + 2.5 g + z se
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from .._logs.codes import tally
from .._rewards.empirical import EmpiricalRewards
from .._rewards.trust import THIN_ROWS, percent
from .._worst_case.problem import Problem
from .cells import CellErrors, CellSide
from .estimator import Contrast, Estimate, Estimator
from .influence import context_influence, within_groups
from .sides import Step, has_two_outcomes, informative_share, reward_ends
from .units import Units
from .widths import quantile, skewed_error

_DRAWS = 50
# Noise added to noisy values gains less than the first noise did. The factor comes from simulation.
_GAIN_FACTOR = 2.5
_MOST_THIN_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class _Found:
    """A solved contrast. ``scores`` is over the rows, and ``worst`` and ``influence`` over the contexts."""

    sides: dict[int, CellSide]
    weights: dict[int, Floats]
    scores: Floats
    problem: Problem
    value: float
    worst: Floats
    influence: Floats

    @property
    def used(self) -> Floats:
        """(context, action): the weight on each pair, from either side."""
        return np.sum(list(self.weights.values()), axis=0)

    def total(self, of: Callable[[CellSide], Floats], power: int = 1) -> Floats:
        """For each context, the sum of a quantity of its pairs times a power of their weights."""
        parts = [(self.weights[key] ** power * of(side)).sum(axis=-1) for key, side in self.sides.items()]
        return np.sum(parts, axis=0)


class DiscreteEstimator(Estimator):
    """Where each fold has its own policy, every row is scored by the policy of its fold.

    The scores are pooled before the worst case is taken, so it meets no more noise than the whole log has.
    """

    def __init__(self, rewards: EmpiricalRewards, units: Units) -> None:
        super().__init__(rewards, units)
        self.errors, self._sides = CellErrors(rewards, units), dict[tuple[Step, int], CellSide]()

    def _side(self, step: Step, direction: int) -> CellSide:
        if (step, direction) not in self._sides:
            self._sides[step, direction] = CellSide(self.errors, step, direction)
        return self._sides[step, direction]

    @cached_property
    def _fold_mass(self) -> Floats:
        """(fold, context, action): the share of the log."""
        units, pairs = self.units, self.errors.mass.size
        mass = tally(units.fold * pairs + units.pair, units.folds * pairs, units.mass)
        return mass.reshape(-1, *self.layout.shape)

    def _pooled(self, tables: Floats) -> Floats:
        """The folds' tables, each weighted by its share of the context."""
        if len(tables) == 1:
            return tables[0]
        share = self._fold_mass.sum(axis=2, keepdims=True)
        return (share * tables).sum(axis=0) / share.sum(axis=0)

    def _values(self, contrast: Contrast, sides: dict[int, CellSide]) -> tuple[Floats, Floats]:
        """Each context's value, and what each row's reward adds to it."""
        values, scores = np.zeros(self.layout.shape), np.zeros(len(self.units.rows))
        for direction, side in sides.items():
            weights = contrast.weights(direction)
            pooled = self._pooled(weights)
            values += np.where(pooled > 0, pooled * side.q, 0.0)
            scores += self._at_rows(weights) * side.rows.influence * self.errors.share
            if len(weights) > 1:
                # A pair whose rows all lie in one fold says nothing about the policies that have seen them.
                held = self._fold_mass > 0
                change = np.where(held.sum(axis=0) == 1, (held * weights).sum(axis=0) - pooled, 0.0)
                values += change * (side.q - np.sum(self.errors.mass * side.q))
        values += self.errors.by_pair(scores) if len(contrast.tables) > 1 else 0.0
        return values.sum(axis=1), scores

    def _by_fold(self, contrast: Contrast, sides: dict[int, CellSide], ratio: Floats, rest: Floats) -> Floats:
        """Each fold's own mean score under the pooled worst case. ``rest`` is what the contexts add to it."""
        units, mass = self.units, self._fold_mass
        share, values = self._at_rows(mass), np.zeros(mass.shape)
        for direction, side in sides.items():
            terms = units.mass / share * side.rows.influence
            own = np.bincount(units.fold * mass[0].size + units.pair, terms, mass.size).reshape(mass.shape)
            values += contrast.weights(direction) * (side.q + own)
        contexts = mass.sum(axis=2)
        return (contexts * (ratio * values.sum(axis=2) + rest)).sum(axis=1) / contexts.sum(axis=1)

    def _obstacle(self, used: Floats, worst: Floats, rewards: Step) -> str | None:
        size = self.errors.size * informative_share(self.units, rewards)
        thin = (used * (size < THIN_ROWS - 1e-9)).sum(axis=1)
        share = max(
            float(contexts @ thin / (contexts @ used.sum(axis=1) or 1.0))
            for contexts in (self.layout.context_probability, worst)
        )
        if share <= _MOST_THIN_SHARE:
            return None
        return (
            f"{percent(share)} of the decisions, with or without the shift, fall on pairs that have fewer "
            f"than {THIN_ROWS} effective {self.units.noun} behind their worst case. Use fewer or coarser "
            "context columns, reward_model='fitted', a smaller reward set, or more data"
        )

    def _reach(self, found: _Found, terms: Floats, repeated: Floats, confidence: float) -> Floats:
        """z se, below and above. ``terms`` is what each row adds to its context's value."""
        units, context, worst = self.units, self.units.rows.context, found.worst
        terms = worst[context] * terms + units.mass * found.influence[context]
        variance, z = units.moment(terms) + worst**2 @ repeated, quantile(confidence)
        freedom = units.freedom((worst[:, None] * found.used).ravel()[units.pair] * self.errors.share) - 1
        # The pairs do not all hide their most at once. For equal pairs, the norm gives Wilson's limit of their total.
        hidden = np.linalg.norm(found.total(lambda side: side.shortfall(z), 2) * worst**2, axis=1)
        floored = z * np.sqrt(variance + hidden)
        # Wilson's limits already allow for the skew of two outcomes.
        third = 0.0 if has_two_outcomes(units) else units.moment(terms, 3)
        return np.maximum(floored, quantile(confidence, freedom) * skewed_error(variance, third, z))

    def _interval(self, contrast: Contrast, contexts: Step, found: _Found, confidence: float) -> Floats:
        """The corrected estimate and the two ends."""
        units, context, nominal = self.units, self.units.rows.context, self.layout.context_probability
        values, z = found.problem.batch.values, quantile(confidence)
        logging = self._logging_influence(contrast, {key: side.q[None] for key, side in found.sides.items()})
        terms = self.errors.centred(found.scores) + units.mass / nominal[context] * logging
        repeated = (contrast.instability() * found.sides[1].variance).sum(axis=1)
        down, up = self._reach(found, terms, repeated, confidence)

        variance = units.variance_by(terms, context, len(values)) + repeated
        variance += found.total(lambda side: side.shortfall(z)[1], 2)
        # Within a group of a GroupShift, the sampled mix of contexts is noise in the group's value.
        mixing = within_groups(contexts.uncertainty_set, found.problem) / nominal
        variance += mixing**2 * units.variance_by(units.mass, context, len(values))
        gain = self._gain(contexts, found.worst, values + np.sqrt(variance) * self._noise(_DRAWS))
        bias, best = float(found.total(lambda side: side.bias) @ found.worst), found.value
        # A pair that was never logged counts as the worst reward, and may be the best.
        if (unknown := (found.used * (self.errors.mass == 0)) @ np.ptp(reward_ends(units, 1), axis=0)).any():
            best = self._worst(contexts, (values + unknown)[None])[1].value[0]
        ends = [found.value - max(bias, 0) - down, best + _GAIN_FACTOR * gain + up]
        lower, upper = np.clip(ends, *self._possible(contrast))
        return np.array([np.clip(found.value - bias + gain, lower, upper), lower, upper])

    def estimate(
        self, contrast: Contrast, contexts: Step, rewards: Step, confidence: float | None
    ) -> Estimate:
        sides = {direction: self._side(rewards, direction) for direction in contrast.directions}
        values, scores = self._values(contrast, sides)
        problem, solution = self._worst(contexts, values[None])
        assert solution.probability is not None
        value, worst, influence = (
            float(solution.value[0]),
            solution.probability,
            context_influence(problem, solution),
        )
        ratio = worst / self.layout.context_probability
        by_fold = self._by_fold(contrast, sides, ratio, value + influence - ratio * values)
        # Scores pooled over folds can overshoot where rewards are rare.
        reported, by_fold = (np.clip(figure, *self._possible(contrast)) for figure in (value, by_fold))
        if confidence is None:
            return Estimate(float(reported), by_fold)
        weights = {direction: self._pooled(contrast.weights(direction)) for direction in sides}
        found = _Found(sides, weights, scores, problem, value, worst, influence)
        if obstacle := self._obstacle(found.used, worst, rewards):
            return Estimate(float(reported), by_fold, obstacle=obstacle)
        return Estimate(float(reported), by_fold, *self._interval(contrast, contexts, found, confidence))
