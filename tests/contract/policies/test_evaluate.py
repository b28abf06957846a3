import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from models import two_layer

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
BY_SEX = xr.DataArray([[0, 0, 1], [0, 1, 0]], {"sex": ["m", "f"], "action": ["none", "call", "mail"]})


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, **COLUMNS)


def test_reference_values_on_the_voting_data(public_data, cases):
    first = cases("voting")[0]
    log = fd.read_log(public_data("ggl2008_voting.csv.xz"), **{key: first[key] for key in COLUMNS})
    for case in cases("voting"):
        shift = {
            "context_set": fd.KLBall(case["context_radius"]),
            "reward_set": fd.KLBall(case["reward_radius"]),
        }
        assert fd.evaluate_policy(log, case["always"], **shift).value == pytest.approx(
            case["value"], abs=1e-9
        )


def test_the_value_equals_the_whole_two_layer_program(bernoulli_table):
    random = np.random.default_rng(0)
    for _ in range(5):
        table = bernoulli_table(random.uniform(0.1, 0.9, (4, 3)), random.dirichlet(np.full(4, 3.0)))
        policy = random.dirichlet(np.ones(3), 4)
        result = fd.evaluate_policy(table, xr.DataArray(policy, dims=("context", "action")), **SHIFT)
        value, population = two_layer.solve(
            *(table[name].values for name in table.data_vars), policy, 0.1, 0.01
        )
        assert result.value == pytest.approx(value, abs=1e-6)
        assert result.context_probability.values == pytest.approx(population, abs=1e-3)
        assert result.reward_loss + result.context_loss == pytest.approx(result.nominal_value - result.value)


def test_every_form_of_a_policy_means_the_same(log, trial):
    means = trial.groupby(["sex", "age", "sent"]).voted.mean()
    expected = np.mean(
        [
            means[sex, age, "call" if sex == "f" else "mail"]
            for sex, age in zip(trial.sex, trial.age, strict=True)
        ]
    )
    earlier = fd.evaluate_policy(log, BY_SEX, **SHIFT)
    forms = [
        BY_SEX,
        lambda people: np.where(people.sex == "f", "call", "mail"),
        lambda people: people.sex.map({"f": "call", "m": "mail"}).iloc[::-1],
        lambda people: pd.DataFrame({"mail": people.sex == "m", "call": people.sex == "f"}),
        earlier,
        earlier.policy.isel(context=[5, 4, 3, 2, 1, 0], action=[2, 0, 1]).assign_coords(context=np.arange(6)),
    ]
    for policy in forms:
        assert fd.evaluate_policy(log, policy, **NO_SHIFT).value == pytest.approx(expected)
    assert fd.evaluate_policy(log, "logging", **NO_SHIFT).value == pytest.approx(trial.voted.mean())


def test_an_action_named_logging_is_that_action(trial, log):
    renamed = fd.BanditLog(trial.replace({"call": "logging"}), **COLUMNS)
    assert (
        fd.evaluate_policy(renamed, "logging", **SHIFT).value
        == fd.evaluate_policy(log, "call", **SHIFT).value
    )


def test_a_loss_is_the_mirror_of_a_reward(trial):
    gain = fd.BanditLog(trial, **COLUMNS, action_cost={"call": 0.1})
    loss = fd.BanditLog(
        trial.assign(voted=-trial.voted), **COLUMNS, action_cost={"call": 0.1}, higher_is_better=False
    )
    shift = SHIFT | {"context_set": fd.KLBall(0.1) & fd.Moment("age", lower=33)}
    up, down = (fd.evaluate_policy(log, "call", **shift) for log in (gain, loss))
    for name in ("value", "nominal_value", "q_value", "context_value", "context_shadow_price"):
        xr.testing.assert_allclose(up[name], -down[name])
    for name in ("reward_loss", "context_loss", "context_probability", "context_multiplier"):
        xr.testing.assert_allclose(up[name], down[name])
    assert up.context_shadow_price.sel(constraint="age") > 0
    assert (up.context_probability * up.age).sum() == pytest.approx(33)


