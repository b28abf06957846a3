"""A log's rows in a form that depends neither on their order nor on how they are counted, and its folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._base.arrays import Array, Floats, Integers
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .piece import Piece, kish, noun

# A pair with up to so many rows for each fold is dealt to the folds in turn, as long as memory allows.
_MOST_DEALT = 20
_MOST_COPIES = 5_000_000


@dataclass(frozen=True, eq=False)
class Units(Piece):
    """All distinct rows of a log in memory, sorted by pair: the `Pieces` of which there is one."""

    log: BanditLog

    @classmethod
    def of(cls, log: BanditLog, fold: Integers | None = None) -> Self:
        """Merge a log's identical rows. Without a ``fold`` for each row, all are in one."""
        return cls.of_rows(log, log._rows, fold)

    @classmethod
    def of_rows(cls, log: BanditLog, rows: Rows, fold: Integers | None = None) -> Self:
        """The same from other rows that add up to the log."""
        fold = np.zeros(len(rows), dtype=np.int64) if fold is None else fold
        merged = Piece(rows, fold, log._cells.mass).merged()
        return cls(merged.rows, merged.fold, merged.pair_mass, log)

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
        """What those are, for a message."""
        return noun(self.log)

    def total(self, function: Callable[[Piece], Sequence[Any]]) -> Sequence[Any]:
        """See `Pieces`."""
        return function(self)

    def total_by_pair(self, function: Callable[[Piece], Floats], chosen: Array) -> Floats:
        """See `Pieces`."""
        kept = chosen.ravel()[self.pair]
        return function(self if kept.all() else Piece(self.rows.take(kept), self.fold[kept], self.pair_mass))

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
        return self.of_rows(self.log, replace(rows.take(row[kept]), count=copies[kept]), fold[kept])

    def without(self, fold: int) -> BanditLog:
        """The log of all the other folds."""
        return self.log._with_rows(self.rows.take(self.fold != fold))
