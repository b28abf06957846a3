import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from models import reward_shift

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
SETS = [
    fd.KLBall(0.05),
    fd.TotalVariationBall(0.1),
    fd.WassersteinBall(0.1),
    fd.ChiSquareBall(0.1) & fd.Constraints(lambda p, s: [p <= s.nominal + 0.1]),
]


def test_each_pair_equals_the_plain_program(trial):
    frame = trial.assign(voted=trial.voted + np.arange(len(trial)) % 4).query("age == 60")
    log = fd.BanditLog(frame, **COLUMNS, action_cost={"call": 0.5})
    table = fd.worst_rewards(log, reward_set=fd.KLBall(0.05)).swap_dims(context="sex")
    for (sex, sent), rewards in frame.groupby(["sex", "sent"]).voted:
        shares, cell = rewards.value_counts(normalize=True), table.sel(sex=sex, action=sent)
        value, _ = reward_shift.solve(
            shares.index.to_numpy() - 0.5 * (sent == "call"), shares.to_numpy(), 0.05
        )
        assert cell.q_value == pytest.approx(value, abs=1e-6)
        assert (cell.reward * cell.reward_probability).sum() == pytest.approx(value, abs=1e-6)
        assert cell.sample_size == len(rewards)


@pytest.mark.filterwarnings("ignore::fdro_cvx.CoverageWarning")
@pytest.mark.parametrize("reward_set", SETS, ids=repr)
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_log_and_its_table_give_the_same_result(trial, reward_set, continuous, higher_is_better):
    frame = trial.head(300).query("not (age == 60 and sent == 'none')")
    frame = frame.assign(voted=frame.voted + continuous * np.sin(np.arange(len(frame))))
    log = fd.BanditLog(frame, **COLUMNS, action_cost={"mail": 0.1}, higher_is_better=higher_is_better)
    shift = {"context_set": fd.KLBall(0.1), "reward_set": reward_set}
    direct, through = (fd.evaluate_policy(data, "logging", **shift) for data in (log, fd.fit_rewards(log)))
    xr.testing.assert_allclose(
        direct.drop_vars("reward_multiplier"), through.drop_vars("reward_multiplier"), atol=1e-6
    )


def test_sets_that_move_mass_reach_the_logs_other_rewards():
    frame = pd.DataFrame({"sent": ["a"] * 40 + ["b"], "spend": [*np.linspace(10, 11, 40), 0]})
    log = fd.BanditLog(frame, context=[], action="sent", reward="spend")
    assert fd.worst_rewards(log, reward_set=fd.WassersteinBall(4)).q_value.sel(action="a") == pytest.approx(
        6.5
    )


def test_a_reward_set_sees_the_users_sign_and_the_cells_columns(trial):
    log = fd.BanditLog(trial, **COLUMNS, action_cost={"call": 2}, higher_is_better=False)

    def capped(p, support):
        assert support.value.tolist() == ([2, 3] if support["action"][0] == "call" else [0, 1])
        return [p[1] <= support["age"][1] / 100]

    table = fd.worst_rewards(log, reward_set=fd.Constraints(capped))
    xr.testing.assert_allclose(table.q_value, table.age / 100 + 2 * (table.action == "call"), atol=1e-7)


def test_radii_by_action_column_and_cell(trial):
    log = fd.BanditLog(trial, **COLUMNS)
    sweep = fd.worst_rewards(log, reward_set=fd.KLBall([0, 0.02]))
    by_sex = xr.DataArray([[0.02, 0, 0], [0, 0, 0]], {"sex": ["m", "f"], "action": ["none", "mail", "call"]})
    chosen = (sweep.sex == "m") & (sweep.action == "none")
    by_cell = (0.02 * chosen).isel(context=slice(None, None, -1)).assign_coords(context=np.arange(6))
    for radius in (by_sex, by_cell):
        found = fd.worst_rewards(log, reward_set=fd.KLBall(radius)).q_value
        np.testing.assert_allclose(found, np.where(chosen, sweep.q_value[1], sweep.q_value[0]))
    with pytest.raises(ValueError, match="no entry for the actions 'call'"):
        fd.worst_rewards(log, reward_set=fd.KLBall(by_sex.isel(action=[0, 1])))
    with pytest.raises(ValueError, match="no entry for sex = 'f'"):
        fd.worst_rewards(log, reward_set=fd.KLBall(by_sex.isel(sex=[0])))


