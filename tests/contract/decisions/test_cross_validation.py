import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

NONE = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
QUICK = fd.Softmax(restarts=1)


def make_frame(rows=900, effect=0.4, seed=0, continuous=False):
    random = np.random.default_rng(seed)
    x = random.random(rows) * 2 if continuous else random.integers(3, size=rows)
    action = random.integers(2, size=rows)
    reward = random.random(rows) < 0.2 + 0.1 * x + effect * action
    more = {"n": random.integers(1, 4, rows), "site": random.choice(list("abc"), rows)}
    return pd.DataFrame({"x": x, "a": action, "r": reward.astype(float), **more})


def make_log(frame, context=("x",), **roles):
    return fd.BanditLog(frame, context=context, action="a", reward="r", **roles)


def test_where_all_folds_agree_the_held_out_value_is_the_policys_own():
    log = make_log(make_frame())
    held_out = fd.cross_validate(log, fd.Table(), **SHIFT)
    fixed = fd.compare_policies(log, {"best": 1}, baseline="logging", **SHIFT).sel(policy_name="best")
    for name in ("value", "nominal_value", "advantage", "nominal_advantage"):
        assert held_out[name].item() == pytest.approx(fixed[name].item(), abs=1e-6)
    assert held_out.advantage_lower.item() == pytest.approx(fixed.advantage_lower.item(), abs=2e-3)


