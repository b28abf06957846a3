import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import kl_div

import fdro_cvx as fd
from fdro_cvx._dual import blocks
from fdro_cvx._dual.elementary import exp_and_expm1, log1p
from fdro_cvx._dual.kl import in_memory
from models import scalar_dual


def value(values, nominal, radius, **more):
    return fd.worst_case(values, fd.KLBall(radius), nominal=nominal, **more).value.values


def test_reference_cases(cases):
    for case in cases("kl_ball"):
        found = value(case["values"], case["nominal"], case["radius"])
        assert abs(found - case["value"]) <= 1e-10 * np.ptp(case["values"]), case["name"]


def test_the_exponential_is_accurate_to_rounding():
    points = np.concatenate(
        [np.linspace(-700, 700, 2001), np.geomspace(1e-30, 1, 200), -np.geomspace(1e-30, 1, 200)]
    )
    found = np.array([exp_and_expm1(point) for point in points])
    np.testing.assert_allclose(found, np.column_stack([np.exp(points), np.expm1(points)]), rtol=1e-15)


def test_the_distribution_lies_in_the_ball_and_attains_the_value(hard_problem):
    random = np.random.default_rng(0)
    for _ in range(1000):
        values, nominal, radius = hard_problem(random)
        result = fd.worst_case(values, fd.KLBall(radius), nominal=nominal)
        p = result.probability.values
        assert p.min() >= 0
        assert p.sum() == pytest.approx(1, abs=1e-13)
        assert kl_div(p, nominal).sum() <= radius * (1 + 1e-9) + 1e-14
        assert abs(p @ (values - values.min()) - (result.value.item() - values.min())) <= 1e-10 * np.ptp(
            values
        )


def test_the_value_falls_with_the_radius_and_follows_the_values(hard_problem):
    random = np.random.default_rng(1)
    for _ in range(300):
        values, nominal, radius = hard_problem(random)
        span, order = np.ptp(values), random.permutation(len(values))
        base, moved, scaled, shuffled = value(
            np.array([values, values + 5 * span, values * 37.0, values[order]]),
            np.array([nominal, nominal, nominal, nominal[order]]),
            radius,
        )
        assert np.diff(value(values, nominal, list(np.geomspace(1e-12, 40, 25)))).max() <= 1e-12 * span
        near = {"abs": 1e-10 * span, "rel": 1e-15}
        assert moved == pytest.approx(base + 5 * span, **near)
        assert scaled / 37 == pytest.approx(base, **near)
        assert shuffled == pytest.approx(base, **near)
        assert -value(-values, nominal, radius, higher_is_better=False) == pytest.approx(base, **near)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.lists(st.tuples(st.floats(-1e100, 1e100), st.floats(1e-100, 1e100)), min_size=1, max_size=6),
    st.floats(0, 1e3),
)
def test_any_input_gives_a_value_between_the_least_and_the_mean(atoms, radius):
    values, mass = np.array(atoms).T
    rounding = 1e-12 * np.abs(values).max() + 1e-300
    assert values.min() <= value(values, mass, radius) <= values @ (mass / mass.sum()) + rounding


def test_the_multiplier_is_the_slope_in_the_radius():
    random = np.random.default_rng(2)
    values, nominal = random.normal(size=12), random.dirichlet(np.ones(12))
    result = fd.worst_case(values, fd.KLBall([0, 0.2 - 1e-5, 0.2, 0.2 + 1e-5, 50]), nominal=nominal)
    assert result.multiplier[2] == pytest.approx(float(result.value[1] - result.value[3]) / 2e-5, rel=1e-7)
    assert result.multiplier[2] == pytest.approx(scalar_dual.solve(values, nominal, 0.2)[1], rel=1e-5)
    assert result.multiplier.values[[0, -1]].tolist() == [np.inf, 0]
    assert result.divergence.values[[0, 2, -1]] == pytest.approx([0, 0.2, -np.log(nominal[values.argmin()])])


def test_a_tiny_radius_costs_the_root_of_twice_radius_times_variance():
    for radius in (1e-14, 1e-20, 1e-40):
        result = fd.worst_case([-1, 1], fd.KLBall(radius))
        assert result.multiplier == pytest.approx(1 / np.sqrt(2 * radius), rel=1e-9)
        assert result.value == pytest.approx(-np.sqrt(2 * radius), rel=1e-9)


def large_batch(_=None):
    return value(np.random.default_rng(3).random((20_000, 17)), None, 0.3)


def test_a_batch_on_many_threads_equals_its_cells():
    values = np.random.default_rng(3).random((20_000, 17))
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(large_batch, range(4))
    assert all(np.array_equal(first, other) for other in others)
    for cell in (0, 9_999, 10_000, 19_999):
        assert first[cell] == pytest.approx(
            scalar_dual.solve(values[cell], np.full(17, 1 / 17), 0.3)[0], abs=1e-9
        )


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_the_kernel_works_after_a_fork():
    expected = large_batch()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not np.array_equal(large_batch(), expected))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_logarithm_is_accurate_to_rounding():
    points = np.concatenate([np.linspace(-0.25, 9, 1001), np.geomspace(1e-30, 1e300, 1000)])
    np.testing.assert_allclose([log1p(point) for point in points], np.log1p(points), rtol=1e-15)


