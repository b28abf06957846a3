"""Intervals for fitted rewards: a cross-fitted one-step estimate.

Each fold's model gives a value and worst-case weights w, and the fold's own rows add the mean of
w (π/π0) φ and of their contexts' influence. Estimated weights are not quite the worst, so this is
biased upward by about g, and the tangent φ lies below Q by about c:

    one-step − max(2 g, h) − z se  ≤  true value  ≤  one-step + c + z se

A model that shrinks weak effects to nothing has g = 0 whatever it misses. So h is the same bias
from differences between contexts that are just too small to detect.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Floats
from ..._core.checks import percent
from ..._data.log import LogData
from ..._data.rows import Rows, kish_size
from ..._factored import context_values
from ..._rewards.fitted import FittedRewards
from ..._rewards.model import Rewards, q_with_influence
from ..._sets.influence import InfluenceFunction
from ..._worst_case.problem import Problem, SetAtRadius
from .context_influence import context_influence, within_groups
from .estimator import (
    Contrast,
    Estimate,
    Estimator,
    informative_share,
    jump_sums,
    quantile,
    skewed_error,
    typical_jumps,
)
from .row_sums import Piece

# Estimated propensities are at least this part of their action's overall share.
_LEAST_PROPENSITY = 1e-3

_DRAWS = 10
_LEAST_UNITS = 30
_LEAST_FREEDOM = 3
_LEAST_OVERLAP = 0.9


@dataclass(frozen=True, eq=False)
class _CrossFittedSide:
    """The worst case of the rewards, or of their negatives, under each fold's model.

    ``q`` is over (model, context, action). ``curvature`` is how far a tangent to each pair's Q lies
    below it, one model error away. The other arrays are over the rows, each under the model that has
    not seen it: its influence φ, its distance from the mean, and whether its pair is saturated.
    """

    q: Floats
    curvature: Floats
    influence: Floats
    residual: Floats
    saturated: Array


def _cross_fitted(
    piece: Piece, models: list[FittedRewards], step: SetAtRadius, direction: int
) -> _CrossFittedSide:
    """One side of the reward layer, for rows sorted by pair. ``models`` has, for each fold, that of the others."""
    folds = len(models)
    layout = models[0].layout
    values = direction * (layout.sign * piece.rows.reward - models[0].cost[piece.rows.action])
    q = np.zeros((folds, *layout.shape))
    gaps = np.zeros(layout.shape)
    influence, residual = np.zeros((2, len(values)))
    saturated = np.zeros(len(values), dtype=bool)
    previous = None
    for fold, model in enumerate(models):
        functions = []
        for block in model.blocks_for(step.uncertainty_set):
            supports = block.with_direction(direction).supports
            solution, function = q_with_influence(supports, step)
            functions.append(function)
            q[fold].flat[block.pairs] = solution.value

            first = block.pairs[0]
            rows = np.arange(*np.searchsorted(piece.pair, [first, block.pairs[-1] + 1]))
            rows = rows[piece.fold[rows] == fold]
            cells = piece.pair[rows] - first
            influence[rows] = function(cells, values[rows])
            residual[rows] = values[rows] - solution.nominal_value[cells]
            saturated[rows] = function.anchors.saturated[cells]

            if previous is not None:
                batch = supports.batch
                moved = batch.mean(previous(first + batch.cell, batch.values))
                above_tangent = solution.value - q[fold - 1].flat[block.pairs] - moved
                gaps.flat[block.pairs] += np.maximum(above_tangent, 0)
        previous = InfluenceFunction.joined(functions)
    # Each of the K − 1 gaps spans two folds' models, which differ by 2K / (K − 1)² times the variance of either.
    return _CrossFittedSide(q, gaps * (folds - 1) / (2 * folds), influence, residual, saturated)


def _estimated_propensity(piece: Piece, logging_policy: Floats) -> Floats:
    """The chance of each row's action, rescaled to its fold's mix of actions, since sites may differ in it."""
    rows = piece.rows
    propensity = np.empty(len(piece.rows))
    for fold in range(piece.fold.max() + 1):
        held = piece.fold == fold
        chances = logging_policy[rows.context[held]]
        mass = piece.mass[held]
        action = rows.action[held]
        chances *= np.bincount(action, mass, chances.shape[1]) / np.maximum(mass @ chances, 1e-300)
        propensity[held] = chances[np.arange(len(mass)), action] / chances.sum(axis=1)
    return np.maximum(propensity, _LEAST_PROPENSITY * np.bincount(rows.action, piece.mass)[rows.action])


@dataclass(frozen=True, eq=False)
class _Solved:
    """A contrast whose worst case over contexts has been found under each fold's model.

    ``ratios`` is w, the worst case over the nominal, as (fold, context). ``inverse`` is each row's
    importance weight π/π0 by direction, and ``scores`` is each row's one-step score.
    """

    sides: dict[int, _CrossFittedSide]
    ratios: Floats
    inverse: dict[int, Floats]
    scores: Floats
    # The contexts' values under the folds' mean model, their worst case, and g.
    problem: Problem
    worst: Floats
    selection_bias: float


def _freedom(rows: Rows, terms: Floats) -> float:
    """Satterthwaite's degrees of freedom for the variance of a sum whose terms have these sizes."""
    terms = terms / (np.abs(terms).max() or 1.0)
    return float(kish_size(rows.moment(terms), rows.moment(terms, 4)))


