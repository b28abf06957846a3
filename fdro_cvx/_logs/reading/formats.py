"""Workbooks, JSON Lines and Parquet."""

import json
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd

from ..._base.checks import listed, suggestion
from ..frames import as_frame
from ..log import refuse_long
from .files import File
from .tables import ROWS_SEARCHED, TEXT, Options, Table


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
        self.top = cells.head(options.skiprows + ROWS_SEARCHED).to_numpy().tolist()
        cells.index += 1
        cells = cells.iloc[options.skiprows :]
        cells = cells.loc[[bool("".join(row).strip()) for row in cells.to_numpy()]]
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
            self.notes = (
                f"Of the sheets {listed(names)}, the first was read. Choose one with sheet (--sheet).",
            )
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
        return as_frame(table).set_axis(index).set_axis(list(places), axis=1)


FORMATS: dict[str, type[Table]] = {
    ".parquet": Parquet,
    ".pq": Parquet,
    ".jsonl": JsonLines,
    ".ndjson": JsonLines,
    ".json": JsonLines,
    ".xlsx": Workbook,
    ".xlsm": Workbook,
}
