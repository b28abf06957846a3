"""Rows merged into a few that stand for them all, so that the checks of a log in memory apply to those.

A summary keeps the first row of each kind. Two rows are of one kind if they agree in the summary's
columns, and in what is wrong with their other numbers, if anything is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Floats, Integers, totals
from .._core.checks import listed
from .._data.codes import code_type, combine
from .._data.columns import distinct, kind
from .._data.log import CHANGED
from .._data.reading.text import Texts
from .._data.roles import Roles, role_floats


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Frames end to end. Categoricals stay categorical, whichever categories each frame knows."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    columns = {}
    for name in frames[0]:
        parts = [frame[name].reset_index(drop=True) for frame in frames]
        # A partition in which a column is all missing says nothing of its type.
        known = [part for part in parts if part.notna().any()] or parts
        if all(isinstance(part.dtype, pd.CategoricalDtype) for part in known):
            levels = known[0].cat.categories.append([part.cat.categories for part in known[1:]]).unique()
            parts = [
                part.astype("category").cat.set_categories(levels, known[0].cat.ordered) for part in parts
            ]
        elif len({part.dtype for part in parts}) > 1:
            same = len({part.dtype for part in known}) == 1 and known[0].dtype.kind in "fMm"
            parts = [part.astype(known[0].dtype if same else object) for part in parts]
        columns[name] = pd.concat(parts, ignore_index=True)
    index = frames[0].index.append([frame.index for frame in frames[1:]])
    return pd.DataFrame(columns, copy=False).set_axis(index)


def _faults(column: pd.Series, role: str) -> Integers:
    """A code for each way in which the checks can treat a value."""
    if role == "cluster":
        if kind(column) != "O":
            return column.isna().to_numpy().astype(np.int8)
        texts = Texts.of(column)
        return (texts.gap.astype(np.int8) + texts.matches(r"|\(missing\)"))[texts.codes]
    values = role_floats(column, role)
    cases = [np.isnan(values), np.isinf(values)]
    if role != "reward":
        cases += [values == 0, values < 0, (values > 1) & (role == "propensity")]
        cases += [(values != np.floor(values)) & (role == "count")]
    return np.select(cases, np.arange(1, len(cases) + 1, dtype=np.int8), np.int8(0))


def first_rows(number: Integers, size: int) -> Integers:
    """The first row that has each number."""
    first = np.full(size, len(number))
    np.minimum.at(first, number, np.arange(len(number)))
    return first


class Kinds:
    """The kinds of a frame's rows. Each column is read once, for all summaries."""

    def __init__(self, frame: pd.DataFrame, roles: Roles) -> None:
        self.frame = frame
        self._codes: dict[str, Integers] = {}
        others = {role: name for role, name in roles.single.items() if role != "action"}
        faults = (_faults(frame[name], role) for role, name in others.items())
        self._faults = combine(faults, len(frame), narrow=True)[0]

    def _column(self, name: str) -> Integers:
        if name not in self._codes:
            self._codes[name] = distinct(self.frame[name])[0]
        return self._codes[name]

    def _is_crowded(self, name: str) -> bool:
        # The first rows of a continuous column already show that it is.
        first = self.frame[name].iloc[: 2 * limits.SUMMARY_VALUES]
        if name not in self._codes and first.dtype.kind == "f" and first.nunique() > limits.SUMMARY_VALUES:
            return True
        return self._column(name).max() >= limits.SUMMARY_VALUES

    def crowded(self, names: list[str]) -> str | None:
        """The first column, if any, with too many values for a summary to be smaller than the rows."""
        return next(filter(self._is_crowded, names), None)

    def numbered(self, names: list[str]) -> tuple[Integers, int]:
        """Each row's kind, and how many there are."""
        number, example = combine([self._faults, *map(self._column, names)], len(self.frame), narrow=True)
        return number, len(example)


@dataclass(frozen=True, eq=False)
class Summary:
    """The first row of each kind, in order; how many rows are of that kind; and the sum of their counts."""

    frame: pd.DataFrame
    copies: Floats
    count: Floats

    @classmethod
    def of(cls, kinds: Kinds, names: list[str], copies: Floats | None, count: Floats | None) -> Self | str:
        """The summary by some columns, or the reason why it would be too long. Then so is that of any more rows."""
        if (name := kinds.crowded(names)) is not None:
            return f"column {name!r} has more than {limits.SUMMARY_VALUES:,} distinct values"
        number, size = kinds.numbered(names)
        if size > limits.SUMMARY_ROWS:
            return f"the columns {listed(names)} have more than {limits.SUMMARY_ROWS:,} combinations"
        first = first_rows(number, size)
        order = np.argsort(first)
        rows = np.bincount(number, copies, size).astype(float)
        total = rows if count is None else totals(number, count, size)
        return cls(kinds.frame.iloc[first[order]], rows[order], total[order])


def summarized_columns(roles: Roles, by: str | None = None) -> list[list[str]]:
    """The columns of three summaries, from fine to coarse: all that a row says, its pair, and its action.

    A column of levels joins the first, and makes a fourth with the action.
    """
    pair = [*roles.context, roles.single["action"]]
    row = [*pair, *(name for role, name in roles.single.items() if role != "count")]
    return [row, pair, pair[-1:]] if by is None else [[*row, by], pair, pair[-1:], [pair[-1], by]]


# One summary for each entry of ``summarized_columns``. In place of one that would be too long, there is the reason why.
Summaries = list[Summary | str]


def summarize(roles: Roles, columns: list[list[str]], frame: pd.DataFrame) -> Summaries | None:
    """A partition's summaries, unless it is empty."""
    if not len(frame):
        return None
    kinds = Kinds(frame, roles)
    name = roles.single.get("count")
    count = None if name is None else role_floats(frame[name], "count")
    return [Summary.of(kinds, names, None, count) for names in columns]


def _merged(roles: Roles, columns: list[list[str]], partitions: list[Summaries]) -> Iterator[Summary | str]:
    for names, *alike in zip(columns, *partitions, strict=True):
        if reasons := [summary for summary in alike if isinstance(summary, str)]:
            yield reasons[0]
            continue
        kinds = Kinds(stacked([summary.frame for summary in alike]), roles)
        copies, count = (
            np.concatenate([getattr(summary, key) for summary in alike]) for key in ("copies", "count")
        )
        yield Summary.of(kinds, names, copies, count)


def merge_summaries(roles: Roles, columns: list[list[str]], partitions: list[Summaries]) -> Summaries:
    """The summaries of consecutive partitions, as one."""
    return list(_merged(roles, columns, partitions))


@dataclass(frozen=True, eq=False)
class Lookup:
    """A ``code`` for each row of ``known``, which is the whole log's summary by the columns ``names``."""

    roles: Roles
    names: list[str]
    known: pd.DataFrame
    code: Integers

    def __call__(self, frame: pd.DataFrame) -> Integers:
        """For each row of a partition, the code of its kind."""
        code = self.code.astype(code_type(int(self.code.max())))
        if not len(frame):
            return code[:0]
        number, size = Kinds(frame, self.roles).numbered(self.names)
        both = stacked([self.known, frame.iloc[first_rows(number, size)]])
        common, size = Kinds(both, self.roles).numbered(self.names)
        places = first_rows(common, size)[common[len(self.known) :]]
        if (places >= len(self.known)).any():
            raise ValueError(CHANGED)
        return code[places][number]
