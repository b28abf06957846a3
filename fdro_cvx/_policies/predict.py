"""Apply a learned policy to new people."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.results import LONG_NAMES
from .._logs.contexts import Contexts
from .._logs.frames import as_frame
from .rule import Rule
from .softmax import SoftmaxRule
from .table import TableRule
from .tree.rule import TreeRule

# Any policy result holds a table, so that kind comes last.
_RULES: tuple[type[Rule], ...] = (SoftmaxRule, TreeRule, TableRule)


def refuse_sweep(policy: xr.DataArray) -> None:
    """A sweep holds one policy for each radius, and the user must choose."""
    if dims := [dim for dim in ("context_radius", "reward_radius") if dim in policy.dims]:
        choice = ", ".join(f"{dim}={policy[dim].values[0]:g}" for dim in dims)
        raise ValueError(f"This fit holds one policy for each radius. Choose one, as in fit.sel({choice}).")


def _refuse_edited(fit: xr.Dataset, rule: Rule) -> None:
    """A rule is read from its parameters, so a change to its table would be lost."""
    contexts = Contexts.from_coords(fit)
    if not set(rule.columns) <= set(contexts.columns):
        return
    if not np.allclose(rule.probabilities(contexts), fit["policy"].transpose("context", "action"), atol=1e-6):
        raise ValueError(
            "This fit's 'policy' is not what its parameters give, so one of them was edited. To evaluate an "
            "edited table, pass fit.policy. To change the rule, wrap action_probabilities in a function."
        )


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
    rule = next(kind for kind in _RULES if kind.marker in fit).of_fit(fit)
    if not isinstance(rule, TableRule):
        _refuse_edited(fit, rule)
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
    rule, frame = rule_of(fit), as_frame(frame)
    table = np.empty((0, fit.sizes["action"]))
    if len(frame):
        table = rule.probabilities(Contexts.like(frame, rule.columns, numeric_columns(fit)))
    index = frame.index.to_flat_index() if isinstance(frame.index, pd.MultiIndex) else frame.index
    coords = {"row": xr.Variable("row", index.rename("row")), "action": fit["action"].values}
    return xr.DataArray(table, coords, ("row", "action"), "policy", {"long_name": LONG_NAMES["policy"]})
