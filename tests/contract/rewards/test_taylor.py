"""The paper's Taylor method: its solver against exact answers, and the reward model built on it."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import brentq
from scipy.special import factorial, rel_entr
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression

import fdro_cvx as fd
from fdro_cvx._rewards.taylor.expansion import central_moments, solve_expansion
from fdro_cvx.datasets import Simulation

MEANS = np.linspace(0.1, 0.9, 9)


def expand(moments, radius, lowest=0.0):
    return solve_expansion(moments, np.full(moments.shape[1], float(radius)), lowest)


def bernoulli(order=5, means=MEANS):
    return central_moments(np.tile(means, (order, 1)))


def exact(mean, radius):
    return brentq(lambda q: rel_entr(q, mean) + rel_entr(1 - q, 1 - mean) - radius, 0, mean, xtol=1e-15)


def evaluate(log, radius, model="taylor", policy=0):
    reward_set = fd.KLBall(radius)
    return fd.evaluate_policy(
        log, policy, context_set=fd.KLBall(0), reward_set=reward_set, reward_model=model
    )


def counted(**options):
    frame = pd.DataFrame({"a": [0, 0, 0, 1, 1], "r": [10, 20, 50, 10, 50], "n": [50, 30, 20, 40, 60]})
    return fd.BanditLog(frame, context=[], action="a", reward="r", count="n", **options)


def test_exact_moments_give_the_exact_value_and_multiplier_at_a_small_radius():
    q, multiplier, fell_back = expand(bernoulli(), 0.001)
    truth = np.array([exact(mean, 0.001) for mean in MEANS])
    np.testing.assert_allclose(q, truth, atol=1e-6, rtol=0)
    np.testing.assert_allclose(1 / multiplier, np.log(MEANS * (1 - truth) / (truth * (1 - MEANS))), rtol=1e-4)
    assert not fell_back.any()


def test_a_higher_order_is_more_accurate():
    truth = [exact(mean, 0.01) for mean in MEANS]
    errors = [np.abs(expand(bernoulli(order), 0.01)[0] - truth).max() for order in range(2, 8)]
    assert (np.diff(errors) < 0).all()


@pytest.mark.parametrize("order", [2, 3, 4, 5, 6, 7, 20])
def test_at_any_radius_q_lies_between_the_smallest_reward_and_the_mean(order):
    means = np.r_[0, 1e-9, 1e-4, MEANS, 1 - 1e-6, 1]
    for radius in [0, 1e-300, 1e-12, 0.001, 0.1, 1, 100, np.inf]:
        q, multiplier, _ = expand(bernoulli(order, means), radius)
        assert ((q >= 0) & (q <= means) & (multiplier >= 0)).all()
    np.testing.assert_array_equal(expand(bernoulli(order, means), 0)[0], means)


@pytest.mark.parametrize("order", [3, 4, 5, 6])
@pytest.mark.parametrize("radius", [0.02, 0.3])
def test_it_takes_the_first_local_minimum_and_else_the_gaussian_answer(order, radius):
    random = np.random.default_rng(0)
    values, chances = random.random((60, 4)), random.dirichlet(np.full(4, 0.5), 60)
    moments = central_moments(
        np.array([(chances * values**power).sum(axis=1) for power in range(1, order + 1)])
    )
    q, _, fell_back = expand(moments, radius, lowest=-np.inf)
    for cell, (mean, *central) in enumerate(moments.T):
        tilt, powers = np.geomspace(1e-3, 30, 20_000) / np.sqrt(central[0]), np.arange(2, order + 1)
        series = 1 + (-tilt[:, None]) ** powers @ (central / factorial(powers))
        series = series[np.logical_and.accumulate(series > 1)]
        objective = (np.log(series) + radius) / tilt[: len(series)]
        rises = np.flatnonzero(np.diff(objective) > 0)
        assert fell_back[cell] == (len(rises) == 0)
        loss = np.sqrt(2 * radius * central[0]) if fell_back[cell] else objective[rises[0]]
        assert q[cell] == pytest.approx(mean - loss, abs=1e-6)


def test_a_negative_variance_falls_back_and_a_constant_does_not():
    q, _, fell_back = expand(np.array([[0.5, 0.5], [-0.1, 0.0], [0.2, 0.0]]), 0.1)
    assert q.tolist() == [0.5, 0.5]
    assert fell_back.tolist() == [True, False]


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
