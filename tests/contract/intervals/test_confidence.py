import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit

import fdro_cvx as fd

NONE = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
ENDS = ["estimate", "lower", "upper"]


def make_frame(rows=600, seed=0, clicks=True, continuous=False):
    random = np.random.default_rng(seed)
    x = random.random(rows) * 3 if continuous else random.integers(4, size=rows)
    action = random.integers(2, size=rows)
    mean = 0.3 + 0.1 * x + 0.1 * action
    reward = random.random(rows) < mean if clicks else mean + 0.2 * random.normal(size=rows)
    return pd.DataFrame({"x": x, "a": action, "r": reward.astype(float), "n": random.integers(1, 4, rows)})


def make_log(frame, context=("x",), **roles):
    return fd.BanditLog(frame, context=context, action="a", reward="r", **roles)


def interval(log, policy=1, confidence=0.95, **arguments):
    result = fd.evaluate_policy(log, policy, confidence=confidence, **(SHIFT | arguments))
    return result[ENDS].to_dataarray().values


def test_one_cell_without_shift_has_students_interval():
    half = np.random.default_rng(1).uniform(0.5, 1, 10)
    reward = np.concatenate([half, -half])
    log = make_log(pd.DataFrame({"a": 1, "r": reward}), context=[])
    expected = stats.t.interval(0.9, 19, 0, stats.sem(reward))
    assert interval(log, confidence=0.9, **NONE)[1:] == pytest.approx(expected)


@pytest.mark.parametrize("clicks", [0, 2])
def test_rare_clicks_reach_wilsons_limit(clicks):
    frame = pd.DataFrame({"a": [1, 1, 0, 0], "r": [1, 0, 1, 0], "n": [clicks, 200 - clicks, 5, 5]})
    expected = stats.binomtest(clicks, 200).proportion_ci(method="wilson").high
    assert interval(make_log(frame, context=[], count="n"), **NONE)[2] == pytest.approx(expected)


def test_the_logging_policy_without_shift_has_the_interval_of_the_mean_reward():
    frame = make_frame(4000, clicks=False).eval("r = r + a")
    _, lower, upper = interval(make_log(frame), "logging", **NONE)
    assert (upper - lower) / 2 == pytest.approx(1.96 * stats.sem(frame["r"]), rel=0.01)
    _, lower, upper = interval(make_log(frame), "logging", reward_model="fitted", **NONE)
    assert (upper - lower) / 2 == pytest.approx(1.96 * stats.sem(frame["r"]), rel=0.05)


@pytest.mark.parametrize(
    ("context_set", "reward_set"),
    [
        (fd.KLBall(0.2), fd.KLBall(0.1)),
        (fd.ChiSquareBall(1.5), fd.ChiSquareBall(0.8)),
        (fd.RatioBound(lower=0.3, upper=2), fd.RatioBound(lower=0.5, upper=1.5)),
        (fd.GroupShift("half"), fd.KLBall(0)),
        (fd.KLBall(0.1) & fd.GroupShift("half"), fd.KLBall(0.01)),
        (fd.KLBall(0.1) & fd.Moment("half", equals=0.55), fd.KLBall(0.01)),
    ],
    ids=repr,
)
def test_with_many_rows_the_width_is_the_numerical_delta_methods(context_set, reward_set):
    frame = pd.MultiIndex.from_product([range(4), [1], [0, 0.3, 1]], names=["x", "a", "r"]).to_frame(
        index=False
    )
    frame = frame.assign(
        r=frame.r + frame.x**2 / 9, half=frame.x // 2, n=np.array([2, 5, 3, 1, 4, 6, 3, 3, 2, 5, 1, 4]) * 1e8
    )
    shift = {"context_set": context_set, "reward_set": reward_set}

    def value(count):
        return fd.evaluate_policy(
            make_log(frame.assign(n=count), ["x", "half"], count="n"), 1, **shift
        ).value.item()

    centre = value(frame.n)
    slopes = np.array([value(frame.n + step) - centre for step in 1e4 * np.eye(12)]) / 1e4
    _, lower, upper = interval(make_log(frame, ["x", "half"], count="n"), **shift)
    assert (upper - lower) / 2 == pytest.approx(1.96 * np.sqrt(frame.n @ slopes**2), rel=0.005)


