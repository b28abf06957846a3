"""Numbers, dates, codes, workbooks and folders in the forms in which people and their tools save them."""

import gzip
import io
import json
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fdro_cvx as fd

ROLES = {"context": ["x"], "action": "a", "reward": "r"}
STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


@pytest.fixture
def read(tmp_path):
    """A function that reads a CSV file in which the context x holds some values, each on two rows."""

    def read(values, **options):
        pd.DataFrame({"x": list(values) * 2, "a": "m", "r": 1}).to_csv(tmp_path / "log.csv", index=False)
        return fd.read_log(tmp_path / "log.csv", **ROLES, **options)

    return read


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        ("%d-%m-%Y", "D"),
        ("%d/%m/%y", "D"),
        ("%m/%d/%y %I:%M %p", "min"),
        ("%d.%m.%Y, %H:%M:%S", "s"),
        ("%Y/%m/%d %H:%M:%S.%f", "s"),
        ("%A, %B %d, %Y", "D"),
        ("%d%b%Y:%H:%M:%S", "s"),
        ("%a, %d %b %Y %H:%M:%S GMT", "s"),
    ],
)
def test_dates_that_one_format_fits_are_read(form, unit, read, contents):
    seconds = np.random.default_rng(0).integers(1.6e9, 1.7e9, 60)
    moments = pd.to_datetime(seconds, unit="s").floor(unit)
    log = read([*moments.strftime(form), "n/a"])
    assert contents(log).column("x")[:61].tolist() == [*moments, pd.NaT]


def test_a_written_time_zone_is_taken_off(read, contents):
    assert contents(read(["31/1/2024 0:30 +01:00"])).column("x")[0] == pd.Timestamp("2024-01-30 23:30")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 3 holds '01/02/2024', which can be read with the day"),
        (["24/01/05", "24/02/17"], "the year first"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4 holds '01/15/2024', which is no date"),
        (["13/01/2024", "14/01/2024", "soon"], "row 4 holds 'soon'"),
        (["13-Jan-55", "14-Jan-85"], "row 2 .* century"),
        (["13/01/2024 25:00"], "time of day"),
        (["00501", "501", "10001"], "'00501' and '501'.*--categorical x"),
        (["TRUE", "0", "1"], "'1' and 'TRUE'"),
        (["north", "north\u200b"], "differ only in"),
        (["1,200", "950"], "decimals or thousands"),
    ],
)
def test_a_column_with_two_readings_is_refused_unless_it_is_labels(values, message, read, contents):
    with pytest.raises(ValueError, match=message):
        read(values)
    assert contents(read(values, categorical=["x"])).column("x").nunique() == len(values)


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (["1,234,567", "1,200"], [1234567, 1200]),
        (["1.234.567", "1.200"], [1234567, 1200]),
        (["1'234.5", "12,34,567.5"], [1234.5, 1234567.5]),
        (["1 234", "5"], [1234, 5]),
        (["(1,234.50)", "7.25-", "\uff11\uff12"], [-1234.5, -7.25, 12]),
        (["1.234", "5"], [1.234, 5]),
        (["07", "9", "31"], [7, 9, 31]),
        (["07", *map(str, range(20, 60))], [7, *range(20, 60)]),
    ],
)
def test_numbers_with_one_reading_are_read(values, numbers, read, contents):
    assert contents(read(values)).column("x").tolist() == numbers * 2


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (["07", "31", "45"], "since row 2 holds '07'"),
        (["1", "2", "3", "unknown"], "not as numbers, since row 5 holds 'unknown'"),
        (["1", "2", "2-"], "since row 4 holds '2-'"),
        (["(0,5)", "(5,10)"], ""),
        (["01", "06", "36"], ""),
        (["1.2.10", "1.3.11"], ""),
        (["-9007199254740993", "-9007199254740992"], ""),
    ],
)
def test_digits_that_stay_labels_are_announced(values, note, read):
    summary = repr(read(values))
    assert f"Read x as labels ({len(values)})." in summary
    assert note in summary


