"""A user's scikit-learn estimator as the reward model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import fdro_cvx as fd
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._rewards.conditional import fit_conditional


def crossing(rows=3000, binary=False):
    """Action 0 is best at high x and action 1 at low x."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(rows), "area": random.choice(["n", "s"], rows)})
    frame["a"] = np.arange(rows) % 2
    truth = 0.2 + 0.6 * np.column_stack([frame.x, 1 - frame.x])
    mean = truth[frame.index, frame.a]
    return frame.assign(r=1.0 * (random.random(rows) < mean) if binary else random.normal(mean, 0.2)), truth


def fitted(frame, estimator, rows=slice(None), **roles):
    log = fd.BanditLog(frame, context=["x", "area"], action="a", reward="r", **roles)
    return fit_conditional(log._data.rows.take(rows), log._data.contexts, 2, estimator)


def moments(model, frame):
    outcomes, probability = model.predict(Contexts.like(frame, ["x", "area"], ["x"]))
    np.testing.assert_allclose(probability.sum(axis=-1), 1)
    mean = (outcomes * probability).sum(axis=-1)
    return mean, np.sqrt(((outcomes - mean[..., None]) ** 2 * probability).sum(axis=-1))


def by_name(last):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["area"]), remainder="passthrough"), last)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        LogisticRegression(),
        KNeighborsClassifier(150),
        by_name(Ridge()),
        GridSearchCV(by_name(Ridge()), {"ridge__alpha": [0.1, 1e4]}, cv=2),
    ],
)
def test_even_a_linear_model_finds_that_the_best_action_changes(estimator, binary):
    frame, truth = crossing(binary=binary)
    assert np.abs(moments(fitted(frame, estimator), frame)[0] - truth).mean() < 0.04


def test_a_regressor_that_memorises_its_rows_does_not_hide_the_noise():
    frame, _ = crossing()
    assert np.median(moments(fitted(frame, ExtraTreesRegressor(5)), frame)[1]) > 0.2


def test_the_estimator_is_left_alone_and_the_fit_repeats():
    frame, _ = crossing(400, binary=True)
    estimator = make_pipeline(StandardScaler(), RandomForestClassifier(3))
    first, second = (moments(fitted(each, estimator), frame)[0] for each in (frame, frame[::-1]))
    np.testing.assert_array_equal(first, second)
    assert estimator[-1].random_state is None
    assert not hasattr(estimator[-1], "estimators_")


def test_counts_need_no_sample_weight():
    frame, _ = crossing(300)
    frame["n"] = 1 + frame.index % 3
    counted = fitted(frame, KNeighborsRegressor(), count="n")
    repeated = fitted(frame.loc[frame.index.repeat(frame.n)], KNeighborsRegressor())
    np.testing.assert_array_equal(moments(counted, frame), moments(repeated, frame))


@pytest.mark.parametrize("estimator", [by_name(Ridge()), GridSearchCV(Ridge(), {"alpha": [1]}, cv=2)])
def test_weights_reach_the_last_step(estimator):
    frame, _ = crossing(binary=True)
    frame["w"] = 1 + 2 * frame.r
    mean = moments(fitted(frame, estimator, weight="w"), frame)[0]
    assert mean.mean() == pytest.approx(np.average(frame.r, weights=frame.w), abs=0.03)


def test_an_action_with_one_class_or_no_rows_needs_no_classifier_of_its_own():
    frame, _ = crossing(400, binary=True)
    mean = moments(fitted(frame.assign(r=frame.r * frame.a), LogisticRegression()), frame)[0]
    assert (mean[:, 0] == 0).all()
    mean = moments(fitted(frame, LogisticRegression(), (frame.a == 0).to_numpy()), frame)[0]
    np.testing.assert_allclose(mean[:, 1], mean[:, 0])


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (Ridge, TypeError, r"write Ridge\(\)"),
        (StandardScaler(), TypeError, "StandardScaler is neither"),
        (3, TypeError, "int is neither"),
        (LinearSVC(), TypeError, "CalibratedClassifierCV"),
        (Ridge(alpha=-1), ValueError, "Ridge.*could not be fitted.*alpha"),
        (KNeighborsRegressor(), ValueError, "takes no sample_weight"),
    ],
)
def test_what_cannot_work_is_explained(estimator, error, message):
    frame, _ = crossing(100)
    with pytest.raises(error, match=message):
        fitted(frame.assign(w=1 + frame.x), estimator, weight="w")


@pytest.mark.parametrize("change", [{"area": "east"}, {"x": np.nan}])
def test_what_the_estimator_never_saw_is_refused(change):
    frame, _ = crossing(100)
    with pytest.raises(ValueError, match=f"Column '{next(iter(change))}' holds .* reward model never saw"):
        moments(fitted(frame, Ridge()), frame.assign(**change))
