"""Models of what a smooth model leaves in its residuals.

Random effects take columns with many categories, and boosted trees take steps and deep interactions.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ...._core.arrays import Floats, Integers, totals
from .basis import Basis
from .training import Training

_VALIDATION_SHARE = 0.25
_LEAST_ROWS = 200
# With more rows than this, the validation rows are not worth a second fit, nor are small steps.
_MOST_REFITTED = 100_000
# With this many rows of a category and an action, one of them hardly moves their random effect.
FULL_PAIR = 50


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
    def fit(cls, column: int, rows: Training, mean: Floats, least: int) -> tuple[Self, Floats]:
        """Fit the effects of one column to what the ``mean`` so far leaves of the target. Return each row's too.

        A row of a small pair gets the effect that the other rows give. One that held its own target would leave
        too small a residual, and would let the shape read that target from the mean. A category with fewer
        than ``least`` rows gets no effect.
        """
        weight = rows.weight
        category = rows.positions[column].astype(np.int64)
        residual = (rows.target - mean) * (np.bincount(category, rows.count) >= least)[category]
        pairs, pair = np.unique(category * rows.actions + rows.action, return_inverse=True)
        by_category = shrunken_means(category, residual, weight)
        rest = residual - by_category[category]
        by_pair = shrunken_means(pair, rest, weight)

        own = np.where(np.bincount(pair, weight)[pair] < FULL_PAIR, weight / np.ceil(rows.count), 0.0)

        def of_others(group: Integers) -> tuple[Floats, Floats]:
            total = totals(group, weight * residual)[group] - own * residual
            return total, totals(group, weight)[group] - own

        total, size = of_others(category)
        effect = total / (size + _prior_rows(category, residual, weight))
        total, size = of_others(pair)
        effect += (total - size * effect) / (size + _prior_rows(pair, rest, weight))
        return cls(column, rows.actions, np.append(by_category, 0.0), pairs, by_pair), effect

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        category = positions[self.column].astype(np.int64)
        pair = category * self.actions + action
        place = np.minimum(np.searchsorted(self.pairs, pair), len(self.pairs) - 1)
        return self.by_category[category] + np.where(self.pairs[place] == pair, self.by_pair[place], 0.0)


def shrunken_means(group: Integers, residual: Floats, weight: Floats) -> Floats:
    """Each group's random effect, or zeros if the groups do not clearly differ."""
    prior = _prior_rows(group, residual, weight)
    return np.bincount(group, weight * residual) / (np.bincount(group, weight) + prior)


def _prior_rows(group: Integers, residual: Floats, weight: Floats) -> float:
    """How many rows of zeros shrink each group's mean to its random effect: infinity unless the groups clearly differ.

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
        return np.inf
    between = products / pairs
    return max(variance / between - 1, 0.01)


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Boosted trees on some ``columns``, the action and the mean so far, which ``edges`` may bin."""

    columns: list[int]
    edges: Floats | None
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
        edges = None if (rows.weight == 1).all() else np.quantile(mean, np.arange(1, 255) / 255)
        features = _features(rows.positions[columns], rows.action, mean, edges)
        categorical = [basis.axes[place].categorical for place in columns] + [rows.action.max() < 255, False]
        small = len(rows) <= _MOST_REFITTED
        model = HistGradientBoostingRegressor(
            learning_rate=0.15 if small else 0.3,
            max_iter=most if small else most // 2,
            max_leaf_nodes=int(np.clip(np.sqrt(rows.weight.sum()) / 12, 6, 40)),
            min_samples_leaf=int(np.ceil(30 * len(rows) / rows.count.sum())),
            l2_regularization=30.0,
            categorical_features=np.array(categorical),
            early_stopping=True,
            n_iter_no_change=6,
            tol=1e-5 * rows.mean(residual**2),
            random_state=0,
        )
        model.fit(
            features[train],
            residual[train],
            _unless_uniform(training_weight[train]),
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
            model.fit(features, residual, _unless_uniform(rows.weight))
        return cls(columns, edges, model)

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        return self.model.predict(_features(positions[self.columns], action, mean, self.edges))


def _features(positions: Floats, action: Integers, mean: Floats, edges: Floats | None) -> Floats:
    """The matrix (row, feature) that the trees see."""
    # Rounding leaves few enough values for each to be a bin, which spares a search for quantiles.
    return np.column_stack(
        [np.rint(positions.T), action, mean if edges is None else np.searchsorted(edges, mean)]
    )


def _unless_uniform(weight: Floats) -> Floats | None:
    """The weights, or None if all are 1, for which scikit-learn has a faster path."""
    return None if (weight == 1).all() else weight
