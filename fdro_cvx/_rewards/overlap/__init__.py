"""Overlap: the kinds of people on whom an action was never tried, so that a model can only extrapolate to them.

For each action, a tree splits the contexts wherever the action's rate differs by more than chance allows. The
leaves that have next to no rows of the action are its *untried regions*. A randomised log has no such split.

Start with `Overlap`. ``counts`` reduces the log to a bounded table, ``columns`` ranks its contexts and puts
conditions on them into words, ``oblique`` adds a weighted sum of them, ``nodes`` sums over them, ``splits`` finds
one split, and ``regions`` grows the tree and judges its leaves.
"""

import json
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.checks import shown
from ..._data.contexts import Contexts
from ..._data.rows import Rows
from ..conditional.blocks import one_thread
from .columns import Column
from .counts import Counts, independent_units, units_by_context
from .nodes import Group
from .regions import untried_regions

# The variable in which a reward table keeps the overlap of the log that it came from.
OVERLAP_VARIABLE = "fdro_cvx_untried_region"
_NAMED_REGIONS = 3
_CONTEXTS_FOR_A_LABEL = 20


def _has_close_neighbours(contexts: Contexts) -> bool:
    """Whether the contexts are so fine that one without an action says nothing, however many rows it has.

    That is so for counted rows of a continuous column. It is not so for a label, which is like no other.
    """
    labels = (
        len(pd.unique(column)) for name, column in contexts.columns.items() if name not in contexts.numeric
    )
    return contexts.size > _CONTEXTS_FOR_A_LABEL * max(labels, default=1) or bool(contexts.continuous())


@dataclass(frozen=True, eq=False)
class Overlap:
    """``region`` is a (context, action) table of places in ``descriptions``, or −1 where the action was tried."""

    region: Integers
    descriptions: list[str]

    @classmethod
    def of_pairs(cls, contexts: Contexts, actions: Array, size: Floats, units: Floats) -> Self:
        """Search a log whose pairs have ``size`` rows, which are worth so many independent ``units``."""
        region = np.full(size.shape, -1, dtype=np.int32)
        descriptions: list[str] = []
        if size.sum() > len(size) and _has_close_neighbours(contexts):
            units = np.minimum(units, units_by_context(size))
        counts = Counts.sampled(size, units)
        columns = [Column.of(contexts, name, counts.contexts) for name in contexts.columns]
        varied = [column for column in columns if len(column.levels) > 1]
        everybody = Group(varied, np.arange(len(counts.contexts)), counts.units.sum(axis=1))
        for action, label in enumerate(actions):
            with one_thread():
                found = untried_regions(everybody, counts, action)
            for conditions in found:
                inside = np.logical_and.reduce([condition.holds(contexts) for condition in conditions])
                where = " and ".join(map(str, conditions))
                tried = size[:, action] @ inside
                rows = (inside @ size).sum()
                region[inside, action] = len(descriptions)
                descriptions.append(f"{shown(label)} where {where} (in {tried:,.0f} of {rows:,.0f} rows)")
        return cls(region, descriptions)

    @classmethod
    def of_variable(cls, variable: xr.Variable) -> Self:
        """The overlap that `as_variable` stored."""
        region = variable.fillna(-1).values.astype(np.int32)
        return cls(region, json.loads(variable.attrs["descriptions"]))

    def as_variable(self, dims: tuple[str, ...]) -> xr.Variable:
        """This overlap as a variable of a reward table."""
        attrs = {
            "long_name": "place in the descriptions of the region where the action was never tried, or -1",
            "descriptions": json.dumps(self.descriptions),
        }
        return xr.Variable(dims, self.region.copy(), attrs)

    @property
    def untried(self) -> Array:
        """Whether each pair's action was never tried on people like those of its context."""
        return self.region >= 0

    def in_words(self, decisions: Floats) -> str:
        """The untried regions that hold the most of these ``decisions``, which are a share for each pair."""
        untried = self.untried
        shares = totals(self.region[untried], decisions[untried], len(self.descriptions))
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0.01 * shares.max())]
        more = f"; and {len(order) - _NAMED_REGIONS:,} more" if len(order) > _NAMED_REGIONS else ""
        return "; ".join(self.descriptions[place] for place in order[:_NAMED_REGIONS]) + more


def _with_excluded(overlap: Overlap, rows: Rows, actions: Array, size: Floats) -> Overlap:
    """Add the unlogged pairs of every context in which a logged propensity of 1 left them no chance."""
    if rows.propensity is None:
        return overlap
    is_certain = np.zeros((len(size), 1), dtype=bool)
    is_certain[rows.context[rows.propensity >= 1]] = True
    excluded = is_certain & (size == 0) & ~overlap.untried
    if not excluded.any():
        return overlap
    region = np.where(excluded, len(overlap.descriptions) + np.arange(len(actions)), overlap.region)
    added = [f"{shown(label)} where another action has a logged propensity of 1" for label in actions]
    return Overlap(region.astype(np.int32), overlap.descriptions + added)


_FOUND: WeakKeyDictionary[Rows, Overlap] = WeakKeyDictionary()


def overlap_of(rows: Rows, contexts: Contexts, actions: Array) -> Overlap:
    """The overlap of a log's rows. It is found once, whichever models are fitted to them."""
    if rows not in _FOUND:
        shape = contexts.size, len(actions)
        pair = rows.pair(len(actions))
        size = totals(pair, rows.count, contexts.size * len(actions)).reshape(shape)
        units = size
        if rows.cluster is not None:
            units = totals(
                pair, independent_units(rows.cluster, rows.action, rows.counts), size.size
            ).reshape(shape)
        _FOUND[rows] = _with_excluded(Overlap.of_pairs(contexts, actions, size, units), rows, actions, size)
    return _FOUND[rows]
