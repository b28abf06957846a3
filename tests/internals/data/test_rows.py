"""Weighted rows: merging, effective sizes and folds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fdro_cvx._core.arrays import totals
from fdro_cvx._data.rows import Rows, in_folds


def random_frame(size=500):
    random = np.random.default_rng(0)
    levels = {"context": 4, "action": 2, "cluster": 3, "reward": 3, "weight": 2, "count": 4}
    frame = pd.DataFrame({name: random.integers(top, size=size) for name, top in levels.items()})
    return frame.assign(reward=frame.reward / 2, weight=frame.weight + 0.5, count=frame["count"] + 1.0)


def rows_of(frame):
    return Rows(**{name: column.to_numpy() for name, column in frame.items()})


@pytest.mark.parametrize("order", ["random", "sorted", "merged"])
def test_merged_rows_are_those_that_pandas_groups(order):
    frame = random_frame()
    keys = list(frame.columns[:-1])
    expected = frame.groupby(keys, as_index=False)["count"].sum()
    given = {"random": frame, "sorted": frame.sort_values(keys), "merged": expected}[order]
    merged = rows_of(given).merged()
    for name, column in expected.items():
        np.testing.assert_array_equal(getattr(merged, name), column)


def test_effective_sizes_count_copies_apart_and_a_cluster_once():
    zeros = np.zeros(3, dtype=int)
    rows = Rows(zeros, zeros, np.zeros(3), count=np.array([2.0, 1, 1]), weight=np.array([1.0, 1, 3]))
    clustered = replace(rows, cluster=np.array([0, 0, 1]))
    assert rows.effective_units(rows.mass) == clustered.effective_rows() == pytest.approx(36 / 12)
    assert clustered.effective_units(rows.mass) == pytest.approx(36 / 18)
    assert clustered.effective_units_by(np.array([0, 1, 1]), 3) == pytest.approx([1, 16 / 10, 0])
    assert rows.effective_rows(np.zeros(3)) == 0


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("scale", [1, 0.7])
def test_folds_lose_no_copy(stratified, scale):
    frame = random_frame().drop(columns="cluster")
    rows = rows_of(frame.assign(count=scale * frame["count"]))
    folded = in_folds(rows, 4, np.random.default_rng(0), stratified=stratified)
    assert set(folded.fold) == {0, 1, 2, 3}
    np.testing.assert_allclose(replace(folded, fold=None).merged().count, rows.merged().count)


def test_stratified_folds_share_each_small_pair_evenly():
    rows = rows_of(random_frame(100).drop(columns="cluster"))
    folded = in_folds(rows, 4, np.random.default_rng(0), stratified=True)
    sizes = pd.crosstab(folded.pair(2), folded.fold, folded.count, aggfunc="sum").to_numpy()
    assert np.ptp(sizes, axis=1).max() == 1


def test_totals_of_long_narrow_codes():
    codes = np.tile(np.array([0, 2, 2], dtype=np.int8), 50_000)
    assert totals(codes, size=4).tolist() == [50_000, 0, 100_000, 0]
    assert totals(codes, np.tile([1.0, 2, 3], 50_000)).tolist() == [50_000, 0, 250_000]
