"""Contexts that are too many to list: a log of a sample, and every row's context read as that log's are."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from .._base import limits
from .._base.arrays import Array, Floats
from .._logs.columns import distinct, gaps, match
from .._logs.contexts import Contexts
from .._logs.reading.text import Notation, Texts, quantity
from .origin import Origin
from .partitions import Partitions
from .parts import Coder, lottery
from .store import joined, reweighted, sampling_rates
from .summaries import first_rows, stacked

if TYPE_CHECKING:
    from .._logs.log import BanditLog


def _drawn(coder: Coder, rates: Floats, frame: pd.DataFrame, start: int) -> list[pd.DataFrame]:
    frame, action = coder.kept(frame)
    return [frame.iloc[lottery(start, len(frame)) < rates[action]]]


@dataclass(frozen=True, eq=False)
class People:
    """A partition's rows, each as a context of its own."""

    contexts: Contexts
    mass: Floats


@dataclass(frozen=True, eq=False)
class Reader:
    """How the sample's contexts were read: each label column's levels, and which numbers have gaps."""

    coder: Coder
    levels: dict[str, Array]
    has_gaps: dict[str, bool]
    notations: dict[str, Notation]

    @classmethod
    def of(cls, coder: Coder, contexts: Contexts, notations: dict[str, Notation]) -> Self:
        """The reader that gives these contexts."""
        numbers = {name: contexts.columns[name] for name in contexts.numeric}
        levels = {name: pd.unique(column) for name, column in contexts.columns.items() if name not in numbers}
        notations = {
            name: notations[name] for name in numbers if name in notations and numbers[name].dtype.kind != "M"
        }
        return cls(
            coder, levels, {name: bool(gaps(column).any()) for name, column in numbers.items()}, notations
        )

    def _numbers(self, frame: pd.DataFrame) -> dict[str, Array]:
        columns = {name: frame[name] for name in self.has_gaps}
        columns |= {
            name: quantity(Texts.of(frame[name]), notation) for name, notation in self.notations.items()
        }
        return Contexts.like(pd.DataFrame(columns, copy=False), columns, columns).columns

    def strangers(self, frame: pd.DataFrame) -> list[dict[str, pd.DataFrame]]:
        """For each column, the rows with a label or a gap that the sample lacks; the first of each is enough."""
        if not len(frame := self.coder.kept(frame)[0]):
            return []
        new = {name: match(levels, frame[name]) < 0 for name, levels in self.levels.items()}
        new |= {
            name: gaps(column) & (not self.has_gaps[name]) for name, column in self._numbers(frame).items()
        }
        return _firsts([{name: frame.iloc[rows] for name, rows in new.items() if rows.any()}])

    def people(self, frame: pd.DataFrame) -> People | None:
        """A partition's contexts, unless it has none."""
        if not len(frame := self.coder.kept(frame)[0]):
            return None
        columns = self._numbers(frame)
        columns |= {name: levels[match(levels, frame[name])] for name, levels in self.levels.items()}
        columns = {name: columns[name] for name in self.coder.roles.context}
        factors = (self.coder.numbers(frame, role) for role in ("count", "weight"))
        mass = np.prod([np.ones(len(frame)), *(each for each in factors if each is not None)], axis=0)
        return People(Contexts(columns, frozenset(self.has_gaps), len(frame)), mass)


def _firsts(parts: list[dict[str, pd.DataFrame]]) -> list[dict[str, pd.DataFrame]]:
    found = {}
    for name in sorted({name for part in parts for name in part}):
        frame = stacked([part[name] for part in parts if name in part])
        codes, values = distinct(frame[name])
        remedy = f"Group the rare labels of column {name!r}, or leave it out."
        limits.refuse_above(limits.TALLIED_VALUES, len(values), "labels beyond those of a sample", remedy)
        found[name] = frame.iloc[np.sort(first_rows(codes, len(values)))]
    return [found]


def _merge_firsts(lists: list[list[dict[str, pd.DataFrame]]]) -> list[dict[str, pd.DataFrame]]:
    return _firsts(joined(lists))


@dataclass(frozen=True, eq=False)
class Population:
    """``sample`` is a log in memory that holds every label, and ``people`` gives `People`."""

    sample: "BanditLog"
    people: Partitions

    @classmethod
    def of(cls, log: "BanditLog", origin: Origin, frames: Partitions, coder: Coder, marked: set[str]) -> Self:
        """Draw the sample, and add a row for each label that it missed."""
        assert log._spread is not None
        rates, sample = sampling_rates(log._spread.action_rows), copy.copy(log)
        sample._spread, sample._length, sample._fitted = None, None, {}

        def read(rows: pd.DataFrame) -> Reader:
            frame, notations = origin.typed(rows, log._roles, marked)
            sample._read(frame, marked, drop_missing=False)
            return Reader.of(coder, sample._contexts, notations)

        rows = stacked(frames.reduce(partial(_drawn, coder, rates), joined, log._spread.starts))
        reader = read(rows)
        if strangers := frames.reduce(reader.strangers, _merge_firsts)[0]:
            reader = read(stacked([rows, *strangers.values()]))
        action = match(log._actions, sample._actions)[sample._rows.action]
        weight = reweighted(sample._rows.weight, rates, action)
        if strangers:
            # A drawn row stands for many, and one that was added only for itself.
            own = np.where(np.arange(len(action)) < len(rows), 1.0, rates[action])
            weight = own if weight is None else weight * own
        sample._actions, sample._rows = log._actions, replace(sample._rows, action=action, weight=weight)
        log._notes += [f"In the sample: {note}" for note in sample._notes if note not in log._notes]
        return cls(sample, frames.map(reader.people))
