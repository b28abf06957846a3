"""The KL dual with moments, on wide features and tiny masses. Weak duality in decimals is the reference."""

from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext

import numpy as np
import pytest

from fdro_cvx._core.arrays import Batch
from fdro_cvx._dual.moments import solve_kl_moments

WIDE = np.array([0, 0.5, 1, 1.5, 2, 3, 5, 10, *np.geomspace(20, 1e5, 8)])
decimals = np.vectorize(lambda number: Decimal(float(number)), otypes=[object])


def solve(values, mass, radius, features, bounds):
    batch = Batch.dense(np.array(values, dtype=float), np.array(mass, dtype=float))
    return solve_kl_moments(
        batch, np.array([radius], float), np.array(features, float), np.array(bounds, float)
    )


def errors(values, mass, radius, features, bounds, solution, prices):
    """The breach of the bounds and of the ball, and the distance from the value to its two proofs, all relative."""
    with localcontext(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN):
        held = np.asarray(mass) > 0
        p, nominal, v = (decimals(each)[held] for each in (solution.probability, mass, values))
        p, nominal = p / p.sum(), nominal / nominal.sum()
        breach, relaxed = 0, v
        for feature, (lower, upper), price in zip(
            features, decimals(bounds), decimals(prices[:, 0]), strict=True
        ):
            f = decimals(feature)[held]
            offset = min(max(0, f.min()), f.max())
            for miss, bound in ((lower - p @ f, lower), (p @ f - upper, upper)):
                if (miss := miss - abs(bound) * Decimal("1e-15") if bound.is_finite() else 0) > 0:
                    breach = max(breach, miss / (p @ abs(f - offset) + abs(bound - offset)))
            if price:
                relaxed = relaxed - price * (f - (lower if price > 0 else upper))
        alpha, bound = Decimal(solution.multiplier[0]), relaxed.min()
        if alpha:
            weights = np.exp(np.maximum((bound - relaxed) / alpha, Decimal(-10_000)))
            bound -= alpha * ((nominal @ weights).ln() + Decimal(radius))
        divergence = sum(share * (share / base).ln() for share, base in zip(p, nominal, strict=True) if share)
        gap = max(abs(Decimal(solution.value[0]) - proof) for proof in (p @ v, bound))
        return float(breach), float(divergence) / radius - 1, float(gap) / (np.ptp(values) or 1)


def solve_and_prove(*problem):
    solution, prices = solve(*problem)
    assert not np.isnan(solution.value[0])
    assert max(errors(*problem, solution, prices)) < 1e-8
    return solution.value[0], solution.multiplier[0], prices[:, 0]


@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
@pytest.mark.parametrize("radius", [10, np.inf])
def test_cantellis_bound(unit, radius):
    bounds = [[unit, unit], [-np.inf, 2 * unit]]
    value, multiplier, _ = solve_and_prove(
        -1.0 * (WIDE >= 3), np.ones(16), radius, [WIDE * unit, WIDE**2 * unit], bounds
    )
    assert (value, multiplier) == (pytest.approx(-0.2, abs=1e-10), 0)


@pytest.mark.parametrize("widest", [1e3, 1e12, 1e30])
def test_markovs_bound(widest):
    x = np.array([0, 1, 2, 3, *np.geomspace(4, widest, 12)])
    value, _, prices = solve_and_prove(-1.0 * (x >= 3), np.ones(16), 10, [x**4], [[-np.inf, 3]])
    assert (value, prices[0]) == pytest.approx((-3 / 81, -1 / 81), rel=1e-9)


@pytest.mark.parametrize("offset", [2000, 2**31, -(2**40)])
def test_an_offset_of_a_feature_changes_nothing(offset):
    values, x = [3, 1, 4, 1, 5], np.arange(5.0)
    plain, moved = (solve_and_prove(values, np.ones(5), 0.2, [x + c], [[2.5 + c] * 2]) for c in (0, offset))
    assert np.hstack(moved) == pytest.approx(np.hstack(plain), rel=1e-9)


@pytest.mark.parametrize("huge", [1e20, 1e308, np.inf])
def test_a_huge_bound_is_no_bound(huge):
    values, x = [3, 1, 4, 1, 5], np.arange(5.0)
    alone = solve_and_prove(values, np.ones(5), 0.2, [x], [[2.5, 4]])
    both = solve_and_prove(values, np.ones(5), 0.2, [x, x * 1e-9], [[2.5, huge], [-huge, huge]])
    assert np.hstack(both) == pytest.approx([*np.hstack(alone), 0], rel=1e-9)


def test_a_bound_at_the_end_of_the_range_empties_the_other_atoms():
    problem = [0, 1, 2, 3], np.ones(4), 5, [[1e-9, 1e9, 0, 0]], [[0, 0]]
    assert solve_and_prove(*problem)[0] == pytest.approx(2)
    assert solve(*problem)[0].probability[:2].tolist() == [0, 0]


def test_the_radius_that_the_bounds_need():
    half = [[0, 1]], [[0.5, np.inf]]
    needed = solve([0, 1], [1e300, 1e-300], 1, *half)[0]
    assert np.isnan(needed.value[0])
    assert needed.divergence[0] == pytest.approx(300 * np.log(10) - np.log(2))
    assert solve_and_prove([0, 1], [1e300, 1e-300], 700, *half)[0] == pytest.approx(0.5)
    assert solve(WIDE, np.ones(16), 9, [WIDE, WIDE**2], [[1, 1], [0, 0.99]])[0].divergence[0] == np.inf


def feasible_problem(random):
    """Bounds and a radius that some distribution meets, with features and masses of any width."""
    size = random.choice([3, 5, 12, 30])
    x = [random.normal(size=size), 10 ** random.uniform(-1, 5, size)][random.integers(2)]
    mass = 10 ** random.uniform(random.choice([-1, -1, -12, -60, -300]), 0, size)
    pool = [
        x,
        x**2,
        x**4,
        1.0 * (x > np.median(x)),
        2000 + random.integers(0, 9, size),
        random.normal(size=size),
    ]
    features = np.array(pool)[random.permutation(6)[: random.integers(1, 4)]]
    features *= 10.0 ** random.choice([0, 0, -100, 100], (len(features), 1))
    inside = mass / mass.sum() if random.random() < 0.5 else random.dirichlet(np.ones(size)) / (1 + x**4)
    inside /= inside.sum()
    sides = np.array([[0, 0], [-np.inf, 0], [0, np.inf], [-0.01, 0.01]])[
        random.integers(4, size=len(features))
    ]
    means = (features @ inside)[:, None]
    radius = inside @ np.log(inside / mass * mass.sum()) + 10 ** random.uniform(-5, 2)
    values = [random.normal(size=size), -1.0 * (x > np.median(x)), x][random.integers(3)]
    return values * 10.0 ** random.choice([0, -100, 100]), mass, radius, features, means + sides * abs(means)


def test_an_answer_is_proved_or_nan_and_is_seldom_nan():
    random, unsolved = np.random.default_rng(0), 0
    for _ in range(300):
        problem = feasible_problem(random)
        solution, prices = solve(*problem)
        if np.isnan(solution.value[0]):
            assert np.isnan(solution.divergence[0])
            unsolved += 1
        else:
            assert max(errors(*problem, solution, prices)) < 1e-8
    assert unsolved <= 9
