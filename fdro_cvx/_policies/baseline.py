"""The arguments that name a policy to beat: ``baseline``, and the ``objective`` that may aim at it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import xarray as xr

from .._core.arrays import Array
from .._core.checks import shown, suggestion
from .._data.columns import match
from .._rewards.layout import as_labels

_OBJECTIVES = ("value", "advantage")


def check_objective(objective: Any, baseline: Any) -> str:
    """The name of what learning maximises. The advantage needs a baseline."""
    if not isinstance(objective, str) or objective not in _OBJECTIVES:
        raise ValueError(f"There is no objective {shown(objective)}. {suggestion(objective, _OBJECTIVES)}")
    if objective == "advantage" and baseline is None:
        raise ValueError(
            "objective='advantage' needs the policy to beat. Give baseline= an action, a fit, or 'logging'."
        )
    return objective


def check_baseline(baseline: Any, effect_set: Any = None) -> Any:
    """The argument, unless it is a list of policies. A list of numbers holds the probabilities of one."""
    if baseline is None and effect_set is not None:
        raise ValueError("effect_set bounds the shift of an advantage, so it needs a baseline too.")
    if isinstance(baseline, list | tuple | set) and any(
        isinstance(entry, str | Mapping) or callable(entry) for entry in baseline
    ):
        raise TypeError(
            f"baseline is one policy, such as an action's label, and not a {type(baseline).__name__} of them. "
            "For several, give cross_validate a dict of names and baselines, or list them among the "
            "policies of compare_policies."
        )
    return baseline


def named_baselines(baseline: Any, actions: Array) -> dict[str, Any] | None:
    """The baselines by name if the argument is a dict of several, and None if it is one policy.

    A dict of numbers holds one policy's probabilities, unless its values are actions and its keys are not.
    """
    if not isinstance(baseline, Mapping) or isinstance(baseline, xr.Dataset):
        return None
    if not baseline:
        raise ValueError("baseline is an empty dict. Give a policy, or a dict of names and policies.")
    if all(isinstance(entry, Real) for entry in baseline.values()):
        keys_are_actions = match(actions, as_labels(list(baseline))) >= 0
        values_are_actions = match(actions, as_labels(list(baseline.values()))) >= 0
        if keys_are_actions.any() or not values_are_actions.all():
            return None
    for name in baseline:
        if not isinstance(name, str):
            raise TypeError(f"The names of baselines must be text, not {shown(name)}.")
    return {name: check_baseline(policy) for name, policy in baseline.items()}
