"""CSV and its relatives.

The csv module splits the rows, because pandas does not count their fields when it reads only some
columns, and an unquoted 1,200 would then be read as 1.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from ..log import refuse_long
from .files import File
from .spreadsheet import unguarded
from .tables import ROWS_SEARCHED, Options, Table

_SEPARATORS = ",;\t|"
# So few rows are freed before they wake Python's garbage collector.
_ROWS_AT_ONCE = 300
_LONGEST_FIELD = 1 << 30


def _separator(line: str) -> str:
    sniffer, unquoted = csv.Sniffer(), re.sub('"[^"]*"|\'', "", line[:10_000])
    sniffer.preferred = sorted(_SEPARATORS, key=unquoted.count, reverse=True)
    try:
        return sniffer.sniff(unquoted, _SEPARATORS).delimiter
    except csv.Error:
        return ","


class Delimited(Table):
    """A text file with a separator between its fields."""

    def __init__(self, file: File, options: Options) -> None:
        super().__init__(file, options)
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
        with file.text(options.encoding) as stream:
            self.header = unguarded(pd.Series(next(self._records(stream)), dtype="string")).tolist()
        self.doubt = {",": None, ";": ""}.get(self.sep, ".")

    def _records(self, stream: IO[str]) -> Iterator[list[str]]:
        """The header, the rows, and an empty row, unless an unclosed quotation mark swallows that."""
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
        spaced = self.sep == " " or f"{self.sep} " in line
        return csv.reader(chain([line], stream, ["\n"]), delimiter=self.sep, skipinitialspace=spaced)

    def hint(self, names: Sequence[str]) -> str:
        with self.file.text(self.options.encoding) as stream:
            lines = [line.replace('"', "") for line in islice(stream, self.header_row + ROWS_SEARCHED)]
        rows = (line.split(self.options.sep or _separator(line)) for line in lines)
        if lower := self._lower_header(rows, names):
            return lower
        if len(self.header) == 1:
            return f"The header has no {self.sep!r} in it: name the separator with sep (--sep)."
        return ""

    def _too_long(self, row: int) -> ValueError:
        return ValueError(
            f"Row {row} of {self.file.name!r} has more fields than the {len(self.header)} of the header. Put "
            f'quotation marks around any value that holds {self.sep!r}, as in "1{self.sep}200". If the '
            "header is another row or the separator another sign, use skiprows (--skiprows) or sep (--sep)."
        )

    def _batches(self, records: Iterator[list[str]]) -> Iterator[tuple[list[int], list[list[str]]]]:
        """The rows that are not blank and their numbers. A short row ends in gaps."""
        width, row = len(self.header), self.header_row
        fields, shortest, first_long = next(records), width + 1, 0
        while batch := list(islice(records, _ROWS_AT_ONCE)):
            numbers, rows = [], []
            for fields in batch:
                row += 1
                if not (fields and (fields[0].strip() or "".join(fields).strip())):
                    continue
                if len(fields) != width:
                    if "".join(fields[width:]).strip():
                        raise self._too_long(row)
                    first_long = first_long or row * (len(fields) > width)
                if len(fields) < shortest:
                    shortest = len(fields)
                numbers.append(row)
                rows.append(fields if len(fields) >= width else fields + [""] * width)
            # Empty fields past the header are harmless only if every row has them.
            if first_long and shortest <= width:
                raise self._too_long(first_long)
            refuse_long(row - self.header_row - 1)
            yield numbers, rows
        if fields:
            raise ValueError(
                f"Row {row} of {self.file.name!r} has an unclosed quotation mark. Close or remove it."
            )

    def read(self, places: Sequence[int]) -> pd.DataFrame:
        index, parts = [], {place: list[pa.Array]() for place in places}
        with self.file.text(self.options.encoding) as stream:
            for numbers, rows in self._batches(self._records(stream)):
                index.append(np.array(numbers, dtype=np.int64))
                for place, part in parts.items():
                    part.append(pa.array([fields[place] for fields in rows], pa.large_string()))
        columns = {place: pd.arrays.ArrowStringArray(pa.concat_arrays(parts.pop(place))) for place in places}
        frame = pd.DataFrame(columns, np.concatenate(index), copy=False)
        return pd.DataFrame({place: unguarded(frame[place]) for place in places}, frame.index, copy=False)
