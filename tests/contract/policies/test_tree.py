import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from benchmarks.trees import best_action, brute_force, large_log, shortfall, small_problem

NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


def table_of(frame, best, actions=("a", "b")):
    """A table in which each context's ``best`` action earns 1, and the others 0."""
    rows = pd.concat([frame.assign(action=action, reward=np.asarray(best) == action) for action in actions])
    log = fd.BanditLog(rows.assign(n=10), context=list(frame), action="action", reward="reward", count="n")
    return fd.fit_rewards(log, "empirical")


def decisions(fit, frame):
    return fd.action_probabilities(fit, frame).idxmax("action").values.tolist()


@pytest.mark.parametrize(
    ("context_set", "budget"),
    [
        (fd.KLBall(0), None),
        (fd.KLBall(0.5), None),
        (fd.TotalVariationBall(0.2), None),
        (fd.GroupShift(["town", "size"]), None),
        (fd.KLBall(0.3) & fd.Moment("age", upper=22.5), None),
        (fd.KLBall(0.2), 0.15),
    ],
    ids=repr,
)
def test_depth_two_is_within_a_percent_of_brute_force(context_set, budget):
    table = small_problem(101, contexts=24, actions=3 if budget else 2)
    constraints = [fd.Budget({0: 1}, budget)] if budget else []
    fit = fd.learn_policy(
        table,
        fd.Tree(min_leaf_share=0.08),
        context_set=context_set,
        reward_set=fd.KLBall(0),
        constraints=constraints,
    )
    values = brute_force(table, context_set, 0.08, budget)
    assert values.max() - 0.01 * np.ptp(values) <= fit.value <= values.max() + 1e-7
    assert not budget or fit.mean_cost.item() <= budget


def test_a_tail_mean_that_needs_many_cuts():
    assert shortfall(small_problem(18), fd.RatioBound(upper=5)) < 1e-5


def test_a_set_without_a_fast_dual_gives_the_value_of_its_twin():
    table = small_problem(3, contexts=10, actions=2)
    sets = fd.RatioBound(upper=2), fd.Constraints(lambda p, support: [p <= 2 * support.nominal])
    fast, slow = (
        fd.learn_policy(table, fd.Tree(), context_set=each, reward_set=fd.KLBall(0)) for each in sets
    )
    assert slow.value.item() == pytest.approx(fast.value.item(), abs=1e-5)


def test_two_questions_are_found_where_neither_helps_alone():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "town": ["p", "q"] * 2})
    table = table_of(frame, list("abba"))
    values = [
        fd.learn_policy(table, fd.Tree(max_depth=depth), **NO_SHIFT).value.item() for depth in (0, 1, 2)
    ]
    assert values == pytest.approx([0.5, 0.5, 1])
    assert fd.learn_policy(table, fd.Tree(max_depth=1), **NO_SHIFT).rules.item() == "always 'a'"
    assert fd.learn_policy(table, fd.Tree(["x"]), **NO_SHIFT).value.item() == pytest.approx(0.5)


def test_a_deeper_tree_makes_more_cuts():
    table = table_of(pd.DataFrame({"x": np.arange(10)}), list("aabbaabbaa"))
    values = [fd.learn_policy(table, fd.Tree(max_depth=depth), **NO_SHIFT).value.item() for depth in (2, 4)]
    assert values == pytest.approx([0.8, 1])


@pytest.mark.parametrize(
    ("values", "best", "question"),
    [
        ([1.5, 2.5, 7.5, np.nan], "aaba", "if x <= 5 or x is missing:"),
        ([1.5, 2.5, 7.5, np.nan], "aabb", "if x <= 5:"),
        ([1.5, 2.5, 7.5, np.nan], "bbba", "if x is missing:"),
        (np.float32([0.1, 0.2, 0.3]), "aab", "if x <= 0.25:"),
        ([34, 35, 36], "aab", "if x <= 35:"),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03", None]), "aabb", "if x <= 2020-01-02:"),
        (pd.to_datetime(["2020-01-01 08:30", "2020-01-01 09:30"]), "ab", "if x <= 2020-01-01 09:00:00:"),
        (["p", "q", "r", "s", None], "babba", "if x is 'q' or x is missing:"),
        ([True, False], "ab", "if x is True:"),
        (["\x1b[31m", "q", "r"], "abb", "if x is '\\x1b[31m':"),
    ],
)
def test_rules_are_in_the_users_terms_and_survive_a_file(values, best, question, tmp_path):
    frame = pd.DataFrame({"x": values})
    fd.save(fd.learn_policy(table_of(frame, list(best)), fd.Tree(), **NO_SHIFT), tmp_path / "fit.nc")
    fit = fd.load(tmp_path / "fit.nc")
    first, leaf, *rest = fit.rules.item().splitlines()
    assert (first, leaf.split()[0], len(rest)) == (question, "'a'", 2)
    assert decisions(fit, frame) == list(best)


