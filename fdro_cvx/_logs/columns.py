"""One standard form for every column of labels or numbers, and matching by value.

A standard column is a NumPy array of integers, floats (NaN if missing), booleans, ``datetime64[ns]``
(NaT if missing) or text. All of these survive a netCDF file unchanged.
"""

from typing import Any

import numpy as np
import pandas as pd

from .._base.arrays import Array, Integers

MISSING = "(missing)"


def label(value: Any) -> str:
    """The text by which a value is matched, so that 1, 1.0 and "1" are one label."""
    if pd.isna(value):
        return MISSING
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, np.datetime64):
        return str(pd.Timestamp(value))
    return str(value).strip()


def is_numeric(column: pd.Series) -> bool:
    """Whether the column's type has an order and distances: numbers and dates, but not booleans."""
    return column.dtype.kind in "iufM"


def factorize(column: pd.Series, categorical: bool) -> tuple[Integers, Array]:
    """Each row's level, and the levels in order and in standard form."""
    codes, uniques = pd.factorize(column, sort=True, use_na_sentinel=False)
    levels = pd.Series(np.asarray(uniques, dtype=object)).infer_objects()
    gaps = levels.isna().any()
    if levels.dtype.kind in "iufbM" and not (gaps and categorical):
        return codes, levels.to_numpy()
    merged, labels = pd.factorize(np.array([label(level) for level in levels], dtype=object))
    return merged[codes], labels


def match(levels: Array, values: Any) -> Integers:
    """The position of each value among the distinct ``levels``, or -1."""
    codes, uniques = pd.factorize(pd.Series(values), use_na_sentinel=False)
    places = {label(level): place for place, level in enumerate(levels)}
    return np.array([places.get(label(value), -1) for value in uniques], dtype=np.int64)[codes]


def combine(codes: list[Integers], rows: int) -> tuple[Integers, Integers]:
    """Number the distinct combinations of codes in order: each row's number, and a row for each."""
    key = np.zeros(rows, dtype=np.int64)
    for column in codes:
        key = pd.factorize(key * (int(column.max()) + 1) + column, sort=True)[0]
    example = np.empty(int(key.max()) + 1, dtype=np.int64)
    example[key] = np.arange(rows)
    return key, example
