"""A source and a target over the same contexts and actions, ready to be compared."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import listed, percent
from ..._core.errors import CoverageWarning, warn
from ..._data.columns import factorize, match
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers
from ..._data.frames import as_frame, candidates, find_columns, first_row
from ..._data.log import LogData
from ..._data.rows import Rows


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows of a source and of a target, with codes into one table of contexts.

    The target keeps only the contexts that the source covers, and ``unseen_share`` is what it lost by that.
    ``name`` is the target's, for messages.
    """

    source: Rows
    target: Rows
    contexts: Contexts
    unseen_share: float
    name: str

    def both(self, field: str) -> Array:
        """A field of the source's rows and then the target's."""
        return np.concatenate([getattr(self.source, field), getattr(self.target, field)])

    @cached_property
    def balanced(self) -> Floats:
        """Each row's mass, such that either side has half of the whole."""
        return np.concatenate([rows.mass / (2 * rows.mass.sum()) for rows in (self.source, self.target)])


def _amounts(column: pd.Series) -> Floats:
    amounts = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~((amounts >= 0) & (amounts < np.inf))).any():
        raise ValueError(
            f"The target's column {column.name!r} must hold numbers from 0 up; {first_row(column, bad)}."
        )
    return amounts


def _of_frame(log: LogData, frame: Any) -> tuple[Rows, Contexts]:
    """A frame of contexts, under the log's count, weight and cluster columns if it has them."""
    if not (isinstance(frame, dict) or hasattr(frame, "columns")):
        raise TypeError(f"target must be a BanditLog or a frame of contexts, not {type(frame).__name__}.")
    frame = as_frame(frame)
    find_columns(frame.columns, log.roles.context, "The target needs all of the log's context columns.")
    roles: dict[str, Any] = {}
    for role in ("count", "weight", "cluster"):
        if (name := log.roles.single.get(role)) and (found := candidates(frame.columns, name)):
            column = frame.iloc[:, found[0]]
            roles[role] = factorize(column, True)[0] if role == "cluster" else _amounts(column)
    rows = Rows(np.arange(len(frame)), np.zeros(len(frame), dtype=np.int64), np.zeros(len(frame)), **roles)
    if not rows.mass.any():
        raise ValueError("The target is empty: it has no rows. Check the export or the filter that made it.")
    contexts = Contexts.like(frame, log.roles.context, log.contexts.numeric, log.contexts.dates)
    return rows.take(rows.mass > 0), contexts


def target_of(log: LogData, target: Any) -> tuple[Rows, Contexts]:
    """The rows of a second log, under the first one's codes for actions, or of a frame."""
    if not isinstance(target, LogData):
        return _of_frame(log, target)
    if set(target.roles.context) != set(log.roles.context):
        raise ValueError(
            f"The logs have different context columns: {listed(log.roles.context)} in the first, and "
            f"{listed(target.roles.context)} in the target. Build both with the same."
        )
    if target.higher_is_better != log.higher_is_better:
        raise ValueError("The logs differ in higher_is_better. Build both with the same.")
    if ((places := match(log.actions, target.actions)) < 0).any():
        raise ValueError(
            f"The target has the actions {listed(target.actions[places < 0])}, but the first log has only "
            f"{listed(log.actions)}. Rename them, or leave their rows out."
        )
    contexts = target.contexts.with_dates(log.contexts.numeric, log.contexts.dates, "the first log")
    return replace(target.rows, action=places[target.rows.action]), contexts


def _joined(logged: Contexts, other: Contexts) -> tuple[Contexts, Integers, Array]:
    """Both tables as one, each of the other's contexts in it or −1, and which of those hold a new label or gap."""
    columns = {}
    new = np.zeros(other.size, dtype=bool)
    outside = np.zeros(other.size, dtype=bool)
    for name, column in logged.columns.items():
        values = other.columns[name]
        if name in logged.numeric:
            numbers = as_numbers(name, values)
            known = pd.Series(as_numbers(name, column))
            new |= np.isnan(numbers) & (not known.hasnans)
            outside |= ~np.isnan(numbers) & ~((numbers >= known.min()) & (numbers <= known.max()))
            columns[name] = values if values.dtype.kind in "iuf" or values.dtype == column.dtype else numbers
            columns[name] = columns[name].astype(column.dtype) if column.dtype.kind == "M" else columns[name]
        else:
            levels = pd.unique(column)
            places = match(levels, values)
            new = new | (places < 0)
            columns[name] = levels[places]
    kept = ~(new | outside)
    joined = {name: np.concatenate([logged.columns[name], columns[name][kept]]) for name in columns}
    places = np.where(kept, logged.size + np.cumsum(kept) - 1, -1)
    return Contexts(joined, logged.numeric, logged.size + int(kept.sum())), places, new


def _scaled(rows: Rows) -> Rows:
    """Survey weights with a mean of one, so that neither side's unit matters."""
    if rows.weight is None:
        return rows
    return replace(rows, weight=rows.weight / np.average(rows.weight, weights=rows.counts))


def paired(source: Rows, logged: Contexts, target: Rows, other: Contexts, name: str) -> Samples:
    """Match the target's contexts to the source's. Numbers are covered within the range of a continuous log."""
    if logged.continuous():
        contexts, places, new = _joined(logged, other)
    else:
        contexts = logged
        places = logged.locate(other)
        new = places < 0
    seen = places[target.context] >= 0
    share = float(target.mass[~seen].sum() / target.mass.sum())
    if not seen.all():
        unseen = np.bincount(target.context, target.mass * ~seen)
        example = other.describe(int(unseen.argmax()))
        if not seen.any():
            raise ValueError(
                f"The source has none of the contexts of {name}, such as {example}, so no radius covers it. "
                "Leave out or recode the column that tells them apart."
            )
        # Even with no shift, about 2/n of a target lies outside the range of n numbers.
        if new[target.context].any() or share > 0.01 + 6 * len(logged.numeric) / source.counts.sum():
            warn(
                f"{percent(share)} of {name} has contexts that the source never had, such as {example}. No radius "
                "covers them, and the radii describe the rest: with u = unseen_share, the guarantee is "
                "(1 − u) × value + u × the worst reward. Use fewer or coarser context columns.",
                CoverageWarning,
            )
    target = replace(target, context=places[target.context]).take(seen)
    return Samples(_scaled(source), _scaled(target), contexts, share, name)