class OneStepEstimator(Estimator):
    """The estimate from all of a log's ``rows``, which are merged and in folds.

    ``models`` has, for each fold, the nuisance model that was fitted to the other folds.
    """

    def __init__(self, rewards: Rewards, log: LogData, rows: Rows, models: list[FittedRewards]) -> None:
        super().__init__(rewards, log)
        self.rows = rows
        self.piece = Piece(log.cells.mass, rows)
        self.models = models
        self._sides: dict[tuple[SetAtRadius, int], _CrossFittedSide] = {}
        # Picks each row's entry from an array over (fold, context).
        self._by_row = self.piece.fold, rows.context

    def _side(self, step: SetAtRadius, direction: int) -> _CrossFittedSide:
        if (step, direction) not in self._sides:
            self._sides[step, direction] = _cross_fitted(self.piece, self.models, step, direction)
        return self._sides[step, direction]

    @cached_property
    def _propensity(self) -> Floats:
        logged = self.piece.rows.propensity
        return _estimated_propensity(self.piece, self.rewards.logging_policy) if logged is None else logged

    def _solve(self, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius) -> _Solved:
        sides = {direction: self._side(rewards, direction) for direction in contrast.directions}
        weights = {direction: contrast.weights(direction) for direction in sides}
        q = {direction: side.q for direction, side in sides.items()}
        values = np.sum([context_values(weights[key], q[key]) for key in sides], axis=0)
        problem, solution = self._worst(contexts, values)
        assert solution.probability is not None
        ratios = solution.probability.reshape(values.shape) / self.layout.context_probability
        inverse = {key: self.piece.at(weights[key]) / self._propensity for key in sides}
        correction = sum(inverse[key] * side.influence for key, side in sides.items())
        scores = (solution.value[:, None] + context_influence(problem, solution).reshape(values.shape))[
            self._by_row
        ]
        scores += ratios[self._by_row] * (correction + self.piece.at(self._logging_influence(contrast, q)))

        # The folds' models differ from their mean by 1 / √(K − 1) of a model's error.
        values = np.sum([context_values(weights[key].mean(axis=0), q[key]) for key in sides], axis=0)
        mean = values.mean(axis=0)
        problem, solution = self._worst(contexts, mean[None])
        assert solution.probability is not None
        bias = self._selection_bias(
            contexts, solution.probability, mean + np.sqrt(len(values) - 1) * (values - mean)
        )
        return _Solved(sides, ratios, inverse, scores, problem, solution.probability, bias)

    def _undetected_bias(self, contexts: SetAtRadius, found: _Solved) -> float:
        """The selection bias h from differences between contexts that the model may have missed.

        With d effects, a variance of the values of up to min(d, 2 √(2d)) sampling variances may go unseen.
        """
        columns = self.layout.contexts.columns
        numeric = self.layout.contexts.numeric
        effects = sum(1 if name in numeric else len(pd.unique(columns[name])) - 1 for name in columns)
        terms = sum(found.inverse[key] * side.influence for key, side in found.sides.items())
        variance = min(effects, 2 * np.sqrt(2 * effects)) * self.rows.moment(self.piece.mass * terms)
        noise = self._noise(_DRAWS)
        problem = contexts.on(self.layout.population.with_rows(noise))
        noise -= within_groups(problem).reshape(noise.shape)
        noise *= np.sqrt(variance / np.mean(noise**2 @ self.layout.context_probability))
        return self._selection_bias(contexts, found.worst, found.problem.batch.values + noise)

    def _obstacle(
        self, contrast: Contrast, rewards: SetAtRadius, found: _Solved, terms: Floats
    ) -> str | None:
        """Why the log's overlap or its effective size is too poor for an interval, if it is."""
        piece = self.piece
        weight = self.piece.mass * found.ratios[self._by_row]
        wanted = (
            weight * np.broadcast_to(np.abs(contrast.tables).sum(axis=2), found.ratios.shape)[self._by_row]
        )
        logged = weight * sum(found.inverse.values())
        if logged.sum() + 3 * np.sqrt(self.rows.moment(logged - wanted)) < _LEAST_OVERLAP * wanted.sum():
            return (
                f"the log covers only about {percent(logged.sum() / wanted.sum())} of the decisions. The rest "
                "are actions that were hardly ever taken in those contexts, or the propensities are wrong"
            )
        # Where two policies hardly differ, few rows bear on their difference, and its interval is still sound.
        counted = [piece.mass * found.ratios.mean(axis=0)[piece.rows.context]]
        counted += [] if contrast.is_difference else [logged]
        share = np.average(informative_share(self.log, rewards).ravel()[piece.pair], weights=logged + 1e-300)
        if (size := share * min(map(self.rows.effective_units, counted))) < _LEAST_UNITS:
            return (
                f"the worst case rests on {size:.0f} effective {self.log.unit_name}, and {_LEAST_UNITS} are needed. "
                "Use smaller sets or more data"
            )
        if 0 < _freedom(self.rows, terms) < _LEAST_FREEDOM:
            return (
                f"a few {self.log.unit_name} with rare rewards or extreme weights hold nearly all the variance. "
                "Use smaller sets or more data"
            )
        return None

    def _half_widths(
        self, contrast: Contrast, found: _Solved, terms: Floats, hidden: Floats, confidence: float
    ) -> Floats:
        """The interval's half-widths below and above the estimate: a quantile times each side's standard error."""
        piece = self.piece
        weight = self.piece.mass * found.ratios[self._by_row]
        z = quantile(confidence)
        unstable = np.sqrt(contrast.learning_variance()).ravel()[piece.pair] / self._propensity
        repeated = self.rows.moment(weight * unstable * found.sides[1].influence)
        errors = [
            skewed_error(self.rows.moment(each) + repeated, self.rows.moment(each, 3), z)[end]
            for end, each in enumerate([terms, terms + hidden])
        ]
        # With no click among a policy's rows the terms are all but equal, yet z² of its rows might have been clicks.
        unseen = np.zeros(2)
        for key, side in found.sides.items():
            if (logged := weight * found.inverse[key]).any():
                jumps = typical_jumps(jump_sums(piece.mass, side.residual))
                unseen = np.maximum(
                    unseen, jumps * logged.sum() * z**2 / (self.rows.effective_units(logged) + z**2)
                )
        freedom = min(_freedom(self.rows, terms + hidden), self.rows.units - 1)
        return np.maximum(quantile(confidence, freedom) * np.array(errors), unseen)

    def estimate(
        self, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius, confidence: float | None
    ) -> Estimate:
        piece = self.piece
        found = self._solve(contrast, contexts, rewards)
        possible = self._value_range(contrast)
        one_step = float(piece.mass @ found.scores)
        value = float(np.clip(one_step - found.selection_bias, *possible))
        by_fold = np.bincount(piece.fold, piece.mass * found.scores) / np.bincount(piece.fold, piece.mass)
        by_fold = np.clip(by_fold - found.selection_bias, *possible)
        if confidence is None:
            return Estimate(value, by_fold)
        if not contrast.tables.any():
            return Estimate(value, by_fold, 0.0, 0.0, 0.0)
        terms = piece.mass * (found.scores - one_step)
        sides = found.sides.items()
        # At saturation Q is flat, though a slightly better mean would raise it.
        hidden = sum(found.inverse[key] * side.saturated * side.residual for key, side in sides)
        hidden = piece.mass * found.ratios[self._by_row] * hidden
        if obstacle := self._obstacle(contrast, rewards, found, terms + hidden):
            return Estimate(value, by_fold, obstacle=obstacle)
        down, up = self._half_widths(contrast, found, terms, hidden, confidence)
        down += max(2 * found.selection_bias, self._undetected_bias(contexts, found))
        up += sum(
            found.worst @ context_values(contrast.weights(key).mean(axis=0), side.curvature)
            for key, side in sides
        )
        lower, upper = np.clip([one_step - down, one_step + up], *possible)
        return Estimate(value, by_fold, value, lower, upper)
