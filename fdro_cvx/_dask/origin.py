"""Where the partitions of a log come from."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from .._logs.reading.text import Notation
from .._logs.roles import Roles
from .partitions import Partitions


def is_partitioned(frame: Any) -> bool:
    """Whether this is a Dask DataFrame or a set of files, found without importing Dask."""
    return isinstance(frame, Origin) or (hasattr(frame, "map_partitions") and hasattr(frame, "columns"))


def _renamed(names: Mapping[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: frame[own] for name, own in names.items()}, frame.index, copy=False)


class Origin:
    """A Dask DataFrame. ``text`` names the columns whose type is known only once all their values are."""

    notes: tuple[str, ...] = ()
    text: frozenset[str] = frozenset()

    def __init__(self, frame: Any) -> None:
        self._frame, self.header = frame, list(frame.columns)

    def find(self, roles: Roles) -> tuple[dict[str, int], set[str]]:
        """The position of each column that the log reads, and those of them marked categorical."""
        return roles.find(self.header)

    def partitions(self, roles: Roles, places: Mapping[str, int]) -> Partitions:
        """Frames of the log's columns, under the user's names."""
        frame = self._frame[[self.header[place] for place in dict.fromkeys(places.values())]]
        names = {name: self.header[place] for name, place in places.items()}
        return Partitions(frame.to_delayed()).map(partial(_renamed, names))

    def typed(
        self, frame: pd.DataFrame, roles: Roles, marked: set[str]
    ) -> tuple[pd.DataFrame, dict[str, Notation]]:
        """Rows from any partitions as the log takes them, and how each text column writes its numbers."""
        return frame, {}
