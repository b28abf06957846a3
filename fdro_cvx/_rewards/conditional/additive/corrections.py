"""What the smooth model leaves in its residuals: labels with many levels, steps and deep interactions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ...._base.arrays import Floats, Integers
from ..sample import Sample
from .basis import Basis

_HELD_OUT = 0.25
_LEAST_ROWS = 200
# With more entries than this, the held-out quarter is not worth a second fit, nor are small steps.
_MOST_REFITTED = 100_000


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """A shrunken mean residual for each level of one column, and for each logged (level, action)."""

    column: int
    actions: int
    shared: Floats
    pairs: Integers
    own: Floats

    @classmethod
    def fit(cls, column: int, sample: Sample, positions: Floats, residual: Floats, actions: int) -> Self:
        level = positions[column].astype(np.int64)
        shared = _shrunken_means(level, residual, sample.mass)
        pairs, pair = np.unique(level * actions + sample.action, return_inverse=True)
        own = _shrunken_means(pair, residual - shared[level], sample.mass)
        return cls(column, actions, np.append(shared, 0.0), pairs, own)

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        """The correction of each row's ``mean``."""
        level = positions[self.column].astype(np.int64)
        pair = level * self.actions + action
        place = np.minimum(np.searchsorted(self.pairs, pair), len(self.pairs) - 1)
        return self.shared[level] + np.where(self.pairs[place] == pair, self.own[place], 0.0)


def _shrunken_means(group: Integers, residual: Floats, mass: Floats) -> Floats:
    """Random effects, whose variance is the mean product of two residuals of one group."""
    size, total, squares = (np.bincount(group, mass * residual**power) for power in range(3))
    # An entry heavier than one row holds that many rows; a lighter one is a single row.
    itself = mass * np.minimum(mass, 1)
    products = total**2 - np.bincount(group, itself * residual**2)
    pairs, variance = (size**2 - np.bincount(group, itself)).sum(), squares.sum() / size.sum()
    if pairs < 10 or products.sum() <= variance * np.sqrt(2 * pairs):
        return np.zeros(len(size))
    between = products.sum() / pairs
    return total / (size + max(variance / between - 1, 0.01))


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees on the columns, the action and the mean so far."""

    columns: list[int]
    edges: Floats | None
    model: Any

    @classmethod
    def fit(
        cls, basis: Basis, sample: Sample, positions: Floats, mean: Floats, residual: Floats, most: int
    ) -> Self | None:
        """Up to ``most`` trees, or None unless they clearly lower the error on held-out rows."""
        columns = [
            place for place, axis in enumerate(basis.axes) if not axis.crowded and len(axis.points) > 1
        ]
        held = sample.held_out(_HELD_OUT) * sample.mass
        kept = sample.mass - held
        train, test = kept > 0, held > 0
        if not columns or sample.mass.sum() < _LEAST_ROWS or min(train.sum(), test.sum()) < 2:
            return None
        # With weights, scikit-learn takes longer to bin the mean than to grow the trees, so it is binned here.
        edges = None if (sample.mass == 1).all() else np.quantile(mean, np.arange(1, 255) / 255)
        features = _features(positions[columns], sample.action, mean, edges)
        labels = [not basis.axes[place].numeric for place in columns] + [sample.action.max() < 255, False]
        small = len(sample) <= _MOST_REFITTED
        model = HistGradientBoostingRegressor(
            learning_rate=0.15 if small else 0.3,
            max_iter=most if small else most // 2,
            max_leaf_nodes=int(np.clip(np.sqrt(sample.mass.sum()) / 12, 6, 40)),
            min_samples_leaf=int(np.ceil(30 * len(sample) / sample.count.sum())),
            l2_regularization=30.0,
            categorical_features=np.array(labels),
            early_stopping=True,
            n_iter_no_change=6,
            tol=1e-5 * sample.mean(residual**2),
            random_state=0,
        )
        check = {"X_val": features[test], "y_val": residual[test], "sample_weight_val": held[test]}
        model.fit(features[train], residual[train], _weights(kept[train]), **check)
        errors = residual[test] - model.predict(features[test])
        gain = residual[test] ** 2 - errors**2
        best = int(np.argmax(model.validation_score_))
        if not best or held[test] @ gain <= np.sqrt(held[test] @ gain**2):
            return None
        if small:
            model.set_params(early_stopping=False, max_iter=best).fit(
                features, residual, _weights(sample.mass)
            )
        return cls(columns, edges, model)

    def at(self, positions: Floats, action: Integers, mean: Floats) -> Floats:
        """The correction of each row's ``mean``."""
        return self.model.predict(_features(positions[self.columns], action, mean, self.edges))


def _features(positions: Floats, action: Integers, mean: Floats, edges: Floats | None) -> Floats:
    # Rounding leaves few enough values for each to be a bin, which spares a search for quantiles.
    return np.column_stack(
        [np.rint(positions.T), action, mean if edges is None else np.searchsorted(edges, mean)]
    )


def _weights(mass: Floats) -> Floats | None:
    return None if (mass == 1).all() else mass
