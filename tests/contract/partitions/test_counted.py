"""Partitions whose distinct rows are few become a log with counts."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.ChiSquareBall(0.01)}


def outcome(make):
    """A log's description, or the error that refuses it."""
    try:
        return [" ".join(line.split()) for line in repr(make()).splitlines() if "held" not in line]
    except (TypeError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize("role", [None, "count", "weight", "cluster", "propensity"])
def test_values_and_intervals_equal_those_in_memory(trial, cut, same, role, contents):
    extra = np.random.default_rng(0).integers(1, 41 if role == "cluster" else 5, len(trial))
    frame = trial.assign(extra=extra / 4 if role == "propensity" else extra).sort_values("sex")
    frame["sex"] = frame["sex"].astype("category")
    columns = COLUMNS | ({role: "extra"} if role else {})
    whole, parts = fd.BanditLog(frame, **columns), fd.BanditLog(cut(frame, 0, 7, 7, 900, 2000), **columns)
    assert len(parts) == 3000 > len(contents(parts).rewards)
    same(*(fd.evaluate_policy(log, "logging", **SHIFT, confidence=0.9) for log in (parts, whole)))


def test_the_other_calls_take_a_counted_log(trial, cut, same):
    logs = fd.BanditLog(cut(trial, 1000), **COLUMNS), fd.BanditLog(trial, **COLUMNS)
    same(*(fd.fit_rewards(log) for log in logs))
    same(*(fd.cross_validate(log, fd.Tree(), folds=2, **SHIFT) for log in logs))
    assert fd.diagnose(logs[0]).effective_rows == 3000


def spoiled(frame, column, rows, value):
    return frame.assign(
        **{column: frame[column].astype(object).mask(frame.index.isin(rows), value).infer_objects()}
    )


@pytest.mark.parametrize(
    ("column", "rows", "value", "options"),
    [
        ("voted", [5, 1500, 2500], np.nan, {}),
        ("voted", range(1000, 2000), np.nan, {"drop_missing": True}),
        ("voted", range(3000), np.nan, {"drop_missing": True}),
        ("voted", [1200, 2900], np.inf, {}),
        ("voted", [1200, 2900], "lots", {}),
        ("sent", [1700, 1701], None, {}),
        ("sent", [1700, 2701], None, {"drop_missing": True}),
        ("sent", [2999], "Total", {}),
        ("sent", [2000], "Mail", {}),
        ("sent", [2000], " mail ", {"action_cost": {"mail": 0.1}}),
        ("sex", range(1000, 2000), None, {}),
        ("age", range(1000, 2000), np.nan, {}),
        ("age", [2400], "forty", {}),
        ("age", range(100), "old", {}),
        ("age", [2400], np.inf, {}),
        ("one", [1100, 2100], 50, {"propensity": "one"}),
        ("one", [1100, 2100], 0, {"count": "one"}),
        ("one", [1100, 2100], 0.5, {"count": "one"}),
        ("one", [1100, 2100], -1, {"weight": "one"}),
        ("one", [1100, 2100], np.nan, {"cluster": "one"}),
        ("one", [], 1, {"cluster": "once"}),
    ],
)
def test_checks_and_cleaning_are_those_in_memory(trial, cut, column, rows, value, options):
    frame = spoiled(trial.assign(one=1), column, rows, value)
    found = outcome(lambda: fd.BanditLog(cut(frame, 1000, 2000), **COLUMNS, **options))
    assert found == outcome(lambda: fd.BanditLog(frame, **COLUMNS, **options))


def test_no_rows(trial, cut):
    with pytest.raises(ValueError, match="The log is empty"):
        fd.BanditLog(cut(trial.head(0), 0), **COLUMNS)


def test_folders_named_like_columns_give_those_columns(trial, tmp_path, same):
    trial.to_parquet(tmp_path, partition_cols=["age"])
    logs = fd.read_log(tmp_path, **COLUMNS), fd.BanditLog(trial, **COLUMNS)
    same(*(fd.evaluate_policy(log, "mail", **SHIFT) for log in logs))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.csv", "sent,voted\nmail,1\nmail,\n", "1 row with no reward .* first is row 3 of 'b.csv'"),
        ("b.csv", "sent,voted\nmail,1\nmail,12%\n", "In 'b.csv': Column 'voted' must hold numbers; row 3"),
        ("b.csv", "sent,vote\nmail,1\n", "In 'b.csv': There is no column 'voted'"),
        ("b.parquet", "", "both Parquet and text files"),
    ],
)
def test_a_fault_names_its_file(tmp_path, name, text, message):
    (tmp_path / "a.csv").write_text("sent,voted\nmail,1\nnone,0\n")
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        fd.read_log(tmp_path, context=[], action="sent", reward="voted")


def test_files_that_are_left_out_are_named(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ValueError, match="holds no Parquet or CSV file"):
        fd.read_log(tmp_path, context=[], action="sent", reward="voted")
    pd.DataFrame({"sent": ["a"], "voted": [1]}).to_csv(tmp_path / "a.csv")
    assert "'notes.txt'" in repr(fd.read_log(tmp_path, context=[], action="sent", reward="voted"))


def test_one_file_needs_no_dask_and_a_folder_names_the_extra(trial, tmp_path):
    trial.to_csv(tmp_path / "log[1].csv")
    script = f"""
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import fdro_cvx as fd
print(len(fd.read_log({str(tmp_path / "log[1].csv")!r}, **{COLUMNS})))
fd.read_log({str(tmp_path)!r}, **{COLUMNS})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert run.stdout == "3000\n"
    assert "Install fdro_cvx with the extra [dask]" in run.stderr.splitlines()[-1]
