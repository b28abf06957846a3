import cvxpy as cp
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd

SETS = {
    "kl": fd.KLBall(0.1),
    "no shift": fd.KLBall(0),
    "saturated": fd.KLBall(np.inf),
    "chi-square": fd.ChiSquareBall(0.2),
    "total variation": fd.TotalVariationBall(0.1),
    "ratio": fd.RatioBound(lower=0.2, upper=3),
    "wasserstein": fd.WassersteinBall(0.02, cost=lambda s: abs(s["age"][:, None] - s["age"])),
    "groups": fd.GroupShift("town") & fd.KLBall(0.1),
    "moment": fd.KLBall(0.1) & fd.Moment(lambda s: 2e9 + s["age"], equals=2e9 + 0.5),
    "two balls": fd.KLBall(0.05) & fd.TotalVariationBall(0.12),
    "power cones": fd.Constraints(
        lambda p, s: [cp.PowCone3D(p, np.ones(len(s)), 0.5 * s.nominal**0.3, np.full(len(s), 0.3))]
    ),
}


@pytest.fixture(params=SETS)
def any_set(request):
    return SETS[request.param]


@pytest.fixture(scope="session")
def returns():
    """Three assets in 24 scenarios."""
    return np.random.default_rng(0).normal(0.05, 0.2, (24, 3))


@pytest.fixture(scope="session")
def nominal():
    """Labelled counts for those scenarios, of which two are zero."""
    random = np.random.default_rng(1)
    columns = {"age": ("day", random.random(24)), "town": ("day", np.arange(24) % 4)}
    return xr.DataArray(random.uniform(1, 5, 24) * (np.arange(24) > 1), columns, "day")


@pytest.fixture
def weights():
    """The weights of a long-only portfolio, and the constraints that they sum to one."""
    w = cp.Variable(3, nonneg=True)
    return w, [cp.sum(w) == 1]
