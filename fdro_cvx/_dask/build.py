"""A log from partitions, in the smallest store that can hold it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, NoReturn

import numpy as np

from .._core import limits
from .._core.arrays import Floats, Integers, totals
from .._core.progress import progress
from .._data.build import NO_ROWS, Repeats, checked_log
from .._data.frames import find_columns
from .._data.log import CHANGED, Levels, LogData, Numbering, Source, as_labels
from .._data.reading.folder import Folder, MarksNeededError
from .._data.reading.tables import ReadOptions
from .._data.roles import Roles
from .._data.store import Store
from .cluster import require
from .origin import FolderOrigin, FrameOrigin, Origin
from .rows import Coder, Part, PartitionedRows, add_up, outcomes_in
from .sampling import read_population
from .store import ListedStore, PopulationStore
from .summaries import Lookup, Summaries, Summary, merge_summaries, summarize, summarized_columns


def _not_read(header: list[Any], place: int, labels: bool) -> NoReturn:
    raise ValueError(
        f"A partitioned log keeps only its context, action and reward, so column {header[place]!r} is not at "
        "hand. Make it a context column, or filter the frame by it and make a log of each part."
    )


@dataclass(frozen=True, eq=False)
class _Request:
    """What to read from an origin. With ``by``, each row's fold is its level of that column by the ``numbering``.

    The rows carry the columns ``outcomes`` beside their reward.
    """

    origin: Origin
    roles: Roles
    drop_missing: bool
    by: str | None = None
    numbering: Numbering = as_labels
    outcomes: tuple[str, ...] = ()

    def widened(self, roles: Roles) -> Roles:
        """The roles by which frames are read and typed, in which all further columns count as contexts."""
        further = dict.fromkeys(
            name for name in (self.by, *self.outcomes) if name and name not in roles.names
        )
        return replace(roles, context=(*roles.context, *further))

    def _known_as(self, name: str) -> str:
        """A column's name. One that the log reads already may go by another spelling there."""
        places = find_columns(self.origin.header, [*self.widened(self.roles).names, name])
        return next(known for known, place in places.items() if place == places[name])

    def read(self) -> "_Reading":
        """Read the partitions, for a second time if their numbers prove to need the marks of all."""
        with progress("Reading the partitions"):
            with suppress(MarksNeededError):
                return _Reading(self)
            self.origin.find_marks(self.widened(self.roles))
            return _Reading(self)

    def levels(self, name: str, numbering: Numbering) -> Levels:
        """The log read again, with the levels of any column."""
        reading = replace(self, by=self._known_as(name), numbering=numbering).read()
        return replace(reading.levels, log=reading.log)

    def with_outcomes(self, names: list[str]) -> LogData:
        """The log read again, with rows that carry these columns."""
        return replace(self, outcomes=tuple(map(self._known_as, names))).read().log

    def with_columns(self, names: list[str]) -> Store:
        """The store of the log read again, with only these context columns."""
        return replace(self, roles=replace(self.roles, context=tuple(names))).read().log.store


