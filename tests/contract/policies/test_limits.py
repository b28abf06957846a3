"""Budgets, bounds on a second outcome and allowed actions: optima, new rows, folds, lists, conflicts and words."""

import html
import json
import shlex
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import rel_entr

import fdro_cvx as fd
from benchmarks.limits import COLUMNS, KINDS, LEAST_LEAF, Problem, outcome

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
SHIFT = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
CLASSES = [fd.Table(["age"]), fd.Tree(["age"]), fd.Softmax(["age"], restarts=1)]
PHONE = fd.Allowed({"call": "phone"})


@pytest.fixture(scope="module")
def frame():
    """A call is best for all, but only those with a phone ever got one. Mail helps the old, and brings visits."""
    random = np.random.default_rng(0)
    rows = 1500
    age, phone = random.choice([20, 40, 60], rows), random.random(rows) < 0.6
    sent = np.where(
        phone, random.choice(["call", "mail", "none"], rows), random.choice(["mail", "none"], rows)
    )
    return pd.DataFrame(
        {
            "age": age,
            "phone": np.where(phone, "yes", "no"),
            "fee": np.where(phone, age / 20, np.nan),
            "town": random.choice(list("abcde"), rows),
            "sent": sent,
            "spend": np.round(
                3 * (sent == "call") + (sent == "mail") * (age - 30) / 20 + random.random(rows), 1
            ),
            "visit": random.random(rows) < np.where(sent == "mail", 0.6, 0.2),
            "n": random.integers(1, 4, rows),
            "w": random.choice([0.5, 2], rows),
        }
    )


def make_log(frame, reward="spend", context=("age", "phone", "fee"), **options):
    return fd.BanditLog(frame, context=context, action="sent", reward=reward, **options)


@pytest.mark.parametrize("kinds", [*zip(KINDS), ("under shift", "allowed"), ("own cost", "outcome")], ids=str)
def test_a_table_equals_the_program_written_by_hand(kinds):
    problem = Problem(1, kinds, contexts=16)
    shortfall, excess = outcome(problem, fd.Table(COLUMNS), problem.best_table(COLUMNS))
    assert abs(shortfall) < 2e-6
    assert excess < 1e-8


@pytest.mark.parametrize("kinds", [("under shift", "outcome"), ("own cost", "allowed")], ids=str)
def test_a_tree_equals_the_best_of_all_trees_and_a_softmax_nears_the_table(kinds):
    problem = Problem(1, kinds, contexts=12)
    shortfall, excess = outcome(problem, fd.Tree(COLUMNS, min_leaf_share=LEAST_LEAF), problem.best_tree())
    assert abs(shortfall) < 2e-6
    assert excess < 1e-8
    softmax = fd.Softmax(["group"], penalty=1e-6, restarts=1)
    shortfall, excess = outcome(problem, softmax, problem.best_table(["group"]))
    assert -1e-6 < shortfall < 1e-3
    assert excess < 1e-8


def test_a_budget_reports_what_a_shift_could_make_it_cost(frame):
    log = make_log(frame)
    cap = {"mail": 1, "call": 1}
    fit = fd.learn_policy(log, fd.Tree(["age"]), constraints=[fd.Budget(cap, 0.4)], **SHIFT)
    share = fit.mean_cost.item()
    worst = brentq(lambda p: rel_entr([p, 1 - p], [share, 1 - share]).sum() - 0.05, share, 1)
    assert share <= 0.4 < worst == pytest.approx(fit.worst_cost.item())
    held = fd.learn_policy(log, fd.Table(), constraints=fd.Budget(cap, 0.4, under=fd.KLBall(0.05)), **SHIFT)
    assert held.mean_cost < held.worst_cost == held.guaranteed_cost
    assert held.worst_cost.item() == pytest.approx(0.4, abs=1e-7)


