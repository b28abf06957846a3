"""A certificate's verdict and values do not depend on units, offsets or harmless bounds."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import binom

import fdro_cvx as fd
from benchmarks.certificates.known_answers import FAMILIES, known_problem, outcome

FIVE = np.arange(5.0)
UNITS = [1e-14, 1e14]


def written(build):
    return fd.Constraints(lambda p, support: build(p, support))


def assert_certified_at(truth, values, allowed, proved=True, **options):
    near = pytest.approx(truth, abs=2e-6 * np.ptp(values))
    proof = fd.certify(values, allowed, **options)
    assert (proof.certified, proof.proved) == (True, proved)
    assert proof.violation <= 1e-9
    assert (proof.dual_value, proof.primal_value) == (near, near)
    assert fd.worst_case(values, allowed, **options).value == near
    return proof


@pytest.mark.parametrize("family", FAMILIES)
def test_known_answers_in_random_units(family):
    found = [outcome(known_problem(family, seed)) for seed in range(6)]
    assert [(each.wrong, each.certified) for each in found] == [(False, True)] * 6


def test_a_kl_ball_by_hand_on_a_binomial_holds_its_own_limit():
    counts = np.arange(51.0)
    nominal = binom.pmf(counts, 50, 0.1)
    ball = written(lambda p, s: [cp.sum(cp.rel_entr(p, s.nominal)) <= 0.1])
    p = assert_certified_at(-41.42524871, -(counts**2), ball, nominal=nominal).primal_probability.values
    assert p[p > 0] @ np.log(p / nominal, where=p > 0, out=np.zeros(51))[p > 0] <= 0.1 + 1e-10


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("build", "truth"),
    [
        (lambda p, u: cp.sqrt(u * (p[4] + 0.1)) >= np.sqrt(0.6 * u), 2),
        (lambda p, u: cp.inv_pos(u * (p[4] + 0.1)) <= 1 / (0.6 * u), 2),
        (lambda p, u: cp.geo_mean(u * p[3:]) >= 0.2 * u, 0.4 * np.sqrt(12)),
        (lambda p, u: cp.power(u * p[0], 3) <= (0.5 * u) ** 3, 0.5),
        (lambda p, u: cp.exp(40 * p[0] + np.log(u)) <= u * np.exp(20), 0.5),
        (lambda p, u: cp.norm1(cp.cumsum(u * (p - 0.2))) <= 0.5 * u, 1.5),
        (lambda p, u: cp.quad_form(p[0] * np.array([u, 1]), np.diag([u**-2, 3])) <= 1, 0.5),
        (lambda p, u: u * FIVE @ p >= 4 * u, 4),
    ],
    ids=["root", "reciprocal", "mean", "cube", "exp", "running sum", "quadratic form", "no interior"],
)
def test_every_kind_of_function_in_other_units(build, truth, unit):
    assert_certified_at(truth, FIVE, written(lambda p, _: [build(p, unit)]))


def test_the_mean_of_a_date_is_told_from_its_offset():
    seconds = 1.7e9 + FIVE

    def through_a_variable(p, _):
        mean = cp.Variable()
        return [mean == seconds @ p, mean >= 1.7e9 + 1.25]

    def through_counts(p, _):
        counts = cp.Variable(5)
        return [counts == 1000 * p, seconds @ counts / 1000 >= 1.7e9 + 1.25]

    assert_certified_at(1.25, FIVE, written(through_a_variable))
    assert_certified_at(1.25, FIVE, fd.Moment(lambda _: seconds, lower=1.7e9 + 1.25))
    with warnings.catch_warnings(action="ignore", category=fd.AccuracyWarning):
        result = fd.worst_case(FIVE, written(through_counts))
    assert "warnings" in result.attrs or result.value == pytest.approx(1.25, abs=1e-5)


@pytest.mark.parametrize("bound", [1e20, 1e300, np.inf])
def test_a_huge_bound_is_no_bound(bound):
    def slack(p, s):
        sides = cp.norm(p), cp.sum_squares(p), cp.sum(cp.rel_entr(p, s.nominal)), FIVE @ p
        return [p <= np.array([0.5, bound, bound, bound, bound]), *(side <= bound for side in sides)]

    assert_certified_at(0.5, FIVE, written(slack))
    balls = (
        fd.KLBall(bound) & fd.ChiSquareBall(bound) & fd.TotalVariationBall(bound) & fd.WassersteinBall(bound)
    )
    assert_certified_at(
        0.5, FIVE, balls & fd.RatioBound(upper=2.5) & fd.Moment("value", lower=-bound, upper=bound)
    )


@pytest.mark.parametrize("limit", [np.inf, 1e15])
def test_a_variable_with_no_useful_bounds_leaves_the_bound_unproved(limit):
    def two_largest(p, _):
        level = cp.Variable()
        return [2 * level + cp.sum(cp.pos(p - level)) <= 0.5, cp.abs(level) <= limit]

    assert_certified_at(1.5, FIVE, written(two_largest), proved=False)


def test_sets_with_no_interior():
    assert_certified_at(2, FIVE, written(lambda p, s: [cp.sum_squares(p - s.nominal) <= 0]))
    no_variance = fd.Moment(lambda _: FIVE, equals=2) & fd.Moment(lambda _: FIVE**2, upper=4)
    assert_certified_at(0, -np.abs(FIVE - 2), fd.KLBall(5) & no_variance)
    with pytest.warns(fd.AccuracyWarning):
        assert_certified_at(2, FIVE, fd.KLBall(0) & fd.Moment(lambda _: np.full(5, 0.1 + 0.2), equals=0.3))


@pytest.mark.parametrize("unit", UNITS)
def test_an_empty_set_is_found_in_any_units(unit):
    with pytest.raises(fd.EmptySetError, match="Loosen"):
        fd.worst_case(FIVE, written(lambda p, _: [unit * FIVE @ p >= 4.001 * unit]))
    with pytest.raises(fd.EmptySetError, match="Loosen"):
        fd.worst_case(FIVE, written(lambda p, _: [unit * p[0] <= -np.inf]))
    first = 1.0 * (FIVE == 0)
    # The least divergence that gives one of five atoms the mass ½ is ½ log(25 / 16).
    for belief in (
        written(lambda p, _: [unit * p[0] >= unit / 2]),
        fd.Moment(lambda _: unit * first, lower=unit / 2),
    ):
        with pytest.raises(fd.EmptySetError, match=r"at least 0\.2232 \(0\.22314"):
            fd.worst_case(FIVE, fd.KLBall(0.1) & belief)


@pytest.mark.parametrize("unit", UNITS)
def test_shadow_prices_follow_the_units(unit):
    def beliefs(p, s):
        counts = cp.Variable(5)
        return {
            "counts": counts == unit * p,
            "cap": counts[0] <= 0.25 * unit,
            "loose": counts[1] <= 0.9 * unit,
        }

    assert (unit * fd.worst_case(FIVE, written(beliefs)).shadow_price).values == pytest.approx(
        [-1, 0], abs=1e-6
    )
    # The worst mean is 2 − √(10 r) under Σ (p − p0)² ≤ r.
    squares = written(lambda p, s: [cp.sum_squares(unit * (p - s.nominal)) <= 0.02 * unit**2])
    assert unit**2 * fd.worst_case(FIVE, squares).shadow_price == pytest.approx(-5 / np.sqrt(0.2), rel=1e-4)


@pytest.mark.parametrize("huge", [1e7, 1e12])
def test_one_huge_value_does_not_drown_the_answer(huge):
    for allowed, truth in [
        (written(lambda p, _: [p <= 0.4]), 1.8),
        (fd.TotalVariationBall(0.3) & fd.RatioBound(upper=2), 1.7),
    ]:
        proof = fd.certify([1, 2, 3, huge], allowed)
        found = [proof.dual_value, proof.primal_value, fd.worst_case([1, 2, 3, huge], allowed).value]
        assert found == pytest.approx([truth] * 3, rel=1e-4)


def test_an_answer_that_stays_drowned_shows_both_ends():
    with pytest.warns(fd.AccuracyWarning, match=r"lie between \S+ and \S+, because the range .*1e\+40"):
        proof = fd.certify([1, 2, 3, 1e40], fd.TotalVariationBall(0.3) & fd.RatioBound(upper=2))
    assert proof.dual_value <= 1.7 <= proof.primal_value


@pytest.mark.parametrize("unit", UNITS)
def test_a_tables_constraints_in_other_units(bernoulli_table, unit):
    table = bernoulli_table([[0.2, 0.6], [0.2, 0.4]], [1, 1], site=["east", "west"])
    still = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}

    def through_counts(policy, _):
        counts = cp.Variable(2)
        return [counts == unit * policy[:, 1], cp.sum_squares(counts) <= 0.5 * unit**2]

    fit = fd.learn_policy(table, fd.Table(), constraints=[through_counts], **still)
    best = 0.2 + np.sqrt(0.5) * np.hypot(0.2, 0.1)
    assert fit.value == pytest.approx(best, abs=1e-6)
    assert best - 1e-9 <= fit.value + fit.optimality_gap <= best + 1e-6
    assert (fit.policy[:, 1] ** 2).sum() <= 0.5 + 1e-9
    with pytest.raises(ValueError, match="No table meets"):
        fd.learn_policy(
            table, fd.Table(), constraints=[lambda policy, _: unit * policy >= 0.501 * unit], **still
        )


@pytest.mark.parametrize("bound", [1e-4, 3e-6])
def test_a_bound_on_a_rare_event_has_its_price(bound):
    rare = fd.Moment(lambda s: s.value > 100, upper=bound)
    assert fd.worst_case([0, 10, 1e4], rare, higher_is_better=False).shadow_price == pytest.approx(
        9990, rel=1e-3
    )
    assert fd.worst_case([0, 1, 2], written(lambda p, _: [p[0] <= bound])).shadow_price == pytest.approx(
        -1, rel=1e-3
    )


def test_a_renyi_ball_is_proved_through_its_circle_of_cones():
    counts = np.arange(41.0)
    nominal = binom.pmf(counts, 40, 0.3)
    # Under Σ p³ / p0² ≤ limit, the worst case is in proportion to p0 √(level − value).
    worst = nominal * np.sqrt(np.maximum(18 - counts, 0))
    worst /= worst.sum()
    limit = np.linalg.norm(worst / nominal ** (2 / 3), 3)
    ball = written(lambda p, s: [cp.pnorm(cp.multiply(s.nominal ** (-2 / 3), p), 3) <= limit])
    assert_certified_at(worst @ counts, counts, ball, nominal=nominal)


def test_an_exponent_that_cvxpy_rounds_gives_a_warning():
    weights = np.random.default_rng(0).dirichlet(np.ones(5))
    with pytest.warns(fd.AccuracyWarning, match="rounds the exponents"):
        fd.worst_case(FIVE, written(lambda p, _: [cp.geo_mean(p, weights) >= 0.1]))


def test_a_transport_plan_at_a_vertex_is_repaired():
    random = np.random.default_rng(5)
    values, nominal = random.integers(0, 10, (8, 6)) * 1.0, random.multinomial(8, np.ones(6) / 6, 8)

    def squared(s):
        return (s.value[:, None] - s.value) ** 2

    def by_hand(p, s):
        plan = cp.Variable((6, 6), nonneg=True)
        return [
            cp.sum(plan, axis=1) == s.nominal,
            cp.sum(plan, axis=0) == p,
            cp.sum(cp.multiply(squared(s), plan)) <= 1,
        ]

    proof = fd.certify(values, written(by_hand), nominal=nominal)
    assert (proof.certified & (proof.violation < 1e-12)).all()
    built_in = fd.worst_case(values, fd.WassersteinBall(1, cost=squared), nominal=nominal)
    np.testing.assert_allclose(proof.dual_value, built_in.value, atol=1e-6)
