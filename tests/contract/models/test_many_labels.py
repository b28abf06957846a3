"""A column with many labels, such as postcodes, whose indicators are never written out."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fdro_cvx as fd

NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


def postcodes(rows, labels, spread=1.0):
    """A log's frame, and the true mean reward of each (postcode, action)."""
    random = np.random.default_rng(0)
    code = np.arange(rows) % labels
    action = random.integers(0, 2, rows)
    truth = random.normal(0, spread, (labels, 2))
    frame = pd.DataFrame({"postcode": [f"P{each:05}" for each in code], "a": action})
    frame["sex"] = random.choice(["f", "m"], rows)
    return frame.assign(r=random.normal(truth[code, action])), truth


def log_of(frame, context=("postcode", "sex"), **roles):
    return fd.BanditLog(frame, context=list(context), action="a", reward="r", **roles)


def means(log, model):
    """The model's mean rewards (context, action), and the number of each context's postcode."""
    result = fd.evaluate_policy(log, 0, reward_model=model, **NO_SHIFT)
    return result.nominal_q_value.values, [int(name[1:]) for name in result.postcode.values]


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
def test_sparse_indicators_give_the_model_of_dense_ones():
    log = log_of(postcodes(190, 70)[0])
    dense = make_column_transformer(
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["postcode", "sex"])
    )
    np.testing.assert_allclose(
        means(log, Ridge(tol=1e-10))[0], means(log, make_pipeline(dense, Ridge()))[0], atol=1e-7
    )


@pytest.mark.parametrize(
    "model", [BayesianRidge(), HistGradientBoostingRegressor(max_iter=10, learning_rate=0.3, max_depth=3)]
)
def test_an_estimator_without_sparse_input_still_learns_the_labels(model):
    frame, truth = postcodes(3000, 150)
    found, code = means(log_of(frame), model)
    # Ten rows of a pair leave an error of 0.3 at best, and a model that ignores the labels has one of 1.
    assert np.sqrt(np.mean((found - truth[code]) ** 2)) < 0.42


def test_means_of_rare_labels_are_not_trusted_too_far():
    frame, truth = postcodes(4000, 1000, spread=0.5)
    found, code = means(log_of(frame), BayesianRidge())
    # Where the predictions are calibrated, the truth rises one for one with them.
    assert np.polyfit(found.ravel(), truth[code].ravel(), 1)[0] == pytest.approx(1, abs=0.25)


def test_means_of_labels_from_counts_too_large_to_repeat():
    random = np.random.default_rng(0)
    rate = random.uniform(0.1, 0.9, (100, 2))
    index = pd.MultiIndex.from_product([[f"P{each}" for each in range(100)], [0, 1], [0, 1]])
    frame = index.to_frame(index=False, name=["postcode", "a", "r"])
    frame["n"] = np.stack([1 - rate, rate], axis=-1).ravel().round(4) * 100_000 // 1
    found, code = means(log_of(frame, ["postcode"], count="n"), BayesianRidge())
    np.testing.assert_allclose(found, rate[code], atol=0.01)


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning", "ignore::fdro_cvx.AccuracyWarning")
@pytest.mark.parametrize("model", ["taylor", Ridge(), BayesianRidge()], ids=str)
def test_memory_does_not_grow_as_rows_times_labels(model):
    frame = postcodes(6000, 3000)[0]
    log = log_of(frame.assign(r=frame.r > 0))
    # The first call loads libraries and compiled code, which would count.
    means(log_of(postcodes(100, 5)[0]), model)
    tracemalloc.start()
    means(log, model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 3000 * 8 / 3


def test_the_built_in_model_does_not_memorise_rare_labels():
    frame, truth = postcodes(4000, 1000, spread=0.5)
    found, code = means(log_of(frame), "fitted")
    # Two rows of a pair leave an error of 0.41 at best. Their own mean has one of 0.7.
    assert np.sqrt(np.mean((found - truth[code]) ** 2)) < 0.46


def test_a_softmax_learns_and_acts_without_a_matrix_of_labels():
    best = np.random.default_rng(0).integers(0, 2, 3000)
    frame = pd.DataFrame({"postcode": [f"P{each}" for each in range(3000)] * 2, "a": np.r_[best, 1 - best]})
    frame = frame.assign(r=np.repeat([1, 0], 3000), n=20)
    softmax = fd.Softmax(restarts=1, penalty=1e-6)
    fd.learn_policy(log_of(frame[::1000], ["postcode"], count="n"), softmax, **NO_SHIFT)
    tracemalloc.start()
    fit = fd.learn_policy(log_of(frame, ["postcode"], count="n"), softmax, **NO_SHIFT)
    chances = np.asarray(fd.action_probabilities(fit, frame[:3000]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 3
    assert chances[np.arange(3000), best].min() > 0.95


def test_held_out_rows_with_new_labels_follow_the_baseline_and_promise_no_gain_from_noise():
    frame = postcodes(1500, 600, spread=0)[0]
    with pytest.warns(fd.CoverageWarning, match="never saw, such as postcode=.* follow the baseline"):
        held_out = fd.cross_validate(log_of(frame), fd.Softmax(restarts=1), folds=2, **NO_SHIFT)
    assert held_out.lower < 0 < held_out.upper
