"""Excel workbooks."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import numpy as np
import pandas as pd

from ..._core.arrays import Array
from ..._core.checks import listed, suggestion
from ..frames import Header, counted
from .files import File
from .tables import ROWS_SEARCHED, ReadOptions, Table, names_held, to_text
from .text import TEXT

_FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[ />]")
_COMPUTE_ON_OPENING = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


@dataclass(frozen=True)
class _Markup:
    """What pandas does not report of a sheet. Rows count from 1, and columns from 0.

    Attributes
    ----------
    merged
        The rows and the columns of each range of merged cells.
    uncomputed
        The text of each formula whose result the file does not store, by its row and column.
    """

    merged: list[tuple[range, range]]
    uncomputed: dict[tuple[int, int], str]

    @classmethod
    def of(cls, sheet: bytes, workbook: bytes) -> Self:
        """Read the XML of a sheet and of its workbook."""
        from openpyxl.utils import coordinate_to_tuple, range_boundaries
        from openpyxl.xml.functions import iterparse

        merged = []
        formulas = {}
        results = {}
        row = 0
        for _, element in iterparse(BytesIO(sheet)) if _FORMULA_OR_MERGE.search(sheet) else ():
            if element.tag.endswith("}mergeCell"):
                left, top, right, bottom = range_boundaries(element.get("ref"))
                merged.append((range(top, bottom + 1), range(left - 1, right)))
            elif element.tag.endswith("}row"):
                row = int(element.get("r", row + 1))
                for place, cell in enumerate(element):
                    if (formula := cell.find("{*}f")) is not None:
                        column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else place
                        formulas[row, column] = f"={formula.text or ''}"
                        results[row, column] = cell.findtext("{*}v") or (
                            "" if cell.get("t") == "str" else None
                        )
                element.clear()
        # XlsxWriter stores 0 for every result, and asks the spreadsheet to compute them on opening.
        placeholders = set(results.values()) == {"0"} and _COMPUTE_ON_OPENING.search(workbook)
        return cls(merged, {at: text for at, text in formulas.items() if placeholders or results[at] is None})

    def grid(self, cells: pd.DataFrame) -> Array:
        """Give the text of a sheet's cells as an array, with each formula in place of a result that is not stored."""
        rows = max([len(cells), *(row for row, _ in self.uncomputed)])
        width = max([cells.shape[1], *(column + 1 for _, column in self.uncomputed)])
        grid = np.full((rows, width), "", dtype=object)
        grid[: len(cells), : cells.shape[1]] = cells.to_numpy(object)
        for (row, column), formula in self.uncomputed.items():
            grid[row - 1, column] = formula
        return grid


def _fill(grid: Array, merged: list[tuple[range, range]]) -> None:
    """Copy the first cell of each range of rows and columns to the rest of that range."""
    for down, across in merged:
        grid[down[0] - 1 : down[-1], across[0] : across.stop] = grid[down[0] - 1, across[0]]


class WorkbookTable(Table):
    """One sheet of an xlsx file, which is held in memory as text.

    A merged cell gives its value to every row that it covers, and a formula gives its stored result.
    """

    refused_options = ()
    typed_cells = True

    def __init__(self, file: File, options: ReadOptions, names: Sequence[str]) -> None:
        super().__init__(file, options, names)
        cells, markup = self._read_sheet()
        grid = markup.grid(cells)
        filled = [row for row in range(options.skiprows + 1, len(grid) + 1) if "".join(grid[row - 1]).strip()]
        if not filled:
            raise self._empty_error()
        merged = [(down, across) for down, across in markup.merged if grid[down[0] - 1 :, across[0] :].size]
        # A name that is merged across columns names only the first, so the header is filled only downwards.
        _fill(grid, [(down, across[:1]) for down, across in merged])
        place = self._header_place(grid[row - 1].tolist() for row in filled[:ROWS_SEARCHED])
        self.header = grid[filled[place] - 1].tolist()
        if place:
            self._note_header(filled[place])
        header = Header(self.header)
        named = {column for name in names for column in header.candidates(name)}
        # The header goes on for as many rows as the name of a column that is read is merged over.
        ends = (down[-1] for down, across in merged if filled[place] in down and across[0] in named)
        header_end = max(ends, default=filled[place])
        merged = [(down, across) for down, across in merged if down[0] > header_end]
        _fill(grid, merged)
        if used := sum(any(column in across for column in named) for _, across in merged):
            self.notes += (f"Gave the value of {counted(used, 'merged cell')} to every cell that it covers.",)
        for (row, column), formula in markup.uncomputed.items():
            if row > header_end and column in named:
                raise ValueError(
                    f"Column {self.header[column]!r} has formulas whose results {file.name!r} does not store; "
                    f"row {row} holds {formula[:60]!r}. Open the file in a spreadsheet and save it again."
                )
        body = np.array([row for row in filled if row > header_end], dtype=int)
        self._body = pd.DataFrame(grid[body - 1], body, dtype=TEXT)

    def _chosen_sheet(self, book: pd.ExcelFile) -> str:
        """Name the sheet that the user chose, or else the first that has the most of the named columns."""
        wanted = self.options.sheet
        sheets = book.sheet_names
        if wanted is not None:
            sheet = sheets[wanted] if wanted in range(len(sheets)) else wanted
            if sheet not in sheets:
                raise ValueError(f"{self.file.name!r} has no sheet {wanted!r}. {suggestion(wanted, sheets)}")
            return str(sheet)
        if len(sheets) == 1:
            return sheets[0]

        def held(sheet: str) -> int:
            rows = self.options.skiprows + ROWS_SEARCHED
            top = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=rows)
            return max((names_held(row, self.names) for row in top.to_numpy().tolist()), default=0)

        sheet = max(sheets, key=held)
        which = "the first" if sheet == sheets[0] else repr(sheet)
        self.notes = (f"Of the sheets {listed(sheets)}, {which} was read. Choose one with sheet (--sheet).",)
        return sheet

    def _read_sheet(self) -> tuple[pd.DataFrame, _Markup]:
        """Read every cell of the chosen sheet as text."""
        from openpyxl.reader.excel import ExcelReader

        with self.file.open(seekable=True) as stream, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it skips, none of which hold values.
            warnings.filterwarnings("ignore", module="openpyxl")
            try:
                reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
                reader.read()
                book = pd.ExcelFile(reader.wb, engine="openpyxl")
                sheet = self._chosen_sheet(book)
                cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
                parts = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
                markup = _Markup.of(
                    *map(reader.archive.read, (parts[sheet], reader.parser.workbook_part_name))
                )
            except (KeyError, SyntaxError) as error:  # A part of the archive is absent, or is broken XML.
                raise self.file.damage_error(error) from None
        return to_text(cells, self.options.decimal), markup

    def _read(self, places: list[int], part: range | None) -> pd.DataFrame:
        return self._body[places]

    def _why_absent(self) -> str:
        return " ".join(self.notes)
