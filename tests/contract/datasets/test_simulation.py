import numpy as np
import pytest
import xarray as xr
from scipy.special import rel_entr

import fdro_cvx as fd
from fdro_cvx.datasets import RewardShiftSimulation, Simulation

TABLE_1 = [[0.35, 0.5, 0.2, 0.14], [0.35, 0.2, 0.5, 0.14]] * 2


@pytest.mark.parametrize("rewards", ["bernoulli", "gaussian"])
def test_samples_follow_table_1(rewards):
    frame = Simulation(rewards).sample(400_000)
    np.testing.assert_allclose(
        frame.groupby(["group", "action"]).reward.mean().unstack(), TABLE_1, atol=0.025
    )
    np.testing.assert_allclose(frame.groupby("group").size() / len(frame), [0.1, 0.4, 0.1, 0.4], atol=0.003)
    np.testing.assert_allclose(frame.groupby("action").size() / len(frame), [0.1, 0.2, 0.4, 0.3], atol=0.003)
    np.testing.assert_allclose(frame.groupby("action").propensity.mean(), [0.1, 0.2, 0.4, 0.3])


def test_gaussian_rewards_scatter_about_the_mean_reward():
    simulation = Simulation("gaussian", spread=0.01)
    frame = simulation.sample(5000)
    noise = frame.reward - simulation.mean_reward(frame).values[frame.index, frame.action]
    assert noise.std() == pytest.approx(0.01, rel=0.05)


def test_a_seed_fixes_the_sample():
    assert Simulation().sample(50, seed=1).equals(Simulation().sample(50, seed=1))
    assert not Simulation().sample(50, seed=1).equals(Simulation().sample(50, seed=2))


def test_true_values_match_closed_forms():
    simulation, mix = Simulation(), (0.05, 0.05, 0.85, 0.05)
    assert simulation.true_value(2) == pytest.approx(0.2 * 0.2 + 0.8 * 0.5, abs=1e-12)
    assert simulation.true_value(2, mix=mix) == pytest.approx(0.9 * 0.2 + 0.1 * 0.5, abs=1e-12)
    assert simulation.true_value("logging") == pytest.approx(0.035 + 0.052 + 0.176 + 0.042, abs=1e-12)
    best = xr.DataArray(np.eye(4)[[1, 2, 1, 2]], {"group": [1, 2, 3, 4], "action": range(4)})
    assert simulation.true_value(best, mix=mix) == pytest.approx(0.5, abs=1e-12)
    # In group 1, x1 has the slope 0.10 under action 0 and −0.04 under action 1.
    switch = simulation.true_value(lambda frame: np.where(frame.x1 > 0.5, 0, 1), mix=(1, 0, 0, 0))
    assert switch == pytest.approx((0.35 + 0.10 / 4 + 0.5 + 0.04 / 4) / 2, abs=1e-5)


def test_the_true_q_uses_the_whole_radius_until_it_reaches_zero():
    frame = Simulation().sample(200)
    mean, q = Simulation().mean_reward(frame).values, Simulation().q_value(frame, reward_radius=0.2).values
    saturated = -np.log1p(-mean) <= 0.2
    assert 0 < saturated.mean() < 1
    np.testing.assert_allclose(q[saturated], 0, atol=1e-15)
    np.testing.assert_allclose((rel_entr(q, mean) + rel_entr(1 - q, 1 - mean))[~saturated], 0.2)
    assert (q < mean).all()


def test_a_reward_shift_is_the_worst_case_at_half_its_square():
    simulation = RewardShiftSimulation()
    frame = simulation.sample(200_000, shift=0.5)
    rewards = frame.groupby("action").reward.mean()
    np.testing.assert_allclose(rewards, [0.375, 0.4, 0.35], atol=0.005)
    today = simulation.sample(200_000)
    at_the_centre = today.reward - 0.2 * (np.choose(today.action, [0.5, today.x1, today.x2]) - 0.5)
    worst = [fd.worst_case(own, fd.KLBall(0.125)).value for _, own in at_the_centre.groupby(today.action)]
    np.testing.assert_allclose(worst, rewards, atol=0.005)
    assert simulation.true_value("logging", shift=0.5) == pytest.approx(0.375)
    assert len(simulation.log(30)) == 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Simulation("gausian"), "Did you mean 'gaussian'"),
        (lambda: Simulation(spread=-1), "spread must be at least 0"),
        (lambda: Simulation().sample(0), "rows must be at least 1"),
        (lambda: Simulation().sample(10**12), "the limit is"),
        (lambda: Simulation().sample(5, mix=(0.5, 0.5)), "mix must be 4 shares"),
        (lambda: Simulation().sample(5, mix=(5, 5, 85, 5)), "sum to 1"),
        (lambda: Simulation().mean_reward(Simulation().sample(5).drop(columns="x2")), "no column 'x2'"),
        (lambda: Simulation().mean_reward(Simulation().sample(5).assign(group=0)), "1, 2, 3 or 4"),
        (lambda: Simulation().mean_reward(Simulation().sample(5).assign(x3=2)), "'x3' must lie in"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
