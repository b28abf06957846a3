"""A log of (context, action, reward)."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._base.arrays import Floats
from .._base.checks import column_names, flag
from .cells import Cells, reduce_rows
from .columns import factorize, match
from .contexts import Contexts
from .rows import Rows


class BanditLog:
    """A log of decisions: who was seen, what was done, and what came of it."""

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
        def numbers(name: str | None) -> Floats | None:
            return None if name is None else frame[name].to_numpy(float)

        self.context = column_names(context, "context")
        self.action, self.reward = action, reward
        self.higher_is_better = flag(higher_is_better, "higher_is_better")
        self._contexts, context_codes = Contexts.distinct(frame[list(self.context)], categorical)
        action_codes, self._actions = factorize(frame[action], categorical=True)
        self._cost = np.zeros(len(self._actions))
        if action_cost:
            self._cost[match(self._actions, list(action_cost))] = list(action_cost.values())
        self._rows = Rows(
            context_codes,
            action_codes,
            frame[reward].to_numpy(float),
            numbers(propensity),
            numbers(count),
            numbers(weight),
            None if cluster is None else pd.factorize(frame[cluster])[0],
        )
        self._fitted: dict[Any, Any] = {}

    @cached_property
    def _cells(self) -> Cells:
        return reduce_rows(self._rows, self._contexts.size, len(self._actions))
