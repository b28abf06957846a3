"""Where a log's rows are kept, and the (context, action) cells that they add up to.

`Store` is what every store offers, `MemoryStore` is the one in memory, and `reduce_rows` makes its `Cells`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from .._core.arrays import Array, Batch, Floats, Integers
from .._core.pieces import OnePiece, Pieces
from .._factored import empirical_rewards
from .codes import BLOCK, blocks, renumber
from .contexts import Contexts
from .frames import counted
from .rows import Rows, in_folds, kish_size

T = TypeVar("T")

# The subject and the verb of the note on a sample, unless a call has its own.
MODEL_RESTS = "The reward model, and any interval, rests"
EMPTY_PART = "This part of the log has no rows."


@dataclass(frozen=True, eq=False)
class Cells:
    """What a log says about each pair. A pair's number is ``context * actions + action``.

    ``size``, ``mass`` and ``effective_size`` are (context, action) tables: the rows with their
    counts, their total weight, and Kish's effective number of rows. ``rewards`` has one cell for
    each pair in ``logged``, which is sorted; its values are rewards as logged, in any order, and
    may repeat. ``outcomes`` is the log's sorted distinct rewards if they are few, and else None.
    """

    size: Floats
    mass: Floats
    effective_size: Floats
    logged: Integers
    rewards: Batch
    outcomes: Floats | None


# With more distinct rewards than this, the rewards are continuous.
MOST_OUTCOMES = 32
# Up to this many, as with test scores, a cell's equal rewards are still merged into one atom.
_MOST_MERGED = 1024


def _distinct_rewards(reward: Floats) -> Floats | None:
    """The sorted distinct rewards, or None as soon as there prove to be too many to merge."""
    found = np.empty(0)
    for block in blocks(len(reward)):
        part = reward[block]
        if len(found) != 2 or not ((part == found[0]) | (part == found[1])).all():
            found = np.union1d(found, pd.unique(part))
        if len(found) > _MOST_MERGED:
            return None
    return found + 0.0


def _atoms(rows: Rows, actions: int, outcomes: Floats) -> Integers:
    """Each row's number among all (pair, outcome)."""
    outcome = rows.reward > outcomes[0] if len(outcomes) <= 2 else pd.Index(outcomes).get_indexer(rows.reward)
    return rows.pair(actions) * len(outcomes) + outcome


