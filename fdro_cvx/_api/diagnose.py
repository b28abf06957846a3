"""What a log can support."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._core.errors import recorded_warnings
from .._data.effective import effective_rows
from .._inference.diagnosis import (
    findings,
    held_out_fit,
    informative_rows,
    model_attrs,
    policy_effective_rows,
    saturation,
    saturation_radius,
    thin_shares,
)
from .._policies.everywhere import logging_model, on_pieces, unshifted_layers
from .._policies.given import policy_name, table_for
from .._policies.results import REWARD_SWEEP, ResultBuilder
from .._rewards.model import PAIR_DIMS
from .._rewards.warnings import warn_of_no_overlap
from .._sets.base import UncertaintySet, check_set
from .log import BanditLog, log_data


def diagnose(
    log: BanditLog,
    policy: Any = None,
    *,
    reward_set: UncertaintySet | None = None,
    reward_model: Any = "auto",
) -> xr.Dataset:
    """How much evidence a log holds, for a policy or for any.

    Parameters
    ----------
    log
        The logged decisions.
    policy
        As for :func:`evaluate_policy`. The shares below are of its decisions. By default, all
        actions count alike.
    reward_set
        If given, the result says which pairs it saturates.
    reward_model
        As for :func:`evaluate_policy`.

    Returns
    -------
    xarray.Dataset
        For each pair: ``sample_size``, ``effective_sample_size`` and ``saturation_radius``, the KL
        radius from which its value is its worst reward. For each action: ``informative_rows``, those
        without the log's most common reward. Overlap: ``unlogged_share`` and ``thin_share`` (under 5
        rows); under a model, the first counts the decisions whose action was never tried on similar people.
        ``effective_rows`` of the log and, with a policy, ``policy_effective_rows`` under its
        importance weights. The reward model's ``held_out_rmse`` and ``held_out_r2``, which is measured
        against each action's mean. With a reward set: ``saturated_pair`` and ``saturated_share``.
        The attribute ``findings`` says in plain sentences what is amiss.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aab"), "sent": ["mail", "mail", "none"], "voted": [0, 1, 0]})
    >>> frame["n"] = [40, 20, 40]
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> fd.diagnose(log, "mail").unlogged_share.item()
    0.4
    """
    data = log_data(log)
    if reward_set is not None:
        check_set(reward_set, "reward_set")
    with recorded_warnings() as warnings:
        layers = unshifted_layers(data, reward_model)
        rewards = layers.rewards
        layout = rewards.layout
        cells = data.listed.cells
        table = np.full(layout.shape, 1 / layout.shape[1])
        builder = ResultBuilder(rewards.layout, "diagnosis", rewards.name, reward_set=reward_set)
        builder.attrs |= layers.attrs
        if policy is not None:
            table = table_for(policy, rewards)
            function = on_pieces(data, policy, table, partial(logging_model, rewards))
            builder.add("policy_effective_rows", policy_effective_rows(data, rewards, function))
            builder.attrs["policy_name"] = policy_name(policy)
        use = layout.context_probability[:, None] * table
        builder.attrs |= model_attrs(rewards, use)
        if policy is not None:
            warn_of_no_overlap(rewards.overlap, layout, table)
        error, r2 = held_out_fit(data, rewards)
        builder.variables |= {
            "sample_size": (PAIR_DIMS, cells.size.copy()),
            "effective_sample_size": (PAIR_DIMS, cells.effective_size.copy()),
            "saturation_radius": (PAIR_DIMS, saturation_radius(data, rewards)),
            "decision_share": (PAIR_DIMS, use),
            "informative_rows": (("action",), informative_rows(data)),
            "effective_rows": ((), effective_rows(data.store)),
            **thin_shares(rewards, use),
            "held_out_rmse": ((), error),
            "held_out_r2": ((), r2),
        }
        if reward_set is not None:
            saturated = saturation(rewards, reward_set)
            builder.add("saturated_pair", saturated, PAIR_DIMS, over=REWARD_SWEEP)
            builder.add("saturated_share", (saturated * use).sum(axis=(1, 2)), over=REWARD_SWEEP)
    if rewards.pools_contexts:
        builder.attrs = data.store.sample_attrs(
            builder.attrs, "The held-out fit, and the shares of decisions, rest"
        )
    found = builder.dataset(warnings, {})
    return found.assign_attrs(findings="\n".join(finding.text for finding in findings(found)))
