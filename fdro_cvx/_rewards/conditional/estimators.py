"""A user's scikit-learn estimator, fitted once for each action.

Separate fits let even a linear model prefer different actions in different contexts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..._core.arrays import Array, Floats, Integers
from ..._data.contexts import Contexts
from ..._data.rows import Rows, in_folds
from .atoms import ATOMS, quantise
from .composites import fit_weighted, gives_probabilities, wants_frame
from .inputs import LabelMeans, NumericFeatures
from .sample import Sample

# An action with fewer rows than this gets the model of all rows together.
_LEAST_ROWS = 10
_MOST_REPEATED = 2_000_000
_CLASSES = 16
_FOLDS = 3
_MEAN_FOLDS = 5
_RESCALING_STEPS = 100
_LARGEST_FACTOR = 1e9

# A function from the encoded contexts to what one fitted estimator takes.
Form = Callable[[Any], Any]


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
class PerAction:
    """One fitted copy of an estimator for each action.

    ``encode`` reads the contexts for all copies, and each copy's entry of ``forms`` turns that into what it takes.
    A classifier is given its classes numbered from 0, and ``classes`` has the targets that those stand for.
    """

    encode: Callable[[Contexts], Any]
    forms: list[Form]
    models: list[Any]
    classes: list[Array | None]

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, contexts: Contexts, actions: int, target: Array) -> Self:
        """Fit the ``target`` of each action's rows. An action with too few gets one fit to all rows."""
        encode = Contexts.frame if wants_frame(estimator) else NumericFeatures.fit(contexts, sample)
        enough = np.bincount(sample.action, sample.count, actions) >= _LEAST_ROWS

        def fit_on(chosen: Array) -> tuple[Form, Any, Array | None]:
            classes = None
            values = target[chosen]
            if is_classifier(estimator):
                classes, values = np.unique(values, return_inverse=True)
            return *_fit_one(estimator, sample.take(chosen), contexts, encode, values), classes

        pooled = cache(lambda: fit_on(np.ones(len(sample), bool)))
        fits = [fit_on(sample.action == action) if enough[action] else pooled() for action in range(actions)]
        forms, models, classes = map(list, zip(*fits, strict=True))
        return cls(encode, forms, models, classes)

    def predict(self, contexts: Contexts) -> Floats:
        """The regressors' predictions (context, action), with a last axis if there are several targets."""
        return np.stack(self.call_each("predict", contexts), axis=1)

    def call_each(self, method: str, contexts: Contexts) -> list[Floats]:
        """What this method of each action's model returns for the contexts, checked to be finite."""
        features = self.encode(contexts)
        # Most often all copies have one form, which is then made once.
        formed = lru_cache(1)(lambda form: form(features))
        with _explained(self.models[0], "predict"):
            predictions = [
                np.asarray(getattr(model, method)(formed(form)), float)
                for form, model in zip(self.forms, self.models, strict=True)
            ]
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
) -> tuple[Form, Any]:
    """A seeded clone of the estimator, fitted to the sample, after the form of its input.

    A constant target needs only a dummy.
    """
    if (target == target[0]).all():
        dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
        return _no_features, dummy.fit(np.zeros((1, 1)), target[:1])
    model = clone(estimator)
    unseeded = [
        key for key, value in model.get_params().items() if key.endswith("random_state") and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, 0))
    numeric = encode if isinstance(encode, NumericFeatures) else None
    needs_means = numeric is not None and numeric.needs_means(model)
    rows, weight, fold = _copies(sample, needs_means)
    features = encode(contexts.take(sample.context[rows]))
    form: Form = _unchanged if numeric is None else numeric.indicators
    if numeric and needs_means:
        form = means = LabelMeans.fit(numeric, features, sample.reward[rows], weight)
        features = means.held_out(features, sample.reward[rows], weight, fold)
    else:
        features = form(features)
    with _explained(model, f"be fitted to {len(rows):,} rows"):
        if np.ptp(weight) > 1e-9 * weight.max():
            return form, fit_weighted(model, features, target[rows], weight)
        return form, model.fit(features, target[rows])


def _unchanged(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def _no_features(features: Any) -> Floats:
    return np.zeros((len(features), 1))


def _copies(sample: Sample, in_parts: bool) -> tuple[Integers, Floats, Integers]:
    """The rows that an estimator is fitted to: the place of each in the sample, its weight, and a random fold.

    Repeating counted rows keeps the meaning of settings such as a leaf's size or a number of neighbours. If they
    are too many, each is given once or, ``in_parts``, once for each fold, with that fold's share of its copies.
    """
    random = np.random.default_rng(0)
    copies = np.ceil(sample.count).astype(np.int64)
    is_repeated = sample.count.sum() <= _MOST_REPEATED
    # The sample is sorted, which would spoil an estimator's own folds.
    if is_repeated or not in_parts:
        repeats = copies if is_repeated else np.ones_like(copies)
        rows = random.permutation(np.repeat(np.arange(len(sample)), repeats))
        return rows, (sample.mass / repeats)[rows], np.arange(len(rows)) % _MEAN_FOLDS
    drawn = random.multinomial(copies, np.full(_MEAN_FOLDS, 1 / _MEAN_FOLDS))
    rows, fold = random.permutation(np.argwhere(drawn)).T
    return rows, (sample.mass / copies)[rows] * drawn[rows, fold], fold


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
