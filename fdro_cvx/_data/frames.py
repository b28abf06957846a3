"""Users' frames: their kinds, the names of their columns, and the wording of messages about them."""

import shlex
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.arrays import Array
from .._core.checks import listed, shown, suggestion


def _plainer(column: pd.Series) -> pd.Series:
    """A column from Arrow with its unordered categories sorted, or its integers as NumPy's if none is missing."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
        return column.cat.reorder_categories(dtype.categories.sort_values())
    return column.astype(np.int64) if isinstance(dtype, pd.Int64Dtype) and not column.hasnans else column


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    # Without pandas' metadata, a saved index is a column like any other.
    table = table.replace_schema_metadata()
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_unsigned_integer(field.type.index_type):
            # Polars numbers its categories without a sign, which older PyArrow cannot hand to pandas.
            signed = pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
            table = table.set_column(place, field.name, table.column(place).cast(signed))
    # As floats, long integers with gaps would lose digits.
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    # Setting a frame's columns one by one takes time that grows with the square of their number.
    columns = {place: _plainer(column) for place, (_, column) in enumerate(frame.items())}
    return pd.DataFrame(columns, frame.index, copy=False).set_axis(frame.columns, axis=1)


def _exact(column: Any) -> Any:
    """A list of integers with gaps as objects if, as floats, they would lose digits. Else the column itself."""
    long = (
        isinstance(column, list)
        and any(each is None for each in column)
        and any(type(each) is int and abs(each) > 2**53 for each in column)
    )
    return np.array(column, dtype=object) if long else column


def as_frame(frame: Any) -> pd.DataFrame:
    """A pandas frame from a pandas or Polars frame, an Arrow table or a dict of columns."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if isinstance(frame, Mapping):
        return pd.DataFrame({name: _exact(column) for name, column in frame.items()})
    if hasattr(frame, "columns") and hasattr(frame, "to_arrow"):
        frame = frame.to_arrow()
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return _from_arrow(pa.table(frame))
    if hasattr(frame, "map_partitions"):
        raise TypeError(
            "This call takes no Dask object. Make it on each partition, with frame.map_partitions."
        )
    remedy = (
        " To read a file, use read_log." if isinstance(frame, str) or hasattr(frame, "__fspath__") else ""
    )
    raise TypeError(
        f"frame must be a pandas or Polars DataFrame or an Arrow table, not {type(frame).__name__}.{remedy}"
    )


def tidy(name: Any) -> str:
    """A column's name without a byte-order mark or spaces around it."""
    return unicodedata.normalize("NFC", str(name).lstrip("\ufeff").strip())


class Header:
    """The names of a table's columns, indexed so that a look-up takes no longer in a wide table."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for place, name in enumerate(map(tidy, names)):
            self._exact.setdefault(name, []).append(place)
            self._folded.setdefault(name.casefold(), []).append(place)

    def candidates(self, name: str) -> list[int]:
        """The columns with this name, or else those with it in another letter case."""
        wanted = tidy(name)
        return self._exact.get(wanted) or self._folded.get(wanted.casefold(), [])

    def __contains__(self, name: str) -> bool:
        return bool(self.candidates(name))


def candidates(header: Iterable[Any], name: str) -> list[int]:
    """The columns that answer to one name. To look up many names, make a `Header` once."""
    return Header(header).candidates(name)


def find_columns(header: Iterable[Any], names: Iterable[str], hint: str = "") -> dict[str, int]:
    """The position of each named column. ``hint`` ends the message if one is absent."""
    header = list(header)
    indexed = Header(header)
    places = {}
    for name in names:
        found = indexed.candidates(name)
        if not found:
            choices = suggestion(name, filter(None, map(tidy, header)))
            raise ValueError(f"There is no column {name!r}. {choices} {hint}".strip())
        if len(found) > 1:
            raise ValueError(
                f"{len(found)} columns answer to the name {name!r}: "
                f"{listed(header[place] for place in found)}. Rename all but one."
            )
        places[name] = found[0]
    return places


def pick(frame: pd.DataFrame, places: Mapping[str, int]) -> pd.DataFrame:
    """The columns at these positions under these names, not copied."""
    columns = {name: frame.iloc[:, place] for name, place in places.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def first_row(column: pd.Series, where: Array) -> str:
    """Words such as ``row 17 holds 50.0``, for the first row in a mask."""
    place = int(np.argmax(where))
    value = shown(column.iloc[place])
    return f"row {shown(column.index[place])} holds {value if len(value) < 60 else value[:57] + '...'}"


def counted(number: float, noun: str) -> str:
    """Words such as ``1 row`` and ``1,200 rows``."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def option(name: str, value: Any) -> str:
    """An option as it is written in Python and on the command line."""
    flag = "--" + name.replace("_", "-")
    if value is not True:
        flag += " " + shlex.quote(",".join(value) if isinstance(value, list) else str(value))
    return f"{name}={value!r} ({flag})"
