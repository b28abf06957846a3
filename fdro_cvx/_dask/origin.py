"""The two origins of a log's partitions: a Dask DataFrame, and a folder of files."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from .._data.reading.folder import Folder, find_files, is_folder_or_glob
from .._data.reading.text import Notation
from .._data.reading.versioned import refuse_versioned_tables
from .._data.roles import Roles
from .partitions import Partitions, task


def _renamed(names: Mapping[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: frame[column] for name, column in names.items()}, frame.index, copy=False)


def _refuse_versioned_sources(frame: Any) -> None:
    """Refuse a frame that `read_parquet` made from the folder of a Delta table or the like.

    A list of files is not refused, since that is how a table's own library names its current ones.
    """
    for step in frame.expr.walk() if hasattr(frame, "expr") else ():
        if type(step).__name__.startswith("ReadParquet") and is_folder_or_glob(step.path):
            refuse_versioned_tables(find_files(os.fspath(step.path))[1])


class Origin:
    """Frames with the columns in ``header``, and any ``notes`` for the log on how they were found.

    ``text`` names the columns whose type is known only once all their values are.
    """

    header: list[Any]
    notes: tuple[str, ...] = ()
    text: frozenset[str] = frozenset()

    def find(self, roles: Roles) -> tuple[dict[str, int], set[str]]:
        """The position of each column that the log reads, and those of them marked categorical."""
        return roles.find(self.header)

    def partitions(self, roles: Roles, places: Mapping[str, int]) -> Partitions:
        """Frames of the log's columns, under the user's names."""
        raise NotImplementedError

    def typed(
        self, frame: pd.DataFrame, roles: Roles, marked: set[str]
    ) -> tuple[pd.DataFrame, dict[str, Notation]]:
        """Rows from any partitions as the log takes them, and how each text column writes its numbers."""
        return frame, {}

    def find_marks(self, roles: Roles) -> None:
        """Find the decimal marks that all partitions show, once reading has raised `MarksNeededError`."""
        raise NotImplementedError


class FrameOrigin(Origin):
    """A Dask DataFrame."""

    def __init__(self, frame: Any) -> None:
        _refuse_versioned_sources(frame)
        self._frame = frame
        self.header = list(frame.columns)

    def partitions(self, roles: Roles, places: Mapping[str, int]) -> Partitions:
        frame = self._frame[[self.header[place] for place in dict.fromkeys(places.values())]]
        names = {name: self.header[place] for name, place in places.items()}
        return Partitions(frame.to_delayed()).map(partial(_renamed, names))


class FolderOrigin(Origin):
    """A folder in which each part of each file is one partition."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.header = folder.header
        self.notes = folder.notes

    def find(self, roles: Roles) -> tuple[dict[str, int], set[str]]:
        self.text = self._folder.text_columns(roles)
        return self._folder.find(roles)

    def partitions(self, roles: Roles, places: Mapping[str, int]) -> Partitions:
        return Partitions([task(read) for read in self._folder.readers(roles)])

    def typed(
        self, frame: pd.DataFrame, roles: Roles, marked: set[str]
    ) -> tuple[pd.DataFrame, dict[str, Notation]]:
        return self._folder.parse(frame, roles, marked)

    def find_marks(self, roles: Roles) -> None:
        shown = Partitions([task(read) for read in self._folder.mark_readers(roles)]).collect()
        self._folder.marks = frozenset().union(*shown)
