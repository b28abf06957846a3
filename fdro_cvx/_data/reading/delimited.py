"""CSV and its relatives, split into fields by Arrow.

Arrow counts the fields of every row. pandas does not when it reads only some columns, and would read
an unquoted 1,200 as 1.
"""

import csv
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..._core.arrays import Array, Integers
from ..._core.limits import refuse_long
from ..codes import threads
from .files import File
from .formulas import unescape_formulas
from .tables import ROWS_SEARCHED, ReadOptions, Table
from .text import TEXT, may_hold

_SEPARATORS = ",;\t|"
# Excel takes the separator from a first line such as sep=;
_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t]*\s*', re.IGNORECASE)
# The line that closes a table which was copied with its Markdown code fence.
_CLOSING_FENCE = re.compile("^```\n", re.MULTILINE)
# Text is split in blocks of this many characters, so that only the wanted columns are ever held whole.
_BLOCK_LENGTH = 1 << 21
# A row of more characters than this is taken for an unclosed quotation mark.
_LONGEST_ROW = 1 << 27
# PyArrow 18 overlooks separators that follow a NUL, so a Unicode noncharacter stands in for it.
_NUL_STAND_IN = "\uffff"


def _sniff_separator(line: str) -> str:
    """Find the separator of a header line. A line with none gets a comma."""
    unquoted = re.sub('"[^"]*"|\'', "", line[:10_000])
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=unquoted.count, reverse=True)
    try:
        return sniffer.sniff(unquoted, _SEPARATORS).delimiter
    except csv.Error:
        return ","


def _is_blank(line: str) -> bool:
    return not line.strip(f' \n"{_SEPARATORS}')


def _is_spaced(line: str, sep: str) -> bool:
    """Say whether a header line has spaces after its separators, which then belong to no field."""
    return sep == " " or f"{sep} " in line


def _first_fields(lines: list[str], sep: str | None) -> list[str]:
    """Split the row with which these lines begin. One whose quotation mark is not closed has no fields."""
    sep = sep or _sniff_separator(lines[0])
    try:
        return next(csv.reader(lines, delimiter=sep, skipinitialspace=_is_spaced(lines[0], sep)))
    except csv.Error:
        return []


def _skip_initial_spaces(text: str, sep: str) -> str:
    """Remove the spaces before each field, since Arrow takes a quotation mark after a space literally."""
    ends = re.escape(sep) + "\n"
    return "".join(re.findall(f' *((?:"[^"]*"?)*[^{ends}]*[{ends}]?)', text))


