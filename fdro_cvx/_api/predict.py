"""Apply a learned policy to new people."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.results import LONG_NAMES
from .._data.contexts import Contexts
from .._data.frames import as_frame
from .._policies.rule import LEARNED_ON, date_columns, numeric_columns, rule_of


def action_probabilities(fit: xr.Dataset, frame: Any) -> xr.DataArray:
    """The probability with which a learned policy takes each action for each row of a frame.

    Parameters
    ----------
    fit
        A result of :func:`learn_policy`, or one read by :func:`load`.
    frame
        A pandas, Polars or Arrow table with the columns that the policy looks at. A column that held
        dates must hold dates or ISO text, and one that held numbers must not.

    Returns
    -------
    xarray.DataArray
        Over (row, action), with the frame's index along ``row``.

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
    table = np.empty((0, fit.sizes["action"]))
    if len(frame):
        contexts = Contexts.like(frame, rule.columns, numeric_columns(fit), date_columns(fit), LEARNED_ON)
        table = rule.probabilities(contexts)
    index = frame.index.to_flat_index() if isinstance(frame.index, pd.MultiIndex) else frame.index
    coords = {"row": xr.Variable("row", index.rename("row")), "action": fit["action"].values}
    return xr.DataArray(table, coords, ("row", "action"), "policy", {"long_name": LONG_NAMES["policy"]})
