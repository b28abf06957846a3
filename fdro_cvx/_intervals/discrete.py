"""Intervals for the empirical reward model.

With V the plug-in value, b the jackknife bias of the pairs' worst cases, and g what the worst case
over contexts gains from noise in their values:

    V − max(b, 0) − z se  ≤  true value  ≤  V + 2.5 g + z se
"""

from functools import cached_property

import numpy as np

from .._base.arrays import Floats
from .._rewards.empirical import EmpiricalRewards
from .._rewards.model import BLOCK_ATOMS
from .._rewards.trust import THIN_ROWS, percent
from .cells import CellErrors, CellSide
from .estimator import Contrast, Estimate, Estimator, quantile
from .influence import context_influence, within_groups
from .sides import Step, reward_ends
from .units import Units

_DRAWS = 50
# Noise added to noisy values gains less than the first noise did. The factor comes from simulation.
_GAIN_FACTOR = 2.5
_MOST_THIN_SHARE = 0.25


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
        mass = np.bincount(units.fold * pairs + units.pair, units.mass, units.folds * pairs)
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

    def _noise_gain(self, step: Step, values: Floats, worst: Floats, spread: Floats) -> float:
        """g: the mean of p*·v′ − robust(v′) over draws v′ of the contexts' values."""
        random = np.random.default_rng(0)
        draws = int(np.clip(BLOCK_ATOMS // len(values), 4, _DRAWS))
        noise = spread * random.standard_normal((draws // 2, len(values)))
        drawn = values + np.vstack([noise, -noise])
        return max(float(np.mean(drawn @ worst - self._worst(step, drawn)[1].value)), 0.0)

    def _obstacle(self, weights: Floats, worst: Floats) -> str | None:
        thin = (weights * self.errors.thin).sum(axis=1)
        share = max(
            float(contexts @ thin / (contexts @ weights.sum(axis=1) or 1.0))
            for contexts in (self.layout.context_probability, worst)
        )
        if share <= _MOST_THIN_SHARE:
            return None
        unit = "rows" if self.units.rows.cluster is None else "clusters"
        return (
            f"{percent(share)} of the decisions, with or without the shift, fall on pairs that have fewer than "
            f"{THIN_ROWS} effective {unit}. Use fewer or coarser context columns, reward_model='fitted', or more data"
        )

    def estimate(
        self, contrast: Contrast, contexts: Step, rewards: Step, confidence: float | None
    ) -> Estimate:
        units, errors, context = self.units, self.errors, self.units.rows.context
        sides = {direction: self._side(rewards, direction) for direction in contrast.directions}
        values, scores = self._values(contrast, sides)
        problem, solution = self._worst(contexts, values[None])
        assert solution.probability is not None
        value, worst, nominal = (
            float(solution.value[0]),
            solution.probability,
            self.layout.context_probability,
        )
        influence, ratio = context_influence(problem, solution), worst / nominal
        by_fold = self._by_fold(contrast, sides, ratio, value + influence - ratio * values)
        if confidence is None:
            return Estimate(value, by_fold)
        weights = {direction: self._pooled(contrast.weights(direction)) for direction in sides}
        used = np.sum(list(weights.values()), axis=0)
        if obstacle := self._obstacle(used, worst):
            return Estimate(value, by_fold, obstacle=obstacle)

        logging = self._logging_influence(contrast, {key: side.q[None] for key, side in sides.items()})
        terms = errors.centred(scores) + units.mass / nominal[context] * logging
        repeated = (contrast.instability() * sides[1].variance).sum(axis=1)
        variance = units.squares(worst[context] * terms + units.mass * influence[context]).sum()
        variance += worst**2 @ repeated
        z = quantile(confidence)
        below, above = sum((weights[key] ** 2 * side.shortfall(z)).sum(axis=2) for key, side in sides.items())  # type: ignore[misc]
        t = quantile(
            confidence, units.freedom((worst[:, None] * used).ravel()[units.pair] * errors.share) - 1
        )
        down, up = (
            max(t * np.sqrt(variance), z * np.sqrt(variance + worst**2 @ more)) for more in (below, above)
        )

        # Within a group of a GroupShift, the sampled mix of contexts is noise in the group's value.
        mixing = (within_groups(contexts.uncertainty_set, problem) / nominal) ** 2
        mixing *= units.squares_by(units.mass, context, len(values))
        spread = np.sqrt(units.squares_by(terms, context, len(values)) + repeated + above + mixing)
        gain = self._noise_gain(contexts, values, worst, spread)
        bias = float(worst @ sum((weights[key] * side.bias).sum(axis=1) for key, side in sides.items()))
        # A pair that was never logged counts as the worst reward, and may be the best.
        unknown = (used * (errors.mass == 0)) @ np.ptp(reward_ends(units, 1), axis=0)
        best = float(self._worst(contexts, (values + unknown)[None])[1].value[0]) if unknown.any() else value
        ends = [value - max(bias, 0) - down, best + _GAIN_FACTOR * gain + up]
        lower, upper = np.clip(ends, *self._possible(contrast))
        return Estimate(value, by_fold, float(np.clip(value - bias + gain, lower, upper)), lower, upper)
