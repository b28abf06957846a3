"""A user's scikit-learn estimator, fitted once for each action.

Separate fits let even a linear model prefer different actions in different contexts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import listed
from ..._core.limits import PADDED_ENTRIES, refuse_above
from ..._data.columns import gaps, match
from ..._data.contexts import Contexts
from ..._data.encoding import Encoder
from ..._data.rows import Rows, in_folds
from .atoms import ATOMS, quantise
from .composites import fit_weighted, gives_probabilities, wants_frame
from .sample import Sample

# An action with fewer rows than this gets the model of all rows together.
_LEAST_ROWS = 10
_MOST_REPEATED = 2_000_000
_CLASSES = 16
_FOLDS = 3
_RESCALING_STEPS = 100
_LARGEST_FACTOR = 1e9


def check_estimator(estimator: Any, name: str = "reward_model") -> None:
    """Raise unless this is a regressor, or a classifier that gives probabilities."""
    if isinstance(estimator, type):
        raise TypeError(f"{name} must be an instance: write {estimator.__name__}(), with the brackets.")
    kind = type(estimator).__name__
    if not isinstance(estimator, BaseEstimator) or not (is_classifier(estimator) or is_regressor(estimator)):
        raise TypeError(f"{name} must be a scikit-learn classifier or regressor, and {kind} is neither.")
    if is_classifier(estimator) and not gives_probabilities(estimator):
        raise TypeError(
            f"{name} must give probabilities, and this {kind} has no predict_proba. "
            "Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )


def check_regressor(regressor: Any) -> None:
    """Raise unless this is a regressor."""
    if isinstance(regressor, BaseEstimator) and is_classifier(regressor):
        raise TypeError(f"regressor must predict numbers, and {type(regressor).__name__} is a classifier.")
    check_estimator(regressor, "regressor")


@dataclass(frozen=True, eq=False)
class NumericFeatures:
    """Turns contexts into standardised numbers and indicators, or into one constant if they have no columns."""

    encoder: Encoder

    @classmethod
    def fit(cls, contexts: Contexts, sample: Sample) -> Self:
        """The features of these contexts, standardised over the sample."""
        encoder = Encoder.fit(contexts, sample.context_mass(contexts.size))
        refuse_above(
            PADDED_ENTRIES,
            len(sample) * len(encoder.features),
            "entries (rows × features, with one feature for each label)",
            'Use reward_model="fitted", or a Pipeline that starts with a ColumnTransformer.',
        )
        return cls(encoder)

    @property
    def by_column(self) -> Array:
        """The mask (context column, feature) of the features that each column gives."""
        source = np.array([feature.column for feature in self.encoder.features] or [""])
        return np.array([source == name for name in dict.fromkeys(source)])

    def __call__(self, contexts: Contexts) -> Floats:
        """The matrix (context, feature). A label or a gap that the fit never saw is refused."""
        for name in self.encoder.columns:
            self._refuse_unseen(name, contexts.columns[name])
        return self.encoder.transform(contexts) if self.encoder.features else np.zeros((contexts.size, 1))

    def _refuse_unseen(self, name: str, column: Array) -> None:
        features = [feature for feature in self.encoder.features if feature.column == name]
        numeric = bool(features[0].scale)
        labels = column[gaps(column)] if numeric else column
        known = np.array([feature.level for feature in features if not feature.scale], dtype=object)
        if len(unseen := labels[match(known, labels) < 0]):
            raise ValueError(
                f"Column {name!r} holds {listed(pd.unique(unseen))}, which the reward model never saw. "
                'Leave those rows out, or use reward_model="fitted", which pools over them.'
            )


@dataclass(frozen=True, eq=False)
class PerAction:
    """One fitted copy of an estimator for each action. ``encode`` turns contexts into what they take.

    A classifier is given its classes numbered from 0, and ``classes`` has the targets that those stand for.
    """

    encode: Callable[[Contexts], Any]
    models: list[Any]
    classes: list[Array | None]

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, contexts: Contexts, actions: int, target: Array) -> Self:
        """Fit the ``target`` of each action's rows. An action with too few gets one fit to all rows."""
        encode = Contexts.frame if wants_frame(estimator) else NumericFeatures.fit(contexts, sample)
        enough = np.bincount(sample.action, sample.count, actions) >= _LEAST_ROWS

        def fit_on(chosen: Array) -> tuple[Any, Array | None]:
            classes = None
            values = target[chosen]
            if is_classifier(estimator):
                classes, values = np.unique(values, return_inverse=True)
            return _fit_one(estimator, sample.take(chosen), contexts, encode, values), classes

        pooled = (None, None) if enough.all() else fit_on(np.ones(len(sample), bool))
        fits = [fit_on(sample.action == action) if enough[action] else pooled for action in range(actions)]
        return cls(encode, [model for model, _ in fits], [classes for _, classes in fits])

    def predict(self, contexts: Contexts) -> Floats:
        """The regressors' predictions (context, action), with a last axis if there are several targets."""
        return np.stack(self.call_each("predict", contexts), axis=1)

    def call_each(self, method: str, contexts: Contexts) -> list[Floats]:
        """What this method of each action's model returns for the contexts, checked to be finite."""
        features = self.encode(contexts)
        with _explained(self.models[0], "predict"):
            predictions = [np.asarray(getattr(model, method)(features), float) for model in self.models]
        if not all(np.isfinite(prediction).all() for prediction in predictions):
            raise ValueError(
                "The reward model predicted NaN or infinity. Check its settings, or use another."
            )
        return predictions


