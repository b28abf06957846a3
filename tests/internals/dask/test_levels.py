"""Any column's levels, and random folds, on every kind of partitioned log."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits

pytestmark = pytest.mark.usefixtures("small_limits", "small_runs")

ROLES = {"action": "offer", "reward": "spend"}


def as_frame(piece):
    rows = piece.rows
    columns = {name: column[rows.context] for name, column in piece.contexts.columns.items()}
    columns |= {"action": rows.action, "reward": rows.reward, "fold": rows.fold, "mass": rows.mass}
    return pd.DataFrame(columns)


def masses(store, **options):
    frame = store.pieces(**options).reduce(as_frame, pd.concat)
    return frame.astype({"fold": int, "action": int}).groupby(list(frame.columns[:-1])).mass.sum()


def clusters(store):
    def count(piece):
        return np.array([piece.rows.units, len(set(zip(piece.rows.cluster, piece.rows.fold, strict=True)))])

    return store.pieces(whole_clusters=True).reduce(count, sum).tolist()


@pytest.fixture
def frame(sales):
    random = np.random.default_rng(3)
    frame = sales(1200).assign(site=random.choice(["b", "a", "c", None], 1200), home=np.arange(1200) % 90)
    frame.loc[:20, ["spend", "site"]] = np.nan, "only in dropped rows"
    return frame


@pytest.mark.parametrize(
    ("context", "digits", "options"),
    [(["area"], -1, {}), (["area"], 9, {"count": "n"}), (["area", "age"], 9, {"cluster": "home"})],
)
def test_each_row_gets_the_level_that_it_has_in_memory(frame, cut, tmp_path, context, digits, options):
    frame = frame.round({"spend": digits, "age": 6})
    options = ROLES | options | {"context": context, "drop_missing": True}
    for first in (0, 700):
        frame[first : first + 700].to_csv(tmp_path / f"{first}.csv", index=False)
    whole = fd.BanditLog(frame, **options)._data
    for log, by in [
        (fd.BanditLog(cut(frame, 0, 10, 500), **options), "area"),
        (fd.read_log(tmp_path, **options), "site"),
    ]:
        found, expected = log._data.by(by), whole.by(by)
        assert found.labels.tolist() == expected.labels.tolist()
        pd.testing.assert_series_equal(
            masses(found.log.store, whole_clusters=True), masses(expected.log.store), check_index_type=False
        )
    if "cluster" in options:
        assert clusters(found.log.store) == clusters(expected.log.store)
    with pytest.raises(ValueError, match="There is no column 'shop'"):
        log._data.by("shop")
    with pytest.raises(ValueError, match="too many levels of 'w'"):
        log._data.by("w")


@pytest.mark.parametrize("context", [["area"], ["age"]])
def test_the_sample_keeps_a_small_site_and_weighs_it_as_the_log_does(sales, cut, monkeypatch, context):
    monkeypatch.setattr(limits, "SAMPLED_ROWS", 300)
    frame = sales(3000).assign(site=np.arange(3000) % 150 == 0)
    rows = fd.BanditLog(cut(frame, 900), context=context, **ROLES)._data.by("site").log.store.sample.rows
    assert len(rows) < 600
    assert rows.fold.sum() == 20
    assert np.average(rows.fold, weights=rows.mass) == pytest.approx(1 / 150, rel=0.2)


@pytest.mark.parametrize("options", [{}, {"count": "n"}, {"cluster": "home"}, {"cluster": "person"}])
def test_folds_ignore_the_partitions_and_keep_clusters_whole(sales, cut, options):
    frame = sales(1500).assign(home=np.arange(1500) % 6, person=np.arange(1500) % 700)
    stores = [
        fd.BanditLog(cut(frame, *ends), context=["area"], **ROLES, **options)._data.store
        for ends in ([0, 400, 401], [900])
    ]
    first, second = (masses(store.in_folds(3, 0)) for store in stores)
    pd.testing.assert_series_equal(first, second)
    assert not first.equals(masses(stores[1].in_folds(3, 1)))
    assert first.sum() == stores[0].total_count
    np.testing.assert_allclose(first.groupby("fold").sum() / first.sum(), 1 / 3, atol=0.06)
    if "cluster" in options:
        assert clusters(stores[1].in_folds(3, 0)) == [frame[options["cluster"]].nunique()] * 2
