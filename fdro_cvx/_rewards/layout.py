"""The contexts and actions of a problem, and the matching of labelled inputs to them."""

from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Batch, Floats, Integers, totals
from .._core.checks import listed, shown, suggestion
from .._core.origin import MEAN_DECIMALS, LogSummary
from .._core.results import coordinate_names
from .._data.columns import match
from .._data.contexts import Contexts
from .._data.log import LogData
from .._sets.support import Column, Supports
from .._worst_case.alignment import as_floats


def _summary(log: LogData) -> LogSummary:
    """The figures by which results from this log are known. They need no pass over the rows."""
    cells = log.cells
    actions = len(log.actions)
    order = np.argsort([str(action) for action in log.actions])
    ends = log.store.ends + 0.0
    means = []
    if cells.outcomes is not None:
        mass = cells.mass.ravel()[cells.logged]
        pair_means = cells.rewards.mean(cells.rewards.values / (np.abs(ends).max() or 1.0))
        total = totals(cells.logged % actions, mass * pair_means, actions)
        by_action = np.divide(total, cells.mass.sum(axis=0), out=np.zeros(actions), where=total != 0)
        means = (by_action[order].round(MEAN_DECIMALS) + 0.0).tolist()
    rows = [round(size) for size in cells.size.sum(axis=0)[order]]
    return LogSummary(rows, log.cost[order].tolist(), ends.tolist(), means)


