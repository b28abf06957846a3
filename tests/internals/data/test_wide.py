"""Tables with many columns, whose names must be looked up in work that grows no faster than their number."""

import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd
from fdro_cvx import interop
from fdro_cvx._data import frames

COLUMNS = [f"f{place}" for place in range(150)]


def read_frame(frame, folder):
    return fd.BanditLog(frame, context=COLUMNS, action="action", reward="reward")


def read_csv(frame, folder):
    frame.to_csv(folder / "log.csv", index=False)
    return fd.read_log(folder / "log.csv", context=COLUMNS, action="action", reward="reward")


def read_vowpal_wabbit(frame, folder):
    lines = (
        f"{row['action'] + 1}:{row['reward']}:0.5 | " + " ".join(name for name in COLUMNS if row[name])
        for row in frame.to_dict("records")
    )
    (folder / "log.vw").write_text("\n".join(lines))
    return interop.read_vowpal_wabbit(folder / "log.vw", context=COLUMNS)


@pytest.mark.parametrize("read", [read_frame, read_csv, read_vowpal_wabbit])
def test_each_name_is_looked_at_a_few_times(read, tmp_path, monkeypatch):
    names = [*COLUMNS, "action", "reward"]
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (30, len(names))), columns=names)
    seen = []
    tidy = frames.tidy
    monkeypatch.setattr(frames, "tidy", lambda name: seen.append(name) or tidy(name))
    assert "all 150 columns as numbers" in repr(read(frame, tmp_path))
    assert len(names) <= len(seen) <= 12 * len(names)
