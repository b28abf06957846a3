"""A log as the rest of the package sees it, with the frame or file that still holds its unused columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats, Integers
from .column_checks import missing_notes
from .columns import factorize, is_numeric, loses_digits, standard
from .contexts import Contexts
from .frames import candidates, find_columns
from .roles import Roles
from .rows import Rows
from .store import Cells, MemoryStore, Store


def _copies_on_write() -> bool:
    return int(pd.__version__.split(".")[0]) >= 3 or pd.options.mode.copy_on_write is True


CHANGED = "A partition gave other rows than when it was first read. Persist the frame, or save it."

# Gives each entry of a column its level, and the levels in order.
Numbering = Callable[[pd.Series], tuple[Integers, Array]]


def as_labels(column: pd.Series) -> tuple[Integers, Array]:
    """The numbering of a column's values as labels, in which a gap is a label too."""
    return factorize(column, True)


def _held(columns: dict[int, pd.Series], place: int, labels: bool) -> pd.Series:
    return columns[place]


@dataclass(frozen=True, eq=False)
class Source:
    """Where a log came from. ``load(position, labels)`` gives a column of ``header``, with every row.

    ``rebuilt`` names the positions that the log can rebuild from its rows, which are never loaded.
    ``kept`` has the positions of the rows that the log kept, or is None if it kept all.
    Partitions cannot load a whole column. They are read again instead: by ``read_by`` for `LogData.by`, and by
    ``read_outcomes`` for a log whose rows carry the named columns as their ``outcomes``.
    """

    header: list[Any]
    rebuilt: dict[int, str]
    load: Callable[[int, bool], pd.Series]
    kept: Array | None = None
    read_by: Callable[[str, Numbering], "Levels"] | None = None
    read_outcomes: Callable[[list[str]], "LogData"] | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, rebuilt: dict[int, str]) -> Self:
        """The frame as it is now, whatever the user does to it later."""
        others = (place for place in range(frame.shape[1]) if place not in rebuilt)
        columns = {place: frame.iloc[:, place].copy(deep=not _copies_on_write()) for place in others}
        return cls(list(frame.columns), rebuilt, partial(_held, columns))


# The source of rows that were drawn from a log, which have none of its other columns.
NO_SOURCE = Source([], {}, partial(_held, {}))