@pytest.mark.parametrize("policy_class", CLASSES, ids=repr)
def test_what_is_not_allowed_is_never_done_to_new_rows(frame, tmp_path, policy_class):
    # No warning is raised for the pairs that were never logged, and a fee is needed only where a call is allowed.
    log = make_log(frame)
    limits = [PHONE, fd.Budget({"call": "fee"}, 5)]
    fd.save(fd.learn_policy(log, policy_class, constraints=limits, **SHIFT), tmp_path / "fit.nc")
    fit = fd.load(tmp_path / "fit.nc")
    people = pd.DataFrame({"age": [20, 60, 20, 60], "phone": ["yes", "yes", "no", "no"]})
    found = fd.action_probabilities(fit, people)
    assert found.idxmax("action").values.tolist() == ["call", "call", "none", "mail"]
    assert not found.sel(action="call")[2:].any()
    assert fit.mean_cost.item() == pytest.approx(frame.fee.fillna(0).mean(), rel=1e-2)
    assert fd.policy_problem(log, fit, **SHIFT).solve("CLARABEL") == pytest.approx(fit.value.item(), abs=1e-5)
    for odd, words in [(None, "gaps|never saw"), ("maybe", "'maybe'")]:
        with pytest.raises(ValueError, match=words):
            fd.action_probabilities(fit, people.assign(phone=["yes", odd, "no", "no"]))


def test_held_out_rows_that_follow_the_baseline_get_nothing_that_is_not_allowed(frame):
    # Every held-out town is new to its policy. The baseline calls everybody, which would be worth 3 more.
    log = make_log(frame[frame.phone == "yes"].assign(phone="no"), context=["town", "phone"])
    with pytest.warns(fd.CoverageWarning, match="follow the baseline"):
        held_out = fd.cross_validate(
            log, fd.Table("town"), by="town", baseline="call", constraints=PHONE, **STILL
        )
    assert held_out.nominal_value < 1.5


def test_the_gain_over_a_baseline_that_breaks_the_limit_is_learned_within_it(frame):
    log = make_log(frame, context=["age", "phone"])
    aim = {"objective": "advantage", "baseline": [0, 0.5, 0.5], "reward_set": fd.KLBall(0.01)}
    limit = fd.Allowed({"mail": "phone", "call": "phone"})
    direct, by_program = (
        fd.learn_policy(log, fd.Table(), constraints=limits, context_set=fd.KLBall(0.05), **aim)
        for limits in ([limit], [limit, fd.Budget({"mail": 1}, 2)])
    )
    assert direct.advantage.item() == pytest.approx(by_program.advantage.item(), abs=1e-6)
    assert (direct.policy.sel(action="none")[direct.phone == "no"] == 1).all()


@pytest.mark.parametrize("model", ["empirical", "fitted"])
def test_a_fold_learns_its_bound_from_its_own_rows_alone(frame, model):
    options = {"context": ["age"], "count": "n", "weight": "w"}
    settings = {"reward_model": model, **STILL}

    def problem(rows):
        losses = make_log(
            rows.assign(stayed_away=~rows.visit), "stayed_away", higher_is_better=False, **options
        )
        return make_log(rows, **options), losses, [fd.OutcomeBound(losses, upper=0.6)]

    rows = frame.assign(town=frame.town < "c")
    log, _, limits = problem(rows)
    held_out = fd.cross_validate(log, fd.Table(), by="town", constraints=limits, confidence=None, **settings)
    log, losses, limits = problem(rows[rows.town])
    fit = fd.learn_policy(log, fd.Table(), constraints=limits, **settings)
    assert held_out.fold_in_sample_value.sel(fold=False).item() == pytest.approx(fit.value.item(), abs=1e-6)
    assert fd.evaluate_policy(losses, fit, **settings).value.item() == pytest.approx(0.6, abs=1e-6)
    assert fit.mean_outcome.item() == pytest.approx(0.6, abs=1e-6)


def test_the_copies_of_a_row_take_both_outcomes_to_the_same_fold(frame):
    # The second outcome is the first, so a fold's value is at the bound only if both come from the same copies.
    log = make_log(frame, context=["age"], count="n")
    held_out = fd.cross_validate(log, fd.Table(), folds=3, constraints=fd.OutcomeBound(log, upper=2), **STILL)
    np.testing.assert_allclose(held_out.fold_in_sample_value, 2, atol=1e-6)


def test_a_site_is_scored_by_a_policy_that_never_saw_its_second_outcome(frame):
    def site_values(rows):
        log, visits = (make_log(rows, name, ["age", "town"]) for name in ("spend", "visit"))
        limit = fd.OutcomeBound(visits, lower=0.4)
        with warnings.catch_warnings(action="ignore", category=fd.AccuracyWarning):
            return fd.backtest(
                log, fd.Table(), by="town", baseline="none", constraints=limit
            ).site_value.values

    moved = site_values(frame.assign(visit=frame.visit | (frame.town == "a"))) - site_values(frame)
    assert abs(moved[0]) < 1e-6 < 0.1 < moved[1:].min()