def test_equal_folds_average_to_the_whole():
    rows = np.arange(900)
    frame = make_frame(effect=0.02).assign(x=rows % 3, a=rows % 2, site=rows // 180)
    held_out = fd.cross_validate(make_log(frame), QUICK, by="site", **SHIFT)
    for name in ("value", "nominal_value", "advantage", "nominal_advantage"):
        assert held_out[f"fold_{name}"].mean().item() == pytest.approx(held_out[name].item())


@pytest.mark.parametrize("continuous", [False, True])
def test_the_in_sample_value_is_learn_policys(continuous):
    log = make_log(make_frame(continuous=continuous))
    arguments = {"constraints": [fd.Budget({1: 1}, 0.3)], "seed": 3, **SHIFT}
    held_out, fit = (
        fd.cross_validate(log, QUICK, folds=2, **arguments),
        fd.learn_policy(log, QUICK, **arguments),
    )
    assert held_out.in_sample_value.item() == pytest.approx(fit.value.item())
    assert held_out.in_sample_nominal_value.item() == pytest.approx(fit.nominal_value.item())
    assert held_out.lower < held_out.value < held_out.upper


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
@pytest.mark.parametrize("rows_per_cell", [1, 2, 10])
def test_a_table_that_memorises_noise_gains_nothing(rows_per_cell):
    rows = np.arange(6000)
    frame = pd.DataFrame(
        {"x": rows // (3 * rows_per_cell), "a": rows % 3, "r": np.random.default_rng(1).normal(size=6000)}
    )
    log = make_log(frame, categorical=["x"])
    held_out = fd.cross_validate(log, fd.Table(), reward_model="empirical", **NONE)
    assert held_out.in_sample_value > 0.2
    assert abs(held_out.value) < 0.1


@pytest.mark.parametrize("reward_model", ["empirical", "fitted"])
def test_each_site_is_judged_by_what_the_other_taught(reward_model):
    # The sites disagree, so each learns the action that fails at the other.
    frame = pd.DataFrame({"site": list("aaaabbbb"), "a": [0, 0, 1, 1] * 2, "r": [1, 0] * 4})
    frame["n"] = [800, 200, 300, 700, 100, 900, 600, 400]
    log = make_log(frame, context=[], count="n")
    held_out = fd.cross_validate(log, fd.Table(), by="site", reward_model=reward_model, **NONE)
    assert held_out.fold.values.tolist() == ["a", "b"]
    assert held_out.fold_in_sample_value.values == pytest.approx([0.6, 0.8], abs=0.005)
    assert held_out.fold_nominal_value.values == pytest.approx([0.3, 0.1], abs=1e-4)
    assert held_out.value.item() == pytest.approx(0.2, abs=1e-4)
    assert held_out.advantage.item() == pytest.approx(-0.25, abs=1e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_counts_equal_repeated_rows_in_any_order(continuous):
    frame = make_frame(300, effect=0.05, continuous=continuous)
    repeated = frame.loc[frame.index.repeat(frame["n"])].sample(frac=1, random_state=0)
    counted = fd.cross_validate(make_log(frame, count="n"), QUICK, folds=2, **SHIFT)
    xr.testing.assert_allclose(counted, fd.cross_validate(make_log(repeated), QUICK, folds=2, **SHIFT))


def test_a_loss_mirrors_a_reward_at_every_radius():
    frame, shift = make_frame(), {**SHIFT, "context_set": fd.KLBall([0, 0.1])}
    gain = fd.cross_validate(make_log(frame), QUICK, folds=2, **shift)
    loss = fd.cross_validate(
        make_log(frame.assign(r=-frame["r"]), higher_is_better=False), QUICK, folds=2, **shift
    )
    assert gain.fold_value.dims == ("context_radius", "fold")
    for one, other in {"value": "value", "lower": "upper", "in_sample_value": "in_sample_value"}.items():
        assert loss[one].values == pytest.approx(-gain[other].values, abs=2e-3)
    assert loss.advantage_lower.values == pytest.approx(gain.advantage_lower.values, abs=2e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_a_set_without_intervals_still_has_a_held_out_value(continuous):
    log = make_log(make_frame(continuous=continuous))
    shift = {"context_set": fd.TotalVariationBall(0.1), "reward_set": fd.TotalVariationBall(0.05)}
    with pytest.warns(fd.AccuracyWarning, match="no confidence interval"):
        held_out = fd.cross_validate(log, QUICK, folds=2, **shift)
    assert held_out.value.item() == pytest.approx(held_out.in_sample_value.item(), abs=0.03)
    assert held_out.advantage_lower.isnull()
    assert "lower" not in fd.cross_validate(log, QUICK, confidence=None, folds=2, **shift)


@pytest.mark.parametrize("policy_class", [fd.Table(["site"]), QUICK], ids=["table", "softmax"])
def test_unseen_levels_follow_the_baseline(policy_class):
    log = make_log(make_frame(), context=["x", "site"])
    with pytest.warns(fd.CoverageWarning, match="100% of the held-out rows .* never saw, such as .*site='a'"):
        held_out = fd.cross_validate(log, policy_class, by="site", baseline=0, **SHIFT)
    assert held_out.advantage == 0
    assert held_out.value.item() == pytest.approx(fd.evaluate_policy(log, 0, **SHIFT).value.item())


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("kept", "message"),
    [
        ("site != 'b' or a == 0", "site='b' has no row of the action 1"),
        ("site == 'b' or a == 0", "site='b' holds every row of the action 1"),
    ],
)
def test_a_site_that_lacks_an_action_is_named(kept, message, continuous):
    with pytest.warns(fd.CoverageWarning) as caught:
        held_out = fd.cross_validate(
            make_log(make_frame(continuous=continuous).query(kept)), QUICK, by="site", **SHIFT
        )
    assert any(message in str(warning.message) for warning in caught)
    assert np.isfinite(held_out.value)


def test_clusters_across_sites_are_named():
    with pytest.warns(fd.AccuracyWarning, match="span several levels of 'site'"):
        fd.cross_validate(
            make_log(make_frame().assign(home=np.arange(900) // 2), cluster="home"), QUICK, by="site", **SHIFT
        )


@pytest.mark.parametrize(
    ("roles", "arguments", "message"),
    [
        ({}, {"folds": 1}, "folds must be at least 2"),
        ({}, {"folds": 500}, "500 folds"),
        ({"cluster": "site"}, {}, "5 folds need at least as many clusters, but the log has 3"),
        ({}, {"by": "sight"}, "sight"),
        ({}, {"by": ["site"]}, "one column"),
        ({}, {"by": "one"}, "single level"),
        ({}, {"by": "id"}, "Each level of 'id'"),
    ],
)
def test_bad_folds_are_refused(roles, arguments, message):
    log = make_log(make_frame().assign(one=1, id=np.arange(900)), **roles)
    with pytest.raises((ValueError, TypeError), match=message):
        fd.cross_validate(log, QUICK, **arguments, **SHIFT)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_held_out_click_rate_is_never_negative(public_data):
    columns = {"context": ["user_feature_0", "user_feature_1"], "action": "item_id", "reward": "click"}
    log = fd.read_log(public_data("open_bandit_men_random.csv.xz"), **columns)
    shift = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
    held_out = fd.cross_validate(log, fd.Softmax(restarts=1), **shift)
    assert held_out.value >= 0
    assert (held_out.fold_value >= 0).all()
