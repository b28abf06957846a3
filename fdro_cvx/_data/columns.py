"""One standard form for every column of labels or numbers, and the matching of labels by value.

A standard column is a NumPy array of integers, floats (NaN if missing), booleans, ``datetime64[ns]``
(NaT if missing) or text. All of these survive a netCDF file unchanged.
"""

import ast
import datetime
import re
import unicodedata
from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.arrays import Array, Integers
from .codes import BLOCK, code_type, gathered, ranks, recode, renumber

MISSING = "(missing)"

# What programs write for a gap. Among numbers or dates they are gaps; among labels they are labels.
GAP_WORDS = frozenset({"", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n", MISSING})
ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")


_KIND_OF_CONTENT = {
    "boolean": "b",
    "integer": "i",
    "floating": "f",
    "mixed-integer-float": "f",
    "decimal": "f",
    "date": "M",
    "datetime": "M",
    "datetime64": "M",
    "timedelta": "m",
}


def decoded(value: bytes) -> str:
    """The text of a label that is stored as bytes, or Python's spelling of bytes that are not UTF-8."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return str(value)


def label(value: Any) -> str:
    """The text by which a value is matched, so that 1, 1.0 and "1" are one label."""
    if isinstance(value, bytes):
        # A binary ID may hold bytes that look like padding, and it must keep them.
        text = decoded(value)
        value = text if text.rstrip("\0").isprintable() else str(value)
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
    if text.startswith(("b'", 'b"')):
        # A saved fit may spell a label that was stored as bytes as Python does.
        with suppress(SyntaxError, ValueError):
            if isinstance(stored := ast.literal_eval(text), bytes) and (name := label(stored)) != text:
                return _meaning(name)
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
    texts = [label(value) for value in np.asarray(uniques, object if column.dtype.kind in "iuO" else None)]
    places = {level: place for place, level in enumerate(known)}
    found = np.array([places.get(text, -1) for text in texts], dtype=np.int64)
    if len(unknown := np.flatnonzero(found < 0)):
        found[unknown] = _match_meanings(known, [texts[index] for index in unknown])
    return found[codes]


def kind(column: pd.Series) -> str:
    """NumPy's letter for what the column holds, however it is stored. Labels are "O"."""
    if column.dtype.kind in "biufMm":
        return column.dtype.kind
    if len(column) and isinstance(column.iloc[0], str):
        return "O"
    return _KIND_OF_CONTENT.get(pd.api.types.infer_dtype(column, skipna=True), "O")


def is_numeric(column: pd.Series) -> bool:
    """Whether the column's type has an order and distances: numbers and dates, but not booleans."""
    return kind(column) in "iufMm"


def loses_digits(column: pd.Series) -> bool:
    """Whether the column holds whole numbers above 2⁵³ that its standard form would round to floats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.cat.categories, dtype=object)
    exact = column.dtype.kind == "O" or (column.dtype.kind in "iu" and column.hasnans)
    return exact and kind(column) in "iuf" and bool((column.dropna().astype(float).abs() >= 2**53).any())


def gaps(column: Array) -> Array:
    """Where a standard column is missing."""
    return column == MISSING if column.dtype.kind in "OU" else pd.isna(column)


def _dates(column: pd.Series) -> Array:
    """Moments in UTC. Those without a time zone are taken as they stand."""
    try:
        given = column.to_numpy()
        moments = pd.DatetimeIndex(given if given.dtype.kind == "M" else pd.to_datetime(given, utc=True))
        return moments.tz_localize(None).as_unit("ns").to_numpy(copy=True)
    except pd.errors.OutOfBoundsDatetime:
        raise ValueError(
            f"Column {column.name!r} holds a date outside the years 1678 to 2261. If it stands for "
            "'never' or 'unknown', leave it empty."
        ) from None


def _numbers(column: pd.Series) -> Array:
    """A copy of numbers, booleans or dates in standard form. Durations become days."""
    letter = kind(column)
    if letter == "M":
        return _dates(column)
    if letter == "m":
        return (pd.to_timedelta(column.to_numpy()) / pd.Timedelta(days=1)).to_numpy(float, copy=True)
    if letter == "f" or column.hasnans:
        single = getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32
        return column.to_numpy(np.float32 if single else float, na_value=np.nan, copy=True)
    numbers = column.infer_objects().to_numpy(copy=True)
    return numbers.astype(float) if numbers.dtype == object else numbers


def _distinct_integers(values: Integers) -> Integers | None:
    """Each value's distance from the least, if all distances are small."""
    low = values.min()
    if (size := int(values.max()) - int(low) + 1) > max(BLOCK, len(values)):
        return None
    return np.subtract(values, low, dtype=code_type(size), casting="unsafe")


def arrow_text(column: pd.Series) -> pa.ChunkedArray:
    """A column of pandas' string type in Arrow's form, without a copy if it is stored so."""
    texts = pa.array(column.array)
    return texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts])


