"""The rule that a fit holds, and the attributes that say how it was learned."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.descriptions import RULE_ATTR
from .._saved.format_1 import migrated
from .._sets.base import function_name
from .budget import Budget
from .rule import PolicyClass, Rule, registered_rule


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


def fit_attrs(
    policy_class: PolicyClass, rule: Rule, constraints: tuple[Any, ...], seed: int
) -> dict[str, Any]:
    """The attributes that say how a policy was learned, and which columns it reads."""
    attrs: dict[str, Any] = {**policy_class._attrs("policy_class"), **rule.attrs(), "seed": seed}
    if constraints:
        names = (repr(item) if isinstance(item, Budget) else function_name(item) for item in constraints)
        attrs["constraints"] = ", ".join(names)
    return attrs
