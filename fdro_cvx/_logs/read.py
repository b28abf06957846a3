"""Logs from files."""

from os import PathLike
from typing import Any

import pandas as pd

from .log import BanditLog


def read_log(path: str | PathLike[str], *, reward: str, **roles: Any) -> BanditLog:
    """Read a log from a CSV or Parquet file."""
    frame = pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)
    if frame[reward].dtype.kind == "O":
        frame[reward] = frame[reward].str.lower().map({"yes": 1, "no": 0, "true": 1, "false": 0})
    return BanditLog(frame, reward=reward, **roles)
