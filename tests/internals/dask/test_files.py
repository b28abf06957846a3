"""Files that are read in several parts, and tables that only look like them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx._data.reading import parquet

COLUMNS = {"context": ["sex", "age"], "action": "sent", "reward": "voted"}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.ChiSquareBall(0.01)}


@pytest.mark.parametrize("kind", ["parquet", "csv", "csv.gz"])
def test_a_folder_or_glob_reads_as_one_file_would(trial, tmp_path, same, monkeypatch, kind):
    monkeypatch.setattr(parquet, "PART_ROWS", 500)
    # Only the last file shows that these codes are not numbers.
    frame = trial.assign(sex=np.where(trial.index < 2500, "10001", "02134"))

    def write(part, path):
        part.to_parquet(path, row_group_size=300) if kind == "parquet" else part.to_csv(path, index=False)

    (tmp_path / "log").mkdir()
    (tmp_path / "log" / "_SUCCESS").touch()
    write(frame, tmp_path / f"all.{kind}")
    for number, part in enumerate([frame[:0], frame[:1400], frame[1400:][frame.columns[::-1]]]):
        write(part, tmp_path / "log" / f"{number}.{kind}")
    paths = tmp_path / f"all.{kind}", tmp_path / "log", tmp_path / "l*" / f"*.{kind}"
    expected, *found = (fd.evaluate_policy(fd.read_log(path, **COLUMNS), "mail", **SHIFT) for path in paths)
    for each in found:
        same(each, expected)


@pytest.mark.parametrize(
    ("kind", "record"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/1.commit")],
)
def test_a_versioned_table_is_refused_however_it_is_reached(kind, record, tmp_path):
    roles = {"context": ["x"], "action": "a", "reward": "r"}
    table = tmp_path / "table"
    for path in (table / record, table / "data" / "0.parquet"):
        path.parent.mkdir(parents=True)
        pd.DataFrame({"x": ["u"], "a": "m", "r": 1}).to_parquet(path)
    for path in (table, tmp_path, table / "data", tmp_path / "**" / "*.parquet"):
        with pytest.raises(ValueError, match=f"{kind} table.*BanditLog"):
            fd.read_log(path, **roles)
    with pytest.raises(ValueError, match=kind):
        fd.BanditLog(dd.read_parquet(table / "data"), **roles)
    assert len(fd.BanditLog(dd.read_parquet([str(table / "data" / "0.parquet")]), **roles)) == 1
