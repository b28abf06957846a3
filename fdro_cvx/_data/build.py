"""From a frame to the data of a log: every row checked, and its context and action coded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Floats
from .codes import renumber
from .column_checks import check_actions, check_context, check_digits, missing_notes
from .columns import factorize
from .contexts import Contexts
from .frames import as_frame, pick
from .log import NO_SOURCE, LogData, Source
from .roles import Roles, checked_columns
from .rows import Rows
from .store import MemoryStore

NO_ROWS = "The log is empty: it has no rows. Check the export or the filter that made it."


@dataclass(frozen=True)
class Reader:
    """A file that ``BanditLog`` takes in place of a frame. ``read`` gets the roles and ``drop_missing``."""

    read: Callable[[Roles, bool], LogData]


@dataclass(frozen=True, eq=False)
class Repeats:
    """For a frame whose equal rows were merged: how many ``rows`` each replaces, and the sum of their ``count``."""

    rows: Floats
    count: Floats


def _refuse_wide(contexts: Contexts, action: str, actions: int) -> None:
    """Refuse more (context, action) pairs than the limit, and name the column that is most to blame."""
    if (pairs := contexts.size * actions) <= limits.CELLS:
        return
    levels = {name: len(pd.unique(column)) for name, column in contexts.columns.items()} | {action: actions}
    widest = max(levels, key=levels.__getitem__)
    remedy = (
        f"Column {widest!r} has {levels[widest]:,} distinct values. Leave it out if it is an ID, "
        "or else round or group it."
    )
    limits.refuse_above(limits.CELLS, pairs, "pairs of context and action", remedy)


def checked_log(
    frame: pd.DataFrame,
    roles: Roles,
    marked: set[str],
    drop_missing: bool,
    source: Source,
    repeats: Repeats | None = None,
) -> LogData:
    """The log in memory of a frame whose columns have the roles' names. The ``marked`` ones are labels."""
    if not len(frame):
        raise ValueError(NO_ROWS)
    limits.refuse_long(len(frame))
    action = roles.single["action"]
    copies = None if repeats is None else repeats.rows
    columns, actions, kept, notes = checked_columns(frame, roles, drop_missing, copies)
    if repeats is not None:
        columns["count"] = repeats.count
    if kept is not None:
        copies = None if copies is None else copies[kept]
        frame = frame.iloc[kept]
        columns = {role: column[kept] for role, column in columns.items()}
        # Levels that only the dropped rows held must go, and the rest may be numbers again.
        columns["action"], actions = factorize(frame[action], True, narrow=True)
        if "cluster" in columns:
            columns["cluster"] = renumber(columns["cluster"], int(columns["cluster"].max()) + 1)[0]
    given = {name: frame[name] for name in roles.context}
    contexts, codes = Contexts.of_columns(given, len(frame), marked)
    # Views of the frame are copied only now, so that the copies and the work above do not overlap.
    columns = {role: np.require(column, requirements=["O", "W"]) for role, column in columns.items()}
    rows = Rows(context=codes, **columns).widened()
    notes += check_actions(frame[action], actions, rows, action in marked, copies)
    for name, column in given.items():
        notes += check_context(column, contexts, rows, name in marked, copies)
    if cluster := roles.single.get("cluster"):
        notes += check_digits(cluster, frame[cluster].to_numpy()) if frame[cluster].dtype.kind == "f" else []
    _refuse_wide(contexts, action, len(actions))
    notes += missing_notes(contexts, rows)
    store = MemoryStore(rows, contexts, len(actions), None if copies is None else int(copies.sum()))
    cost = np.zeros(len(actions))
    return LogData(store, roles, actions, cost, notes=tuple(notes), source=replace(source, kept=kept))


def read_frame(frame: Any, roles: Roles, drop_missing: bool) -> LogData:
    """The log of a user's pandas or Polars frame, Arrow table or dict of columns."""
    frame = as_frame(frame)
    if not len(frame):
        raise ValueError(NO_ROWS)
    places, marked = roles.find(frame.columns)
    log = checked_log(pick(frame, places), roles, marked, drop_missing, NO_SOURCE)
    # The unused columns are copied last, so that the copies and the checks do not overlap in memory.
    source = Source.of_frame(frame, roles.rebuilt(places))
    return replace(log, source=replace(source, kept=log.source.kept))
