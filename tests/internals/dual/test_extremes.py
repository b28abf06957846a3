"""Every scalar dual on tiny masses and in awkward units, against decimal and rational arithmetic."""

from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import fdro_cvx as fd
from fdro_cvx._core.arrays import Batch
from fdro_cvx._dual import blocks, transport
from fdro_cvx._dual.kl import in_memory, logarithms, passes, solve_kl

fractions = np.vectorize(lambda number: Fraction(float(number)), otypes=[object])
RARE = [
    ([0, 1, 2], [1e-44, 1, 1e-42], 0.1),
    ([0, 1, 2], [1e-320, 1e308, 1], 0.1),
    ([0, 1, 2], [1e-320, 1e308, 1e308], 1000),
    ([0, 1, 2], [1e308, 1e-320, 1e-320], 1e-300),
    ([0, 1, 2], [1e-320, 1e-30, 1], 100),
    ([0, 1, 2], [5e-324, 1, 1e-200], 1e-100),
    ([0, 1e-200, 1e100], [1e-44, 1, 1e-44], 1e-30),
]


@pytest.fixture(scope="module")
def solved(extreme_problem, exact):
    random = np.random.default_rng(0)
    problems = [(np.array(values, float), np.array(mass), radius) for values, mass, radius in RARE]
    problems += [extreme_problem(random) for _ in range(121)]
    return [(problem, exact(*problem)) for problem in problems]


def near(expected, values, mass, share=1e-11):
    held = values[mass > 0]
    return pytest.approx(expected, abs=share * np.ptp(held) + 1e-15 * np.abs(held).max())


def assert_kl_matches(solved, value, nominal_value, multiplier):
    for cell, ((values, mass, _), exact) in enumerate(solved):
        assert value[cell] == near(exact.value, values, mass)
        assert nominal_value[cell] == near(exact.nominal_value, values, mass)
        assert multiplier[cell] == pytest.approx(exact.multiplier, rel=1e-6, abs=1e-300)


def end_to_end(problems):
    values, masses, radius = zip(*problems, strict=True)
    batch = Batch.of_sizes(np.concatenate(values), np.concatenate(masses), [len(each) for each in values])
    return batch, np.array(radius)


def test_one_likely_value_between_two_rare_ones():
    found = fd.worst_case([0, 1, 2], fd.KLBall(0.1), nominal=[1e-44, 1, 1e-42])
    assert found.value.item() == pytest.approx(0.9989301839, abs=1e-10)


