"""Some rows of a log, and the sums over them of which intervals are made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .._base.arrays import Array, Floats, Integers, totals
from .._logs.codes import renumber, tally
from .._logs.log import BanditLog
from .._logs.rows import Rows


def numbered(*keys: Array | None) -> tuple[Integers, Integers]:
    """Number the distinct combinations of the keys in order: each row's number, and a row of each."""
    number = None
    for key in (key for key in keys if key is not None):
        codes = np.unique(key, return_inverse=True)[1] if key.dtype.kind == "f" else key.astype(np.int64)
        codes = codes if number is None else number.astype(np.int64) * (int(codes.max()) + 1) + codes
        number, example = renumber(codes, int(codes.max()) + 1)
    assert number is not None
    return number.astype(np.int64), example


def kish(total: Any, squares: Any) -> Floats:
    """The effective number (Σ w)² / Σ w², or 0 where there is no weight."""
    return np.divide(total**2, squares, out=np.zeros(np.shape(total)), where=squares > 0)


def _raised(values: Floats, power: int) -> Floats:
    """NumPy's general power is many times slower than a product."""
    return values if power == 1 else values * _raised(values, power - 1)


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows with their folds. The independent units are the clusters, or else the rows' copies.

    ``pair_mass`` is that of the whole log. It and all other tables are (context, action).
    """

    rows: Rows
    fold: Integers
    pair_mass: Floats

    @cached_property
    def count(self) -> Floats:
        """How many copies each row has."""
        return self.rows.counts

    @cached_property
    def pair(self) -> Integers:
        """Each row's pair."""
        return self.rows.pair(self.pair_mass.shape[1])

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the log, with all its copies."""
        return self.rows.mass / self.pair_mass.sum()

    @cached_property
    def share(self) -> Floats:
        """Each row's share of its pair."""
        return self.rows.mass / self.pair_mass.ravel()[self.pair]

    @cached_property
    def unit(self) -> Integers:
        """The rows of a cluster within one pair have one number. Without clusters, each row has its own."""
        cluster = self.rows.cluster
        return np.arange(len(self.rows)) if cluster is None else numbered(self.pair, cluster)[0]

    @cached_property
    def leverage(self) -> Floats:
        """The part of the pair that one copy of the row holds, or its cluster."""
        if self.rows.cluster is None:
            return self.share / self.count
        return tally(self.unit, len(self.unit), self.share)[self.unit]

    def merged(self) -> "Piece":
        """The distinct rows, sorted by pair and then by cluster."""
        rows = self.rows
        number, example = numbered(
            self.pair, rows.cluster, rows.reward, rows.weight, rows.propensity, self.fold
        )
        rows = replace(rows.take(example), count=tally(number, len(example), self.count)).widened()
        return Piece(rows, self.fold[example], self.pair_mass)

    def at(self, tables: Floats) -> Floats:
        """Each row's entry in its own fold's table. One table may serve all folds."""
        return tables.reshape(len(tables), -1)[self.fold if len(tables) > 1 else 0, self.pair]

    def sum_by_pair(self, terms: Floats) -> Floats:
        """The sum over each pair's rows."""
        return tally(self.pair, self.pair_mass.size, terms).reshape(self.pair_mass.shape)

    def sum_by_fold(self, terms: Floats, folds: int) -> Floats:
        """The same as (fold, context, action)."""
        pairs = self.pair_mass.size
        return tally(self.fold * pairs + self.pair, folds * pairs, terms).reshape(-1, *self.pair_mass.shape)

    def unshrunk(self, terms: Floats) -> Floats:
        """Terms that sum to zero in each pair, scaled so that their squares sum to s² / m and not less."""
        return terms / np.sqrt(np.maximum(1 - self.leverage, 1e-6))

    def moment(self, terms: Floats, power: int = 2) -> float:
        """Σ u^power over the independent units u of a sum of the rows' terms. The second is its variance."""
        if self.rows.cluster is None:
            return float(self.count @ _raised(terms / self.count, power))
        return float(_raised(totals(self.rows.cluster, terms), power).sum())

    def variance_by(self, terms: Floats, group: Integers, groups: int) -> Floats:
        """The variance of the sum within each group."""
        if self.rows.cluster is None:
            return tally(group, groups, terms**2 / self.count)
        part, example = numbered(group, self.rows.cluster)
        return tally(group[example], groups, tally(part, len(example), terms) ** 2)

    def variance_by_pair(self, terms: Floats) -> Floats:
        """The variance of the sum within each pair."""
        if self.rows.cluster is None:
            return self.sum_by_pair(terms**2 / self.count)
        return self.sum_by_pair(terms * tally(self.unit, len(self.unit), terms)[self.unit])


class Pieces(Protocol):
    """All rows of a log, in one piece or in many."""

    @property
    def log(self) -> BanditLog:
        """The log that they come from."""

    @property
    def folds(self) -> int:
        """The number of folds."""

    @property
    def size(self) -> int:
        """The number of independent units."""

    def total(self, function: Callable[[Piece], Sequence[Any]]) -> Sequence[Any]:
        """The sums of a function's results, over pieces that part no cluster."""

    def total_by_pair(self, function: Callable[[Piece], Floats], chosen: Array) -> Floats:
        """The sum of a function's results, over merged pieces that each hold some of the chosen pairs whole."""


def noun(log: BanditLog) -> str:
    """What the independent units are, for a message."""
    return "clusters" if "cluster" in log._roles.single else "rows"
