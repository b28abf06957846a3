"""The policies that the baselines learn."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx import baselines
from fdro_cvx.baselines import POEM, DoublyRobustJointDRO, ImportanceSampling, JointDRO

NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


def clicks(higher_is_better=True):
    """A fifth of the people prefer x and the rest y, and "safe" serves both a little better than a mix."""
    chance = {"a": {"safe": 37, "x": 50, "y": 20}, "b": {"safe": 37, "x": 20, "y": 50}}
    entries = [
        (area, plan, reward if higher_is_better else 1 - reward, size * (rate if reward else 100 - rate))
        for area, size in (("a", 20), ("b", 80))
        for plan, rate in chance[area].items()
        for reward in (0, 1)
    ]
    frame = pd.DataFrame(entries, columns=["area", "plan", "click", "n"])
    return fd.BanditLog(
        frame, context=["area"], action="plan", reward="click", count="n", higher_is_better=higher_is_better
    )


def noisy(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.integers(0, 3, 900), "a": random.integers(0, 3, 900), "p": 1 / 3})
    mean, spread = random.uniform(0, 0.5, (3, 3)), random.uniform(0.1, 1, (3, 3))
    frame["r"] = random.normal(mean[frame.x, frame.a], spread[frame.x, frame.a])
    return frame, fd.BanditLog(frame, context=["x"], action="a", reward="r", propensity="p")


@pytest.mark.filterwarnings("ignore:The joint ball")
@pytest.mark.parametrize("policy_class", [fd.Table([]), fd.Softmax([], restarts=2)], ids=repr)
def test_with_binary_rewards_joint_dro_learns_the_non_robust_policy_and_factored_dro_does_not(policy_class):
    log = clicks()
    # The last radius saturates the ball for every policy, and the one before it for the first guess.
    for method in [ImportanceSampling(), *(JointDRO(radius) for radius in (0.01, 0.3, 0.5, 2))]:
        assert baselines.learn_policy(log, policy_class, method=method).policy.sel(action="y").min() > 0.99
    factored = fd.learn_policy(log, policy_class, context_set=fd.KLBall(0.3), reward_set=fd.KLBall(0.001))
    assert factored.policy.sel(action="safe").min() > 0.99


@pytest.mark.parametrize(
    ("method", "policy_class"),
    [
        (ImportanceSampling(), fd.Tree()),
        (ImportanceSampling(self_normalized=True), fd.Softmax(restarts=2)),
        (ImportanceSampling(self_normalized=True), fd.Table()),
        (POEM(2), fd.Softmax(restarts=2)),
        (JointDRO(0.05), fd.Table()),
        (DoublyRobustJointDRO(0.05), fd.Softmax(restarts=2)),
        (DoublyRobustJointDRO(0.05), fd.Tree()),
    ],
    ids=repr,
)
def test_a_fit_keeps_its_budget_and_works_wherever_a_fit_does(method, policy_class, tmp_path):
    log = clicks(higher_is_better=False)
    fit = baselines.learn_policy(log, policy_class, method=method, constraints=fd.Budget({"x": 1}, 0.3))
    fd.save(fit, tmp_path / "fit.nc")
    loaded = fd.load(tmp_path / "fit.nc")
    xr.testing.assert_equal(loaded, fit)
    chosen = fd.action_probabilities(loaded, pd.DataFrame({"area": ["b", "a"]}))
    assert chosen.idxmax("action").values.tolist() == ["y", "x"]
    assert fd.evaluate_policy(log, loaded, **NO_SHIFT).value == pytest.approx(0.5, abs=0.01)
    assert baselines.evaluate_policy(log, loaded, method=method).value == pytest.approx(fit.value.item())
    tight = baselines.learn_policy(log, policy_class, method=method, constraints=fd.Budget({"x": 1}, 0.1))
    assert tight.mean_cost.item() <= 0.1 + 1e-7
    assert tight.value > fit.value


@pytest.mark.parametrize(("seed", "limit"), [(0, 0.2), (1, None), (2, 0.2)])
def test_poems_table_is_the_optimum_of_its_cone_program(seed, limit):
    frame, log = noisy(seed)
    table, floor = cp.Variable((3, 3), nonneg=True), frame.r.min()
    z = cp.multiply(table[frame.x.to_numpy(), frame.a.to_numpy()], 3 * (frame.r - floor).to_numpy())
    mean = cp.Variable()
    known = [cp.sum(table, axis=1) == 1, mean == cp.sum(z) / 900]
    known += [np.bincount(frame.x) / 900 @ table[:, 0] <= limit] if limit else []
    best = floor + cp.Problem(cp.Maximize(mean - 8 * cp.norm(z - mean) / np.sqrt(900 * 899)), known).solve()
    budget = [fd.Budget({0: 1}, limit)] if limit else []
    fit = baselines.learn_policy(log, fd.Table(), method=POEM(8), constraints=budget)
    assert ((fit.policy > 0.01) & (fit.policy < 0.99)).any()
    assert fit.value - 1e-7 <= best <= fit.value + fit.optimality_gap + 1e-7
    assert fit.optimality_gap < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_a_ratios_table_is_the_best_of_all_and_claims_no_gap(seed):
    _, log = noisy(seed)
    method = ImportanceSampling(self_normalized=True)
    tables = [np.eye(3)[list(choice)] for choice in itertools.product(range(3), repeat=3)]
    best = max(baselines.evaluate_policy(log, table, method=method).value.item() for table in tables)
    fit = baselines.learn_policy(log, fd.Table(), method=method)
    assert fit.value == pytest.approx(best)
    assert "optimality_gap" not in fit


@pytest.mark.parametrize("policy_class", [fd.Table(), fd.Softmax(restarts=2)], ids=repr)
def test_with_continuous_rewards_joint_dro_turns_to_the_safe_action(policy_class):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": ["risky", "safe"] * 1000, "r": random.normal([0.6, 0.5], [1, 0.1], (1000, 2)).ravel()}
    )
    log = fd.BanditLog(frame, context=[], action="a", reward="r")
    for radius, action in ((0, "risky"), (0.1, "safe")):
        fit = baselines.learn_policy(log, policy_class, method=JointDRO(radius))
        assert fit.policy.sel(action=action) > 0.99
        assert "optimality_gap" not in fit


def test_a_table_that_memorises_the_log_warns():
    log = fd.datasets.Simulation().log(500)
    with pytest.warns(fd.CoverageWarning, match="memorised"):
        baselines.learn_policy(log, fd.Table(), method=ImportanceSampling())
