"""A folder or a glob of files that together hold one log."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ..._core.checks import listed
from ..frames import Header, candidates, counted, find_columns, tidy
from ..roles import Roles
from .files import stamp
from .parquet import ParquetTable
from .read import FORMATS, column_parsers, open_table, quantity_parsers
from .tables import EmptyFileError, ReadOptions, Table
from .text import TEXT, Notation, Texts, with_date_formats
from .versioned import refuse_versioned_tables

# Dask ends the CSV files that it writes with .part.
_DATA_SUFFIXES = {".csv", ".tsv", ".part", *FORMATS}
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
# A row's label holds the number of its file above this many bits, and its number in the file below.
_ROW_BITS = 40


class MarksNeededError(ValueError):
    """A number such as 1.234 cannot be read until the decimal marks of all the folder's files are known."""


def _notations(
    table: Table, columns: Mapping[str, Texts], marks: frozenset[str] | None
) -> dict[str, Notation]:
    """Say how columns write their numbers, given the ``marks`` that the whole folder shows, if they are known."""
    if (
        marks is None
        and not table.options.decimal
        and any(texts.has_two_readings for texts in columns.values())
    ):
        raise MarksNeededError
    return table.notations(columns, marks or frozenset())


def is_folder_or_glob(path: Any) -> bool:
    """Say whether a path names many files. A file whose name holds the signs of a glob is one file."""
    if not isinstance(path, str | os.PathLike):
        return False
    found = Path(path).expanduser()
    return found.is_dir() or (not found.exists() and glob.has_magic(str(found)))


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)


def _suffixes(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes}


def find_files(path: str) -> tuple[Path, list[Path], list[Path]]:
    """Give the common folder, the files to read below it in order, and the files of an unknown kind.

    `pyarrow.dataset` would follow a link such as ``latest`` to a folder that it has read already, and
    so count those rows twice.
    """
    root = Path(path).expanduser().absolute()
    if root.is_dir():
        visible = (each for each in root.rglob("*") if not _is_hidden(each.relative_to(root)))
        files = {each for each in visible if each.is_file()}
        unknown = {each for each in files if not _suffixes(each) & _DATA_SUFFIXES}
        return root, sorted(files - unknown), sorted(unknown)
    matches = map(Path, glob.glob(os.path.expanduser(path), recursive=True))
    found = sorted(each.absolute() for each in matches if each.is_file() and not _is_hidden(Path(each.name)))
    while glob.has_magic(str(root)) and not root.is_dir():
        root = root.parent
    return root, found, []


@dataclass(frozen=True)
class _RowOfFile:
    """A row's label in a message, where it follows the word "row"."""

    file: str
    row: int

    def __repr__(self) -> str:
        return f"{self.row} of {self.file!r}"


@dataclass(frozen=True)
class _Member:
    """One file of a folder, as it was when the log was read.

    ``hive_keys`` are the columns that the file gets from the folders above it, such as ``day=3``.
    """

    path: Path
    name: str
    number: int
    stamp: tuple[int, int] | None
    hive_keys: dict[str, str]

    @classmethod
    def of(cls, path: Path, root: Path, number: int) -> Self:
        name = Path(os.path.relpath(path, root))
        pairs = (part.split("=", 1) for part in name.parent.parts if "=" in part)
        keys = {unquote(key): "" if value == _HIVE_MISSING else unquote(value) for key, value in pairs}
        return cls(path, name.as_posix(), number, stamp(path), keys)

    def open(self, options: ReadOptions, roles: Roles) -> Table:
        """Open the file, whose header need not have the columns that its folders give."""
        if stamp(self.path) != self.stamp:
            raise ValueError(
                f"{self.name!r} has changed or moved since it was read, or a worker cannot see it. Read it "
                "again, from a path that every worker shares."
            )
        keys = list(self.hive_keys)
        return open_table(self.path, options, [name for name in roles.names if not candidates(keys, name)])

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        """Name the file in any refusal. An empty file is none: it ends the block early."""
        try:
            with suppress(EmptyFileError):
                yield
        except MarksNeededError:
            raise
        except ValueError as error:
            message = str(error) if repr(self.name) in str(error) else f"In {self.name!r}: {error}"
            raise ValueError(message) from None

    def _stored(self, table: Table, roles: Roles, part: range | None) -> pd.DataFrame:
        """Read those of the log's columns that the file itself must hold."""
        keys = list(self.hive_keys)
        header = Header(table.header)
        stored = [name for name in roles.names if name in header or not candidates(keys, name)]
        return table.read(find_columns(table.header, stored, table.hint(stored)), part)

    def shown_marks(self, options: ReadOptions, roles: Roles) -> frozenset[str]:
        """Find the decimal marks that the log's columns show in this file."""
        marks = set()
        with self._named_in_errors():
            table = self.open(options, roles)
            if not table.stores_types:
                marks = {
                    Texts.of(column).shown_mark for _, column in self._stored(table, roles, None).items()
                }
        return frozenset(marks - {""})

    def read(
        self, options: ReadOptions, roles: Roles, marks: frozenset[str] | None, part: range | None
    ) -> pd.DataFrame:
        """Read the log's columns from a part of the file, given the decimal marks of the folder if known."""
        frame = pd.DataFrame(columns=roles.names, index=pd.RangeIndex(0), dtype=TEXT)
        with self._named_in_errors():
            table = self.open(options, roles)
            frame = self._stored(table, roles, part)
            if len(frame) and not table.stores_types:
                parsers = quantity_parsers(roles)
                texts = {name: Texts.of(frame[name]) for name in frame if name in parsers}
                for name, notation in _notations(table, texts, marks).items():
                    frame[name] = parsers[name](texts[name], notation)
        keys = list(self.hive_keys)
        for name in roles.names:
            if name not in frame:
                frame[name] = pd.Series(self.hive_keys[keys[candidates(keys, name)[0]]], frame.index, TEXT)
        return frame[roles.names].set_axis(frame.index + (self.number << _ROW_BITS))


