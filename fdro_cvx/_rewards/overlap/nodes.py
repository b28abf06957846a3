"""The nodes of a tree of an action's rate, and the sums over them from which a split is chosen.

What does not depend on the action is kept in a `Group`, so that the roots of all actions share it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from .columns import Column, Condition

BINS = 32
# The search for an interaction cuts the columns into about this many parts in all.
_PARTS = 64
_MOST_PARTS_OF_A_COLUMN = 8
# It reads at most this many contexts, and fewer if the columns are so many that it would pass this many products.
_MOST_CROSSED = 10_000
_MOST_PRODUCTS = 3e8


def binned(rank: Integers, bins: int) -> Integers:
    """Ranks in so many bins of equal width."""
    shifted = rank - rank.min()
    return shifted * bins // (shifted.max() + 1)


class Crossing(NamedTuple):
    """A few coarse parts of each column, on every ``stride``-th context of a group.

    ``inside`` is the indicator (context, part), ``column`` is each part's column, and ``total`` has the units
    that every two parts have in common.
    """

    stride: int
    inside: Array
    column: list[Column]
    total: Floats


def common_units(inside: Array, units: Floats) -> Floats:
    """The units that every two parts have in common, from the parts' indicators (context, part)."""
    weighted = inside[units > 0] * np.sqrt(units[units > 0], dtype=np.float32)[:, None]
    return (weighted.T @ weighted).astype(float)


class Group:
    """Some of the searched ``contexts``, with the ``total`` units of each, whatever its action."""

    def __init__(self, columns: list[Column], contexts: Integers, total: Floats) -> None:
        self.columns = columns
        self.contexts = contexts
        self.total = total
        self._bins: dict[Column, tuple[Integers, Floats]] = {}

    def meeting(self, condition: Condition) -> Array:
        """Which of the contexts meet a condition."""
        return condition.chosen[condition.column.rank[self.contexts]]

    def bins(self, column: Column) -> tuple[Integers, Floats]:
        """Each context's bin in a column, and each bin's units. A label is a bin of its own."""
        if column not in self._bins:
            rank = column.rank[self.contexts]
            place = rank if column.is_label else binned(rank, BINS).astype(np.int8)
            size = len(column.levels) if column.is_label else BINS
            self._bins[column] = place, totals(place, self.total, size)
        return self._bins[column]

    @cached_property
    def crossing(self) -> Crossing:
        """The table in which to look for two columns that matter only together."""
        parts = min(max(_PARTS // len(self.columns), 2), _MOST_PARTS_OF_A_COLUMN)
        most = min(_MOST_CROSSED, _MOST_PRODUCTS / (parts * len(self.columns)) ** 2)
        stride = math.ceil(len(self.contexts) / max(most, 500))
        part = np.array([binned(column.rank[self.contexts[::stride]], parts) for column in self.columns])
        inside = (part[:, None] == np.arange(parts)[:, None]).reshape(-1, part.shape[1])
        used = np.flatnonzero(inside.any(axis=1))
        inside = np.ascontiguousarray(inside[used].T)
        columns = [self.columns[place] for place in used // parts]
        return Crossing(stride, inside, columns, common_units(inside, self.total[::stride]))


@dataclass(frozen=True, eq=False)
class Node:
    """A ``group`` of contexts, with the units of each that were ``tried`` with one action."""

    group: Group
    tried: Floats

    @cached_property
    def units(self) -> tuple[float, float]:
        """The node's units with the action, and with any."""
        return self.tried.sum(), self.group.total.sum()

    @cached_property
    def _takers(self) -> Integers:
        return np.flatnonzero(self.tried)

    def histogram(self, column: Column) -> Floats:
        """The units with the action, and with any, in each bin of a column, as (2, bin)."""
        place, total = self.group.bins(column)
        return np.array([np.bincount(place[self._takers], self.tried[self._takers], len(total)), total])

    def take(self, chosen: Array) -> Self:
        """Some of these contexts."""
        group = self.group
        return type(self)(
            Group(group.columns, group.contexts[chosen], group.total[chosen]), self.tried[chosen]
        )
