"""The sums over a log's rows of which intervals are made.

Every table is (context, action), and a *term* is what one row adds to a sum, with all its copies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.pieces import added
from ..._data.codes import numbered
from ..._data.log import LogData
from ..._data.rows import Rows
from ..._data.store import MemoryStore, Store


@dataclass(frozen=True, eq=False)
class Piece:
    """Some of a log's rows, with the mass of each pair in the whole log."""

    pair_mass: Floats
    rows: Rows

    @cached_property
    def count(self) -> Floats:
        """How many copies each row has."""
        return self.rows.counts

    @cached_property
    def fold(self) -> Integers:
        """Each row's fold. Rows that were never put in folds are all in the first."""
        return np.zeros(len(self.rows), dtype=np.int64) if self.rows.fold is None else self.rows.fold

    @cached_property
    def pair(self) -> Integers:
        """The number of each row's (context, action) pair."""
        return self.rows.pair(self.pair_mass.shape[1])

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the whole log."""
        return self.rows.mass / self.pair_mass.sum()

    @cached_property
    def share(self) -> Floats:
        """Each row's share of its pair."""
        return self.rows.mass / self.pair_mass.ravel()[self.pair]

    @cached_property
    def unit(self) -> Integers:
        """One number for the rows that a cluster has in one pair. Without clusters, each row has its own."""
        cluster = self.rows.cluster
        return np.arange(len(self.rows)) if cluster is None else numbered(self.pair, cluster)[0]

    @cached_property
    def leverage(self) -> Floats:
        """The share of its pair that each row's independent unit holds: one copy of it, or its cluster."""
        if self.rows.cluster is None:
            return self.share / self.count
        return totals(self.unit, self.share)[self.unit]

    def at(self, tables: Floats) -> Floats:
        """Each row's entry in tables (fold, context, action). A single table serves all folds."""
        return tables.reshape(len(tables), -1)[self.fold if len(tables) > 1 else 0, self.pair]

    def sum_by_pair(self, terms: Floats) -> Floats:
        """The sum of the terms within each pair."""
        return totals(self.pair, terms, self.pair_mass.size).reshape(self.pair_mass.shape)

    def sum_by_fold(self, terms: Floats, folds: int) -> Floats:
        """The sum of the terms within each (fold, context, action)."""
        pairs = self.pair_mass.size
        return totals(self.fold * pairs + self.pair, terms, folds * pairs).reshape(-1, *self.pair_mass.shape)

    def variance_by_pair(self, terms: Floats) -> Floats:
        """The variance of each pair's sum of terms that have mean zero."""
        if self.rows.cluster is None:
            return self.sum_by_pair(terms**2 / self.count)
        return self.sum_by_pair(terms * totals(self.unit, terms)[self.unit])

    def leverage_corrected(self, terms: Floats) -> Floats:
        """Residuals about each pair's own mean, divided by √(1 − leverage) so that their variance is unbiased."""
        return terms / np.sqrt(np.maximum(1 - self.leverage, 1e-6))


def _piece(pair_mass: Floats, store: MemoryStore) -> Piece:
    return Piece(pair_mass, store.rows)


def _merged_piece(pair_mass: Floats, rows: Rows) -> Piece:
    return Piece(pair_mass, rows.merged())


def _units(piece: Piece) -> list[int]:
    return [piece.rows.units]


class RowSums:
    """Adds up functions of the pieces of a ``store`` whose rows add up to the ``log``, and lie in ``folds`` folds."""

    def __init__(self, log: LogData, store: Store, folds: int = 1) -> None:
        self.log = log
        self.folds = folds
        self._store = store
        self._pieces = store.pieces(whole_clusters=True).map(partial(_piece, log.cells.mass))

    @cached_property
    def units(self) -> int:
        """The number of independent units."""
        return self.total(_units)[0] if "cluster" in self.log.roles.single else int(self._store.total_count)

    def total(self, function: Callable[[Piece], list[Any]]) -> list[Any]:
        """The sums that a function returns, added over pieces that part no cluster."""
        return self._pieces.reduce(function, added)

    def total_by_pair(self, function: Callable[[Piece], list[Any]], chosen: Array) -> list[Any]:
        """The sums that a function returns, added over pieces of merged rows that hold the chosen pairs whole."""
        pieces = self._store.by_pair(chosen).map(partial(_merged_piece, self.log.cells.mass))
        return pieces.reduce(function, added)