def test_a_table_by_hand_keeps_its_labels_and_takes_a_census(bernoulli_table):
    table = bernoulli_table([[0.2], [0.6]], [1, 1]).assign_coords(context=["young", "old"])
    census = table.assign(nominal_context_probability=xr.DataArray([300, 100], {"context": ["old", "young"]}))
    result = fd.evaluate_policy(census, "a", context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
    assert result.value == pytest.approx(0.5)
    assert result.context_probability.sel(context="old") == pytest.approx(0.75)
    assert fd.worst_rewards(table, reward_set=fd.KLBall(0)).q_value.sel(context="old") == pytest.approx(0.6)


def test_rare_clicks_saturate_with_a_warning():
    frame = pd.DataFrame({"item": list("aabb"), "click": [0, 1, 0, 1], "n": [9954, 46, 9970, 30]})
    log = fd.BanditLog(frame, context=[], action="item", reward="click", count="n")
    assert fd.worst_rewards(log, reward_set=fd.KLBall(0.001)).q_value[0, 0] == pytest.approx(0.0019269067907)
    with pytest.warns(fd.AccuracyWarning, match="saturated.*every action looks alike"):
        fit = fd.learn_policy(log, context_set=fd.KLBall(0), reward_set=fd.KLBall(0.005))
    assert fit.value == 0
    assert "saturated" in fit.warnings
    with pytest.warns(fd.AccuracyWarning, match=r"saturated from the radius 0\.005 on"):
        fd.worst_rewards(log, reward_set=fd.KLBall([0.1, 0.001, 0.005]))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda t: t.rename(reward="rewards"), "needs the variable 'reward'. Did you mean 'rewards'"),
        (
            lambda t: t.assign(reward=t.reward.where(t.reward > 0)),
            "is nan at action 'a' at context 0, outcome 0",
        ),
        (lambda t: t.assign(nominal_reward_probability=0 * t.reward), "all zero at action 'a'"),
        (lambda t: t.assign(nominal_context_probability=("context", [1, -1])), "not negative"),
        (lambda t: t.expand_dims(year=2), "not 'year'"),
        (lambda t: t.assign(higher_is_better="no"), "True or False"),
    ],
)
def test_bad_tables(bernoulli_table, edit, words):
    with pytest.raises(ValueError, match=words):
        fd.worst_rewards(edit(bernoulli_table([[0.2], [0.6]], [1, 1])), reward_set=fd.KLBall(0))


def test_a_padded_table_past_the_limit_is_refused_but_the_log_evaluates():
    rows = np.arange(60_000)
    frame = pd.DataFrame(
        {"shop": np.maximum(rows - 30_000, 0) // 5 * 3, "sent": "a", "spend": np.sin(rows) + rows / 1e6}
    )
    frame = pd.concat([frame, frame.assign(sent="b")])
    log = fd.BanditLog(frame, context=["shop"], action="sent", reward="spend", categorical=["shop"])
    with pytest.raises(ValueError, match=r"limit is 200,000,000\. Pass the log itself"):
        fd.fit_rewards(log)
    result = fd.evaluate_policy(log, "a", context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
    assert result.value == pytest.approx(frame.spend.mean())


def thin_log():
    """One pair was never logged, and one has two rows."""
    frame = pd.DataFrame({"area": list("aaaabb"), "sent": list("xxyyxx"), "voted": [0, 1] * 3})
    frame["n"] = [50, 50, 1, 1, 50, 50]
    return fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")


def value_and_warnings(table):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shift = {
            "context_set": fd.KLBall(0),
            "reward_set": fd.RatioBound(upper=2) & fd.TotalVariationBall(0.1),
        }
        found = fd.compare_policies(table, {"new": "x"}, baseline="y", confidence=None, **shift)
    return found.advantage.values.round(6).tolist(), found.attrs.get("warnings")


@pytest.mark.parametrize("model", ["empirical", "fitted"])
def test_a_table_acts_by_its_source_and_not_by_the_name_of_its_model(model):
    table = fd.fit_rewards(thin_log(), model)
    expected = value_and_warnings(table)
    assert value_and_warnings(table.assign_attrs(reward_model="mine")) == expected
    assert value_and_warnings(table.assign_attrs(fdro_cvx_reward_source="given")) != expected


@pytest.mark.parametrize(
    ("name", "source"), [("empirical", "pair"), ("table", "given"), ("Ridge()", "model")]
)
def test_a_table_without_a_source_acts_by_the_name_of_its_model(name, source):
    table = fd.fit_rewards(thin_log())
    unmarked = table.drop_attrs(deep=False).assign_attrs(reward_model=name)
    assert value_and_warnings(unmarked) == value_and_warnings(
        table.assign_attrs(fdro_cvx_reward_source=source)
    )
    with pytest.raises(ValueError, match="cannot have the fdro_cvx_reward_source 'pairs'"):
        value_and_warnings(table.assign_attrs(fdro_cvx_reward_source="pairs"))
