"""The two kinds of `Store` whose rows stay in their partitions: one lists its contexts, and one has too many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._core import limits
from .._core.arrays import Array, Floats, Integers
from .._core.pieces import OnePiece, Pieces
from .._data.codes import code_type
from .._data.contexts import Contexts
from .._data.frames import counted
from .._data.rows import Rows, in_folds
from .._data.store import (
    EMPTY_PART,
    MODEL_RESTS,
    Cells,
    MemoryStore,
    Store,
    constant,
    merged_contexts,
    with_outcome,
)
from .._policies.everywhere import kl_worst_mean
from .._policies.layers import Layers
from .._rewards.empirical import EmpiricalRewards
from .folds import in_random_folds
from .gathering import gathered_rows
from .layers import PartitionedLayers, kl_worst_mean_by_passes
from .partitions import Runs
from .rewards import PartitionedRewards
from .rows import Part, PartitionedRows, with_numbered_clusters
from .sampling import Population, sampled_rows

T = TypeVar("T")

# A section of a log whose contexts are not listed has about this many (row, action) pairs.
_SECTION_PAIRS = 500_000


@dataclass(frozen=True, eq=False)
class _PartitionedStore:
    """What both stores know from the totals of their ``partitioned`` rows."""

    partitioned: PartitionedRows

    @property
    def size(self) -> int:
        return sum(self.partitioned.totals.partition_rows)

    @property
    def total_count(self) -> float:
        return self.partitioned.totals.count.sum()

    @property
    def ends(self) -> Floats:
        return np.array([self.partitioned.totals.low, self.partitioned.totals.high])

    @property
    def held(self) -> str:
        return f"in {counted(len(self.partitioned.totals.partition_rows), 'partition')}"

    @property
    def rows(self) -> Rows:
        raise self.partitioned.refusal("This call needs the rows themselves")

    @property
    def sample(self) -> MemoryStore:
        raise NotImplementedError

    def sample_attrs(self, attrs: dict[str, Any], what: str = MODEL_RESTS) -> dict[str, Any]:
        rows = self.sample.size
        note = f"{what} on a sample of {rows:,} of the {self.size:,} rows."
        notes = "\n".join(dict.fromkeys([*attrs.get("notes", "").splitlines(), note]))
        return attrs | {"rows": round(self.total_count), "sampled_rows": rows, "notes": notes}

    def pair_obstacle(self) -> str | None:
        if self.partitioned.largest_pair <= limits.GATHERED_ROWS:
            return None
        return f"needs each pair's rows on one worker, and one pair has more than {limits.GATHERED_ROWS:,}"

    def compacted(self, *, propensities: bool = False) -> Self:
        # Merging would sort every partition on every pass, or keep a second copy of the log on the workers.
        return self

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        return cast(Callable[..., T], kl_worst_mean_by_passes) if build is kl_worst_mean else build


def _piece(contexts: Contexts, actions: int, part: Part) -> MemoryStore | None:
    rows = part.rows(actions)
    return None if rows is None else MemoryStore(rows, contexts, actions)


def _of_folds(chosen: Array, part: Part) -> Part:
    return replace(part, fold=None).take(chosen[part.fold])


def _rows_recoded(context: Integers, chosen: Array | None, rows: Rows) -> Rows:
    """Rows with a new number for each context. With a mask, they are those of the ``chosen`` folds."""
    if chosen is not None:
        rows = with_numbered_clusters(replace(rows, fold=None).take(chosen[rows.fold]))
    return replace(rows, context=context[rows.context])


def _recoded(context: Integers, actions: int, part: Part) -> Part:
    """The same rows, with a new number for each context."""
    pairs = context[part.pairs // actions] * actions + part.pairs % actions
    if (np.diff(pairs) > 0).all():
        return replace(part, pairs=pairs)
    recoded = Part.of_columns(replace(part, pairs=pairs.astype(code_type(pairs.max()))).pair, **part.columns)
    return replace(recoded, row=part.row[recoded.row])


@dataclass(frozen=True, eq=False)
class ListedStore(_PartitionedStore):
    """The contexts are few enough to list, and only the rows stay in their partitions. ``draw`` gives the sample."""

    contexts: Contexts
    draw: Callable[[], MemoryStore]

    lists_contexts = True

    @classmethod
    def of(cls, partitioned: PartitionedRows, contexts: Contexts) -> Self:
        """The store of rows as they were read."""
        return cls(partitioned, contexts, partial(sampled_rows, partitioned, contexts))

    @property
    def _actions(self) -> int:
        return self.partitioned.stratum_rows.shape[1]

    @cached_property
    def cells(self) -> Cells:
        return self.partitioned.totals.cells((self.contexts.size, self._actions))

    @cached_property
    def sample(self) -> MemoryStore:
        return self.draw()

    def _sample_of(self, change: Callable[[Rows], Rows], contexts: Contexts) -> MemoryStore:
        """The sample of a store that is made from this one, which needs no pass of its own."""
        return MemoryStore(change(self.sample.rows), contexts, self._actions)

    def gathered(self, *, rewards: bool) -> MemoryStore | None:
        rows = gathered_rows(self.partitioned.parts, self._actions, rewards)
        return None if rows is None else MemoryStore(rows, self.contexts, self._actions, self.size)

    def pieces(self, *, whole_clusters: bool = False) -> Pieces[MemoryStore]:
        parts = self.partitioned.by_cluster if whole_clusters else self.partitioned.parts
        return parts.map(partial(_piece, self.contexts, self._actions))

    def sections(self) -> Pieces[Store]:
        return OnePiece(self)

    def extended(self, table: T, function: Callable[[], Callable[[Contexts], T]]) -> Callable[[Contexts], T]:
        return constant(table)

    def in_folds(self, folds: int, seed: int, *, stratified: bool = False) -> "ListedStore":
        change = partial(in_folds, folds=folds, random=np.random.default_rng(seed))
        draw = partial(self._sample_of, change, self.contexts)
        return ListedStore(in_random_folds(self.partitioned, folds, seed), self.contexts, draw)

    def of_folds(self, chosen: Array) -> "ListedStore":
        actions = self._actions
        rows = self.partitioned.changed(partial(_of_folds, chosen), self.cells.mass.size)
        if not (held := rows.totals.mass.reshape(-1, actions).any(axis=1)).any():
            raise ValueError(EMPTY_PART)
        number = np.cumsum(held) - 1
        if not held.all():
            rows = rows.changed(partial(_recoded, number, actions), held.sum() * actions)
        contexts = self.contexts.take(np.flatnonzero(held))
        change = partial(_rows_recoded, number, chosen)
        return ListedStore(rows, contexts, partial(self._sample_of, change, contexts))

    def of_outcome(self, column: int) -> "ListedStore":
        change = partial(with_outcome, column)
        rows = self.partitioned.changed(change, self.cells.mass.size)
        return ListedStore(rows, self.contexts, partial(self._sample_of, change, self.contexts))

    def with_columns(self, names: list[str]) -> tuple["ListedStore", Integers]:
        contexts, merged = merged_contexts(self.contexts, names)
        actions = self._actions
        rows = self.partitioned.changed(
            partial(_recoded, merged, actions), contexts.size * actions, keep=True
        )
        draw = partial(self._sample_of, partial(_rows_recoded, merged, None), contexts)
        return ListedStore(rows, contexts, draw), merged

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        parts, _ = self.partitioned.by_pair(chosen.ravel())
        return parts.map(partial(Part.rows, actions=self._actions))

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        # Where the rewards are few, the cells hold them all, and the model in memory serves.
        if build is EmpiricalRewards.of_log and self.cells.outcomes is None:
            return cast(Callable[..., T], partial(PartitionedRewards, self.partitioned))
        return super().adapted(build)


def _runs(piece: MemoryStore) -> list[MemoryStore]:
    """A piece in which each row is a context, as stores of whole clusters whose tables are small."""
    rows = piece.rows
    runs = len(rows) * piece.actions // _SECTION_PAIRS + 1
    run = np.arange(len(rows)) * runs // len(rows) if rows.cluster is None else rows.cluster % runs
    chosen = np.split(np.argsort(run, kind="stable"), np.cumsum(np.bincount(run))[:-1])
    return [piece.subset(rows.take(each)) for each in chosen if len(each)]


@dataclass(frozen=True, eq=False)
class PopulationStore(_PartitionedStore):
    """The contexts are too many to list, and stay in their partitions with the rows.

    ``read_with`` reads the log again with fewer context columns, whose contexts may then be few enough.
    """

    population: Population
    read_with: Callable[[list[str]], Store]

    lists_contexts = False

    def _unlisted(self) -> ValueError:
        return self.partitioned.refusal("This call needs a table of all contexts")

    @property
    def contexts(self) -> Contexts:
        raise self._unlisted()

    @property
    def cells(self) -> Cells:
        raise self._unlisted()

    @property
    def sample(self) -> MemoryStore:
        return self.population.sample

    def gathered(self, *, rewards: bool) -> None:
        return None

    def pieces(self, *, whole_clusters: bool = False) -> Pieces[MemoryStore]:
        return self.population.by_cluster if whole_clusters else self.population.pieces

    def sections(self) -> Pieces[Store]:
        return Runs(self.population.by_cluster.map(_runs))

    def extended(self, table: T, function: Callable[[], Callable[[Contexts], T]]) -> Callable[[Contexts], T]:
        return function()

    def in_folds(self, folds: int, seed: int, *, stratified: bool = False) -> Store:
        raise self._unlisted()

    def of_folds(self, chosen: Array) -> Store:
        raise self._unlisted()

    def of_outcome(self, column: int) -> Store:
        raise self._unlisted()

    def with_columns(self, names: list[str]) -> tuple[Store, Integers]:
        store = self.read_with(names)
        listed = store if store.lists_contexts else store.sample
        return store, listed.contexts.locate(self.sample.contexts)

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        raise self._unlisted()

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        if build is Layers.of_log:
            return cast(
                Callable[..., T], partial(PartitionedLayers, self.partitioned, self.population.pieces)
            )
        return super().adapted(build)
