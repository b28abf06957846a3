"""Checked rows that stay in their partitions: their totals, and their regrouping by pair or by cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._core.arrays import Array, Batch, Floats, Integers
from .._core.pieces import added, joined
from .._data.codes import code_type
from .._data.columns import factorize, kind, loses_digits
from .._data.reading.text import Texts
from .._data.roles import QUANTITIES, Roles, role_floats
from .._data.rows import Rows
from .._data.store import MOST_OUTCOMES, Cells, effective_sizes
from .._factored import empirical_rewards
from .partitions import Partitions
from .summaries import Lookup

# A regrouped partition holds about this many rows, or else one pair or one cluster.
_ROWS = 1_000_000


def _cluster_keys(column: pd.Series, from_file: bool) -> Integers:
    """63 bits for each label, whichever type its partition gave it. In a text file, 12.0 is 12."""
    if kind(column) == "O" or loses_digits(column):
        texts = Texts.of(column)
        codes = texts.codes
        labels = pc.utf8_normalize(texts.values, "NFC")
        labels = pc.replace_substring_regex(labels, r"^(-?\d+)[.,]0*$", r"\1") if from_file else labels
    else:
        codes, levels = factorize(column, False, narrow=True)
        whole = levels.dtype.kind == "f" and (np.abs(levels) < 2**63) & (levels == np.round(levels))
        integers = pa.array(np.where(whole, levels, 0).astype(np.int64) if np.any(whole) else levels)
        labels = pc.if_else(whole, integers.cast(pa.string()), pa.array(levels).cast(pa.string()))
    keys = pd.util.hash_array(labels.to_numpy(zero_copy_only=False), categorize=False)
    return (keys >> np.uint64(1)).astype(np.int64)[codes]


def outcomes_in(frame: pd.DataFrame, names: tuple[str, ...]) -> Floats | None:
    """The named columns as (row, outcome), read as rewards are. None if there are no names."""
    if not names:
        return None
    return np.column_stack([role_floats(frame[name], "reward") if len(frame) else [] for name in names])


def with_numbered_clusters(rows: Rows) -> Rows:
    """Rows whose clusters are keys, with those numbered from 0."""
    return rows if rows.cluster is None else replace(rows, cluster=pd.factorize(rows.cluster)[0])


@dataclass(frozen=True, eq=False)
class Coder:
    """Turns a partition's frame into checked rows, by what the checks decided for a summary of the whole log.

    ``pair`` gives a row's pair, or −1 if rows of its kind are left out, and ``fold`` gives its level of a
    column, if one was asked for. ``text`` names the columns that a file holds as text, and ``outcomes`` any
    further ones that the rows carry.
    """

    roles: Roles
    pair: Lookup
    fold: Lookup | None
    text: frozenset[str]
    outcomes: tuple[str, ...] = ()

    def kept(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
        """The rows of a partition that the log keeps, and their pairs."""
        pair = self.pair(frame)
        return (frame, pair) if pair.min(initial=0) >= 0 else (frame.iloc[pair >= 0], pair[pair >= 0])

    def folds(self, frame: pd.DataFrame) -> Integers | None:
        """The level of each of the kept rows, if levels were asked for."""
        return None if self.fold is None else self.fold(frame)

    def numbers(self, frame: pd.DataFrame, role: str) -> Floats | None:
        """The column that plays a role, if one does."""
        name = self.roles.single.get(role)
        return None if name is None else role_floats(frame[name], role) if len(frame) else np.empty(0)

    def columns(self, frame: pd.DataFrame) -> dict[str, Array]:
        """What a `Part` holds of each row besides its pair."""
        columns: dict[str, Array | None] = {role: self.numbers(frame, role) for role in QUANTITIES}
        if (name := self.roles.single.get("cluster")) is not None:
            keys = _cluster_keys(frame[name], name in self.text) if len(frame) else np.empty(0, np.int64)
            columns["cluster"] = keys
        columns["fold"] = self.folds(frame)
        return {role: column for role, column in columns.items() if column is not None}


@dataclass(frozen=True, eq=False)
class Part:
    """A partition's rows, sorted by pair. ``pairs`` are those that it holds, and ``row`` undoes the sorting."""

    pairs: Integers
    offsets: NDArray[np.int64]
    row: Integers
    reward: Floats
    count: Floats | None = None
    weight: Floats | None = None
    cluster: Integers | None = None
    propensity: Floats | None = None
    fold: Integers | None = None
    outcomes: Floats | None = None

    @classmethod
    def of(cls, coder: Coder, frame: pd.DataFrame) -> Self:
        """The rows of a partition that the log keeps."""
        frame, pair = coder.kept(frame)
        part = cls.of_columns(pair, **coder.columns(frame))
        outcomes = outcomes_in(frame, coder.outcomes)
        return part if outcomes is None else replace(part, outcomes=outcomes[part.row])

    @classmethod
    def of_columns(cls, pair: Integers, **columns: Array) -> Self:
        """The part that holds rows with these pairs and other columns, which come in any order."""
        row = np.argsort(pair, kind="stable").astype(code_type(len(pair)))
        pair = pair[row].astype(np.int64)
        starts = np.flatnonzero(np.diff(pair, prepend=-1))
        columns = {role: column[row] for role, column in columns.items()}
        return cls(pair[starts], np.append(starts, len(row)), row, **columns)

    @property
    def pair(self) -> Integers:
        """Each row's pair."""
        return np.repeat(self.pairs, np.diff(self.offsets))

    @property
    def columns(self) -> dict[str, Array]:
        """What it holds of each row besides its pair, by the names of the fields of `Rows`."""
        columns = {role: getattr(self, role) for role in (*QUANTITIES, "cluster", "fold", "outcomes")}
        return {role: column for role, column in columns.items() if column is not None}

    def take(self, kept: Array) -> Self:
        """The rows in a mask."""
        rows = np.flatnonzero(kept)
        offsets = np.searchsorted(rows, self.offsets)
        held = np.flatnonzero(np.diff(offsets))
        columns = {role: column[rows] for role, column in self.columns.items()}
        return type(self)(self.pairs[held], np.append(offsets[held], len(rows)), self.row[rows], **columns)

    def frame(self) -> pd.DataFrame:
        """The rows as a frame of their pair and their `columns`, which Dask can regroup. It has no outcomes."""
        return pd.DataFrame({"pair": self.pair, **replace(self, outcomes=None).columns}, copy=False)

    def rows(self, actions: int) -> Rows | None:
        """The rows, with their clusters numbered from 0. None if there are none."""
        if not len(self.reward):
            return None
        context, action = (
            np.repeat(codes, np.diff(self.offsets)) for codes in np.divmod(self.pairs, actions)
        )
        return with_numbered_clusters(Rows(context, action, **self.columns))

    def __sizeof__(self) -> int:
        """The bytes of all columns, by which Dask decides when to spill to disk."""
        columns = (getattr(self, field.name) for field in fields(self))
        return sum(column.nbytes for column in columns if column is not None)

    @property
    def counts(self) -> Floats:
        """How many rows each one stands for."""
        return np.ones(len(self.reward)) if self.count is None else self.count

    @property
    def batch(self) -> Batch:
        """One cell for each pair, with one atom for each row."""
        return Batch(
            self.reward, self.counts if self.weight is None else self.counts * self.weight, self.offsets
        )


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over a log's rows.

    ``partition_rows`` has the number of rows in each partition. By pair, there are the ``rows`` as
    written, their ``count``, their ``mass``, and the sum of their weights' ``squares``. ``low`` and
    ``high`` are the extreme rewards. While the rewards are few, ``atoms`` has the mass of each (pair, reward).
    """

    partition_rows: list[int]
    rows: Floats
    count: Floats
    mass: Floats
    squares: Floats
    low: float
    high: float
    atoms: pd.Series | None

    def cells(self, shape: tuple[int, int]) -> Cells:
        """The log's cells. Unless the rewards are few, they stay on the workers and ``rewards`` is None."""
        size, mass, squares = (sums.reshape(shape) for sums in (self.count, self.mass, self.squares))
        cells = Cells(size, mass, effective_sizes(size, mass, squares), np.flatnonzero(mass), None, None)  # type: ignore[arg-type]
        if self.atoms is None:
            return cells
        pair, reward = (self.atoms.index.get_level_values(level).to_numpy() for level in (0, 1))
        _, rewards = empirical_rewards(np.bincount(pair), reward, self.atoms.to_numpy())
        return replace(cells, rewards=rewards, outcomes=np.unique(reward))


