"""A folder or a glob of files, as partitions."""

import glob
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from .._base.checks import listed
from .._logs.frames import as_frame, candidates, counted, find_columns, tidy
from .._logs.reading.files import File
from .._logs.reading.formats import FORMATS, Parquet
from .._logs.reading.read import column_texts, header_hint, named_columns
from .._logs.reading.tables import TEXT, Table
from .._logs.reading.text import Notation, quantity, typed
from .._logs.roles import QUANTITIES, Roles
from .cluster import require
from .origin import Origin
from .partitions import Partitions, task

# Row groups of one Parquet file are joined into partitions of about this many rows.
PARTITION_ROWS = 1_000_000
# Dask ends the CSV files that it writes with .part.
_DATA = {".csv", ".tsv", ".part", *FORMATS}
# A row's label holds the number of its file above this many bits, and its own number below.
_ROW_BITS = 40


@dataclass(frozen=True)
class _Place:
    """A row's label in a message, after the word "row"."""

    file: str
    row: int

    def __repr__(self) -> str:
        return f"{self.row} of {self.file!r}"


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _files(path: str) -> tuple[Path, list[Path], list[str]]:
    """The common folder, the files to read below it in order, and the names of those left out."""
    root, others = Path(path).expanduser().absolute(), []
    if root.is_dir():
        found = sorted(each for each in root.rglob("*") if not _is_hidden(each.relative_to(root)))
        found = [each for each in found if each.is_file()]
        others = [each for each in found if _DATA.isdisjoint(suffix.lower() for suffix in each.suffixes)]
        found = sorted(set(found) - set(others))
    else:
        names = map(Path, glob.glob(os.path.expanduser(path), recursive=True))
        found = sorted(
            each.absolute() for each in names if each.is_file() and not _is_hidden(Path(each.name))
        )
        while glob.has_magic(str(root)) and not root.is_dir():
            root = root.parent
    if not found:
        raise ValueError(
            f"{path!r} holds no Parquet or CSV file. Check the path, or name the files by a glob."
        )
    return root, found, [str(each.relative_to(root)) for each in others]


@dataclass(frozen=True)
class _Member:
    """One file as it was when the log was read. ``keys`` are the columns that folders like day=3 give."""

    path: Path
    name: str
    number: int
    stamp: tuple[int, int]
    keys: dict[str, str]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _row_groups(path: Path) -> list[tuple[int, list[int]]]:
    """The first row and the row groups of each partition of a Parquet file."""
    import pyarrow.parquet as pq

    with File(path).open(seekable=True) as stream:
        metadata = pq.read_metadata(stream)
    runs: list[tuple[int, list[int]]] = [(0, [])]
    rows = 0
    for group in range(metadata.num_row_groups):
        if rows - runs[-1][0] >= PARTITION_ROWS:
            runs.append((rows, []))
        runs[-1][1].append(group)
        rows += metadata.row_group(group).num_rows
    return runs


def _columns(table: Table, roles: Roles, names: list[str], run: Any) -> pd.DataFrame:
    """A file's own columns. Quantities in text become numbers, and labels stay as they are written."""
    places = find_columns(table.header, names, header_hint(table, names))
    if run is not None:
        import pyarrow.parquet as pq

        wanted = list(dict.fromkeys(table.header[place] for place in places.values()))
        with table.file.open(seekable=True) as stream:
            frame = as_frame(pq.ParquetFile(stream).read_row_groups(run[1], wanted, use_threads=False))
        frame.index = pd.RangeIndex(run[0] + 1, run[0] + 1 + len(frame))
        return pd.DataFrame({name: frame[table.header[place]] for name, place in places.items()}, copy=False)
    frame = named_columns(table, places)
    texts = column_texts(table, frame) if len(frame) else {}
    for role, name in roles.single.items():
        if role in QUANTITIES and name in texts:
            frame[name] = quantity(*texts[name], words=role == "reward")
    return frame


def _read(open_table: Callable[[Path], Table], roles: Roles, member: _Member, run: Any) -> pd.DataFrame:
    if not member.path.exists() or _stamp(member.path) != member.stamp:
        raise ValueError(
            f"{member.name!r} has changed or moved since it was read, or a worker cannot see it. Read it "
            "again, from a path that every worker shares."
        )
    try:
        table, keys = open_table(member.path), list(member.keys)
        given = {
            name: member.keys[keys[found[0]]]
            for name in roles.names
            if (found := candidates(keys, name)) and not candidates(table.header, name)
        }
        frame = _columns(table, roles, [name for name in roles.names if name not in given], run)
    except ValueError as error:
        raise ValueError(
            str(error) if repr(member.name) in str(error) else f"In {member.name!r}: {error}"
        ) from None
    for name, value in given.items():
        frame[name] = pd.Series("" if value == "__HIVE_DEFAULT_PARTITION__" else value, frame.index, TEXT)
    return frame[roles.names].set_axis(frame.index + (member.number << _ROW_BITS))


class Folder(Origin):
    """Files with the same columns. ``open_table`` opens one with the user's options."""

    def __init__(self, path: str | os.PathLike[str], open_table: Callable[[Path], Table]) -> None:
        require()
        root, paths, others = _files(os.fspath(path))
        self._open, self._members = open_table, []
        for number, each in enumerate(paths):
            name = Path(os.path.relpath(each, root))
            pairs = (part.split("=", 1) for part in name.parent.parts if "=" in part)
            keys = {unquote(key): unquote(value) for key, value in pairs}
            self._members.append(_Member(each, name.as_posix(), number, _stamp(each), keys))
        is_parquet = [
            any(FORMATS.get(suffix.lower()) is Parquet for suffix in each.suffixes) for each in paths
        ]
        if len(set(is_parquet)) > 1:
            raise ValueError(
                f"{os.fspath(path)!r} holds both Parquet and text files, which may be copies of one log. Name "
                "one kind by a glob, such as 'logs/*.parquet'."
            )
        self._first = open_table(paths[0])
        self._keys = [key for key in self._members[0].keys if not candidates(self._first.header, tidy(key))]
        self.header, self.notes = [*self._first.header, *self._keys], self._first.notes
        if others:
            self.notes += (
                f"Left out {counted(len(others), 'file')} of an unknown kind: {listed(others, 3)}.",
            )

    def find(self, roles: Roles) -> tuple[dict[str, int], set[str]]:
        own = [name for name in roles.names if not candidates(self._keys, name)]
        numbers = {name for role, name in roles.single.items() if role in QUANTITIES}
        self.text = (
            frozenset(name for name in roles.names if self._first.is_text or name not in own) - numbers
        )
        return roles.find(self.header, header_hint(self._first, own))

    def partitions(self, roles: Roles, places: Mapping[str, int]) -> Partitions:
        return Partitions(
            [
                task(partial(_read, self._open, roles, member, run))
                for member in self._members
                for run in ([None] if self._first.is_text else _row_groups(member.path))
            ]
        )

    def typed(
        self, frame: pd.DataFrame, roles: Roles, marked: set[str]
    ) -> tuple[pd.DataFrame, dict[str, Notation]]:
        files, rows = np.divmod(frame.index.to_numpy(), 1 << _ROW_BITS)
        places = map(_Place, (self._members[file].name for file in files), rows.tolist())
        frame = frame.set_axis(pd.Index(list(places), dtype=object))
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
        texts = column_texts(self._first, frame[[name for name in frame if name in self.text]])
        for name, (values, notation) in texts.items():
            labels = name in marked or name not in roles.context
            frame[name] = typed(values, notation, labels=labels, gap_words=name != roles.single["action"])
        return frame, {name: notation for name, (_, notation) in texts.items()}