def test_a_second_log_must_hold_the_same_rows(frame):
    log = make_log(frame, context=["age"])

    def learn(rows, call=fd.learn_policy, context=("age",), **options):
        limit = fd.OutcomeBound(make_log(rows, "visit", context, **options), lower=0.4)
        return call(log, fd.Table(), constraints=limit, **STILL)

    for arguments, words in [
        ({"rows": frame[1:]}, "1,499 rows, and not 1,500"),
        ({"rows": frame.assign(age=frame.age + 1)}, "contexts differ"),
        ({"rows": frame.assign(age=frame.age.values[::-1])}, "number of rows differs"),
        ({"rows": frame, "weight": "w"}, "weight differs"),
        ({"rows": frame, "context": ["phone"]}, "lacks the context columns 'age'"),
        ({"rows": frame[::-1], "call": fd.cross_validate}, "order or count their rows differently"),
    ]:
        with pytest.raises(ValueError, match=words):
            learn(**arguments)
    assert learn(frame[::-1]).value.item() == pytest.approx(learn(frame).value.item())


def test_a_pair_that_was_never_logged_counts_against_either_bound():
    rows = pd.DataFrame(
        {"age": [1, 1, 2], "sent": ["a", "b", "a"], "spend": [0, 1, 0], "visit": [0, 1, 0.5], "n": 9}
    )
    log, visits = (make_log(rows, name, ["age"], count="n") for name in ("spend", "visit"))
    for bound, words in [
        ({"lower": 0.9}, "greatest possible mean of 'visit' is 0.833333"),
        ({"upper": 0.1}, "0.166667"),
    ]:
        with pytest.raises(ValueError, match=words):
            fd.learn_policy(log, fd.Table(), constraints=fd.OutcomeBound(visits, **bound), **STILL)


def test_a_list_of_limits_gives_a_policy_for_each_beside_a_random_choice(frame, tmp_path):
    rows = frame[frame.sent != "call"]
    log = make_log(rows.assign(budget_limit=0), context=["age", "budget_limit"])
    shift = {"context_set": fd.KLBall([0, 0.05]), "reward_set": fd.KLBall(0)}
    sweep = fd.learn_policy(log, fd.Table(), constraints=fd.Budget({"mail": 1}, [0.5, 0.2]), **shift)
    assert sweep.value.dims == ("budget_limit", "context_radius")
    assert "budget_limit" not in sweep.q_value.dims
    fd.save(sweep, tmp_path / "sweep.nc")
    sweep = fd.load(tmp_path / "sweep.nc").sel(context_radius=0.05)
    single = fd.learn_policy(log, fd.Table(), constraints=fd.Budget({"mail": 1}, 0.2), **SHIFT)
    chosen = sweep.sel(budget_limit=0.2)
    np.testing.assert_array_equal(fd.evaluate_policy(log, chosen, **SHIFT).policy, single.policy)
    coin = fd.evaluate_policy(log, {"mail": 0.2, "none": 0.8}, **SHIFT)
    assert chosen.random_value.item() == pytest.approx(coin.value.item(), abs=1e-6)
    learned, random = fd.plots.value_by_budget(sweep, ax=Figure().subplots()).lines
    assert (learned.get_xdata().tolist(), learned.get_ydata()[0]) == ([0.2, 0.5], single.value)
    assert random.get_ydata()[0] == chosen.random_value
    for call in (
        lambda: fd.action_probabilities(sweep, rows),
        lambda: fd.write_report(sweep, tmp_path / "a.html"),
    ):
        with pytest.raises(ValueError, match=r"sel\(budget_limit=0.5\)"):
            call()


def test_a_list_of_limits_is_cross_validated(frame):
    limit = fd.Budget({"mail": 1, "call": 1}, [0, 0.4])
    held_out = fd.cross_validate(
        make_log(frame, context=["age"]), fd.Tree(), folds=2, constraints=limit, **STILL
    )
    assert held_out.leaf_share.notnull().sum("leaf").values.tolist() == [1, 2]
    assert held_out.value[0] < held_out.value[1]


