"""A table of contexts, and its form as coordinates of a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arrays import Array, Integers
from .._base.checks import shown, suggestion
from .._base.results import coordinate_names
from .columns import combine, factorize, is_numeric, kind, match, standard
from .frames import as_frame, find_columns, first_row, pick
from .text import Texts, measurement

# A numeric column with more distinct values than this is continuous.
MOST_DISCRETE_VALUES = 20


def _refuse_infinite(column: pd.Series, values: Array, context: Integers | slice, numeric: bool) -> None:
    if numeric and values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {column.name!r} must hold finite numbers; {first_row(column, infinite[context])}. "
            "Cap it, or leave it empty if it is missing."
        )


@dataclass(frozen=True, eq=False)
class Contexts:
    """``size`` contexts, as columns in standard form. ``numeric`` names those that are not labels."""

    columns: dict[str, Array]
    numeric: frozenset[str]
    size: int

    @classmethod
    def distinct(cls, frame: pd.DataFrame, categorical: Iterable[str] = ()) -> tuple[Self, Integers]:
        """The distinct rows of a frame, in order, and the context of each row."""
        numeric = frozenset(name for name in frame if is_numeric(frame[name])) - set(categorical)
        codes = (factorize(frame[name], name not in numeric, narrow=True)[0] for name in frame)
        context, example = combine(codes, len(frame), narrow=True)
        columns = {name: standard(frame[name].iloc[example], name not in numeric) for name in frame}
        for name in frame:
            _refuse_infinite(frame[name], columns[name], context, name in numeric)
        return cls(columns, numeric, len(example)), context

    @classmethod
    def like(cls, frame: Any, names: Iterable[str], numeric: Iterable[str]) -> Self:
        """One context for each row of a user's frame, from the named columns, read as a log's are."""
        frame = as_frame(frame)
        frame = pick(frame, find_columns(frame.columns, names))
        numeric, columns = frozenset(numeric) & set(frame.columns), {}
        for name in frame:
            column = frame[name]
            if name in numeric and kind(column) == "O":
                column = measurement(Texts.of(column))
            columns[name] = standard(column, name not in numeric)
            _refuse_infinite(column, columns[name], slice(None), name in numeric)
        return cls(columns, numeric, len(frame))

    @classmethod
    def from_coords(cls, labelled: xr.Dataset | xr.DataArray) -> Self:
        """The contexts of a result or of a table written by hand.

        An index on ``context`` that holds labels, and not numbers, is a column named ``context``.
        """
        columns, numeric = {}, set()
        for name, coord in labelled.coords.items():
            if coord.dims != ("context",) or (name == "context" and coord.dtype.kind in "iu"):
                continue
            if isinstance(labelled.indexes.get("context"), pd.MultiIndex) and name == "context":
                continue
            column, series = str(coord.attrs.get("column", name)), pd.Series(coord.data)
            if is_numeric(series) and coord.attrs.get("kind") != "label":
                numeric.add(column)
            columns[column] = standard(series, column not in numeric)
        return cls(columns, frozenset(numeric), labelled.sizes["context"])

    def coords(self) -> dict[str, Any]:
        """The coordinates of a result along ``context``."""
        coords: dict[str, Any] = {"context": np.arange(self.size)}
        for column, name in coordinate_names(self.columns).items():
            attrs = {"column": column, "kind": "number" if column in self.numeric else "label"}
            coords[name] = xr.Variable("context", self.columns[column].copy(), attrs)
        return coords

    def frame(self) -> pd.DataFrame:
        """One row for each context, under the user's column names."""
        return pd.DataFrame(self.columns, index=pd.RangeIndex(self.size, name="context"))

    def select(self, names: Iterable[str] | None, purpose: str) -> Self:
        """The named columns, or all. ``purpose`` says who asks, for the message if one is absent."""
        if names is None:
            return self
        known = {alias: column for column, alias in coordinate_names(self.columns).items()}
        known |= {column: column for column in self.columns}
        columns = {}
        for name in names:
            if name not in known:
                raise ValueError(
                    f"{purpose} needs the column {name!r}, which is not a context column. "
                    + suggestion(name, self.columns)
                )
            columns[known[name]] = self.columns[known[name]]
        return type(self)(columns, self.numeric & set(columns), self.size)

    def take(self, rows: Integers | slice) -> Self:
        """Some of the contexts."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return type(self)({name: column[rows] for name, column in self.columns.items()}, self.numeric, size)

    def levels(self) -> tuple[Integers, Integers]:
        """Number the distinct rows: each context's level, and one context of each level."""
        columns = self.columns.values()
        codes = (pd.factorize(column, sort=True, use_na_sentinel=False)[0] for column in columns)
        return combine(codes, self.size)

    def locate(self, other: "Contexts") -> Integers:
        """For each of the other's contexts, one of these with the same values in these columns, or -1."""
        codes = []
        for name, column in self.columns.items():
            own, levels = pd.factorize(column, use_na_sentinel=False)
            codes.append(np.concatenate([own, match(levels, other.columns[name])]) + 1)
        key, example = combine(codes, self.size + other.size)
        place = np.full(len(example), -1)
        place[key[: self.size]] = np.arange(self.size)
        return place[key[self.size :]]

    def continuous(self) -> list[str]:
        """The numeric columns that have too many values to be treated as levels."""
        return [
            name
            for name, column in self.columns.items()
            if name in self.numeric and pd.Series(column).nunique() > MOST_DISCRETE_VALUES
        ]

    def describe(self, index: int) -> str:
        """One context in words, such as ``sex='female', age=31``."""
        words = ", ".join(f"{name}={shown(column[index])}" for name, column in self.columns.items())
        return words or ("everybody" if self.size == 1 else f"context {index}")
