"""Every set alone and in intersections, against closed forms, the other solver and plain programs."""

import dataclasses
import operator
from functools import reduce
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import wasserstein_distance

import fdro_cvx as fd

FIVE = np.arange(5.0)


def people(random, size=9):
    columns = {"age": random.uniform(20, 80, size), "town": random.permutation(np.arange(size) % 3)}
    values = xr.DataArray(
        random.normal(size=size), dims="person", coords={k: ("person", v) for k, v in columns.items()}
    )
    return values, random.dirichlet(np.full(size, 2.0))


def parts(values, nominal):
    mean_age = float(values.age @ xr.DataArray(nominal, dims="person"))
    return {
        "kl": fd.KLBall(0.15),
        "chi": fd.ChiSquareBall(0.4),
        "hellinger": fd.CressieReadBall(0.15, power=0.5),
        "variation": fd.TotalVariationBall(0.2),
        "line": fd.WassersteinBall(0.4),
        "transport": fd.WassersteinBall(5, cost=lambda s: abs(s["age"][:, None] - s["age"])),
        "ratio": fd.RatioBound(lower=0.3, upper=2),
        "group": fd.GroupShift("town"),
        "moment": fd.Moment("age", lower=mean_age - 0.5, upper=mean_age + 0.5),
        "custom": fd.Constraints(lambda p, s: [cp.norm(p - s.nominal) <= 0.15]),
    }


NAMES = list(parts(*people(np.random.default_rng(0))))
WITH_DUAL = [
    *((name,) for name in ("kl", "chi", "hellinger", "variation", "line", "transport", "ratio", "group")),
    *((name, "group") for name in ("kl", "chi", "hellinger", "ratio")),
    ("kl", "moment"),
    ("group", "moment", "kl"),
]


@pytest.mark.parametrize("names", WITH_DUAL, ids="&".join)
def test_dual_and_primal_agree(names):
    random = np.random.default_rng(1)
    for repeat in range(6):
        values, nominal = people(random)
        values = values.copy(data=values.values.round(repeat % 4))
        nominal[: repeat % 3 == 0] = 0
        limit = reduce(operator.and_, map(parts(values, nominal / nominal.sum()).get, names))
        given = {"nominal": nominal, "higher_is_better": repeat % 2 == 0}
        dual, primal = (fd.worst_case(values, limit, method=method, **given) for method in ("dual", "primal"))
        assert abs(dual.value - primal.value) <= 1e-6 * np.ptp(values.values)
        assert dual.probability @ values == pytest.approx(dual.value.item(), abs=1e-9)
        assert fd.certify(values, limit, **given).certified


@pytest.mark.parametrize("names", list(combinations(NAMES, 2)), ids="&".join)
def test_an_intersection_is_certified_and_never_lowers_the_value(names):
    values, nominal = people(np.random.default_rng(2))
    first, second = map(parts(values, nominal).get, names)
    proof = fd.certify(values, first & second, nominal=nominal)
    assert proof.certified
    plain = fd.primal_problem(values, first & second, nominal=nominal).solve(cp.CLARABEL)
    assert proof.dual_value == pytest.approx(plain, abs=2e-6)
    for alone in (first, second):
        assert proof.primal_value >= fd.worst_case(values, alone, nominal=nominal).value - 1e-6


@pytest.mark.parametrize("ball", [fd.KLBall, fd.ChiSquareBall, fd.TotalVariationBall, fd.WassersteinBall])
@pytest.mark.parametrize("method", ["dual", "primal"])
def test_every_ball_from_no_shift_to_saturation(ball, method):
    result = fd.worst_case(FIVE**2, ball([0, 0.099, 0.1, 0.101, 1e6, np.inf]), method=method)
    assert result.value.values[[0, -2, -1]] == pytest.approx([6, 0, 0], abs=1e-6)
    assert result.multiplier.values[[0, -2, -1]].tolist() == [np.inf, 0, 0]
    assert result.multiplier[2] == pytest.approx(float(result.value[1] - result.value[3]) / 0.002, rel=1e-3)
    assert result.divergence[2] == pytest.approx(0.1, abs=1e-6)


def test_closed_forms():
    assert fd.worst_case(FIVE, fd.ChiSquareBall(0.1)).value == pytest.approx(2 - np.sqrt(0.1 * 2))
    assert fd.worst_case(FIVE, fd.TotalVariationBall(0.3)).value == pytest.approx(2 - 0.2 * 4 - 0.1 * 3)
    assert fd.worst_case(FIVE, fd.RatioBound(upper=1 / 0.4)).value == pytest.approx(0.5)
    assert fd.worst_case(FIVE, fd.RatioBound(lower=0.75)).value == pytest.approx(1.5)
    moved = fd.worst_case(FIVE, fd.WassersteinBall(0.7))
    assert moved.value == pytest.approx(1.3)
    assert wasserstein_distance(FIVE, FIVE, moved.probability) == pytest.approx(0.7)


