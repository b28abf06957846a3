"""What the sets take and what they show."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd

PUBLIC = [
    (fd.KLBall(0.1), "radius"),
    (fd.ChiSquareBall(0.1), "radius"),
    (fd.TotalVariationBall(0.1), "radius"),
    (fd.WassersteinBall(0.1), "cost radius"),
    (fd.RatioBound(), "lower upper"),
    (fd.GroupShift("a"), "columns"),
    (fd.Moment("a", lower=0), "equals feature lower name upper"),
    (fd.Constraints(print), "build"),
    (fd.KLBall(0.1) & fd.RatioBound(), ""),
]


@pytest.mark.parametrize(("uncertainty_set", "names"), PUBLIC, ids=[repr(each) for each, _ in PUBLIC])
def test_a_set_shows_only_its_arguments_and_takes_no_assignment(uncertainty_set, names):
    assert [name for name in dir(uncertainty_set) if not name.startswith("_")] == names.split()
    for name in [*names.split(), "misspelt"]:
        with pytest.raises(AttributeError):
            setattr(uncertainty_set, name, 1)


@pytest.mark.parametrize(
    ("radius", "error", "words"),
    [
        (pd.DataFrame([[0.1, 0.2]]), TypeError, "not a DataFrame"),
        (frozenset([0.1]), TypeError, "not a frozenset"),
        (b"1", TypeError, "radius must be a number"),
        (xr.DataArray([0.1, None]), TypeError, "radius must be a number, not None"),
        (xr.DataArray([0.1, np.nan]), ValueError, "not nan"),
        (xr.DataArray([0.1, -1]), ValueError, "at least 0, not -1"),
        (xr.DataArray([]), ValueError, "radius has no entries"),
    ],
)
def test_a_bad_radius_is_refused(radius, error, words):
    with pytest.raises(error, match=words):
        fd.KLBall(radius)


@pytest.mark.parametrize("cost", ["euclidean", [[0, 1], [1]], xr.DataArray(np.zeros((2, 2, 2)))])
def test_a_bad_cost_is_named(cost):
    with pytest.raises((TypeError, ValueError), match="cost must be a square matrix"):
        fd.WassersteinBall(0.1, cost=cost)


def test_costs_are_equal_only_with_equal_labels():
    matrix = [[0, 1], [2, 0]]
    costs = [matrix, np.transpose(matrix), *(pd.DataFrame(matrix, at, at) for at in (["a", "b"], ["b", "a"]))]
    equal = [[fd.WassersteinBall(1, cost=a) == fd.WassersteinBall(1, cost=b) for a in costs] for b in costs]
    np.testing.assert_array_equal(equal, np.eye(4))
    assert len({fd.WassersteinBall(1), fd.WassersteinBall(1), fd.KLBall(1)}) == 2


def test_a_moment_reads_numbers_that_are_held_as_objects():
    def solved(ages):
        values = xr.DataArray([0.0, 1], {"age": ("person", np.array(ages, dtype=object))}, "person")
        return fd.worst_case(values, fd.KLBall(5) & fd.Moment("age", lower=25))

    assert solved([20, 40]).value == pytest.approx(0.25)
    with pytest.raises(ValueError, match="missing or infinite"):
        solved([20, None])
    with pytest.raises(TypeError, match="name must be text"):
        fd.Moment("age", lower=25, name=3)


def test_a_set_of_columns_has_one_order():
    assert fd.GroupShift(set("hgfedcba")).columns == tuple("abcdefgh")
