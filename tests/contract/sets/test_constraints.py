"""Moments and users' own constraints: values, shadow prices and messages."""

import cvxpy as cp
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd
from models import moment_set

FIVE = np.arange(5.0)
PAIR = np.array([1.0, 0, 0, 1, 0])
WRITTEN = {"upper": lambda a, b: a <= b, "lower": lambda a, b: a >= b, "equals": lambda a, b: a == b}


def as_moment(feature, side, bound):
    return fd.Moment(lambda _: feature, name="belief", **{side: bound})


def as_constraint(feature, side, bound):
    return fd.Constraints(lambda p, _: {"belief": WRITTEN[side](feature @ p, bound)})


WAYS = [(as_moment, "dual"), (as_moment, "primal"), (as_constraint, "primal")]


@pytest.mark.parametrize(("write", "method"), WAYS)
def test_reference_values(write, method):
    result = fd.worst_case(FIVE, fd.KLBall(0.1) & write(PAIR, "equals", 0.4), method=method)
    assert result.value == pytest.approx(1.412542, abs=1e-6)
    assert result.shadow_price.sel(constraint="belief") == pytest.approx(-0.961, abs=1e-3)
    with pytest.raises(fd.EmptySetError, match=r"at least 0\.5507 \(0\.550661"):
        fd.worst_case(FIVE, fd.KLBall(0.1) & write(PAIR, "equals", 0.9), method=method)
    with pytest.raises(fd.EmptySetError, match="No radius is large enough"):
        fd.worst_case(FIVE, fd.KLBall(0.1) & write(PAIR, "lower", 1.5), method=method)


@pytest.mark.parametrize(("write", "method"), WAYS)
@pytest.mark.parametrize("side", list(WRITTEN))
@pytest.mark.parametrize("higher_is_better", [True, False])
def test_shadow_prices_equal_finite_differences(write, method, side, higher_is_better):
    random = np.random.default_rng(0)
    values = 10 * random.normal(size=8)
    pulled_down = (side == "lower") == higher_is_better
    feature = 40 + (1 if pulled_down else -1) * values + 5 * random.normal(size=8)

    def solved(bound):
        limit = fd.KLBall(0.2) & write(feature, side, bound)
        return fd.worst_case(values, limit, higher_is_better=higher_is_better, method=method)

    below, at, above = (solved(feature.mean() + step) for step in (-0.01, 0, 0.01))
    assert abs(at.shadow_price) > 0.1
    assert at.shadow_price.item() == pytest.approx(float(above.value - below.value) / 0.02, abs=1e-4)


@pytest.mark.parametrize(("write", "method"), WAYS)
def test_a_slack_constraint_changes_nothing_and_has_no_price(write, method):
    result = fd.worst_case(FIVE, fd.KLBall(0.1) & write(PAIR, "upper", 0.6), method=method)
    assert result.value == pytest.approx(1.374458879379677, abs=1e-7)
    assert result.shadow_price == 0


def test_the_dual_equals_the_plain_program():
    random = np.random.default_rng(1)
    for _ in range(20):
        values, feature, nominal = *random.normal(size=(2, 7)), random.dirichlet(np.full(7, 3.0))
        lower, radius = feature @ nominal + random.uniform(-0.1, 0.1), random.uniform(0.1, 0.5)
        limit = fd.KLBall(radius) & fd.Moment(lambda _, f=feature: f, lower=lower, upper=lower + 0.05)
        result = fd.worst_case(values, limit, nominal=nominal)
        value, _, price = moment_set.solve(values, nominal, radius, feature, lower, lower + 0.05)
        assert (result.value, result.method) == (pytest.approx(value, abs=1e-6), "dual")
        assert result.shadow_price.item() == pytest.approx(price, abs=1e-3)


@pytest.mark.parametrize("radius", [1e-3, 0.3, 50])
def test_many_collinear_moments_need_no_primal(monkeypatch, radius):
    random = np.random.default_rng(2)
    town, age = np.arange(60) % 3, random.uniform(20, 80, 60)
    limit = (
        fd.KLBall(radius)
        & fd.Moment(lambda _: age, upper=age.mean())
        & fd.Moment(lambda _: age**2, lower=(age**2).mean())
    )
    for level in range(3):
        limit &= fd.Moment(lambda _, level=level: town == level, equals=1 / 3)
    values = random.normal(size=60) - age / 20
    assert fd.certify(values, limit).certified
    monkeypatch.setattr(cp, "Problem", None)
    names = fd.worst_case(values, limit).constraint.values.tolist()
    assert names == ["moment", "moment (2)", "moment (3)", "moment (4)", "moment (5)"]


