"""The reward model of the paper's Taylor method."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression

import fdro_cvx as fd
from fdro_cvx.datasets import Simulation


def evaluate(log, radius, model="taylor", policy=0):
    reward_set = fd.KLBall(radius)
    return fd.evaluate_policy(
        log, policy, context_set=fd.KLBall(0), reward_set=reward_set, reward_model=model
    )


def counted(**options):
    frame = pd.DataFrame({"a": [0, 0, 0, 1, 1], "r": [10, 20, 50, 10, 50], "n": [50, 30, 20, 40, 60]})
    return fd.BanditLog(frame, context=[], action="a", reward="r", count="n", **options)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize("model", ["taylor", fd.Taylor(6, LinearRegression()), fd.Taylor(5, BayesianRidge())])
def test_it_agrees_with_the_exact_solver_in_the_users_units(model, higher_is_better):
    log = counted(action_cost={1: 3}, higher_is_better=higher_is_better)
    found, truth = (evaluate(log, [0, 0.001], each) for each in (model, "empirical"))
    np.testing.assert_allclose(found.q_value, truth.q_value, atol=4e-5, rtol=0)
    np.testing.assert_allclose(found.nominal_q_value, truth.nominal_q_value)
    np.testing.assert_allclose(found.reward_multiplier, truth.reward_multiplier, rtol=1e-4)


def test_each_action_may_have_its_own_radius():
    radius = xr.DataArray([0.0, 0.002], {"action": [1, 0]})
    found, truth = (evaluate(counted(), radius, model).q_value for model in ("taylor", "empirical"))
    np.testing.assert_allclose(found, truth, atol=1e-4, rtol=0)


def test_the_default_kernel_recovers_q_on_the_simulation():
    simulation = Simulation("gaussian")
    found = evaluate(simulation.log(8000), 0.001).q_value
    frame = found.context.to_dataframe()
    assert (
        np.sqrt(np.mean((found.values - simulation.q_value(frame, reward_radius=0.001).values) ** 2)) < 0.04
    )


@pytest.mark.parametrize("rows", [1, 2, 5, 60])
def test_tiny_logs_with_labels_and_gaps_stay_within_their_rewards(rows):
    random = np.random.default_rng(rows)
    frame = pd.DataFrame({"x": np.r_[0.5, np.nan, random.random(58)], "k": random.choice(["p", "q"], 60)})
    frame = frame.assign(a=np.arange(60) % 2, r=random.normal(size=60))[:rows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        found = evaluate(fd.BanditLog(frame, context=["x", "k"], action="a", reward="r"), 0.05)
    assert (found.q_value >= frame.r.min() - 1e-12).all()
    assert (found.q_value <= found.nominal_q_value).all()
    assert (found.nominal_q_value <= frame.r.max() + 1e-12).all()


def test_it_warns_with_the_share_of_pairs_that_had_no_minimum():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "r": [0, 1, 0, 1], "n": [90, 10, 10, 90]})
    log = fd.BanditLog(frame, context=[], action="a", reward="r", count="n")
    with pytest.warns(fd.AccuracyWarning, match="no valid minimum in 50% of"):
        found = evaluate(log, 0.1, policy=1)
    assert "no valid minimum" in found.attrs["warnings"]


@pytest.mark.parametrize(
    "call",
    [
        lambda log: fd.fit_rewards(log, "taylor"),
        lambda log: fd.worst_rewards(log, reward_set=fd.KLBall(0.1), reward_model="taylor"),
        lambda log: fd.certify_policy(
            log, 0, context_set=fd.KLBall(0), reward_set=fd.KLBall(0.001), reward_model="taylor"
        ),
        lambda log: fd.evaluate_policy(
            log, 0, context_set=fd.KLBall(0), reward_set=fd.ChiSquareBall(0.1), reward_model="taylor"
        ),
    ],
)
def test_calls_that_need_a_distribution_name_the_model_to_use(call):
    with pytest.raises(ValueError, match=r"Taylor .*reward_model='fitted'"):
        call(counted())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"order": 1}, ValueError, "order must be at least 2"),
        ({"order": 21}, ValueError, "order must be at most 20"),
        ({"order": 2.5}, TypeError, "whole number"),
        ({"regressor": LogisticRegression()}, TypeError, "is a classifier"),
        ({"regressor": "ridge"}, TypeError, "regressor must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        fd.Taylor(**arguments)
