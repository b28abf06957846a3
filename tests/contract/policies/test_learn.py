"""Softmax and Table: optima, budgets, constraints and prediction."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
EXACT = {"reward_set": fd.KLBall(0)}
LEVEL = np.arange(12) % 3
CONTEXT_SETS = [
    fd.KLBall(0.3),
    fd.ChiSquareBall(0.5),
    fd.TotalVariationBall(0.2),
    fd.RatioBound(upper=3),
    fd.GroupShift("band"),
    fd.WassersteinBall(1.5, cost=lambda s: abs(s["age"][:, None] - s["age"])),
    fd.KLBall(0.3) & fd.Moment("age", lower=5, upper=6),
    fd.KLBall(0.3) & fd.Constraints(lambda p, s: [cp.norm(p - s.nominal) <= 0.15]),
]


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, **COLUMNS)


@pytest.fixture
def table(bernoulli_table):
    random = np.random.default_rng(0)
    columns = {"town": np.array(list("xyz"))[LEVEL], "age": np.arange(12), "band": np.arange(12) // 3}
    return bernoulli_table(random.uniform(0.1, 0.9, (12, 3)), random.dirichlet(np.full(12, 5.0)), **columns)


@pytest.mark.parametrize(
    ("context_set", "value"),
    [
        (fd.KLBall(0.1), 0.3814368),
        (fd.KLBall(0.3), 0.35),
        (fd.KLBall(0.3) & fd.Constraints(lambda p, _: [p[0] <= 0.45]), 0.365),
    ],
)
@pytest.mark.parametrize("policy_class", [fd.Table([]), fd.Softmax([])])
def test_reference_values(bernoulli_table, context_set, value, policy_class):
    table = bernoulli_table([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]], [0.2, 0.8])
    assert fd.learn_policy(table, policy_class, context_set=context_set, **EXACT).value == pytest.approx(
        value, abs=1e-6
    )


@pytest.mark.parametrize("context_set", CONTEXT_SETS, ids=repr)
def test_no_softmax_or_sampled_table_beats_the_learned_table(table, context_set):
    shift, random = {"context_set": context_set, **EXACT}, np.random.default_rng(1)
    best = fd.learn_policy(table, fd.Table("town"), **shift)
    soft = fd.learn_policy(table, fd.Softmax("town", restarts=2), **shift)
    assert best.optimality_gap <= 1e-6
    assert best.value - 0.005 <= soft.value <= best.value + 1e-6
    for share in (1, 1, 0.1, 0.1, 0.01, 0.01):
        rival = (1 - share) * best.policy + share * random.dirichlet(np.full(3, 0.3), 3)[LEVEL]
        assert fd.evaluate_policy(table, rival, **shift).value <= best.value + 1e-6


def test_an_unrestricted_table_is_greedy_at_every_radius(table):
    fit = fd.learn_policy(table, fd.Table(), context_set=fd.KLBall([0, 1, 9]), reward_set=fd.KLBall(0.01))
    assert (fit.policy.argmax("action") == fit.q_value.argmax("action")).all()
    assert (fit.optimality_gap == 0).all()


def test_a_level_that_the_worst_case_ignores_still_gets_its_best_action(bernoulli_table):
    table = bernoulli_table([[0.1, 0.2], [0.1, 0.2], [0.9, 0.7], [0.8, 0.7]], [1] * 4, town=list("xxyy"))
    fit = fd.learn_policy(table, fd.Table("town"), context_set=fd.KLBall(5), **EXACT)
    np.testing.assert_allclose(fit.policy, [[0, 1], [0, 1], [1, 0], [1, 0]], atol=1e-5)


def test_functions_constrain_a_table(log):
    def fair(policy, support):
        women, call = support["sex"] == "f", support.actions.index("call")
        rates = [
            support.nominal[who] @ policy[who, call] / support.nominal[who].sum() for who in (women, ~women)
        ]
        return {
            "parity": cp.abs(rates[0] - rates[1]) <= 0.01,
            "too old to mail": policy[support["age"] > 50, 1] == 0,
        }

    budget = fd.Budget({"call": 1}, 0.15)
    free, bound = (fd.learn_policy(log, fd.Table(), constraints=c, **SHIFT) for c in (budget, [budget, fair]))

    def disparity(fit):
        share = fit.nominal_context_probability
        return np.ptp(
            ((share * fit.policy.sel(action="call")).groupby("sex").sum() / share.groupby("sex").sum()).values
        )

    assert disparity(bound) == pytest.approx(0.01, abs=1e-6)
    assert disparity(free) > 0.1
    assert bound.policy.sel(action="mail").where(bound.age > 50).max() <= 1e-8
    assert bound.value < free.value
    assert bound.optimality_gap <= 1e-6


@pytest.mark.parametrize(
    "budgets",
    [
        [fd.Budget({"call": 1, "mail": 1}, 0.3)],
        [fd.Budget({"call": 1, "mail": 1}, 0)],
        [fd.Budget({"call": 3, "mail": 1}, 0.5), fd.Budget(xr.DataArray([1], {"action": ["mail"]}), 0.2)],
    ],
)
def test_a_softmax_keeps_its_budgets_and_comes_close_to_the_table(log, trial, budgets):
    soft, best = (
        fd.learn_policy(log, kind, constraints=budgets, **SHIFT)
        for kind in (fd.Softmax(restarts=2), fd.Table())
    )
    limits = [budget.limit for budget in budgets]
    assert (soft.mean_cost <= np.array(limits) + 1e-8).all()
    assert best.value - 0.01 <= soft.value <= best.value + 1e-6
    shares = fd.action_probabilities(soft, trial).mean("row")
    spent = sum(cost * shares.sel(action=action).item() for action, cost in dict(budgets[0].cost).items())
    assert spent == pytest.approx(limits[0], abs=1e-6)


def test_a_softmax_repeats_and_ignores_the_units(trial, log):
    fit = fd.learn_policy(log, **SHIFT)
    xr.testing.assert_identical(fit, fd.learn_policy(log, **SHIFT))
    assert fit.policy.idxmax("action").values.tolist() == ["mail", "call", "call"] * 2
    other = trial.assign(voted=1e6 - 1e3 * trial.voted, age=trial.age * 365.0)
    mirrored = fd.learn_policy(fd.BanditLog(other, **COLUMNS, higher_is_better=False), **SHIFT)
    assert (1e6 - mirrored.value) / 1e3 == pytest.approx(fit.value.item(), abs=1e-5)


@pytest.mark.parametrize("policy_class", [fd.Softmax("sex"), fd.Table("sex"), fd.Softmax(), fd.Table([])])
def test_a_fit_applies_to_new_rows_and_other_logs(trial, log, policy_class):
    sweep = fd.learn_policy(log, policy_class, context_set=fd.KLBall([0, 0.1]), reward_set=fd.KLBall(0.01))
    fit = sweep.sel(context_radius=0.1)
    assert fd.evaluate_policy(log, fit, **SHIFT).value == pytest.approx(fit.value.item(), abs=1e-12)
    people = pd.DataFrame({"sex": ["m", "f"], "age": [60, 20]}, index=["p", "q"])
    found = fd.action_probabilities(
        fit, people if policy_class.columns is None else people[list(policy_class.columns)]
    )
    assert found.row.values.tolist() == ["p", "q"]
    np.testing.assert_allclose(found, fit.policy[[5, 0]])
    men = fd.BanditLog(trial.query("sex == 'm'"), **COLUMNS)
    np.testing.assert_allclose(fd.evaluate_policy(men, fit, **SHIFT).policy, fit.policy[3:])
    with pytest.raises(ValueError, match=r"fit.sel\(context_radius=0\)"):
        fd.action_probabilities(sweep, people)


@pytest.mark.parametrize("kind", [fd.Softmax, fd.Table])
def test_an_unseen_category_or_a_missing_column_is_named(log, kind):
    fit = fd.learn_policy(log, kind(), **SHIFT)
    with pytest.raises(ValueError, match=r"'x'.*never saw"):
        fd.action_probabilities(fit, pd.DataFrame({"sex": ["x"], "age": [20]}))
    with pytest.raises(ValueError, match="'age'"):
        fd.action_probabilities(fit, pd.DataFrame({"sex": ["f"]}))


COSTLY = {"call": 3, "mail": 2, "none": 0.5}


@pytest.mark.parametrize(
    ("policy_class", "constraints", "error", "words"),
    [
        (fd.Table(), [fd.Budget(COSTLY, 0.1)], ValueError, r"least possible mean cost is 0\.5\."),
        (fd.Softmax(), [fd.Budget(COSTLY, 0.1)], ValueError, r"least possible mean cost is 0\.5\."),
        (fd.Softmax(), [fd.Budget({"none": 1}, 0), fd.Budget(COSTLY, 1)], ValueError, r"mean cost is 2\."),
        (
            fd.Table(),
            [fd.Budget(COSTLY, 1), lambda policy, _: [policy[:, 2] == 0]],
            ValueError,
            r"mean cost is 2\.",
        ),
        (fd.Table(), [fd.Budget({"visit": 1}, 1)], ValueError, "'visit', which was never logged"),
        (fd.Table(), [lambda policy, _: [policy >= 0.5]], ValueError, "No table meets"),
        (fd.Table(), [lambda policy, _: [cp.max(policy) >= 0.5]], ValueError, "not convex"),
        (fd.Table(), [lambda *_: [True]], TypeError, "returned a bool"),
        (fd.Softmax(), [lambda *_: []], ValueError, "only a Budget"),
        (fd.Table(), [fd.KLBall(1)], TypeError, "belongs in context_set"),
        (fd.Table("sx"), [], ValueError, "Did you mean 'sex'"),
        (fd.Table, [], TypeError, "with brackets"),
    ],
)
def test_bad_input(log, policy_class, constraints, error, words):
    with pytest.raises(error, match=words):
        fd.learn_policy(log, policy_class, constraints=constraints, **SHIFT)


@pytest.mark.parametrize("policy_class", [fd.Softmax(restarts=1), fd.Tree()])
def test_an_edited_table_is_not_passed_over_for_the_parameters(policy_class):
    frame = pd.DataFrame({"area": list("aabb"), "sent": ["call", "mail"] * 2, "voted": [1, 0, 0, 1], "n": 9})
    log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(log, policy_class, **shift)
    fit["policy"][:] = [0.0, 1.0]
    with pytest.raises(ValueError, match="was edited"):
        fd.action_probabilities(fit, frame)
    assert fd.evaluate_policy(log, fit.policy, **shift).value.item() == pytest.approx(0.5)