@dataclass(frozen=True, eq=False)
class LogData:
    """A ``store`` of rows, and what they mean. The public ``BanditLog`` holds one.

    ``actions`` are the labels of the rows' codes, and ``cost`` has an entry for each. ``notes`` say
    what reading the log left out or found odd.
    """

    store: Store
    roles: Roles
    actions: Array
    cost: Floats
    higher_is_better: bool = True
    notes: tuple[str, ...] = ()
    source: Source = NO_SOURCE

    @property
    def rows(self) -> Rows:
        """All rows in one place, which a store may refuse."""
        return self.store.rows

    @property
    def contexts(self) -> Contexts:
        """The distinct contexts, which a store may refuse."""
        return self.store.contexts

    @property
    def cells(self) -> Cells:
        """The rows' sums and rewards for each (context, action) pair, which a store may refuse."""
        return self.store.cells

    @cached_property
    def _of_sample(self) -> Self:
        return self.with_store(self.store.sample)

    @property
    def listed(self) -> Self:
        """The log whose contexts a result lists: this one or, if it has too many, its sample."""
        return self if self.store.lists_contexts else self._of_sample

    @property
    def sampled(self) -> Self:
        """The log in memory of the store's sample, for work that counts the independent units in it."""
        sample = self.store.sample
        if sample is self.store:
            return self
        if sample.size == self.store.size or sample.rows.count is None:
            return self._of_sample
        # A row's copies were drawn together, so they are not independent in the sample.
        return self.with_store(
            replace(sample, rows=replace(sample.rows, count=None, weight=sample.rows.mass))
        )

    def gathered(self, *, rewards: bool) -> Self | None:
        """A log in memory with the same masses and effective sizes, if there can be one. See `Store.gathered`."""
        store = self.store.gathered(rewards=rewards)
        return None if store is None else self if store is self.store else self.with_store(store)

    @property
    def known_contexts(self) -> Contexts:
        """All contexts or, if they are too many to list, those of a sample that holds every label."""
        return self.listed.contexts

    @property
    def column_kinds(self) -> dict[str, str]:
        """How each context column was understood: as "numbers", as "dates" or as, say, "labels (3)"."""
        contexts = self.known_contexts
        kinds = {}
        for name, column in contexts.columns.items():
            if name in contexts.numeric:
                kinds[name] = "dates" if column.dtype.kind == "M" else "numbers"
            else:
                kinds[name] = f"labels ({len(pd.unique(column)):,})"
        return kinds

    @property
    def sign(self) -> float:
        """The factor that turns the rewards so that higher is better."""
        return 1.0 if self.higher_is_better else -1.0

    @property
    def unit_name(self) -> str:
        """What the independent units are called in a message."""
        return "clusters" if "cluster" in self.roles.single else "rows"

    def column(self, name: str) -> pd.Series:
        """Any column of the frame or file, in standard form, with one entry for each of `rows`."""
        source = self.source
        place = find_columns(source.header, [name])[name]
        rebuilt = source.rebuilt.get(place)
        if rebuilt == self.roles.single["action"]:
            values = self.actions[self.rows.action]
        elif rebuilt == self.roles.single["reward"]:
            values = self.rows.reward.copy()
        elif rebuilt is not None:
            values = self.contexts.columns[rebuilt][self.rows.context]
        else:
            marked = any(place in candidates(source.header, other) for other in self.roles.categorical)
            column = source.load(place, marked)
            column = column if source.kept is None else column.iloc[source.kept]
            values = standard(column, marked or not is_numeric(column) or loses_digits(column))
        return pd.Series(values, name=name, dtype=values.dtype, copy=False)

    def ordered_categories(self, name: str) -> Array | None:
        """The levels of a column that came as ordered categories, in their order. A context column has lost that."""
        place = find_columns(self.source.header, [name])[name]
        if place in self.source.rebuilt:
            return None
        column = self.source.load(place, True)
        return factorize(column, True)[1] if getattr(column.dtype, "ordered", False) else None

    def by(self, name: str, numbering: Numbering = as_labels) -> "Levels":
        """The levels of any column of the frame or file, with each row's level as its ``fold``."""
        if self.source.read_by is not None:
            levels = self.source.read_by(name, numbering)
            if levels.log.store.size != self.store.size:
                raise ValueError(CHANGED)
            return replace(levels, log=self.with_store(levels.log.store))
        fold, labels = numbering(self.column(name))
        store = MemoryStore(replace(self.rows, fold=fold), self.contexts, len(self.actions), self.store.size)
        return Levels(self.with_store(store), labels, partial(self.ordered_categories, name))

    def with_store(self, store: Store) -> Self:
        """A log of other rows with the same actions."""
        return replace(self, store=store, source=NO_SOURCE)

    def with_rows(self, rows: Rows) -> Self:
        """A log in memory of other rows with the same codes. It lists every context, even one that they lack."""
        return self.with_store(MemoryStore(rows, self.contexts, len(self.actions)))

    def with_columns(self, names: list[str]) -> tuple[Self, Integers]:
        """A log that has only these context columns, and the number in it of each of the `known_contexts`."""
        if names == list(self.known_contexts.columns):
            return self, np.arange(self.known_contexts.size)
        store, merged = self.store.with_columns(names)
        return replace(self.with_store(store), roles=replace(self.roles, context=tuple(names))), merged

    def subset(self, rows: Rows) -> Self:
        """A log in memory of some of the rows, to learn from. It lists every action, but only their contexts."""
        store = MemoryStore(rows, self.contexts, len(self.actions)).subset(rows)
        return replace(self.with_store(store), notes=tuple(missing_notes(store.contexts, store.rows)))

    def of_folds(self, chosen: Array) -> Self:
        """A log of the folds in a mask, to learn from. It lists every action, but only their contexts."""
        return replace(self.with_store(self.store.of_folds(chosen)), notes=())


@dataclass(frozen=True, eq=False)
class Levels:
    """A ``log`` in which each row's ``fold`` is the place of its level among the ``labels`` of a column.

    ``ordered_categories()`` gives the levels in the user's own order, if the column came with one.
    """

    log: LogData
    labels: Array
    ordered_categories: Callable[[], Array | None]
