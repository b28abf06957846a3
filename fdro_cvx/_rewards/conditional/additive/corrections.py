"""Models of what a smooth model leaves in its residuals.

Random effects take columns with many categories, and boosted trees take steps and deep interactions.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ...._core.arrays import Array, Floats, Integers
from .basis import Basis
from .training import Training

_VALIDATION_SHARE = 0.25
_LEAST_ROWS = 200
# With more rows than this, the validation rows are not worth a second fit, nor are small steps.
_MOST_REFITTED = 100_000
_MOST_COPIES = 1.5


class Correction(Protocol):
    """A fitted model of the residuals."""

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        """What to add to the ``mean`` so far of each row, given its ``positions`` (column, row) and action."""


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """A shrunken mean residual for each category of one column, and another for each of its actions.

    ``pairs`` lists category × actions + action for the pairs that occur, in the order of ``by_pair``.
    The last entry of ``by_category`` is 0, and serves an unknown category.
    """

    column: int
    actions: int
    by_category: Floats
    pairs: Integers
    by_pair: Floats

    @classmethod
    def fit(cls, column: int, rows: Training, mean: Floats) -> Self:
        """Fit the effects of one column to what the ``mean`` so far leaves of the target."""
        residual = rows.target - mean
        category = rows.positions[column].astype(np.int64)
        by_category = shrunken_means(category, residual, rows.weight)
        pairs, pair = np.unique(category * rows.actions + rows.action, return_inverse=True)
        by_pair = shrunken_means(pair, residual - by_category[category], rows.weight)
        return cls(column, rows.actions, np.append(by_category, 0.0), pairs, by_pair)

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        category = positions[self.column].astype(np.int64)
        pair = category * self.actions + action
        place = np.minimum(np.searchsorted(self.pairs, pair), len(self.pairs) - 1)
        return self.by_category[category] + np.where(self.pairs[place] == pair, self.by_pair[place], 0.0)


def shrunken_means(group: Integers, residual: Floats, weight: Floats) -> Floats:
    """Each group's random effect, or zeros if the groups do not clearly differ.

    The variance between groups is estimated as the mean product of two residuals of one group.
    """
    size = np.bincount(group, weight)
    total = np.bincount(group, weight * residual)
    variance = np.average(residual**2, weights=weight)
    # A row heavier than 1 holds that many observations, and a lighter one is a single observation.
    diagonal = weight * np.minimum(weight, 1)
    products = (total**2 - np.bincount(group, diagonal * residual**2)).sum()
    pairs = (size**2 - np.bincount(group, diagonal)).sum()
    if pairs < 10 or products <= variance * np.sqrt(2 * pairs):
        return np.zeros(len(size))
    between = products / pairs
    return total / (size + max(variance / between - 1, 0.01))


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Boosted trees, and what they see of a row."""

    features: "_TreeFeatures"
    model: HistGradientBoostingRegressor

    @classmethod
    def fit(cls, basis: Basis, rows: Training, mean: Floats, most: int) -> Self | None:
        """Up to ``most`` trees, or None unless they clearly lower the error on validation rows."""
        columns = [
            place
            for place, axis in enumerate(basis.axes)
            if not axis.high_cardinality and len(axis.points) > 1
        ]
        validation_weight = rows.validation_weight(_VALIDATION_SHARE)
        training_weight = rows.weight - validation_weight
        train = training_weight > 0
        test = validation_weight > 0
        if not columns or rows.weight.sum() < _LEAST_ROWS or min(train.sum(), test.sum()) < 2:
            return None
        residual = rows.target - mean
        # With weights, scikit-learn takes longer to bin the mean than to grow the trees, so it is binned here.
        is_repeated = _can_repeat(rows)
        edges = None if is_repeated else np.quantile(mean, np.arange(1, 255) / 255)
        categories = [len(basis.axes[place].points) * basis.axes[place].categorical for place in columns]
        seen = _TreeFeatures(columns, [*categories, rows.actions * bool(rows.action.max() < 255)], edges)
        features = seen(rows.positions, rows.action, mean)
        small = len(rows) <= _MOST_REFITTED
        model = HistGradientBoostingRegressor(
            learning_rate=0.15 if small else 0.3,
            max_iter=most if small else most // 2,
            max_leaf_nodes=int(np.clip(np.sqrt(rows.weight.sum()) / 12, 6, 40)),
            min_samples_leaf=30 if is_repeated else int(np.ceil(30 * len(rows) / rows.count.sum())),
            l2_regularization=30.0,
            categorical_features=seen.categorical,
            early_stopping=True,
            n_iter_no_change=6,
            tol=1e-5 * rows.mean(residual**2),
            random_state=0,
        )

        def given(weight: Floats) -> tuple[Floats, Floats, Floats | None]:
            taken = np.repeat(
                np.arange(len(rows)), np.rint(weight).astype(np.intp) if is_repeated else weight > 0
            )
            return features[taken], residual[taken], None if is_repeated else weight[taken]

        model.fit(
            *given(training_weight),
            X_val=features[test],
            y_val=residual[test],
            sample_weight_val=validation_weight[test],
        )
        gain = residual[test] ** 2 - (residual[test] - model.predict(features[test])) ** 2
        standard_error = np.sqrt(validation_weight[test] @ gain**2)
        best = int(np.argmax(model.validation_score_))
        if not best or validation_weight[test] @ gain <= standard_error:
            return None
        if small:
            model.set_params(early_stopping=False, max_iter=best)
            model.fit(*given(rows.weight))
        return cls(seen, model)

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        return self.model.predict(self.features(positions, action, mean))


@dataclass(frozen=True, eq=False)
class _TreeFeatures:
    """What the trees see: some ``columns``, the action, and the mean so far, which ``edges`` may bin.

    ``categories`` is the number of categories of each column and then of the action, or 0 for a number. Every split
    of up to three parts one from the rest, so those are given as indicators. That spares scikit-learn's
    coding of categories, which takes longer than growing a few trees.
    """

    columns: list[int]
    categories: list[int]
    edges: Floats | None

    @property
    def categorical(self) -> Array:
        """The mask of the features that are codes of categories."""
        widths = [3 if size == 3 else 1 for size in self.categories]
        return np.append(np.repeat(np.array(self.categories) > 3, widths), False)

    def __call__(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        """The matrix (row, feature). An unknown category is a missing value."""
        features = []
        # Rounding leaves few enough values for each to be a bin, which spares a search for quantiles.
        for values, size in zip([*np.rint(positions[self.columns]), action], self.categories, strict=True):
            written = values == np.arange(3)[:, None] if size == 3 else values
            features.append(np.where(values < 0, np.nan, written) if size else written)
        return np.vstack([*features, mean if self.edges is None else np.searchsorted(self.edges, mean)]).T


def _can_repeat(rows: Training) -> bool:
    """Whether the weights only count a few more copies. scikit-learn is faster on those copies than with weights."""
    is_counted = np.array_equal(rows.weight, np.ceil(rows.count))
    return is_counted and rows.weight.sum() <= _MOST_COPIES * len(rows)
