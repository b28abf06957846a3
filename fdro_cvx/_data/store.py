"""Where a log's rows are kept: what every store offers, and the store in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from .._core.arrays import Array, Floats
from .._core.pieces import OnePiece, Pieces
from .cells import Cells, reduce_rows
from .contexts import Contexts
from .frames import counted
from .rows import Rows

T = TypeVar("T")


class Store(Protocol):
    """The checked rows of a log.

    Code that reads the rows only through `by_cluster`, `by_pair` and `sample` works however many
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

    def sample_attrs(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """A result's attributes, with a note if a model of `sample` may not have seen every row."""

    def by_cluster(self) -> Pieces[Rows]:
        """All rows, in pieces that part no cluster. They may lack their propensities."""

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        """The rows of the pairs in a mask, in pieces that part no pair. They may lack propensities."""

    def pair_obstacle(self) -> str | None:
        """Why `by_pair` cannot be asked for every pair, if it cannot, as the predicate of a sentence."""

    def compacted(self) -> "Store":
        """The same rows without their propensities, in the form that is quickest to reduce many times."""

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        """The constructor to call in place of ``build``.

        A higher layer asks this where its work needs more than a reduction, so that a store can
        answer with a subclass. The constructors that ask are ``EmpiricalRewards.of_log`` and
        ``Layers.of_log``.
        """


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

    def sample_attrs(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return attrs

    def by_cluster(self) -> Pieces[Rows]:
        return OnePiece(self.rows)

    def by_pair(self, chosen: Array) -> Pieces[Rows]:
        kept = chosen[self.rows.context, self.rows.action]
        return OnePiece(self.rows if kept.all() else self.rows.take(kept))

    def pair_obstacle(self) -> None:
        return None

    def compacted(self) -> "MemoryStore":
        return replace(self, rows=replace(self.rows, propensity=None).merged())

    def adapted(self, build: Callable[..., T]) -> Callable[..., T]:
        return build