@pytest.mark.parametrize("policy_class", CLASSES, ids=repr)
def test_only_the_limits_in_conflict_are_named(frame, policy_class):
    log = make_log(frame)
    # Without a phone, nobody may get a call, and so 40% must get something else.
    limits = [
        fd.Budget({"call": 1}, 0.9),
        PHONE,
        fd.Budget({"mail": 1, "none": 1}, 0.3),
        fd.Budget({"mail": 1}, 0.8),
    ]
    with pytest.raises(ValueError, match="cannot be met") as caught:
        fd.learn_policy(log, policy_class, constraints=limits, **STILL)
    assert [repr(limit) in str(caught.value) for limit in limits] == [False, True, True, False]
    assert f"mean cost is {(frame.phone == 'no').mean():.6g}." in str(caught.value)


def test_a_conflict_may_lie_in_a_function_or_in_the_class(frame):
    log = make_log(frame)

    def many_calls(policy, support):
        return [support.nominal @ policy[:, 0] >= 0.7]

    def harmless(policy, support):
        return [cp.sum(policy[:, 1]) <= 100]

    with pytest.raises(ValueError, match=r"No table meets the constraint many_calls and Allowed\(.*\)\. "):
        fd.learn_policy(log, fd.Table(), constraints=[harmless, many_calls, PHONE], **STILL)
    halves = [fd.Budget({"mail": 1, "call": 1}, 0.5), fd.Budget({"call": 1}, 2), fd.Budget({"none": 1}, 0.5)]
    with pytest.raises(ValueError, match="not randomised") as caught:
        fd.learn_policy(log, fd.Tree([]), constraints=halves, **STILL)
    assert [repr(limit) in str(caught.value) for limit in halves] == [True, False, True]


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (lambda: fd.Budget({"call": "fee"}, 1), "no number for the action 'call' at age=20, phone='no'"),
        (lambda: fd.Budget({"call": "phone"}, 1), "needs numbers in the column 'phone'"),
        (lambda: fd.Budget({"call": "fees"}, 1), "Did you mean 'fee'"),
        (lambda: fd.Budget({"call": 1}, 1, under=fd.KLBall([0, 1])), "one radius"),
        (lambda: fd.Budget({"call": 1}, [1, 1]), "each once"),
        (lambda: [fd.Budget({"call": 1}, [1, 2])] * 2, "Only one budget"),
        (lambda: fd.Allowed({"call": "age"}), "must hold yes and no.*20"),
        (lambda: fd.Allowed({"call": "fee"}), "has gaps"),
        (lambda: fd.Allowed({"visit": "phone"}), "never logged"),
        (
            lambda: fd.Allowed(dict.fromkeys(["call", "mail", "none"], "phone")),
            "No action is allowed where age=20",
        ),
        (lambda: [PHONE, fd.Allowed({"call": "age"})], "Combine them"),
    ],
)
def test_a_bad_limit_is_refused(frame, limit, words):
    with pytest.raises(ValueError, match=words):
        fd.learn_policy(make_log(frame), fd.Table(), constraints=limit(), **STILL)


@pytest.mark.usefixtures("no_figures")
def test_the_command_takes_every_limit_and_says_what_a_shift_could_cost(fdro, frame, tmp_path):
    frame.to_csv("log.csv", index=False)
    words = shlex.split(
        "learn log.csv --context age,phone,fee --action sent --reward spend --context-radius 0.05 --reward-radius 0 "
        "--policy-class table --budget 0.3 --budget-cost call=fee --allowed call=phone --outcome-bound visit=0.45:"
    )
    limits = [fd.Budget({"call": "fee"}, 0.3), fd.OutcomeBound(make_log(frame, "visit"), lower=0.45), PHONE]
    fit = fd.learn_policy(make_log(frame), fd.Table(), constraints=limits, **SHIFT)
    text = " ".join(fdro(*words, "--folds", 2, "--report", "page.html").out.split())
    assert (
        f"worst-case cost {fit.worst_cost.item():.6g} if the population shifts: OVER the budget of 0.3"
        in text
    )
    assert "mean of visit 0.45 with no shift; must be at least 0.45" in text
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert f"could spend {fit.worst_cost.item():.3g} for each, which is over the budget" in page
    for said in (
        "“call” costs each person's “fee”",
        "“call” only where “phone” says yes",
        "best random choice",
    ):
        assert said in page
    assert "limits that the analyst set" not in page
    found = json.loads(fdro(*words, "--folds", 0, "--budget-under-shift", "--json").out)
    assert found["worst_cost"] == found["guaranteed_cost"] == pytest.approx(0.3, abs=1e-6)
    assert found["mean_outcome"]["visit"] > 0.45 - 1e-6
