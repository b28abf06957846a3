"""A user's subclass of Ball, against closed forms and the built-in balls that it can restate."""

import copy
import dataclasses
import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd

THREE = [0.0, 1.0, 2.0]


class Euclid(fd.Ball):
    def distance(self, p, support):
        return cp.norm(p - support.nominal)


class Variation(fd.Ball):
    def distance(self, p, support):
        return cp.norm1(p - support.nominal) / 2


def ball_of(distance, radius=0.1):
    return type("Mine", (fd.Ball,), {"distance": lambda _, p, support: distance(p, support.nominal)})(radius)


class Scaled:
    def distance(self, p, support):
        return self.scale * cp.norm(p - support.nominal)


class CallsSuper(Scaled, fd.Ball):
    def __init__(self, radius, scale):
        super().__init__(radius)
        self.scale = scale


class SetsRadius(Scaled, fd.Ball):
    def __init__(self, radius, scale):
        self.radius = radius
        self.scale = scale


@dataclasses.dataclass
class Mutable(Scaled, fd.Ball):
    scale: float


@dataclasses.dataclass(frozen=True)
class Frozen(Scaled, fd.Ball):
    radius: float = 1.0
    scale: float = 1.0

    def __post_init__(self):
        assert self.scale > 0


def test_a_sweep_gives_the_closed_form_with_its_multiplier_and_divergence():
    result = fd.worst_case(THREE, Euclid([0, 0.1, 9, np.inf]))
    assert result.value.values == pytest.approx([1, 1 - 0.1 * np.sqrt(2), 0, 0], abs=1e-6)
    assert result.multiplier.values == pytest.approx([np.inf, np.sqrt(2), 0, 0], abs=1e-4)
    assert result.divergence.values == pytest.approx([0, 0.1, np.sqrt(2 / 3), np.sqrt(2 / 3)], abs=1e-6)
    assert "shadow_price" not in result
    assert fd.primal_problem(THREE, Euclid(0.1)).solve() == pytest.approx(result.value[1].item(), abs=1e-6)


@pytest.mark.parametrize("kind", [CallsSuper, SetsRadius, Mutable, Frozen])
def test_each_way_to_write_a_subclass_takes_every_kind_of_radius(kind):
    ball = kind([0.2, 0.4], 2.0)
    assert repr(ball) == f"{kind.__name__}([0.2, 0.4], scale=2.0)"
    assert ball == pickle.loads(pickle.dumps(ball)) == copy.deepcopy(ball) != kind([0.2, 0.4], 3.0)
    assert len({ball, kind([0.2, 0.4], 2.0)}) == 1
    expected = pytest.approx(1 - np.sqrt(2) * np.array([0.1, 0.2]), abs=1e-6)
    assert fd.worst_case(THREE, ball).value.values == expected
    values = xr.DataArray([THREE, THREE], {"site": ["a", "b"]}, ["site", "outcome"])
    by_site = kind(xr.DataArray([0.4, 0.2], {"site": ["b", "a"]}), 2.0)
    assert fd.worst_case(values, by_site).value.values == expected
    with pytest.raises(ValueError, match="at least 0"):
        fd.worst_case(THREE, kind(-1, 2.0))


def test_many_cells_match_the_built_in_ball_with_about_one_call_each():
    random = np.random.default_rng(0)
    values = random.normal(size=(30, 5))
    nominal = random.dirichlet(np.ones(5), 30) * (np.arange(5) > 0)
    calls = []
    own = ball_of(lambda p, q: calls.append(1) or cp.norm1(p - q) / 2)
    found, known = (fd.worst_case(values, b, nominal=nominal) for b in (own, fd.TotalVariationBall(0.1)))
    xr.testing.assert_allclose(found[["value", "multiplier"]], known[["value", "multiplier"]], atol=1e-5)
    assert len(calls) < 40


def test_the_radius_0_allows_exactly_what_the_distance_does():
    assert fd.worst_case(THREE, ball_of(lambda p, q: cp.sum_squares(p - q), 0)).value == pytest.approx(
        1, abs=1e-12
    )
    only_first = ball_of(lambda p, q: cp.abs(p[0] - q[0]), 0)
    assert fd.worst_case(THREE, only_first).value == pytest.approx(2 / 3, abs=1e-6)


