"""The searches behind Table and Softmax."""

import numpy as np
import pytest

import fdro_cvx as fd
from fdro_cvx._data.features import FeatureMatrix
from fdro_cvx._policies import table as table_search
from fdro_cvx._policies.objective import RobustObjective, context_steps
from fdro_cvx._policies.softmax_search import Search
from fdro_cvx._rewards.table import table_layout
from models import robust_policy

EXACT = {"reward_set": fd.KLBall(0)}
LEVEL = np.arange(12) % 3


@pytest.fixture
def table(bernoulli_table):
    random = np.random.default_rng(0)
    columns = {"town": np.array(list("xyz"))[LEVEL], "age": np.arange(12), "band": np.arange(12) // 3}
    return bernoulli_table(random.uniform(0.1, 0.9, (12, 3)), random.dirichlet(np.full(12, 5.0)), **columns)


@pytest.mark.parametrize("limit", [0.2, 9])
@pytest.mark.parametrize("by_cuts", [False, True])
def test_a_table_equals_the_plain_program(monkeypatch, table, limit, by_cuts):
    monkeypatch.setattr(table_search, "_MANY_CONTEXTS", 0 if by_cuts else 100)
    cost, shares = np.array([0, 1, 0.4]), table.nominal_context_probability.values
    fit = fd.learn_policy(
        table, fd.Table("town"), context_set=fd.KLBall(0.3), constraints=[fd.Budget(cost, limit)], **EXACT
    )
    value, _ = robust_policy.solve(fit.q_value.values, shares, 0.3, LEVEL, cost, limit)
    assert fit.value == pytest.approx(value, abs=1e-6)
    assert fit.value + fit.optimality_gap >= value - 1e-7
    assert fit.optimality_gap <= 1e-6
    assert fit.mean_cost.item() == pytest.approx(shares @ fit.policy.values @ cost)
    assert fit.mean_cost <= limit + 1e-8


def test_a_table_that_is_not_proved_optimal_says_so(monkeypatch, table):
    monkeypatch.setattr(table_search, "_MANY_CONTEXTS", 0)
    monkeypatch.setattr(table_search, "_AIM", 0.5)
    shift = {"context_set": fd.KLBall(1), **EXACT}
    with pytest.warns(fd.AccuracyWarning, match="not proved optimal"):
        early = fd.learn_policy(table, fd.Table("town"), **shift)
    value, _ = robust_policy.solve(early.q_value.values, early.nominal_context_probability.values, 1, LEVEL)
    assert early.value < value <= early.value + early.optimality_gap


@pytest.mark.parametrize("limits", [[], [0.2], [0.2, 0.1]])
def test_the_gradient_equals_finite_differences(table, limits):
    random, ball = np.random.default_rng(2), fd.KLBall(0.2)
    objective = RobustObjective(table_layout(table), random.random((12, 3)), context_steps(ball)[0])
    features = FeatureMatrix(
        random.normal(size=(1, 3)), np.array([1]), np.array([[0, 2, 0]]), 3
    ).with_intercept()
    search = Search(objective, features, LEVEL, (np.eye(3)[: len(limits)], np.array(limits)))
    weights, direction = random.normal(0, 0.3, (2, 3, 4))
    rise = search._value(weights + 1e-4 * direction)[0] - search._value(weights - 1e-4 * direction)[0]
    assert np.sum(search._value(weights)[1] * direction) == pytest.approx(rise / 2e-4, abs=1e-5)
