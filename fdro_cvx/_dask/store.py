"""The two kinds of `Store` whose rows stay in their partitions: one lists its contexts, and one has too many."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._core import limits
from .._core.arrays import Array, Floats
from .._core.pieces import Pieces
from .._data.contexts import Contexts
from .._data.frames import counted
from .._data.rows import Rows
from .._data.store import Cells, MemoryStore
from .._policies.layers import Layers
from .._rewards.empirical import EmpiricalRewards
from .layers import PartitionedLayers
from .rewards import PartitionedRewards
from .rows import Part, PartitionedRows
from .sampling import Population, sampled_rows

T = TypeVar("T")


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

    def sample_attrs(self, attrs: dict[str, Any]) -> dict[str, Any]:
        rows = self.sample.size
        note = f"The reward model, and any interval, rests on a sample of {rows:,} of the {attrs['rows']:,} rows."
        return attrs | {"sampled_rows": rows, "notes": "\n".join(filter(None, [attrs.get("notes"), note]))}

    def pair_obstacle(self) -> str | None:
        if self.partitioned.largest_pair <= limits.GATHERED_ROWS:
            return None
        return f"needs each pair's rows on one worker, and one pair has more than {limits.GATHERED_ROWS:,}"

    def compacted(self) -> Self:
        # Merging would sort every partition on every pass, or keep a second copy of the log on the workers.
        return self


@dataclass(frozen=True, eq=False)
class ListedStore(_PartitionedStore):
    """The contexts are few enough to list, and only the rows stay in their partitions."""

    contexts: Contexts
    cells: Cells

    lists_contexts = True

    @property
    def _actions(self) -> int:
        return self.cells.mass.shape[1]

    @cached_property
    def sample(self) -> MemoryStore:
        return MemoryStore(sampled_rows(self.partitioned), self.contexts, self._actions)

    def by_cluster(self) -> Pieces[Rows]:
        return self.partitioned.by_cluster.map(partial(Part.rows, actions=self._actions))

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        parts, _ = self.partitioned.by_pair(chosen.ravel())
        return parts.map(partial(Part.rows, actions=self._actions))

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        # Where the rewards are few, the cells hold them all, and the model in memory serves.
        if build is EmpiricalRewards.of_log and self.cells.outcomes is None:
            return cast(Callable[..., T], partial(PartitionedRewards, self.partitioned))
        return build


@dataclass(frozen=True, eq=False)
class PopulationStore(_PartitionedStore):
    """The contexts are too many to list, and stay in their partitions with the rows."""

    population: Population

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

    def by_cluster(self) -> Pieces[Rows]:
        raise self._unlisted()

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        raise self._unlisted()

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        if build is Layers.of_log:
            return cast(
                Callable[..., T], partial(PartitionedLayers, self.partitioned, self.population.contexts)
            )
        return build
