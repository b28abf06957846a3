"""Trees as the search sees them: context columns in bins, and splits that are sets of those bins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Floats, Integers
from ..._data.columns import label
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers
from .rule import Node

_MOST_BINS = 256
# A numeric column with no more values than this may be cut between any two, however light they are.
_MOST_EXACT = 1024


def distinct_rows(masks: Array) -> tuple[Array, Integers]:
    """The distinct rows of a boolean matrix in order, and the place of each row among them.

    ``np.unique`` with an axis gives the same, but makes a field of every column, which is slow for many labels.
    """
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    _, first, place = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return masks[first], place


def _roundest(low: float, high: float, date: bool) -> float:
    """A short threshold with low ≤ threshold < high, far enough from both that rounding is safe."""
    middle = low / 2 + high / 2
    room = high / 4 - low / 4
    if low.is_integer() and high - low <= 1:
        return low
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    if date:
        options = [round(middle * parts) / parts for parts in (1, 24, 1_440, 86_400)]
    else:
        options = [round(middle, digits) + 0.0 for digits in range(max(first, -308), first + 18)]
    return next((at for at in options if abs(at - middle) <= room and low <= at < high), low)


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A context column in ``size`` bins, of which ``code`` holds each context's.

    A column of labels has a bin for each of its ``levels``. A column of numbers or dates has the bins
    between its ``edges``, and a last one for missing values. A split is a mask over the bins.
    """

    name: str
    code: Integers
    size: int
    levels: Array | None = None
    edges: Floats | None = None
    date: bool = False

    @classmethod
    def of(cls, contexts: Contexts, name: str, share: Floats) -> Self:
        """Bin a column by its labels, by its distinct numbers or, if those are many, by its quantiles."""
        column = contexts.columns[name]
        if name not in contexts.numeric:
            code, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
            return cls(name, code.astype(np.int32), len(levels), np.asarray(levels))
        numbers = as_numbers(name, column)
        date = column.dtype.kind == "M"
        known = ~np.isnan(numbers)
        points, index = np.unique(numbers[known], return_inverse=True)
        if len(points) > _MOST_EXACT:
            below = np.cumsum(np.bincount(index, share[known]))
            inner = np.searchsorted(below, np.linspace(0, below[-1], _MOST_BINS)[1:-1])
            # A value that fills a bin, as zero often does, can be parted from both of its neighbours.
            heavy = np.flatnonzero(np.diff(below, prepend=0) > below[-1] / _MOST_BINS)
            points = points[
                np.unique(np.r_[0, inner, heavy - 1, heavy + 1, len(points)].clip(0, len(points) - 1))
            ]
        edges = np.array([_roundest(low, high, date) for low, high in pairwise(points.tolist())])
        code = np.where(known, np.searchsorted(edges, numbers), len(edges) + 1)
        return cls(name, code.astype(np.int32), len(edges) + 2, None, edges, date)

    def _thresholds(self, ends: Array, has_gaps: bool) -> Array:
        """The splits after each of the bins ``ends``, with any missing values on one side, on the other, or alone."""
        masks = np.arange(self.size) <= ends[:, None]
        if not has_gaps:
            return masks
        gap = np.arange(self.size) == self.size - 1
        return np.vstack([masks, masks | gap, gap])

    def grid(self, mass: Floats, most: int) -> Array:
        """All splits (split, bin) of the bins that have ``mass`` or, if those are too many, about ``most`` of them."""
        present = np.flatnonzero(mass)
        if self.levels is None:
            has_gaps = bool(mass[-1])
            numbers = present[present < self.size - 1]
            ends = numbers[:-1]
            most = max(most // (1 + has_gaps), 1)
            if len(ends) > most:
                below = np.cumsum(mass[numbers])
                places = np.searchsorted(below, np.linspace(0, below[-1], most + 2)[1:-1])
                ends = ends[np.unique(np.minimum(places, len(ends) - 1))]
            return self._thresholds(ends, has_gaps)
        if len(present) and 2 ** (len(present) - 1) - 1 <= most:
            masks = np.zeros((2 ** (len(present) - 1) - 1, self.size), dtype=bool)
            masks[:, present] = np.arange(1, len(masks) + 1)[:, None] >> np.arange(len(present)) & 1
            return masks
        return np.arange(self.size) == np.argsort(-mass, kind="stable")[: min(most, len(present)), None]

    def best_splits(self, mass: Floats, difference: Floats, min_leaf_share: float) -> tuple[float, Array]:
        """The gain of the best split between two options, and the masks of that split and of four near it.

        ``difference`` is the first option's score less the second's, in each bin. The scores are only
        a linear surrogate of the objective, so one of the neighbours may prove better.
        """
        present = np.flatnonzero(mass)
        if self.levels is not None:
            orders = [present[np.argsort(difference[present] / mass[present], kind="stable")]]
        else:
            orders = [present, np.roll(present, 1)] if mass[-1] else [present]
        found = (-np.inf, np.zeros((0, self.size), dtype=bool))
        total = difference.sum()
        for order in orders:
            below = np.cumsum(mass[order])[:-1]
            allowed = np.minimum(below, mass.sum() - below) >= min_leaf_share
            gain = np.where(
                allowed, np.abs(2 * np.cumsum(difference[order])[:-1] - total) - abs(total), -np.inf
            )
            if len(gain) and gain.max() > found[0]:
                ends = np.clip(gain.argmax() + np.array([0, -1, 1, -3, 3]), 0, len(gain) - 1)
                found = gain.max(), self._prefixes(order, ends)
        return found

    def _prefixes(self, order: Integers, ends: Integers) -> Array:
        """The splits that take the bins in this ``order``, up to each of the places ``ends``."""
        if self.levels is not None:
            rank = np.full(self.size, self.size)
            rank[order] = np.arange(len(order))
            return rank <= ends[:, None]
        masks = np.arange(self.size) <= np.where(order[ends] < self.size - 1, order[ends], -1)[:, None]
        masks[:, -1] = order[0] == self.size - 1
        return masks


@dataclass(frozen=True, eq=False)
class Split:
    """The question whether a context's bin is in ``mask``."""

    column: BinnedColumn
    mask: Array

    def answers(self, rows: Integers) -> Array:
        """Whether each of the contexts ``rows`` answers yes."""
        return self.mask.take(self.column.code.take(rows))

    def sides(self, rows: Integers) -> tuple[Integers, Integers]:
        """The places among the contexts ``rows`` of those that answer yes, and of those that answer no."""
        yes = self.answers(rows)
        return np.flatnonzero(yes), np.flatnonzero(~yes)


@dataclass(frozen=True, eq=False)
class Fork:
    """An inner node of a tree: a split, and the subtree that follows each answer."""

    split: Split
    yes: "Subtree"
    no: "Subtree"


# A leaf is the number of its action.
Subtree: TypeAlias = Fork | int


def actions_taken(tree: Subtree, rows: Integers) -> Integers:
    """The number of the action that a tree takes in each of the contexts ``rows``."""
    if not isinstance(tree, Fork):
        return np.full(len(rows), tree)
    if not isinstance(tree.yes, Fork) and not isinstance(tree.no, Fork):
        return np.where(tree.split.mask, tree.yes, tree.no).take(tree.split.column.code.take(rows))
    action = np.empty(len(rows), dtype=np.int64)
    for subtree, side in zip((tree.yes, tree.no), tree.split.sides(rows), strict=True):
        action[side] = actions_taken(subtree, rows.take(side))
    return action


def _plain(value: Any) -> Any:
    """A label as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) and value.dtype.kind in "biu" else value
    if isinstance(value, int):
        return value
    return float(str(value)) if isinstance(value, float | np.floating) else label(value)


def as_node(tree: Subtree, rows: Integers, share: Floats, choices: Callable[[int, Integers], Array]) -> Node:
    """A tree over bins as one over the user's labels and numbers. A question about labels lists the shorter side.

    ``choices`` gives the labels of the actions that a leaf ranks, from the leaf and its contexts.
    """
    if not isinstance(tree, Fork):
        action, *others = map(_plain, choices(tree, rows))
        return {"action": action, "share": float(share[rows].sum())} | (
            {"otherwise": others} if others else {}
        )
    column = tree.split.column
    mask = tree.split.mask
    yes = tree.split.answers(rows)
    sides = [
        as_node(tree.yes, rows[yes], share, choices),
        as_node(tree.no, rows[~yes], share, choices),
    ]
    question: Node
    if column.levels is not None:
        present = np.bincount(column.code[rows], minlength=column.size) > 0
        if (mask & present).sum() > (~mask & present).sum():
            mask = ~mask
            sides.reverse()
        lists = {"labels": mask & present, "other_labels": ~(mask & present)}
        question = {key: [_plain(level) for level in column.levels[kept]] for key, kept in lists.items()}
    else:
        assert column.edges is not None
        if mask[:-1].all():
            mask = ~mask
            sides.reverse()
        ends = np.flatnonzero(mask[:-1])
        question = {
            "at_most": float(column.edges[ends[-1]]) if len(ends) else None,
            "date": column.date,
            "missing": bool(mask[-1]) if column.code.max() == column.size - 1 else None,
        }
    return {"column": column.name, **question, "yes": sides[0], "no": sides[1]}
