import dask
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd

random = np.random.default_rng(0)
VALUES = xr.DataArray(
    random.normal(size=(5, 6, 4)),
    dims=("site", "draw", "value"),
    coords={"site": list("abcde"), "region": ("site", list("nnsss")), "size": ("draw", np.arange(6.0))},
)
NOMINAL = xr.DataArray(random.random((6, 5)), dims=("draw", "site"), coords={"site": list("edcba")})
BY_REGION = xr.DataArray([0.3, 0.01], coords={"region": ["s", "n"]})


def never(*_, **__):
    raise AssertionError("Something was computed.")


@pytest.mark.parametrize("chunks", [{"site": 2, "value": 3}, {"draw": 2}])
@pytest.mark.parametrize(
    ("ball", "options"),
    [
        (fd.KLBall(0.1), {"distribution": False}),
        (fd.KLBall([0, 0.1, 9]), {"nominal": NOMINAL, "higher_is_better": False}),
        (fd.KLBall(BY_REGION), {"nominal": NOMINAL.chunk(site=3)}),
        (fd.RatioBound(upper=2), {"nominal": [1, 2, 3, 4, 5, 6]}),
        (fd.WassersteinBall(0.1), {}),
    ],
)
def test_chunks_stay_lazy_and_change_nothing(chunks, ball, options):
    with dask.config.set(scheduler=never):
        lazy = fd.worst_case(VALUES.copy(data=VALUES.chunk(chunks).data), ball, dim="draw", **options)
    assert all(variable.chunks is not None for variable in lazy.data_vars.values())
    loaded = {key: item.compute() if hasattr(item, "compute") else item for key, item in options.items()}
    eager = fd.worst_case(VALUES, ball, dim="draw", **loaded)
    xr.testing.assert_allclose(lazy.compute(), eager, rtol=1e-12)
    assert lazy.attrs == eager.attrs


def test_constraints_keep_their_prices():
    ball = fd.KLBall(0.2) & fd.Moment("size", equals=2.5)
    lazy = fd.worst_case(VALUES.chunk(site=2), ball, dim="draw")
    xr.testing.assert_allclose(lazy.compute(), fd.worst_case(VALUES, ball, dim="draw"), rtol=1e-9)


def test_one_distribution():
    found = fd.worst_case(xr.DataArray(np.arange(5.0)).chunk(2), fd.KLBall(0.1))
    assert float(found.value) == pytest.approx(1.37446, abs=1e-5)


def test_a_bad_value_is_placed_in_the_whole_array_when_its_block_is_computed():
    values = xr.DataArray(np.where(np.arange(24) == 21, np.inf, 1.0).reshape(8, 3), dims=("row", "draw"))
    lazy = fd.worst_case(values.chunk(row=2), fd.KLBall(0.1))
    assert (lazy.value[:6] == 1).all()
    with pytest.raises(ValueError, match="row=7, draw=0"):
        lazy.compute()
