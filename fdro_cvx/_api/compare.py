"""Several policies side by side, and each against a baseline under the same shift."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .._core.checks import shown, suggestion
from .._core.errors import recorded_warnings
from .._core.progress import tracked
from .._inference.intervals.confidence import (
    Intervals,
    check_confidence,
    given_contrast,
    signed_interval,
    warn_if_in_sample,
)
from .._inference.intervals.estimator import Contrast
from .._policies.given import policy_name
from .._policies.layers import layers_of
from .._policies.outcome import Shift, Variables, policy_result
from .._rewards.model import Rewards
from .._sets.base import UncertaintySet
from .log import BanditLog, log_or_table


def _contrasts(policies: Any, baseline: Any, rewards: Rewards) -> tuple[dict[str, Contrast], str]:
    """Every policy by name, with the baseline among them, and the baseline's name."""
    if not isinstance(policies, Mapping) or isinstance(policies, xr.Dataset) or not policies:
        raise TypeError(
            "policies must be a dict of names and policies, as in {'new': fit, 'today': 'logging'}."
        )
    contrasts = {}
    for name, policy in policies.items():
        if not isinstance(name, str):
            raise TypeError(f"The names of policies must be text, not {shown(name)}.")
        try:
            contrasts[name] = given_contrast(policy, rewards)
        except ValueError as error:
            raise ValueError(f"Policy {name!r} cannot be evaluated. {error}") from error
    if isinstance(baseline, str) and baseline in contrasts:
        return contrasts, baseline
    try:
        old = given_contrast(baseline, rewards)
    except ValueError as error:
        names = (
            f"It is no name in policies. {suggestion(baseline, contrasts)} "
            if isinstance(baseline, str)
            else ""
        )
        raise ValueError(f"The baseline cannot be evaluated. {names}{error}") from error
    for name, contrast in contrasts.items():
        if contrast.logging == old.logging and np.array_equal(contrast.tables, old.tables):
            return contrasts, name
    name = policy_name(baseline) if np.isscalar(baseline) else "baseline"
    while name in contrasts:
        name += "_"
    return contrasts | {name: old}, name


def _stacked(policies: list[Variables]) -> Variables:
    return {
        name: (("policy_name", *dims), np.stack([policy[name][1] for policy in policies]))
        for name, (dims, _) in policies[0].items()
    }


def compare_policies(
    log: BanditLog | xr.Dataset,
    policies: Mapping[str, Any],
    *,
    baseline: Any,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    confidence: float | None = 0.95,
    reward_model: Any = "auto",
) -> xr.Dataset:
    """Each policy's guarantee, and the least that it gains on a baseline when both meet the same shift.

    Two guarantees come from two different worst cases, so their difference is not that gain. A
    positive ``advantage`` is good whatever the reward's sign. The intervals hold one at a time, and
    only for policies that were not learned from this log: for those, see :func:`cross_validate`.

    Parameters
    ----------
    log, context_set, reward_set, reward_model
        As for :func:`evaluate_policy`, so a reward table serves too. The Taylor model has no best case, and is refused.
    policies
        Names, and policies in any form that :func:`evaluate_policy` takes.
    baseline
        One of those names, or any other policy, which then joins them.
    confidence
        The level of the two-sided intervals, or None for none. Where no interval is valid, as for
        a reward table, its ends are NaN and a warning says why.

    Returns
    -------
    xarray.Dataset
        Over ``policy_name``: ``value``, ``nominal_value``, ``advantage`` and ``nominal_advantage``. With
        ``confidence``, also ``estimate``, ``lower``, ``upper``, ``advantage_estimate``,
        ``advantage_lower`` and ``advantage_upper``. The attribute ``baseline`` names the baseline.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": ["mail", "none"] * 2, "voted": [1, 1, 0, 0], "n": [600, 400, 400, 600]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> shift = dict(context_set=fd.KLBall(0), reward_set=fd.KLBall(0.001))
    >>> both = fd.compare_policies(log, {"new": "mail", "today": "none"}, baseline="today", **shift)
    >>> both.advantage.values.round(3)
    array([0.156, 0.   ])
    """
    shift = Shift(context_set, reward_set)
    confidence = check_confidence(confidence)
    with recorded_warnings() as warnings:
        source = log_or_table(log)
        layers = layers_of(source, reward_model, shift, with_best=True)
        rewards = layers.rewards
        contrasts, baseline_name = _contrasts(policies, baseline, rewards)
        layer = layers.listed.worst
        old = contrasts[baseline_name]
        intervals = Intervals(source, rewards, shift, confidence)
        if confidence is not None:
            warn_if_in_sample([*policies.values(), baseline], rewards, layer)
        given = {baseline_name: baseline, **policies}
        functions = {
            name: layers.as_function(given[name], each.tables[0]) for name, each in contrasts.items()
        }
        compared = []
        for name, new in tracked(contrasts.items(), "Comparing policies"):
            outcome = layers.outcome([functions[name]]).variables
            found = {key: outcome[key] for key in ("value", "nominal_value")}
            found |= layers.advantage(functions[name], functions[baseline_name])
            if confidence is not None:
                figures = signed_interval(rewards, intervals.of(new, f"the value of {name!r}"))
                ends = intervals.of(new - old, f"the advantage of {name!r}")
                figures |= zip(
                    ["advantage_estimate", "advantage_lower", "advantage_upper"], ends, strict=True
                )
                found |= {key: shift.variable((), values) for key, values in figures.items()}
            compared.append(found)
    variables = _stacked(compared) | {"higher_is_better": ((), rewards.layout.sign > 0)}
    attrs = layers.attrs | ({} if confidence is None else {"confidence": confidence})
    attrs["baseline"] = baseline_name
    return policy_result(
        rewards, shift, variables, shift.coords | {"policy_name": list(contrasts)}, warnings, **attrs
    )
