"""The lane kernel by itself: the edges of its vectors, and its accuracy against decimal arithmetic."""

import numpy as np
import pytest

from fdro_cvx._core.arrays import Batch
from fdro_cvx._dual.blocks import contiguous_input
from fdro_cvx._dual.kl import solve_kl
from fdro_cvx._dual.kl.lanes import solve_small_cells
from fdro_cvx._dual.kl.search import WorstCase


def in_lanes(batch, radius):
    out = WorstCase(*np.full((4, len(batch)), np.nan))
    arrays = map(contiguous_input, (batch.values, batch.mass, batch.offsets, radius))
    solve_small_cells(*arrays, 0, len(batch), out)
    return out


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("most", [2, 3, 4, 5, 17, 63, 64])
def test_a_cell_sees_no_atom_of_its_neighbours(most, is_shared):
    random = np.random.default_rng(most)
    sizes = random.integers(2, most + 1, 500)
    # Neighbours differ so much in scale that one stray atom would show.
    scale = 1e30 ** random.integers(-2, 3, len(sizes))
    values = random.random(sizes.sum()) * np.repeat(scale, sizes)
    batch = Batch.of_sizes(values, 0.1 + random.random(most if is_shared else len(values)), sizes)
    radius = random.uniform(0.001, 0.05, len(sizes))
    found, general = in_lanes(batch, radius), solve_kl(batch, radius)
    is_solved = ~np.isnan(found.value)
    assert is_solved.mean() > 0.9
    np.testing.assert_allclose(found.value[is_solved], general.value[is_solved], rtol=1e-11)
    np.testing.assert_allclose(found.multiplier[is_solved], general.multiplier[is_solved], rtol=1e-7)


def test_sums_from_the_series_are_as_good_as_a_new_pass(exact):
    random = np.random.default_rng(0)
    values = random.normal(size=(64, 8)) ** random.integers(1, 4, (64, 1))
    mass = random.dirichlet(np.ones(8), 64)
    radius = np.repeat([1e-4, 0.03, 0.3, 0.3], 16)
    found = in_lanes(Batch.dense(values, mass), radius).value
    cells = np.flatnonzero(~np.isnan(found))
    assert len(cells) > 40
    for cell in cells:
        miss = found[cell] - exact(values[cell], mass[cell], radius[cell]).value
        assert abs(miss) <= 1e-13 * np.ptp(values[cell])