def test_only_some_sets_move_mass_to_an_atom_that_has_none():
    for limit in (
        fd.KLBall(9),
        fd.ChiSquareBall(9),
        fd.RatioBound(),
        fd.KLBall(9) & fd.TotalVariationBall(1),
    ):
        assert fd.worst_case([0, 1, 2], limit, nominal=[0, 1, 1]).value == pytest.approx(1, abs=1e-6)
    for limit in (fd.TotalVariationBall(1), fd.WassersteinBall(9), fd.Moment("value", upper=9)):
        assert fd.worst_case([0, 1, 2], limit, nominal=[0, 1, 1]).value == pytest.approx(0, abs=1e-6)
        assert fd.worst_case([np.nan, 1, 2], limit, nominal=[0, 1, 1]).value == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("method", ["dual", "primal"])
def test_transport_costs_may_be_free_forbidden_or_labelled(method):
    cost = np.array([[0, 1, 1], [np.inf, 0, 1], [2, 0, 0]])
    values = pd.Series([0.0, 3, 6], list("abc"))
    labelled = pd.DataFrame(cost, list("abc"), list("abc")).loc[list("cab"), list("bca")]
    for given in (cost, labelled):
        result = fd.worst_case(values, fd.WassersteinBall([0, 0.2, 9], cost=given), method=method)
        assert result.value.values == pytest.approx([2, 1.7, 1], abs=1e-6)


def test_a_large_transport_problem_is_refused_before_its_cost_is_built():
    ball = fd.WassersteinBall(1, cost=lambda _: pytest.fail("the cost was built"))
    with pytest.raises(ValueError, match="limit is 10,000"):
        fd.worst_case(np.arange(50_000), ball)
    with pytest.raises(ValueError, match="limit is 1,000"):
        fd.worst_case(np.arange(5_000), ball & fd.KLBall(1))


def test_sets_are_immutable_and_readable():
    both = fd.KLBall([0.1, 1]) & fd.Moment("age", upper=45) & fd.GroupShift("sex")
    assert repr(both) == "KLBall([0.1, 1.0]) & Moment('age', upper=45.0) & GroupShift(['sex'])"
    assert fd.KLBall(0.1) == fd.KLBall(0.1) != fd.ChiSquareBall(0.1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fd.KLBall(0.1).radius = 1


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: fd.KLBall(-1), ValueError, "radius must be at least 0"),
        (lambda: fd.KLBall(np.nan), ValueError, "radius must be a finite number"),
        (lambda: fd.KLBall([0.1, -1]), ValueError, "Each radius"),
        (lambda: fd.KLBall(xr.DataArray([0.1, np.nan])), ValueError, "Each radius"),
        (lambda: fd.KLBall([]), ValueError, "at least one entry"),
        (lambda: fd.KLBall("0.1"), TypeError, "must be a number"),
        (lambda: fd.KLBall({"a": 0.1}), TypeError, "xr.DataArray"),
        (lambda: fd.KLBall(1) and fd.KLBall(2), TypeError, "a & b"),
        (lambda: fd.KLBall([1, 2]) & fd.ChiSquareBall([1, 2]), ValueError, "At most one ball"),
        (lambda: fd.RatioBound(upper=0.5), fd.EmptySetError, "lower <= 1 <= upper"),
        (lambda: fd.Moment("age"), ValueError, "takes lower="),
        (lambda: fd.Moment("age", lower=1, equals=2), ValueError, "equals= alone"),
        (lambda: fd.Moment("age", lower=2, upper=1), fd.EmptySetError, "is empty"),
        (lambda: fd.WassersteinBall(1, cost=[[1, 1], [1, 0]]), ValueError, "0 on its diagonal"),
        (lambda: fd.worst_case(FIVE, fd.WassersteinBall(1, cost=1 - np.eye(3))), ValueError, "over 3 atoms"),
        (lambda: fd.worst_case(FIVE, 0.1), TypeError, r"Write KLBall\(0.1\)"),
        (lambda: fd.worst_case(FIVE, fd.Moment("value", upper=1), method="dual"), ValueError, "no fast dual"),
    ],
)
def test_bad_sets(make, error, words):
    with pytest.raises(error, match=words):
        make()