def _first_table(
    members: Iterable[_Member], options: ReadOptions, roles: Roles
) -> tuple[_Member, Table] | None:
    """Open the first file that has a header."""
    for member in members:
        with suppress(EmptyFileError):
            return member, member.open(options, roles)
    return None


class Folder:
    """Files with the same columns, which can be read one part at a time, in any process.

    Whether a column of text holds numbers, dates or labels is known only once all its values are.
    So `readers` leave such columns as text, and `parse` converts them after they have been gathered.

    Attributes
    ----------
    header
        The columns of the first file, and then those that Hive folders such as ``day=3`` give it.
    notes
        Sentences for the log's summary, on what was left out.
    marks
        The decimal marks that the files show. Finding them takes a pass of its own with `mark_readers`,
        so they are None until reading has raised `MarksNeededError`.
    """

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions, roles: Roles) -> None:
        path = os.fspath(path)
        root, files, unknown = find_files(path)
        refuse_versioned_tables(files)
        if not files:
            raise ValueError(
                f"{path!r} holds no Parquet or CSV file. Check the path, or name the files by a glob."
            )
        if len({ParquetTable in map(FORMATS.get, _suffixes(file)) for file in files}) > 1:
            raise ValueError(
                f"{path!r} holds both Parquet and text files, which may be copies of one log. Name "
                "one kind by a glob, such as 'logs/*.parquet'."
            )
        self._options = options
        self.marks: frozenset[str] | None = None
        empty = {file for file in files if not file.stat().st_size}
        files = [file for file in files if file not in empty]
        self._members = [_Member.of(file, root, number) for number, file in enumerate(files)]
        if (first := _first_table(self._members, options, roles)) is None:
            raise ValueError(f"Every file in {path!r} is empty. Check the export that made them.")
        member, self._first = first
        self._hive_keys = [key for key in member.hive_keys if not candidates(self._first.header, tidy(key))]
        self.header = [*self._first.header, *self._hive_keys]
        self.notes = self._first.notes
        for left_out, reason in ((unknown, "of an unknown kind"), (sorted(empty), "of no bytes")):
            if left_out:
                names = listed([os.path.relpath(file, root) for file in left_out], 3)
                self.notes += (f"Left out {counted(len(left_out), 'file')} {reason}: {names}.",)

    def find(self, roles: Roles) -> tuple[dict[str, int], set[str]]:
        """Give the position of each column that the log reads, and the names of those marked categorical."""
        stored = [name for name in roles.names if not candidates(self._hive_keys, name)]
        return roles.find(self.header, self._first.hint(stored))

    def text_columns(self, roles: Roles) -> frozenset[str]:
        """Name the columns that `readers` leave as text, for `parse` to convert."""
        names = frozenset(roles.names).difference(quantity_parsers(roles))
        if self._first.stores_types:
            return frozenset(name for name in names if candidates(self._hive_keys, name))
        return names

    def readers(self, roles: Roles) -> list[Callable[[], pd.DataFrame]]:
        """Make one function for each part of each file, which reads the log's columns and can be pickled."""
        return [
            partial(member.read, self._options, roles, self.marks, part)
            for member in self._members
            for part in self._first.split(member.path)
        ]

    def mark_readers(self, roles: Roles) -> list[Callable[[], frozenset[str]]]:
        """Make one function for each file, which finds the decimal marks that it shows and can be pickled."""
        return [partial(member.shown_marks, self._options, roles) for member in self._members]

    def parse(
        self, frame: pd.DataFrame, roles: Roles, marked: set[str]
    ) -> tuple[pd.DataFrame, dict[str, Notation]]:
        """Convert the text in rows gathered from any parts, and label each row with its file and number.

        The second result says how each converted column writes its numbers and dates.
        """
        files, rows = np.divmod(frame.index.to_numpy(), 1 << _ROW_BITS)
        labels = map(_RowOfFile, (self._members[file].name for file in files), rows.tolist())
        frame = frame.set_axis(pd.Index(list(labels), dtype=object))
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
        unparsed = self.text_columns(roles)
        texts = {name: Texts.of(frame[name]) for name in frame if name in unparsed}
        notations = _notations(self._first, texts, self.marks)
        parsers = column_parsers(roles, marked)
        for name in texts:
            notations[name] = with_date_formats(texts[name], notations[name])
            frame[name] = parsers[name](texts[name], notations[name])
        return frame, notations
