"""The bounded sample of a partitioned log, on which models are fitted.

It is the same however the rows are partitioned, and it favours rare actions. Where the contexts are too many
to list, it also holds every label, and the `Population` reads all other contexts as the sample's were read.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Array, Floats, Integers
from .._data.build import checked_log
from .._data.columns import distinct, gaps, match
from .._data.contexts import Contexts
from .._data.log import NO_SOURCE, LogData
from .._data.reading.text import Notation, Texts, measurement
from .._data.rows import Rows
from .._data.store import MemoryStore
from .origin import Origin
from .partitions import Partitions
from .rows import Coder, Part, PartitionedRows
from .summaries import first_rows, stacked

# A sample holds about this many rows of each action, or all that there are.
_LEAST_OF_AN_ACTION = 2_000
# 2⁶⁴ over the golden ratio, by which SplitMix64 steps.
_STEP = np.uint64(0x9E3779B97F4A7C15)


def uniform_by_position(start: int, rows: int) -> Floats:
    """A random number in [0, 1) for each of some consecutive rows, which depends only on its place in the log."""
    bits = pd.util.hash_array(np.arange(start + 1, start + rows + 1, dtype=np.uint64) * _STEP)
    return (bits >> np.uint64(11)) / 2.0**53


def sampling_rates(rows: Floats) -> Floats:
    """The chance that a row of each action is drawn, given how many rows each has."""
    least = min(_LEAST_OF_AN_ACTION, limits.SAMPLED_ROWS / len(rows))
    return np.minimum(np.maximum(limits.SAMPLED_ROWS / rows.sum(), least / np.maximum(rows, 1)), 1.0)


def reweighted(weight: Floats | None, rates: Floats, action: Integers) -> Floats | None:
    """The drawn rows' survey weights, changed so that they undo the favour shown to rare actions."""
    if not np.ptp(rates):
        return weight
    return (1.0 if weight is None else weight) * (rates.min() / rates)[action]


def _drawn_from_part(rates: Floats, part: Part, start: int) -> dict[str, Array]:
    """The columns of the rows that are drawn from a part, by the names of the fields of `Rows`."""
    context, action = np.divmod(part.batch.repeat(part.pairs), len(rates))
    chosen = uniform_by_position(start, len(action))[part.row] < rates[action]
    columns = {"context": context, "action": action}
    columns |= {role: getattr(part, role) for role in ("reward", "propensity", "count", "weight", "cluster")}
    return {name: column[chosen] for name, column in columns.items() if column is not None}


def sampled_rows(partitioned: PartitionedRows) -> Rows:
    """The sample of a log whose contexts are listed, with the same codes for those."""
    rates = sampling_rates(partitioned.action_rows)
    drawn = partitioned.parts.map(partial(_drawn_from_part, rates), partitioned.starts).collect()
    rows = Rows(**{name: np.concatenate([part[name] for part in drawn]) for name in drawn[0]})
    cluster = None if rows.cluster is None else np.unique(rows.cluster, return_inverse=True)[1]
    return replace(rows, weight=reweighted(rows.weight, rates, rows.action), cluster=cluster)


@dataclass(frozen=True, eq=False)
class WeightedContexts:
    """A partition's rows, each as a context of its own with its mass."""

    contexts: Contexts
    mass: Floats


