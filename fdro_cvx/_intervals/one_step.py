"""Intervals for fitted rewards: a cross-fitted one-step estimate.

Each fold's model gives values v, worst-case weights w and a value, to which the fold's own rows add
the mean of w (π/π0) φ + the influence of their contexts. Estimated weights are not quite the worst,
so this is biased upward by about g, and the tangent φ lies below Q by about c:

    one-step − 2 g − z se  ≤  true value  ≤  one-step + c + z se
"""

from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from .._rewards.fitted import FittedRewards
from .._rewards.model import Rewards, needs_whole_support
from .._rewards.trust import percent
from .estimator import Contrast, Estimate, Estimator, quantile
from .influence import Tangent, context_influence
from .sides import Side, Step, net_rewards, solved, turned
from .units import Units

_LEAST_UNITS = 30
_LEAST_FREEDOM = 3
_LEAST_PROPENSITY = 1e-3
_LEAST_OVERLAP = 0.9


class OneStepEstimator(Estimator):
    """``models`` has, for each fold, the built-in model fitted to the other folds."""

    def __init__(self, rewards: Rewards, units: Units, models: list[FittedRewards]) -> None:
        super().__init__(rewards, units)
        self.models = models
        self._sides: dict[tuple[Step, int], tuple[Side, Floats]] = {}

    def _side(self, step: Step, direction: int) -> tuple[Side, Floats]:
        """The folds' Q, and (context, action) how far a tangent to Q lies below it, one error of the model away."""
        if (step, direction) in self._sides:
            return self._sides[step, direction]
        units, folds, values = self.units, len(self.models), direction * net_rewards(self.units)
        side, curvature = Side.empty(folds, self.layout.shape, len(values)), np.zeros(self.layout.shape)
        previous = None
        # The first model comes again at the end, to be set against the last.
        for turn, model in enumerate([*self.models, self.models[0]]):
            tangents = []
            for block in model.blocks(needs_whole_support(step.uncertainty_set)):
                block = turned(block, direction)
                solution, tangent = solved(block, step)
                first, batch = block.pairs[0], block.supports.batch
                tangents.append(tangent)
                if turn < folds:
                    side.q[turn].flat[block.pairs] = solution.value
                    rows = np.arange(*np.searchsorted(units.pair, [first, block.pairs[-1] + 1]))
                    rows = rows[units.fold[rows] == turn]
                    side.record(rows, units.pair[rows] - first, values[rows], solution, tangent)
                if previous is not None:
                    below = side.q[turn - 1].flat[block.pairs] + batch.mean(
                        previous(first + batch.cell, batch.values)
                    )
                    curvature.flat[block.pairs] += np.maximum(solution.value - below, 0.0)
            previous = Tangent.joined(tangents)
        # Two folds' models differ by 2K / (K − 1)² times the variance of either.
        self._sides[step, direction] = side, curvature * (folds - 1) ** 2 / (2 * folds**2)
        return self._sides[step, direction]

    @cached_property
    def _propensity(self) -> Floats:
        """Each row's logged propensity, or else an estimate that matches its fold's mix of actions."""
        units, rows = self.units, self.units.rows
        if rows.propensity is not None:
            return rows.propensity
        table, propensity = self.rewards.logging_policy, np.empty(len(rows))
        for fold in range(units.folds):
            own = units.fold == fold
            chances, mass = table[rows.context[own]], units.mass[own]
            chances *= np.bincount(rows.action[own], mass, table.shape[1]) / np.maximum(
                mass @ chances, 1e-300
            )
            propensity[own] = chances[np.arange(len(mass)), rows.action[own]] / chances.sum(axis=1)
        return np.maximum(propensity, _LEAST_PROPENSITY * np.bincount(rows.action, units.mass)[rows.action])

    def _errors(self, step: Step, values: Floats) -> tuple[float, Floats]:
        """g, from the folds' values spread out to the size of a model's error; and the mean's worst case."""
        mean = values.mean(axis=0)
        drawn = np.vstack([mean, mean + np.sqrt(len(values) - 1) * (values - mean)])
        solution = self._worst(step, drawn)[1]
        assert solution.probability is not None
        worst = solution.probability[: len(mean)]
        return max(float(np.mean(drawn[1:] @ worst - solution.value[1:])), 0.0), worst

    def _obstacle(self, contrast: Contrast, ratio: Floats, terms: Floats) -> str | None:
        units, used = self.units, np.abs(contrast.tables)
        wanted = (
            units.mass * ratio * self._at_rows(np.broadcast_to(used.sum(axis=2, keepdims=True), used.shape))
        )
        found = units.mass * ratio * self._at_rows(used) / self._propensity
        if not wanted.any():
            return None
        if found.sum() + 3 * np.sqrt(units.squares(found - wanted).sum()) < _LEAST_OVERLAP * wanted.sum():
            return (
                f"the log covers only about {percent(found.sum() / wanted.sum())} of the decisions: the rest are "
                "actions that the logging policy hardly ever took in those contexts, or the propensities are wrong"
            )
        if (size := units.effective_size(found)) < _LEAST_UNITS and not contrast.is_difference:
            unit = "rows" if units.rows.cluster is None else "clusters"
            return (
                f"the worst case rests on {size:.0f} effective {unit}, and {_LEAST_UNITS} are needed. "
                "Use a smaller context radius or more data"
            )
        if units.freedom(terms) < _LEAST_FREEDOM:
            return "a handful of rows, such as rare successes, hold all the variation. Use more data"
        return None

    def estimate(
        self, contrast: Contrast, contexts: Step, rewards: Step, confidence: float | None
    ) -> Estimate:
        units, at = self.units, (self.units.fold, self.units.rows.context)
        sides = {direction: self._side(rewards, direction)[0] for direction in contrast.directions}
        weights = {direction: contrast.weights(direction) for direction in sides}
        values = np.sum([(weights[key] * side.q).sum(axis=2) for key, side in sides.items()], axis=0)
        problem, solution = self._worst(contexts, values)
        assert solution.probability is not None
        ratio = (solution.probability.reshape(values.shape) / self.layout.context_probability)[at]
        scale = {key: ratio * self._at_rows(weights[key]) / self._propensity for key in sides}
        scores = solution.value[units.fold] + context_influence(problem, solution).reshape(values.shape)[at]
        scores += sum(scale[key] * side.influence for key, side in sides.items())
        scores += ratio * self._logging_influence(contrast, {key: side.q for key, side in sides.items()})
        one_step = float(units.mass @ scores)
        typical = {key: weights[key].mean(axis=0) for key in sides}
        gain, worst = self._errors(
            contexts, sum((typical[key] * side.q).sum(axis=2) for key, side in sides.items())
        )  # type: ignore[arg-type]
        low, high = self._possible(contrast)
        value = float(np.clip(one_step - gain, low, high))
        by_fold = np.bincount(units.fold, units.mass * scores) / np.bincount(units.fold, units.mass) - gain
        if confidence is None:
            return Estimate(value, by_fold)

        terms = units.mass * (scores - one_step)
        # At saturation Q is flat, though a slightly better mean would raise it.
        hidden = units.mass * sum(scale[key] * side.saturated * side.residual for key, side in sides.items())
        if obstacle := self._obstacle(contrast, ratio, terms + hidden):
            return Estimate(value, by_fold, obstacle=obstacle)
        unstable = np.sqrt(contrast.instability()).ravel()[units.pair]
        repeated = units.squares(units.mass * ratio * unstable / self._propensity * sides[1].influence).sum()
        t = quantile(confidence, min(units.freedom(terms + hidden), units.size - 1))
        down, up = (t * np.sqrt(units.squares(each).sum() + repeated) for each in (terms, terms + hidden))
        curvature = worst @ sum((typical[key] * self._side(rewards, key)[1]).sum(axis=1) for key in sides)
        lower, upper = np.clip([one_step - 2 * gain - down, one_step + curvature + up], low, high)
        return Estimate(value, by_fold, value, lower, upper)
