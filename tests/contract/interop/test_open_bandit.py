import itertools

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx import interop

NO_SHIFT = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


@pytest.fixture
def feedback():
    """Only actions 0, 2 and 10 are logged. Action 0 pays in position 1, and else the context decides."""
    context, position, action = np.array(list(itertools.product([0, 1], [0, 1], [0, 2, 10])) * 30).T
    best = np.where(position == 1, 0, np.where(context == 1, 10, 2))
    return {
        "n_rounds": len(action),
        "n_actions": 12,
        "context": np.column_stack([context, np.ones(len(action))]),
        "action_context": np.eye(12),
        "position": position,
        "action": action,
        "reward": (action == best).astype(int),
        "pscore": np.full(len(action), 1 / 3),
    }


def test_feedback_becomes_a_log(feedback, contents):
    log = interop.from_open_bandit(feedback)
    assert log.context == ("context_0", "context_1", "position")
    assert contents(log).numeric == {"context_0", "context_1"}
    for key in ("action", "reward", "position"):
        np.testing.assert_array_equal(contents(log).column(key), feedback[key])
    np.testing.assert_array_equal(contents(log).propensities, feedback["pscore"])
    assert interop.from_open_bandit(feedback | {"position": None}).context == ("context_0", "context_1")


def test_importance_sampling_on_the_action_dist_finds_the_best_value(feedback):
    fit = fd.learn_policy(interop.from_open_bandit(feedback), **NO_SHIFT)
    action_dist = interop.to_action_dist(fit, feedback)
    assert action_dist.shape == (360, 12, 2)
    np.testing.assert_allclose(action_dist.sum(axis=1), 1)
    assert not np.delete(action_dist, [0, 2, 10], axis=1).any()
    taken = action_dist[np.arange(360), feedback["action"], feedback["position"]]
    value = np.mean(feedback["reward"] * taken / feedback["pscore"])
    assert value == pytest.approx(fit.value.item())
    assert value > 0.98
    assert interop.to_action_dist(fit, feedback | {"position": None}).shape == (360, 12, 1)
    with pytest.raises(ValueError, match=r"n_actions.*at least 11"):
        interop.to_action_dist(fit, feedback | {"n_actions": 3})


def test_named_actions_have_no_place_in_an_action_dist(feedback):
    log = fd.BanditLog(
        pd.DataFrame({"a": ["x", "y"] * 50, "r": [0, 1] * 50}), context=[], action="a", reward="r"
    )
    with pytest.raises(ValueError, match="integers from 0, but they are 'x', 'y'"):
        interop.to_action_dist(fd.learn_policy(log, **NO_SHIFT), feedback)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": None}, "no 'reward'"),
        ({"reward": np.ones(3)}, "action 360, reward 3"),
        ({"context": np.ones(360)}, r"\(rounds, features\)"),
        ({"action": np.full(360, -1)}, "integers from 0"),
        ({"pscore": np.zeros(360)}, r"'pscore' must lie in \(0, 1\]"),
    ],
)
def test_bad_feedback_is_named(feedback, change, message):
    with pytest.raises(ValueError, match=message):
        interop.from_open_bandit(feedback | change)


@pytest.mark.parametrize("policy_class", [fd.Softmax(), fd.Table(), fd.Tree()])
def test_positions_that_start_at_1_index_their_own_slots(policy_class):
    position, action = np.array(list(itertools.product([1, 2], [0, 1])) * 30).T
    feedback = {"position": position, "action": action, "reward": action == position - 1}
    still = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(interop.from_open_bandit(feedback), policy_class, **still)
    action_dist = interop.to_action_dist(fit, feedback)
    np.testing.assert_allclose(action_dist[np.arange(120), action, position], feedback["reward"], atol=0.02)
    np.testing.assert_allclose(action_dist.sum(axis=1), 1)
    with pytest.raises(ValueError, match="position"):
        interop.to_action_dist(fit, feedback | {"position": position - 1})
