"""The shift that erases an advantage, the best case of a baseline, and radii in words."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._core.pieces import OnePiece
from fdro_cvx._inference.break_even import erasing_shift
from fdro_cvx._inference.radius_words import radius_in_words
from fdro_cvx._policies.layers import ContextValues
from fdro_cvx._rewards.registry import rewards_of

MEANS = {("a", "old"): 0.3, ("a", "new"): 0.5, ("b", "old"): 0.4, ("b", "new"): 0.3, ("c", "old"): 0.5}
SIZES = {"a": 500, "b": 300, "c": 400}


def make_log(sign=1, **options):
    rows = [
        (area, plan, sign * reward, SIZES[area] * (mean if reward else 1 - mean))
        for (area, plan), mean in MEANS.items()
        for reward in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["area", "plan", "reward", "n"]).round()
    roles = {"context": ["area"], "action": "plan", "reward": "reward", "count": "n"}
    return fd.BanditLog(frame, **roles, higher_is_better=sign > 0, **options)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("seed", range(4))
def test_the_worst_advantage_at_the_radius_is_zero(seed, scale):
    random = np.random.default_rng(seed)
    advantage, nominal = (
        scale * np.append(random.random(9), -(10.0 ** (-3 * seed - 1))),
        random.dirichlet([3] * 10),
    )
    radius, _ = erasing_shift(OnePiece(ContextValues(nominal, advantage[None], [])), 0)
    before, after = fd.worst_case(
        advantage, fd.KLBall([0.9999 * radius, 1.0001 * radius]), nominal=nominal
    ).value
    assert before > 0 > after


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("reward_set", [fd.KLBall(0.02), fd.WassersteinBall(0.1)], ids=repr)
def test_the_best_case_is_the_worst_case_of_a_loss(sign, as_table, reward_set):
    log = make_log(sign, action_cost={"new": 0.25})
    best = rewards_of(fd.fit_rewards(log) if as_table else log._data, "auto").best(reward_set).q[0]
    expected = fd.worst_case([0, 1], reward_set, nominal=[0.6, 0.4], higher_is_better=False).value.item()
    assert best[1, 1] == pytest.approx(expected)
    assert best[2, 0] == pytest.approx(0.75)


@pytest.mark.parametrize("sign", [1, -1])
def test_callbacks_read_rewards_in_the_users_sign(sign):
    bounded = fd.Moment(lambda support: support.value, lower=min(0, 0.6 * sign), upper=max(0, 0.6 * sign))
    best = rewards_of(make_log(sign)._data, "auto").best(fd.KLBall(5) & bounded).q[0]
    np.testing.assert_allclose(best[:2], 0.6, atol=1e-6)


@pytest.mark.parametrize("radius", [1e-7, 1e-4, 0.01, 0.1, 0.3])
def test_words_agree_with_the_solver(radius):
    grown = fd.worst_case([0, 1], fd.KLBall(radius), nominal=[0.8, 0.2], higher_is_better=False).value
    said = float(radius_in_words(radius).split()[-1].rstrip("%")) / 100
    assert abs(said - grown) <= min((grown - 0.2) / 4, 0.005)


def test_words_at_the_extremes():
    assert radius_in_words(np.log(10)) == "at 2.3, a group of 10% could become the whole population"
    assert radius_in_words(0) == "at 0, the population stays as it is"
    assert "any group" in radius_in_words(np.inf)
