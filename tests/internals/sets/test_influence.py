"""A context's influence is the slope of the worst case as that context's share grows."""

import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._inference.intervals.context_influence import context_influence
from fdro_cvx._worst_case.engine import solve
from fdro_cvx._worst_case.labelled import Labelled

VALUES = [3.0, 0.0, 1.0, 4.0, 2.5]
NOMINAL = np.array([0.1, 0.15, 0.3, 0.25, 0.2])
BY_ATOM = fd.RatioBound(
    lower=xr.DataArray([0.2, 0, 0.5, 1.1, 0], dims="outcome"),
    upper=xr.DataArray([np.inf, 0.7, 1.3, 2, 3], dims="outcome"),
)


@pytest.mark.parametrize(
    "limit", [*(fd.CressieReadBall(0.5, power=power) for power in (-2, 0, 0.5, 1.5, 4)), BY_ATOM], ids=repr
)
def test_the_influence_matches_a_central_difference(limit):
    (problem,) = Labelled(VALUES, limit, NOMINAL, None, True).problems()
    step = 1e-5 * (np.eye(5) - NOMINAL)
    up, down = (fd.worst_case(VALUES, limit, nominal=NOMINAL + sign * step).value for sign in (1, -1))
    assert context_influence(problem, solve(problem)) == pytest.approx((up - down).values / 2e-5, abs=1e-4)
