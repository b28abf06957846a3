"""The additive model as a scikit-learn regressor."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ...._core.arrays import Floats, Integers
from .basis import Basis
from .corrections import FULL_PAIR, BoostedTrees, Correction, RandomEffects
from .links import LINKS
from .smooth import fit_smooth
from .training import Training


class AdditiveRegressor(RegressorMixin, BaseEstimator):
    """A smooth additive model that is partly shared between actions, and corrections of its residuals.

    ``X`` is a matrix of numbers. Its last column is the action, numbered from 0, and the others are the
    context, in which NaN is a missing number.

    Parameters
    ----------
    link : {"identity", "logit", "log"}
        For any target, for one that has both zeros and ones, or for one with a positive mean that is
        never negative.
    categorical_features : collection of int
        The columns of the context that hold codes of categories. An unknown code gets the pooled prediction.
    actions : int, optional
        The number of actions, if the last ones may have no rows. Those get what the others share.
    max_trees : int
        The most boosted trees that may correct the smooth model.
    min_category_rows : int
        The fewest rows with which one of a column's many categories gets a random effect.
    """

    def __init__(
        self,
        link: str = "identity",
        categorical_features: Collection[int] = (),
        actions: int | None = None,
        max_trees: int = 120,
        min_category_rows: int = 0,
    ) -> None:
        self.link = link
        self.categorical_features = categorical_features
        self.actions = actions
        self.max_trees = max_trees
        self.min_category_rows = min_category_rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, count: Any = None) -> Self:
        """Fit to rows that each stand for ``count`` copies.

        A row's positive ``sample_weight`` is the number of observations that it is worth, with all its
        copies, so larger weights mean less shrinkage. Both default to 1.
        """
        self.fit_predict(X, y, sample_weight, count)
        return self

    def fit_predict(self, X: Any, y: Any, sample_weight: Any = None, count: Any = None) -> Floats:
        """Fit as ``fit`` does, and return the fitted mean of each row, which a rare category gives without it."""
        X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan", y_numeric=True)
        action = _action(X, self.actions)
        order = np.argsort(action, kind="stable")
        contexts = X[order, :-1]
        weight, count = (
            np.ones(len(y)) if given is None else np.asarray(given, float)[order]
            for given in (sample_weight, count)
        )
        basis = Basis.fit(contexts, self.categorical_features, weight)
        actions = self.actions or int(action.max()) + 1
        rows = Training(basis.positions(contexts), action[order], actions, y[order], weight, count)
        fitted = np.empty(len(y))
        fitted[order] = self.fit_rows(basis, rows)
        return fitted

    def fit_rows(self, basis: Basis, rows: Training) -> Floats:
        """Fit to rows that are already placed on a basis, which several fits may share. Return their fitted means."""
        link = LINKS[self.link]
        self.actions_ = rows.actions
        self.basis_ = basis
        self.center_, self.scale_ = link.units(rows.target, rows.weight)
        rows = replace(rows, target=(rows.target - self.center_) / self.scale_)
        self.smooth_, mean = fit_smooth(basis.components(rows.positions, rows.weight), rows, link)
        return self.center_ + self.scale_ * self._fit_corrections(rows, mean)

    def _fit_corrections(self, rows: Training, mean: Floats) -> Floats:
        """Fit each correction to what the ones before it leave, and return the corrected means."""
        self.corrections_: list[Correction] = []
        link = self.smooth_.link

        def with_effects(mean: Floats, thin: bool) -> Floats:
            for column, axis in enumerate(self.basis_.axes):
                is_thin = rows.weight.sum() < FULL_PAIR * len(axis.points) * rows.actions
                if axis.high_cardinality and is_thin == thin:
                    effects, of_rows = RandomEffects.fit(column, rows, mean, self.min_category_rows)
                    self.corrections_.append(effects)
                    mean = link.corrected(mean, of_rows)
            return mean

        mean = with_effects(mean, thin=False)
        if trees := BoostedTrees.fit(self.basis_, rows, mean, self.max_trees):
            self.corrections_.append(trees)
            mean = link.corrected(mean, trees.at(rows.positions, rows.action, mean))
        # The effect of a category with few rows betrays their targets, which trees would learn to read from the mean.
        return with_effects(mean, thin=True)

    def predict(self, X: Any) -> Floats:
        """The mean of each row's context under its action."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return self.table(self.basis_.positions(X[:, :-1]))[np.arange(len(X)), _action(X, self.actions_)]

    def table(self, positions: Floats) -> Floats:
        """The mean (context, action) of contexts at ``positions`` (column, context) on the basis."""
        contexts = positions.shape[1]
        mean = self.smooth_.table(positions).ravel()
        if self.corrections_:
            positions = np.repeat(positions, self.actions_, axis=1)
            action = np.tile(np.arange(self.actions_), contexts)
            for correction in self.corrections_:
                mean = self.smooth_.link.corrected(mean, correction.at(positions, action, mean))
        return self.center_ + self.scale_ * mean.reshape(contexts, self.actions_)


def _action(X: Floats, actions: int | None) -> Integers:
    """The last column as whole numbers from 0, and below ``actions`` if that is known."""
    column = X[:, -1]
    if not ((column >= 0) & (column < (actions or np.inf)) & (column == np.floor(column))).all():
        raise ValueError("The last column of X must hold the numbers of known actions, counted from 0.")
    return column.astype(np.int64)
