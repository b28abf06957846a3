"""RobustPolicy keeps scikit-learn's conventions, and its score is the value on the rows that it is given."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fdro_cvx as fd

COLUMNS = ["sex", "age"]


def model(policy_class=None, **options):
    options = {"context_radius": 0, "reward_radius": 0} | options
    return fd.interop.RobustPolicy(policy_class or fd.Tree(max_depth=1), **options)


def test_it_clones_pickles_and_draws_within_its_budget(trial):
    budget = fd.Budget({"call": 1, "mail": 1}, 0.3)
    original = model(fd.Softmax([], restarts=1), constraints=[budget])
    with pytest.raises(NotFittedError):
        original.predict(trial[COLUMNS])
    fitted = pickle.loads(pickle.dumps(clone(original).fit(trial[COLUMNS], trial.voted, action=trial.sent)))
    assert fitted.get_params() == original.get_params()
    assert fitted.classes_.tolist() == ["call", "mail", "none"]
    assert fitted.predict_proba(trial[COLUMNS])[:, 2] == pytest.approx(0.7, abs=1e-3)
    drawn = fitted.predict(trial[COLUMNS])
    assert np.mean(drawn != "none") == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / len(trial)))
    assert (drawn == fitted.predict(trial[COLUMNS])).all()
    assert (drawn != fitted.predict(trial[COLUMNS], seed=1)).any()
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(trial[["age"]])


@pytest.mark.parametrize(
    ("step", "columns", "routing"),
    [(OneHotEncoder(), COLUMNS, True), (StandardScaler(), ["age"], False), ("passthrough", COLUMNS, False)],
)
def test_a_search_over_a_pipeline_prefers_the_tree_that_asks(trial, routing, step, columns):
    if routing and sklearn.__version__.startswith("1.7."):
        pytest.skip("Before 1.8, a search routes nothing to the score of a Pipeline.")
    pipeline = Pipeline([("step", step), ("policy", model())])
    search = GridSearchCV(
        pipeline, {"policy__policy_class": [fd.Tree(max_depth=0), fd.Tree(max_depth=1)]}, cv=2
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            search.fit(trial[columns], trial.voted, action=trial.sent)
        else:
            search.fit(trial[columns], trial[["sent", "voted"]].to_numpy())
        assert search.best_index_ == 1
        assert search.predict(trial[columns][trial.age == 20][:1]).tolist() == ["mail"]


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_the_score_is_the_held_out_mean_whatever_the_radii(trial, higher_is_better):
    train, test = trial[:1500], trial[1500:]
    outcomes = pd.DataFrame({"reward": test.voted, "action": test.sent})
    for radius in (0, 0.01):
        fitted = model(context_radius=radius, reward_radius=radius, higher_is_better=higher_is_better)
        fitted.fit(train[["age"]], train.voted, action=train.sent)
        means = test[fitted.predict(test[["age"]]) == test.sent].groupby("age").voted.mean()
        expected = test.age.map(means).mean() * (1 if higher_is_better else -1)
        assert fitted.score(test[["age"]], outcomes) == pytest.approx(expected, abs=1e-12)
    assert fitted.set_params(score_context_radius=0.1).score(test[["age"]], outcomes) < expected - 1e-3
    with pytest.warns(fd.AccuracyWarning, match="learned from this log"):
        fitted.score(train[["age"]], train.voted, action=train.sent)


def test_the_score_on_continuous_contexts_is_near_the_true_value():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (2000, 1))
    action = random.integers(0, 2, 2000)
    reward = action * x[:, 0] + random.normal(0, 0.3, 2000)
    fitted = model().fit(x[:500], reward[:500], action=action[:500])
    grid = np.linspace(-1, 1, 2001)
    truth = fitted.predict_proba(grid[:, None])[:, 1] @ grid / len(grid)
    # The standard error is about 0.014.
    assert fitted.score(x[500:], reward[500:], action=action[500:]) == pytest.approx(truth, abs=0.05)
    assert truth > 0.2


def test_unseen_labels_and_bad_input(trial):
    contexts = trial.assign(reward=trial.age.astype(str) + "s")[["reward"]]
    fitted = model(fallback="none").fit(contexts, trial.voted, action=trial.sent)
    assert fitted.predict(pd.DataFrame({"reward": ["20s", "90s"]})).tolist() == ["mail", "none"]
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        fitted.score(contexts, trial.voted)
    with pytest.raises(ValueError, match="action must have one entry for each of the 3,000 rows"):
        fitted.fit(contexts, trial.voted, action=trial.sent[1:])
    with pytest.raises(ValueError, match="It has 'sent', 'voted'"):
        fitted.fit(contexts, trial[["sent", "voted"]])
