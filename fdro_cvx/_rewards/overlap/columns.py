"""Context columns as ranks, which outliers and skew do not disturb, and conditions on them that read as words."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Integers
from ..._core.checks import listed
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers

# A missing number is read as infinity, so this bound parts it from all others.
_LARGEST = float(np.finfo(float).max)


def _read(name: str, contexts: Contexts) -> Array:
    """A column's labels, or its numbers with infinity for a missing one."""
    if name not in contexts.numeric:
        return contexts.columns[name]
    numbers = as_numbers(name, contexts.columns[name])
    return np.where(np.isnan(numbers), np.inf, numbers)


@dataclass(frozen=True, eq=False)
class Column:
    """A column on the contexts that are searched: its distinct ``levels``, and each context's ``rank`` among them.

    ``read`` gives its values on any contexts. ``terms`` is the number of weights that were fitted to make it.
    """

    name: str
    read: Callable[[Contexts], Array]
    levels: Array
    rank: Integers
    is_label: bool = False
    is_date: bool = False
    terms: int = 0

    @classmethod
    def of(cls, contexts: Contexts, name: str, searched: Integers) -> Self:
        """A context column, ranked on the ``searched`` contexts."""
        values = _read(name, contexts.select([name], "The overlap").take(searched))
        is_label = name not in contexts.numeric
        if is_label:
            rank, levels = pd.factorize(values, use_na_sentinel=False)
        else:
            levels, rank = np.unique(values, return_inverse=True)
        text = name if name.isprintable() else repr(name)
        is_date = contexts.columns[name].dtype.kind == "M"
        return cls(text, partial(_read, name), levels, rank, is_label, is_date)

    def cut(self, below: int, above: int) -> float:
        """The roundest number that is at least one level, and less than a higher one."""
        low = float(self.levels[below])
        high = float(self.levels[above])
        if high == math.inf:
            return _LARGEST
        first = -math.floor(math.log10(max(abs(low), abs(high))))
        for digits in range(first, first + 16):
            for near in (low / 2 + high / 2, low):
                if low <= (rounded := round(near, digits)) < high:
                    return rounded + 0.0
        return low


@dataclass(frozen=True, eq=False)
class Interval:
    """The condition low < column ≤ high."""

    column: Column
    low: float
    high: float

    def _accepts(self, values: Array) -> Array:
        return (values > self.low) & (values <= self.high)

    @property
    def chosen(self) -> Array:
        """The mask of the column's levels that meet the condition."""
        return self._accepts(self.column.levels)

    def holds(self, contexts: Contexts) -> Array:
        """Which contexts meet the condition."""
        return self._accepts(self.column.read(contexts))

    def within(self, other: Self) -> Self:
        """The condition that both this and another on the same column hold."""
        return replace(self, low=max(self.low, other.low), high=min(self.high, other.high))

    def _shown(self, bound: float) -> str:
        if self.column.is_date:
            return str(pd.Timestamp(round(bound * 86_400), unit="s")).removesuffix(" 00:00:00")
        return f"{bound:.12g}"

    def __str__(self) -> str:
        name = self.column.name
        if self.low == _LARGEST:
            return f"{name} is missing"
        if self.high < _LARGEST:
            start = f"{self._shown(self.low)} < " if self.low > -math.inf else ""
            return f"{start}{name} ≤ {self._shown(self.high)}"
        if self.low == -math.inf:
            return f"{name} is not missing"
        has_missing = self.high == self.column.levels[-1] == math.inf
        return f"{name} > {self._shown(self.low)}" + " or is missing" * bool(has_missing)


@dataclass(frozen=True, eq=False)
class Labels:
    """The condition that a column has one of the levels in the mask ``chosen``."""

    column: Column
    chosen: Array

    def holds(self, contexts: Contexts) -> Array:
        """Which contexts meet the condition."""
        return pd.Index(self.column.read(contexts)).isin(self.column.levels[self.chosen])

    def within(self, other: Self) -> Self:
        """The condition that both this and another on the same column hold."""
        return replace(self, chosen=self.chosen & other.chosen)

    def __str__(self) -> str:
        is_most = self.chosen.sum() > max(4, len(self.chosen) / 2)
        named = self.column.levels[self.chosen != is_most]
        verb = ("is not", "is none of") if is_most else ("is", "is one of")
        return f"{self.column.name} {verb[len(named) > 1]} {listed(named, 4)}"


Condition = Interval | Labels