def test_a_sweep_equals_separate_calls(log):
    sweep = fd.evaluate_policy(
        log, BY_SEX, context_set=fd.KLBall([0, 0.1, 1]), reward_set=fd.KLBall([0.02, 0.01])
    )
    assert sweep.value.dims == ("context_radius", "reward_radius")
    assert "outcome" not in sweep.dims
    xr.testing.assert_allclose(
        sweep.sel(context_radius=0.1, reward_radius=0.01, drop=True), fd.evaluate_policy(log, BY_SEX, **SHIFT)
    )


def test_a_column_named_like_a_result_gets_an_underscore(trial):
    log = fd.BanditLog(trial.rename(columns={"sex": "value"}), **COLUMNS | {"context": ["value"]})
    result = fd.evaluate_policy(
        log, BY_SEX.rename(sex="value"), context_set=fd.GroupShift("value"), reward_set=fd.KLBall(0)
    )
    assert result.context_probability.groupby("value_").sum().values.tolist() == [0, 1]


def test_unlogged_and_thin_pairs_are_named_with_their_share():
    frame = pd.DataFrame(
        {"town": list("xxyz"), "sent": list("abab"), "spend": [5, 7, 2, 9], "n": [40, 40, 18, 2]}
    )
    log = fd.BanditLog(frame, context=["town"], action="sent", reward="spend", count="n")
    with pytest.warns(fd.CoverageWarning) as caught:
        result = fd.evaluate_policy(log, "b", **NO_SHIFT)
    assert result.value == pytest.approx(0.8 * 7 + 0.18 * 2 + 0.02 * 9)
    unlogged, thin = (str(item.message) for item in caught)
    assert all(words in unlogged for words in ("18% of", "never logged", "action 'b' at town='y'"))
    assert all(words in thin for words in ("2% of", "fewer than 5 rows", "town='z'"))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "limit",
    [
        fd.KLBall([0.01, 0.1]),
        fd.ChiSquareBall(0.1) & fd.RatioBound(lower=0.8),
        fd.TotalVariationBall(0.05),
        fd.KLBall(0.1) & fd.GroupShift("sex"),
        fd.KLBall(0.05) & fd.Moment("age", upper=60),
        fd.WassersteinBall(0.1, cost=lambda s: 1 - np.eye(len(s))),
        fd.Constraints(lambda p, s: [p >= 0.8 * s.nominal]),
    ],
    ids=repr,
)
def test_every_set_is_certified_in_both_layers(log, limit):
    proof = fd.certify_policy(log, BY_SEX, context_set=limit, reward_set=limit)
    value = fd.evaluate_policy(log, BY_SEX, context_set=limit, reward_set=limit).value
    assert proof.certified.all()
    assert proof.reward_gap.max() <= 1e-6
    assert (proof.dual_value - 1e-8 <= proof.primal_value).all()
    xr.testing.assert_allclose(proof.dual_value, value, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"policy": "mial"}, ValueError, "'mial', which was never logged. Did you mean 'mail'"),
        ({"policy": lambda _: "visit"}, ValueError, "'visit', which was never logged"),
        ({"policy": BY_SEX * 0.9}, ValueError, "sum to one, but at sex='f', age=20"),
        ({"policy": BY_SEX * np.nan}, ValueError, "sum to one"),
        ({"policy": BY_SEX.isel(sex=[0])}, ValueError, "no entry for sex = 'f'"),
        ({"policy": BY_SEX.rename(sex="gender")}, ValueError, "needs the column 'gender'"),
        ({"policy": lambda people: people["town"]}, ValueError, "context columns are 'sex', 'age'"),
        ({"policy": lambda _: ["call"]}, ValueError, "each of the 6 contexts"),
        ({"data": pd.DataFrame()}, TypeError, "must be a BanditLog"),
        ({"reward_model": "fited"}, ValueError, "Did you mean 'fitted'"),
        ({"context_set": fd.Moment(lambda s: s.value, upper=1)}, ValueError, "cannot read the values"),
        ({"context_set": fd.WassersteinBall(1)}, ValueError, "needs cost="),
        ({"context_set": fd.KLBall(BY_SEX)}, ValueError, "not a DataArray"),
        (
            {"reward_set": fd.KLBall(0.01) & fd.Moment("value", lower=0.9)},
            fd.EmptySetError,
            "action 'call' at sex='f'",
        ),
    ],
)
def test_bad_input(log, given, error, words):
    with pytest.raises(error, match=words):
        fd.evaluate_policy(**{"data": log, "policy": "call", **SHIFT, **given})


