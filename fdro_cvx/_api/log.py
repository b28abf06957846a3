"""The public log of (context, action, reward), and the choice of the store for its rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import FrozenInstanceError, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import flag, listed, number, shown, suggestion
from .._data.build import Reader, read_frame
from .._data.columns import match
from .._data.frames import counted
from .._data.log import LogData
from .._data.roles import Roles

_MOST_KINDS_LISTED = 12


def _costs(action_cost: Any, actions: Array) -> Floats:
    """The checked cost of each of the log's actions, in their order."""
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


def _read(frame: Any, roles: Roles, drop_missing: bool) -> LogData:
    """The rows in the store that suits them. A Dask DataFrame is recognised without importing Dask."""
    if isinstance(frame, Reader):
        return frame.read(roles, drop_missing)
    if hasattr(frame, "map_partitions") and hasattr(frame, "columns"):
        from .._dask.build import read_dask_frame

        return read_dask_frame(frame, roles, drop_missing)
    return read_frame(frame, roles, drop_missing)


def _kinds_in_words(data: LogData) -> str:
    """Words such as ``age as numbers and city as labels (3)``. Of many columns, the commonest kind is counted."""
    kinds = data.column_kinds
    rest = []
    if len(kinds) > _MOST_KINDS_LISTED:
        ((usual, times),) = Counter(kind.split()[0] for kind in kinds.values()).most_common(1)
        kinds = {name: kind for name, kind in kinds.items() if not kind.startswith(usual)}
        rest = [f"{'the other' if kinds else 'all'} {times:,} columns as {usual}"]
    words = [f"{name if name.isprintable() else repr(name)} as {kind}" for name, kind in kinds.items()] + rest
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


class BanditLog:
    """A log of decisions: who was seen, what was done, and what came of it.

    The log keeps its own copy of the data, and ``len(log)`` is the number of rows that it kept.
    It cannot be changed: for other settings, make another log.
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
      Read area as labels (2).
      Context column 'area' is missing in 1 row, kept as its own level.
    """

    _data: LogData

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
        roles = Roles.of(context, categorical, action=action, reward=reward, **optional)
        higher_is_better = flag(higher_is_better, "higher_is_better")
        data = _read(frame, roles, flag(drop_missing, "drop_missing"))
        data = replace(data, cost=_costs(action_cost, data.actions), higher_is_better=higher_is_better)
        object.__setattr__(self, "_data", data)

    @property
    def context(self) -> tuple[str, ...]:
        """The names of the context columns."""
        return self._data.roles.context

    @property
    def action(self) -> str:
        """The name of the column of actions."""
        return self._data.roles.single["action"]

    @property
    def reward(self) -> str:
        """The name of the column of rewards."""
        return self._data.roles.single["reward"]

    @property
    def higher_is_better(self) -> bool:
        """False if the reward is a loss."""
        return self._data.higher_is_better

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise FrozenInstanceError(
            f"A BanditLog cannot be changed. Make a new one with the {name} that you want."
        )

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __len__(self) -> int:
        return self._data.store.size

    def _column_kinds(self) -> str:
        """One sentence on how each context column was understood, or "" if there is none."""
        return f"Read {kinds}." if (kinds := _kinds_in_words(self._data)) else ""

    def __repr__(self) -> str:
        data = self._data
        store = data.store
        low, high = store.ends
        distinct = f" ({store.contexts.size:,} distinct)" if store.lists_contexts else ""
        lines = {
            "context": f"{listed(self.context)}{distinct}" if self.context else "none",
            "action": f"{self.action!r}: {listed(data.actions)}",
            "reward": f"{self.reward!r}, from {low:g} to {high:g}, "
            f"{'higher' if self.higher_is_better else 'lower'} is better",
        }
        lines |= {role: repr(name) for role, name in data.roles.single.items() if role not in lines}
        if len(costly := np.flatnonzero(data.cost)):
            costs = [f"{shown(data.actions[place])} {data.cost[place]:g}" for place in costly[:8]]
            lines["cost"] = ", ".join(costs) + (", ..." if len(costly) > 8 else "")
        if store.held:
            lines["held"] = store.held
        total = f", which stand for {store.total_count:,.0f}" if "count" in lines else ""
        width = max(map(len, lines))
        body = [
            *(f"{role:{width}}  {text}" for role, text in lines.items()),
            self._column_kinds(),
            *data.notes,
        ]
        return "\n  ".join([f"BanditLog of {counted(len(self), 'row')}{total}", *filter(None, body)])


def log_data(log: Any, name: str = "log") -> LogData:
    """What a user's log holds. Every public call opens its log here, and nothing else reads its private field."""
    if not isinstance(log, BanditLog):
        raise TypeError(
            f"{name} must be a BanditLog, not {type(log).__name__}. "
            "Write BanditLog(frame, context=[...], action=..., reward=...)."
        )
    return log._data


def log_or_table(data: Any) -> LogData | xr.Dataset:
    """The argument of a call that takes either a log or a reward table."""
    return data if isinstance(data, xr.Dataset) else log_data(data, "data, if not a reward table,")
