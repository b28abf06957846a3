"""Which reader takes which file."""

from os import PathLike

from .delimited import DelimitedTable
from .files import File
from .json_lines import JsonLinesTable
from .parquet import ParquetTable
from .tables import ReadOptions, Table
from .workbook import WorkbookTable

# A file with any other extension is read as CSV.
FORMATS: dict[str, type[Table]] = {
    ".parquet": ParquetTable,
    ".pq": ParquetTable,
    ".jsonl": JsonLinesTable,
    ".ndjson": JsonLinesTable,
    ".json": JsonLinesTable,
    ".xlsx": WorkbookTable,
    ".xlsm": WorkbookTable,
}
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers")


def open_table(path: str | PathLike[str], options: ReadOptions) -> Table:
    """Open a file in the format that its extension names, and read its header."""
    file = File(path)
    if file.suffix in _UNREADABLE:
        raise ValueError(f"{file.suffix} files cannot be read. Save {file.name!r} as .xlsx or .csv.")
    return FORMATS.get(file.suffix, DelimitedTable)(file, options)
