"""Weighted rows as plain arrays: their merging, their independent units, their effective size and their folds."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Integers, totals
from .codes import numbered

_MOST_WIDE_ROWS = 1_000_000

# A pair with up to so many rows for each fold is dealt to the folds in turn, as long as memory allows.
_MOST_DEALT = 20
_MOST_COPIES = 5_000_000


def kish_size(total: Any, squares: Any) -> Floats:
    """Kish's effective sample size (Σ w)² / Σ w², from those two sums. It is 0 where there is no weight."""
    return np.divide(total**2, squares, out=np.zeros(np.shape(total)), where=squares > 0)


def _raised(values: Floats, power: int) -> Floats:
    """A whole power as a product, which is many times faster than NumPy's general one."""
    return values if power == 1 else values * _raised(values, power - 1)


def _strictly_sorted(keys: list[Array]) -> bool:
    """Whether each row comes after the one before it, by the first key in which they differ."""
    tied = np.ones(len(keys[0]) - 1, dtype=bool)
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            return False
        tied &= key[1:] == key[:-1]
    return not tied.any()


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows. ``context``, ``action``, ``cluster`` and ``fold`` are codes that count from 0.

    A row stands for ``count`` identical copies, each with the survey ``weight``. The *independent
    units* are the clusters or, if there are none, the copies.

    ``reward`` is as logged: in the user's sign, and before the action's cost. Every row has
    positive mass. In a very long log the codes have the smallest type that holds them, so
    arithmetic on them can overflow: use ``pair``.
    """

    context: Integers
    action: Integers
    reward: Floats
    propensity: Floats | None = None
    count: Floats | None = None
    weight: Floats | None = None
    cluster: Integers | None = None
    fold: Integers | None = None
    # Further outcomes as (row, outcome), which must stay with their rows when those are dealt to folds.
    outcomes: Floats | None = None

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def counts(self) -> Floats:
        """How many rows each one stands for."""
        return np.ones(len(self)) if self.count is None else self.count

    @property
    def mass(self) -> Floats:
        """How much each row weighs in a mean: its count times its survey weight."""
        return self.counts if self.weight is None else self.counts * self.weight

    @property
    def total_count(self) -> float:
        """The number of rows, with every copy counted."""
        return len(self) if self.count is None else self.count.sum()

    @property
    def units(self) -> int:
        """The number of independent units."""
        return int(self.total_count) if self.cluster is None else int(self.cluster.max()) + 1

    @property
    def plain(self) -> bool:
        """Whether every row has a mass of one."""
        return self.count is None and self.weight is None

    def pair(self, actions: int) -> Integers:
        """Each row's ``context * actions + action``."""
        return self.context.astype(np.int64) * actions + self.action

    def widened(self) -> Self:
        """The same rows with 64-bit codes, by which NumPy indexes fastest, unless memory matters more."""
        if len(self) > _MOST_WIDE_ROWS:
            return self
        context = self.context.astype(np.int64, copy=False)
        action = self.action.astype(np.int64, copy=False)
        cluster = None if self.cluster is None else self.cluster.astype(np.int64, copy=False)
        return replace(self, context=context, action=action, cluster=cluster)

    def take(self, rows: Array | slice) -> Self:
        """Some of the rows, by index or by mask, with their codes unchanged."""
        columns = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]

    def in_fold(self, fold: int) -> Self:
        """The rows of one fold, which are then in no folds."""
        return replace(self, fold=None).take(np.flatnonzero(self.fold == fold))

    def without_fold(self, fold: int) -> Self:
        """The rows of all folds but one, which are then in no folds."""
        return replace(self, fold=None).take(np.flatnonzero(self.fold != fold))

    def merged(self) -> Self:
        """The distinct rows with their counts, sorted by context, action and cluster.

        The result depends neither on the order of the rows nor on whether copies were counted or repeated.
        """
        columns = (
            self.context,
            self.action,
            self.cluster,
            self.reward,
            self.weight,
            self.propensity,
            self.fold,
            *(() if self.outcomes is None else self.outcomes.T),
        )
        keys = [column for column in columns if column is not None]
        if self.count is not None and _strictly_sorted(keys):
            return self.widened()
        number, example = numbered(*keys)
        return replace(self.take(example), count=totals(number, self.count)).widened()

    def moment(self, terms: Floats, power: int = 2) -> float:
        """Σ u^power, where u is the part of Σ terms that one independent unit holds.

        There is one term for each row, with all its copies. If they have mean zero, the second moment
        is the variance of their sum.
        """
        if self.cluster is None:
            count = self.counts
            return float(count @ _raised(terms / count, power))
        return float(_raised(totals(self.cluster, terms), power).sum())

    def squares_by(self, terms: Floats, group: Integers, groups: int) -> Floats:
        """The second `moment` of the terms within each group of rows."""
        if self.cluster is None:
            return totals(group, terms**2 if self.count is None else terms**2 / self.count, groups)
        unit, example = numbered(group, self.cluster)
        return totals(group[example], totals(unit, terms) ** 2, groups)

    def effective_units(self, mass: Floats) -> float:
        """How many equally weighted independent units are as informative as the rows with these masses."""
        return float(kish_size(mass.sum(), self.moment(mass)))

    def effective_units_by(self, group: Integers, groups: int) -> Floats:
        """The effective number of independent units in each group of rows, under their own masses."""
        mass = self.mass
        return kish_size(totals(group, mass, groups), self.squares_by(mass, group, groups))

    def effective_rows(self, factor: Floats | float = 1.0) -> float:
        """The effective number of rows, whatever their clusters, once each one's weight is multiplied by a factor."""
        weight = factor * (np.ones(len(self)) if self.weight is None else self.weight)
        # The squares of very large or very small weights would leave the range of floats.
        weight /= weight.max() or 1.0
        mass = weight if self.count is None else self.count * weight
        return float(kish_size(mass.sum(), mass @ weight))


