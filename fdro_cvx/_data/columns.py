"""One standard form for every column of labels or numbers.

A standard column is a NumPy array of integers, floats (NaN if missing), booleans, ``datetime64[ns]``
(NaT if missing) or text. All of these survive a netCDF file unchanged.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.arrays import Array, Integers
from .codes import BLOCK, code_type, recode, renumber
from .labels import MISSING, label, match

__all__ = ["MISSING", "factorize", "gaps", "is_numeric", "label", "match", "standard"]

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


def gaps(column: Array) -> Array:
    """Where a standard column is missing."""
    return column == MISSING if column.dtype.kind in "OU" else pd.isna(column)


def _dates(column: pd.Series) -> Array:
    """Moments in UTC. Those without a time zone are taken as they stand."""
    try:
        moments = pd.DatetimeIndex(pd.to_datetime(column.to_numpy(), utc=True))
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


def _hashed(column: pd.Series) -> tuple[Integers, int]:
    """A code for each row, which is -1 if the value is missing, and a bound on the codes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, len(column.cat.categories)
    if len(column) and isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python":
        encoded = arrow_text(column).dictionary_encode().combine_chunks()
        size = len(encoded.dictionary)
        return encoded.indices.fill_null(-1).to_numpy().astype(code_type(size)), size
    try:
        codes, uniques = pd.factorize(column.to_numpy() if column.dtype == object else column)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"Column {column.name!r} holds lists or records. Give each of their parts a column of its own."
        ) from None
    return codes.astype(code_type(len(uniques))), len(uniques)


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
    return codes, column.iloc[example]


def _levels(values: pd.Series, categorical: bool) -> tuple[Integers, Array]:
    """The level of each distinct value, and the levels. Values that differ only in spaces share one."""
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    if ordered:
        values = values.astype(object)
    letter = kind(values)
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


def standard(column: pd.Series, categorical: bool) -> Array:
    """A copy of the column in standard form."""
    if not categorical and is_numeric(column):
        return _numbers(column)
    codes, levels = factorize(column, categorical, narrow=True)
    return levels[codes]
