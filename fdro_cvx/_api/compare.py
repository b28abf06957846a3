"""Several policies side by side, and each against a baseline under the same shift."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .._core.checks import shown, suggestion
from .._core.descriptions import POLICIES_ATTR, NamedPolicy
from .._core.errors import CoverageWarning, recorded_warnings, warning_kinds
from .._core.origin import other_log, other_outcome
from .._core.progress import tracked
from .._inference.intervals.confidence import (
    Intervals,
    check_confidence,
    gain_intervals,
    given_contrast,
    signed_interval,
    warn_if_in_sample,
)
from .._inference.intervals.estimator import Contrast
from .._policies.baseline import check_baseline
from .._policies.given import policy_name
from .._policies.layers import Shift, layers_of
from .._policies.results import BOTH_SWEEPS, CONTEXT_SWEEP, ResultBuilder, advantage_sweeps
from .._rewards.model import Rewards
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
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


def _is_from_other_log(policy: Any, result: xr.Dataset) -> bool:
    """Whether the policy is a fit whose log is known to differ from the result's, in more than its outcome."""
    is_fit = isinstance(policy, xr.Dataset) and "policy_class" in policy.attrs
    return is_fit and bool(other_log(result, policy)) and not other_outcome(result, policy)


def compare_policies(
    log: BanditLog | xr.Dataset,
    policies: Mapping[str, Any],
    *,
    baseline: Any,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    confidence: float | None = 0.95,
    reward_model: Any = "auto",
    effect_set: UncertaintySet | None = None,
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
    effect_set
        How far the actions' rewards may move apart. For the advantage it takes the place of
        ``reward_set``, which is its default. A drift that adds the same amount to every action's mean
        cancels, and needs no room here. One that halves every mean halves the gain too.

    Returns
    -------
    xarray.Dataset
        Over ``policy_name``: ``value``, ``nominal_value``, ``advantage``, ``nominal_advantage``, and
        ``population_advantage``, for which only the population shifts. With ``confidence``, also ``estimate``,
        ``lower``, ``upper``, ``advantage_estimate``, and each of the three advantages with ``_lower`` and
        ``_upper``. The attribute ``baseline`` names the baseline.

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
    shift = Shift(context_set, reward_set, effect_set)
    baseline = check_baseline(baseline)
    confidence = check_confidence(confidence)
    with recorded_warnings() as warnings:
        source = log_or_table(log)
        layers = layers_of(source, reward_model, shift, with_effect=True)
        rewards = layers.rewards
        contrasts, baseline_name = _contrasts(policies, baseline, rewards)
        layer = layers.listed.worst
        intervals = Intervals(source, rewards, shift, confidence)
        if confidence is not None:
            warn_if_in_sample([*policies.values(), baseline], rewards, layer)
        given = {baseline_name: baseline, **policies}
        functions = {
            name: layers.as_function(given[name], each.tables[0]) for name, each in contrasts.items()
        }
        only_population = layers.under(Shift(context_set, KLBall(0)))
        means = []
        figures = []
        is_thin = {}
        for name, new in tracked(contrasts.items(), "Comparing policies"):
            with recorded_warnings() as own:
                pair = [functions[name]], functions[baseline_name]
                means.append(layers.outcome([functions[name]]).means)
                found: dict[str, Any] = {}
                found["advantage"], found["nominal_advantage"] = layers.advantage(*pair)
                found["population_advantage"] = only_population.advantage(*pair)[0]
                if confidence is not None:
                    found |= signed_interval(rewards, intervals.of(new, f"the value of {name!r}"))
                    change = new - contrasts[baseline_name]
                    steps = intervals.context_steps, intervals.effect_steps
                    found |= gain_intervals(intervals.gains(change, f"the advantage of {name!r}", *steps))
            figures.append(found)
            is_thin[name] = CoverageWarning.__qualname__ in warning_kinds(own)
    builder = ResultBuilder.of_layers(layers)
    builder.coords["policy_name"] = list(contrasts)
    by_policy = ("policy_name",)
    builder.add_signed("value", [each.value for each in means], over=by_policy + BOTH_SWEEPS)
    builder.add_signed("nominal_value", [each.nominal for each in means], over=by_policy)
    sweeps = {"advantage": advantage_sweeps(shift), "population": CONTEXT_SWEEP, "nominal": ()}
    for name in figures[0]:
        over = sweeps.get(name.partition("_")[0], BOTH_SWEEPS)
        builder.add(name, [each[name] for each in figures], over=by_policy + over)
    if confidence is not None:
        builder.attrs["confidence"] = confidence
    builder.add_direction()
    result = builder.dataset(warnings, {"baseline": baseline_name})
    described = {
        name: NamedPolicy(policy_name(policy), is_thin[name], _is_from_other_log(policy, result))
        for name, policy in given.items()
    }
    return result.assign_attrs({POLICIES_ATTR: json.dumps(described)})
