"""A column as a few levels that a person can read. Plots and summaries share them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Floats, Integers
from .._data.columns import MISSING, label
from .._data.contexts import Contexts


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
