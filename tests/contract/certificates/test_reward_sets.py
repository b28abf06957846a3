"""What a reward set cannot honour is refused, and what it can reach does not hang on other actions."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

STILL = fd.KLBall(0)
SQUARED = fd.WassersteinBall(1.0, cost=lambda s: (s.value[:, None] - s.value) ** 2)


def log_with(distinct, **options):
    """One action always pays 20, and the other pays ``distinct`` rewards from 0 up."""
    frame = pd.DataFrame({"a": ["safe"] * 10 + ["other"] * distinct, "r": [20.0] * 10 + [*range(distinct)]})
    return fd.BanditLog(frame, context=[], action="a", reward="r", **options)


def guarantee(data, reward_set, **options):
    return fd.evaluate_policy(data, "safe", context_set=STILL, reward_set=reward_set, **options).value.item()


@pytest.mark.parametrize("distinct", [32, 33, 200])
def test_a_pair_can_move_to_every_reward_of_the_log(distinct):
    log = log_with(distinct)
    assert guarantee(log, SQUARED) == pytest.approx(19)
    assert guarantee(log, fd.Moment(lambda s: (s.value - 20) ** 2, upper=1)) == pytest.approx(19)
    assert fd.worst_rewards(log, reward_set=SQUARED).q_value.sel(action="safe") == pytest.approx(19)
    assert guarantee(
        log_with(distinct, higher_is_better=False, action_cost={"safe": 3}), SQUARED
    ) == pytest.approx(24)


@pytest.mark.parametrize("distinct", [32, 33, 500])
def test_a_fitted_pair_can_move_to_the_logs_worst_reward(distinct):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(3000), "a": ["safe", "other"] * 1500})
    frame["r"] = np.where(
        frame.a == "safe", 20 + random.integers(0, 12, 3000), random.integers(0, distinct, 3000)
    )
    log = fd.BanditLog(frame, context=["x"], action="a", reward="r")
    with pytest.warns(fd.AccuracyWarning, match="saturated"):
        assert guarantee(log, fd.TotalVariationBall(1)) == 0


def test_rewards_that_are_too_many_to_try_give_a_warning():
    with pytest.warns(fd.AccuracyWarning, match="the log has too many"):
        guarantee(log_with(201), SQUARED)
    with pytest.warns(fd.AccuracyWarning, match="this table lists only some"):
        guarantee(fd.fit_rewards(log_with(33)), SQUARED)
    assert guarantee(fd.fit_rewards(log_with(32)), SQUARED) == pytest.approx(19)
    assert guarantee(log_with(201), fd.WassersteinBall(1)) == pytest.approx(19)
    assert guarantee(log_with(201), SQUARED & fd.RatioBound()) == pytest.approx(20)


def test_a_finite_set_is_refused():
    with pytest.raises(ValueError, match="not convex"):
        fd.worst_case([0, 1, 2], fd.Constraints(lambda p, _: [cp.FiniteSet(p[:2], [0.1, 0.6])]))


@pytest.mark.parametrize("call", [fd.evaluate_policy, fd.certify_policy])
def test_pairs_cannot_share_a_variable(bernoulli_table, call):
    table, budget, own = (
        bernoulli_table([[0.5, 0.6]], [1]),
        cp.Variable(),
        {"a": cp.Variable(), "b": cp.Variable()},
    )

    def limited(variable_of):
        return fd.Constraints(lambda p, s: [p[0] - s.nominal[0] <= variable_of(s), variable_of(s) <= 0.1])

    with pytest.raises(ValueError, match=r"more than one \(context, action\) pair, and again for action 'b'"):
        call(table, "a", context_set=STILL, reward_set=limited(lambda _: budget))
    found = call(table, "a", context_set=STILL, reward_set=limited(lambda s: own[s["action"][0]]))
    assert found.get("value", found.get("primal_value")) == pytest.approx(0.4, abs=1e-7)
    assert own["a"].value is None


def test_the_cells_of_a_batch_cannot_divide_a_variable():
    values, spend = (
        xr.DataArray([[0.0, 1], [0, 1]], {"site": [0, 1]}, ("site", "outcome")),
        cp.Variable(2, nonneg=True),
    )
    with pytest.raises(ValueError, match="more than one cell"):
        fd.worst_case(
            values, fd.Constraints(lambda p, s: [p[0] <= spend[s["site"][0]], cp.sum(spend) <= 0.5])
        )


def test_the_parts_of_an_intersection_cannot_share_a_variable():
    moved = cp.Variable(3)
    first = fd.Constraints(lambda p, s: [cp.abs(p - s.nominal) <= moved])
    with pytest.raises(ValueError, match="in one function"):
        fd.worst_case([0, 1, 2], first & fd.Constraints(lambda p, _: [cp.sum(moved) <= 0.1]))


def test_each_cell_gets_the_value_that_a_parameter_had_for_it():
    center = cp.Parameter(2)

    def near(p, s):
        center.value = s.nominal
        return [cp.norm1(p - center) <= 0.2]

    result = fd.worst_case([[0, 1]] * 3, fd.Constraints(near), nominal=[[8, 2], [5, 5], [1, 9]])
    assert result.value.values == pytest.approx([0.1, 0.4, 0.8], abs=1e-7)


def test_a_table_of_binned_rewards_says_that_it_lacks_the_extremes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": ["safe", "other"] * 500, "r": (random.random(1000) < 0.3) * random.lognormal(size=1000)}
    )
    table = fd.fit_rewards(
        fd.BanditLog(frame, context=[], action="a", reward="r", higher_is_better=False), "fitted"
    )
    with pytest.warns(fd.AccuracyWarning, match="this table lists only some"):
        guarantee(table, fd.TotalVariationBall(0.2))
