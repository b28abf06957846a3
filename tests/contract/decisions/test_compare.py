import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

NONE = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.005)}
POLICIES = {"new": "mail", "old": "none"}
RATES = {"mail": np.array([0.5, 0.3, 0.8]), "none": np.array([0.3, 0.35, 0.6])}


def make_log(scale=1000, sign=1, **roles):
    rows = [
        (area, action, sign * voted, round(scale * (rate if voted else 1 - rate)))
        for action, rates in RATES.items()
        for area, rate in enumerate(rates)
        for voted in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["area", "sent", "voted", "n"])
    return fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n", **roles)


def test_values_and_intervals_are_those_of_evaluate_policy():
    log = make_log()
    compared = fd.compare_policies(log, POLICIES | {"today": "logging"}, baseline="today", **SHIFT)
    for name, policy in (POLICIES | {"today": "logging"}).items():
        alone = fd.evaluate_policy(log, policy, confidence=0.95, **SHIFT)
        for variable in ("value", "nominal_value", "estimate", "lower", "upper"):
            assert compared[variable].sel(policy_name=name).item() == pytest.approx(alone[variable].item())


def test_the_advantage_is_the_worst_case_of_the_difference():
    def q(action, higher_is_better):
        chances = np.column_stack([1 - RATES[action], RATES[action]])
        return fd.worst_case(
            [0, 1], SHIFT["reward_set"], nominal=chances, higher_is_better=higher_is_better
        ).value

    expected = fd.worst_case(q("mail", True) - q("none", False), SHIFT["context_set"]).value.item()
    compared = fd.compare_policies(make_log(10**8), POLICIES, baseline="old", **SHIFT)
    for variable in ("advantage", "advantage_estimate", "advantage_lower", "advantage_upper"):
        assert compared[variable].values == pytest.approx([expected, 0], abs=1e-4)
    assert expected < compared.value[0] - compared.value[1]
    assert compared.nominal_advantage.values == pytest.approx([0.35 / 3, 0])


def test_without_shift_the_advantage_has_the_textbook_interval():
    compared = fd.compare_policies(make_log(10**5), POLICIES, baseline="old", **NONE).sel(policy_name="new")
    noise = sum(rates * (1 - rates) for rates in RATES.values()).sum() / 9 / 10**5
    error = np.sqrt(noise + np.var(RATES["mail"] - RATES["none"]) / (6 * 10**5))
    assert (compared.advantage_upper - compared.advantage_lower).item() == pytest.approx(
        3.92 * error, rel=0.005
    )


def test_the_advantage_over_the_logging_policy_allows_for_its_estimate():
    # With fixed rewards the only noise is the share of rows that had the better action.
    frame = pd.DataFrame({"sent": ["mail", "none"], "sales": [1.0, 0.0], "n": [30_000, 70_000]})
    log = fd.BanditLog(frame, context=[], action="sent", reward="sales", count="n")
    new = fd.compare_policies(log, {"new": "mail"}, baseline="logging", **NONE).sel(policy_name="new")
    assert new.advantage.item() == pytest.approx(0.7)
    assert (new.advantage_upper - new.advantage_lower).item() == pytest.approx(
        3.92 * np.sqrt(0.21 / 1e5), rel=0.01
    )


@pytest.mark.parametrize("reward_model", ["empirical", "fitted"])
def test_a_positive_advantage_is_good_for_a_loss_too(reward_model):
    arguments = {"baseline": "old", "reward_model": reward_model, **SHIFT}
    gain = fd.compare_policies(make_log(10**5), POLICIES, **arguments)
    loss = fd.compare_policies(make_log(10**5, sign=-1, higher_is_better=False), POLICIES, **arguments)
    assert loss.advantage_lower.values == pytest.approx(gain.advantage_lower.values, abs=1e-4)
    assert loss.upper.values == pytest.approx(-gain.lower.values, abs=1e-4)
    assert (loss.advantage_lower <= loss.advantage).all()
    assert (loss.advantage <= loss.advantage_upper).all()


@pytest.mark.parametrize(
    ("baseline", "name"),
    [("old", "old"), ("none", "old"), ("logging", "logging"), ({"mail": 0.1, "none": 0.9}, "baseline")],
)
def test_the_baseline_is_a_name_or_a_policy(baseline, name):
    compared = fd.compare_policies(make_log(), POLICIES, baseline=baseline, **SHIFT)
    assert compared.attrs["baseline"] == name
    assert compared.advantage.sel(policy_name=name) == compared.advantage_upper.sel(policy_name=name) == 0


def test_a_table_has_values_and_no_intervals():
    table, shift = fd.fit_rewards(make_log()), {**SHIFT, "context_set": fd.KLBall([0, 0.1])}
    plain = fd.compare_policies(table, POLICIES, baseline="old", confidence=None, **shift)
    assert "lower" not in plain
    assert plain.advantage.dims == ("policy_name", "context_radius")
    assert plain.advantage.values == pytest.approx(
        fd.compare_policies(make_log(), POLICIES, baseline="old", **shift).advantage.values
    )
    with pytest.warns(fd.AccuracyWarning, match="reward table"):
        assert fd.compare_policies(table, POLICIES, baseline="old", **shift).advantage_lower.isnull().all()


@pytest.mark.parametrize(
    ("policies", "baseline", "message"),
    [
        (["mail"], "mail", "must be a dict"),
        ({}, "mail", "must be a dict"),
        ({1: "mail"}, "mail", "must be text"),
        ({"new": "male"}, "none", "Policy 'new' .* Did you mean 'mail'"),
        (POLICIES, "olde", "Did you mean 'old'"),
    ],
)
def test_bad_input_is_named(policies, baseline, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fd.compare_policies(make_log(), policies, baseline=baseline, **SHIFT)