def _totals(pairs: int, part: Part) -> Totals:
    batch = part.batch
    rows, count, mass, squares = np.zeros((4, pairs))
    if not len(batch):
        return Totals([0], rows, count, mass, squares, np.inf, -np.inf, pd.Series(dtype=float))
    rows[part.pairs] = batch.sizes
    count[part.pairs] = batch.sum(part.counts)
    mass[part.pairs] = batch.sum(batch.mass)
    squares[part.pairs] = batch.sum(batch.mass if part.weight is None else batch.mass * part.weight)
    atoms = None
    if all(len(pd.unique(rewards)) <= MOST_OUTCOMES for rewards in (part.reward[:1000], part.reward)):
        atoms = pd.Series(batch.mass).groupby([batch.repeat(part.pairs), part.reward + 0.0]).sum()
    return Totals([len(part.reward)], rows, count, mass, squares, part.reward.min(), part.reward.max(), atoms)


def _merge_totals(parts: list[Totals]) -> Totals:
    held = [part.atoms for part in parts if part.atoms is None or len(part.atoms)]
    atoms = None if held else parts[0].atoms
    if held and all(each is not None for each in held):
        atoms = pd.concat(held).groupby(level=[0, 1]).sum()
        atoms = atoms if atoms.index.get_level_values(1).nunique() <= MOST_OUTCOMES else None
    rows, count, mass, squares = added([[part.rows, part.count, part.mass, part.squares] for part in parts])
    low = min(part.low for part in parts)
    high = max(part.high for part in parts)
    return Totals(
        joined([part.partition_rows for part in parts]), rows, count, mass, squares, low, high, atoms
    )


