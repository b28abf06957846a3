"""The limit on who may get an action."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..._core.checks import column_name, shown
from ..._rewards.layout import Layout, action_places
from .base import Limit


@dataclass(frozen=True, repr=False)
class Allowed(Limit):
    """Actions that only some people may get.

    The fit keeps to this for new rows too, so they need the same columns. The policy reads those even if
    they are not among its own ``columns``.

    Parameters
    ----------
    columns
        A dict from an action to the context column that says who may get it, by yes and no, true and
        false, or 1 and 0. Everybody may get an action that is left out.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> fd.Allowed({"call": "has_phone"})
    Allowed({'call': 'has_phone'})
    """

    columns: Any

    def __post_init__(self) -> None:
        # A tuple of pairs is the form in which it is kept, and so what a copy is made from.
        columns = dict(self.columns) if isinstance(self.columns, tuple) else self.columns
        if not isinstance(columns, Mapping | pd.Series):
            raise TypeError(
                "columns must be a dict from actions to yes/no columns, such as {'call': 'has_phone'}, "
                f"not {type(columns).__name__}."
            )
        pairs = tuple(
            (action, column_name(name, f"columns[{shown(action)}]")) for action, name in columns.items()
        )
        object.__setattr__(self, "columns", pairs)

    def __repr__(self) -> str:
        return f"Allowed({{{', '.join(f'{shown(action)}: {name!r}' for action, name in self.columns)}}})"

    def _columns(self, layout: Layout) -> dict[int, str]:
        places = action_places(layout.actions, [action for action, _ in self.columns], repr(self))
        names = (next(iter(layout.contexts.select([name], repr(self)).columns)) for _, name in self.columns)
        return dict(zip(places.tolist(), names, strict=True))