def test_intersections_are_certified_and_an_empty_one_names_the_radius_needed():
    capped = fd.Moment(lambda s: s.value == 0, upper=0.4)
    proof = fd.certify(THREE, Variation(0.2) & capped)
    assert proof.certified & proof.proved
    assert [proof.dual_value, proof.multiplier, proof.shadow_price.item()] == pytest.approx(
        [1 - 0.2 - 1 / 15, 1, -1], abs=1e-5
    )
    assert "multiplier" not in fd.worst_case(THREE, Variation(0.2) & fd.KLBall(1))
    with pytest.raises(fd.EmptySetError, match=r"at least 0\.1667"):
        fd.worst_case(THREE, Variation(0.1) & fd.Moment(lambda s: s.value == 0, lower=0.5))


@pytest.mark.parametrize(
    "policy_class", [fd.Table(["age"]), fd.Tree(max_depth=1), fd.Softmax(["age"], restarts=1)], ids=repr
)
def test_learning_matches_the_built_in_ball(policy_class, trial):
    log = fd.BanditLog(trial, context=["age"], action="sent", reward="voted")
    own, known = (
        fd.learn_policy(log, policy_class, context_set=ball(0.1), reward_set=ball(0.02))
        for ball in (Variation, fd.TotalVariationBall)
    )
    assert own.value == pytest.approx(known.value.item(), abs=1e-4)
    xr.testing.assert_allclose(own.reward_multiplier, known.reward_multiplier, atol=1e-4)


def test_a_saved_fit_needs_no_class_to_act_plot_and_report(trial, tmp_path):
    log = fd.BanditLog(trial, context=["age"], action="sent", reward="voted")
    # The class has the name of a built-in ball, and cannot be imported.
    kind = type("KLBall", (Variation,), {})
    fit = fd.learn_policy(log, fd.Table(["age"]), context_set=kind([0.05, 0.1]), reward_set=kind(0.02))
    fd.save(fit, tmp_path / "fit.nc")
    loaded = fd.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, fit)
    one = loaded.sel(context_radius=0.1)
    assert fd.action_probabilities(one, trial[trial.age == 20][:1]).sel(action="mail") == pytest.approx(1)
    assert fd.certify_policy(log, one, context_set=kind(0.1), reward_set=kind(0.02)).certified
    plt.close(fd.plots.value_by_radius(loaded).figure)
    with pytest.raises(ValueError, match="does not hold the distance"):
        fd.plots.dual_curve(one)
    fd.write_report(loaded, tmp_path / "page.html")
    assert "by a distance that the analyst wrote" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("distance", "error", "words"),
    [
        (lambda p, q: 0.0, TypeError, "CVXPY expression in p, not float"),
        (lambda p, q: cp.norm(p - q) <= 1, TypeError, "no comparison"),
        (lambda p, q: cp.abs(p - q), ValueError, r"scalar, but its shape is \(3,\)"),
        (lambda p, q: cp.sqrt(cp.sum_squares(p - q)), ValueError, "not convex"),
        (lambda p, q: cp.norm(p - cp.Variable(3)), ValueError, "no other variable"),
        (lambda p, q: cp.norm(p), ValueError, "must be 0 where p is the nominal, but is 0.707"),
        (lambda p, q: 1e-20 * cp.norm(p), ValueError, "must be 0 where"),
        (lambda p, q: cp.sum(cp.square(p - q) / q), ValueError, "no nominal mass"),
    ],
)
def test_a_bad_distance_is_refused(distance, error, words):
    with pytest.raises(error, match=f"Mine.distance .*{words}"):
        fd.worst_case(THREE, ball_of(distance), nominal=[0, 1, 1])


def test_a_bad_subclass_is_refused():
    assert isinstance(fd.KLBall(1), fd.Ball)
    for kind in (fd.Ball, type("Misspelt", (fd.Ball,), {"distanse": print})):
        with pytest.raises(TypeError, match="has no method distance"):
            kind(0.1)
    with pytest.raises(TypeError, match="would ignore"):
        type("Mine", (fd.KLBall,), {"distance": print})
    with pytest.raises(TypeError, match="has no radius"):
        fd.worst_case(THREE, type("Mine", (Euclid,), {"__init__": lambda _: None})())


def test_the_closed_form_multiplier_is_judged_right():
    """Where no atom is emptied, the multiplier of a Euclidean ball is the norm of the centred values."""
    for values in np.random.default_rng(0).normal(size=(30, 6)):
        best = np.linalg.norm(values - values.mean())
        assert fd.check_solution(values, Euclid(0.1), multiplier=best).correct
