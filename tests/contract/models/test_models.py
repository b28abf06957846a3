import ast
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr

from models import (
    context_shift,
    exponential_cone,
    joint_kl,
    moment_set,
    reward_shift,
    robust_policy,
    scalar_dual,
    two_layer,
)

# The recheck of a certificate takes a saved file, and is tested with the certificates.
FILES = sorted(
    path for path in Path(reward_shift.__file__).parent.glob("*.py") if path.stem != "recheck_certificate"
)
VALUES, UNIFORM, FEATURE = np.arange(5.0), np.full(5, 0.2), np.array([1.0, 0.0, 0.0, 1.0, 0.0])
Q_VALUE, CONTEXTS = np.array([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]]), np.array([0.2, 0.8])
ONE_RULE = np.array([0, 0])
WORST_CLICKS = np.array(
    [scalar_dual.solve(np.arange(2.0), np.array([1 - q, q]), 0.01)[0] for q in (0.2, 0.5)]
)
PRINTED = {
    "context_shift": 0.3814368,
    "exponential_cone": 0.3814368,
    "joint_kl": scalar_dual.solve(np.arange(2.0), np.array([0.56, 0.44]), 0.11)[0],
    "moment_set": 1.412542,
    # An order of 6 earns 10.5 on average, and each unit that demand falls costs 5.
    "newsvendor": 10.5 - 5 * 0.2,
    "portfolio": max(
        scalar_dual.solve(np.array([0.4 * w - 0.1, 0.1 - 0.2 * w, 0.1]), np.full(3, 1 / 3), 0.1)[0]
        for w in np.linspace(0.42, 0.43, 21)
    ),
    "reward_shift": 1.3744589,
    "robust_policy": 0.3814368,
    "scalar_dual": 1.3744589,
    "two_layer": scalar_dual.solve(WORST_CLICKS, CONTEXTS, 0.1)[0],
}

each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
each_seed = pytest.mark.parametrize("seed", range(4))
each_radius = pytest.mark.parametrize("radius", [0, 0.001, 0.2, 5])


def close(value, tolerance=1e-7):
    return pytest.approx(value, abs=tolerance, rel=0)


def dual(values, nominal, radius):
    return scalar_dual.solve(values, nominal, radius)[0]


def bandit(seed):
    """Odd seeds have a context, an action and rewards without mass, and a cell with one sure reward."""
    rng = np.random.default_rng(seed)
    rewards, laws = np.sort(rng.random(5)), rng.dirichlet(np.full(5, 2), (4, 3))
    contexts, policy = rng.dirichlet(np.full(4, 2)), rng.dirichlet(np.ones(3), 4)
    if seed % 2:
        laws[..., 0] = laws[0, 1, 2:] = contexts[3] = policy[1, 2] = 0
    return rewards, *(mass / mass.sum(axis=-1, keepdims=True) for mass in (laws, contexts, policy))


