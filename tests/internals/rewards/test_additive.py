"""The built-in regression as a scikit-learn estimator."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from fdro_cvx._rewards.conditional.additive.regressor import AdditiveRegressor


def data(rows=1500):
    """A number, one of 40 categories and an action, in no order, with the true mean."""
    random = np.random.default_rng(0)
    x = random.random(rows)
    category = random.integers(40, size=rows)
    action = random.integers(2, size=rows)
    mean = 3 + np.where(action, x, -x) + random.normal(size=40)[category]
    return np.column_stack([x, category, action]), mean + random.normal(0, 0.3, rows), mean


def test_a_search_clones_it_and_finds_that_the_codes_are_categories():
    X, y, mean = data()
    search = GridSearchCV(AdditiveRegressor(max_trees=2), {"categorical_features": [[], [1]]}, cv=2).fit(X, y)
    assert search.best_params_ == {"categorical_features": [1]}
    assert np.std(search.predict(X) - mean) < 0.15
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(X)


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_a_pickled_fit_predicts_the_same(link):
    """Dask sends the fit to its workers, where the corrections must still obey the same link."""
    X, y, _ = data()
    model = AdditiveRegressor(link, categorical_features=[1])
    model.fit(X, y > 3 if link == "logit" else np.abs(y))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_the_fitted_values_come_back_in_the_order_of_the_rows():
    X, y, mean = data()
    assert np.std(AdditiveRegressor(categorical_features=[1]).fit_predict(X, y) - mean) < 0.15


@pytest.mark.parametrize("action", [-1, 0.5, 2, np.nan])
def test_an_unknown_action_is_refused(action):
    model = AdditiveRegressor().fit(*data(50)[:2])
    with pytest.raises(ValueError, match="numbers of known actions"):
        model.predict([[0.5, 1, action]])
