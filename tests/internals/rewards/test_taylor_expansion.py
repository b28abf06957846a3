"""The solver of the paper's Taylor method, against exact answers."""

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval
from scipy.optimize import brentq
from scipy.special import factorial, rel_entr

from fdro_cvx._rewards.taylor.expansion import central_moments, solve_expansion

MEANS = np.linspace(0.1, 0.9, 9)


def expand(moments, radius, lowest=0.0):
    return solve_expansion(moments, np.full(moments.shape[1], float(radius)), lowest)


def bernoulli(order=5, means=MEANS):
    return central_moments(np.tile(means, (order, 1)))


def exact(mean, radius):
    return brentq(lambda q: rel_entr(q, mean) + rel_entr(1 - q, 1 - mean) - radius, 0, mean, xtol=1e-15)


def test_exact_moments_give_the_exact_value_and_multiplier_at_a_small_radius():
    q, multiplier, fell_back = expand(bernoulli(), 0.001)
    truth = np.array([exact(mean, 0.001) for mean in MEANS])
    np.testing.assert_allclose(q, truth, atol=1e-6, rtol=0)
    np.testing.assert_allclose(1 / multiplier, np.log(MEANS * (1 - truth) / (truth * (1 - MEANS))), rtol=1e-4)
    assert not fell_back.any()


def test_a_higher_order_is_more_accurate():
    truth = [exact(mean, 0.01) for mean in MEANS]
    errors = [np.abs(expand(bernoulli(order), 0.01)[0] - truth).max() for order in range(2, 8)]
    assert (np.diff(errors) < 0).all()


@pytest.mark.parametrize("order", [2, 3, 4, 5, 6, 7, 20])
def test_at_any_radius_q_lies_between_the_smallest_reward_and_the_mean(order):
    means = np.r_[0, 1e-9, 1e-4, MEANS, 1 - 1e-6, 1]
    for radius in [0, 1e-300, 1e-12, 0.001, 0.1, 1, 100, np.inf]:
        q, multiplier, _ = expand(bernoulli(order, means), radius)
        assert ((q >= 0) & (q <= means) & (multiplier >= 0)).all()
    np.testing.assert_array_equal(expand(bernoulli(order, means), 0)[0], means)


@pytest.mark.parametrize("order", [3, 4, 5, 6])
@pytest.mark.parametrize("radius", [0.02, 0.3])
def test_it_takes_the_first_local_minimum_and_else_the_gaussian_answer(order, radius):
    random = np.random.default_rng(0)
    values, chances = random.random((60, 4)), random.dirichlet(np.full(4, 0.5), 60)
    moments = central_moments(
        np.array([(chances * values**power).sum(axis=1) for power in range(1, order + 1)])
    )
    q, _, fell_back = expand(moments, radius, lowest=-np.inf)
    grid, powers = np.geomspace(1e-3, 30, 20_000), np.arange(2, order + 1)
    for cell, (mean, *central) in enumerate(moments.T):
        tilt = grid / np.sqrt(central[0])
        series = polyval(-tilt, [1, 0, *(central / factorial(powers))])
        series = series[np.logical_and.accumulate(series > 1)]
        objective = (np.log(series) + radius) / tilt[: len(series)]
        rises = np.flatnonzero(np.diff(objective) > 0)
        assert fell_back[cell] == (len(rises) == 0)
        loss = np.sqrt(2 * radius * central[0]) if fell_back[cell] else objective[rises[0]]
        assert q[cell] == pytest.approx(mean - loss, abs=1e-6)


def test_a_negative_variance_falls_back_and_a_constant_does_not():
    q, _, fell_back = expand(np.array([[0.5, 0.5], [-0.1, 0.0], [0.2, 0.0]]), 0.1)
    assert q.tolist() == [0.5, 0.5]
    assert fell_back.tolist() == [True, False]