@each_file
def test_script_prints_its_answer(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    label, value = capsys.readouterr().out.split()[:2]
    assert (label, float(value)) == ("value", close(PRINTED[path.stem], 1e-6))


@each_file
def test_file_stands_alone(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {module.split(".")[0] for module in modules} <= {"cvxpy", "numpy", "scipy"}


def test_reference_ball():
    assert reward_shift.solve(VALUES, UNIFORM, 0.1)[0] == close(1.3744589)
    assert dual(VALUES, UNIFORM, 0.1) == close(1.3744589)
    assert moment_set.solve(VALUES, UNIFORM, 0.1, FEATURE)[0] == close(1.3744589)


def test_reference_equality():
    value, p, price = moment_set.solve(VALUES, UNIFORM, 0.1, FEATURE, 0.4, 0.4)
    assert (value, p @ FEATURE, price) == (close(1.412542, 1e-6), close(0.4), close(-0.961, 5e-4))


def test_reference_empty_set():
    with pytest.raises(ValueError, match="infeasible"):
        moment_set.solve(VALUES, UNIFORM, 0.1, FEATURE, 0.9, 0.9)
    _, p, _ = moment_set.solve(VALUES, UNIFORM, 0.5507, FEATURE, 0.9, 0.9)
    assert 0.5506612 <= rel_entr(p, UNIFORM).sum() <= 0.5507 + 1e-8


@pytest.mark.parametrize(("radius", "expected"), [(0, 0.44), (0.1, 0.3814368), (0.3, 0.35)])
def test_reference_policy(radius, expected):
    assert robust_policy.solve(Q_VALUE, CONTEXTS, radius, ONE_RULE)[0] == close(expected)


def test_reference_best_action_with_a_bounded_share():
    values = [moment_set.solve(q, CONTEXTS, 0.3, np.array([1.0, 0.0]), upper=0.45)[0] for q in Q_VALUE.T]
    assert max(values) == close(0.365)


def test_dual_at_both_ends():
    assert scalar_dual.solve(VALUES, UNIFORM, 0) == (close(2), np.inf)
    assert scalar_dual.solve(VALUES, UNIFORM, np.log(5) + 1e-9) == (0, 0)
    assert scalar_dual.solve(VALUES, UNIFORM, np.log(5) - 1e-3)[1] > 0
    assert scalar_dual.solve(np.full(5, 3.0), UNIFORM, 0.1) == (3, 0)


def test_multiplier_gives_the_slope_and_the_tilt():
    _, alpha = scalar_dual.solve(VALUES, UNIFORM, 0.1)
    slope = (dual(VALUES, UNIFORM, 0.1 + 1e-6) - dual(VALUES, UNIFORM, 0.1 - 1e-6)) / 2e-6
    tilt = np.exp(-VALUES / alpha)
    assert slope == close(-alpha, 1e-6)
    assert_allclose(reward_shift.solve(VALUES, UNIFORM, 0.1)[1], tilt / tilt.sum(), atol=1e-4)


@each_seed
@each_radius
def test_one_layer_primals_match_the_dual(seed, radius):
    rewards, laws, contexts, policy = bandit(seed)
    q_value = laws @ rewards
    context_value = (policy * q_value).sum(axis=1)
    for (value, p), values, nominal in [
        (reward_shift.solve(rewards, laws[0, 0], radius), rewards, laws[0, 0]),
        (reward_shift.solve(rewards, laws[0, 1], radius), rewards, laws[0, 1]),
        (moment_set.solve(rewards, laws[0, 0], radius, FEATURE, -1, 2)[:2], rewards, laws[0, 0]),
        (context_shift.solve(q_value, policy, contexts, radius), context_value, contexts),
        (exponential_cone.solve(q_value, policy, contexts, radius), context_value, contexts),
    ]:
        assert value == close(dual(values, nominal, radius))
        assert (p @ values, p.sum()) == (close(value), close(1))
        assert rel_entr(p.clip(0), nominal).sum() <= radius + 1e-7


@pytest.mark.parametrize(
    ("seed", "radius", "reward_radius"),
    [(case % 4, *radii) for case, radii in enumerate(product([0, 0.001, 0.2, 5], [0, 0.05, 5]))],
)
def test_two_layers_match_the_nested_duals_and_lie_in_the_joint_ball(seed, radius, reward_radius):
    rewards, laws, contexts, policy = bandit(seed)
    q_value = np.array([[dual(rewards, law, reward_radius) for law in row] for row in laws])
    context_value = (policy * q_value).sum(axis=1)
    value, p = two_layer.solve(rewards, laws, contexts, policy, radius, reward_radius)
    assert value == close(dual(context_value, contexts, radius))
    assert p @ context_value == close(value)
    assert joint_kl.solve(rewards, laws, contexts, policy, radius + reward_radius)[0] <= value + 1e-7


@each_seed
@each_radius
def test_joint_ball_matches_the_dual_over_context_action_and_reward(seed, radius):
    rewards, laws, contexts, policy = bandit(seed)
    mass = contexts[:, None, None] * policy[:, :, None] * laws
    value, p = joint_kl.solve(rewards, laws, contexts, policy, radius)
    assert value == close(dual(np.broadcast_to(rewards, mass.shape).ravel(), mass.ravel(), radius))
    assert rel_entr(p.clip(0), mass.sum(axis=1)).sum() <= radius + 1e-7


@pytest.mark.parametrize(
    ("lower", "upper", "sign"),
    [(0.55, None, 1), (None, 0.4, -1), (0.55, 0.55, 1), (0.4, 0.4, -1), (0.3, 0.4, -1), (0.3, 0.6, 0)],
)
def test_shadow_price_matches_finite_differences(lower, upper, sign):
    def solve(step):
        bounds = [None if bound is None else bound + step for bound in (lower, upper)]
        return moment_set.solve(VALUES, UNIFORM, 0.1, FEATURE, *bounds)

    price = solve(0)[2]
    assert price == close((solve(1e-4)[0] - solve(-1e-4)[0]) / 2e-4, 1e-4)
    assert np.sign(round(price, 6)) == sign


@each_seed
@each_radius
def test_unrestricted_table_is_as_good_as_the_greedy_policy(seed, radius):
    rewards, laws, contexts, _ = bandit(seed)
    q_value = laws @ rewards
    value, _ = robust_policy.solve(q_value, contexts, radius, np.arange(4))
    assert value == close(dual(q_value.max(axis=1), contexts, radius))


@each_seed
@each_radius
def test_table_attains_its_value_and_beats_sampled_tables_within_budget(seed, radius):
    rewards, laws, contexts, _ = bandit(seed)
    q_value, level, cost = laws @ rewards, np.array([0, 1, 1, 0]), np.array([0.0, 1.0, 2.0])

    def worst(table):
        return dual((table[level] * q_value).sum(axis=1), contexts, radius)

    value, table = robust_policy.solve(q_value, contexts, radius, level, cost, 0.6)
    samples = np.random.default_rng(seed).dirichlet(np.full(3, 0.3), (100, 2))
    assert worst(table) == close(value)
    assert contexts @ table[level] @ cost <= 0.6 + 1e-7
    assert max(worst(other) for other in samples if contexts @ other[level] @ cost <= 0.6) <= value + 1e-7


def test_budget_is_spent_where_it_gains_most():
    q_value, cost = np.array([[0.0, 1.0], [0.0, 0.5]]), np.array([0.0, 1.0])
    value, table = robust_policy.solve(q_value, CONTEXTS, 0, np.arange(2), cost, 0.4)
    assert value == close(0.3)
    assert_allclose(table, [[0, 1], [0.75, 0.25]], atol=1e-6)
    with pytest.raises(ValueError, match="infeasible"):
        robust_policy.solve(q_value, CONTEXTS, 0.1, np.arange(2), cost + 1, 0.4)
