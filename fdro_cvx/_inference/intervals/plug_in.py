"""Intervals for the empirical reward model.

With V the plug-in value, b the jackknife bias of the pairs' worst cases, and g the selection bias
of the worst case over contexts, which seeks out the noise in their values:

    V − max(b, 0) − z se  ≤  true value  ≤  V + 2.5 g + z se
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._core.checks import percent
from ..._data.rows import kish_size
from ..._factored import context_values
from ..._rewards.model import Rewards
from ..._rewards.warnings import THIN_ROWS
from ..._worst_case.problem import Problem, SetAtRadius
from .context_influence import context_influence, within_groups
from .estimator import (
    Contrast,
    Estimate,
    Estimator,
    has_two_outcomes,
    informative_share,
    quantile,
    reward_ends,
    skewed_error,
)
from .pair_errors import PairErrors, PairMasses, Scorer
from .row_sums import Piece, RowSums

_DRAWS = 50
# Noise added to noisy values biases them less than the first noise did. The factor comes from simulation.
_SELECTION_FACTOR = 2.5
_MOST_THIN_SHARE = 0.25


def _mean(total: Floats, mass: Floats) -> Floats:
    return np.divide(total, mass, out=np.zeros(total.shape), where=mass > 0)


@dataclass(frozen=True, eq=False)
class _Solved:
    """A contrast whose worst case over contexts has been found.

    ``sides`` and ``weights`` are by direction, and ``scored`` is what each pair's rows add to the value.
    ``worst`` is the worst-case population, and ``influence`` that of each context on the ``value``.
    """

    sides: dict[int, PairErrors]
    weights: dict[int, Floats]
    scored: Floats
    problem: Problem
    value: float
    worst: Floats
    influence: Floats

    @property
    def used(self) -> Floats:
        """The weight on each (context, action) pair, from either side."""
        return np.sum(list(self.weights.values()), axis=0)

    def total(self, of: Callable[[PairErrors], Floats], power: int = 1) -> Floats:
        """For each context, the sum of a quantity of its pairs times a power of their weights."""
        parts = [(self.weights[key] ** power * of(side)).sum(axis=-1) for key, side in self.sides.items()]
        return np.sum(parts, axis=0)


@dataclass(frozen=True, eq=False)
class _Terms:
    """The tables that say what a row adds to a contrast. They are sent to wherever the rows are.

    ``sides`` has each side's scorer with its weights by fold, and ``logging`` is by fold too.
    """

    sides: list[tuple[Scorer, Floats]]
    scored: Floats
    logging: Floats
    worst: Floats
    influence: Floats
    used: Floats


def _term_sums(tables: _Terms, piece: Piece) -> list[Any]:
    """A piece's part of the variance of each context's value, and of four moments.

    Those are the contrast's second and third, and the two that give its degrees of freedom.
    """
    context = piece.rows.context
    scores = sum(piece.at(weights) * scorer.influence(piece) for scorer, weights in tables.sides)
    terms = piece.leverage_corrected(piece.share * (scores - tables.scored.ravel()[piece.pair]))
    terms += piece.mass * piece.at(tables.logging)
    whole = tables.worst[context] * terms + piece.mass * tables.influence[context]
    used = tables.used.ravel()[piece.pair] * piece.share
    moments = [
        piece.rows.moment(whole),
        piece.rows.moment(whole, 3),
        piece.rows.moment(used),
        piece.rows.moment(used, 4),
    ]
    return [piece.rows.squares_by(terms, context, len(tables.worst)), np.array(moments)]


class EmpiricalEstimator(Estimator):
    """The plug-in worst case, with an interval from the influence of each row.

    Where each fold has its own policy, every row is scored by the policy of its fold.
    The scores are pooled before the worst case is taken, so it meets no more noise than the whole log has.
    """

    def __init__(self, rewards: Rewards, sums: RowSums) -> None:
        super().__init__(rewards, sums.log)
        self.sums = sums
        self.masses = PairMasses(sums)
        self._sides: dict[tuple[SetAtRadius, int], PairErrors] = {}

    def _side(self, step: SetAtRadius, direction: int) -> PairErrors:
        if (step, direction) not in self._sides:
            self._sides[step, direction] = PairErrors(self.rewards, self.sums, self.masses, step, direction)
        return self._sides[step, direction]

    def _pooled(self, tables: Floats) -> Floats:
        """The folds' tables, each weighted by its share of the context."""
        if len(tables) == 1:
            return tables[0]
        share = self.masses.fold_mass.sum(axis=2, keepdims=True)
        return (share * tables).sum(axis=0) / share.sum(axis=0)

    def _values(self, contrast: Contrast, sides: dict[int, PairErrors]) -> tuple[Floats, Floats]:
        """Each context's value, and what the rewards of each pair's rows add to it."""
        values = np.zeros(self.layout.shape[0])
        scored = np.zeros(self.layout.shape)
        for direction, side in sides.items():
            weights = contrast.weights(direction)
            pooled = self._pooled(weights)
            values += context_values(pooled, side.q)
            scored += _mean((weights * side.fold_influence).sum(axis=0), self.masses.mass)
            if len(weights) > 1:
                # A pair whose rows all lie in one fold says nothing about the policies that have seen them.
                held = self.masses.fold_mass > 0
                change = np.where(held.sum(axis=0) == 1, (held * weights).sum(axis=0) - pooled, 0.0)
                values += context_values(change, side.q - np.sum(self.masses.mass * side.q))
        values += scored.sum(axis=1) if len(contrast.tables) > 1 else 0.0
        return values, scored

    def _by_fold(
        self, contrast: Contrast, sides: dict[int, PairErrors], ratio: Floats, rest: Floats
    ) -> Floats:
        """Each fold's own mean score under the pooled worst case. ``rest`` is what the contexts add to it."""
        mass = self.masses.fold_mass
        values = np.zeros(mass.shape[:2])
        for direction, side in sides.items():
            values += context_values(contrast.weights(direction), side.q + _mean(side.fold_influence, mass))
        contexts = mass.sum(axis=2)
        return (contexts * (ratio * values + rest)).sum(axis=1) / contexts.sum(axis=1)

    def _obstacle(self, used: Floats, worst: Floats, rewards: SetAtRadius) -> str | None:
        """Why the rows behind the pairs that are used are too few for an interval, if they are."""
        size = self.masses.size * informative_share(self.log, rewards)
        thin = (used * (size < THIN_ROWS - 1e-9)).sum(axis=1)
        share = max(
            float(contexts @ thin / (contexts @ used.sum(axis=1) or 1.0))
            for contexts in (self.layout.context_probability, worst)
        )
        if share <= _MOST_THIN_SHARE:
            return None
        return (
            f"{percent(share)} of the decisions, with or without the shift, fall on pairs that have fewer "
            f"than {THIN_ROWS} effective {self.log.unit_name} behind their worst case. Use fewer or coarser "
            "context columns, reward_model='fitted', a smaller reward set, or more data"
        )

    def _sums(self, contrast: Contrast, found: _Solved) -> Sequence[Floats]:
        """The variance of each context's value, and the contrast's moments, by one pass over the rows."""
        logging = self._logging_influence(contrast, {key: side.q[None] for key, side in found.sides.items()})
        sides = [(side.scorer, contrast.weights(direction)) for direction, side in found.sides.items()]
        logging = logging / self.layout.context_probability[:, None]
        used = found.worst[:, None] * found.used
        used = used * (self.masses.mass > 0)
        terms = _Terms(sides, found.scored, logging, found.worst, found.influence, used / (used.max() or 1.0))
        return self.sums.total(partial(_term_sums, terms))

    def _half_widths(self, found: _Solved, moments: Floats, repeated: Floats, confidence: float) -> Floats:
        """The interval's half-widths below and above the value: a quantile times each side's standard error."""
        worst = found.worst
        z = quantile(confidence)
        variance = moments[0] + worst**2 @ repeated
        freedom = float(kish_size(*moments[2:])) - 1
        # The pairs do not all hide their most at once. For equal pairs, the norm gives Wilson's limit of their total.
        hidden = np.linalg.norm(found.total(lambda side: side.hidden_variance(z), 2) * worst**2, axis=1)
        floored = z * np.sqrt(variance + hidden)
        # Wilson's limits already allow for the skew of two outcomes.
        third = 0.0 if has_two_outcomes(self.log) else moments[1]
        return np.maximum(floored, quantile(confidence, freedom) * skewed_error(variance, third, z))

    def _interval(
        self, contrast: Contrast, contexts: SetAtRadius, found: _Solved, confidence: float
    ) -> Floats:
        """The estimate less its bias, and the interval's lower and upper ends."""
        values = found.problem.batch.values
        nominal = self.layout.context_probability
        z = quantile(confidence)
        variance, moments = self._sums(contrast, found)
        repeated = (contrast.learning_variance() * found.sides[1].variance).sum(axis=1)
        down, up = self._half_widths(found, moments, repeated, confidence)

        variance = variance + repeated + found.total(lambda side: side.hidden_variance(z)[1], 2)
        # Within a group of a GroupShift, the sampled mix of contexts is noise in the group's value.
        mixing = within_groups(found.problem) / nominal
        variance += mixing**2 * self.masses.context_variance
        selection_bias = self._selection_bias(
            contexts, found.worst, values + np.sqrt(variance) * self._noise(_DRAWS)
        )
        bias = float(found.total(lambda side: side.bias) @ found.worst)
        best = found.value
        # A pair that was never logged counts as the worst reward, and may be the best.
        if (
            unknown := (found.used * (self.masses.mass == 0)) @ np.ptp(reward_ends(self.log, 1), axis=0)
        ).any():
            best = self._worst(contexts, (values + unknown)[None])[1].value[0]
        ends = [found.value - max(bias, 0) - down, best + _SELECTION_FACTOR * selection_bias + up]
        lower, upper = np.clip(ends, *self._value_range(contrast))
        return np.array([np.clip(found.value - bias + selection_bias, lower, upper), lower, upper])

    def estimate(
        self, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius, confidence: float | None
    ) -> Estimate:
        sides = {direction: self._side(rewards, direction) for direction in contrast.directions}
        values, scored = self._values(contrast, sides)
        problem, solution = self._worst(contexts, values[None])
        assert solution.probability is not None
        value = float(solution.value[0])
        worst = solution.probability
        influence = context_influence(problem, solution)
        ratio = worst / self.layout.context_probability
        by_fold = self._by_fold(contrast, sides, ratio, value + influence - ratio * values)
        # Scores pooled over folds can overshoot where rewards are rare.
        reported, by_fold = (np.clip(figure, *self._value_range(contrast)) for figure in (value, by_fold))
        if confidence is None:
            return Estimate(float(reported), by_fold)
        weights = {direction: self._pooled(contrast.weights(direction)) for direction in sides}
        found = _Solved(sides, weights, scored, problem, value, worst, influence)
        if obstacle := self._obstacle(found.used, worst, rewards):
            return Estimate(float(reported), by_fold, obstacle=obstacle)
        return Estimate(float(reported), by_fold, *self._interval(contrast, contexts, found, confidence))
