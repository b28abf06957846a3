"""The effect's own shift, and learning for the advantage."""

from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import rel_entr

import fdro_cvx as fd

STILL = fd.KLBall(0)


def counted_log(rates, rows, sign=1, drift=0.0, scale=1.0):
    """A log of successes and failures with these (context, action) rates and numbers of rows."""
    frame = pd.DataFrame(
        [
            (x // 3, x % 3, f"a{a}", sign * (drift + scale * won), rows[x, a] * (rate if won else 1 - rate))
            for (x, a), rate in np.ndenumerate(rates)
            for won in (0, 1)
        ],
        columns=["area", "age", "sent", "won", "n"],
    ).assign(n=lambda frame: frame.n.round())
    return fd.BanditLog(
        frame, context=["area", "age"], action="sent", reward="won", count="n", higher_is_better=sign > 0
    )


def problem(seed, actions=3):
    random = np.random.default_rng(seed)
    return random.integers(10, 90, (6, actions)) / 100, 100 * random.integers(2, 20, (6, actions))


def cases(rates, radius):
    """Each pair's worst and best rate, from the one-layer call."""
    chances = np.stack([1 - rates, rates], axis=-1)
    return [
        fd.worst_case([0, 1], fd.KLBall(radius), nominal=chances, higher_is_better=side).value.values
        for side in (True, False)
    ]


def least_gains(policy, old, q, q_best):
    return np.minimum((policy - old) * q, (policy - old) * q_best).sum(axis=1)


def best_table(rates, rows, old, level, context_radius, effect_radius, most_of_first=1.0):
    """The best advantage of any table, by the dual of the population's ball and CVXPY's own minimum."""
    q, q_best = cases(rates, effect_radius)
    nominal = rows.sum(axis=1) / rows.sum()
    table = cp.Variable((level.max() + 1, rates.shape[1]), nonneg=True)
    change = table[level] - old
    gains, u = cp.Variable((2, len(nominal)))
    alpha, t = cp.Variable(2)
    constraints = [
        gains <= cp.sum(cp.minimum(cp.multiply(change, q), cp.multiply(change, q_best)), axis=1),
        cp.ExpCone(t - gains, alpha * np.ones(len(nominal)), u),
        nominal @ u <= alpha,
        cp.sum(table, axis=1) == 1,
        nominal @ table[level][:, 0] <= most_of_first,
    ]
    return cp.Problem(cp.Maximize(t - alpha * context_radius), constraints).solve(cp.CLARABEL)


def learned(log, policy_class, baseline, context_set, effect_set, **options):
    sets = {"context_set": context_set, "reward_set": fd.KLBall(0.05), "effect_set": effect_set}
    return fd.learn_policy(log, policy_class, objective="advantage", baseline=baseline, **sets, **options)


def test_the_effect_set_moves_the_advantage_and_nothing_else():
    log = counted_log(*problem(0))

    def compared(reward_radius, **effect):
        sets = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(reward_radius)}
        return fd.compare_policies(log, {"new": "a0"}, baseline="logging", **sets, **effect)

    both = compared(0.05, effect_set=fd.KLBall([0.001, 0.01]))
    for name in ("value", "estimate", "lower", "upper"):
        xr.testing.assert_allclose(both[name], compared(0.05)[name])
    for radius, name in product([0.001, 0.01], ["advantage", "advantage_lower", "advantage_upper"]):
        xr.testing.assert_allclose(both[name].sel(effect_radius=radius, drop=True), compared(radius)[name])


def test_a_common_drift_cancels_and_a_common_factor_does_not():
    sets = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.2), "effect_set": fd.KLBall(0.001)}
    plain, lowered, halved = (
        fd.compare_policies(
            counted_log(*problem(1), **change), {"new": "a0"}, baseline="a1", **sets
        ).advantage.values[0]
        for change in ({}, {"drift": -5.0}, {"scale": 0.5})
    )
    assert [lowered, halved] == pytest.approx([plain, plain / 2])


