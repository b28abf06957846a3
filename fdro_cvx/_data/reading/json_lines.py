"""JSON Lines.

`json.loads` parses the lines, because `pyarrow.json` refuses a field that is a number on one line
and a string on another, and rounds long integer codes to floats.
"""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd

from ..._core.limits import refuse_long
from .files import File
from .tables import ReadOptions, Table, to_text

# Records are turned into columns in batches, since Python's dicts take far more memory than the text.
_RECORDS_AT_ONCE = 1 << 16


class JsonLinesTable(Table):
    """A file with one JSON object on each line, which is held in memory as text. Each key is a column."""

    typed_cells = True

    def __init__(self, file: File, options: ReadOptions, names: Sequence[str]) -> None:
        super().__init__(file, options, names)
        batches = []
        with file.text(options.encoding) as stream:
            lines = islice(enumerate(stream, 1), options.skiprows, None)
            records = ((row, self._record(row, line)) for row, line in lines if line.strip())
            while batch := dict(islice(records, _RECORDS_AT_ONCE)):
                cells = pd.DataFrame(list(batch.values()), list(batch), dtype=object)
                batches.append(to_text(cells, options.decimal))
                refuse_long(sum(map(len, batches)))
        if not batches:
            raise self._empty_error()
        body = pd.concat(batches).fillna("")
        self.header = list(body.columns)
        self._body = body.set_axis(range(len(self.header)), axis=1)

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

    def _read(self, places: list[int], part: range | None) -> pd.DataFrame:
        return self._body[places]
