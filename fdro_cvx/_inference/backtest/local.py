"""The local contexts of one section of a log, their sums, and the passes over their rows.

A *local context* is a context at one site. A table here is (local context, action). A section is a store that
lists its contexts: the whole log or, if that has too many, a run of its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.pieces import added
from ..._data.codes import numbered
from ..._data.contexts import Contexts
from ..._data.store import MemoryStore, Store


@dataclass(frozen=True, eq=False)
class Coding:
    """What turns a row into a site's: the ``site`` of each fold, and the ``sign`` and ``cost`` of its reward.

    Masses are measured in a ``unit`` that keeps their squares within the range of floats.
    """

    site: Integers
    sign: float
    cost: Floats
    unit: float

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of sites and of actions."""
        return len(self.site), len(self.cost)


class SiteRows:
    """A piece of a section's rows. ``reward`` is in the package's sign, after the action's cost.

    ``weight`` is a row's ``mass`` over its logged propensity, if it has one. A *term* is what one row adds to
    a sum, with all its copies. A *unit* is a cluster's rows at one site or, without clusters, one copy of a row.
    """

    def __init__(self, coding: Coding, piece: MemoryStore) -> None:
        self.rows = rows = piece.rows
        self.sites, self.actions = coding.shape
        self.site = coding.site[rows.fold]
        self.count = rows.counts
        self.mass = rows.mass / coding.unit
        self.weight = self.mass if rows.propensity is None else self.mass / rows.propensity
        self.reward = coding.sign * rows.reward - coding.cost[rows.action]
        # One number for each (site, context), in that order.
        self.key = self.site * piece.contexts.size + rows.context

    @cached_property
    def _site_action(self) -> Integers:
        return self.site * self.actions + self.rows.action

    def total(self, terms: Floats) -> Floats:
        """Each site's sum of the terms."""
        return totals(self.site, terms, self.sites)

    def by_action(self, terms: Floats) -> Floats:
        """The sums of the terms, as (site, action)."""
        return totals(self._site_action, terms, self.sites * self.actions).reshape(-1, self.actions)

    def at_action(self, sums: Array) -> Array:
        """Each row's entry in an array over (site, action)."""
        return sums.ravel()[self._site_action]

    @cached_property
    def units(self) -> tuple[Integers, Integers]:
        """In a log with clusters, each row's unit, and one row of each unit. They are in the order of the sites."""
        return numbered(self.site, self.rows.cluster)

    def row_squares(self, terms: Floats) -> Floats:
        """The variance of each site's sum of terms that have mean zero, if its rows were independent."""
        return self.total(terms**2 / self.count)

    def unit_squares(self, terms: Floats, fourth: bool = False) -> Floats:
        """Each site's Σ u², or Σ u⁴, where u is a unit's part of the terms. For terms of mean zero it is a variance."""
        if self.rows.cluster is None:
            squares = (terms / self.count) ** 2
            return self.total(self.count * (squares**2 if fourth else squares))
        unit, example = self.units
        squares = totals(unit, terms) ** 2
        return totals(self.site[example], squares**2 if fourth else squares, self.sites)


class LocalRows(SiteRows):
    """Rows that can read the tables of a section whose local contexts have these ``keys``."""

    def __init__(self, coding: Coding, keys: Integers, piece: MemoryStore) -> None:
        super().__init__(coding, piece)
        self._pair = pd.Index(keys).get_indexer(self.key) * self.actions + self.rows.action

    def at_pair(self, table: Array) -> Array:
        """Each row's entry in a table."""
        return table.ravel()[self._pair]


class PairSums(NamedTuple):
    """Sums over the rows of each pair: of their counts, and of their masses m and their weights w with rewards r.

    ``squares`` is Σ m² and ``total`` is Σ m r. The other two are the same for the weights.
    """

    rows: Floats
    mass: Floats
    squares: Floats
    total: Floats
    weight: Floats
    weight_squares: Floats
    weight_total: Floats


def _summed(pair: Integers, terms: list[Floats]) -> tuple[Integers, list[Floats]]:
    """The distinct pairs in order, and each kind of term summed for each."""
    number, pairs = pd.factorize(pair, sort=True)
    return pairs, [totals(number, each) for each in terms]


def _pair_sums(coding: Coding, piece: MemoryStore) -> tuple[Integers, list[Floats]]:
    rows = SiteRows(coding, piece)
    terms = [rows.count]
    for each in [rows.mass] if piece.rows.propensity is None else [rows.mass, rows.weight]:
        terms += [each, each**2 / rows.count, each * rows.reward]
    return _summed(rows.key * rows.actions + piece.rows.action, terms)


def _merged_sums(found: list[tuple[Integers, list[Floats]]]) -> tuple[Integers, list[Floats]]:
    pairs, sums = zip(*found, strict=True)
    return _summed(np.concatenate(pairs), [np.concatenate(each) for each in zip(*sums, strict=True)])


class LocalContexts:
    """The local contexts of a section, in order, each with its ``site`` and its ``context`` among the section's."""

    def __init__(self, coding: Coding, section: Store) -> None:
        self.coding = coding
        self.actions = len(coding.cost)
        self._section = section
        pairs, self._sums = section.pieces().reduce(partial(_pair_sums, coding), _merged_sums)
        local, self._keys = pd.factorize(pairs // self.actions)
        self._logged = local * self.actions + pairs % self.actions
        self.site, self.context = np.divmod(self._keys, section.contexts.size)

    def __len__(self) -> int:
        return len(self.site)

    @property
    def contexts(self) -> Contexts:
        """The section's contexts, with all of the user's columns."""
        return self._section.contexts

    def __sizeof__(self) -> int:
        # The section's rows and contexts are about as large as its sums, wherever workers keep them.
        return 8 * len(self._logged) * (2 * len(self._sums) + 4 + len(self.contexts.columns))

    def sums(self) -> PairSums:
        """The tables of the pairs' sums. Only the logged pairs' are kept, since most may be empty."""
        tables = np.zeros((len(self._sums), len(self) * self.actions))
        tables[:, self._logged] = self._sums
        count, *others = tables.reshape(len(tables), -1, self.actions)
        return PairSums(count, *others[:3], *others[-3:])

    def by_action(self, table: Floats) -> Floats:
        """The sum of a table over each site's local contexts, as (site, action)."""
        sums = np.zeros(self.coding.shape)
        starts = np.flatnonzero(np.diff(self.site, prepend=-1))
        sums[self.site[starts]] = np.add.reduceat(table, starts)
        return sums

    def total(self, function: Callable[[LocalRows], list[Any]]) -> list[Any]:
        """The sums that a function returns, added over pieces of the rows that part no cluster."""
        rows = self._section.pieces(whole_clusters=True).map(partial(LocalRows, self.coding, self._keys))
        return rows.reduce(function, added)


def ratio(above: Floats, below: Floats) -> Floats:
    """A quotient that is 0 where the divisor is not positive."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)