def test_a_set_without_intervals_takes_only_its_own_away():
    sets = {"context_set": STILL, "reward_set": fd.TotalVariationBall(0.1), "effect_set": fd.KLBall(0.001)}
    with pytest.warns(fd.AccuracyWarning, match="no confidence interval for the value"):
        compared = fd.compare_policies(counted_log(*problem(0)), {"new": "a0"}, baseline="a1", **sets)
    assert np.isnan(compared.lower).all()
    assert compared.advantage_lower[0] < compared.advantage[0] < compared.advantage_upper[0]


@pytest.mark.parametrize(
    ("seed", "columns", "budget", "baseline"),
    [
        (case % 3, *each)
        for case, each in enumerate(product([None, ["age"]], [None, 0.15], ["logging", "a1"]))
    ],
)
def test_a_table_has_the_best_advantage(seed, columns, budget, baseline):
    rates, rows = problem(seed)
    old = rows / rows.sum(axis=1, keepdims=True) if baseline == "logging" else np.eye(3)[[1] * 6]
    level = np.arange(6) % (3 if columns else 6)
    constraints = [fd.Budget({"a0": 1}, budget)] if budget else []
    log = counted_log(rates, rows, sign=(-1) ** seed)
    fit = learned(log, fd.Table(columns), baseline, fd.KLBall(0.1), fd.KLBall(0.02), constraints=constraints)
    assert fit.advantage.item() == pytest.approx(
        best_table(rates, rows, old, level, 0.1, 0.02, budget or 1), abs=2e-6
    )
    assert fit.optimality_gap.item() < 1e-6


def test_a_table_leaves_the_baseline_only_where_the_gain_survives():
    rates = np.array([[0.5, 0.52], [0.3, 0.6], [0.6, 0.3]] * 2)
    fit = learned(counted_log(rates, np.full((6, 2), 1000)), fd.Table(), "a0", STILL, fd.KLBall(0.01))
    assert fit.policy.sel(action="a1").values.tolist() == [0, 1, 0] * 2


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_has_the_best_advantage_of_all_stumps(seed):
    rates, rows = problem(seed)
    old = rows / rows.sum(axis=1, keepdims=True)
    splits = [np.arange(6) < 3, np.arange(6) % 3 < 1, np.arange(6) % 3 < 2]
    stumps = [np.eye(3)[np.where(split, *pair)] for split in splits for pair in product(range(3), repeat=2)]
    gains = [least_gains(stump, old, *cases(rates, 0.01)) for stump in stumps]
    best = fd.worst_case(gains, fd.KLBall(0.2), nominal=rows.sum(axis=1)).value.values.max()
    fit = learned(counted_log(rates, rows), fd.Tree(max_depth=1), "logging", fd.KLBall(0.2), fd.KLBall(0.01))
    assert fit.advantage.item() == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(("seed", "baseline"), [(0, "logging"), (1, "a1"), (2, "logging")])
def test_a_softmax_on_one_label_comes_close_to_the_table(seed, baseline):
    rates, rows = problem(seed)
    log = counted_log(rates, rows)
    options = {"constraints": [fd.Budget({"a0": 1}, 0.2)]}
    table, softmax = (
        learned(log, policy_class, baseline, fd.KLBall(0.1), fd.KLBall(0.01), **options)
        for policy_class in (fd.Table(["area"]), fd.Softmax(["area"], penalty=1e-7, restarts=2))
    )
    assert table.advantage.item() - 1e-3 < softmax.advantage.item() <= table.advantage.item() + 1e-6
    assert softmax.mean_cost.item() <= 0.2 + 1e-9


def test_a_baseline_alone_changes_nothing_that_is_learned():
    log = counted_log(*problem(2))
    sets = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
    fit = fd.learn_policy(log, fd.Table(["age"]), baseline="a2", **sets)
    xr.testing.assert_equal(fit.policy, fd.learn_policy(log, fd.Table(["age"]), **sets).policy)
    compared = fd.compare_policies(log, {"new": fit}, baseline="a2", confidence=None, **sets)
    assert [fit.advantage.item(), fit.nominal_advantage.item()] == pytest.approx(
        [compared.advantage.values[0], compared.nominal_advantage.values[0]]
    )


