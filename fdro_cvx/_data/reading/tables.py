"""What every file format offers: a header, and columns that are read on demand."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from ..._core.checks import whole_number
from ..frames import candidates, option
from .files import File
from .text import TEXT, Notation, Parser, Texts, infer_notations

# How far below the top a header is looked for, to word a message.
ROWS_SEARCHED = 50


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_log` that say how a file is laid out."""

    sep: str | None
    decimal: str | None
    encoding: str
    skiprows: int
    sheet: str | int | None

    @classmethod
    def of(
        cls,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
        skiprows: int = 0,
        sheet: str | int | None = None,
    ) -> Self:
        """Check the options as the user gave them."""
        sep = "\t" if sep in ("\\t", "tab") else sep
        if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1 and sep not in '"\r\n'):
            raise ValueError(f"sep must be one character, such as ';' or '\\t', not {sep!r}.")
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        try:
            "".encode(codecs.lookup(encoding).name)
        except (LookupError, TypeError):
            raise ValueError(
                f"encoding must be a name such as 'utf-8' or 'cp1252', not {encoding!r}."
            ) from None
        return cls(sep, decimal, encoding, whole_number(skiprows, "skiprows"), sheet)


def to_text(frame: pd.DataFrame, decimal: str | None = None) -> pd.DataFrame:
    """Write cells of any type as a CSV file would hold them, with "" for a missing value."""

    def spell(value: Any) -> str:
        if isinstance(value, str):
            return value
        if pd.isna(value) is True:
            return ""
        return str(value).replace(".", decimal) if decimal and isinstance(value, float) else str(value)

    columns = {name: pd.array([spell(value) for value in frame[name].array], dtype=TEXT) for name in frame}
    return pd.DataFrame(columns, index=frame.index)


class Table(ABC):
    """A table in a file. Each format is a subclass, which finds the header when it is made.

    Columns are read as text, unless the format stores types. A frame's index holds the numbers that
    an editor or a spreadsheet gives the rows, from 1 at the top of the file. Blank rows are left out.

    Attributes
    ----------
    header
        The names of the columns, as they are written.
    notes
        Sentences for the log's summary, on choices that were made in reading the file.
    """

    stores_types: ClassVar[bool] = False
    # These options of `read_log` mean nothing for the format, and are refused.
    refused_options: ClassVar[tuple[str, ...]] = ("sheet",)

    header: list[str]
    notes: tuple[str, ...] = ()

    def __init__(self, file: File, options: ReadOptions) -> None:
        given = {"sheet": options.sheet is not None, "skiprows": options.skiprows > 0}
        for name in self.refused_options:
            if given[name]:
                raise ValueError(f"{name} (--{name}) does not apply to {file.name!r}. Leave it out.")
        self.file = file
        self.options = options

    @staticmethod
    def split(path: Path) -> Sequence[range | None]:
        """List the parts of a file that `read` can take one at a time. None stands for the whole file."""
        return [None]

    def read(self, places: Mapping[str, int], part: range | None = None) -> pd.DataFrame:
        """Read the columns at these positions in the header, and give them these names."""
        frame = self._read(sorted(set(places.values())), part)
        return pd.DataFrame({name: frame[place] for name, place in places.items()}, frame.index, copy=False)

    @abstractmethod
    def _read(self, places: list[int], part: range | None) -> pd.DataFrame:
        """Read the columns at these distinct positions, and name them by their positions."""

    def parse(self, frame: pd.DataFrame, parsers: Mapping[str, Parser]) -> pd.DataFrame:
        """Convert columns that `read` gave, each by its parser. A column without one stays as it is."""
        texts = {name: Texts.of(frame[name]) for name in frame}
        notations = self.notations(texts)
        parsed = {name: parser(texts[name], notations[name]) for name, parser in parsers.items()}
        return pd.DataFrame({name: parsed.get(name, frame[name]) for name in frame}, frame.index, copy=False)

    def as_written(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give columns that `read` gave as text, with "" for a missing value."""
        return frame

    def notations(self, columns: Mapping[str, Texts]) -> dict[str, Notation]:
        """Say how each column of text writes its numbers."""
        if self.options.decimal:
            return dict.fromkeys(columns, Notation(self.options.decimal, stated=True))
        if (default := self._default_decimal()) is None:
            return dict.fromkeys(columns, Notation())
        return dict(zip(columns, infer_notations(columns.values(), default), strict=True))

    def _default_decimal(self) -> str | None:
        """The decimal mark where no number shows it: "" if it is unknown, and None if it is always a point."""
        return None

    def hint(self, names: Sequence[str]) -> str:
        """Say why some of these columns may be absent from the header. If none is, say nothing."""
        return "" if all(candidates(self.header, name) for name in names) else self._why_absent(names)

    def _why_absent(self, names: Sequence[str]) -> str:
        """Name the option that may bring these columns into the header, if the format has one."""
        return ""

    def _suggest_skiprows(self, top_rows: Iterable[Sequence[str]], names: Sequence[str]) -> str:
        """Name the row at the top of the file that holds more of the names than the header, if one does."""

        def held(row: Sequence[str]) -> int:
            return sum(bool(candidates(row, name)) for name in names)

        scores = [held(row) for row in top_rows]
        if max(scores, default=0) <= held(self.header):
            return ""
        above = scores.index(max(scores))
        return f"The header seems to be row {above + 1}: pass {option('skiprows', above)}."

    def _empty_error(self) -> ValueError:
        below = f" below row {self.options.skiprows}" if self.options.skiprows else ""
        message = f"{self.file.name!r} is empty{below}. Check the export that made it."
        return ValueError(" ".join([message, *self.notes]))