def is_coded(column: pd.Series) -> bool:
    """Whether a column is stored as Arrow's codes into a list of texts, as the labels of a CSV file are."""
    stored = getattr(column.dtype, "pyarrow_dtype", pa.null())
    return pa.types.is_dictionary(stored) and pa.types.is_large_string(stored.value_type)


def _hashed(column: pd.Series) -> tuple[Integers, int]:
    """A code for each row, which is -1 if the value is missing, and a bound on the codes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, len(column.cat.categories)
    in_arrow = isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python"
    if len(column) and (in_arrow or is_coded(column)):
        encoded = arrow_text(column).dictionary_encode().combine_chunks()
        size = len(encoded.dictionary)
        codes = encoded.indices.cast(pa.int64()).fill_null(-1) if encoded.null_count else encoded.indices
        return codes.to_numpy().astype(code_type(size)), size
    try:
        codes, uniques = pd.factorize(column.to_numpy() if column.dtype == object else column)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"Column {column.name!r} holds lists or records. Give each of their parts a column of its own."
        ) from None
    return codes.astype(code_type(len(uniques))), len(uniques)


def values_at(column: pd.Series, places: Integers) -> pd.Series:
    """Some of a column's values without their rows' labels, which take as long to gather as they do."""
    return pd.Series(column.array.take(places), dtype=column.dtype, name=column.name, copy=False)


def distinct(column: pd.Series) -> tuple[Integers, pd.Series]:
    """Each row's code, and the values as they are written, with a missing one last."""
    codes = None
    if len(column) and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        codes = _distinct_integers(column.to_numpy())
    if codes is not None:
        size = int(codes.max()) + 1
    else:
        codes, size = _hashed(column)
        if codes.min(initial=0) < 0:
            codes = recode(codes, np.arange(size + 1))
            size = size + 1
    codes, example = renumber(codes, size)
    return codes, values_at(column, example)


def _fit_integers(values: pd.Series) -> bool:
    """Whether the values that are not missing fit one of NumPy's types of integer."""
    return values.dropna().infer_objects().dtype.kind in "iu"


def _levels(values: pd.Series, categorical: bool) -> tuple[Integers, Array]:
    """The level of each distinct value, and the levels. Values that differ only in spaces share one."""
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    if ordered:
        # By way of objects, so that a gap does not turn integers into floats.
        categories = np.append(values.cat.categories.to_numpy(object), [np.nan])
        values = pd.Series(categories[values.array.codes], name=values.name, dtype=object)
    letter = "O" if categorical and loses_digits(values) and not _fit_integers(values) else kind(values)
    if letter != "O" and not (values.hasnans and (categorical or letter == "b")):
        levels, place = np.unique(_numbers(values), return_inverse=True)
        return place, levels
    if letter == "O":
        texts = [label(value) for value in values.to_numpy(object)]
        names = list(dict.fromkeys(texts)) if ordered else sorted(set(texts))
    else:
        numbers = _numbers(values.dropna())
        known = iter(numbers)
        texts = [MISSING if gap else label(next(known)) for gap in values.isna()]
        names = [*dict.fromkeys(label(number) for number in np.sort(numbers)), MISSING]
    levels = np.array(sorted(names, key=MISSING.__eq__), dtype=object)
    return pd.Index(levels, dtype=object).get_indexer(texts), levels


def factorize(column: pd.Series, categorical: bool, *, narrow: bool = False) -> tuple[Integers, Array]:
    """Each row's level, and the levels in order and in standard form. A missing level is last.

    ``narrow`` codes have the smallest type that holds them, and not 64 bits.
    """
    codes, values = distinct(column)
    place, levels = _levels(values, categorical)
    if not np.array_equal(place, np.arange(len(place))):
        codes = recode(codes, place)
    # A categorical column's own codes are read-only, and the user can still change them.
    return codes.astype(codes.dtype if narrow else np.int64, copy=not codes.flags.writeable), levels


def ordered_codes(column: pd.Series, categorical: bool, rows: Integers | None) -> Integers:
    """Codes in the order of a column's levels, for some rows or, given None, for all."""
    if not categorical and isinstance(column.dtype, np.dtype) and column.dtype.kind in "fM":
        return ranks(column.to_numpy() if rows is None else column.to_numpy()[rows])
    codes = factorize(column, categorical, narrow=True)[0]
    return codes if rows is None else codes[rows]


def standard(column: pd.Series, categorical: bool) -> Array:
    """A copy of the column in standard form."""
    if not categorical and is_numeric(column):
        return _numbers(column)
    codes, levels = factorize(column, categorical, narrow=True)
    return gathered(levels, codes)