@pytest.fixture
def solved_in_lanes(monkeypatch):
    """How many cells each call of the lane kernel solves, before the general kernel takes the rest."""
    counts = []

    def counting(*arguments, solve=in_memory.solve_small_cells):
        solve(*arguments)
        *_, first, last, out = arguments
        counts.append(np.isfinite(out.value[first:last]).sum())

    monkeypatch.setattr(in_memory, "solve_small_cells", counting)
    return counts


def test_the_lane_kernel_solves_nearly_all_ordinary_cells(solved_in_lanes):
    values = np.random.default_rng(3).random((20_000, 17))
    value(values, None, 0.3, distribution=False)
    assert sum(solved_in_lanes) > 0.95 * len(values)


def test_many_small_cells_at_once_equal_the_general_kernel(hard_problem, cases, solved_in_lanes):
    random = np.random.default_rng(4)
    problems = [(case["values"], case["nominal"], case["radius"]) for case in cases("kl_ball")]
    problems += [problem for _ in range(14_000) if len((problem := hard_problem(random))[0]) <= 30]
    values, nominal = np.full((len(problems), 30), np.nan), np.zeros((len(problems), 30))
    for cell, (own_values, own_nominal, _) in enumerate(problems):
        values[cell, : len(own_values)], nominal[cell, : len(own_values)] = own_values, own_nominal
    span = np.nanmax(values, axis=1) - np.nanmin(values, axis=1)
    for radius in (xr.DataArray([radius for *_, radius in problems]), 0.05, 0.7):
        solved_in_lanes.clear()
        lanes, general = (
            fd.worst_case(values, fd.KLBall(radius), nominal=nominal, distribution=d) for d in (False, True)
        )
        assert sum(solved_in_lanes) > len(problems) / 5
        assert (abs(lanes.value - general.value) <= 1e-11 * span).all()
        assert (abs(lanes.nominal_value - general.nominal_value) <= 1e-14 * span).all()
        np.testing.assert_allclose(lanes.multiplier, general.multiplier, rtol=1e-5)
        np.testing.assert_allclose(lanes.divergence, general.divergence)


@pytest.mark.parametrize("uniform", [False, True])
def test_one_large_cell_on_all_cores_equals_the_general_kernel(uniform):
    random = np.random.default_rng(5)
    values, nominal = random.lognormal(size=600_000), random.random(600_000) * (np.arange(600_000) > 350_000)
    given = {"uncertainty_set": fd.KLBall([0, 1e-14, 0.1, 5, 50]), "nominal": None if uniform else nominal}
    shared, general = fd.worst_case(values, **given), fd.worst_case([values, values], **given).isel(dim_0=0)
    xr.testing.assert_allclose(shared, general, rtol=1e-9, atol=1e-30)


def test_hard_cells_in_blocks_equal_the_general_kernel(hard_problem, cases, monkeypatch):
    random = np.random.default_rng(6)
    problems = [(case["values"], case["nominal"], case["radius"]) for case in cases("kl_ball")]
    problems += [([3, 3, 3], [1, 2, 3], radius) for radius in (0, 0.1, np.inf)]
    problems += [hard_problem(random) for _ in range(300)]

    def solved():
        return [fd.worst_case(values, fd.KLBall(radius), nominal=mass) for values, mass, radius in problems]

    general = solved()
    monkeypatch.setattr(in_memory, "_MANY_ATOMS", 1)
    monkeypatch.setattr(blocks, "_BLOCK", 7)
    for (values, *_), own, other in zip(problems, solved(), general, strict=True):
        assert abs(own.value.item() - other.value.item()) <= 1e-11 * np.ptp(values)
        np.testing.assert_allclose(own.probability.values, other.probability.values, atol=1e-9)


@pytest.mark.parametrize("odd", [np.nan, -np.nan, np.inf, -np.inf, -1e201])
def test_one_odd_entry_among_a_million_is_found(odd):
    array = np.ones(1_000_003)
    array[-2] = odd
    with pytest.raises(ValueError, match=r"values must be finite.*outcome=1000001"):
        fd.worst_case(array, fd.KLBall(0.1))
    with pytest.raises(ValueError, match=r"nominal must be finite.*outcome=1000001"):
        fd.worst_case(np.ones(len(array)), fd.KLBall(0.1), nominal=array)


def test_the_kernel_works_where_no_folder_is_writable(tmp_path):
    shutil.copytree(
        Path(fd.__file__).parent, tmp_path / "fdro_cvx", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the place of each cache folder stops even the superuser.
    for package in list(tmp_path.glob("fdro_cvx/_dual/**/__init__.py")):
        (blocked := package.with_name("__pycache__")).touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], str(blocked))
    code = "import fdro_cvx as fd; print(fd.worst_case(range(5), fd.KLBall(0.1)).value.item(), fd.__file__)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | homes, text=True
    )
    assert float(printed.split()[0]) == pytest.approx(1.374458879379677)
    assert str(tmp_path) in printed
    assert not list(tmp_path.rglob("*.nbi"))