def test_the_summary_says_how_each_column_was_understood():
    frame = pd.DataFrame({"day": [45293, 45355], "on": pd.date_range("2024", periods=2), "a": ["01", "1"]})
    frame = frame.assign(r=1, **{f"n{number}": 0.5 for number in range(20)})
    summary = repr(fd.BanditLog(frame, context=["day", "on"], action="a", reward="r"))
    assert "Read day as numbers and on as dates." in summary
    assert "a spreadsheet's days" in summary
    assert "'01' and '1', which may be two spellings" in summary
    wide = fd.BanditLog(frame, context=list(frame.columns.drop(["a", "r"])), action="a", reward="r")
    assert "Read on as dates and the other 21 columns as numbers." in repr(wide)


@pytest.mark.parametrize(
    ("form", "first"),
    [
        *((form, 2**53) for form in ("Int64", "category", "dict", "csv", "jsonl", "parquet", "decimal")),
        ("csv", -(2**60)),
        ("dict", 2**70),
    ],
)
def test_long_integers_with_gaps_stay_apart(form, first, tmp_path, contents):
    ids = [first, first + 1, first, first + 1, None]
    columns = {"x": ids[::-1], "a": ids, "home": ids, "r": [1, 0, 0, 1, 1]}
    roles = ROLES | {"cluster": "home", "categorical": ["x"], "drop_missing": True}
    path = tmp_path / f"log.{form}"
    frame = pd.DataFrame(columns, dtype=object)
    if form == "csv":
        frame.to_csv(path, index=False)
    elif form == "jsonl":
        path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    elif form == "parquet":
        pq.write_table(pa.table(columns), path)
    elif form == "decimal":
        frame = frame.map(Decimal, na_action="ignore")
    else:
        frame = columns if form == "dict" else frame.astype("Int64").astype(form)
    log = fd.read_log(path, **roles) if path.exists() else fd.BanditLog(frame, **roles)
    assert sorted(map(int, contents(log).actions)) == [first, first + 1]
    assert contents(log).column("x").tolist() == ["(missing)", *map(str, [first + 1, first, first + 1])]
    assert contents(log).column("home").nunique() == 2


def test_floats_that_have_lost_digits_are_named():
    frame = pd.DataFrame({"x": [2.0**60, np.nan], "a": [2.0**60, 1], "home": [2.0**60, 1], "r": 1})
    assert repr(fd.BanditLog(frame, **ROLES, cluster="home")).count("lost their last digits") == 3


def test_labels_stored_as_bytes_are_text(tmp_path, contents):
    columns = {"x": ["Zürich".encode(), b"\xff\x00", b"\xff", None], "a": [b"mail"] * 4, "r": [1] * 4}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    log = contents(fd.read_log(tmp_path / "log.parquet", **ROLES))
    assert log.actions.tolist() == ["mail"]
    assert (log.column("x")[0], log.column("x").nunique()) == ("Zürich", 4)


def test_a_fit_that_spells_bytes_as_python_does_still_finds_them():
    frame = pd.DataFrame(
        {"x": ["b'u'", "b'u'", "b'v'", "b'v'"], "a": list("mnmn"), "r": [1, 0, 0, 1], "n": 50}
    )
    fit = fd.learn_policy(fd.BanditLog(frame, **ROLES, count="n"), **STILL)
    assert fd.action_probabilities(fit, {"x": [b"v", b"u"]}).idxmax("action").values.tolist() == ["n", "m"]


