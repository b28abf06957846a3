"""The limit on a policy's mean cost."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Array, Floats
from ..._core.checks import listed, number, shown
from ..._data.contexts import Contexts
from ..._rewards.layout import action_places, costs_by_action
from ..._sets.base import UncertaintySet, check_set
from ..._worst_case.problem import swept_radii
from .base import Limit, Mean, Setting


def _checked_cost(cost: Any, name: str) -> float | str:
    return str(cost) if isinstance(cost, str) else number(cost, name)


def _checked_limit(limit: Any) -> float | tuple[float, ...]:
    """One limit, or a list of them as a tuple."""
    if isinstance(limit, str) or not isinstance(limit, Iterable) or getattr(limit, "ndim", 1) == 0:
        return number(limit, "limit")
    several = tuple(number(each, "Each limit") for each in np.asarray(list(limit), dtype=object).tolist())
    if not several or len(set(several)) < len(several):
        raise ValueError(f"A list of limits must hold one or more, each once, but this is {list(several)}.")
    return several


def _cost_table(fixed: Floats, columns: dict[int, str], owner: str, contexts: Contexts) -> Floats:
    """The ``fixed`` costs, as one row unless some actions take theirs from the ``columns``."""
    table = np.tile(fixed, (contexts.size if columns else 1, 1))
    for place, name in columns.items():
        read = contexts.select([name], owner)
        (column,) = read.columns.values()
        if not read.numeric or read.dates:
            held = "dates" if read.dates else f"labels, such as {shown(column[0])}"
            raise ValueError(f"{owner} needs numbers in the column {name!r}, which holds {held}.")
        table[:, place] = column
    return table


@dataclass(frozen=True, repr=False)
class Budget(Limit):
    """A bound on the mean cost for each person.

    A fit reports its ``mean_cost`` with no shift, and its ``worst_cost`` under the fit's context set.

    Parameters
    ----------
    cost
        The cost of each action: a dict, ``Series`` or ``DataArray`` by label, in which an action
        that is left out costs 0, or a list in the order of the sorted actions. A cost is a number, or
        the name of a numeric context column that holds each person's.
    limit
        The largest mean cost. A list learns a policy for each, along the dimension ``budget_limit``.
    under
        A set of populations, for every one of which the limit must hold. By default it holds only
        for the logged population.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.Budget({"letter": 1}, 0.25)  # write to a quarter of the people at most
    Budget({'letter': 1.0}, 0.25)
    >>> fd.Budget({"letter": "postage", "call": 2}, 0.5, under=fd.KLBall(0.1))
    Budget({'letter': 'postage', 'call': 2.0}, 0.5, under=KLBall(0.1))
    """

    cost: Any
    limit: Any
    _: KW_ONLY
    under: UncertaintySet | None = None

    _dim: ClassVar = "budget"
    _variables: ClassVar = {"nominal": "mean_cost", "worst": "worst_cost", "under": "guaranteed_cost"}
    _long_names: ClassVar = {
        "worst_cost": "largest mean cost for each person under the context set",
        "guaranteed_cost": "largest mean cost for each person under the budget's own set",
    }

    def __post_init__(self) -> None:
        cost = self.cost
        if isinstance(cost, xr.DataArray):
            if cost.dims != ("action",):
                raise ValueError(f"cost must run along 'action' alone, not along {listed(cost.dims)}.")
            cost = cost.to_series() if "action" in cost.coords else cost.values
        if isinstance(cost, Mapping | pd.Series):
            cost = tuple((key, _checked_cost(value, f"cost[{shown(key)}]")) for key, value in cost.items())
        elif isinstance(cost, Iterable) and not isinstance(cost, str):
            cost = tuple(
                each if isinstance(each, tuple) else _checked_cost(each, "Each cost") for each in cost
            )
        else:
            raise TypeError(f"cost must be a dict from actions to costs, not {type(cost).__name__}.")
        object.__setattr__(self, "cost", cost)
        object.__setattr__(self, "limit", _checked_limit(self.limit))
        if self.under is not None and swept_radii(check_set(self.under, "under")):
            raise ValueError(f"under takes a set with one radius, but {self.under!r} has a list of them.")

    @property
    def _is_labelled(self) -> bool:
        return all(isinstance(entry, tuple) for entry in self.cost)

    def __repr__(self) -> str:
        limit = list(self.limit) if isinstance(self.limit, tuple) else self.limit
        under = "" if self.under is None else f", under={self.under!r}"
        return f"Budget({dict(self.cost) if self._is_labelled else list(self.cost)}, {limit}{under})"

    def _pairs(self, actions: Array) -> list[tuple[Any, float | str]]:
        """The costs as pairs of an action's label and its cost."""
        if self._is_labelled:
            return list(self.cost)
        if len(self.cost) != len(actions):
            raise ValueError(f"{self!r} needs one cost for each of {listed(actions)}. Give a dict by action.")
        return list(zip(actions, self.cost, strict=True))

    def _means(self, setting: Setting) -> list[Mean]:
        actions = setting.layout.actions
        pairs = self._pairs(actions)
        numbers = [(action, 0.0 if isinstance(cost, str) else cost) for action, cost in pairs]
        fixed = costs_by_action(actions, numbers, repr(self))
        places = action_places(actions, [action for action, _ in pairs], repr(self)).tolist()
        columns = {at: cost for at, (_, cost) in zip(places, pairs, strict=True) if isinstance(cost, str)}
        amounts = partial(_cost_table, fixed, columns, repr(self))
        return [Mean("mean cost", amounts, self.limit, under=self.under)]

    def _steps(self) -> dict[float, Self]:
        several = self.limit if isinstance(self.limit, tuple) else ()
        return {limit: replace(self, limit=limit) for limit in several}