def add_up(parts: Partitions, pairs: int) -> Totals:
    """The totals of the parts, by one pass over their rows."""
    return parts.reduce(partial(_totals, pairs), _merge_totals)


def _of_pairs(chosen: Array, part: Part) -> pd.DataFrame:
    return replace(part, propensity=None).frame()[chosen[part.pair]]


def _sorted(frame: pd.DataFrame) -> Part:
    """The part of regrouped rows. They arrive in any order, and are sorted so that every sum repeats exactly."""
    columns = {name: column.to_numpy() for name, column in frame.reset_index().items()}
    order = np.lexsort([columns[name] for name in sorted(columns, key="pair".__eq__)])
    return Part.of_columns(**{name: column[order] for name, column in columns.items()})


def _pair_edges(rows: Floats) -> list[int]:
    """Where runs of pairs with these numbers of rows begin, and where the last ends."""
    run = (np.cumsum(rows) - rows) // _ROWS
    return [0, *(np.flatnonzero(np.diff(run) + (rows[1:] > _ROWS)) + 1).tolist(), len(rows)]


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """The ``parts`` of a log whose distinct rows are too many to count, for a ``reason``.

    ``blank`` is a part with no rows, and ``stratum_rows`` has the number of rows of each (fold, action)
    as they were read, when all rows without a level were in one fold.
    """

    parts: Partitions
    blank: Part
    totals: Totals
    stratum_rows: Floats
    reason: str
    _by_pair: dict[bytes, Partitions] = field(default_factory=dict, init=False)

    def refusal(self, need: str, remedy: str | None = None) -> ValueError:
        """The error for work that would have to gather the rows."""
        lead = "Work" if remedy is None else f"{remedy}, or work"
        return ValueError(
            f"{need}, but this log stays in its partitions, because {self.reason}. {lead} in memory, on a "
            "sample of the rows if they do not all fit."
        )

    @property
    def starts(self) -> list[int]:
        """The number of each partition's first row, among those that are kept."""
        return np.cumsum([0, *self.totals.partition_rows[:-1]]).tolist()

    @property
    def largest_pair(self) -> int:
        """The most rows that one pair has."""
        return int(self.totals.rows.max())

    def by_pair(self, chosen: Array | bool = True) -> tuple[Partitions, list[int]]:
        """The chosen pairs' rows in parts of whole pairs, and the pairs at which those begin and end."""
        rows = self.totals.rows * chosen
        edges = _pair_edges(rows)
        if (key := np.packbits(rows > 0).tobytes()) not in self._by_pair:
            frames = self.parts.map(partial(_of_pairs, rows > 0))
            blank = _of_pairs(rows > 0, self.blank)
            self._by_pair[key] = frames.shuffled(blank, "pair", edges).map(_sorted, keep=True)
        return self._by_pair[key], edges

    def frames_by_cluster(self, frames: Partitions, blank: pd.DataFrame) -> Partitions:
        """Frames of these rows with the columns of ``blank``, regrouped so that each has whole clusters."""
        # The clusters' keys are hashes, so equal ranges of them hold about equally many rows.
        runs = sum(self.totals.partition_rows) // _ROWS + 1
        return frames.shuffled(blank, "cluster", [(2**63 - 1) * run // runs for run in range(runs + 1)])

    @cached_property
    def by_cluster(self) -> Partitions:
        """The rows in parts of whole clusters."""
        if self.blank.cluster is None:
            return self.parts
        return self.frames_by_cluster(self.parts.map(Part.frame), self.blank.frame()).map(_sorted, keep=True)

    def changed(self, change: Callable[[Part], Part], pairs: int, keep: bool = False) -> Self:
        """The rows that a function makes of each part, which lie in so many ``pairs``."""
        parts = self.parts.map(change, keep=keep)
        return replace(self, parts=parts, blank=change(self.blank), totals=add_up(parts, pairs))
