"""Files that are read in several parts."""

import numpy as np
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