@contextmanager
def _explained(estimator: Any, work: str) -> Iterator[None]:
    """Add to an estimator's error which model raised it, and during what ``work``."""
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"The reward model {type(estimator).__name__}, which is fitted to each action's rows "
            f"separately, could not {work}: {error}"
        ) from error


def _fit_one(
    estimator: Any, sample: Sample, contexts: Contexts, encode: Callable[[Contexts], Any], target: Array
) -> Any:
    """A seeded clone of the estimator, fitted to the sample. A constant target needs only a dummy."""
    if (target == target[0]).all():
        dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
        return dummy.fit(np.zeros((1, 1)), target[:1])
    model = clone(estimator)
    unseeded = [
        key for key, value in model.get_params().items() if key.endswith("random_state") and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, 0))
    # Repeating counted rows keeps the meaning of settings such as a leaf's size or a number of neighbours.
    repeats = np.ones(len(sample), np.int64)
    if sample.count.sum() <= _MOST_REPEATED:
        repeats = np.ceil(sample.count).astype(np.int64)
    # The sample is sorted, which would spoil an estimator's own folds.
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sample)), repeats))
    weight = (sample.mass / repeats)[rows]
    features = encode(contexts.take(sample.context[rows]))
    with _explained(model, f"be fitted to {len(rows):,} rows"):
        if np.ptp(weight) > 1e-9 * weight.max():
            return fit_weighted(model, features, target[rows], weight)
        return model.fit(features, target[rows])


@dataclass(frozen=True, eq=False)
class ClassProbabilities:
    """A classifier's probabilities of the distinct rewards, or of bins of equal mass if they are many.

    ``frequency`` is each outcome's share of an action's rows, and ``factor`` multiplies the classifier's odds
    of it. Both are (action, atom).
    """

    outcomes: Floats
    classifiers: PerAction
    frequency: Floats
    factor: Floats

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, contexts: Contexts, actions: int) -> Self:
        """Make the rewards into classes, and fit the classifier to each action's rows."""
        most = ATOMS if len(np.unique(sample.reward)) <= ATOMS else _CLASSES
        outcomes, atom = quantise(sample.reward, sample.mass, most, tails=False)
        pair = sample.action * len(outcomes) + atom
        mass = np.bincount(pair, sample.mass, actions * len(outcomes)).reshape(actions, -1)
        # One row from the whole log keeps every outcome possible under every action.
        mass += mass.sum(axis=0) / mass.sum()
        classifiers = PerAction.fit(estimator, sample, contexts, actions, atom)
        return cls(outcomes, classifiers, mass / mass.sum(axis=1, keepdims=True), np.ones(mass.shape))

    def rescaled(self, action: Integers, share: Floats, probability: Floats) -> Self:
        """This model with its odds multiplied until it gives each action's logged frequencies.

        That undoes class weights and resampling, which multiply the odds of a class by a constant. The arguments
        describe pairs that stand for the log: their actions, shares of those, and present predictions.
        """
        factor = self.factor.copy()
        for each in np.unique(action):
            chances = probability[action == each]
            weight = share[action == each]
            for _ in range(_RESCALING_STEPS):
                predicted = factor[each] * ((weight / (chances @ factor[each])) @ chances)
                step = np.divide(
                    self.frequency[each], predicted, out=np.ones(self.atoms), where=predicted > 0
                )
                factor[each] = np.clip(factor[each] * step, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
        return replace(self, factor=factor)

    @property
    def atoms(self) -> int:
        return len(self.outcomes)

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        models = self.classifiers.models
        probability = np.zeros((contexts.size, len(models), self.atoms))
        for action, chances in enumerate(self.classifiers.call_each("predict_proba", contexts)):
            classes = self.classifiers.classes[action]
            odds = chances * self.factor[action, classes]
            probability[:, action, classes] = odds / odds.sum(axis=1, keepdims=True)
        return self.outcomes, probability


def out_of_fold_means(regressor: Any, sample: Sample, contexts: Contexts, actions: int) -> Floats:
    """Each row's mean reward, as predicted by copies of the regressor that did not see the row.

    A flexible regressor all but memorises its rows, so only these residuals show the true noise.
    """
    means = np.empty(len(sample))
    # The counts are left out, so that a row's copies stay in one fold.
    fold = in_folds(Rows(sample.context, sample.action, sample.reward), _FOLDS, np.random.default_rng(0)).fold
    assert fold is not None
    for each in range(_FOLDS):
        train = sample.take(fold != each)
        test = sample.take(fold == each)
        table = PerAction.fit(regressor, train, contexts, actions, train.reward).predict(
            contexts.take(test.context)
        )
        means[fold == each] = table[np.arange(len(test)), test.action].ravel()
    return means
