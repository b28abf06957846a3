"""Cressie-Read balls, against high precision, the balls that they include, and the primal."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import fdro_cvx as fd
from benchmarks.certificates.cressie_read import exact_worst_mean, hard_cases

FIVE = np.arange(5.0)


def cells(count, atoms=6):
    """Values with ties, and masses with zeros, with radii from tiny to past saturation."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count, atoms)).round(1)
    nominal = random.dirichlet(np.ones(atoms), count) * (random.random((count, atoms)) < 0.9)
    nominal[:, 0] += 0.01
    return values, nominal, xr.DataArray(10 ** random.uniform(-13, 2, count))


@pytest.mark.parametrize(("first", "power"), list(enumerate([-2, 0, 0.5, 1 + 1e-9, 1.5, 10])))
def test_hard_cases_match_high_precision(first, power):
    # The benchmark tries every case at every power.
    for values, nominal, radius in list(hard_cases(power))[first % 3 :: 3]:
        found = fd.worst_case(values, fd.CressieReadBall(radius, power=power), nominal=nominal, method="dual")
        exact = exact_worst_mean(values, nominal, radius, power)
        assert abs(found.value.item() - exact) <= 1e-9 * np.ptp(values)


@pytest.mark.parametrize(
    ("power", "same"), [(1, fd.KLBall), (1 - 1e-13, fd.KLBall), (2, lambda r: fd.ChiSquareBall(2 * r))]
)
def test_the_powers_1_and_2_are_kl_and_chi_square(power, same):
    values, nominal, radius = cells(3000)
    found = fd.worst_case(values, fd.CressieReadBall(radius, power=power), nominal=nominal)
    known = fd.worst_case(values, same(radius), nominal=nominal)
    for name in ("value", "nominal_value", "probability"):
        np.testing.assert_allclose(found[name], known[name], rtol=0, atol=1e-9)
    np.testing.assert_allclose(found.multiplier, power * known.multiplier, rtol=1e-5)
    np.testing.assert_allclose(power * found.divergence, known.divergence, rtol=1e-9)


@pytest.mark.parametrize("power", [-3, 0, 0.3, 1.5, np.pi, 12])
def test_the_distribution_is_on_the_edge_and_the_multiplier_is_the_slope(power):
    values, nominal, _ = cells(200)
    ball = fd.CressieReadBall([0.05 - 1e-7, 0.05, 0.05 + 1e-7], power=power)
    found = fd.worst_case(values, ball, nominal=nominal)
    p, q = found.probability.values[1], found.nominal_probability.values
    ratio = np.divide(p, q, out=np.ones(p.shape), where=q > 0)
    terms = (ratio**power - 1) / (power * (power - 1)) if power else -np.log(ratio)
    np.testing.assert_allclose((q * terms).sum(axis=1), found.divergence[1], atol=1e-9)
    np.testing.assert_allclose((p * values).sum(axis=1), found.value[1], atol=1e-12)
    np.testing.assert_allclose((found.value[0] - found.value[2]) / 2e-7, found.multiplier[1], rtol=1e-3)
    assert not p[q == 0].any()
    brief = fd.worst_case(values, ball, nominal=nominal, distribution=False)
    np.testing.assert_allclose(brief.value, found.value, rtol=0, atol=2e-10)
    np.testing.assert_allclose(brief.multiplier, found.multiplier, rtol=1e-7)


@pytest.mark.parametrize("power", [-1.3, 0, 1e-12, 1 / np.e, 1 - 1e-9, 1.001, np.pi])
def test_exact_cones_certify_the_dual_from_no_shift_to_any(power):
    ball = fd.CressieReadBall([0, 0.1, 2, np.inf], power=power)
    proof = fd.certify(FIVE, ball, nominal=[0, 1, 2, 3, 4])
    assert proof.certified.all()
    assert proof.dual_value.values[[0, -1]] == pytest.approx([3, 1])
    plain = fd.primal_problem(FIVE, fd.CressieReadBall(0.1, power=power), nominal=[0, 1, 2, 3, 4])
    assert plain.solve("CLARABEL") == pytest.approx(proof.dual_value[1].item(), abs=1e-4)


@pytest.fixture
def log(trial):
    return fd.BanditLog(trial, context=["sex", "age"], action="sent", reward="voted")


def test_both_layers_learn_certify_and_plot(log):
    shift = {"context_set": fd.CressieReadBall(0.1, power=0), "reward_set": fd.CressieReadBall(0.01, power=3)}
    table, tree = (fd.learn_policy(log, kind, **shift) for kind in (fd.Table(["age"]), fd.Tree(max_depth=1)))
    assert tree.value == pytest.approx(table.value.item(), abs=1e-6)
    proof = fd.certify_policy(log, table, **shift)
    assert (proof.certified, proof.dual_pairs) == (True, 18)
    ax = fd.plots.dual_curve(table)
    plt.close(ax.figure)
    bounds = ax.lines[0].get_ydata()
    assert (bounds.argmax(), bounds.max()) == (50, pytest.approx(table.value.item(), abs=1e-9))


@pytest.mark.parametrize(
    ("power", "same"), [(1 + 1e-9, fd.KLBall), (2, lambda radius: fd.ChiSquareBall(2 * radius))]
)
def test_intervals_match_those_of_the_same_ball(power, same, log):
    found, known = (
        fd.evaluate_policy(log, "mail", context_set=ball(0.1), reward_set=ball(0.01), confidence=0.9)
        for ball in (lambda radius: fd.CressieReadBall(radius, power=power), same)
    )
    assert [found.lower, found.upper] == pytest.approx([known.lower.item(), known.upper.item()], abs=1e-7)


def test_below_the_power_1_only_a_context_set_gets_an_interval(log):
    reverse = fd.CressieReadBall(0.01, power=0)
    found = fd.evaluate_policy(log, "mail", context_set=reverse, reward_set=fd.KLBall(0), confidence=0.9)
    assert found.lower < found.value < found.upper
    with pytest.warns(fd.AccuracyWarning, match="worst possible reward, however rare"):
        found = fd.evaluate_policy(log, "mail", context_set=reverse, reward_set=reverse, confidence=0.9)
    assert np.isnan(found.lower)


@pytest.mark.parametrize(("power", "error"), [("2", TypeError), (np.nan, ValueError), (1e7, ValueError)])
def test_a_bad_power_is_refused(power, error):
    with pytest.raises(error, match="power must"):
        fd.CressieReadBall(0.1, power=power)
