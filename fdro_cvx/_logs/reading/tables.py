"""What every kind of file offers: a header, and its columns on demand.

Parquet has types. Every other kind gives text, in a frame whose index is the row as an editor or a
spreadsheet numbers it. Blank rows are left out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ..frames import candidates, option
from .files import File

TEXT = pd.StringDtype("pyarrow")
# How far below the top a header is looked for, to word a message.
ROWS_SEARCHED = 50


@dataclass(frozen=True)
class Options:
    """How to read a file, as ``read_log`` documents."""

    sep: str | None
    decimal: str | None
    encoding: str
    skiprows: int
    sheet: str | int | None


class Table:
    """A table in a file. ``doubt`` is the decimal mark when no number shows it, or None if it is fixed."""

    header: list[str]
    frame: pd.DataFrame
    is_text = True
    doubt: str | None = None
    notes: tuple[str, ...] = ()

    def __init__(self, file: File, options: Options) -> None:
        self.file, self.options = file, options

    def read(self, places: Sequence[int]) -> pd.DataFrame:
        """The columns at these positions, named by them."""
        return self.frame[list(places)]

    def hint(self, names: Sequence[str]) -> str:
        """Why these columns might be absent from the header."""
        return ""

    def _empty(self) -> ValueError:
        below = f" below row {self.options.skiprows}" if self.options.skiprows else ""
        return ValueError(f"{self.file.name!r} is empty{below}. Check the export that made it.")

    def _lower_header(self, rows: Iterable[Sequence[str]], names: Sequence[str]) -> str:
        """A sentence on the row, counted from the top, that holds more of the names than the header."""

        def held(row: Sequence[str]) -> int:
            return sum(bool(candidates(row, name)) for name in names)

        scores = [held(row) for row in rows]
        if max(scores, default=0) <= held(self.header):
            return ""
        above = scores.index(max(scores))
        return f"The header seems to be row {above + 1}: pass {option('skiprows', above)}."
