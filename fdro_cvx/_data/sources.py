"""The columns that a log does not use, kept for questions such as "by site"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd

from .._core.arrays import Array


def _copies_on_write() -> bool:
    return int(pd.__version__.split(".")[0]) >= 3 or pd.options.mode.copy_on_write is True


def _held(columns: dict[int, pd.Series], place: int, labels: bool) -> pd.Series:
    return columns[place]


@dataclass(frozen=True, eq=False)
class Source:
    """Where a log came from. ``load(position, labels)`` gives a column of ``header``, with every row.

    ``rebuilt`` names the positions that the log can rebuild from its rows, which are never loaded.
    ``kept`` has the positions of the rows that the log kept, or is None if it kept all.
    """

    header: list[Any]
    rebuilt: dict[int, str]
    load: Callable[[int, bool], pd.Series]
    kept: Array | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, rebuilt: dict[int, str]) -> Self:
        """The frame as it is now, whatever the user does to it later."""
        others = (place for place in range(frame.shape[1]) if place not in rebuilt)
        columns = {place: frame.iloc[:, place].copy(deep=not _copies_on_write()) for place in others}
        return cls(list(frame.columns), rebuilt, partial(_held, columns))


# The source of rows that were drawn from a log, which have none of its other columns.
NO_SOURCE = Source([], {}, partial(_held, {}))
