"""The baselines' estimates, against hand calculations and the primal program."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import minimize_scalar
from sklearn.dummy import DummyRegressor

import fdro_cvx as fd
from fdro_cvx import baselines
from fdro_cvx.baselines import POEM, DoublyRobustJointDRO, ImportanceSampling, JointDRO
from fdro_cvx.datasets import Simulation
from models import joint_kl

METHODS = [
    ImportanceSampling(),
    ImportanceSampling(self_normalized=True),
    POEM(2),
    POEM(2, clip=1.7),
    JointDRO(0.05),
    DoublyRobustJointDRO(0.05),
]
POLICY = np.array([0.2, 0.7, 0.1])


def rows(size=900, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.integers(0, 3, size), "a": random.choice(3, size, p=[0.5, 0.3, 0.2])})
    return frame.assign(r=random.binomial(3, 0.3 + 0.1 * frame.x + 0.1 * frame.a) + 1.0).assign(
        p=np.array([0.5, 0.3, 0.2])[frame.a]
    )


def log_of(frame, **options):
    return fd.BanditLog(
        frame, **{"context": ["x"], "action": "a", "reward": "r", "propensity": "p"} | options
    )


def value(log, method, policy=POLICY):
    return baselines.evaluate_policy(log, policy, method=method).value.item()


def exact_problem(seed):
    """A log whose counts are a random problem's exact probabilities."""
    random = np.random.default_rng(seed)
    rewards, counts = np.sort(random.normal(size=4)), random.integers(100, 5000, (3, 2, 4))
    x, a, outcome = np.indices(counts.shape).reshape(3, -1)
    frame = pd.DataFrame({"x": x, "a": a, "r": rewards[outcome], "n": counts.ravel()})
    nominal = counts / counts.sum(axis=2, keepdims=True), counts.sum(axis=(1, 2)) / counts.sum()
    return log_of(frame, propensity=None, count="n"), rewards, *nominal, random.dirichlet([1, 1], 3)


