"""How rows, counts and clusters are dealt into folds."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._data.rows import in_folds


def make_frame(rows=900, effect=0.4, seed=0, continuous=False):
    random = np.random.default_rng(seed)
    x = random.random(rows) * 2 if continuous else random.integers(3, size=rows)
    action = random.integers(2, size=rows)
    reward = random.random(rows) < 0.2 + 0.1 * x + effect * action
    more = {"n": random.integers(1, 4, rows), "site": random.choice(list("abc"), rows)}
    return pd.DataFrame({"x": x, "a": action, "r": reward.astype(float), **more})


def make_log(frame, context=("x",), **roles):
    return fd.BanditLog(frame, context=context, action="a", reward="r", **roles)


def test_folds_keep_clusters_whole_and_share_out_counts():
    frame = make_frame().assign(home=np.arange(900) // 4, n=lambda frame: frame["n"] ** 8)
    random = np.random.default_rng(0)
    rows = in_folds(make_log(frame, count="n", cluster="home")._data.rows, 5, random, stratified=True)
    assert (pd.Series(rows.fold).groupby(rows.cluster).nunique() == 1).all()
    rows = in_folds(make_log(frame, count="n")._data.rows, 5, random, stratified=True)
    assert rows.count.sum() == frame["n"].sum()
    assert np.bincount(rows.fold, rows.count) == pytest.approx(frame["n"].sum() / 5, rel=0.01)


@pytest.mark.parametrize("rows_per_cell", [100, 400])
def test_folds_of_counted_rows_vary_as_much_as_independent_rows_do(rows_per_cell):
    # Folds that are more alike than chance makes them would leak each other's rewards.
    clicks = np.random.default_rng(0).binomial(rows_per_cell, 0.1, 4000)
    frame = pd.DataFrame({"x": np.arange(8000) // 2, "a": 0, "r": np.tile([1.0, 0.0], 4000)})
    frame["n"] = np.column_stack([clicks, rows_per_cell - clicks]).ravel()
    rows = in_folds(
        make_log(frame, count="n", categorical=["x"])._data.rows, 5, np.random.default_rng(1), stratified=True
    )
    excess = np.zeros((5, 4000))
    np.add.at(excess, (rows.fold, rows.context), rows.count * (rows.reward - 0.1))
    assert np.corrcoef(excess)[np.triu_indices(5, 1)].mean() == pytest.approx(0, abs=0.015)
