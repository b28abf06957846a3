"""A log of (context, action, reward)."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._base import limits
from .._base.arrays import Array, Floats
from .._base.checks import flag, listed, number, shown, suggestion
from .._dask.origin import is_partitioned
from .cells import Cells, reduce_rows
from .codes import renumber
from .columns import factorize, is_numeric, match, standard
from .contexts import Contexts
from .frames import as_frame, candidates, counted, find_columns, pick
from .mistakes import check_actions, check_context, missing_notes
from .roles import Roles, checked_columns
from .rows import Rows
from .sources import Source

if TYPE_CHECKING:
    from .._dask.store import Spread


def _costs(action_cost: Any, actions: Array) -> Floats:
    cost = np.zeros(len(actions))
    if action_cost is None:
        return cost
    if not isinstance(action_cost, Mapping | pd.Series):
        raise TypeError(
            f"action_cost must be a dict from actions to costs, not {type(action_cost).__name__}."
        )
    seen = set()
    for action, value in action_cost.items():
        (place,) = match(actions, [action])
        if place < 0:
            raise ValueError(
                f"action_cost names {shown(action)}, which the log never holds. {suggestion(action, actions)}"
            )
        if place in seen:
            raise ValueError(f"action_cost names the action {shown(actions[place])} twice. Give it one cost.")
        seen.add(place)
        cost[place] = number(value, f"action_cost[{shown(action)}]")
    return cost


class BanditLog:
    """A log of decisions: who was seen, what was done, and what came of it.

    The log keeps its own copy of the data, and ``len(log)`` is the number of rows that it kept.
    Columns are found whatever their letter case, and labels lose the spaces around them.

    Parameters
    ----------
    frame : pandas.DataFrame, polars.DataFrame, pyarrow.Table or dask.dataframe.DataFrame
        One row for each decision. A Dask DataFrame is reduced to counts, or else its rows stay in
        their partitions, which must then not change.
    context : list of str
        Columns that were known before the action was chosen; the list may be empty. Numbers and
        dates are measurements, and all else is labels. A missing value is kept as its own level.
    action : str
        The column of actions taken.
    reward : str
        The column of outcomes: numbers, yes/no or true/false.
    propensity : str, optional
        The probability, in (0, 1], with which the logged action was chosen.
    count : str, optional
        How many identical rows each row stands for.
    weight : str, optional
        A survey weight. It gives the same values as a count, and different intervals.
    cluster : str, optional
        Units that were randomised together, such as households.
    action_cost : dict, optional
        A cost for each action (0 if left out), in the reward's units, that makes its reward worse.
    higher_is_better : bool
        False if the reward is a loss.
    categorical : list of str
        Columns that are labels as they stand, such as numeric codes.
    drop_missing : bool
        Leave out rows that lack the action, reward, propensity, count, weight or cluster.
        Otherwise they are refused.

    See Also
    --------
    read_log : The same from a file.

    Examples
    --------
    >>> import pandas as pd
    >>> import fdro_cvx as fd
    >>> frame = pd.DataFrame(
    ...     {"area": ["city", "city", None], "sent": ["mail", "none", "mail"], "voted": ["yes", "no", "no"]}
    ... )
    >>> fd.BanditLog(frame, context=["area"], action="sent", reward="voted")
    BanditLog of 3 rows
      context  'area' (2 distinct)
      action   'sent': 'mail', 'none'
      reward   'voted', from 0 to 1, higher is better
      Context column 'area' is missing in 1 row, kept as its own level.
    """

    # A log from partitions holds fewer rows than it has: its distinct ones with their counts, or none.
    _length: int | None = None
    _spread: "Spread | None" = None

    def __init__(
        self,
        frame: Any,
        *,
        context: Iterable[str],
        action: str,
        reward: str,
        propensity: str | None = None,
        count: str | None = None,
        weight: str | None = None,
        cluster: str | None = None,
        action_cost: Mapping[Any, float] | None = None,
        higher_is_better: bool = True,
        categorical: Iterable[str] = (),
        drop_missing: bool = False,
    ) -> None:
        optional = {"propensity": propensity, "count": count, "weight": weight, "cluster": cluster}
        roles = self._roles = Roles.of(context, categorical, action=action, reward=reward, **optional)
        self.context, self.action, self.reward = roles.context, roles.single["action"], roles.single["reward"]
        self.higher_is_better = flag(higher_is_better, "higher_is_better")
        self._fitted: dict[Any, Any] = {}
        if is_partitioned(frame):
            from .._dask.build import build

            build(self, frame, flag(drop_missing, "drop_missing"))
        else:
            self._read_frame(as_frame(frame), flag(drop_missing, "drop_missing"))
        self._cost = _costs(action_cost, self._actions)
        if self._spread and self._spread.population:
            self._spread.population.sample._cost = self._cost

    def _read_frame(self, frame: pd.DataFrame, drop_missing: bool) -> None:
        if not len(frame):
            raise ValueError("The log is empty: it has no rows. Check the export or the filter that made it.")
        limits.refuse_long(len(frame))
        places, marked = self._roles.find(frame.columns)
        self._read(pick(frame, places), marked, drop_missing)
        self._source = Source.of_frame(frame, self._own(places))

    def _read(
        self,
        frame: pd.DataFrame,
        marked: set[str],
        drop_missing: bool,
        merged: tuple[Floats, Floats] | None = None,
    ) -> None:
        """``merged`` is the number of rows that each one replaces, and the sum of their counts."""
        copies = None if merged is None else merged[0]
        columns, self._actions, self._kept, notes = checked_columns(frame, self._roles, drop_missing, copies)
        if merged is not None:
            columns["count"] = merged[1]
        if self._kept is not None:
            copies = None if copies is None else copies[self._kept]
            frame = frame.iloc[self._kept]
            columns = {role: column[self._kept] for role, column in columns.items()}
            # Levels that only the dropped rows held must go, and the rest may be numbers again.
            columns["action"], self._actions = factorize(frame[self.action], True, narrow=True)
            if "cluster" in columns:
                columns["cluster"] = renumber(columns["cluster"], int(columns["cluster"].max()) + 1)[0]
        contexts = pick(frame, {name: place for place, name in enumerate(self.context)})
        self._contexts, codes = Contexts.distinct(contexts, marked)
        # Views of the frame are copied only now, so that the copies and the work above do not overlap.
        columns = {role: np.require(column, requirements=["O", "W"]) for role, column in columns.items()}
        self._rows = Rows(context=codes, **columns).widened()
        notes += check_actions(frame[self.action], self._actions, self._rows, self.action in marked, copies)
        for name in self.context:
            notes += check_context(frame[name], self._contexts, self._rows, name in marked, copies)
        self._refuse_wide()
        self._notes: list[str] = notes + missing_notes(self._contexts, self._rows)

    def _refuse_wide(self) -> None:
        if (pairs := self._contexts.size * len(self._actions)) <= limits.CELLS:
            return
        levels = {name: len(pd.unique(column)) for name, column in self._contexts.columns.items()}
        levels[self.action] = len(self._actions)
        widest = max(levels, key=levels.__getitem__)
        remedy = (
            f"Column {widest!r} has {levels[widest]:,} distinct values. Leave it out if it is an ID, "
            "or else round or group it."
        )
        limits.refuse_above(limits.CELLS, pairs, "pairs of context and action", remedy)

    def _own(self, places: Mapping[str, int]) -> dict[int, str]:
        return {places[name]: name for name in (*self.context, self.action, self.reward)}

    @cached_property
    def _rows(self) -> Rows:
        """Set when the log is read, unless the rows stay in their partitions."""
        assert self._spread is not None
        raise self._spread.refusal("This call needs the rows themselves")

    @cached_property
    def _contexts(self) -> Contexts:
        """Set when the log is read, unless the contexts stay in their partitions."""
        assert self._spread is not None
        raise self._spread.refusal("This call needs a table of all contexts")

    @cached_property
    def _cells(self) -> Cells:
        return reduce_rows(self._rows, self._contexts.size, len(self._actions))

    @cached_property
    def _ends(self) -> Floats:
        """The least and the greatest reward."""
        if self._spread is not None:
            return np.array([self._spread.totals.low, self._spread.totals.high])
        return np.array([self._rows.reward.min(), self._rows.reward.max()])

    def _column(self, name: str) -> pd.Series:
        """Any column of the frame or file, in standard form, with one entry for each of ``_rows``."""
        header = self._source.header
        place = find_columns(header, [name])[name]
        own = self._source.own.get(place)
        if own == self.action:
            values = self._actions[self._rows.action]
        elif own == self.reward:
            values = self._rows.reward.copy()
        elif own is not None:
            values = self._contexts.columns[own][self._rows.context]
        else:
            marked = any(place in candidates(header, other) for other in self._roles.categorical)
            column = self._source.load(place, marked)
            column = column if self._kept is None else column.iloc[self._kept]
            values = standard(column, marked or not is_numeric(column))
        return pd.Series(values, name=name, dtype=values.dtype, copy=False)

    def _holding(self, rows: Rows) -> Self:
        """A log in memory of other rows with the same codes. Nothing that was derived from this one's is kept."""
        other = copy.copy(self)
        for derived in ("_cells", "_ends", "_source", "_kept"):
            vars(other).pop(derived, None)
        other._rows, other._spread, other._length, other._fitted = rows, None, None, {}
        return other

    def _with_rows(self, taken: Rows) -> Self:
        """The log of some of its rows, to learn from. It keeps every action, and no other column."""
        if not len(taken):
            raise ValueError("This part of the log has no rows.")
        context, example = renumber(taken.context, self._contexts.size)
        cluster = None if taken.cluster is None else renumber(taken.cluster, int(taken.cluster.max()) + 1)[0]
        part = self._holding(replace(taken, context=context, cluster=cluster).widened())
        part._contexts = self._contexts.take(taken.context[example])
        part._notes = missing_notes(part._contexts, part._rows)
        return part

    def _in_memory(self) -> "BanditLog":
        """The log itself or, if its rows stay in their partitions, its sample."""
        if (spread := self._spread) is None:
            return self
        source = spread.population.sample if spread.population else self
        rows = source._rows if spread.population else spread.sample
        # A row's copies were drawn together, so they are not independent in the sample.
        return source._holding(replace(rows, count=None, weight=rows.mass) if len(rows) < len(self) else rows)

    def __len__(self) -> int:
        return len(self._rows) if self._length is None else self._length

    def __repr__(self) -> str:
        spread, (low, high) = self._spread, self._ends
        distinct = "" if spread and spread.population else f" ({self._contexts.size:,} distinct)"
        lines = {
            "context": f"{listed(self.context)}{distinct}" if self.context else "none",
            "action": f"{self.action!r}: {listed(self._actions)}",
            "reward": f"{self.reward!r}, from {low:g} to {high:g}, "
            f"{'higher' if self.higher_is_better else 'lower'} is better",
        }
        lines |= {role: repr(name) for role, name in self._roles.single.items() if role not in lines}
        if len(costly := np.flatnonzero(self._cost)):
            costs = [f"{shown(self._actions[place])} {self._cost[place]:g}" for place in costly[:8]]
            lines["cost"] = ", ".join(costs) + (", ..." if len(costly) > 8 else "")
        count = self._rows.count if spread is None else spread.totals.table[0]
        total = f", which stand for {np.sum(count):,.0f}" if "count" in lines and count is not None else ""
        if spread is not None:
            lines["held"] = f"in {counted(len(spread.totals.rows), 'partition')}"
        elif self._length is not None:
            lines["held"] = f"as {counted(len(self._rows), 'distinct row')} with counts"
        width = max(map(len, lines))
        body = [*(f"{role:{width}}  {text}" for role, text in lines.items()), *self._notes]
        return "\n  ".join([f"BanditLog of {counted(len(self), 'row')}{total}", *body])
