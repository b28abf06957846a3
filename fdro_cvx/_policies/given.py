"""Every form in which a user may give a policy, as a (context, action) table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Array, Floats
from .._core.checks import listed
from .._core.descriptions import (
    GIVEN_POLICY,
    RULE_ATTR,
    TABLE_RULE,
    Description,
    description_attrs,
    read_descriptions,
)
from .._data.columns import match
from .._data.contexts import Contexts
from .._rewards.layout import action_places, as_labels, by_pair
from .._rewards.model import Rewards
from .._saved.format_1 import migrated
from .._worst_case.alignment import as_floats
from .rule import LEARNED_ON, date_columns, numeric_columns, refuse_sweep, rule_of

_SUM_TOLERANCE = 1e-6


def is_logging(policy: Any, actions: Array) -> bool:
    """Whether ``policy`` is the word for the policy that wrote the log, and no action has that name."""
    return isinstance(policy, str) and policy == "logging" and bool(match(actions, [policy])[0] < 0)


def _on_actions(table: Floats, labels: Any, actions: Array) -> Floats:
    """A table whose columns have ``labels``, laid out on the data's actions. A column of zeros may have any label."""
    taken = (table != 0).any(axis=0)
    full = np.zeros((len(table), len(actions)))
    full[:, action_places(actions, as_labels(labels)[taken], "The policy")] = table[:, taken]
    return full


def _function_table(function: Callable[[pd.DataFrame], Any], contexts: Contexts, actions: Array) -> Floats:
    """The table of a function from a frame of contexts to labels or to probabilities."""
    frame = contexts.frame()
    try:
        chosen = function(frame.copy())
    except KeyError as error:
        raise ValueError(
            f"The policy's function reads {error}, but the context columns are {listed(frame)}."
        ) from error
    if isinstance(chosen, xr.DataArray):
        chosen = (
            chosen.transpose(..., "action").to_pandas()
            if "action" in chosen.coords and chosen.ndim == 2
            else chosen.values
        )
    if np.ndim(chosen) == 0:
        chosen = [chosen] * contexts.size
    if len(chosen) != contexts.size or np.ndim(chosen) > 2:
        raise ValueError(
            f"The policy's function must return a label or a row of probabilities for each of the "
            f"{contexts.size:,} contexts, but its result has the shape {np.shape(chosen)}."
        )
    if isinstance(chosen, pd.Series | pd.DataFrame) and frame.index.isin(chosen.index).all():
        chosen = chosen.loc[frame.index]
    if isinstance(chosen, pd.DataFrame):
        return _on_actions(as_floats(chosen, "The policy"), chosen.columns, actions)
    if np.ndim(chosen) == 2:
        return by_pair(xr.DataArray(chosen, dims=("context", "action")), contexts, actions, "The policy")
    codes, labels = pd.factorize(pd.Series(chosen), use_na_sentinel=False)
    return _on_actions(codes[:, None] == np.arange(len(labels)), labels, actions)


def _unchecked_table(policy: Any, contexts: Contexts, actions: Array, logging: Any) -> Floats:
    """The table of a policy in any of its forms, before its rows are checked to be probabilities."""
    if isinstance(policy, xr.Dataset):
        rule = rule_of(policy)
        visible = contexts.select(rule.columns, "The policy")
        table = rule.probabilities(
            visible.with_dates(numeric_columns(policy), date_columns(policy), LEARNED_ON)
        )
        return _on_actions(table, policy["action"].values, actions)
    if isinstance(policy, dict | pd.Series):
        policy = xr.DataArray(list(dict(policy).values()), coords={"action": list(policy.keys())})
    if isinstance(policy, xr.DataArray) and policy.ndim:
        refuse_sweep(policy)
        if "action" not in policy.dims:
            raise ValueError(
                f"A policy needs the dimension 'action', but this one has {listed(policy.dims)}."
            )
        return by_pair(policy, contexts, actions, "The policy")
    if callable(policy):
        return _function_table(policy, contexts, actions)
    if np.ndim(policy) in (1, 2):
        dims = ("context", "action")[-np.ndim(policy) :]
        if isinstance(policy, pd.DataFrame):
            raise TypeError(
                "A frame is not a policy. Give a DataArray over action and context columns, or a function."
            )
        return by_pair(
            xr.DataArray(as_floats(policy, "The policy"), dims=dims), contexts, actions, "The policy"
        )
    label = policy.item() if isinstance(policy, xr.DataArray) else policy
    if logging is not None and is_logging(label, actions):
        return logging() if callable(logging) else logging
    return _on_actions(np.ones((contexts.size, 1)), [label], actions)


def policy_table(
    policy: Any, contexts: Contexts, actions: Array, logging: Floats | Callable[[], Floats] | None
) -> Floats:
    """The checked table of a label, ``"logging"``, a fit, a ``DataArray`` or a function."""
    table = _unchecked_table(policy, contexts, actions, logging)
    total = table.sum(axis=1)
    if (bad := ~((table >= 0).all(axis=1) & (np.abs(total - 1) <= _SUM_TOLERANCE))).any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"The policy's probabilities must not be negative and must sum to one, but at {contexts.describe(row)} "
            f"they are {listed(table[row].round(6))}, with sum {total[row]:.6g}."
        )
    return table / np.where(np.abs(total - 1) > 1e-14, total, 1.0)[:, None]


def table_for(policy: Any, rewards: Rewards) -> Floats:
    """A given policy's checked table on the contexts and actions of some rewards, which also define ``"logging"``."""
    return policy_table(
        policy, rewards.layout.contexts, rewards.layout.actions, lambda: rewards.logging_policy
    )


def policy_name(policy: Any) -> str:
    """A given policy in a few words, for a result's attributes."""
    if isinstance(policy, xr.Dataset):
        return str(policy.attrs.get("policy_class", policy.attrs.get("policy_name", "table")))
    if callable(policy):
        return f"function {getattr(policy, '__name__', type(policy).__name__)}"
    if isinstance(policy, dict) or np.ndim(policy):
        return "table"
    return "logging" if str(policy) == "logging" else f"always {np.asarray(policy).item()}"


def policy_attrs(policy: Any) -> dict[str, Any]:
    """The attributes of a result that holds a given policy as a table. They name the class that learned it, if any."""
    attrs = migrated(policy).attrs if isinstance(policy, xr.Dataset) else {}
    descriptions = (
        read_descriptions(attrs, "policy_class")
        or read_descriptions(attrs, "policy_name")
        or [Description(GIVEN_POLICY, policy_name(policy), {})]
    )
    return description_attrs("policy_name", descriptions) | {RULE_ATTR: TABLE_RULE}
