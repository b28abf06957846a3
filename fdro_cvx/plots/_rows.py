"""Any number of contexts as the few rows of a plot."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.checks import column_names
from .._data.codes import combine
from .._data.contexts import Contexts
from ._levels import Levels, column_levels, levels_of

MOST_ROWS = 16
_RANGES = 10


class Rows(NamedTuple):
    """The groups of contexts that are a plot's rows, and the title of their axis."""

    levels: Levels
    title: str


def _with_others_merged(levels: Levels, importance: Floats) -> Levels:
    """The levels that fit in a plot: the most important ones in their present order, and one for all the others."""
    if len(levels.names) <= MOST_ROWS:
        return levels
    kept = np.sort(np.argsort(-levels.total(importance), kind="stable")[: MOST_ROWS - 1])
    place = np.full(len(levels.names), len(kept))
    place[kept] = np.arange(len(kept))
    others = f"({len(levels.names) - len(kept):,} others)"
    return Levels(place[levels.codes], [*(levels.names[level] for level in kept), others])


def _crossed(contexts: Contexts, weight: Floats, ranges: int) -> Levels:
    """A level for each combination of the columns' levels that occurs."""
    columns = column_levels(contexts, weight, ranges).values()
    codes, example = combine((levels.codes for levels in columns), contexts.size)
    names = [" · ".join(levels.names[levels.codes[row]] for levels in columns) for row in example]
    return Levels(codes, names if columns else ["everybody"])


def _explained_variance(levels: Levels, table: Floats, weight: Floats) -> float:
    """The variance of the table between the levels, up to a constant."""
    return float(np.nansum(levels.total(weight) @ levels.mean(table, weight) ** 2))


def rows_of(
    contexts: Contexts,
    by: str | Iterable[str] | None,
    weight: Floats,
    table: Floats,
    ranking: tuple[str, Floats],
    importance: Floats | None = None,
) -> Rows:
    """Group the contexts into the rows of a plot.

    The rows are the levels of the columns ``by``. Without those, they are the contexts themselves if
    these are few, and otherwise the levels of the column that best explains ``table``. Many
    contexts with no columns are grouped by ``ranking``, a title and a number for each.
    """
    importance = weight if importance is None else importance
    if by is not None:
        contexts = contexts.select(column_names(by, "by"), "by")
        levels = _crossed(contexts, weight, _RANGES if len(contexts.columns) == 1 else 3)
        return Rows(_with_others_merged(levels, importance), " · ".join(contexts.columns))
    if len(contexts.columns) <= 4 and len(contexts.levels()[1]) <= MOST_ROWS:
        return Rows(_crossed(contexts, weight, MOST_ROWS), " · ".join(contexts.columns))
    options = [
        Rows(_with_others_merged(levels, importance), name)
        for name, levels in column_levels(contexts, weight, _RANGES).items()
        # A label for each context explains everything and shows nothing.
        if len(levels.names) <= MOST_ROWS or len(levels.names) < contexts.size
    ]
    if not options:
        return Rows(levels_of(ranking[1], True, weight, _RANGES), ranking[0])
    centred = table - weight @ np.nan_to_num(table)
    return max(options, key=lambda rows: _explained_variance(rows.levels, centred, weight))
