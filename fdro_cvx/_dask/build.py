"""A log from partitions, in the smallest store that can hold it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, NoReturn

import numpy as np

from .._core import limits
from .._core.arrays import totals
from .._core.progress import progress
from .._data.build import NO_ROWS, Repeats, checked_log
from .._data.log import LogData, Source
from .._data.reading.folder import Folder, MarksNeededError
from .._data.reading.tables import ReadOptions
from .._data.roles import Roles
from .cluster import require
from .origin import FolderOrigin, FrameOrigin, Origin
from .partitions import Partitions, task
from .rows import Coder, Part, PartitionedRows, add_up
from .sampling import read_population
from .store import ListedStore, PopulationStore
from .summaries import CHANGED, Summary, merge_summaries, summarize, summarized_columns


def _not_read(header: list[Any], place: int, labels: bool) -> NoReturn:
    raise ValueError(
        f"A partitioned log keeps only its context, action and reward, so column {header[place]!r} is not at "
        "hand. Make it a context column, or filter the frame by it and make a log of each part."
    )


class _Reading:
    """The partitions of an origin on their way to a log."""

    def __init__(self, origin: Origin, roles: Roles, drop_missing: bool) -> None:
        self.origin = origin
        self.roles = roles
        self.drop_missing = drop_missing
        places, self.marked = origin.find(roles)
        self.frames = origin.partitions(roles, places)
        self.source = Source(origin.header, roles.rebuilt(places), partial(_not_read, origin.header))

    def _checked(self, summary: Summary, roles: Roles) -> LogData:
        """The log of a summary's rows, which stand for all, checked and cleaned exactly as a frame's are."""
        frame, _ = self.origin.typed(summary.frame, roles, self.marked)
        repeats = Repeats(summary.copies, summary.count)
        return checked_log(frame, roles, self.marked, self.drop_missing, self.source, repeats)

    def _coded(
        self, log: LogData, summary: Summary, names: list[str], reason: str
    ) -> tuple[Coder, PartitionedRows]:
        """Give every row the pair that its kind has in the summary's log, and leave it in its partition."""
        kept = slice(None) if log.source.kept is None else log.source.kept
        pair = np.full(len(summary.frame), -1)
        pair[kept] = log.rows.pair(len(log.actions))
        coder = Coder(self.roles, names, summary.frame, pair, self.origin.text)
        parts = self.frames.map(partial(Part.of, coder), keep=True)
        sums = add_up(parts, log.contexts.size * len(log.actions))
        if sum(sums.partition_rows) != log.store.size:
            raise ValueError(CHANGED)
        action_rows = totals(log.rows.action, summary.copies[kept])
        return coder, PartitionedRows(parts, Part.of(coder, summary.frame[:0]), sums, action_rows, reason)

    def _log(self) -> LogData:
        roles = self.roles
        if not (summaries := self.frames.reduce(partial(summarize, roles), partial(merge_summaries, roles))):
            raise ValueError(NO_ROWS)
        by_row, by_pair, by_action = summaries
        _, pair_names, action_names = summarized_columns(roles)
        if isinstance(by_row, Summary):
            return self._checked(by_row, roles)
        if isinstance(by_pair, Summary):
            log = self._checked(by_pair, roles)
            _, rows = self._coded(log, by_pair, pair_names, by_row)
            cells = rows.totals.cells((log.contexts.size, len(log.actions)))
            return replace(log, store=ListedStore(rows, log.contexts, cells))
        if isinstance(by_action, Summary):
            log = self._checked(by_action, replace(roles, context=()))
            coder, rows = self._coded(log, by_action, action_names, by_pair)
            population = read_population(self.origin, self.frames, coder, self.marked, rows, log.actions)
            notes = (
                *log.notes,
                *(f"In the sample: {note}" for note in population.notes if note not in log.notes),
            )
            return replace(log, store=PopulationStore(rows, population), roles=roles, notes=notes)
        raise ValueError(
            f"Column {roles.single['action']!r} has more than {limits.SUMMARY_VALUES:,} distinct values, so it looks "
            "like an ID. The action is one of a few choices: name that column, or group a dose or a price into bands."
        )

    def log(self) -> LogData:
        """The log, whose notes begin with the origin's."""
        with progress("Reading the partitions"):
            log = self._log()
        return replace(log, notes=(*self.origin.notes, *log.notes))


def read_dask_frame(frame: Any, roles: Roles, drop_missing: bool) -> LogData:
    """The log of a Dask DataFrame."""
    return _Reading(FrameOrigin(frame), roles, drop_missing).log()


def read_folder(path: str | PathLike[str], options: ReadOptions, roles: Roles, drop_missing: bool) -> LogData:
    """The log of the files in a folder, or of those that a glob names."""
    require()
    folder = Folder(path, options, roles)
    with suppress(MarksNeededError):
        return _Reading(FolderOrigin(folder), roles, drop_missing).log()
    shown = Partitions([task(read) for read in folder.mark_readers(roles)]).collect()
    folder.marks = frozenset().union(*shown)
    return _Reading(FolderOrigin(folder), roles, drop_missing).log()