class _Reading:
    """The ``log`` that a request asks for. If that names a column, ``levels`` has its labels."""

    levels: Levels

    def __init__(self, request: _Request) -> None:
        self.request = request
        self.origin = origin = request.origin
        self.roles = roles = request.roles
        places, self.marked = origin.find(request.widened(roles))
        self.frames = origin.partitions(request.widened(roles), places)
        self.columns = summarized_columns(roles, request.by)
        self.columns[0] += request.outcomes
        log = self._log()
        load = partial(_not_read, origin.header)
        source = Source(
            origin.header, roles.rebuilt(places), load, None, request.levels, request.with_outcomes
        )
        self.log = replace(log, notes=(*origin.notes, *log.notes), source=source)

    def _checked(self, summary: Summary, roles: Roles) -> LogData:
        """The log of a summary's rows, which stand for all, checked and cleaned exactly as a frame's are."""
        frame, _ = self.origin.typed(summary.frame, self.request.widened(roles), self.marked)
        repeats = Repeats(summary.copies, summary.count)
        source = Source.of_frame(frame, {})
        return checked_log(frame, roles, self.marked, self.request.drop_missing, source, repeats)

    def _counted(self, summary: Summary) -> LogData:
        """The log in memory of the summary of all that a row says."""
        log = self._checked(summary, self.roles)
        kept = slice(None) if log.source.kept is None else log.source.kept
        rows = replace(log.rows, outcomes=outcomes_in(summary.frame.iloc[kept], self.request.outcomes))
        return replace(log, store=replace(log.store.sample, rows=rows))

    def _in_levels(self, log: LogData) -> LogData:
        """A summary's log, with its rows in the levels that were asked for, if any were."""
        if self.request.by is None:
            return log
        marked = replace(log.roles, categorical=tuple(self.marked))
        self.levels = replace(log, roles=marked).by(self.request.by, self.request.numbering)
        return replace(log, store=self.levels.log.store)

    def _lookup(self, log: LogData, summary: Summary, names: list[str], codes: Integers) -> Lookup:
        """The lookup of one code for each row of a summary's log. It gives −1 for rows that the log left out."""
        table = np.full(len(summary.frame), -1)
        table[slice(None) if log.source.kept is None else log.source.kept] = codes
        return Lookup(self.roles, names, summary.frame, table)

    def _strata(self, summary: Summary | str) -> tuple[Lookup | None, Floats]:
        """From the last summary, the lookup of any levels, and the number of rows of each (fold, action)."""
        if not isinstance(summary, Summary):
            raise ValueError(f"The log has too many levels of {self.request.by!r}: {summary}. Group them.")
        log = self._in_levels(self._checked(summary, replace(self.roles, context=())))
        rows = log.rows
        copies = summary.copies if log.source.kept is None else summary.copies[log.source.kept]
        if rows.fold is None:
            return None, totals(rows.action, copies)[None]
        actions = len(log.actions)
        strata = totals(rows.fold * actions + rows.action, copies, len(self.levels.labels) * actions)
        return self._lookup(log, summary, self.columns[-1], rows.fold), strata.reshape(-1, actions)

    def _coded(self, log: LogData, summaries: Summaries, number: int) -> tuple[Coder, PartitionedRows]:
        """Give every row the pair that its kind has in the log of one of the summaries, and leave it where it is."""
        summary = summaries[number]
        assert isinstance(summary, Summary)
        fold, strata = self._strata(summaries[-1])
        pair = self._lookup(log, summary, self.columns[number], log.rows.pair(len(log.actions)))
        coder = Coder(self.roles, pair, fold, self.origin.text, self.request.outcomes)
        parts = self.frames.map(partial(Part.of, coder), keep=True)
        sums = add_up(parts, log.contexts.size * len(log.actions))
        if sum(sums.partition_rows) != log.store.size:
            raise ValueError(CHANGED)
        blank = Part.of(coder, summary.frame[:0])
        return coder, PartitionedRows(parts, blank, sums, strata, str(summaries[number - 1]))

    def _log(self) -> LogData:
        roles = self.roles
        summaries = self.frames.reduce(
            partial(summarize, roles, self.columns), partial(merge_summaries, roles, self.columns)
        )
        if not summaries:
            raise ValueError(NO_ROWS)
        by_row, by_pair, by_action = summaries[:3]
        if isinstance(by_row, Summary):
            return self._in_levels(self._counted(by_row))
        if not isinstance(by_action, Summary):
            raise ValueError(
                f"Column {roles.single['action']!r} has more than {limits.SUMMARY_VALUES:,} distinct values, so it "
                "looks like an ID. The action is one of a few choices: name that column, or group a dose or a "
                "price into bands."
            )
        if isinstance(by_pair, Summary):
            log = self._checked(by_pair, roles)
            _, rows = self._coded(log, summaries, 1)
            return replace(log, store=ListedStore.of(rows, log.contexts))
        log = self._checked(by_action, replace(roles, context=()))
        coder, rows = self._coded(log, summaries, 2)
        population = read_population(self.origin, self.frames, coder, self.marked, rows, log.actions)
        notes = (
            *log.notes,
            *(f"In the sample: {note}" for note in population.notes if note not in log.notes),
        )
        store = PopulationStore(rows, population, self.request.with_columns)
        return replace(log, store=store, roles=roles, notes=notes)


def read_dask_frame(frame: Any, roles: Roles, drop_missing: bool) -> LogData:
    """The log of a Dask DataFrame."""
    return _Request(FrameOrigin(frame), roles, drop_missing).read().log


def read_folder(path: str | PathLike[str], options: ReadOptions, roles: Roles, drop_missing: bool) -> LogData:
    """The log of the files in a folder, or of those that a glob names."""
    require()
    return _Request(FolderOrigin(Folder(path, options, roles)), roles, drop_missing).read().log
