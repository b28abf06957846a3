"""The conditional distribution of the reward, put together from a mean, a scale and a shape.

The *scale* is the mean absolute residual. All three are fitted to rewards that are mapped to [0, 1].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..._core.arrays import Array, Floats, Integers
from ..._core.progress import progress
from ..._data.codes import numbered
from ..._data.columns import label
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers
from .additive.basis import MOST_INDICATORS, Basis
from .additive.regressor import AdditiveRegressor
from .atoms import ATOMS, point_masses
from .blocks import BLOCK, blocks, one_thread
from .estimators import ClassProbabilities, PerAction, check_estimator, out_of_fold_means
from .sample import Sample
from .shapes import ExponentialTilt, LocationScale, RewardRange

# Residuals that differ by less than this share of the rewards' range are rounding.
_LEAST_SCALE = 1e-9
# A scale matters less to the worst case than a mean does, so it gets fewer boosted trees.
_SCALE_TREES = 30
# A pair with this many rows is too large for a regression to memorise.
_FULL_PAIR = 20

# A function from contexts to a table (context, action).
Regression = Callable[[Contexts], Floats]


@dataclass(frozen=True, eq=False)
class OrdinalCodes:
    """Turns contexts into the matrix that the additive model reads: numbers, and codes for labels.

    ``labels`` has the sorted labels of each column that is not numeric. Any other label gets the code −1.
    """

    names: list[str]
    labels: dict[str, pd.Index]

    @classmethod
    def fit(cls, contexts: Contexts) -> Self:
        """The codes of the labels that these contexts have."""
        labels = {
            name: pd.Index(np.unique([label(level) for level in pd.unique(column)]))
            for name, column in contexts.columns.items()
            if name not in contexts.numeric
        }
        return cls(list(contexts.columns), labels)

    @property
    def categorical(self) -> list[int]:
        """The places of the columns that hold codes."""
        return [place for place, name in enumerate(self.names) if name in self.labels]

    def __call__(self, contexts: Contexts) -> Floats:
        """The matrix (context, column)."""
        matrix = np.empty((contexts.size, len(self.names)), order="F")
        for place, name in enumerate(self.names):
            column = contexts.columns[name]
            if name in self.labels:
                index, levels = pd.factorize(column, use_na_sentinel=False)
                matrix[:, place] = self.labels[name].get_indexer([label(level) for level in levels])[index]
            else:
                matrix[:, place] = as_numbers(name, column)
        return matrix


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
    mean: Regression
    atoms = 2

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        probability = np.empty((contexts.size, self.actions, 2))
        with one_thread():
            for span in _context_blocks(contexts, self.actions):
                probability[span, :, 1] = np.clip(self.mean(contexts.take(span)), 0, 1)
        probability[..., 0] = 1 - probability[..., 1]
        return self.outcomes, probability


@dataclass(frozen=True, eq=False)
class MeanScaleShape:
    """The distribution for a log with more than two distinct rewards.

    ``scale`` is None if all residuals were equally large. ``codes`` and ``basis`` give the positions of
    the contexts, on which the shape may depend.
    """

    actions: int
    codes: OrdinalCodes
    basis: Basis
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
        matrix = self.codes(contexts)
        mean = np.clip(self.mean(contexts), 0, 1).ravel()
        scale = np.ones(len(mean)) if self.scale is None else self.scale.predict_each_action(matrix).ravel()
        positions = np.repeat(self.basis.positions(matrix), self.actions, axis=1)
        action = np.tile(np.arange(self.actions), contexts.size)
        features = _shape_features(positions, action, self.actions, mean, scale)
        return self.shape.at(features, action, mean, scale)


def _context_blocks(contexts: Contexts, actions: int) -> list[slice]:
    """Slices of the contexts that each hold a bounded number of pairs."""
    return blocks(contexts.size, size=max(1, 4 * BLOCK // actions))


def _shape_features(positions: Floats, action: Integers, actions: int, mean: Floats, scale: Floats) -> Array:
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
            return TwoPoint(distinct, actions, mean)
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
        self.codes = OrdinalCodes.fit(contexts)
        self.matrix = self.codes(contexts)[sample.context]

    def _additive(self, target: Floats, **options: Any) -> tuple[AdditiveRegressor, Floats]:
        """The additive model of a target, and its fitted values."""
        model = AdditiveRegressor(
            categorical_features=self.codes.categorical, actions=self.actions, **options
        )
        features = np.column_stack([self.matrix, self.sample.action])
        with one_thread():
            return model, model.fit_predict(features, target, self.sample.mass, self.sample.count)

    def additive_mean(self, link: str) -> tuple[Regression, Floats]:
        """The built-in regression of the mean, and its fitted values."""
        model, fitted = self._additive(self.reward, link=link)
        return partial(_additive_table, self.codes, model), fitted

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
            fitted[is_full] = mean(self.contexts.take(context))[place, sample.action[is_full]]
        return fitted

    def around(self, mean: Regression, fitted: Floats) -> MeanScaleShape:
        """Fit a scale and a shape to the residuals from the ``fitted`` values of a mean."""
        sample = self.sample
        fitted = np.clip(fitted, 0, 1)
        residual = self.reward - fitted
        scale_model = None
        scale = np.ones(len(sample))
        if np.ptp(np.abs(residual)) > _LEAST_SCALE:
            scale_model, scale = self._additive(np.abs(residual), link="log", max_trees=_SCALE_TREES)
        basis = Basis.fit(self.matrix, self.codes.categorical, sample.mass)
        features = _shape_features(basis.positions(self.matrix), sample.action, self.actions, fitted, scale)
        reward_mass = np.bincount(np.unique(sample.reward, return_inverse=True)[1], sample.mass)
        shape: LocationScale | ExponentialTilt
        with one_thread():
            if len(reward_mass) > ATOMS and not len(point_masses(reward_mass)):
                shape = LocationScale.fit(features, residual / scale, sample.mass, self.range)
            else:
                shape = ExponentialTilt.fit(features, sample, self.actions, fitted, self.range)
        return MeanScaleShape(self.actions, self.codes, basis, mean, scale_model, shape)


def _additive_table(codes: OrdinalCodes, model: AdditiveRegressor, contexts: Contexts) -> Floats:
    return model.predict_each_action(codes(contexts))


def _estimated_table(reward_range: RewardRange, models: PerAction, contexts: Contexts) -> Floats:
    return reward_range.to_unit(models.predict(contexts).reshape(contexts.size, -1))