def test_many_labels_are_parted_freely_within_a_branch():
    towns = np.random.default_rng(0).random((2, 300)) < 0.5
    frame = pd.DataFrame({"old": np.repeat([0, 1], 300), "town": [f"t{k}" for k in range(300)] * 2})
    best = np.where(frame.old, np.where(towns[1][frame.index % 300], "b", "c"), "a")
    assert fd.learn_policy(table_of(frame, best, "abc"), fd.Tree(), **NO_SHIFT).value.item() == pytest.approx(
        1
    )


def test_a_fine_threshold_is_found_among_many_columns():
    frame = pd.DataFrame(np.random.default_rng(0).random((1500, 25))).add_prefix("x")
    best = np.where((frame.x23 > 0.37) & (frame.x11 < 0.81), "a", "b")
    assert fd.learn_policy(table_of(frame, best), fd.Tree(), **NO_SHIFT).value > 0.99


def test_a_log_of_mixed_columns_does_as_well_as_the_tree_behind_it():
    log, shift = large_log(6000), {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(log, fd.Tree(), **shift)
    assert fit.value >= fd.evaluate_policy(log, best_action, **shift).value


def test_no_leaf_is_smaller_than_asked():
    table = table_of(pd.DataFrame({"x": np.arange(10)}), list("abbbbbbbbb"))
    learned = [fd.learn_policy(table, fd.Tree(min_leaf_share=share), **NO_SHIFT) for share in (0.1, 0.11)]
    assert [fit.value.item() for fit in learned] == pytest.approx([1, 0.9])


def test_a_sweep_holds_a_tree_for_each_radius(tmp_path):
    table = small_problem(1)
    fit = fd.learn_policy(table, fd.Tree(), context_set=fd.KLBall([0, 2]), reward_set=fd.KLBall([0, 0.1]))
    fd.save(fit, tmp_path / "fit.nc")
    fit = fd.load(tmp_path / "fit.nc")
    assert len(set(fit.rules.values.ravel())) == 2
    for radius in (0, 2):
        own = fit.sel(context_radius=radius, reward_radius=0.1)
        again = fd.evaluate_policy(table, own, context_set=fd.KLBall(radius), reward_set=fd.KLBall(0.1))
        assert again.value.item() == pytest.approx(own.value.item())
        assert own.rules.item().startswith("if ")


def test_losses_give_the_same_tree_as_rewards():
    table = small_problem(2)
    losses = table.assign(reward=1000 - 50 * table.reward, higher_is_better=False)
    shift = {"context_set": fd.KLBall(0.2), "reward_set": fd.KLBall(0)}
    first, second = (fd.learn_policy(each, fd.Tree(), **shift) for each in (table, losses))
    xr.testing.assert_equal(first.policy, second.policy)


def test_only_the_columns_asked_about_are_needed_and_new_values_are_refused():
    frame = pd.DataFrame({"x": [1, 1, 5, 5], "town": ["p", "q"] * 2, "unused": 0})
    fit = fd.learn_policy(table_of(frame, list("abba")), fd.Tree(), **NO_SHIFT)
    assert decisions(fit.isel(action=[1, 0]), pd.DataFrame({"x": [-9, 99], "town": "p"})) == ["a", "b"]
    with pytest.raises(ValueError, match=r"'town' holds 'z', which the policy never saw"):
        decisions(fit, frame.assign(town="z"))
    with pytest.raises(ValueError, match="'x' has missing values"):
        decisions(fit, frame.assign(x=np.nan))


@pytest.mark.parametrize(
    "frame", [pd.DataFrame(index=[0]), pd.DataFrame({"x": [np.nan], "y": [1], "z": ["p"]})]
)
def test_nothing_to_ask_gives_one_action(frame):
    fit = fd.learn_policy(table_of(frame, ["b"]), fd.Tree(), **NO_SHIFT)
    assert fit.rules.item() == "always 'b'"
    assert decisions(fit, pd.DataFrame({"other": [1, 2]})) == ["b", "b"]


def test_two_budgets_are_met_or_refused():
    table, budgets = (
        table_of(pd.DataFrame({"x": range(4)}), list("aaaa")),
        [fd.Budget({a: 1}, 0.5) for a in "ab"],
    )
    assert fd.learn_policy(table, fd.Tree(), constraints=budgets, **NO_SHIFT).value.item() == pytest.approx(
        0.5
    )
    with pytest.raises(ValueError, match="not randomised"):
        fd.learn_policy(table, fd.Tree([]), constraints=budgets, **NO_SHIFT)


def test_bad_arguments_are_refused():
    for arguments in ({"max_depth": -1}, {"max_depth": 9}, {"min_leaf_share": 50}, {"min_leaf_share": -0.1}):
        with pytest.raises(ValueError, match=next(iter(arguments))):
            fd.Tree(**arguments)
    with pytest.raises(ValueError, match="only a Budget"):
        fd.learn_policy(small_problem(0), fd.Tree(), constraints=[lambda policy, support: []], **NO_SHIFT)
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        fd.learn_policy(small_problem(0), fd.Tree(["agee"]), **NO_SHIFT)
