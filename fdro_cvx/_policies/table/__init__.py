"""The policy class ``Table`` and its rule: a row of probabilities for each level of some columns."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from ..._core.arrays import Array, Floats
from ..._core.descriptions import TABLE_RULE
from ..._data.contexts import Contexts
from ..objective import Objective, RobustObjective
from ..rule import PolicyClass, Rule


@dataclass(frozen=True)
class Table(PolicyClass):
    """One randomised rule for each level of the columns, learned as one convex program.

    The fit's ``optimality_gap`` is the most that any other such table could gain, in the units of
    the reward. Among tables with the same guarantee, one with a high nominal value is preferred.

    In ``learn_policy``, ``constraints`` may hold functions ``(policy, support)`` that return convex
    CVXPY constraints. ``policy`` is an expression over (context, action). ``support["sex"]`` and
    ``support.nominal`` run along its rows, and ``support.actions`` lists its columns.

    Parameters
    ----------
    columns
        The context columns that the policy may look at: by default all, and ``[]`` for one rule
        for everybody.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.Table(["sex"])
    Table(columns=('sex',))
    """

    def _learn(self, objective: Objective, constraints: tuple[Any, ...], random: np.random.Generator) -> Rule:
        from .frank_wolfe import frank_wolfe
        from .search import best_table

        contexts = self._visible(objective)
        level, example = contexts.levels()
        if self.columns is None and not contexts.columns:
            # A table written by hand may have contexts and no columns. Each is then its own level.
            level = example = np.arange(contexts.size)
        if isinstance(objective, RobustObjective):
            table, gap = best_table(objective, level, constraints)
            return TableRule(contexts.take(example), table, gap)
        # A baseline's objective is not one convex program, so it is climbed through a series of them.
        return TableRule(contexts.take(example), *frank_wolfe(objective, level, constraints))


class TableRule(Rule, name=TABLE_RULE):
    """A row of probabilities for each of the contexts ``levels``. In a fit, the variable ``policy`` is the table.

    ``gap`` is the most that another table could gain, where that is known.
    """

    long_names: ClassVar = {"optimality_gap": "most that any other table could gain"}

    def __init__(self, levels: Contexts, table: Floats, gap: float | None = None) -> None:
        self.levels = levels
        self.table = table
        self.gap = gap
        self.columns = list(levels.columns)

    def probabilities(self, contexts: Contexts) -> Floats:
        contexts = contexts.select(self.columns, "The policy")
        if self.levels.size == contexts.size and all(
            np.array_equal(column, contexts.columns[name]) for name, column in self.levels.columns.items()
        ):
            return self.table.copy()
        if not self.columns and np.ptp(self.table, axis=0).any():
            raise ValueError(
                "The policy's contexts have no columns, so it applies only to the table that it came from."
            )
        if ((places := self.levels.locate(contexts)) < 0).any():
            raise ValueError(
                f"The policy has no rule for {contexts.describe(int(np.argmax(places < 0)))}, which it never saw. "
                "Map the new values to known ones, or learn a Softmax or a Tree, which carry over to new numbers."
            )
        return self.table[places]

    def unseen(self, seen: Contexts, contexts: Contexts) -> Array:
        """Which ``contexts`` have no row in the table."""
        return self.levels.locate(contexts) < 0

    def trimmed(self, fit: xr.Dataset) -> xr.Dataset:
        """The whole fit, since its contexts are the rows of the table."""
        return fit

    def refuse_edited(self, fit: xr.Dataset) -> None:
        """Accept any fit: the rule is read from ``policy`` itself, so an edit to that is not lost."""

    def parameters(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        return {} if self.gap is None else {"optimality_gap": ((), self.gap)}

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        columns = json.loads(fit.attrs.get("policy_columns", "null"))
        levels = Contexts.from_coords(fit).select(columns, "The policy")
        return cls(levels, fit["policy"].transpose("context", "action").values)
