"""The header and the columns of each kind of file.

Parquet has types. Every other kind gives text, in a frame whose index is the row as an editor or a
spreadsheet numbers it. Blank rows are left out.
"""

import csv
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from .._base.checks import listed, suggestion
from .files import File
from .frames import as_frame, candidates, option
from .log import refuse_long

TEXT = pd.StringDtype("pyarrow")
_SEPARATORS = ",;\t|"
_FIELDS_AT_ONCE = 1 << 20
_ROWS_SEARCHED = 50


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


def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=line.count, reverse=True)
    try:
        return sniffer.sniff(re.sub('"[^"]*"', "", line)[:10_000], _SEPARATORS).delimiter
    except csv.Error:
        return ","


class Delimited(Table):
    """CSV and its relatives."""

    def __init__(self, file: File, options: Options) -> None:
        super().__init__(file, options)
        with file.text(options.encoding) as stream:
            self._read_header(stream)
        self.doubt = {",": None, ";": ""}.get(self.sep, ".")

    def _read_header(self, stream: IO[str]) -> None:
        self.header_row = self.options.skiprows
        for line in islice(stream, self.options.skiprows, None):
            self.header_row += 1
            if (line := line.lstrip("\ufeff")).strip(f' \n"{_SEPARATORS}'):
                break
        else:
            raise self._empty()
        if "\0" in line:
            raise self.file.not_text(self.options.encoding)
        self.sep = self.options.sep or _separator(line)
        self.spaced = self.sep == " " or f"{self.sep} " in line
        try:
            lines = (part for parts in ([line], stream) for part in parts)
            self.header = next(csv.reader(lines, delimiter=self.sep, skipinitialspace=self.spaced))
        except csv.Error:
            raise ValueError(
                f"Row {self.header_row} of {self.file.name!r} is no header: a name in it has no end. "
                "Look for an unclosed quotation mark."
            ) from None

    def hint(self, names: Sequence[str]) -> str:
        with self.file.text(self.options.encoding) as stream:
            lines = [line.replace('"', "") for line in islice(stream, self.header_row + _ROWS_SEARCHED)]
        if lower := self._lower_header(
            (line.split(self.options.sep or _separator(line)) for line in lines), names
        ):
            return lower
        if len(self.header) == 1:
            return f"The header has no {self.sep!r} in it: name the separator with sep (--sep)."
        return ""

    def _too_long(self, row: int) -> ValueError:
        return ValueError(
            f"Row {row} of {self.file.name!r} has more fields than the {len(self.header)} of the header. "
            f'Put quotation marks around any value that holds {self.sep!r}, as in "1{self.sep}200". If '
            "the header is another row, or the separator another sign, use skiprows (--skiprows) or sep (--sep)."
        )

    def _chunks(self, stream: IO[str], places: Sequence[int]) -> Iterator[pd.DataFrame]:
        # pandas' usecols would hide rows that are too long. So an unused column is read as a few bytes,
        # which costs next to nothing, and one more column catches what spills over.
        columns = range(len(self.header) + 1)
        return pd.read_csv(
            stream,
            sep=self.sep,
            names=columns,
            index_col=False,
            dtype={place: object if place in places else "S8" for place in columns},
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=self.spaced,
            low_memory=False,
            chunksize=max(_FIELDS_AT_ONCE // len(columns), 1),
        )

    def read(self, places: Sequence[int]) -> pd.DataFrame:
        parts, rows = [], 0
        with self.file.text(self.options.encoding) as stream, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            self._read_header(stream)
            try:
                for chunk in self._chunks(stream, places):
                    chunk.index += self.header_row + 1
                    if (spilled := _filled(chunk.iloc[:, -1:])).any():
                        raise self._too_long(chunk.index[np.argmax(spilled)])
                    parts.append(chunk[list(places)][_filled(chunk)].astype(TEXT))
                    refuse_long(rows := rows + len(chunk))
            except pd.errors.ParserWarning:
                raise self._too_long(self.header_row + rows + 1) from None
            except pd.errors.ParserError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise self._too_long(self.header_row + int(line[1])) from None
                raise ValueError(
                    f"{self.file.name!r} cannot be split into rows: {str(error).strip()}. Look for an "
                    "unclosed quotation mark."
                ) from None
        return pd.concat(parts) if parts else pd.DataFrame(columns=list(places), dtype=TEXT)


def _filled(frame: pd.DataFrame) -> np.ndarray:
    """Which rows hold more than spaces. A row is looked at only until it is known to."""
    blank = np.arange(len(frame))
    for name in frame:
        values = frame[name].to_numpy()[blank]
        if values.dtype.kind == "S":
            blank = blank[np.strings.strip(values) == b""]
        else:
            blank = blank[[not text.strip() for text in values]]
        if not len(blank):
            break
    filled = np.ones(len(frame), dtype=bool)
    filled[blank] = False
    return filled


def as_text(frame: pd.DataFrame, decimal: str | None = None) -> pd.DataFrame:
    """Cells of any type as a CSV file would have them."""

    def spell(value: Any) -> str:
        if isinstance(value, str):
            return value
        if pd.isna(value) is True:
            return ""
        return str(value).replace(".", decimal) if decimal and isinstance(value, float) else str(value)

    columns = {name: pd.array([spell(value) for value in frame[name].array], dtype=TEXT) for name in frame}
    return pd.DataFrame(columns, index=frame.index)


class Workbook(Table):
    """One sheet of an xlsx file."""

    def __init__(self, file: File, options: Options) -> None:
        super().__init__(file, options)
        cells = as_text(self._cells(), options.decimal)
        self.top = cells.head(options.skiprows + _ROWS_SEARCHED).to_numpy().tolist()
        cells.index += 1
        cells = cells.iloc[options.skiprows :]
        cells = cells[_filled(cells)]
        if cells.empty:
            raise ValueError(" ".join([str(self._empty()), *self.notes]))
        self.header, self.frame = cells.iloc[0].tolist(), cells.iloc[1:]

    def _cells(self) -> pd.DataFrame:
        wanted = self.options.sheet
        with self.file.open(seekable=True) as stream, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it skips, none of which hold values.
            warnings.filterwarnings("ignore", module="openpyxl")
            try:
                book = pd.ExcelFile(stream, engine="openpyxl")
                names = book.sheet_names
                sheet = names[wanted or 0] if wanted is None or wanted in range(len(names)) else wanted
                cells = (
                    pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
                    if sheet in names
                    else None
                )
            except (KeyError, SyntaxError) as error:  # A part of the archive is absent, or is broken XML.
                raise OSError(error) from None
        if cells is None:
            raise ValueError(f"{self.file.name!r} has no sheet {wanted!r}. {suggestion(wanted, names)}")
        if wanted is None and len(names) > 1:
            self.notes = (f"Read the first of the sheets {listed(names)}. Choose with sheet (--sheet).",)
        return cells

    def hint(self, names: Sequence[str]) -> str:
        return " ".join([self._lower_header(self.top, names), *self.notes]).strip()


class JsonLines(Table):
    """One JSON object on each line."""

    def __init__(self, file: File, options: Options) -> None:
        super().__init__(file, options)
        parts, rows = [], 0
        with file.text(options.encoding) as stream:
            lines = islice(enumerate(stream, 1), options.skiprows, None)
            records = ((row, self._record(row, line)) for row, line in lines if line.strip())
            while batch := dict(islice(records, 1 << 16)):
                refuse_long(rows := rows + len(batch))
                parts.append(
                    as_text(pd.DataFrame(list(batch.values()), list(batch), dtype=object), options.decimal)
                )
        if not parts:
            raise self._empty()
        frame = pd.concat(parts).fillna("")
        self.header, self.frame = list(frame.columns), frame.set_axis(range(frame.shape[1]), axis=1)

    def _record(self, row: int, line: str) -> dict[str, Any]:
        try:
            record = json.loads(line.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ValueError(
                f"Row {row} of {self.file.name!r} is not one JSON object: it starts {line.strip()[:40]!r}. "
                'JSON Lines has a whole record, such as {"action": "a", "reward": 1}, on each line.'
            )
        return record


class Parquet(Table):
    """A Parquet file, of which only the wanted columns are read."""

    is_text = False

    def __init__(self, file: File, options: Options) -> None:
        import pyarrow.parquet as pq

        super().__init__(file, options)
        with file.open(seekable=True) as stream:
            parquet = pq.ParquetFile(stream)
            self.header, self.rows = parquet.schema_arrow.names, parquet.metadata.num_rows
        refuse_long(self.rows)

    def read(self, places: Sequence[int]) -> pd.DataFrame:
        import pyarrow.parquet as pq

        index = pd.RangeIndex(1, self.rows + 1)
        if not places:
            return pd.DataFrame(index=index)
        with self.file.open(seekable=True) as stream:
            table = pq.ParquetFile(stream).read([self.header[place] for place in places], use_threads=False)
        # Without pandas' metadata, a saved index is a column like any other.
        frame = as_frame(table.replace_schema_metadata())
        return frame.set_axis(index).set_axis(list(places), axis=1)


FORMATS: dict[str, type[Table]] = {
    ".parquet": Parquet,
    ".pq": Parquet,
    ".jsonl": JsonLines,
    ".ndjson": JsonLines,
    ".json": JsonLines,
    ".xlsx": Workbook,
    ".xlsm": Workbook,
}
