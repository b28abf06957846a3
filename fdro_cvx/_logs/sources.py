"""The columns that a log does not use, kept for questions such as "by site"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pandas as pd


def _copies_on_write() -> bool:
    return int(pd.__version__.split(".")[0]) >= 3 or pd.options.mode.copy_on_write is True


def _held(columns: dict[int, pd.Series], place: int, labels: bool) -> pd.Series:
    return columns[place]


@dataclass(frozen=True, eq=False)
class Source:
    """Where a log came from. ``load(position, labels)`` gives a column of ``header``, with every row.

    ``own`` names the positions that the log can rebuild from its rows, which are never loaded.
    """

    header: list[Any]
    own: dict[int, str]
    load: Callable[[int, bool], pd.Series]

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, own: dict[int, str]) -> Self:
        """The frame as it is now, whatever the user does to it later."""
        others = (place for place in range(frame.shape[1]) if place not in own)
        columns = {place: frame.iloc[:, place].copy(deep=not _copies_on_write()) for place in others}
        return cls(list(frame.columns), own, partial(_held, columns))
