"""Estimators that are made of others, such as pipelines, searches and ensembles: their input, and their weights."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..._core.arrays import Array, Floats

# The parameters under which scikit-learn's wrappers and ensembles hold what they fit.
_WRAPPED = ("estimator", "regressor")
_MEMBERS = "estimators"


def _nested(estimator: Any) -> list[Any]:
    """The estimator, and all its parameters at any depth."""
    return [estimator, *estimator.get_params().values()]


def _fed_directly(estimator: Any) -> list[Any]:
    """The parts of an estimator that get its own input."""
    if isinstance(estimator, Pipeline):
        return [step for _, step in estimator.steps if hasattr(step, "fit")][:1]
    named = (
        estimator.transformer_list
        if isinstance(estimator, FeatureUnion)
        else getattr(estimator, _MEMBERS, [])
    )
    parts = [getattr(estimator, name, None) for name in _WRAPPED] + [part for _, part in named]
    return [part for part in parts if hasattr(part, "fit")]


def _starts_with_columns(estimator: Any) -> bool:
    return isinstance(estimator, ColumnTransformer) or any(
        map(_starts_with_columns, _fed_directly(estimator))
    )


def wants_frame(estimator: Any) -> bool:
    """Whether a ``ColumnTransformer`` gets the estimator's input, or one further on picks columns by name."""
    pickers = [part for part in _nested(estimator) if isinstance(part, ColumnTransformer)]
    picked = [np.asarray(columns) for picker in pickers for *_, columns in picker.transformers]
    return _starts_with_columns(estimator) or any(columns.dtype.kind == "U" for columns in picked)


def gives_probabilities(classifier: Any) -> bool:
    """Whether a classifier has ``predict_proba``, or will once a stack in it has its default final estimator."""
    has_default = any(
        isinstance(part, StackingClassifier) and part.final_estimator is None for part in _nested(classifier)
    )
    return has_default or hasattr(classifier, "predict_proba")


class _WeightedPipeline(Pipeline):
    """A pipeline that hands ``sample_weight`` to its last step, since an ensemble gives it under no other name."""

    def fit(self, X: Any, y: Any = None, sample_weight: Floats | None = None, **params: Any) -> Any:
        if sample_weight is not None:
            name, last = self.steps[-1]
            params[f"{name}__{_weight_argument(last)}"] = sample_weight
        return super().fit(X, y, **params)


def _weight_argument(model: Any) -> str:
    """The name under which the model's ``fit`` takes the rows' weights. Raise if a part of it takes none."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        argument = f"{name}__{_weight_argument(last)}"
        return "sample_weight" if isinstance(model, _WeightedPipeline) else argument
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if not any(hasattr(model, name) for name in (*_WRAPPED, _MEMBERS)):
        raise ValueError(
            f"{type(model).__name__} takes no sample_weight, which this log's weights or counts need. "
            'Use an estimator that does, or reward_model="fitted".'
        )
    # Searches, ensembles and other wrappers hand their arguments on.
    parts = [*_fed_directly(model), getattr(model, "final_estimator", None)]
    arguments = [_weight_argument(part) for part in parts if part is not None]
    return arguments[0] if arguments else "sample_weight"


def fit_weighted(model: Any, features: Any, target: Array, weight: Floats) -> Any:
    """Fit a clone, which may be changed, so that every part of it that predicts gets the weights."""
    for part in _nested(model):
        if type(part) is Pipeline:
            part.__class__ = _WeightedPipeline
    # Under metadata routing, each part would have to ask for weights that the user never passed to it.
    with config_context(enable_metadata_routing=False):
        return model.fit(features, target, **{_weight_argument(model): weight})
