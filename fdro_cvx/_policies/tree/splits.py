"""Context columns in bins, and the questions that a tree may ask of them."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from ..._base.arrays import Array, Floats, Integers
from ..._logs.columns import label
from ..._logs.contexts import Contexts
from ..._logs.encoding import as_numbers
from .rule import Node

_MOST_BINS = 256
# A numeric column with no more values than this may be cut between any two, however light they are.
_MOST_EXACT = 1024


def _roundest(low: float, high: float, date: bool) -> float:
    """A short number that ``low`` does not exceed and ``high`` does, clear of the rounding in both."""
    middle, room = low / 2 + high / 2, high / 4 - low / 4
    if low.is_integer() and high - low <= 1:
        return low
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    if date:
        options = [round(middle * parts) / parts for parts in (1, 24, 1_440, 86_400)]
    else:
        options = [round(middle, digits) + 0.0 for digits in range(max(first, -308), first + 18)]
    return next((at for at in options if abs(at - middle) <= room and low <= at < high), low)


@dataclass(frozen=True, eq=False)
class Binned:
    """Each context's bin. Labels have one each; numbers lie between ``edges``, with a last bin for gaps."""

    name: str
    code: Integers
    size: int
    levels: Array | None = None
    edges: Floats | None = None
    date: bool = False

    @classmethod
    def of(cls, contexts: Contexts, name: str, share: Floats) -> Self:
        """A column's labels, its distinct numbers, or its quantiles."""
        column = contexts.columns[name]
        if name not in contexts.numeric:
            code, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
            return cls(name, code.astype(np.int32), len(levels), np.asarray(levels))
        numbers, date = as_numbers(name, column), column.dtype.kind == "M"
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
        """The masks of "in a bin up to ``end``", with gaps on either side, and of "is missing"."""
        masks = np.arange(self.size) <= ends[:, None]
        if not has_gaps:
            return masks
        gap = np.arange(self.size) == self.size - 1
        return np.vstack([masks, masks | gap, gap])

    def grid(self, mass: Floats, most: int) -> Array:
        """Masks (question, bin): all for the bins that have ``mass``, or about ``most`` that are spread out."""
        present = np.flatnonzero(mass)
        if self.levels is None:
            has_gaps, numbers = bool(mass[-1]), present[present < self.size - 1]
            ends, most = numbers[:-1], max(most // (1 + has_gaps), 1)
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

    def best(self, mass: Floats, lead: Floats, least: float) -> tuple[float, Array]:
        """What the best question gains where one choice has a ``lead`` in each bin, and its mask.

        Its neighbours follow it, since a lead is only a linear guide to the objective.
        """
        present = np.flatnonzero(mass)
        if self.levels is not None:
            orders = [present[np.argsort(lead[present] / mass[present], kind="stable")]]
        else:
            orders = [present, np.roll(present, 1)] if mass[-1] else [present]
        found, total = (-np.inf, np.zeros((0, self.size), dtype=bool)), lead.sum()
        for order in orders:
            below = np.cumsum(mass[order])[:-1]
            allowed = np.minimum(below, mass.sum() - below) >= least
            gain = np.where(allowed, np.abs(2 * np.cumsum(lead[order])[:-1] - total) - abs(total), -np.inf)
            if len(gain) and gain.max() > found[0]:
                ends = np.clip(gain.argmax() + np.array([0, -1, 1, -3, 3]), 0, len(gain) - 1)
                found = gain.max(), self._prefixes(order, ends)
        return found

    def _prefixes(self, order: Integers, ends: Integers) -> Array:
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

    column: Binned
    mask: Array

    def answers(self, rows: Integers) -> Array:
        """Yes or no for some contexts."""
        return self.mask[self.column.code[rows]]


@dataclass(frozen=True, eq=False)
class Fork:
    """A question with what follows each answer."""

    split: Split
    yes: "Branch"
    no: "Branch"


# A leaf is the number of its action.
Branch: TypeAlias = Fork | int


def chosen(branch: Branch, rows: Integers) -> Integers:
    """The action for each of some contexts."""
    if not isinstance(branch, Fork):
        return np.full(len(rows), branch)
    yes, action = branch.split.answers(rows), np.empty(len(rows), dtype=np.int64)
    action[yes], action[~yes] = chosen(branch.yes, rows[yes]), chosen(branch.no, rows[~yes])
    return action


def _plain(value: Any) -> Any:
    """A label as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) and value.dtype.kind in "biu" else value
    return (
        value
        if isinstance(value, int)
        else float(str(value))
        if isinstance(value, float | np.floating)
        else label(value)
    )


def described(branch: Branch, rows: Integers, share: Floats, actions: Array) -> Node:
    """A tree in the user's terms. A question about labels lists the shorter side."""
    if not isinstance(branch, Fork):
        return {"action": _plain(actions[branch]), "share": float(share[rows].sum())}
    column, mask, yes = branch.split.column, branch.split.mask, branch.split.answers(rows)
    sides = [
        described(branch.yes, rows[yes], share, actions),
        described(branch.no, rows[~yes], share, actions),
    ]
    question: Node
    if column.levels is not None:
        present = np.bincount(column.code[rows], minlength=column.size) > 0
        if (mask & present).sum() > (~mask & present).sum():
            mask, sides = ~mask, sides[::-1]
        lists = {"labels": mask & present, "other_labels": ~(mask & present)}
        question = {key: [_plain(level) for level in column.levels[kept]] for key, kept in lists.items()}
    else:
        assert column.edges is not None
        if mask[:-1].all():
            mask, sides = ~mask, sides[::-1]
        ends = np.flatnonzero(mask[:-1])
        question = {
            "at_most": float(column.edges[ends[-1]]) if len(ends) else None,
            "date": column.date,
            "missing": bool(mask[-1]) if column.code.max() == column.size - 1 else None,
        }
    return {"column": column.name, **question, "yes": sides[0], "no": sides[1]}
