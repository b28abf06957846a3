"""A log as the rest of the package sees it, with the frame or file that still holds its unused columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pandas as pd

from .._core.arrays import Array, Floats
from .codes import renumber
from .column_checks import missing_notes
from .columns import is_numeric, loses_digits, standard
from .contexts import Contexts
from .frames import candidates, find_columns
from .roles import Roles
from .rows import Rows
from .store import Cells, MemoryStore, Store


def _copies_on_write() -> bool:
    return int(pd.__version__.split(".")[0]) >= 3 or pd.options.mode.copy_on_write is True


def _held(columns: dict[int, pd.Series], place: int, labels: bool) -> pd.Series:
    return columns[place]


@dataclass(frozen=True, eq=False)
class Source:
    """Where a log came from. ``load(position, labels)`` gives a column of ``header``, with every row.

    ``rebuilt`` names the positions that the log can rebuild from its rows, which are never loaded.
    ``kept`` has the positions of the rows that the log kept, or is None if it kept all.
    """

    header: list[Any]
    rebuilt: dict[int, str]
    load: Callable[[int, bool], pd.Series]
    kept: Array | None = None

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

    @property
    def known_contexts(self) -> Contexts:
        """All contexts or, if they are too many to list, those of a sample that holds every label."""
        return self.contexts if self.store.lists_contexts else self.store.sample.contexts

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

    def with_store(self, store: Store) -> Self:
        """A log of other rows with the same actions."""
        return replace(self, store=store, source=NO_SOURCE)

    def with_rows(self, rows: Rows) -> Self:
        """A log in memory of other rows with the same codes. It lists every context, even one that they lack."""
        return self.with_store(MemoryStore(rows, self.contexts, len(self.actions)))

    def subset(self, rows: Rows) -> Self:
        """A log in memory of some of the rows, to learn from. It lists every action, but only their contexts."""
        if not len(rows):
            raise ValueError("This part of the log has no rows.")
        context, example = renumber(rows.context, self.contexts.size)
        contexts = self.contexts.take(rows.context[example])
        cluster = None if rows.cluster is None else renumber(rows.cluster, rows.units)[0]
        rows = replace(rows, context=context, cluster=cluster).widened()
        part = self.with_store(MemoryStore(rows, contexts, len(self.actions)))
        return replace(part, notes=tuple(missing_notes(contexts, rows)))
