"""Bounds on a policy's mean cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import listed, number, shown
from .._rewards.layout import costs_by_action


@dataclass(frozen=True, repr=False)
class Budget:
    """A bound on the mean cost for each person, under the nominal contexts.

    Parameters
    ----------
    cost
        The cost of each action: a dict, ``Series`` or ``DataArray`` by label, in which an action
        that is left out costs 0, or a list in the order of the sorted actions.
    limit
        The largest mean cost.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.Budget({"letter": 1}, 0.25)  # write to a quarter of the people at most
    Budget({'letter': 1.0}, 0.25)
    """

    cost: Any
    limit: float

    def __post_init__(self) -> None:
        cost = self.cost
        if isinstance(cost, xr.DataArray):
            if cost.dims != ("action",):
                raise ValueError(f"cost must run along 'action' alone, not along {listed(cost.dims)}.")
            cost = cost.to_series() if "action" in cost.coords else cost.values
        if isinstance(cost, Mapping | pd.Series):
            cost = tuple((action, number(value, f"cost[{shown(action)}]")) for action, value in cost.items())
        elif isinstance(cost, Iterable) and not isinstance(cost, str):
            cost = tuple(entry if isinstance(entry, tuple) else number(entry, "Each cost") for entry in cost)
        else:
            raise TypeError(f"cost must be a dict from actions to costs, not {type(cost).__name__}.")
        object.__setattr__(self, "cost", cost)
        object.__setattr__(self, "limit", number(self.limit, "limit"))

    @property
    def _is_labelled(self) -> bool:
        return all(isinstance(entry, tuple) for entry in self.cost)

    def __repr__(self) -> str:
        return f"Budget({dict(self.cost) if self._is_labelled else list(self.cost)}, {self.limit})"

    def _by_action(self, actions: Array) -> Floats:
        """The cost of each of the data's actions, in their order."""
        if not self._is_labelled:
            if len(self.cost) != len(actions):
                raise ValueError(
                    f"{self!r} needs one cost for each of {listed(actions)}. Give a dict by action."
                )
            return np.array(self.cost)
        return costs_by_action(actions, list(self.cost), repr(self))

    def _unmet(self, least: float, others: Sequence[str] = ()) -> ValueError:
        """The error to raise when no policy that meets the ``others`` costs less than ``least``."""
        if not others:
            return ValueError(
                f"{self!r} cannot be met: the least possible mean cost is {least:.6g}. Raise the limit."
            )
        return ValueError(
            f"{self!r} cannot be met together with {' and '.join(others)}, under which the least possible "
            f"mean cost is {least:.6g}. Raise the limit, or loosen what it conflicts with."
        )


def check_constraints(constraints: Any) -> tuple[Any, ...]:
    """One constraint on the policy or several, as a tuple."""
    items = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
    for item in items:
        if not (isinstance(item, Budget) or callable(item)):
            raise TypeError(
                f"constraints holds Budget(cost, limit) and functions (policy, support), not {item!r}. "
                "What is known about the shift belongs in context_set or reward_set."
            )
    return items


def budget_costs(constraints: tuple[Any, ...], actions: Array) -> tuple[list[Budget], Floats]:
    """The budgets among the constraints, and their costs (budget, action)."""
    budgets = [item for item in constraints if isinstance(item, Budget)]
    return budgets, np.reshape([budget._by_action(actions) for budget in budgets], (-1, len(actions)))


def scaled_budgets(constraints: tuple[Any, ...], actions: Array) -> tuple[Floats, Floats]:
    """The budgets' costs (budget, action), scaled to [0, 1], and their limits. One that cannot be met is refused."""
    costs = np.zeros((0, len(actions)))
    limits = np.zeros(0)
    budgets, by_action = budget_costs(constraints, actions)
    for budget, cost in zip(budgets, by_action, strict=True):
        span = np.ptp(cost) or 1.0
        if budget.limit < cost.min() - 1e-12 * span:
            raise budget._unmet(cost.min())
        if len(limits):
            from scipy.optimize import linprog

            least = linprog(cost, A_ub=costs, b_ub=limits, A_eq=np.ones((1, len(cost))), b_eq=[1]).fun
            if budget.limit < least - 1e-12 * span:
                raise budget._unmet(least, [repr(other) for other in budgets[: len(limits)]])
        costs = np.vstack([costs, (cost - cost.min()) / span])
        limits = np.append(limits, np.clip((budget.limit - cost.min()) / span, 0, 2))
    return costs, limits
