"""A second outcome of a log's rows: the check that they are the same, each pair's mean, and its way into folds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._core.checks import listed, shown
from ..._data.contexts import Contexts
from ..._data.log import LogData
from ..._rewards.fitted import ModelledRewards
from ..._rewards.registry import rewards_of
from ..._sets.kl import KLBall
from .base import Amounts, Limit

_REMEDY = "Make both logs from one frame, with the same arguments apart from the reward."


def _same_contexts(first: Contexts, second: Contexts) -> bool:
    return first.size == second.size and np.array_equal(first.locate(second), np.arange(first.size))


def _difference(log: LogData, other: LogData) -> str | None:
    """How another log with the same context columns is shown not to hold the same rows, if it is."""
    if not np.isclose(other.store.total_count, log.store.total_count, rtol=1e-12, atol=0):
        return f"it has {other.store.total_count:,.0f} rows, and not {log.store.total_count:,.0f}"
    if not np.array_equal(other.actions, log.actions):
        return f"its actions are {listed(other.actions)}, and not {listed(log.actions)}"
    log = log.listed
    other = other.listed
    if not _same_contexts(log.contexts, other.contexts):
        return "its contexts differ"
    for what, own, others in [
        ("number of rows", log.cells.size, other.cells.size),
        ("weight", log.cells.mass, other.cells.mass),
    ]:
        if len(odd := np.argwhere(~np.isclose(own, others, rtol=1e-9, atol=0))):
            context, action = odd[0]
            return f"the {what} differs for {shown(log.actions[action])} at {log.contexts.describe(context)}"
    return None


def on_same_contexts(log: LogData, other: LogData, owner: str) -> LogData:
    """The ``other`` log with just the context columns of ``log``, once it is checked to hold the same rows."""
    names = list(log.roles.context)
    if absent := [name for name in names if name not in other.roles.context]:
        raise ValueError(f"The log of {owner} lacks the context columns {listed(absent)}. {_REMEDY}")
    if names != list(other.roles.context):
        other = other.with_columns(names)[0]
    if difference := _difference(log, other):
        raise ValueError(
            f"The log of {owner} must hold the same rows as the main log, but {difference}. {_REMEDY}"
        )
    return other


def by_row(log: LogData, other: LogData, owner: str) -> Floats:
    """The other log's reward for each row of ``log``, which needs both to hold their rows one by one, in one order."""
    why = f"Leaving rows out with {owner} needs both outcomes of each row"
    if held := log.store.held or other.store.held:
        raise ValueError(f"{why}, but a log here is held {held}. Make both logs from one frame or folder.")
    rows = log.rows
    others = on_same_contexts(log, other, owner).rows
    if not all(
        np.array_equal(getattr(rows, name), getattr(others, name)) for name in ("context", "action", "mass")
    ):
        raise ValueError(f"{why}, but the two logs order or count their rows differently. {_REMEDY}")
    return others.reward


def carrying_outcomes(log: LogData, constraints: tuple[Any, ...]) -> tuple[LogData, tuple[Any, ...]]:
    """The log with the limits' outcomes beside its rewards, and the constraints that read them from any part of it.

    So a fold's policy sees the second outcome of no row that was left out.
    """
    others: list[tuple[LogData, str]] = []
    carried = []
    for item in constraints:
        other = item._outcome() if isinstance(item, Limit) else None
        carried.append(item if other is None else item._carried_in(len(others)))
        others += [] if other is None else [(other, repr(item))]
    if not others:
        return log, constraints
    if log.source.read_outcomes is not None:
        return _read_again(log, others, log.source.read_outcomes), tuple(carried)
    rows = replace(log.rows, outcomes=np.column_stack([by_row(log, *other) for other in others]))
    return replace(log, store=replace(log.store.sample, rows=rows)), tuple(carried)


def _pair_means(log: LogData) -> Floats:
    return rewards_of(log.listed, "empirical").worst(KLBall(0)).nominal_q


def _read_again(
    log: LogData, others: list[tuple[LogData, str]], read: Callable[[list[str]], LogData]
) -> LogData:
    """A partitioned log that takes the other logs' rewards from its own columns, once those prove to be the same."""
    others = [(on_same_contexts(log, *other), other[1]) for other in others]
    again = read([other.roles.single["reward"] for other, _ in others])
    log = replace(log, store=again.store, source=again.source)
    for column, (other, owner) in enumerate(others):
        found = _pair_means(carried_outcome(log.listed, column, other))
        expected = _pair_means(other)
        if not np.allclose(found, expected, rtol=0, atol=1e-9 * np.abs(expected).max()):
            raise ValueError(
                f"Leaving rows out with {owner} needs both outcomes of each row, but its rewards are not those in "
                f"the main log's column of that name. {_REMEDY}"
            )
    return log


def carried_outcome(log: LogData, column: int, like: LogData) -> LogData:
    """The log of an outcome that these rows carry, with the direction and costs of the log that it came from."""
    roles = replace(log.roles, single={**log.roles.single, "reward": like.roles.single["reward"]})
    second = log.with_store(log.store.of_outcome(column))
    return replace(second, roles=roles, cost=like.cost, higher_is_better=like.higher_is_better)


def _means(
    listed_contexts: Contexts, table: Floats, model: ModelledRewards | None, contexts: Contexts
) -> Floats:
    """The ``table`` of the listed contexts, or the model's means for any others."""
    if model is None or contexts is listed_contexts:
        return table
    return model.layout.signed(model.on(contexts, np.ones(contexts.size)).worst(KLBall(0)).nominal_q)


def mean_outcomes(log: LogData, contexts: Contexts, pools_contexts: bool) -> dict[int, Amounts]:
    """Each pair's mean reward in the user's sign, for an upper bound (1) and a lower one (−1).

    The ``contexts`` equal those that the log lists. A pair that was never logged, and has no model, counts as the
    log's extreme that is worse for the bound.
    """
    log = log.listed
    rewards = rewards_of(log, "fitted" if pools_contexts else "empirical")
    table = rewards.layout.signed(rewards.worst(KLBall(0)).nominal_q)
    if isinstance(rewards, ModelledRewards):
        # Only the model may travel to a worker, and not its rows.
        model = rewards.on(contexts.take(np.arange(1)), np.ones(1))
        return dict.fromkeys((1, -1), partial(_means, contexts, table, model))
    least, greatest = log.store.ends[:, None] - log.sign * log.cost
    return {
        direction: partial(_means, contexts, np.where(log.cells.mass > 0, table, stand_in), None)
        for direction, stand_in in {1: greatest, -1: least}.items()
    }