def test_importance_sampling_and_poem_follow_their_formulas():
    frame = rows()
    weights, log = POLICY[frame.a] / frame.p, log_of(frame)
    assert value(log, METHODS[0]) == pytest.approx((weights * frame.r).mean())
    assert value(log, METHODS[1]) == pytest.approx(np.average(frame.r, weights=weights))
    for method in METHODS[2:4]:
        z = (frame.r - 1) * weights.clip(upper=method.clip)
        assert value(log, method) == pytest.approx(1 + z.mean() - 2 * z.sem())
    size = baselines.evaluate_policy(log, POLICY, method=METHODS[0]).effective_sample_size
    assert size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_poems_penalty_is_a_kl_radius_of_its_square_over_twice_the_rows():
    frame = rows(20_000)
    z = (frame.r - 1) * POLICY[frame.a] / frame.p
    ball = fd.worst_case(z.to_numpy(), fd.KLBall(2**2 / (2 * len(z))))
    found = baselines.evaluate_policy(log_of(frame), POLICY, method=POEM(2))
    assert found.nominal_value - found.value == pytest.approx(
        (ball.nominal_value - ball.value).item(), rel=0.01
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("radius", [0, 0.001, 0.1, 0.7])
def test_the_joint_dual_equals_its_primal(seed, radius):
    log, rewards, reward_nominal, context_nominal, policy = exact_problem(seed)
    primal, _ = joint_kl.solve(rewards, reward_nominal, context_nominal, policy, radius)
    assert value(log, JointDRO(radius), policy) == pytest.approx(primal, abs=1e-6)
    assert value(log, DoublyRobustJointDRO(radius), policy) == pytest.approx(primal, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_the_factored_value_is_never_below_the_joint_one_at_the_sum_of_the_radii(seed):
    log, *_, policy = exact_problem(seed)
    for context, reward in np.random.default_rng(seed).uniform(0, 0.3, (3, 2)) * [[1, 1], [0, 1], [1, 0]]:
        factored = fd.evaluate_policy(
            log, policy, context_set=fd.KLBall(context), reward_set=fd.KLBall(reward)
        )
        assert factored.value >= value(log, JointDRO(context + reward), policy) - 1e-12


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_counts_costs_and_signs(method):
    frame = rows()
    expected = value(log_of(frame), method)
    counted = frame.value_counts().reset_index(name="n").sample(frac=1, random_state=0)
    assert value(log_of(counted, count="n"), method) == pytest.approx(expected, abs=1e-12)
    assert value(log_of(frame.assign(w=7.0), weight="w"), method) == pytest.approx(expected, abs=1e-12)
    costly = frame.assign(r=-frame.r - 0.25 * (frame.a == 1))
    losses = log_of(costly, action_cost={1: 0.25}, higher_is_better=False)
    # The folds are dealt in the order of the rewards, which the sign reverses.
    tolerance = 0.01 if isinstance(method, DoublyRobustJointDRO) else 1e-12
    assert value(losses, method) == pytest.approx(-expected, abs=tolerance)


def test_a_weight_gives_the_value_of_a_count_and_less_evidence():
    counted = rows(5000).value_counts().reset_index(name="n")
    with pytest.warns(fd.CoverageWarning, match="effective sample size"):
        weighted = baselines.evaluate_policy(log_of(counted, weight="n"), POLICY, method=POEM(2))
    repeated = baselines.evaluate_policy(log_of(counted, count="n"), POLICY, method=POEM(2))
    assert weighted.nominal_value == pytest.approx(repeated.nominal_value.item())
    assert weighted.value < repeated.value - 0.1


def test_absent_propensities_are_estimated_and_the_logging_policy_has_weights_of_one():
    frame = rows()
    cells = frame[frame.a == 1].groupby("x").r.mean() @ frame.x.value_counts(normalize=True)
    found = baselines.evaluate_policy(log_of(frame, propensity=None), 1, method=ImportanceSampling())
    assert (found.value.item(), found.propensities) == (pytest.approx(cells), "estimated")
    assert value(log_of(frame), ImportanceSampling(), "logging") == pytest.approx(frame.r.mean())


def confounded(size=12_000):
    """Action 1 earns N(x, 0.2²) and is logged mostly where x is high. Its joint value at radius 0.05 too."""
    random = np.random.default_rng(0)
    x = random.random(size)
    action = random.random(size) < 0.1 + 0.8 * x
    frame = pd.DataFrame({"x": x, "a": 1 * action, "r": random.normal(x * action, 0.2)})

    def dual(alpha):
        return alpha * (np.log(alpha * -np.expm1(-1 / alpha)) + 0.02 / alpha**2 + 0.05)

    truth = -minimize_scalar(dual, bounds=(0.1, 10)).fun
    return frame.assign(p=np.where(action, 0.1 + 0.8 * x, 0.9 - 0.8 * x)), truth


def test_the_doubly_robust_estimate_survives_wrong_propensities_or_a_wrong_model():
    frame, truth = confounded()
    wrong = log_of(frame.assign(p=0.5))
    assert value(wrong, JointDRO(0.05), 1) > truth + 0.1
    assert value(wrong, DoublyRobustJointDRO(0.05, folds=2), 1) == pytest.approx(truth, abs=0.02)
    blind = DoublyRobustJointDRO(0.05, reward_model=DummyRegressor(), folds=2)
    assert value(log_of(frame), blind, 1) == pytest.approx(truth, abs=0.02)
    assert value(log_of(frame, propensity=None), JointDRO(0.05), 1) == pytest.approx(truth, abs=0.02)


def test_folds_keep_clusters_whole():
    # Each town is one context with its own reward, which a model can know only from the town's own rows.
    towns = pd.DataFrame({"x": range(12), "r": np.arange(12) % 2}).merge(
        pd.DataFrame({"a": [0, 1], "p": 0.5, "n": [550, 450]}), how="cross"
    )
    towns["town"] = towns.x
    found = [value(log_of(towns, count="n", cluster=c), DoublyRobustJointDRO(0), 0) for c in (None, "town")]
    assert found == pytest.approx([0.5, 0.55])


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_tiny_propensities_warn_with_the_effective_sample_size(method):
    frame = rows()
    frame.loc[frame.index[frame.a == 1][:2], "p"] = 1e-6
    with pytest.warns(UserWarning, match="effective sample size|saturated|no valid maximum") as caught:
        found = baselines.evaluate_policy(log_of(frame), 1, method=method)
    assert fd.CoverageWarning in [each.category for each in caught]
    assert "effective sample size is 2.0 of 900 rows, and the smallest propensity is 1e-06" in found.warnings


def test_other_untrustworthy_weights_and_saturation_are_named():
    frame = rows()
    with pytest.warns(fd.CoverageWarning, match=r"effective sample size .* average 10\d* and not 1"):
        value(log_of(frame.assign(p=frame.p / 100)), ImportanceSampling(), [0.5, 0.3, 0.2])
    with pytest.warns(fd.AccuracyWarning, match="saturated"):
        assert value(log_of(frame), JointDRO(5)) == 1
    avoids = xr.DataArray(np.eye(3)[[1, 2, 0]], {"x": [0, 1, 2], "action": [0, 1, 2]})
    with pytest.raises(ValueError, match="effective sample size is 0"):
        value(log_of(frame.assign(a=frame.x)), JointDRO(0.1), avoids)


def test_a_doubly_robust_value_lies_below_the_mean_or_warns():
    log = Simulation("gaussian").log(300)
    for radius in (0.01, 1, 3, 10, 100):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = baselines.evaluate_policy(log, 2, method=DoublyRobustJointDRO(radius, folds=2))
        assert np.isfinite(found.value)
        assert found.value < found.nominal_value
        assert all(each.category is fd.AccuracyWarning for each in caught)
    assert caught


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: JointDRO(-1), ValueError, "radius must be at least 0"),
        (lambda: JointDRO([0.1, 0.2]), TypeError, "radius must be a number"),
        (lambda: POEM(1, clip=0.5), ValueError, "clip must be at least 1"),
        (lambda: ImportanceSampling(self_normalized="no"), TypeError, "True or False"),
        (lambda: DoublyRobustJointDRO(0.1, folds=1), ValueError, "folds must be at least 2"),
        (lambda: value(log_of(rows()), JointDRO), TypeError, "with brackets"),
        (lambda: value(rows(), JointDRO(0)), TypeError, "must be a BanditLog"),
        (lambda: value(log_of(rows()), DoublyRobustJointDRO(0, folds=500)), ValueError, "need 1000 rows"),
        (lambda: value(log_of(rows()), DoublyRobustJointDRO(0, reward_model="taylor")), ValueError, "fitted"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
def test_a_folds_model_knows_nothing_that_was_worked_out_for_the_whole_log():
    # A fold's model fills in the pairs that it lacks with the worst continuous reward of the other folds.
    frame = pd.DataFrame(
        {"area": np.arange(60) // 3, "arm": np.repeat(["x", "y"] * 10, 3), "gain": range(60)}
    )
    fresh, printed = (fd.BanditLog(frame, context=["area"], action="arm", reward="gain") for _ in "ab")
    assert "from 0 to 59" in repr(printed)
    method = DoublyRobustJointDRO(0.1)
    xr.testing.assert_identical(
        *(baselines.evaluate_policy(log, "y", method=method) for log in (fresh, printed))
    )