def _merged(rows: Rows, pairs: int, actions: int, outcomes: Floats) -> tuple[Integers, Batch]:
    """The logged pairs, with one atom for each distinct reward."""
    size = pairs * len(outcomes)
    if size <= max(BLOCK, len(rows)):
        mass = np.zeros(size)
        for block in blocks(len(rows), size):
            part = rows.take(block)
            mass += np.bincount(_atoms(part, actions, outcomes), None if part.plain else part.mass, size)
        atoms = np.flatnonzero(mass)
        mass = mass[atoms]
    elif rows.plain:
        atoms, counts = np.unique(_atoms(rows, actions, outcomes), return_counts=True)
        mass = counts.astype(float)
    else:
        atoms, atom = np.unique(_atoms(rows, actions, outcomes), return_inverse=True)
        mass = np.bincount(atom, rows.mass).astype(float)
    return empirical_rewards(np.bincount(atoms // len(outcomes)), outcomes[atoms % len(outcomes)], mass)


def _grouped(rows: Rows, pairs: int, actions: int) -> tuple[Integers, Batch]:
    """The logged pairs, with one atom for each row: a counting sort, done a block at a time."""
    sizes = np.zeros(pairs, dtype=np.int64)
    for block in blocks(len(rows), pairs):
        sizes += np.bincount(rows.take(block).pair(actions), minlength=pairs)
    free = np.cumsum(sizes) - sizes
    values = np.empty(len(rows))
    mass = np.ones(sizes.max()) if rows.plain else np.empty(len(rows))
    for block in blocks(len(rows), pairs):
        part = rows.take(block)
        pair = part.pair(actions)
        rank = np.arange(len(part))
        counts = np.bincount(pair, minlength=pairs)
        # With the row in the low bits, NumPy's fastest sort gives a stable order.
        order = np.sort(pair << 32 | rank) & 0xFFFFFFFF
        free += counts
        place = np.repeat(free - np.cumsum(counts), counts) + rank
        values[place] = part.reward[order]
        if not rows.plain:
            mass[place] = part.mass[order]
    return empirical_rewards(sizes, values, mass)


def effective_sizes(size: Floats, mass: Floats, squares: Floats) -> Floats:
    """Each pair's effective number of rows. A logged pair has at least one, even if its squares underflow."""
    return np.where(squares > 0, kish_size(mass, squares), np.minimum(size, 1.0))


def _weighted_sizes(rows: Rows, weight: Floats, pairs: int, actions: int) -> tuple[Floats, Floats]:
    """Each pair's number of rows, and its effective number of rows."""
    size, total, squares = np.zeros((3, pairs))
    largest = weight.max()
    for block in blocks(len(rows), pairs):
        part = rows.take(block)
        pair = part.pair(actions)
        share = weight[block] / largest
        mass = share if part.count is None else share * part.count
        size += np.bincount(pair, part.count, pairs)
        total += np.bincount(pair, mass, pairs)
        squares += np.bincount(pair, mass * share, pairs)
    return size, effective_sizes(size, total, squares)


def reduce_rows(rows: Rows, contexts: int, actions: int) -> Cells:
    """Group the rows' rewards by pair."""
    pairs = contexts * actions
    outcomes = _distinct_rewards(rows.reward)
    mass = np.zeros(pairs)
    if outcomes is None:
        logged, rewards = _grouped(rows, pairs, actions)
        mass[logged] = rewards.sizes if rows.plain else rewards.sum(rewards.mass)
    else:
        logged, rewards = _merged(rows, pairs, actions, outcomes)
        mass[logged] = rewards.sum(rewards.mass)
    size, effective = (
        (mass, mass) if rows.weight is None else _weighted_sizes(rows, rows.weight, pairs, actions)
    )
    few = outcomes is not None and len(outcomes) <= MOST_OUTCOMES
    shape = (contexts, actions)
    tables = size.reshape(shape), mass.reshape(shape), effective.reshape(shape)
    return Cells(*tables, logged, rewards, outcomes if few else None)


class Store(Protocol):
    """The checked rows of a log.

    Code that reads the rows only through `pieces`, `by_pair`, `gathered` and `sample` works however many
    they are. A store whose rows do not fit in memory refuses `rows`, with a ``ValueError`` that says
    why. Unless it `lists_contexts`, it also refuses all that refers to a context by its code.
    """

    @property
    def size(self) -> int:
        """The number of rows that were read and kept."""

    @property
    def total_count(self) -> float:
        """How many rows those stand for, by their counts."""

    @property
    def ends(self) -> Floats:
        """The least and the greatest reward, as logged."""

    @property
    def held(self) -> str | None:
        """How the rows are held, in words, unless it is simply as they were read."""

    @property
    def lists_contexts(self) -> bool:
        """Whether the distinct contexts are few enough to be listed in one table."""

    @property
    def contexts(self) -> Contexts:
        """The distinct contexts, to which the rows' codes refer."""

    @property
    def cells(self) -> Cells:
        """The rows' sums and rewards for each (context, action) pair."""

    @property
    def rows(self) -> Rows:
        """All rows in one place."""

    @property
    def sample(self) -> "MemoryStore":
        """The rows that models are fitted to: all of them if they are in memory, and else a bounded sample."""

    def sample_attrs(self, attrs: dict[str, Any], what: str = MODEL_RESTS) -> dict[str, Any]:
        """A result's attributes, with a note that ``what`` on the `sample` if that may not be every row."""

    def gathered(self, *, rewards: bool) -> "MemoryStore | None":
        """All rows in one place, if they fit once those that differ only in weight and propensity are merged.

        Masses and effective sizes stay as they are. Without ``rewards``, rows may be merged whatever theirs are.
        """

    def pieces(self, *, whole_clusters: bool = False) -> Pieces["MemoryStore"]:
        """All rows, in pieces that each have the ``contexts`` to which their codes refer.

        Those are the store's if it lists them, and otherwise the piece's own. Each piece numbers its clusters from 0.
        """

    def sections(self) -> Pieces["Store"]:
        """All rows, in stores that part no cluster and list their contexts. A store that does is its only one."""

    def extended(self, table: T, function: Callable[[], Callable[[Contexts], T]]) -> Callable[[Contexts], T]:
        """A table on the listed contexts, as a function of the contexts of any of the `pieces`.

        Only a store that lists no more than a sample's contexts needs to call ``function`` for that.
        """

    def in_folds(self, folds: int, seed: int, *, stratified: bool = False) -> "Store":
        """The same rows, each with a random ``fold``. Clusters stay whole, and a row's copies are shared out.

        Only rows in memory can be ``stratified``, as in `rows.in_folds`.
        """

    def of_folds(self, chosen: Array) -> "Store":
        """The rows of the folds in a mask, which are then in no folds. It lists only their contexts."""

    def of_outcome(self, column: int) -> "Store":
        """The same rows, with one of the further ``outcomes`` that they carry as their reward."""

    def with_columns(self, names: list[str]) -> tuple["Store", Integers]:
        """The same rows with only these context columns, and the number there of each context that is listed here."""

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        """The rows of the pairs in a mask, in pieces that part no pair. They may lack propensities."""

    def pair_obstacle(self) -> str | None:
        """Why `by_pair` cannot be asked for every pair, if it cannot, as the predicate of a sentence."""

    def compacted(self, *, propensities: bool = False) -> "Store":
        """The same rows in the form that is quickest to reduce many times. It may lack unwanted ``propensities``."""

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        """The constructor to call in place of ``build``.

        A higher layer asks this where its work needs more than a reduction, so that a store can
        answer with a subclass. The constructors that ask are ``EmpiricalRewards.of_log`` and
        ``Layers.of_log``, and so does the function ``kl_worst_mean``.
        """


def with_outcome(column: int, rows: Any) -> Any:
    """Rows in memory or in a partition, with one of their ``outcomes`` in place of their reward."""
    return replace(rows, reward=rows.outcomes[:, column].copy(), outcomes=None)


def merged_contexts(contexts: Contexts, names: list[str]) -> tuple[Contexts, Integers]:
    """The distinct contexts that some of the columns make, and the number among them of each of the given ones."""
    contexts = contexts.select(names, "The log")
    merged, example = contexts.levels()
    return contexts.take(example), merged


def _same(table: T, contexts: Contexts) -> T:
    return table


def constant(table: T) -> Callable[[Contexts], T]:
    """The function that gives a table on the listed contexts, and is applied to no others."""
    return partial(_same, table)


@dataclass(frozen=True, eq=False)
class MemoryStore:
    """A `Store` of one piece. If equal rows were merged as they were read, ``merged_from`` is how many there were."""

    rows: Rows
    contexts: Contexts
    actions: int
    merged_from: int | None = None

    lists_contexts = True

    @property
    def size(self) -> int:
        return len(self.rows) if self.merged_from is None else self.merged_from

    @property
    def total_count(self) -> float:
        return self.rows.total_count

    @cached_property
    def ends(self) -> Floats:
        return np.array([self.rows.reward.min(), self.rows.reward.max()])

    @property
    def held(self) -> str | None:
        return (
            None if self.merged_from is None else f"as {counted(len(self.rows), 'distinct row')} with counts"
        )

    @cached_property
    def cells(self) -> Cells:
        return reduce_rows(self.rows, self.contexts.size, self.actions)

    @property
    def sample(self) -> "MemoryStore":
        return self

    def sample_attrs(self, attrs: dict[str, Any], what: str = MODEL_RESTS) -> dict[str, Any]:
        return attrs

    def gathered(self, *, rewards: bool) -> "MemoryStore":
        return self

    def pieces(self, *, whole_clusters: bool = False) -> Pieces["MemoryStore"]:
        return OnePiece(self)

    def sections(self) -> Pieces[Store]:
        return OnePiece(self)

    def extended(self, table: T, function: Callable[[], Callable[[Contexts], T]]) -> Callable[[Contexts], T]:
        return constant(table)

    def in_folds(self, folds: int, seed: int, *, stratified: bool = False) -> "MemoryStore":
        rows = in_folds(self.rows, folds, np.random.default_rng(seed), stratified=stratified)
        return MemoryStore(rows, self.contexts, self.actions)

    def subset(self, rows: Rows) -> "MemoryStore":
        """Some of the rows, with only their contexts."""
        if not len(rows):
            raise ValueError(EMPTY_PART)
        context, example = renumber(rows.context, self.contexts.size)
        contexts = self.contexts.take(rows.context[example])
        cluster = None if rows.cluster is None else renumber(rows.cluster, rows.units)[0]
        return MemoryStore(replace(rows, context=context, cluster=cluster).widened(), contexts, self.actions)

    def of_folds(self, chosen: Array) -> "MemoryStore":
        return self.subset(replace(self.rows, fold=None).take(np.flatnonzero(chosen[self.rows.fold])))

    def of_outcome(self, column: int) -> "MemoryStore":
        return MemoryStore(with_outcome(column, self.rows), self.contexts, self.actions)

    def with_columns(self, names: list[str]) -> tuple["MemoryStore", Integers]:
        contexts, merged = merged_contexts(self.contexts, names)
        rows = replace(self.rows, context=merged[self.rows.context])
        return MemoryStore(rows, contexts, self.actions), merged

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        kept = chosen[self.rows.context, self.rows.action]
        return OnePiece(self.rows if kept.all() else self.rows.take(kept))

    def pair_obstacle(self) -> None:
        return None

    def compacted(self, *, propensities: bool = False) -> "MemoryStore":
        rows = self.rows if propensities else replace(self.rows, propensity=None)
        return replace(self, rows=rows.merged())

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        return build
