"""A log from partitions: as counts if its distinct rows are few, and else with the rows left where they are."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .._base import limits
from .._base.progress import progress
from .._logs.sources import Source
from .origin import Origin
from .partitions import Partitions
from .parts import Coder, Part, add_up, cells_of
from .population import Population
from .store import Spread
from .summaries import Tally, merge_surveys, survey, tallied_columns

if TYPE_CHECKING:
    from .._logs.log import BanditLog


def _not_read(header: list[Any], place: int, labels: bool) -> NoReturn:
    raise ValueError(
        f"A partitioned log keeps only its context, action and reward, so column {header[place]!r} is not at "
        "hand. Make it a context column, or filter the frame by it and make a log of each part."
    )


def _take_tally(log: "BanditLog", origin: Origin, tally: Tally, marked: set[str], drop: bool) -> None:
    """Check and clean the rows that stand for all, exactly as those of a frame."""
    log._read(origin.typed(tally.frame, log._roles, marked)[0], marked, drop, (tally.copies, tally.count))
    log._length = int((tally.copies if log._kept is None else tally.copies[log._kept]).sum())


def _leave_rows(
    log: "BanditLog", origin: Origin, frames: Partitions, tally: Tally, names: list[str], reason: str
) -> Coder:
    """Replace the rows that stood for all by the partitions, and by the cells that these add up to."""
    rows, shape = vars(log).pop("_rows"), (log._contexts.size, len(log._actions))
    kept, pair = slice(None) if log._kept is None else log._kept, np.full(len(tally.frame), -1)
    pair[kept] = rows.pair(shape[1])
    coder = Coder(log._roles, names, tally.frame, pair, origin.text)
    parts = frames.map(partial(Part.of, coder), keep=True)
    totals = add_up(parts, shape[0] * shape[1])
    if sum(totals.rows) != len(log):
        raise ValueError(
            "A partition gave other rows than when it was first read. Persist the frame, or save it."
        )
    action_rows = np.bincount(rows.action, tally.copies[kept]).astype(float)
    log._spread = Spread(parts, Part.of(coder, tally.frame[:0]), totals, action_rows, reason)
    log._cells = cells_of(totals, shape)
    return coder


def build(log: "BanditLog", frame: Any, drop_missing: bool) -> None:
    """Fill in a log from a Dask DataFrame or from files."""
    origin, roles = frame if isinstance(frame, Origin) else Origin(frame), log._roles
    places, marked = origin.find(roles)
    frames, names = origin.partitions(roles, places), tallied_columns(roles)
    with progress("Reading the partitions"):
        if not (tallies := frames.reduce(partial(survey, roles), partial(merge_surveys, roles))):
            raise ValueError("The log is empty: it has no rows. Check the export or the filter that made it.")
        whole, by_pair, by_action = tallies
        if isinstance(whole, Tally):
            _take_tally(log, origin, whole, marked, drop_missing)
        elif isinstance(by_pair, Tally):
            _take_tally(log, origin, by_pair, marked, drop_missing)
            _leave_rows(log, origin, frames, by_pair, names[1], whole)
        elif isinstance(by_action, Tally):
            log.context = ()
            _take_tally(log, origin, by_action, marked, drop_missing)
            coder = _leave_rows(log, origin, frames, by_action, names[2], by_pair)
            log.context = roles.context
            del log._contexts, log._cells
            assert log._spread is not None
            log._spread = replace(log._spread, population=Population.of(log, origin, frames, coder, marked))
        else:
            raise ValueError(
                f"Column {log.action!r} has more than {limits.TALLIED_VALUES:,} distinct values, so it looks like "
                "an ID. The action is one of a few choices: name that column, or group a dose or a price into bands."
            )
    log._notes[:0] = origin.notes
    log._source = Source(origin.header, log._own(places), partial(_not_read, origin.header))