@pytest.mark.parametrize("objective", ["value", "advantage"])
def test_each_step_of_three_sweeps_is_the_call_at_its_radii(objective):
    log = counted_log(*problem(3))
    sweeps = {"context_set": [0.0, 0.3], "reward_set": [0.0, 0.01, 0.1], "effect_set": [0.05, 0.001]}
    step = {"context_radius": 0.3, "reward_radius": 0.01, "effect_radius": 0.05}
    for call, options in [(fd.learn_policy, {}), (fd.cross_validate, {"folds": 2, "confidence": None})]:
        learn = partial(call, log, fd.Table(), objective=objective, baseline="logging", **options)
        swept = learn(**{name: fd.KLBall(radii) for name, radii in sweeps.items()})
        alone = learn(**dict(zip(sweeps, map(fd.KLBall, step.values()), strict=True)))
        xr.testing.assert_allclose(swept.sel(step, drop=True), alone)


@pytest.mark.parametrize(("sign", "method"), [(1, "auto"), (-1, "primal")])
def test_the_certificate_brackets_the_advantage_and_attains_it(sign, method):
    rates, rows = problem(5)
    log = counted_log(rates, rows, sign=sign)
    sets = {
        "context_set": fd.KLBall(0.2),
        "reward_set": fd.KLBall(0.1),
        "effect_set": fd.KLBall([0.001, 0.02]),
    }
    proof = fd.certify_policy(log, "a2", baseline="logging", method=method, **sets)
    change = np.eye(3)[2] - rows / rows.sum(axis=1, keepdims=True)
    gains = [least_gains(change, 0, *cases(rates, radius)) for radius in (0.001, 0.02)]
    truth = fd.worst_case(gains, fd.KLBall(0.2), nominal=rows.sum(axis=1)).value.values
    attained = sign * (proof.advantage_q_value * change * proof.advantage_context_probability).sum(
        ["context", "action"]
    )
    assert proof.certified.item()
    assert (proof.advantage_dual_value <= truth + 1e-12).all()
    for found in (proof.advantage_dual_value, proof.advantage_primal_value, attained):
        assert found.values == pytest.approx(truth, abs=1e-6)


def test_held_out_advantages_over_several_baselines():
    rates, rows = problem(4)
    log = counted_log(rates, 100 * rows)
    sets = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.1), "effect_set": fd.KLBall(0.002)}
    baselines = {
        "today": np.eye(3)[[0, 1, 2, 0, 1, 2]],
        "trial": "logging",
        "even": {"a0": 0.5, "a1": 0.5, "a2": 0},
    }
    several = fd.cross_validate(log, fd.Table(), baseline=baselines, objective="advantage", **sets)
    fit = fd.learn_policy(log, fd.Table(), baseline=baselines["today"], objective="advantage", **sets)
    assert several.attrs["baseline"] == "today"
    assert several.fold_advantage.dims == ("baseline", "fold")
    for name, baseline in baselines.items():
        compared = fd.compare_policies(log, {"new": fit}, baseline=baseline, confidence=None, **sets)
        truth = compared.advantage.values[0]
        assert several.advantage.sel(baseline=name).item() == pytest.approx(truth, abs=2e-3)
        assert several.advantage_lower.sel(baseline=name) < truth < several.advantage_upper.sel(baseline=name)


