"""The files of a folder, as Dask partitions."""

from collections.abc import Mapping

import pandas as pd

from .._logs.reading.folder import Folder
from .._logs.reading.text import Notation
from .._logs.roles import Roles
from .cluster import require
from .origin import Origin
from .partitions import Partitions, task


class FolderOrigin(Origin):
    """A folder in which each part of each file is one partition."""

    def __init__(self, folder: Folder) -> None:
        require()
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