@pytest.mark.parametrize("in_blocks", [False, True])
def test_kl_of_one_cell(solved, in_blocks, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(in_memory, "_MANY_ATOMS", 1)
        monkeypatch.setattr(blocks, "_BLOCK", 2)
    results = [fd.worst_case(values, fd.KLBall(radius), nominal=mass) for (values, mass, radius), _ in solved]
    names = "value", "nominal_value", "multiplier"
    assert_kl_matches(solved, *([result[name].item() for result in results] for name in names))
    for result, (_, exact) in zip(results, solved, strict=True):
        assert result.divergence.item() == pytest.approx(exact.divergence, rel=1e-9, abs=1e-28)
        np.testing.assert_allclose(result.probability, exact.probability, rtol=1e-7, atol=1e-100)


def test_kl_in_lanes(solved, monkeypatch):
    monkeypatch.setattr(in_memory, "_MANY_CELLS", 1)
    found = solve_kl(*end_to_end(problem for problem, _ in solved), distribution=False)
    assert_kl_matches(solved, found.value, found.nominal_value, found.multiplier)


def test_kl_in_pieces(solved):
    whole, radius = end_to_end(problem for problem, _ in solved)
    pieces = [Batch(whole.values, whole.mass * (whole.position % 2 == odd), whole.offsets) for odd in (0, 1)]

    def run(kernel, tables, merge):
        return merge.reduce([kernel(piece, *tables) for piece in pieces])

    found = passes.solve_kl_by_passes(run, radius)
    assert_kl_matches(solved, found.value, found.nominal_value, found.multiplier)


def test_cells_that_share_a_row_of_extreme_masses(exact):
    values, mass = np.array([[0.0, 1, 2], [2, 1, 0], [1, 0, 2]]), np.array([1e-320, 1e308, 1e-100])
    found = fd.worst_case(values, fd.KLBall(0.1), nominal=mass).value.values
    assert found == pytest.approx([exact(row, mass, 0.1).value for row in values], abs=1e-12)


def test_masses_that_no_scale_can_hold_are_refused():
    with pytest.raises(ValueError, match="sums to more than a float can hold"):
        fd.worst_case([0, 1, 2], fd.KLBall(0.1), nominal=[5e-324, 1e308, 1e308])


def test_ordinary_cells_need_no_logarithms(hard_problem, monkeypatch):
    random = np.random.default_rng(1)
    monkeypatch.delattr(in_memory, "solve_in_logarithms")
    found = solve_kl(*end_to_end(hard_problem(random) for _ in range(2000)))
    assert np.isfinite(found.value).all()


def test_a_search_that_does_not_converge_raises(monkeypatch):
    monkeypatch.setattr(logarithms, "_log_phi", lambda r: np.where(r > 1, np.inf, -np.inf))
    with pytest.raises(FloatingPointError, match="KL dual did not converge"):
        fd.worst_case([0, 1, 2], fd.KLBall(0.1), nominal=[1e-320, 1e308, 1])
    monkeypatch.setattr(transport, "_MOST_STEPS", 1)
    with pytest.raises(FloatingPointError, match="transport dual did not converge"):
        fd.worst_case([0, 1, 2], fd.WassersteinBall(0.1, cost=1 - np.eye(3)))


def exact_chi_square(values, mass, radius):
    """The largest of the dual η − √((1 + δ) E (η − v)₊²) over its kinks and stationary points, and p there."""
    with localcontext(prec=1500):
        v, nominal = (np.array([Decimal(each) for each in array[mass > 0]]) for array in (values, mass))
        nominal, scale = nominal / nominal.sum(), 1 + Decimal(radius)
        points = list(v)
        for top in v:
            weight = nominal * (v <= top)
            mean = weight @ v / weight.sum()
            if (room := scale * weight.sum() - 1) > 0:
                points.append(mean + (weight @ (v - mean) ** 2 / weight.sum() / room).sqrt())
        roots = [(scale * (nominal @ np.maximum(eta - v, Decimal(0)) ** 2)).sqrt() for eta in points]
        value, root = max((eta - root, root) for eta, root in zip(points, roots, strict=True))
        return float(value), float(root / (2 * scale))


def test_chi_square(solved):
    for (values, mass, radius), _ in solved:
        found = fd.worst_case(values, fd.ChiSquareBall(radius), nominal=mass)
        if radius == np.inf:
            assert found.value.item() == values[mass > 0].min()
        elif radius > 0:
            value, multiplier = exact_chi_square(values, mass, radius)
            assert found.value.item() == near(value, values, mass, 1e-13)
            floor = 1e-160 * np.ptp(values) / np.sqrt(radius) + 1e-300
            assert found.multiplier.item() == pytest.approx(multiplier, rel=1e-9, abs=floor)


def exact_transport(values, mass, cost, radius):
    """The largest of the dual Σ p0 minⱼ (vⱼ + α cᵢⱼ) − α δ over all its kinks."""
    v, nominal, c = fractions(values), fractions(mass), fractions(cost)
    kinks = {(v[k] - v[j]) / (row[j] - row[k]) for row in c for j, k in np.argwhere(row[:, None] > row)}
    duals = [
        nominal @ (v + price * c).min(axis=1) / nominal.sum() - price * Fraction(radius)
        for price in {0, *kinks}
        if price >= 0
    ]
    return float(max(duals))


def test_transport_and_total_variation(solved):
    random = np.random.default_rng(2)
    for (values, mass, radius), _ in solved[:60]:
        radius, moves = min(radius, 1e300), 1 - np.eye(len(values))
        cost = moves * random.choice([0, 1, 1, 2.5, 1e-12, 1e12, 1e300], moves.shape)
        for ball, matrix in [
            (fd.WassersteinBall(radius, cost=cost), cost),
            (fd.WassersteinBall(radius), abs(fractions(values)[:, None] - fractions(values))),
            (fd.TotalVariationBall(radius), moves),
        ]:
            expected = exact_transport(values, mass, matrix, radius)
            found = fd.worst_case(values, ball, nominal=mass).value.item()
            assert found == near(expected, values, np.ones(len(values)), 1e-13)


def test_ratio_bounds(solved):
    for (values, mass, _), _ in solved:
        order = np.argsort(values)
        nominal, v = fractions(mass[order]) / fractions(mass).sum(), fractions(values[order])
        for lower, upper in [(0, 3), (0.5, 1e40), (0, 1e308), (0.25, np.inf)]:
            room = (Fraction(upper) - Fraction(lower) if upper < np.inf else 10**700) * nominal
            filled = np.minimum(np.cumsum([0, *room]), 1 - Fraction(lower))
            p = Fraction(lower) * nominal + [after - before for before, after in pairwise(filled)]
            found = fd.worst_case(values, fd.RatioBound(lower=lower, upper=upper), nominal=mass).value.item()
            assert found == near(float(p @ v), values, mass, 1e-14)


@pytest.mark.parametrize(
    ("ball", "expected"),
    [
        (fd.KLBall(np.log(2) + 0.1), 0.2802053738388),
        (fd.ChiSquareBall(1.5), 0.25),
        (fd.TotalVariationBall(0.6), 0.15),
        (fd.WassersteinBall(0.6, cost=1 - np.eye(3)), 0.15),
    ],
)
def test_a_huge_value_that_loses_its_mass_costs_no_digits(ball, expected):
    assert fd.worst_case([0, 1, 1e150], ball, nominal=[1, 1, 2]).value.item() == pytest.approx(expected)
