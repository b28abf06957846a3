"""A database's columns, read as the columns of a fit's log were."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sqlglot import exp

from ..._core.checks import listed
from ..._data.columns import MISSING, label
from ..._policies.rule_only import column_coords
from .dialects import Dialect
from .syntax import Sql, any_of, call, case, cast, one_of, over, real, whole


class Column:
    """A column of numbers, which may serve as measurements or as labels. Subclasses read the other types."""

    def __init__(self, name: str, dialect: Dialect, dtype: Any = float) -> None:
        self.name = name
        self.dialect = dialect
        self.dtype = dtype
        self.raw = dialect.column(name)

    def number(self) -> Sql:
        """The value as a float, which means something only where `is_number` holds."""
        return cast(self.raw, "DOUBLE")

    def is_number(self) -> Sql:
        """The test whether there is a finite number."""
        return self.dialect.is_number(self.raw)

    def is_gap(self) -> Sql:
        """The test whether the value is missing."""
        return self.dialect.is_gap(self.raw, floats=True)

    def key(self) -> Sql:
        """What is compared with the `spellings` of a label."""
        return self.raw

    def spellings(self, text: str) -> list[Sql]:
        """The values of the `key` that stand for a label. There are none for a gap that `is_gap` must find."""
        return [] if text == MISSING else self._literals(text)

    def _literals(self, text: str) -> list[Sql]:
        if self.dtype == np.float32:
            # The database may hold the 0.1 of single precision, or that of double.
            return [real(value) for value in dict.fromkeys([float(text), float(np.float32(text))])]
        return [whole(int(text)) if re.fullmatch(r"-?\d{1,20}", text) else real(float(text))]

    def says(self, words: Sequence[str]) -> Sql:
        """The test whether the value, of any type, is spelled as one of some lower-case words or whole numbers."""
        words = [*words, *(f"{word}.0" for word in words if word.isdigit())]
        return one_of(call("LOWER", self.trimmed()), [self.dialect.text(word) for word in words])

    def trimmed(self) -> Sql:
        """The value as text, without spaces around it."""
        return call("TRIM", cast(self.raw, self.dialect.text_type))

    def is_among(self, labels: Sequence[Any]) -> Sql:
        """The test whether the value is one of some labels, among which there may be a gap."""
        spellings = [self.spellings(label(each)) for each in labels]
        values = [value for each in spellings for value in each]
        tests = [one_of(self.key(), values)] if values else []
        return any_of(tests if all(spellings) else [*tests, self.is_gap()])

    def choose(self, branches: Sequence[tuple[Sequence[Any], Sql]]) -> Sql:
        """The result of the branch whose list holds the value, or NULL."""
        branches = [(labels, result) for labels, result in branches if len(labels)]
        if all(len(labels) == 1 for labels, _ in branches):
            spellings = [self.spellings(label(labels[0])) for labels, _ in branches]
            if all(len(each) == 1 for each in spellings):
                pairs = zip(spellings, branches, strict=True)
                return case([(each[0], result) for each, (_, result) in pairs], key=self.key())
        return case([(self.is_among(labels), result) for labels, result in branches])


class _Booleans(Column):
    def is_gap(self) -> Sql:
        return self.dialect.is_gap(self.raw, floats=False)

    def _literals(self, text: str) -> list[Sql]:
        return [exp.Boolean(this=text == "True")]


class _Dates(Column):
    def number(self) -> Sql:
        return over(self.key(), real(86_400))

    def is_number(self) -> Sql:
        return self.dialect.is_date(self.raw)

    def is_gap(self) -> Sql:
        return self.dialect.is_gap(self.raw, floats=False)

    def key(self) -> Sql:
        return self.dialect.seconds(self.raw)

    def _literals(self, text: str) -> list[Sql]:
        return [real(pd.Timestamp(text).value / 10**9)]


class _Texts(Column):
    """As in a log, the spaces around a label do not count, and an empty one is a gap."""

    def __init__(self, name: str, dialect: Dialect, dtype: Any) -> None:
        super().__init__(name, dialect, dtype)
        self._key = call("COALESCE", call("NULLIF", self.trimmed(), dialect.text("")), dialect.text(MISSING))
        self._folded: dict[str, str] = {}

    def key(self) -> Sql:
        return self._key

    def spellings(self, text: str) -> list[Sql]:
        # A log joins each accent to its letter, and the database may hold them apart.
        apart = unicodedata.normalize("NFD", text)
        if self.dialect.folds_text:
            folded = "".join(sign for sign in apart.casefold() if not unicodedata.combining(sign))
            if (other := self._folded.setdefault(folded, text)) != text:
                raise ValueError(
                    f"Column {self.name!r} has the labels {listed([other, text])}, which {self.dialect.name} "
                    "usually takes for the same. Merge or rename them, and learn again."
                )
        return [self.dialect.text(form) for form in dict.fromkeys([text, apart])]


_BY_KIND: dict[str, type[Column]] = dict.fromkeys("iufm", Column) | {"b": _Booleans, "M": _Dates}


def columns_of(fit: xr.Dataset, names: Sequence[str], dialect: Dialect) -> dict[str, Column]:
    """The named context columns of a fit, each with the type that it had in the log."""
    coords = {name: fit.variables[alias] for name, alias in column_coords(fit).items()}
    columns = {}
    for name in names:
        if name not in coords:
            raise ValueError(f"This fit lacks its context column {name!r}. Use the whole fit.")
        kind = coords[name].attrs.get("spelled", coords[name].dtype.kind)
        columns[name] = _BY_KIND.get(kind, _Texts)(name, dialect, coords[name].dtype)
    return columns
