"""A log's rows in a form that depends neither on their order nor on how they are counted, and its folds."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base.arrays import Array, Floats, Integers
from .._logs.codes import renumber, tally
from .._logs.log import BanditLog
from .._logs.rows import Rows

# A pair with up to so many rows for each fold is dealt to the folds in turn, as long as memory allows.
_MOST_DEALT = 20
_MOST_COPIES = 5_000_000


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
class Units:
    """Distinct rows, sorted by pair. The independent units are the clusters, or else the rows' copies."""

    log: BanditLog
    rows: Rows
    count: Floats
    fold: Integers

    @classmethod
    def of(cls, log: BanditLog, fold: Integers | None = None) -> Self:
        """Merge a log's identical rows. Without a ``fold`` for each row, all are in one."""
        fold = np.zeros(len(log._rows), dtype=np.int64) if fold is None else fold
        return cls._merged(
            log, log._rows, np.ones(len(fold)) if log._rows.count is None else log._rows.count, fold
        )

    @classmethod
    def _merged(cls, log: BanditLog, rows: Rows, count: Floats, fold: Integers) -> Self:
        pair = rows.pair(len(log._actions))
        number, example = numbered(pair, rows.cluster, rows.reward, rows.weight, rows.propensity, fold)
        count = tally(number, len(example), count)
        return cls(log, replace(rows.take(example), count=count).widened(), count, fold[example])

    @property
    def folds(self) -> int:
        """The number of folds."""
        return int(self.fold.max()) + 1

    @property
    def size(self) -> int:
        """The number of independent units."""
        return int(self.count.sum()) if self.rows.cluster is None else int(self.rows.cluster.max()) + 1

    @property
    def noun(self) -> str:
        """What the independent units are, for a message."""
        return "rows" if self.rows.cluster is None else "clusters"

    @cached_property
    def pair(self) -> Integers:
        """Each row's pair."""
        return self.rows.pair(len(self.log._actions))

    @cached_property
    def mass(self) -> Floats:
        """Each row's share of the log, with all its copies."""
        return self.rows.mass / self.rows.mass.sum()

    def moment(self, terms: Floats, power: int = 2) -> float:
        """Σ u^power over the independent units u of a sum of the rows' terms. The second is its variance."""
        if self.rows.cluster is None:
            return float(self.count @ _raised(terms / self.count, power))
        return float(_raised(tally(self.rows.cluster, self.size, terms), power).sum())

    def variance_by(self, terms: Floats, group: Integers, groups: int) -> Floats:
        """The variance of the sum within each group."""
        if self.rows.cluster is None:
            return tally(group, groups, terms**2 / self.count)
        part, example = numbered(group, self.rows.cluster)
        return tally(group[example], groups, tally(part, len(example), terms) ** 2)

    def effective_size(self, weight: Floats) -> float:
        """How many equally weighted units are as informative as the rows with these weights."""
        return float(kish(weight.sum(), self.moment(weight)))

    def freedom(self, terms: Floats) -> float:
        """Satterthwaite's degrees of freedom for the variance of a sum whose terms have these sizes."""
        terms = terms / (np.abs(terms).max() or 1.0)
        return float(kish(self.moment(terms), self.moment(terms, 4)))

    def dealt(self, folds: int, random: np.random.Generator) -> Self:
        """Random folds. Clusters stay whole; without them, each small pair is spread evenly."""
        rows = self.rows
        if rows.cluster is not None:
            return replace(self, fold=(random.permutation(self.size) % folds)[rows.cluster])
        count = self.count.astype(np.int64)
        # A pair is dealt or drawn as a whole. Dealing only some rewards would make the folds too alike.
        total, distinct = np.bincount(self.pair, count)[self.pair], np.bincount(self.pair)[self.pair]
        small = total <= _MOST_DEALT * folds
        dealt = count * ((total == distinct) | (small & (count[small].sum() <= _MOST_COPIES)))
        row = np.repeat(np.arange(len(rows)), dealt)
        context = random.permutation(self.log._contexts.size)[rows.context]
        action = random.permutation(len(self.log._actions))[rows.action]
        row = row[np.lexsort((random.random(len(row)), action[row], context[row]))]
        large = np.flatnonzero(count > dealt)
        drawn = random.multinomial(count[large], np.full(folds, 1 / folds)).ravel().astype(float)
        fold = np.concatenate([np.arange(len(row)) % folds, np.tile(np.arange(folds), len(large))])
        copies, row = np.append(np.ones(len(row)), drawn), np.append(row, np.repeat(large, folds))
        kept = copies > 0
        return self._merged(self.log, rows.take(row[kept]), copies[kept], fold[kept])

    def without(self, fold: int) -> BanditLog:
        """The log of all the other folds."""
        merged = copy.copy(self.log)
        merged._rows, merged._kept = self.rows, None
        return merged._take(self.fold != fold)
