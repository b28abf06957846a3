"""The conditional distribution of the reward, put together from a mean, a scale and a shape.

The *scale* is the mean absolute residual. All three are fitted to rewards that are mapped to [0, 1].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..._core.arrays import Array, Floats, Integers
from ..._core.progress import progress
from ..._data.codes import numbered
from ..._data.contexts import Contexts
from .additive.basis import MOST_INDICATORS, Basis
from .additive.regressor import AdditiveRegressor
from .additive.training import Training
from .atoms import ATOMS, point_masses
from .blocks import BLOCK, blocks, one_thread
from .estimators import ClassProbabilities, PerAction, check_estimator, out_of_fold_means
from .placing import OrdinalCodes, Placed
from .sample import Sample
from .shapes import ExponentialTilt, LocationScale, RewardRange

# Residuals that differ by less than this share of the rewards' range are rounding.
_LEAST_SCALE = 1e-9
# A scale matters less to the worst case than a mean does, so it gets fewer boosted trees.
_SCALE_TREES = 30
# The residuals of a label with fewer rows are made of each other, so they say nothing of its scale.
_SCALE_LABEL_ROWS = 5
# A pair with this many rows is too large for a regression to memorise.
_FULL_PAIR = 20

# A function from contexts to a table (context, action).
Regression = Callable[[Placed], Floats]
# A function that places contexts on the basis of a fit.
Place = Callable[[Contexts], Placed]


@dataclass(frozen=True, eq=False)
class Constant:
    """The distribution for a log that holds only one reward."""

    reward: float
    actions: int
    atoms = 1

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        return np.array([self.reward]), np.ones((contexts.size, self.actions, 1))


@dataclass(frozen=True, eq=False)
class TwoPoint:
    """The distribution for a log with two distinct rewards, which its ``mean`` in [0, 1] determines."""

    outcomes: Floats
    actions: int
    place: Place
    mean: Regression
    atoms = 2

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        probability = np.empty((contexts.size, self.actions, 2))
        with one_thread():
            for span in _context_blocks(contexts, self.actions):
                probability[span, :, 1] = np.clip(self.mean(self.place(contexts.take(span))), 0, 1)
        probability[..., 0] = 1 - probability[..., 1]
        return self.outcomes, probability


@dataclass(frozen=True, eq=False)
class MeanScaleShape:
    """The distribution for a log with more than two distinct rewards.

    ``scale`` is None if all residuals were equally large. ``place`` gives the positions of
    the contexts, on which the shape may depend.
    """

    actions: int
    place: Place
    mean: Regression
    scale: AdditiveRegressor | None
    shape: LocationScale | ExponentialTilt

    @property
    def atoms(self) -> int:
        return self.shape.atoms

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        probability = np.empty((contexts.size, self.actions, self.atoms))
        outcomes = self.shape.shared_outcomes
        if by_pair := outcomes is None:
            outcomes = np.empty_like(probability)
        with one_thread():
            for span in _context_blocks(contexts, self.actions):
                values, chances = self._predict_block(contexts.take(span))
                probability[span] = chances.reshape(-1, self.actions, self.atoms)
                if by_pair:
                    outcomes[span] = values.reshape(-1, self.actions, self.atoms)
        return outcomes, probability

    def _predict_block(self, contexts: Contexts) -> tuple[Floats, Floats]:
        """The outcomes and the probabilities (pair, atom) of a few contexts."""
        placed = self.place(contexts)
        mean = np.clip(self.mean(placed), 0, 1).ravel()
        scale = np.ones(len(mean)) if self.scale is None else self.scale.table(placed.positions).ravel()
        positions = np.repeat(placed.positions.astype(np.float32), self.actions, axis=1)
        action = np.tile(np.arange(self.actions), contexts.size)
        features = _shape_features(positions, action, self.actions, mean, scale)
        return self.shape.at(features, action, mean, scale)


def _context_blocks(contexts: Contexts, actions: int) -> list[slice]:
    """Slices of the contexts that each hold a bounded number of pairs."""
    return blocks(contexts.size, size=max(1, 4 * BLOCK // actions))


def _shape_features(positions: Array, action: Integers, actions: int, mean: Floats, scale: Floats) -> Array:
    """The matrix (row, feature) on which a shape may depend. The ratios tell how near a mean is to a bound."""
    which = action == np.arange(actions)[:, None] if actions <= MOST_INDICATORS else action
    derived = [mean, np.log(scale), mean / scale, (1 - mean) / scale]
    return np.vstack([*derived, which, positions], dtype=np.float32).T


def fit_distribution(
    sample: Sample, contexts: Contexts, actions: int, estimator: Any
) -> Constant | ClassProbabilities | TwoPoint | MeanScaleShape:
    """Fit the kind of distribution that suits the rewards and the ``estimator``, which may be None."""
    if estimator is not None:
        check_estimator(estimator)
    distinct = np.unique(sample.reward)
    if len(distinct) == 1:
        return Constant(float(distinct[0]), actions)
    with progress("Fitting the reward model"):
        if estimator is not None and is_classifier(estimator):
            return ClassProbabilities.fit(estimator, sample, contexts, actions)
        fit = _Fit(sample, contexts, actions, RewardRange(float(distinct[0]), float(distinct[-1])))
        if len(distinct) == 2:
            mean = fit.additive_mean("logit")[0] if estimator is None else fit.estimated_mean(estimator)
            return TwoPoint(distinct, actions, fit.place, mean)
        if estimator is None:
            return fit.around(*fit.additive_mean("identity"))
        mean = fit.estimated_mean(estimator)
        return fit.around(mean, fit.honest_means(estimator, mean))


class _Fit:
    """The steps of fitting a mean, a scale and a shape to one sample."""

    def __init__(self, sample: Sample, contexts: Contexts, actions: int, reward_range: RewardRange) -> None:
        self.sample = sample
        self.contexts = contexts
        self.actions = actions
        self.range = reward_range
        self.reward = reward_range.to_unit(sample.reward)
        codes = OrdinalCodes.fit(contexts)
        matrix = codes(contexts)[sample.context]
        self.basis = Basis.fit(matrix, codes.categorical, sample.mass)
        self.positions = self.basis.positions(matrix)
        self.place = partial(Placed, codes=codes, basis=self.basis)

    def _additive(self, target: Floats, **options: Any) -> tuple[AdditiveRegressor, Floats]:
        """The additive model of a target, and its fitted values."""
        sample = self.sample
        model = AdditiveRegressor(**options)
        rows = Training(self.positions, sample.action, self.actions, target, sample.mass, sample.count)
        with one_thread():
            return model, model.fit_rows(self.basis, rows)

    def additive_mean(self, link: str) -> tuple[Regression, Floats]:
        """The built-in regression of the mean, and its fitted values."""
        model, fitted = self._additive(self.reward, link=link)
        return partial(_additive_table, model), fitted

    def estimated_mean(self, estimator: Any) -> Regression:
        """A user's regression of the mean. It sees the rewards in their own units."""
        models = PerAction.fit(estimator, self.sample, self.contexts, self.actions, self.sample.reward)
        return partial(_estimated_table, self.range, models)

    def honest_means(self, estimator: Any, mean: Regression) -> Floats:
        """Each row's mean by a user's regression, such that its residual shows the true noise.

        A row is held out for that, unless its pair has many rows that differ. Those cannot be memorised,
        and holding out all ties of one reward together would push the prediction away from that reward.
        """
        sample = self.sample
        pair = numbered(sample.action, sample.context)[0]
        is_full = ((np.bincount(pair, sample.count) >= _FULL_PAIR) & (np.bincount(pair) > 1))[pair]
        fitted = np.empty(len(sample))
        if not is_full.all():
            fitted = self.range.to_unit(out_of_fold_means(estimator, sample, self.contexts, self.actions))
        if is_full.any():
            context, place = np.unique(sample.context[is_full], return_inverse=True)
            fitted[is_full] = mean(self.place(self.contexts.take(context)))[place, sample.action[is_full]]
        return fitted

    def around(self, mean: Regression, fitted: Floats) -> MeanScaleShape:
        """Fit a scale and a shape to the residuals from the ``fitted`` values of a mean."""
        sample = self.sample
        fitted = np.clip(fitted, 0, 1)
        residual = self.reward - fitted
        scale_model = None
        scale = np.ones(len(sample))
        if np.ptp(np.abs(residual)) > _LEAST_SCALE:
            scale_model, scale = self._additive(
                np.abs(residual), link="log", max_trees=_SCALE_TREES, min_category_rows=_SCALE_LABEL_ROWS
            )
        features = _shape_features(self.positions, sample.action, self.actions, fitted, scale)
        reward_mass = np.bincount(np.unique(sample.reward, return_inverse=True)[1], sample.mass)
        shape: LocationScale | ExponentialTilt
        with one_thread():
            if len(reward_mass) > ATOMS and not len(point_masses(reward_mass)):
                shape = LocationScale.fit(features, residual / scale, sample.mass, self.range)
            else:
                shape = ExponentialTilt.fit(features, sample, self.actions, fitted, self.range)
        return MeanScaleShape(self.actions, self.place, mean, scale_model, shape)


def _additive_table(model: AdditiveRegressor, placed: Placed) -> Floats:
    return model.table(placed.positions)


def _estimated_table(reward_range: RewardRange, models: PerAction, placed: Placed) -> Floats:
    return reward_range.to_unit(models.predict(placed.contexts).reshape(placed.contexts.size, -1))
