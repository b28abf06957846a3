import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd
from models import scalar_dual

BALL = fd.KLBall(0.1)
VALUES = xr.DataArray(
    [[1.0, 4], [2, 0], [5, 3]], {"state": list("xyz"), "site": ["east", "west"]}, name="profit"
)
MASS = np.array([0.5, 0.3, 0.2])


def expected(radii=(0.1, 0.1)):
    return [scalar_dual.solve(VALUES.values[:, site], MASS, radius)[0] for site, radius in enumerate(radii)]


@pytest.mark.parametrize(
    "nominal",
    [
        [50, 30, 20],
        pd.Series([2, 5, 3], list("zxy")),
        xr.DataArray([0.3, 0.2, 0.5], {"state": list("yzx")}),
        xr.DataArray([[2, 3, 5], [4, 6, 10]], {"site": ["west", "east"], "state": list("zyx")}),
        MASS[:, None] * 1e-200,
        np.column_stack([MASS, MASS * 1e200]),
    ],
)
def test_masses_are_matched_by_label_or_else_in_order(nominal):
    result = fd.worst_case(VALUES, BALL, nominal=nominal, dim="state")
    assert result.value.values == pytest.approx(expected())
    assert result.probability.dims == ("state", "site")
    xr.testing.assert_allclose((result.probability * VALUES).sum("state"), result.value)


def test_a_radius_for_each_cell_is_matched_by_label():
    sites = VALUES.assign_coords(region=("site", ["e", "w"]))
    for radius in (
        xr.DataArray([0.3, 0.0], {"site": ["west", "east"]}),
        xr.DataArray([0.3, 0.0], {"region": ["w", "e"]}),
    ):
        result = fd.worst_case(sites, fd.KLBall(radius), nominal=MASS, dim="state")
        assert result.value.values == pytest.approx(expected([0.0, 0.3]))


def test_a_sweep_adds_a_dimension_and_every_variable_is_described():
    result = fd.worst_case(VALUES, fd.KLBall([0.1, 0.3]), nominal=MASS, dim="state")
    assert type(result) is xr.Dataset
    assert result.value.sel(radius=0.3).values == pytest.approx(expected([0.3, 0.3]))
    assert (result.value.dims, result.nominal_value.dims) == (("radius", "site"), ("site",))
    assert all(variable.long_name for variable in result.data_vars.values())
    assert result.attrs["fdro_cvx_version"] == fd.__version__


def test_unlabelled_input_and_values_only():
    assert fd.worst_case([[1, 2], [3, 4]], BALL).probability.dims == ("dim_0", "outcome")
    assert fd.worst_case([1, 2], BALL, nominal=[[1, 1], [1, 3], [0, 1]]).nominal_value.values.tolist() == [
        1.5,
        1.75,
        2,
    ]
    lean = fd.worst_case(VALUES, BALL, distribution=False)
    assert set(lean.data_vars) == {"value", "nominal_value", "multiplier", "divergence"}
    assert set(lean.dims) == {"state"}


def test_pandas_labels_are_kept():
    series = pd.Series([1, 2, 5], pd.Index(list("xyz"), name="state"), dtype="Int64")
    assert fd.worst_case(series, BALL).probability.idxmax("state") == "x"
    nested = VALUES.to_series()
    worst = fd.worst_case(nested, fd.GroupShift("site"), nominal=nested.iloc[::-1] * 0 + 1)
    assert worst.value == pytest.approx(7 / 3)


def test_a_coordinate_named_like_a_result_gets_an_underscore():
    result = fd.worst_case(xr.DataArray([1.0, 2], {"value": ["low", "high"]}), BALL)
    assert result.probability.dims == ("value_",)


def test_inputs_are_not_modified():
    values, nominal = np.array([3.0, np.nan, 1]), np.array([2.0, 0, 2])
    result = fd.worst_case(values, BALL, nominal=nominal, higher_is_better=False)
    assert result.probability[1] == 0
    np.testing.assert_array_equal([values, nominal], [[3, np.nan, 1], [2, 0, 2]])


