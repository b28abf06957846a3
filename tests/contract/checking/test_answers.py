"""Verdicts on a user's answer, and the programs that users read and extend."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from benchmarks.verdicts import FAMILIES, SquaredEuclid, answers, make_case, mistakes

VALUES = [0.0, 1.0, 2.0, 7.0]


@pytest.mark.parametrize("family", FAMILIES)
def test_verdicts_and_the_dual_program_agree_with_known_answers(family):
    case = make_case(family, seed=0)
    for kind, given, expected in answers(case, seed=0):
        assert mistakes(case, given, expected) == [], kind
    case = make_case(family, seed=1, plain_units=True)
    dual = fd.dual_problem(**case.arguments())
    assert dual.solve(cp.CLARABEL) == pytest.approx(
        case.in_units(case.values @ case.known.probability), abs=1e-6
    )
    if case.known.dual and case.known.multiplier < np.inf and "total" not in family:
        assert dual.var_dict["multiplier"].value == pytest.approx(case.known.multiplier, rel=5e-3, abs=1e-5)


def test_the_usual_slips_are_named():
    ball = fd.KLBall(0.1)
    slips = {
        "reciprocal": {"multiplier": 1 / fd.worst_case(VALUES, ball).multiplier},
        "best case": {"probability": fd.worst_case(VALUES, ball, higher_is_better=False).probability},
        "reversed": {"value": fd.worst_case(VALUES, fd.CressieReadBall(0.1, power=0)).value},
        "not a distribution": {"probability": [1, 1, 1, 1]},
    }
    for words, given in slips.items():
        assert words in fd.check_solution(VALUES, ball, **given).attrs["in_words"]


def test_answers_are_matched_by_label_in_every_cell_and_at_every_radius():
    values = xr.DataArray([VALUES, VALUES[::-1]], {"site": ["n", "s"], "day": list("abcd")})
    ball = fd.KLBall([0, 0.1])
    found = fd.worst_case(values, ball).isel(site=[1, 0], day=[2, 0, 3, 1])
    found.value.loc[0.1, "s"] += 0.1
    verdict = fd.check_solution(values, ball, **{n: found[n] for n in ("probability", "multiplier", "value")})
    assert verdict.correct.values.tolist() == [[True, True], [True, False]]
    assert "site='s' at the radius 0.1" in verdict.attrs["in_words"]


def test_a_set_without_one_ball_takes_no_multiplier():
    with pytest.raises(ValueError, match="has no balls"):
        fd.check_solution(VALUES, fd.RatioBound(upper=2), multiplier=1)


@pytest.mark.parametrize(
    "reward_set",
    [
        fd.KLBall(xr.DataArray([0, 0.1], {"action": ["mail", "none"]})),
        fd.ChiSquareBall(0.1) & fd.Moment(lambda s: s.value == 0, upper=0.55),
        fd.TotalVariationBall(0.1),
        fd.WassersteinBall(0.1),
        fd.CressieReadBall(0.05, power=0),
        fd.CressieReadBall(0.05, power=3),
        fd.RatioBound(lower=0.7, upper=1.5),
        SquaredEuclid(0.01),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_gain", [True, False])
def test_the_policy_program_has_the_value_of_the_two_layers(reward_set, is_gain):
    frame = pd.DataFrame({"x": list("aaaaabbbb"), "a": ["mail"] * 3 + ["none"] * 4 + ["mail"] * 2})
    frame = frame.assign(r=[0, 1, 3, 0, 1, 1, 3, 0, 3], n=[40, 50, 30, 30, 60, 50, 20, 40, 70])
    log = fd.BanditLog(frame, context=["x"], action="a", reward="r", count="n", higher_is_better=is_gain)
    policy = {"mail": 0.6, "none": 0.4}
    sets = {"context_set": fd.KLBall(0.1 * is_gain), "reward_set": reward_set}
    problem = fd.policy_problem(log, policy, **sets)
    value = fd.evaluate_policy(log, policy, **sets).value.item()
    assert problem.solve(cp.CLARABEL) == pytest.approx(value, abs=1e-5)
    rewards = fd.worst_rewards(log, reward_set=reward_set).reward.fillna(0).values
    masses = problem.var_dict["m"].value.reshape(rewards.shape)
    assert (masses * rewards).sum(axis=(0, 2)) @ [0.6, 0.4] == pytest.approx(value, abs=1e-5)


def test_a_policy_program_past_the_limit_is_refused():
    frame = pd.DataFrame({"a": "mail", "r": np.arange(200_001.0)})
    log = fd.BanditLog(frame, context=[], action="a", reward="r")
    with pytest.raises(ValueError, match="the limit is 200,000"):
        fd.policy_problem(log, "mail", context_set=fd.KLBall(0), reward_set=fd.KLBall(0.1))
