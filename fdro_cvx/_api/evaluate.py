"""The worst-case value of a given policy."""

from typing import Any

import xarray as xr

from .._core.errors import recorded_warnings
from .._inference.intervals.confidence import (
    Intervals,
    check_confidence,
    given_contrast,
    signed_interval,
    warn_if_in_sample,
)
from .._policies.given import policy_attrs
from .._policies.layers import Shift, layers_of
from .._policies.results import BOTH_SWEEPS, ResultBuilder
from .._sets.base import UncertaintySet
from .log import BanditLog, log_or_table


def evaluate_policy(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    context_set: UncertaintySet,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
    confidence: float | None = None,
) -> xr.Dataset:
    """A policy's worst expected reward when the population and the rewards may both shift (Eq. 2).

    Parameters
    ----------
    data
        A log or a reward table.
    policy
        An action's label; ``"logging"``, the policy that wrote the log; a result of
        :func:`learn_policy`; a ``DataArray`` over ``action`` and any context columns, or a dict of every
        action's probability; or a function
        from a frame of contexts to labels or to a frame of probabilities.
    context_set, reward_set
        How far the population may shift, and how far each pair's rewards may.
    reward_model
        As for :func:`fit_rewards`, or ``"taylor"`` or a :class:`Taylor`.
    confidence
        The level of a two-sided interval for the true worst-case value, such as 0.95. The policy
        must not have been learned from this log: for that, see :func:`cross_validate`.

    Returns
    -------
    xarray.Dataset
        ``value`` and ``nominal_value``; ``reward_loss`` and ``context_loss``, which make up their
        distance; the worst-case population ``context_probability``; ``q_value``; and the multipliers.
        With ``confidence``, also the bias-corrected ``estimate``, ``lower`` and ``upper``. Where no
        interval is valid, these three are NaN and a warning says why.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": "mail", "voted": [0, 1, 0, 1], "n": [80, 20, 40, 60]})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> result = fd.evaluate_policy(log, "mail", context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> round(result.nominal_value.item(), 3), round(result.value.item(), 3)
    (0.4, 0.312)
    """
    shift = Shift(context_set, reward_set)
    confidence = check_confidence(confidence)
    with recorded_warnings() as warnings:
        source = log_or_table(data)
        layers = layers_of(source, reward_model, shift)
        rewards = layers.rewards
        contrast = given_contrast(policy, rewards)
        outcome = layers.outcome([layers.as_function(policy, contrast.tables[0])])
        builder = ResultBuilder.of_layers(layers)
        builder.add_outcome(outcome)
        attrs = policy_attrs(policy)
        if confidence is not None:
            warn_if_in_sample([policy], rewards, layers.listed.worst)
            interval = Intervals(source, rewards, shift, confidence).of(contrast, "the value")
            for name, values in signed_interval(rewards, interval).items():
                builder.add(name, values, over=BOTH_SWEEPS)
            attrs["confidence"] = confidence
    return builder.dataset(warnings, attrs)