@pytest.mark.parametrize(
    ("values", "given", "error", "words"),
    [
        ([1, np.nan], {}, ValueError, "is nan at outcome=1"),
        ([1, np.inf], {"nominal": [1, 0]}, ValueError, "is inf at outcome=1"),
        ([1, 2], {"nominal": [1, -1]}, ValueError, "not negative, but is -1.0 at outcome=1"),
        ([1, 2], {"nominal": [1, np.nan]}, ValueError, "nominal must be finite"),
        ([1, 2], {"nominal": [0, 0]}, ValueError, "nominal is all zero"),
        (VALUES, {"nominal": [[1, 1], [0, 0], [1, 1]]}, ValueError, "all zero at state='y'"),
        ([1, 2], {"nominal": [1, 2, 3]}, ValueError, "3 entries along 'outcome'"),
        (
            VALUES,
            {"nominal": pd.Series([1, 1], ["east", "north"])},
            ValueError,
            "Missing: 'west'.*data: 'north'",
        ),
        (VALUES, {"dim": "stat"}, ValueError, "Did you mean 'state'"),
        (VALUES, {"dim": 2}, ValueError, "no distribution runs along axis 2"),
        ([1, 2], {"nominal": np.ones((0, 2))}, ValueError, "nominal must hold at least one"),
        (pd.DataFrame([[1]]).rename_axis(index="a", columns="a"), {}, ValueError, "both named 'a'"),
        ([], {}, ValueError, "at least one"),
        (3.0, {}, ValueError, "Give an array"),
        (["a", "b"], {}, TypeError, "real numbers"),
        ([[1, 2], [3]], {}, TypeError, "Pad uneven rows"),
        ([1, 2], {"method": "duel"}, ValueError, "Did you mean 'dual'"),
        ([1, 2], {"higher_is_better": "no"}, TypeError, "True or False"),
    ],
)
def test_bad_input(values, given, error, words):
    with pytest.raises(error, match=words):
        fd.worst_case(values, BALL, **given)


def test_named_axes_and_labelled_features_are_matched():
    frame, mass = VALUES.to_pandas(), (VALUES * 0 + [[1, 2], [3, 4], [5, 9]]).to_pandas()
    xr.testing.assert_allclose(*(fd.worst_case(frame, BALL, nominal=given) for given in (mass, mass.T)))
    last = fd.Moment(lambda _: pd.Series([1, 0, 0], list("cab")), lower=0.5)
    assert fd.worst_case(pd.Series([0, 1, 5], list("abc")), last).value == pytest.approx(2.5)


def test_conflicting_coordinates_and_masked_values_are_refused():
    values = xr.DataArray([0.0, 1], {"sex": ("context", ["f", "m"])}, "context")
    with pytest.raises(ValueError, match="disagree in the coordinate 'sex'"):
        fd.worst_case(values, BALL, nominal=values[::-1])
    with pytest.raises(ValueError, match="is nan at outcome=2"):
        fd.worst_case(np.ma.array([1, 2, -999], mask=[0, 0, 1]), BALL)


def test_results_of_one_shape_share_nothing():
    first = fd.worst_case([0, 1], BALL)
    first.value.attrs["long_name"], first.attrs["note"], first.value.encoding["dtype"] = "mine", "mine", "f4"
    first.nominal_probability[:] = 7
    first["more"] = 1
    second = fd.worst_case([2, 4], BALL)
    assert (second.value.long_name, second.value.encoding) == ("worst-case expected value", {})
    assert "note" not in second.attrs
    assert "more" not in second
    assert second.nominal_probability.values.tolist() == [0.5, 0.5]
    assert (first.nominal_value.item(), second.nominal_value.item()) == (0.5, 3)


def test_a_renamed_coordinate_avoids_the_others():
    values = xr.DataArray([1.0, 2], {"value": ["low", "high"], "value_": ("value", [5, 6])}, "value")
    result = fd.worst_case(values, BALL)
    assert result.probability.dims == ("value__",)
    assert result["value_"].values.tolist() == [5, 6]


def test_a_missing_entry_of_a_nullable_series_is_padding():
    values = pd.Series([1, None, 5], dtype="Int64")
    assert fd.worst_case(values, BALL, nominal=[1, 0, 1]).nominal_value == 3


def test_plain_values_take_the_names_and_columns_of_a_labelled_nominal():
    mass = (VALUES * 0 + MASS[:, None]).T
    result = fd.worst_case(VALUES.values.T, BALL, nominal=mass)
    assert result.value.sel(site=["east", "west"]).values == pytest.approx(expected())
    unnamed = fd.worst_case(VALUES.values.T, BALL, nominal=xr.DataArray(MASS))
    assert unnamed.value.values == pytest.approx(expected())
    towns = xr.DataArray([1, 3, 1], {"town": ("person", list("aab"))}, "person")
    assert fd.worst_case([0, 4, 9], fd.GroupShift("town"), nominal=towns).value == pytest.approx(3)