def workbook(path, rows, merged=(), result=None):
    """Save a sheet. openpyxl stores no formula's result, so any ``result`` is put into its XML."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            part = source.read(name).decode()
            target.writestr(
                name, part if result is None else re.sub("<v ?/>|<v></v>", f"<v>{result}</v>", part)
            )
    return path


def test_a_merged_cell_covers_its_rows(tmp_path, contents):
    rows = [
        ["Offers"],
        ["x", "a", "r"],
        [None, None, None, "note"],
        ["north", "m", 1],
        [None, "n", 2],
        [None, "n", 3],
    ]
    path = workbook(tmp_path / "log.xlsx", rows, ["A1:D1", "A2:A3", "B2:B3", "C2:C3", "A4:A5"])
    log = contents(fd.read_log(path, **ROLES))
    assert log.column("x").tolist() == ["north", "north", "(missing)"]
    assert log.rewards.tolist() == [1, 2, 3]


def test_a_formula_needs_its_stored_result(tmp_path, contents):
    rows = [["r", "a", "x"], [2, "m", "=A2*2"]]
    assert contents(fd.read_log(workbook(tmp_path / "a.xlsx", rows, result=4), **ROLES)).column("x")[0] == 4
    for placeholder in (None, 0):
        path = workbook(tmp_path / "b.xlsx", rows, result=placeholder)
        with pytest.raises(ValueError, match=r"'x' has formulas.*row 2 holds '=A2\*2'"):
            fd.read_log(path, **ROLES)
        assert len(fd.read_log(path, **ROLES | {"context": []})) == 1


def folder(path, *bodies):
    for number, body in enumerate(bodies):
        (path / f"{number}.csv").write_text(f"Part {number}\nx,a,r\n{body}\n")
    return path


def test_one_part_settles_the_dates_and_numbers_of_another(tmp_path, contents):
    log = contents(fd.read_log(folder(tmp_path, '01/02/2024,m,"1,200"', "13/02/2024,m,0.5"), **ROLES))
    assert log.rewards.tolist() == [1200, 0.5]
    assert log.column("x").dt.month.tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"In '0\.csv'.*'1\.200'.*--decimal"):
        fd.read_log(folder(tmp_path, "u,m,1.200", 'u,m,"1.932,5"'), **ROLES)
    with pytest.raises(ValueError, match=r"row 3 of '1\.csv' holds '02/13/2024'"):
        fd.read_log(folder(tmp_path, "13/02/2024,m,1", "02/13/2024,m,1"), **ROLES)


def test_partitions_with_too_many_dates_to_list_share_one_format(tmp_path, small_limits):
    frame = pd.DataFrame({"x": pd.date_range("2024-02-01", periods=400, freq="h"), "a": "m", "r": 1})
    # The first part ends on 9 February, so that alone it would have two readings.
    for part in range(2):
        frame[200 * part :][:200].to_csv(tmp_path / f"{part}.csv", index=False, date_format="%d/%m/%Y %H:%M")
    summary = repr(fd.read_log(tmp_path, **ROLES))
    assert "Read x as dates." in summary
    assert "distinct)" not in summary


def test_empty_parts_are_passed_over(tmp_path):
    (tmp_path / "0.csv").touch()
    (tmp_path / "1.csv.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(ValueError, match=r"Every file .* is empty"):
        fd.read_log(tmp_path, **ROLES)
    (tmp_path / "2.csv").write_text("x,a,r\nu,m,1\n")
    (tmp_path / "3.csv").write_text("\n")
    log = fd.read_log(tmp_path, **ROLES)
    assert len(log) == 1
    assert "'0.csv'" in repr(log)
    (tmp_path / "0.parquet").touch()
    pd.DataFrame().to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"x": ["u"], "a": "m", "r": 1}).to_parquet(tmp_path / "2.parquet")
    assert len(fd.read_log(tmp_path / "*.parquet", **ROLES)) == 1


def test_predict_finds_the_header_by_the_columns_of_the_fit(tmp_path, fdro):
    days = pd.to_datetime(["2024-01-13", "2024-02-01"]).repeat(2)
    frame = pd.DataFrame({"x": days, "a": list("mnmn"), "r": [1, 0, 0, 1], "n": 50})
    fd.save(fd.learn_policy(fd.BanditLog(frame, **ROLES, count="n"), **STILL), tmp_path / "fit.nc")
    (tmp_path / "rows.csv").write_text("To be mailed\n\nname;x\nAda;01.02.2024\nBo;13.01.2024\n")
    printed = fdro("predict", tmp_path / "fit.nc", tmp_path / "rows.csv")
    table = pd.read_csv(io.StringIO(printed.out))
    assert table.x.tolist() == ["01.02.2024", "13.01.2024"]
    assert table.probability_m.round().tolist() == [0, 1]
    assert "header is row 3" in printed.err
