"""Apply a learned policy to new people."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Floats, Integers
from .._core.results import LONG_NAMES
from .._data.contexts import Contexts
from .._data.frames import as_frame
from .._policies.fallback import with_fallback
from .._policies.rule import LEARNED_ON, date_columns, numeric_columns, rule_of


def action_probabilities(fit: xr.Dataset, frame: Any, *, fallback: Any = None) -> xr.DataArray:
    """The probability with which a learned policy takes each action for each row of a frame.

    Parameters
    ----------
    fit
        A result of :func:`learn_policy`, or one read by :func:`load`.
    frame
        A pandas, Polars or Arrow table with the columns that the policy looks at. A column that held
        dates must hold dates or ISO text, and one that held numbers must not.
    fallback
        The action for rows with a label or a gap that the policy never saw. By default they are refused,
        by their labels in the frame's index. So are those that may not get it under :class:`Allowed`.

    Returns
    -------
    xarray.DataArray
        Over (row, action), with the frame's index along ``row``. With a ``fallback``, the coordinate
        ``is_fallback`` marks the rows that got it.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": ["mail", "call"] * 2, "voted": [1, 0, 0, 1], "n": 9})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> fit = fd.learn_policy(log, context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> fd.action_probabilities(fit, pd.DataFrame({"area": ["b", "a"]})).idxmax("action").values.tolist()
    ['call', 'mail']
    """
    rule = rule_of(fit)
    frame = as_frame(frame)
    actions = fit["action"].values
    index = frame.index.to_flat_index() if isinstance(frame.index, pd.MultiIndex) else frame.index
    table = np.empty((0, len(actions)))
    undecided = np.empty(0, dtype=bool)
    if len(frame):
        contexts = Contexts.like(frame, rule.columns, numeric_columns(fit), date_columns(fit), LEARNED_ON)
        table, undecided = with_fallback(rule, contexts, actions, fallback, index)
    coords = {"row": xr.Variable("row", index.rename("row")), "action": actions}
    if fallback is not None:
        coords["is_fallback"] = xr.Variable(
            "row", undecided, {"long_name": "whether the row got the fallback"}
        )
    return xr.DataArray(table, coords, ("row", "action"), "policy", {"long_name": LONG_NAMES["policy"]})


def drawn_places(probability: Floats, seed: int) -> Integers:
    """The number of one action for each row of a (row, action) table, drawn with its probability."""
    cumulative = np.cumsum(probability, axis=1)
    level = np.random.default_rng(seed).random((len(probability), 1)) * cumulative[:, -1:]
    return (cumulative <= level).sum(axis=1)


def unused_name(name: str, taken: Iterable[Any]) -> str:
    """The name for a new column, with underscores added until no other has it, whatever the letter case."""
    folded = {str(column).strip().casefold() for column in taken}
    while name.casefold() in folded:
        name += "_"
    return name
