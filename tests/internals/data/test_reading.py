"""The reader of tables: its blocks, its limits and what it keeps."""

import csv

import numpy as np
import pytest

import fdro_cvx as fd
from fdro_cvx._core import limits
from fdro_cvx._data.reading.folder import Folder
from fdro_cvx._data.reading.read import read_table
from fdro_cvx._data.reading.tables import ReadOptions
from fdro_cvx._data.roles import Roles


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def test_rows_keep_their_numbers_from_chunk_to_chunk(write, monkeypatch):
    monkeypatch.setattr("fdro_cvx._data.reading.delimited._BLOCK_LENGTH", 7)
    for row in range(2, 10):
        for extra in (",", ",2", ",2,3"):
            lines = ["a,r"] + ["x,1" + extra * (number == row) for number in range(2, 10)]
            with pytest.raises(ValueError, match=f"Row {row} "):
                read_table(write("\n".join(lines)))
    assert read_table(write("a,r\nx,1\n" + "\n" * 9 + "y,2\n")).r.tolist() == [1, 2]
    monkeypatch.setattr(limits, "ROWS", 4)
    with pytest.raises(ValueError, match=r"needs \d rows, and the limit is 4"):
        read_table(write("a,r\n" + "x,1\n" * 100))


@pytest.mark.parametrize("block", [5, 100, 1 << 22])
@pytest.mark.parametrize("gap", ["", " "])
def test_any_text_comes_back_wherever_a_block_ends(block, gap, write, monkeypatch):
    monkeypatch.setattr("fdro_cvx._data.reading.delimited._BLOCK_LENGTH", block)
    rng = np.random.default_rng(0)
    signs = [*"abcdefgh" * 3, *'é ,"\n\0\ufeff']

    def field():
        return "".join(signs[place] for place in rng.integers(len(signs), size=rng.integers(40))) + "z"

    rows = [[field() for _ in range(rng.integers(1, 4))] for _ in range(100)]
    lines = [f",{gap}".join('"' + text.replace('"', '""') + '"' for text in row) for row in ["pqr", *rows]]
    found = read_table(write("\r\n".join(lines)), as_text=True)
    assert found.to_numpy().tolist() == [[*row, "", ""][:3] for row in rows]


def test_an_unclosed_quotation_mark_is_named_in_a_long_file(write, monkeypatch):
    with pytest.raises(ValueError, match=r"Row 1 .* unclosed"):
        read_table(write('a,"r\n' + "x,1\n" * csv.field_size_limit()))
    monkeypatch.setattr("fdro_cvx._data.reading.delimited._BLOCK_LENGTH", 7)
    monkeypatch.setattr("fdro_cvx._data.reading.delimited._LONGEST_ROW", 50)
    with pytest.raises(ValueError, match=r"Row 4 .* unclosed"):
        read_table(write('a,r\n"x\ny",1\n\nx,"1\n' + "x,1\n" * 100))


def test_json_lines_may_mix_types_and_hold_long_codes(write):
    lines = ['{"a": 12345678901234567891, "r": 1}', '{"r": "0.5", "a": "mail"}']
    table = read_table(write("\n".join(lines), "log.jsonl"))
    assert table.to_dict("list") == {"a": ["12345678901234567891", "mail"], "r": [1, 0.5]}


def test_a_folder_is_read_once_and_its_hive_keys_keep_their_spelling(tmp_path):
    (tmp_path / "zip=02134").mkdir()
    (tmp_path / "zip=02134" / "log.csv").write_text("a,r\nx,1\n")
    (tmp_path / "latest").symlink_to("zip=02134")
    roles = Roles.of(["zip"], [], action="a", reward="r")
    parts = [read() for read in Folder(tmp_path, ReadOptions.of(), roles).readers(roles)]
    assert [part.to_numpy().tolist() for part in parts] == [[["02134", "x", 1]]]


def test_unused_columns_are_read_only_on_demand(write, monkeypatch):
    path = write('a,r,site,odd,odd\nx,1,01,"1,200",\ny,,02,[,\nx,0,03,,\n')
    roles = {"context": [], "action": "a", "reward": "r", "drop_missing": True}
    log = fd.read_log(path, **roles)
    monkeypatch.setattr("fdro_cvx._data.reading.files._MOST_BYTES_HELD", 0)
    large = fd.read_log(path, **roles)
    assert large._data.column("SITE").tolist() == ["01", "03"]
    path.write_text("a,r,site\nx,1,9\n")
    assert log._data.column("site").tolist() == ["01", "03"]
    with pytest.raises(ValueError, match="has changed"):
        large._data.column("site")


def test_a_table_can_be_echoed_as_it_was_written(write):
    path = write(" Age,x,x\n007, a,1.50\n\n,,NA\n")
    echo = read_table(path, as_text=True)
    assert [list(echo), *echo.to_numpy().tolist()] == [
        [" Age", "x", "x"],
        ["007", " a", "1.50"],
        ["", "", "NA"],
    ]
    assert read_table(path, columns=["age"]).shape == (2, 1)


def test_the_voting_data_reads_as_published(public_data):
    log = fd.read_log(public_data("ggl2008_voting.csv.xz"), context=[], action="treatment", reward="voted")
    turnout = dict(
        zip(log._data.actions, log._data.cells.rewards.mean(log._data.cells.rewards.values), strict=True)
    )
    published = {"Control": 0.297, "Civic Duty": 0.315, "Hawthorne": 0.322, "Self": 0.345, "Neighbors": 0.378}
    assert len(log) == 344_084
    assert turnout == pytest.approx(published, abs=6e-4)
