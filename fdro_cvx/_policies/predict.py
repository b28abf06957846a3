"""Apply a learned policy to new people."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.descriptions import RULE_ATTR
from .._base.results import LONG_NAMES
from .._logs.contexts import Contexts
from .._logs.frames import as_frame
from .._saved.format_1 import migrated
from .rule import Rule, registered_rule


def refuse_sweep(policy: xr.DataArray) -> None:
    """Refuse the policies of a sweep, which has one for each radius, and show how to choose one."""
    if dims := [dim for dim in ("context_radius", "reward_radius") if dim in policy.dims]:
        choice = ", ".join(f"{dim}={policy[dim].values[0]:g}" for dim in dims)
        raise ValueError(f"This fit holds one policy for each radius. Choose one, as in fit.sel({choice}).")


def rule_of(fit: Any) -> Rule:
    """The rule of a result of ``learn_policy``, or the table of any other policy result."""
    if not isinstance(fit, xr.Dataset) or "policy" not in fit or "policy_name" in fit["policy"].dims:
        what = (
            "this Dataset holds no single policy"
            if isinstance(fit, xr.Dataset)
            else f"this is a {type(fit).__name__}"
        )
        raise TypeError(f"A result of learn_policy is needed, but {what}. For a saved fit, use load(path).")
    refuse_sweep(fit["policy"])
    if "action" not in fit.dims or not np.allclose(
        fit["policy"].variable[{"context": slice(1000)}].sum("action"), 1
    ):
        raise ValueError("This fit's probabilities do not sum to one. Use it with all of its actions.")
    kind = registered_rule(migrated(fit).attrs[RULE_ATTR])
    try:
        rule = kind.from_fit(fit)
    except KeyError as error:
        raise ValueError(
            f"This fit lacks a parameter of its {kind.name} rule. Use the whole fit or, to use it only on the "
            "contexts that it lists, pass fit.policy."
        ) from error
    rule.refuse_edited(fit)
    return rule


def numeric_columns(fit: xr.Dataset) -> list[str]:
    """The context columns that a fit takes as numbers, and not as labels."""
    return [coord.attrs["column"] for coord in fit.coords.values() if coord.attrs.get("kind") == "number"]


def action_probabilities(fit: xr.Dataset, frame: Any) -> xr.DataArray:
    """The probability with which a learned policy takes each action for each row of a frame.

    Parameters
    ----------
    fit
        A result of :func:`learn_policy`, or one read by :func:`load`.
    frame
        A pandas, Polars or Arrow table with the columns that the policy looks at.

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
        table = rule.probabilities(Contexts.like(frame, rule.columns, numeric_columns(fit)))
    index = frame.index.to_flat_index() if isinstance(frame.index, pd.MultiIndex) else frame.index
    coords = {"row": xr.Variable("row", index.rename("row")), "action": fit["action"].values}
    return xr.DataArray(table, coords, ("row", "action"), "policy", {"long_name": LONG_NAMES["policy"]})