@pytest.mark.parametrize(
    "column",
    [pd.array([True, False, None]), [1, 2, np.nan], pd.to_datetime(["2020-01-01", "2021-01-01", None])],
    ids=["boolean", "code", "date"],
)
def test_functions_see_a_column_with_gaps_in_its_own_type(column, tmp_path):
    frame = pd.DataFrame({"x": column}).merge(pd.DataFrame({"sent": ["u", "v"], "n": 9}), how="cross")
    log = fd.BanditLog(
        frame.assign(r=[1, 0, 0, 1, 0, 0]), context="x", action="sent", reward="r", count="n", categorical="x"
    )
    fd.save(fd.fit_rewards(log), tmp_path / "table.nc")
    for data in (log, fd.load(tmp_path / "table.nc")):
        result = fd.evaluate_policy(
            data, lambda people: np.where(people.x == column[0], "u", "v"), **NO_SHIFT
        )
        assert result.value == pytest.approx(2 / 3)
        known = fd.Moment(lambda s: s["x"] == column[0], lower=0.4)
        assert fd.evaluate_policy(
            data, "u", context_set=known, reward_set=fd.KLBall(0)
        ).value == pytest.approx(0.4)


@pytest.mark.parametrize("labels", [[10, 20, 30], [2, 0, 1], [0, 1, 2], ["x", "y", "z"]])
def test_a_tables_own_context_labels_are_matched(bernoulli_table, labels):
    table = bernoulli_table([[1, 0], [0, 1], [0, 1]], [0.6, 0.3, 0.1]).assign_coords(context=labels)
    fit = fd.learn_policy(table, fd.Table(), **NO_SHIFT)
    for policy in (fit, fit.policy, lambda people: np.where(people.index == labels[0], "a", "b")):
        assert fd.evaluate_policy(table.isel(context=[1, 0, 2]), policy, **NO_SHIFT).value == pytest.approx(1)
    assert fd.action_probabilities(fit, pd.DataFrame({"context": labels[::-1]}))[:, 0].values.tolist() == [
        0,
        0,
        1,
    ]
    assert fd.learn_policy(table, **NO_SHIFT).value > 0.99
    with pytest.raises(ValueError, match="no entry for context="):
        fd.evaluate_policy(table, fit.policy.assign_coords(context=[7, 8, 9]), **NO_SHIFT)
    with pytest.raises(ValueError, match="all of its actions"):
        fd.evaluate_policy(table, fit.sel(action=["a"]), **NO_SHIFT)


def test_actions_may_be_dates(trial):
    days = dict(zip(["call", "mail", "none"], pd.date_range("2020-01-01", periods=3), strict=True))
    log = fd.BanditLog(trial.assign(sent=trial.sent.map(days)), **COLUMNS)
    fit = fd.learn_policy(log, fd.Table(), **SHIFT)
    assert (
        fd.evaluate_policy(log, fit, **SHIFT).value
        == fd.evaluate_policy(log, fit.policy, **SHIFT).value
        == fit.value
    )


def test_a_labelled_transport_cost_is_matched_to_a_context_column(log):
    cost = pd.DataFrame([[0, 1], [2, 0]], ["m", "f"], ["m", "f"])
    sets = (
        fd.WassersteinBall(0.1, cost=c) for c in (cost, lambda s: cost.loc[s["sex"], s["sex"]].to_numpy())
    )
    labelled, plain = (
        fd.evaluate_policy(log, "call", context_set=s, reward_set=fd.KLBall(0)).value for s in sets
    )
    assert labelled == plain