@dataclass(frozen=True, eq=False)
class _ContextReader:
    """Reads any partition's contexts as the sample's were: by its ``levels`` of labels, and its numbers' gaps."""

    coder: Coder
    levels: dict[str, Array]
    has_gaps: dict[str, bool]
    notations: dict[str, Notation]

    @classmethod
    def of(cls, coder: Coder, contexts: Contexts, notations: dict[str, Notation]) -> Self:
        """The reader that gives these contexts."""
        numbers = {name: contexts.columns[name] for name in contexts.numeric}
        levels = {name: pd.unique(column) for name, column in contexts.columns.items() if name not in numbers}
        notations = {name: notations[name] for name in numbers if name in notations}
        return cls(
            coder, levels, {name: bool(gaps(column).any()) for name, column in numbers.items()}, notations
        )

    def _numbers(self, frame: pd.DataFrame) -> dict[str, Array]:
        columns = {name: frame[name] for name in self.has_gaps}
        columns |= {
            name: measurement(Texts.of(frame[name]), notation) for name, notation in self.notations.items()
        }
        return Contexts.like(pd.DataFrame(columns, copy=False), columns, columns).columns

    def unseen(self, frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """For each column, the first row of every label or gap that the sample lacks."""
        if not len(frame := self.coder.kept(frame)[0]):
            return {}
        new = {name: match(levels, frame[name]) < 0 for name, levels in self.levels.items()}
        new |= {
            name: gaps(column) & (not self.has_gaps[name]) for name, column in self._numbers(frame).items()
        }
        return _firsts([{name: frame.iloc[rows] for name, rows in new.items() if rows.any()}])

    def contexts(self, frame: pd.DataFrame) -> WeightedContexts | None:
        """A partition's contexts, unless it has none."""
        if not len(frame := self.coder.kept(frame)[0]):
            return None
        columns = self._numbers(frame)
        columns |= {name: levels[match(levels, frame[name])] for name, levels in self.levels.items()}
        columns = {name: columns[name] for name in self.coder.roles.context}
        factors = (self.coder.numbers(frame, role) for role in ("count", "weight"))
        mass = np.prod([np.ones(len(frame)), *(each for each in factors if each is not None)], axis=0)
        return WeightedContexts(Contexts(columns, frozenset(self.has_gaps), len(frame)), mass)


def _firsts(parts: list[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """For each column, the first row of each of its values among the frames that the parts have for it."""
    found = {}
    for name in sorted({name for part in parts for name in part}):
        frame = stacked([part[name] for part in parts if name in part])
        codes, values = distinct(frame[name])
        remedy = f"Group the rare labels of column {name!r}, or leave it out."
        limits.refuse_above(limits.SUMMARY_VALUES, len(values), "labels beyond those of a sample", remedy)
        found[name] = frame.iloc[np.sort(first_rows(codes, len(values)))]
    return found


def _drawn_from_frame(coder: Coder, rates: Floats, frame: pd.DataFrame, start: int) -> pd.DataFrame:
    frame, action = coder.kept(frame)
    return frame.iloc[uniform_by_position(start, len(frame)) < rates[action]]


@dataclass(frozen=True, eq=False)
class Population:
    """A ``sample`` of the rows with the ``notes`` that reading it gave, and partitions of `WeightedContexts`."""

    sample: MemoryStore
    notes: tuple[str, ...]
    contexts: Partitions


def read_population(
    origin: Origin, frames: Partitions, coder: Coder, marked: set[str], rows: PartitionedRows, actions: Array
) -> Population:
    """Draw the sample, and add a row for each label that it missed. The coder's pairs are the ``actions``."""

    def read(frame: pd.DataFrame) -> tuple[LogData, _ContextReader]:
        frame, notations = origin.typed(frame, coder.roles, marked)
        log = checked_log(frame, coder.roles, marked, False, NO_SOURCE)
        return log, _ContextReader.of(coder, log.contexts, notations)

    rates = sampling_rates(rows.action_rows)
    drawn = stacked(frames.map(partial(_drawn_from_frame, coder, rates), rows.starts).collect())
    log, reader = read(drawn)
    if missed := frames.reduce(reader.unseen, _firsts):
        log, reader = read(stacked([drawn, *missed.values()]))
    action = match(actions, log.actions)[log.rows.action]
    weight = reweighted(log.rows.weight, rates, action)
    if missed:
        # A drawn row stands for many, and one that was added only for itself.
        factor = np.where(np.arange(len(action)) < len(drawn), 1.0, rates[action])
        weight = factor if weight is None else weight * factor
    sample = MemoryStore(replace(log.rows, action=action, weight=weight), log.contexts, len(actions))
    return Population(sample, log.notes, frames.map(reader.contexts))
