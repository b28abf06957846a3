import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._inference.break_even import erasing_shift
from fdro_cvx._inference.radius_words import radius_in_words, reward_radius_in_words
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


def new_in(areas):
    return lambda frame: np.where(frame.area.isin(list(areas)), "new", "old")


@pytest.mark.parametrize("sign", [1, -1])
def test_reference_values(sign):
    found = fd.break_even_radius(
        make_log(sign), new_in("ab"), baseline="old", reward_set=fd.KLBall([0, 0.001, 0.005])
    )
    np.testing.assert_allclose(found.context_radius, [0.13672424, 0.03663623, 0], atol=1e-7)
    np.testing.assert_allclose(
        (found.context_probability * found.context_advantage).sum("context")[:2], 0, atol=1e-12
    )
    assert "a group of 20% could grow to" in found.attrs["in_words"].splitlines()[0]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("seed", range(4))
def test_the_worst_advantage_at_the_radius_is_zero(seed, scale):
    random = np.random.default_rng(seed)
    advantage, nominal = (
        scale * np.append(random.random(9), -(10.0 ** (-3 * seed - 1))),
        random.dirichlet([3] * 10),
    )
    radius, _ = erasing_shift(advantage, nominal)
    before, after = fd.worst_case(
        advantage, fd.KLBall([0.9999 * radius, 1.0001 * radius]), nominal=nominal
    ).value
    assert before > 0 > after


def test_a_policy_that_never_loses_has_no_break_even_point():
    found = fd.break_even_radius(make_log(), new_in("a"), baseline="old", reward_set=fd.KLBall(0))
    assert found.context_radius == np.inf
    assert found.context_probability.isnull().all()
    assert (
        fd.break_even_radius(make_log(), "old", baseline="old", reward_set=fd.KLBall(0.01)).context_radius
        == 0
    )


@pytest.mark.parametrize("noise", [1e-16, -1e-16, 3e-8, -3e-8])
def test_rounding_does_not_make_the_radius_finite(noise):
    baseline = [[0, 1], [0.3, 0.7], [0, 1]]
    policy = [[1, 0], [0.3 + noise, 0.7 - noise], [0, 1]]
    found = fd.break_even_radius(make_log(), policy, baseline=baseline, reward_set=fd.KLBall(0.001))
    assert found.context_radius == np.inf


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


def test_a_baseline_that_was_never_logged_gets_the_benefit_of_the_doubt():
    with pytest.warns(fd.CoverageWarning, match="baseline's decisions.*'new' at area='c'"):
        found = fd.break_even_radius(make_log(), "old", baseline=new_in("c"), reward_set=fd.KLBall(0))
    xr.testing.assert_allclose(found.context_advantage.variable, xr.Variable("context", [0, 0, -0.5]))


def test_a_model_without_a_distribution_is_refused():
    with pytest.raises(ValueError, match="Taylor gives only moments"):
        fd.break_even_radius(
            make_log(), "new", baseline="old", reward_set=fd.KLBall(0.01), reward_model="taylor"
        )


@pytest.mark.parametrize("radius", [1e-7, 1e-4, 0.01, 0.1, 0.3])
def test_words_agree_with_the_solver(radius):
    for words, start, higher in ((radius_in_words, 0.2, False), (reward_radius_in_words, 0.3, True)):
        moved = fd.worst_case(
            [0, 1], fd.KLBall(radius), nominal=[1 - start, start], higher_is_better=higher
        ).value
        said = float(words(radius).split()[-1].rstrip("%")) / 100
        assert abs(said - moved) <= min(abs(moved - start) / 4, 0.005)


def test_words_at_the_extremes():
    assert radius_in_words(np.log(10)) == "at 2.3, a group of 10% could become the whole population"
    assert radius_in_words(0) == "at 0, the population stays as it is"
    assert "any group" in radius_in_words(np.inf)
    assert reward_radius_in_words(0.005, rate=0.0046).endswith("0.46% could fall to zero")
