"""Excel workbooks."""

import warnings
from collections.abc import Sequence

import pandas as pd

from ..._core.checks import listed, suggestion
from .files import File
from .tables import ROWS_SEARCHED, ReadOptions, Table, to_text


class WorkbookTable(Table):
    """One sheet of an xlsx file, which is held in memory as text."""

    refused_options = ()

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        cells = to_text(self._read_sheet(), options.decimal)
        self._top_rows = cells.head(options.skiprows + ROWS_SEARCHED).to_numpy().tolist()
        cells.index += 1
        cells = cells.iloc[options.skiprows :]
        cells = cells.loc[[bool("".join(row).strip()) for row in cells.to_numpy()]]
        if cells.empty:
            raise self._empty_error()
        self.header = cells.iloc[0].tolist()
        self._body = cells.iloc[1:]

    def _read_sheet(self) -> pd.DataFrame:
        """Read every cell of the sheet that the user chose, or else of the first, with a note."""
        wanted = self.options.sheet
        with self.file.open(seekable=True) as stream, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it skips, none of which hold values.
            warnings.filterwarnings("ignore", module="openpyxl")
            try:
                book = pd.ExcelFile(stream, engine="openpyxl")
                names = book.sheet_names
                sheet = names[wanted or 0] if wanted is None or wanted in range(len(names)) else wanted
                if sheet not in names:
                    raise ValueError(
                        f"{self.file.name!r} has no sheet {wanted!r}. {suggestion(wanted, names)}"
                    )
                cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
            except (KeyError, SyntaxError) as error:  # A part of the archive is absent, or is broken XML.
                raise self.file.damage_error(error) from None
        if wanted is None and len(names) > 1:
            self.notes = (
                f"Of the sheets {listed(names)}, the first was read. Choose one with sheet (--sheet).",
            )
        return cells

    def _read(self, places: list[int], part: range | None) -> pd.DataFrame:
        return self._body[places]

    def _why_absent(self, names: Sequence[str]) -> str:
        return " ".join([self._suggest_skiprows(self._top_rows, names), *self.notes]).strip()