def _split(text: str, sep: str, width: int) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """Split text into a table of the rows that have ``width`` fields, and a list of all other rows."""
    if "\0" in text:
        table, ragged = _split(text.replace("\0", _NUL_STAND_IN), sep, width)
        columns = [pc.replace_substring(column, _NUL_STAND_IN, "\0") for column in table.columns]
        ragged = [row._replace(text=row.text.replace(_NUL_STAND_IN, "\0")) for row in ragged]
        return pa.table(columns, table.column_names), ragged
    ragged = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    names = [str(place) for place in range(width)]
    # Arrow drops a byte-order mark at the start, so it gets one to drop that is not part of the text.
    data = pa.scalar(text.encode("utf-8-sig"), pa.large_binary()).as_buffer()
    table = arrow_csv.read_csv(
        data,
        # Arrow numbers the ragged rows only when it works on one thread.
        arrow_csv.ReadOptions(column_names=names, block_size=data.size, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=sep, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return table, ragged


@dataclass(frozen=True)
class _Rows:
    """Rows that have equally many fields, and the number of each row in its file."""

    fields: pa.Table
    numbers: Integers

    @property
    def width(self) -> int:
        return self.fields.num_columns

    def filled(self, start: int = 0) -> Array:
        """Mark the rows that hold more than spaces in some field, from the position ``start`` on."""
        filled = np.zeros(len(self.numbers), dtype=bool)
        for column in self.fields.columns[start:]:
            filled |= (pc.binary_length(column).to_numpy() > 0) & ~pc.utf8_is_space(column).to_numpy()
            if filled.all():
                break
        return filled

    def without_blanks(self) -> "_Rows":
        filled = self.filled()
        return self if filled.all() else _Rows(self.fields.filter(filled), self.numbers[filled])

    def column(self, place: int) -> list[pa.Array]:
        """Give the chunks of one column. Past the end of the rows, its fields are empty."""
        if place < self.width:
            return self.fields.column(place).chunks
        return [pa.repeat(pa.scalar("", pa.large_string()), len(self.numbers))]


@dataclass(frozen=True)
class _Block:
    """The ``size`` whole rows of some text, and the ``unfinished`` row that it ends in.

    The rows that are not blank are in ``groups`` by their number of fields, and are numbered from 1.
    """

    groups: list[_Rows]
    size: int
    unfinished: str


def _split_block(text: str, sep: str, width: int) -> _Block:
    """Split text that begins with a row."""
    # The text may stop anywhere, even inside quotation marks. In either case this ending makes the
    # unfinished row too long, so that Arrow hands it back as it was written.
    ending = f'{sep * width}"{sep * width}'
    table, (*ragged, unfinished) = _split(text + ending, sep, width)
    numbers = np.arange(1, unfinished.number)
    numbers = np.delete(numbers, [row.number - 1 for row in ragged]) if ragged else numbers
    groups = [_Rows(table, numbers)]
    by_width = defaultdict(list)
    for row in ragged:
        by_width[row.actual_columns].append(row)
    for other_width, rows in by_width.items():
        table, _ = _split("".join(row.text + "\n" for row in rows), sep, other_width)
        groups.append(_Rows(table, np.array([row.number for row in rows])))
    groups = [rows for rows in map(_Rows.without_blanks, groups) if len(rows.numbers)]
    return _Block(groups, unfinished.number - 1, unfinished.text.removesuffix(ending))


def _pieces(stream: IO[str]) -> Iterator[str]:
    """Yield a file's text in blocks that end with a line, unless that is very long."""
    while text := stream.read(_BLOCK_LENGTH):
        yield text + stream.readline(_BLOCK_LENGTH)


def _worked_ahead(
    work: Callable[[str], _Block], texts: Iterable[str]
) -> Iterator[tuple[str, Future[_Block]]]:
    """Yield each text with the work on it, which other threads have begun for the next few as well."""
    begun: deque[tuple[str, Future[_Block]]] = deque()
    with ThreadPoolExecutor(threads()) as pool:
        for text in texts:
            begun.append((text, pool.submit(work, text)))
            if len(begun) > threads():
                yield begun.popleft()
        yield from begun


class DelimitedTable(Table):
    """A text file with a separator between its fields. A row shorter than the header ends in empty fields."""

    def __init__(self, file: File, options: ReadOptions, names: Sequence[str]) -> None:
        super().__init__(file, options, names)
        with file.text(options.encoding) as stream:
            first_row, lines, sep = self._top_lines(stream)
            place = self._header_place(_first_fields(lines[start:], sep) for start in range(len(lines)))
            self._header_row = first_row + place
            self._sep = sep or _sniff_separator(lines[place])
            self._spaced = _is_spaced(lines[place], self._sep)
            self._fenced = any(line.startswith("```") for line in lines[:place])
            # Arrow must be told the number of fields, so the csv module splits this one row.
            reader = csv.reader(
                chain(lines[place:], stream), delimiter=self._sep, skipinitialspace=self._spaced
            )
            try:
                header = next(reader)
            except csv.Error:
                raise self._unclosed_quote_error(self._header_row) from None
        self._lines_above_body = self._header_row - 1 + reader.line_num
        self.header = unescape_formulas(pd.Series(header, dtype=TEXT)).tolist()
        if place:
            self._note_header(self._header_row)

    def _top_lines(self, stream: IO[str]) -> tuple[int, list[str], str | None]:
        """Give the lines that may be the header, after the number of the first, and any stated separator."""
        sep = self.options.sep
        numbered = islice(enumerate(stream, 1), self.options.skiprows, None)
        for number, line in numbered:
            line = line.lstrip("\ufeff")
            if "\0" in line:
                raise self.file.encoding_error(self.options.encoding)
            if stated := _SEP_LINE.fullmatch(line):
                sep = sep or stated[1]
            elif not _is_blank(line):
                return number, [line, *islice(stream, ROWS_SEARCHED - 1)], sep
        raise self._empty_error()

    def _split_text(self, text: str) -> _Block:
        if self._fenced:
            text = _CLOSING_FENCE.sub("\n", text)
        if self._spaced:
            text = _skip_initial_spaces(text, self._sep)
        return _split_block(text, self._sep, len(self.header))

    def _split_all(self, stream: IO[str]) -> Iterator[_Block]:
        """Split the rest of a file. If the last block has an unfinished row, its quotation mark is not closed.

        Each piece is split as if it began with a row. Where a quoted line end proves that wrong, it is split again.
        """
        unfinished = ""
        waiting = ""
        for text, guess in _worked_ahead(self._split_text, _pieces(stream)):
            waiting += text
            # A very long row is split again only when it has doubled.
            if len(waiting) >= len(unfinished):
                block = self._split_text(unfinished + waiting) if unfinished else guess.result()
                yield block
                unfinished = block.unfinished
                waiting = ""
                if len(unfinished) > _LONGEST_ROW:
                    return
        if unfinished:
            yield self._split_text(unfinished + waiting + "\n" * (not waiting.endswith("\n")))

    def _blocks(self, stream: IO[str]) -> Iterator[list[_Rows]]:
        """Yield the rows below the header that are not blank, a block of the file at a time."""
        for _ in range(self._lines_above_body):
            stream.readline()
        last_row = self._header_row
        unfinished = ""
        for block in self._split_all(stream):
            groups = [_Rows(rows.fields, last_row + rows.numbers) for rows in block.groups]
            last_row += block.size
            unfinished = block.unfinished
            refuse_long(last_row - self._header_row)
            yield groups
        if unfinished:
            raise self._unclosed_quote_error(last_row + 1)

    def _refuse_long_rows(self, block: list[_Rows], first_row_of_width: dict[int, int]) -> None:
        """Refuse fields past the header, unless they are empty and every row so far has some."""
        width = len(self.header)
        faulty = [number for rows in block for number in rows.numbers[rows.filled(width)][:1]]
        if not faulty and any(other <= width for other in first_row_of_width):
            faulty = [number for other, number in first_row_of_width.items() if other > width]
        if faulty:
            raise ValueError(
                f"Row {min(faulty)} of {self.file.name!r} has more fields than the {width} of the header. Put "
                f'quotation marks around any value that holds {self._sep!r}, as in "1{self._sep}200". If the '
                "header is another row or the separator another sign, use skiprows (--skiprows) or sep (--sep)."
            )

    def _read(self, places: list[int], part: range | None) -> pd.DataFrame:
        numbers: list[Integers] = [np.empty(0, dtype=np.int64)]
        chunks: dict[int, list[pa.Array]] = {place: [] for place in places}
        first_row_of_width: dict[int, int] = {}
        with self.file.text(self.options.encoding) as stream:
            for block in self._blocks(stream):
                for rows in block:
                    first_row_of_width.setdefault(rows.width, rows.numbers[0])
                    numbers.append(rows.numbers)
                    for place in places:
                        chunks[place] += rows.column(place)
                self._refuse_long_rows(block, first_row_of_width)
        index = pd.Index(np.concatenate(numbers), copy=False)
        columns = {}
        for place in places:
            text = pa.chunked_array(chunks.pop(place), pa.large_string())
            column = pd.Series(pd.arrays.ArrowStringArray(text), index, copy=False)
            escaped = any(may_hold(chunk, b"'") for chunk in text.chunks)
            columns[place] = unescape_formulas(column) if escaped else column
        frame = pd.DataFrame(columns, index, copy=False)
        return frame.sort_index() if len(first_row_of_width) > 1 else frame

    def _default_decimal(self) -> str | None:
        # Semicolons separate the fields where commas mark decimals, but they do so elsewhere too.
        return {",": None, ";": ""}.get(self._sep, ".")

    def _why_absent(self) -> str:
        if len(self.header) == 1:
            return f"The header has no {self._sep!r} in it: name the separator with sep (--sep)."
        return ""

    def _unclosed_quote_error(self, row: int) -> ValueError:
        return ValueError(
            f"Row {row} of {self.file.name!r} has an unclosed quotation mark. Close or remove it."
        )
