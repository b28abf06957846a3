"""Any number of contexts as a few groups that a person can read: a column's levels, and the rows of a plot."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Floats, Integers
from .._core.checks import column_names
from .._data.codes import combine
from .._data.columns import MISSING, label
from .._data.contexts import Contexts

MOST_ROWS = 16
_RANGES = 10


@dataclass(frozen=True, eq=False)
class Levels:
    """A grouping of contexts: ``codes`` holds the number of each one's level, and ``names`` the levels' names."""

    codes: Integers
    names: list[str]

    def total(self, amount: Floats) -> Array:
        """The sum over each level, of a vector or of each column of a matrix."""
        if amount.ndim == 2:
            return np.column_stack([self.total(column) for column in amount.T])
        return np.bincount(self.codes, amount, len(self.names))

    def mean(self, amount: Floats, weight: Floats) -> Floats:
        """The weighted mean of each column over each level. In a level with no weight, all count alike."""
        weight = np.where(self.total(weight)[self.codes] > 0, weight, 1.0)
        weighted = np.where(weight[:, None] > 0, weight[:, None] * amount, 0.0)
        return self.total(weighted) / self.total(weight)[:, None]


def written(value: Any, decimals: int = 12) -> str:
    """A label, number or date as a person would write it."""
    if isinstance(value, np.datetime64) and not np.isnat(value):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating) and np.isfinite(value) and not float(value).is_integer():
        return np.format_float_positional(value, decimals, fractional=abs(float(value)) >= 1, trim="-")
    return label(value)


def _roundest(low: Any, high: Any) -> Any:
    """The number with the fewest digits, or the coarsest moment, in (low, high]."""
    if isinstance(high, np.datetime64):
        options = [
            high.astype(f"datetime64[{unit}]").astype(high.dtype) for unit in ("Y", "M", "D", "h", "m", "s")
        ]
    else:
        middle = float(low) / 2 + float(high) / 2
        options = [0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 13))]
    return next((option for option in options if low < option <= high), high)


def _ranges(values: Array, weight: Array, count: int) -> tuple[Integers, list[str]]:
    """Cut distinct sorted values into at most ``count`` ranges of about equal weight, at round numbers."""
    below = (np.cumsum(weight) - weight / 2) / (weight.sum() or 1.0)
    slack = 0.1 / count
    targets = np.arange(1, count) / count
    ends = [np.clip(np.searchsorted(below, targets + side), 1, len(values) - 1) for side in (-slack, slack)]
    edges = np.array([_roundest(values[low - 1], values[high]) for low, high in zip(*ends, strict=True)])
    starts, first = np.unique(np.searchsorted(values, edges), return_index=True)
    codes = np.searchsorted(starts, np.arange(len(values)), side="right")
    dates = values.dtype.kind == "M"
    if (values == (values.astype("datetime64[D]") if dates else np.round(values))).all():
        spans = ((values[start], values[end - 1]) for start, end in pairwise([0, *starts, len(values)]))
        return codes, [written(a) if a == b else f"{written(a)} to {written(b)}" for a, b in spans]
    cuts = [written(edge) for edge in edges[first]]
    before = "before" if dates else "under"
    after = "or later" if dates else "or more"
    between = [f"{low} to {before} {high}" for low, high in pairwise(cuts)]
    return codes, [f"{before} {cuts[0]}", *between, f"{cuts[-1]} {after}"]


def levels_of(column: Array, numeric: bool, weight: Floats, ranges: int) -> Levels:
    """The levels of a standard column: numbers and dates in at most ``ranges`` ranges, and missing last."""
    codes, values = pd.factorize(column, sort=column.dtype != object)
    known = codes >= 0
    if numeric and len(values) > ranges:
        group, names = _ranges(values, np.bincount(codes[known], weight[known]), ranges)
        codes = np.where(known, group[codes], -1)
    elif column.dtype == object:
        # Contexts are sorted, so labels that come in one run are in the order of the user's categories.
        in_one_run = (np.diff(codes[: codes.argmax() + 1]) >= 0).all()
        keys = [(value == MISSING, 0 if in_one_run else value) for value in values]
        order = sorted(range(len(values)), key=keys.__getitem__)
        codes = np.argsort(order)[codes]
        names = [values[place] for place in order]
    else:
        names = [written(value, 4) for value in values]
        if len(set(names)) < len(names):
            names = [written(value) for value in values]
    if not known.all():
        codes = np.where(known, codes, len(names))
        names = [*names, MISSING]
    return Levels(codes, names)


def contexts_of(result: xr.Dataset) -> Contexts:
    """A result's contexts. Those of a table with no columns are known by their numbers."""
    contexts = Contexts.from_coords(result)
    if contexts.columns or contexts.size == 1:
        return contexts
    return Contexts({"context": result["context"].values}, frozenset(), contexts.size)


def column_levels(contexts: Contexts, weight: Floats, ranges: int) -> dict[str, Levels]:
    """The levels of every context column by its name, with numbers and dates in at most ``ranges`` ranges."""
    return {
        name: levels_of(column, name in contexts.numeric, weight, ranges)
        for name, column in contexts.columns.items()
    }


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
