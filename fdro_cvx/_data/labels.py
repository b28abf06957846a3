"""Labels, and their matching by value whichever reader produced them."""

import datetime
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array, Integers

MISSING = "(missing)"

# What programs write for a gap. Among numbers or dates they are gaps; among labels they are labels.
GAP_WORDS = frozenset({"", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n", MISSING})
ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")


def label(value: Any) -> str:
    """The text by which a value is matched, so that 1, 1.0 and "1" are one label."""
    if isinstance(value, str):
        # NUL pads fixed-width exports, and netCDF cannot store it.
        return unicodedata.normalize("NFC", str(value).replace("\0", "").strip()) or MISSING
    if pd.isna(value) is True:
        return MISSING
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, np.datetime64 | datetime.date):
        return str(pd.Timestamp(value))
    return str(value).strip()


def _meaning(text: str) -> Hashable:
    """The number, truth value or moment that a label spells, or else the label."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if text.lower() in ("true", "false"):
        return Decimal(text.lower() == "true")
    if re.fullmatch(ISO_DATE, text):
        moment = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        return text if pd.isna(moment) else moment
    return text


def _match_meanings(levels: list[str], texts: list[str]) -> list[int]:
    """Match "TRUE" to True and 2134 to "02134", unless two levels would fit."""
    places: dict[Hashable, int] = {}
    for place, level in enumerate(levels):
        meaning = _meaning(level)
        places[meaning] = -1 if meaning in places else place
    wordless = not any(isinstance(meaning, str) and meaning != MISSING for meaning in places)
    return [
        places.get(MISSING if wordless and text.lower() in GAP_WORDS else _meaning(text), -1)
        for text in texts
    ]


def _match_numbers(levels: Array, values: Array) -> Integers:
    index = pd.Index(levels)
    if np.float32 in (levels.dtype, values.dtype):
        # The 0.1 of a Parquet file in single precision is the 0.1 of a CSV file.
        with np.errstate(over="ignore"):
            if (single := pd.Index(levels.astype(np.float32))).is_unique:
                return single.get_indexer(values.astype(np.float32))
    return index.get_indexer(values)


def match(levels: Array, values: Any) -> Integers:
    """The position of each value among the distinct ``levels``, or -1."""
    levels = np.asarray(levels)
    column = pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)
    kinds = {levels.dtype.kind, column.dtype.kind}
    if isinstance(column.dtype, np.dtype) and (kinds <= set("iuf") or kinds == {"M"}):
        return _match_numbers(levels, column.to_numpy())
    codes, uniques = pd.factorize(column, use_na_sentinel=False)
    known = [label(level) for level in levels]
    texts = [label(value) for value in np.asarray(uniques)]
    places = {level: place for place, level in enumerate(known)}
    found = np.array([places.get(text, -1) for text in texts], dtype=np.int64)
    if len(unknown := np.flatnonzero(found < 0)):
        found[unknown] = _match_meanings(known, [texts[index] for index in unknown])
    return found[codes]
