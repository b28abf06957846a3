import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd


@pytest.mark.parametrize("masses", [{}, {"count": "n"}, {"count": "n", "weight": "w"}])
@pytest.mark.parametrize("outcomes", [1, 2, 5, 200, None])
@pytest.mark.parametrize("levels", [12, 3000])
def test_cells_agree_with_pandas(levels, outcomes, masses, monkeypatch):
    # Small blocks and narrow codes send a short log down the paths of a very long one.
    for module in ("codes", "columns", "store"):
        monkeypatch.setattr(f"fdro_cvx._data.{module}.BLOCK", 256)
    monkeypatch.setattr("fdro_cvx._data.rows._MOST_WIDE_ROWS", 0)
    random, rows = np.random.default_rng(levels), 2000
    frame = pd.DataFrame(
        {
            "x": random.integers(levels, size=rows) * 3 - 7,
            "y": random.choice(list("pqrstuvwxyz"), rows),
            "a": random.integers(3, size=rows),
            "r": np.sort(random.integers(outcomes, size=rows)) / 4 if outcomes else random.normal(size=rows),
            "n": random.integers(1, 5, rows),
            "w": random.uniform(0.1, 2, rows),
        }
    )
    log = fd.BanditLog(frame, context=["x", "y"], action="a", reward="r", **masses)
    count, weight = frame.n if "count" in masses else 1, frame.w if "weight" in masses else 1
    mass = count * weight
    terms = {"size": count, "mass": mass, "squares": mass * weight, "moment": mass * np.sin(frame.r)}
    expected = frame.assign(**terms).groupby(["x", "y", "a"])[list(terms)].sum()

    cells = log._data.cells
    context, action = np.divmod(cells.logged, 3)
    columns = log._data.contexts.columns
    assert list(zip(columns["x"][context], columns["y"][context], action, strict=True)) == list(
        expected.index
    )
    assert np.count_nonzero(cells.size) == np.count_nonzero(cells.effective_size) == len(expected)
    for table, column in [
        (cells.size[context, action], expected["size"]),
        (cells.mass[context, action], expected.mass),
        (cells.effective_size[context, action], expected.mass**2 / expected.squares),
        (cells.rewards.mean(np.sin(cells.rewards.values)), expected.moment / expected.mass),
    ]:
        np.testing.assert_allclose(table, column, rtol=1e-12, atol=1e-14)
    if outcomes in (200, None):
        assert cells.outcomes is None
    else:
        assert cells.outcomes.tolist() == sorted(set(frame.r))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_effective_size_ignores_the_scale_of_weights(scale):
    frame = pd.DataFrame({"a": "x", "r": [0, 1], "w": [scale, 3 * scale]})
    log = fd.BanditLog(frame, context=[], action="a", reward="r", weight="w")
    assert log._data.cells.effective_size.item() == pytest.approx(16 / 10)