def with_extra_variable(p, support):
    excess = cp.Variable(len(support), nonneg=True)
    return [p - support.nominal <= excess, cp.sum(excess) <= 0.1]


def semidefinite(p, support):
    mean = support.value @ p
    return [cp.bmat([[1, mean - 2], [mean - 2, 0.25]]) >> 0]


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (with_extra_variable, 1.6),
        (semidefinite, 1.5),
        (lambda p, s: [cp.sum(cp.rel_entr(p, s.nominal)) <= 0.1], 1.374458879),
        (lambda p, s: [cp.sum_squares(p - s.nominal) <= 0.02], 2 - np.sqrt(0.2)),
        (lambda p, _: [cp.PowCone3D(p[4], cp.Constant(1.0), cp.Constant(0.5), 1 / 3)], 0.5),
        (lambda p, s: [1e9 * s.value @ p >= 1.2e9], 1.2),
        (lambda p, s: [(s.value + 2**31) @ p >= 1.25 + 2**31], 1.25),
        (lambda p, _: [cp.NonNeg(p[4] - 0.5)], 2),
        (lambda p, _: p[0] == 0, 1),
        (lambda p, _: [], 0),
    ],
)
def test_every_kind_of_cone_is_certified(build, value):
    proof = fd.certify(FIVE, fd.Constraints(build))
    assert proof.certified
    assert [proof.dual_value, proof.primal_value] == pytest.approx([value, value], abs=1e-6)
    assert "dual_probability" not in proof


def test_each_cell_gets_its_own_constraints_even_with_a_shared_variable():
    values = xr.DataArray([[0.0, 1], [0, 1], [0, 1]], {"cap": [0.2, 0.5, 0.9]}, ("cap", "outcome"))
    shared = cp.Variable()
    for build in (lambda p, s: [p[0] <= s["cap"][0]], lambda p, s: [p[0] == shared, shared <= s["cap"][0]]):
        result = fd.worst_case(values, fd.Constraints(build))
        assert result.value.values == pytest.approx([0.8, 0.5, 0.1], abs=1e-7)
        assert result.shadow_price.isel(constraint=-1).values == pytest.approx([-1, -1, -1], abs=1e-6)


@pytest.mark.parametrize("write", [as_moment, as_constraint])
def test_an_empty_set_names_its_cell(write):
    nominal = xr.DataArray(
        [[5, 1, 1, 5, 1], [1, 5, 5, 1, 5]], {"site": ["east", "west"]}, ("site", "outcome")
    )
    with pytest.raises(
        fd.EmptySetError, match=r"for site='west' lies in KLBall\(0.1\) & (Moment|Constraints)"
    ):
        fd.worst_case(FIVE, fd.KLBall(0.1) & write(PAIR, "lower", 0.7), nominal=nominal)


@pytest.mark.parametrize(
    ("limit", "error", "words"),
    [
        (
            fd.Constraints(lambda p, _: {"spread": cp.norm(p) >= 0.5}),
            ValueError,
            "'spread', which is not convex",
        ),
        (fd.Constraints(lambda p, _: [p[0] <= cp.Variable(boolean=True)]), ValueError, "not convex"),
        (fd.Constraints(lambda _, s: [s.nominal[0] <= 1]), TypeError, r"bool.* as in \[support\['age'\] @ p"),
        (fd.Constraints(lambda _, s: True), TypeError, "returned a bool"),
        (fd.Constraints(lambda *_: None), TypeError, "must return a list or a dict"),
        (
            fd.Constraints(lambda p, s: [s["agee"] @ p <= 1]),
            ValueError,
            r"Did you mean 'age'.*support\['name'\]",
        ),
        (fd.Moment("sex", upper=0.5), TypeError, r"lambda s: s\['sex'\] == 'f'"),
        (fd.Moment(lambda _: True, upper=0.5), ValueError, "one number for each of the 2 atoms"),
        (fd.GroupShift("town"), ValueError, "column 'town'"),
    ],
)
def test_bad_callbacks_are_refused_before_any_solve(monkeypatch, limit, error, words):
    monkeypatch.setattr(cp.Problem, "get_problem_data", None)
    values = xr.DataArray(
        [0.0, 1], dims="person", coords={"age": ("person", [30, 40]), "sex": ("person", ["f", "m"])}
    )
    with pytest.raises(error, match=words):
        fd.worst_case(values, limit)