def _dealt_copies(rows: Rows, copies: Integers, folds: int, random: np.random.Generator) -> Integers:
    """The row of every copy that is dealt to the folds in turn, in random order with each pair together."""
    pair = numbered(rows.context, rows.action)[0]
    total = np.bincount(pair, copies)[pair]
    small = total <= _MOST_DEALT * folds
    # A pair is dealt or drawn as a whole. Dealing only some of its rewards would make the folds too alike.
    dealt = (total == np.bincount(pair)[pair]) | (small & (copies[small].sum() <= _MOST_COPIES))
    row = np.repeat(np.arange(len(rows)), copies * dealt)
    context = random.permutation(int(rows.context.max()) + 1)[rows.context]
    action = random.permutation(int(rows.action.max()) + 1)[rows.action]
    return row[np.lexsort((random.random(len(row)), action[row], context[row]))]


def in_folds(rows: Rows, folds: int, random: np.random.Generator, *, stratified: bool = False) -> Rows:
    """The rows with a random ``fold``. Clusters stay whole, and the copies of a counted row are shared out.

    With ``stratified``, the rows are merged, and each small (context, action) pair is divided evenly
    over the folds, so that leaving out one fold leaves most of every pair. That does not suit an
    estimate of how often the contexts occur, whose folds would then repeat each other's noise.
    """
    rows = rows.merged() if stratified else rows
    if rows.cluster is not None:
        return replace(rows, fold=random.permutation(rows.units)[rows.cluster] % folds)
    if rows.count is None:
        return replace(rows, fold=random.permutation(len(rows)) % folds)
    # A target frame's counts need not be whole, and then each copy is a little less than one row.
    copies = np.ceil(rows.count).astype(np.int64)
    dealt = _dealt_copies(rows, copies, folds, random) if stratified else np.empty(0, dtype=np.int64)
    others = np.flatnonzero(np.bincount(dealt, minlength=len(rows)) == 0)
    drawn = random.multinomial(copies[others], np.full(folds, 1 / folds))
    other, fold = np.nonzero(drawn)
    row = np.append(dealt, others[other])
    count = np.append(np.ones(len(dealt)), drawn[other, fold]) * (rows.count / copies)[row]
    rows = replace(rows.take(row), count=count, fold=np.append(np.arange(len(dealt)) % folds, fold))
    return rows.merged() if stratified else rows
