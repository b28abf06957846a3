"""How a log holds its rows, contexts and cells."""

import datetime
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits


def frame(**changes):
    columns = {"area": ["b", "a", "b", "a"], "arm": ["x", "y", "y", "x"], "r": [1.0, 2.0, 3.0, 4.0]}
    return pd.DataFrame(columns | changes, index=[10, 11, 12, 13])


def log_of(data, **roles):
    return fd.BanditLog(data, **{"context": ["area"], "action": "arm", "reward": "r"} | roles)


def long_frame(column, name="x"):
    return pd.DataFrame({name: column, "arm": np.arange(len(column)) % 2, "r": 1.0})


def test_rows_point_at_their_contexts_and_actions():
    log = log_of(frame(), action_cost={"y": 0.5})
    assert len(log) == 4
    assert log._data.contexts.columns["area"].tolist() == ["a", "b"]
    assert log._data.rows.context.tolist() == [1, 0, 1, 0]
    assert log._data.actions[log._data.rows.action].tolist() == ["x", "y", "y", "x"]
    assert log._data.cost.tolist() == [0, 0.5]
    assert log._data.notes == ()


def test_dropped_and_massless_rows_leave_no_levels_behind():
    data = frame(area=["a", "b", "c", "a"], arm=[1, 2, None, 3], r=[1, None, 3, 4], n=[2, 0, 1, 5])
    log = log_of(data.assign(site=list("pqrs")), count="n", cluster="site", drop_missing=True)
    assert log._data.contexts.columns["area"].tolist() == ["a"]
    assert log._data.actions.tolist() == [1, 3]
    assert log._data.cells.size.tolist() == [[2, 5]]
    assert log._data.rows.cluster.tolist() == [0, 1]
    assert log._data.column("site").tolist() == ["p", "s"]
    assert list(log._data.notes) == [
        "Left out 1 row whose count is zero.",
        "Dropped 1 row with no action in column 'arm'; the first is row 12.",
    ]
    assert all(note in repr(log) for note in log._data.notes)


def test_missing_contexts_are_kept_and_counted():
    data = frame(area=["a", None, "", "a"], age=[1, 2, 2, np.nan], n=[1, 10, 100, 1000])
    log = log_of(data, context=["area", "age"], count="n")
    assert log._data.contexts.size == 3
    assert "'area' is missing in 110 rows" in log._data.notes[0]
    assert "'age' is missing in 1,000 rows" in log._data.notes[1]


@pytest.mark.parametrize(("first", "dtype"), [(2**53, "Int64"), (2**53, object), (2**70, object)])
def test_clusters_with_long_ids_and_gaps_stay_apart(first, dtype):
    homes = pd.array([first, first + 1, None, first], dtype=dtype)
    assert log_of(frame(home=homes), cluster="home", drop_missing=True)._data.rows.cluster.tolist() == [
        0,
        1,
        0,
    ]


def test_no_context_is_one_context():
    assert log_of(frame(), context=[])._data.cells.size.tolist() == [[2, 2]]


def test_names_may_be_numbers_and_the_index_may_repeat():
    data = frame().set_axis([0, 1, 2], axis=1).set_axis([7] * 4)
    assert fd.BanditLog(data, context=[0], action=1, reward=2)._data.cells.size.tolist() == [[1, 1], [1, 1]]


def test_the_log_and_the_frame_do_not_change_each_other(monkeypatch):
    monkeypatch.setattr("fdro_cvx._data.rows._MOST_WIDE_ROWS", 0)
    data = frame(arm=pd.Categorical(list("xyyx")), area=[0, 1, 2, 3], site=[5, 6, 7, 8])
    before = data.copy()
    log = log_of(data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[10, "arm"], data.loc[10, "r"], data.loc[10, "site"], data.loc[10, "area"] = "y", 9, 9, 9
    assert [log._data.column(name)[0] for name in ("arm", "r", "site", "area")] == ["x", 1, 5, 0]


def test_a_part_of_a_log_renumbers_contexts_and_keeps_actions():
    log = log_of(frame(), action_cost={"x": 2})
    assert log._data.cells.size.sum() == 4
    part = pickle.loads(pickle.dumps(log._data.subset(log._data.rows.take(np.array([2])))))
    assert part.contexts.columns["area"].tolist() == ["b"]
    assert part.cells.size.tolist() == [[0, 1]]
    assert part.cost.tolist() == [2, 0]
    assert log._data.cells.size.sum() == 4
    with pytest.raises(ValueError, match="no rows"):
        log._data.subset(log._data.rows.take(slice(0)))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_give_the_same_log(convert):
    data = frame(
        arm=pd.Categorical(list("yxxy"), categories=["y", "x"]),
        n=pd.array([1, None, 2, 2], dtype="Int64"),
        flag=pd.array([True, None, False, True], dtype="boolean"),
        day=[datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
    )
    names = ["area", "n", "flag", "day"]
    log, expected = log_of(convert(data), context=names), log_of(data, context=names)
    pd.testing.assert_frame_equal(log._data.contexts.frame(), expected._data.contexts.frame())
    assert log._data.contexts.numeric == {"n", "day"}
    assert log._data.column("arm").tolist() == list("yxxy")


def test_measurements_are_not_taken_for_ids():
    assert log_of(long_frame(np.linspace(0, 1, 200)), context=["x"])._data.notes == ()
    assert log_of(long_frame(np.arange(200) ** 2, "paid"), context=["paid"])._data.contexts.size == 200
    assert "If it is one" in log_of(long_frame(np.arange(200)), context=["x"])._data.notes[0]


def test_one_word_does_not_turn_numbers_into_labels():
    ages = [str(age) for age in range(20, 70)] * 4
    with pytest.raises(ValueError, match=r"seems to hold numbers, but row 200 holds 'refused'"):
        log_of(long_frame([*ages, "refused"]), context=["x"])
    assert "numbers as text" in log_of(long_frame(ages), context=["x"])._data.notes[0]
    assert log_of(long_frame(["1", "2", "3+"] * 4), context=["x"])._data.contexts.size == 3


def test_limits_refuse_and_say_what_to_do(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 7)
    with pytest.raises(ValueError, match=r"8 pairs of context and action.*'area' has 4 distinct"):
        log_of(frame(area=[1, 2, 3, 4]))
    monkeypatch.setattr(limits, "ROWS", 3)
    with pytest.raises(ValueError, match=r"4 rows, and the limit is 3.*count"):
        log_of(frame())


@pytest.mark.parametrize("name", ["higher_is_better", "context", "reward", "_data", "anything"])
def test_a_log_cannot_be_changed(name):
    log = log_of(frame())
    with pytest.raises(AttributeError, match="cannot be changed"):
        setattr(log, name, False)
    with pytest.raises(AttributeError, match="cannot be changed"):
        delattr(log, name)
    assert log.higher_is_better


def test_a_log_holds_no_fitted_model_and_is_freed_with_its_models():
    log = fd.datasets.Simulation().log(300)
    shift = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
    fd.fit_rewards(log, "empirical")
    size = len(pickle.dumps(log))
    found = fd.evaluate_policy(log, "logging", **shift, reward_model="fitted")
    assert len(pickle.dumps(log)) < size + 1000
    copy = pickle.loads(pickle.dumps(log))
    assert fd.evaluate_policy(copy, "logging", **shift, reward_model="fitted").identical(found)
    data = weakref.ref(log._data)
    del log
    gc.collect()
    assert data() is None