@dataclass(frozen=True, eq=False)
class Layout:
    """The contexts, their shares and the actions. A pair's number is ``context * len(actions) + action``.

    Inside the package, rewards are multiplied by ``sign`` so that higher is always better.
    ``index`` is a hand-written table's own labels for its contexts, and ``attrs`` go into results.
    ``worst_reward`` is the least that each action can pay, after its cost, where that is known.
    """

    contexts: Contexts
    actions: Array
    context_probability: Floats
    sign: float
    index: Array | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    worst_reward: Floats | None = None
    _matched_bounds: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_log(cls, log: LogData) -> "Layout":
        """A log's contexts, each with its share of the log's mass, and its actions."""
        mass = log.cells.mass.sum(axis=1)
        attrs = {
            "action_column": log.roles.single["action"],
            "reward_column": log.roles.single["reward"],
            "rows": round(log.cells.size.sum()),
            **_summary(log).attrs(),
        }
        attrs |= {"notes": "\n".join(log.notes)} if log.notes else {}
        worst = (log.sign * log.store.ends).min() - log.cost
        return cls(log.contexts, log.actions, mass / mass.sum(), log.sign, attrs=attrs, worst_reward=worst)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of contexts and of actions."""
        return self.contexts.size, len(self.actions)

    def signed(self, array: Any) -> Any:
        """From the package's sign to the user's, or back."""
        return self.sign * array + 0.0

    def coords(self) -> dict[str, Any]:
        """The coordinates of a result."""
        coords = self.contexts.coords() | {"action": self.actions.copy()}
        if self.index is not None:
            coords["context"] = self.index.copy()
            coords.pop(coordinate_names(self.contexts.columns).get("context", ""), None)
        return coords

    def describe(self, pair: int) -> str:
        """A pair in words."""
        context, action = divmod(int(pair), len(self.actions))
        return f"action {shown(self.actions[action])} at {self.contexts.describe(context)}"

    def _columns(self, context_of: Column) -> dict[str, Column]:
        def column(name: str) -> Column:
            values = cache(partial(self.contexts.as_given, name))
            return lambda cells, places: values()[context_of(cells, places)]

        columns = {name: column(name) for name in self.contexts.columns}
        return {alias: columns[name] for name, alias in coordinate_names(columns).items()} | columns

    @property
    def population(self) -> Supports:
        """The nominal distribution of the contexts, with the columns that a context set may read."""
        batch = Batch.dense(np.broadcast_to(0.0, self.contexts.size), self.context_probability)
        columns = self._columns(lambda _, places: places)
        labels: dict[str, Any] = {"dim": "context", "length": self.contexts.size}
        return Supports(batch, self.sign, columns, of_contexts=True, tabulate=self._by_context, **labels)

    def _by_context(self, bound: xr.DataArray, noun: str) -> Floats:
        """A context set's labelled bound as one row over the contexts. The latest two are kept, for learning."""
        if "action" in bound.dims:
            raise ValueError(f"The {noun} of a context set cannot vary along 'action'. Select one action.")
        if self._matched_bounds.get(noun, (None,))[0] is not bound:
            row = by_pair(bound, self.contexts, self.actions[:1], f"The {noun}").T
            self._matched_bounds[noun] = bound, row
        return self._matched_bounds[noun][1]

    def reward_supports(self, pairs: Integers, batch: Batch, **labels: Any) -> Supports:
        """The rewards of some pairs, in the package's sign."""
        actions = len(self.actions)
        columns = self._columns(lambda cells, _: cells // actions) | labels.pop("columns", {})
        columns["action"] = lambda cells, _: self.actions[cells % actions]
        labels["is_whole"] = len(pairs) == self.contexts.size * actions
        return Supports(
            batch, self.sign, columns, self.describe, numbers=pairs, dim="outcome", of_pairs=True, **labels
        )


def as_labels(labels: Any) -> Array:
    """Labels as Python objects. NumPy's own cast would turn dates into integers."""
    return np.fromiter(labels, dtype=object, count=len(labels))


def action_places(actions: Array, labels: Any, what: str) -> Integers:
    """Where each label stands among the actions. One that is no action, or comes twice, is refused."""
    labels = as_labels(labels)
    places = match(actions, labels)
    if (places < 0).any():
        unknown = labels[places < 0][0]
        raise ValueError(
            f"{what} names the action {shown(unknown)}, which was never logged. {suggestion(unknown, actions)}"
        )
    if len(np.unique(places)) < len(places):
        twice = actions[np.bincount(places).argmax()]
        raise ValueError(f"{what} names the action {shown(twice)} twice: {listed(labels)}.")
    return places


def costs_by_action(actions: Array, costs: list[tuple[Any, float]], what: str) -> Floats:
    """The cost of each action, from pairs of a label and a cost. An action that is left out costs 0."""
    labels = as_labels([label for label, _ in costs])
    if len(unknown := labels[match(actions, labels) < 0]):
        # The nearest label is not offered, since it is usually another action, which would then get this cost.
        raise ValueError(
            f"{what} names {shown(unknown[0])}, which was never logged. The actions are "
            f"{listed(actions, 12)}. If this log lacks that action, leave its cost out."
        )
    cost = np.zeros(len(actions))
    cost[action_places(actions, labels, what)] = [amount for _, amount in costs]
    return cost


def _along_actions(array: xr.DataArray, actions: Array, what: str) -> Integers:
    if "action" not in array.coords:
        if array.sizes["action"] != len(actions):
            raise ValueError(
                f"{what} has {array.sizes['action']} actions, but the data has {listed(actions)}."
            )
        return np.arange(len(actions))
    places = action_places(actions, array["action"].values, what)
    if len(places) < len(actions):
        raise ValueError(
            f"{what} has no entry for the actions {listed(np.delete(actions, places))}. Give one for each."
        )
    return np.argsort(places)


def _along_contexts(array: xr.DataArray, contexts: Contexts, what: str) -> Integers:
    given = Contexts.from_coords(array)
    if set(given.columns) <= {"context"} - set(contexts.columns):
        numbers = array["context"].values
        if given.size != contexts.size or not (
            array["context"].attrs or np.isin(np.arange(given.size), numbers).all()
        ):
            raise ValueError(
                f"{what} has the contexts {listed(numbers)}, but the data numbers its {contexts.size:,} from 0. "
                "Give it the context columns as coordinates, so that they can be matched by value."
            )
        return np.argsort(numbers)
    given = given.select(
        [name for name in given.columns if name in contexts.columns] or list(given.columns), what
    )
    wanted = contexts.select(given.columns, what)
    if given.size == wanted.size and all(
        np.array_equal(given.columns[n], wanted.columns[n]) for n in given.columns
    ):
        return np.arange(given.size)
    level, example = given.levels()
    if not array.variable.equals(array.variable.isel(context=example[level])):
        raise ValueError(
            f"{what} differs between contexts that agree in {listed(given.columns)}, so it depends on a column "
            "that the data lacks. Use the same context columns for both."
        )
    if ((places := given.locate(wanted)) < 0).any():
        raise ValueError(
            f"{what} has no entry for {wanted.describe(int(np.argmax(places < 0)))}. Give one for each."
        )
    return places


def _along_column(array: xr.DataArray, dim: str, contexts: Contexts, what: str) -> Integers:
    (column,) = contexts.select([dim], what).columns.values()
    if dim not in array.coords or not array.indexes[dim].is_unique:
        raise ValueError(
            f"{what} needs distinct labels along {dim!r}, to be matched to that column's values."
        )
    if ((places := match(array[dim].values, column)) < 0).any():
        raise ValueError(
            f"{what} has no entry for {dim} = {listed(pd.unique(column[places < 0]))}. Give one for each."
        )
    return places


def by_pair(array: xr.DataArray, contexts: Contexts, actions: Array, what: str) -> Floats:
    """A ``DataArray`` over ``action``, context columns or ``context``, as a (context, action) table."""
    picks = {}
    for dim in map(str, array.dims):
        if dim == "action":
            picks[dim] = xr.Variable("action", _along_actions(array, actions, what))
        elif dim == "context":
            picks[dim] = xr.Variable("context", _along_contexts(array, contexts, what))
        else:
            picks[dim] = xr.Variable("context", _along_column(array, dim, contexts, what))
    table = array.variable.isel(picks).set_dims({"context": contexts.size, "action": len(actions)})
    return as_floats(table.values, what)