def test_the_bias_correction_of_a_small_cell_is_the_jackknifes():
    reward, ball = np.random.default_rng(2).normal(size=10), fd.KLBall(0.2)
    left_out = fd.worst_case([np.delete(reward, row) for row in range(10)], ball).value.values
    expected = 10 * fd.worst_case(reward, ball).value.item() - 9 * left_out.mean()
    log = make_log(pd.DataFrame({"a": 1, "r": reward}), context=[])
    assert interval(log, reward_set=ball)[0] == pytest.approx(expected)


def independent_results(contexts, **shift):
    """300 values with 95% intervals, each from its own 600 standard normal rewards.

    Every action of a log is a run of its own, which halves the time. The runs are independent because the
    contexts are not drawn.
    """
    random, row = np.random.default_rng(3), np.arange(20 * 600)
    frame = pd.DataFrame({"x": row % contexts, "a": row // 600})
    policies = {f"action {action}": action for action in range(1, 20)}
    logs = (make_log(frame.assign(r=random.normal(size=len(frame)))) for _ in range(15))
    results = (fd.compare_policies(log, policies, baseline=0, confidence=0.95, **shift) for log in logs)
    return xr.concat([result[["value", *ENDS]] for result in results], "log")


def assert_covered(results, truth):
    """Fail intervals that cover 95% of the time with a chance below 0.001, by the binomial law.

    That asks for 272 of 300. Intervals a quarter too short cover 86%, and fail with a chance of 0.99.
    """
    covered = (results.lower <= truth) & (truth <= results.upper)
    assert covered.sum().item() >= stats.binom.ppf(0.001, covered.size, 0.95)


def test_equal_contexts_are_covered_though_the_value_is_far_too_low():
    results = independent_results(20, context_set=fd.KLBall(0.5), reward_set=fd.KLBall(0))
    assert results.value.mean() < -0.12
    assert_covered(results, 0)


def test_the_worst_case_of_a_normal_reward_is_covered():
    results = independent_results(1, context_set=fd.KLBall(0), reward_set=fd.KLBall(0.05))
    assert_covered(results, -np.sqrt(2 * 0.05))


def test_continuous_contexts_cover_the_true_value():
    random = np.random.default_rng(4)
    x = random.normal(size=3000)
    action = (random.random(3000) < expit(x / 2)).astype(int)
    frame = pd.DataFrame({"x": x, "a": action, "r": action * x / 2 + random.normal(size=3000)})
    # In a KL ball a normal mean falls by its standard deviation times the root of twice the radius.
    truth = -np.sqrt(2 * 0.01) - 0.5 * np.sqrt(2 * 0.1)
    _, lower, upper = interval(make_log(frame))
    assert lower < truth < upper < lower + 0.25


@pytest.mark.parametrize("kind", [{}, {"clicks": False}, {"continuous": True}], ids=str)
@pytest.mark.parametrize("policy", [1, "logging"])
def test_counts_equal_repeated_rows_in_any_order(kind, policy):
    frame = make_frame(300, **kind)
    repeated = frame.loc[frame.index.repeat(frame["n"])].sample(frac=1, random_state=0)
    assert interval(make_log(frame, count="n"), policy) == pytest.approx(interval(make_log(repeated), policy))


@pytest.mark.parametrize("continuous", [False, True])
def test_copies_add_no_evidence_as_weights_or_within_a_cluster(continuous):
    frame = make_frame(continuous=continuous).assign(n=4, home=np.arange(600))
    plain, counted, weighted, clustered = (
        np.diff(interval(make_log(frame, **roles), **NONE)[1:]).item()
        for roles in ({}, {"count": "n"}, {"weight": "n"}, {"count": "n", "cluster": "home"})
    )
    assert weighted == pytest.approx(plain)
    assert clustered == pytest.approx(plain, rel=0.1)
    assert counted == pytest.approx(plain / 2, rel=0.2)


@pytest.mark.parametrize("kind", [{}, {"clicks": False}, {"continuous": True}], ids=str)
def test_a_loss_mirrors_a_reward_and_a_cost_moves_it(kind):
    frame = make_frame(**kind)
    estimate, lower, upper = interval(make_log(frame))
    loss = make_log(frame.assign(r=-frame["r"]), higher_is_better=False, action_cost={1: 0.25})
    assert interval(loss) == pytest.approx(0.25 - np.array([estimate, upper, lower]), abs=2e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_sweeps_and_labelled_radii_equal_single_calls(continuous):
    log = make_log(make_frame(continuous=continuous))
    swept = fd.evaluate_policy(
        log, 1, context_set=fd.KLBall([0, 0.1]), reward_set=fd.KLBall([0, 0.01, 0.1]), confidence=0.95
    )
    assert swept.lower.dims == ("context_radius", "reward_radius")
    assert (swept.lower < swept.upper).all()
    chosen = swept.sel(context_radius=0.1, reward_radius=0.01)[ENDS].to_dataarray().values
    by_action = fd.KLBall(xr.DataArray([0.01, 0.3], coords={"action": [1, 0]}))
    assert interval(log, reward_set=by_action) == pytest.approx(chosen)


def test_a_stiff_model_does_not_move_the_interval():
    from sklearn.dummy import DummyClassifier

    log = make_log(make_frame(continuous=True))
    assert interval(log, reward_model=DummyClassifier()) == pytest.approx(interval(log))


def test_an_unlogged_pair_may_be_anything():
    frame = make_frame(4000).query("x != 0 or a == 0")
    with pytest.warns(fd.CoverageWarning, match="never logged"):
        _, lower, upper = interval(make_log(frame), **NONE)
    assert upper - lower > (frame["x"] == 0).mean()


def _no_overlap():
    frame = make_frame(continuous=True)
    return make_log(frame.assign(a=(frame["x"] > 1.5).astype(int)))


@pytest.mark.parametrize(
    ("data", "arguments", "cause"),
    [
        (lambda: fd.fit_rewards(make_log(make_frame())), {}, "reward table"),
        (lambda: make_log(make_frame()), {"reward_set": fd.TotalVariationBall(0.1)}, "reward set Total"),
        (lambda: make_log(make_frame()), {"context_set": fd.TotalVariationBall(0.1)}, "context set Total"),
        (lambda: make_log(make_frame(8)), {}, "10 rows are needed"),
        (lambda: make_log(make_frame(), cluster="n"), {}, "10 clusters are needed"),
        (lambda: make_log(make_frame(24)), {}, "fewer than 5 effective rows"),
        (lambda: make_log(make_frame().assign(r=0)), {}, "every logged reward is the same"),
        (lambda: make_log(make_frame(40, continuous=True)), {}, "effective rows"),
        (lambda: make_log(make_frame(continuous=True)), {"context_set": fd.KLBall(9)}, "effective rows"),
        (lambda: make_log(make_frame(clicks=False)), {"reward_set": fd.KLBall(2)}, "behind their worst case"),
        (
            lambda: make_log(make_frame(clicks=False, continuous=True)),
            {"reward_set": fd.KLBall(2)},
            "rests on",
        ),
        (_no_overlap, {}, "covers only about"),
    ],
)
def test_no_number_is_given_without_a_valid_interval(data, arguments, cause):
    with pytest.warns(UserWarning, match=".") as caught:
        result = fd.evaluate_policy(data(), 1, confidence=0.95, **(SHIFT | arguments))
    assert any("no confidence interval" in str(w.message) and cause in str(w.message) for w in caught)
    assert cause in result.attrs["warnings"]
    assert np.isnan(result[ENDS].to_dataarray()).all()
    assert np.isfinite(result.value)


def test_an_interval_on_a_policys_own_rows_is_marked():
    log = make_log(make_frame())
    fit = fd.learn_policy(log, fd.Softmax(restarts=1), **SHIFT)
    with pytest.warns(fd.AccuracyWarning, match="optimistic"):
        fd.evaluate_policy(log, fit, confidence=0.95, **SHIFT)
    with pytest.warns(fd.AccuracyWarning, match="optimistic"):
        fd.compare_policies(log, {"new": fit}, baseline=0, **SHIFT)
    assert (
        "warnings"
        not in fd.evaluate_policy(make_log(make_frame(seed=1)), fit, confidence=0.95, **SHIFT).attrs
    )


@pytest.mark.parametrize("confidence", [95, 1, 0.05, True, "0.95"])
def test_a_confidence_must_be_a_level(confidence):
    with pytest.raises((ValueError, TypeError), match="confidence must"):
        interval(make_log(make_frame()), confidence=confidence)


def test_ties_among_continuous_rewards_leave_no_bias_in_a_large_log():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"sent": "a", "spend": random.exponential(size=100_000) * (random.random(100_000) > 0.2)}
    )
    log = fd.BanditLog(frame, context=[], action="sent", reward="spend")
    result = fd.evaluate_policy(
        log, "a", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.1), confidence=0.95
    )
    assert abs(result.estimate - result.value) < 0.01 * (result.upper - result.lower)
