"""Columns long enough for the quick ways of parsing and numbering, which must agree with the plain ones."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._data.reading.read import read_table

ROWS = 1500
NUMBERS = [f"{number:.3f}" for number in np.linspace(1, 900, ROWS)]
MOMENTS = pd.date_range("2024-01-01", periods=ROWS, freq="61min")


def parsed(tmp_path, values):
    pd.DataFrame({"x": values, "y": 1}).to_csv(tmp_path / "log.csv", index=False)
    return read_table(tmp_path / "log.csv", columns=["x"]).x


@pytest.mark.parametrize("seed", range(4))
def test_contexts_are_in_order_when_later_columns_only_break_ties(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "group": random.choice(list("abcdefghijklmnopqrstuvwxyz"), 5000),
            "income": np.where(random.random(5000) < 0.03, np.nan, random.normal(size=5000)),
            "seen": pd.Series(random.choice(MOMENTS, 5000)).mask(random.random(5000) < 0.03),
            "size": random.integers(0, 3, 5000),
        }
    )
    frame = pd.concat([frame, frame[:200], frame[100:400].assign(size=1)], ignore_index=True)
    contexts, context = Contexts.distinct(frame)
    expected = frame.drop_duplicates().sort_values(list(frame))
    for name in frame:
        np.testing.assert_array_equal(contexts.columns[name], expected[name].to_numpy())
        np.testing.assert_array_equal(contexts.columns[name][context], frame[name].to_numpy())


@pytest.mark.parametrize(("last", "number"), [("NA", np.nan), ("1,234.5", 1234.5), (" (2.5) ", -2.5)])
def test_a_number_in_another_form_far_down_is_read(tmp_path, last, number):
    np.testing.assert_array_equal(parsed(tmp_path, [*NUMBERS, last]), [*map(float, NUMBERS), number])


@pytest.mark.parametrize("last", ["-nan", "0x10", "02134", "12345678901234567"])
def test_text_far_down_that_is_no_plain_number_keeps_the_column_text(tmp_path, last):
    assert parsed(tmp_path, [*NUMBERS, last]).tolist() == [*NUMBERS, last]


@pytest.mark.parametrize(("zone", "hours"), [("", 0), ("Z", 0), ("+02:00", 2)])
def test_many_moments_are_read_in_utc(tmp_path, zone, hours):
    found = parsed(tmp_path, [*MOMENTS.strftime(f"%Y-%m-%dT%H:%M:%S{zone}"), ""])
    assert found.tolist() == [*(MOMENTS - pd.Timedelta(hours=hours)), pd.NaT]


def test_a_faulty_moment_far_down_is_not_read_as_a_date(tmp_path):
    written = list(MOMENTS.strftime("%Y-%m-%d %H:%M"))
    with pytest.raises(ValueError, match="row 1502 holds '2024-02-30 10:00'"):
        parsed(tmp_path, [*written, "2024-02-30 10:00"])
    assert parsed(tmp_path, [*written, "2024-02-03 10"]).iloc[-1] == "2024-02-03 10"


def test_threads_give_the_same_log_and_the_same_refusal(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.choice(["a", 'b\n"c"', "d,e"], 70_000), "age": 30, "sent": "mail"})
    frame["spend"] = random.integers(0, 9, len(frame))
    frame.to_csv(tmp_path / "log.csv", index=False)
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 3)
    monkeypatch.setattr("fdro_cvx._data.reading.delimited._BLOCK_LENGTH", 50_000)
    roles = {"context": ["area", "age"], "action": "sent", "reward": "spend"}
    rows = fd.read_log(tmp_path / "log.csv", **roles)._data
    assert rows.column("area").tolist() == frame.area.tolist()
    assert rows.column("spend").tolist() == frame.spend.tolist()
    frame.assign(age="2024-02-30", spend="x").to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match="'spend' must hold numbers; row 2 holds 'x'"):
        fd.read_log(tmp_path / "log.csv", **roles)