def test_a_dict_of_numbers_is_one_policy_unless_they_are_actions():
    frame = pd.DataFrame({"sent": [1, 2] * 2, "won": [1, 1, 0, 0], "n": [600, 400, 400, 600]})
    log = fd.BanditLog(frame, context=[], action="sent", reward="won", count="n")
    one, several = (
        fd.cross_validate(log, fd.Table(), baseline=baseline, context_set=STILL, reward_set=STILL).advantage
        for baseline in ({1: 0, 2: 1}, {"first": 1, "second": 2})
    )
    assert [one.item(), *several.values] == pytest.approx([0.2, 0, 0.2])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"objective": "advantage"}, ValueError, "needs the policy to beat"),
        ({"objective": "advantge", "baseline": "a0"}, ValueError, "Did you mean 'advantage'"),
        ({"effect_set": STILL}, ValueError, "needs a baseline"),
        ({"effect_set": 0.1, "baseline": "a0"}, TypeError, "effect_set"),
        ({"baseline": ["a0", "a1"]}, TypeError, "baseline is one policy"),
    ],
)
def test_bad_aims_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        fd.learn_policy(counted_log(*problem(0)), context_set=STILL, reward_set=STILL, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_break_even_effect_is_where_the_two_rates_meet(sign):
    log = counted_log(np.array([[0.4, 0.3]] * 6), np.full((6, 2), 1000), sign=sign)
    found = fd.break_even_radius(log, "a0", baseline="a1", reward_set=fd.KLBall(0.5 / 1000))
    # The two divergences are equal at this rate, which is Chernoff's.
    met = np.log(0.7 / 0.6) / np.log(0.7 / 0.6 * 0.4 / 0.3)
    assert found.effect_radius.item() == pytest.approx(rel_entr([met, 1 - met], [0.4, 0.6]).sum(), rel=1e-8)
    assert "move apart by 0.10 in mean won" in found.attrs["in_words"]
    assert f"from {0.4 * sign:.2f} to {met * sign:.2f}" in found.attrs["in_words"]


def test_the_break_even_effect_of_no_gain_and_of_a_sure_one():
    frame = pd.DataFrame({"sent": ["new", "old"] * 2, "won": [3, 1, 4, 2], "n": 50})
    log = fd.BanditLog(frame, context=[], action="sent", reward="won", count="n")
    assert fd.break_even_radius(log, "new", baseline="old", reward_set=STILL).effect_radius == np.inf
    assert fd.break_even_radius(log, "old", baseline="new", reward_set=STILL).effect_radius == 0


def test_a_conflict_names_both_sides():
    def mostly_first(policy, support):
        return [policy[:, 0] >= 0.5]

    log = counted_log(*problem(0))
    budget = fd.Budget({"a0": 1}, 0.1)
    for other, name in [(mostly_first, "mostly_first"), (fd.Budget({"a1": 1, "a2": 1}, 0.2), "a2")]:
        with pytest.raises(ValueError, match=f"'a0'.* cannot be met together with .*{name}"):
            fd.learn_policy(log, fd.Table(), constraints=[other, budget], context_set=STILL, reward_set=STILL)


def test_partitions_prove_the_advantage_that_memory_does(logs, small_limits):
    sets = {"context_set": fd.KLBall(0.1), "reward_set": STILL, "effect_set": fd.KLBall(0.01)}
    found, expected = (fd.certify_policy(log, "coupon", baseline="none", **sets) for log in logs())
    assert found.certified.item()
    assert found.advantage_dual_value.item() == pytest.approx(
        expected.advantage_primal_value.item(), abs=1e-7
    )


def test_a_cost_for_an_absent_action_is_not_offered_to_its_neighbour():
    frame = pd.DataFrame({"sent": ["mens mail", "none"] * 9, "won": range(18)})
    roles = {"context": [], "action": "sent", "reward": "won"}
    budget = fd.Budget({"womens mail": 1}, 0.5)
    for call in (
        lambda: fd.BanditLog(frame, action_cost={"womens mail": 1}, **roles),
        lambda: fd.learn_policy(
            fd.BanditLog(frame, **roles), context_set=STILL, reward_set=STILL, constraints=budget
        ),
    ):
        with pytest.raises(ValueError, match=r"'womens mail'.*leave its cost out") as refused:
            call()
        assert "Did you mean" not in str(refused.value)


@pytest.mark.parametrize("as_table", [False, True])
def test_a_guarantee_at_the_worst_reward_says_so(as_table):
    frame = pd.DataFrame({"ward": list("abcd"), "drug": "new", "died": [1, 0, 0, 0], "n": 50})
    options = {"action": "drug", "reward": "died", "count": "n", "action_cost": {"new": 0.25}}
    log = fd.BanditLog(frame, context=["ward"], higher_is_better=False, **options)
    data = fd.fit_rewards(log) if as_table else log
    assert "warnings" not in fd.evaluate_policy(data, "new", context_set=fd.KLBall(1), reward_set=STILL).attrs
    with pytest.warns(fd.AccuracyWarning, match="1.25 is no better than the worst reward"):
        fd.evaluate_policy(data, "new", context_set=fd.KLBall([1, np.log(4)]), reward_set=STILL)
