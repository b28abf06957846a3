import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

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


def test_a_baseline_that_was_never_logged_gets_the_benefit_of_the_doubt():
    with pytest.warns(fd.CoverageWarning, match="baseline's decisions.*'new' at area='c'"):
        found = fd.break_even_radius(make_log(), "old", baseline=new_in("c"), reward_set=fd.KLBall(0))
    xr.testing.assert_allclose(found.context_advantage.variable, xr.Variable("context", [0, 0, -0.5]))


def test_a_model_without_a_distribution_is_refused():
    with pytest.raises(ValueError, match="Taylor gives only moments"):
        fd.break_even_radius(
            make_log(), "new", baseline="old", reward_set=fd.KLBall(0.01), reward_model="taylor"
        )
