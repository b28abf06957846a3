"""What a log can support."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.errors import recorded_warnings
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
from .._policies.given import policy_name, table_for
from .._policies.results import REWARD_SWEEP, ResultBuilder
from .._rewards.model import PAIR_DIMS
from .._rewards.registry import rewards_of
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
        rewards = rewards_of(data, reward_model)
        layout = rewards.layout
        cells = data.cells
        table = np.full(layout.shape, 1 / layout.shape[1])
        builder = ResultBuilder(rewards.layout, "diagnosis", rewards.name, reward_set=reward_set)
        if policy is not None:
            table = table_for(policy, rewards)
            builder.add("policy_effective_rows", policy_effective_rows(data, rewards, table))
            builder.attrs["policy_name"] = policy_name(policy)
        use = layout.context_probability[:, None] * table
        builder.attrs |= model_attrs(rewards, use)
        if policy is not None:
            warn_of_no_overlap(rewards.overlap, layout, table)
        error, r2 = held_out_fit(data, rewards)
        builder.variables |= {
            "sample_size": (PAIR_DIMS, cells.size.copy()),
            "effective_sample_size": (PAIR_DIMS, cells.effective_size.copy()),
            "saturation_radius": (PAIR_DIMS, saturation_radius(rewards)),
            "decision_share": (PAIR_DIMS, use),
            "informative_rows": (("action",), informative_rows(data)),
            "effective_rows": ((), data.rows.effective_rows()),
            **thin_shares(rewards, use),
            "held_out_rmse": ((), error),
            "held_out_r2": ((), r2),
        }
        if reward_set is not None:
            saturated = saturation(rewards, reward_set)
            builder.add("saturated_pair", saturated, PAIR_DIMS, over=REWARD_SWEEP)
            builder.add("saturated_share", (saturated * use).sum(axis=(1, 2)), over=REWARD_SWEEP)
    found = builder.dataset(warnings, {})
    return found.assign_attrs(findings="\n".join(finding.text for finding in findings(found)))
