"""What a log can and cannot support, in numbers."""

from typing import Any

import numpy as np
import xarray as xr

from ..._base.arrays import Floats
from ..._base.errors import recorded_warnings
from ..._base.results import result
from ..._logs.data import LogData
from ..._logs.log import BanditLog, log_data
from ..._policies.given import policy_name, policy_table
from ..._rewards.choice import rewards_of
from ..._rewards.model import Rewards
from ..._rewards.trust import THIN_ROWS, saturated_pairs
from ..._sets.base import UncertaintySet, check_set
from ..._worst_case.problem import swept_radii
from .findings import findings
from .model_fit import held_out_fit

PAIR = ("context", "action")


def _saturation_radius(rewards: Rewards) -> Floats:
    """−log P(the pair's worst reward): the KL radius from which Q is that reward. NaN without an estimate."""
    radius = np.full(rewards.layout.shape, np.nan)
    if not rewards.has_distribution:
        return radius
    for block in rewards.blocks(whole_support=False):
        if not block.unlogged:
            batch = block.supports.batch
            worst = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
            chance = batch.mean((batch.values == batch.spread(worst)).astype(float))
            radius.flat[block.pairs] = np.where(chance < 1 - 1e-12, -np.log(chance), 0.0)
    return radius


def _informative_rows(log: LogData) -> Floats:
    """Each action's rows whose reward is not the log's most common one, such as its clicks."""
    rows = log.rows
    batch = log.cells.rewards
    mass = batch.nominal * batch.spread(log.cells.mass.ravel()[log.cells.logged])
    values, index = np.unique(batch.values, return_inverse=True)
    usual = values[np.bincount(index, mass).argmax()]
    return np.bincount(rows.action, rows.counts * (rows.reward != usual), len(log.actions)).astype(float)


def _policy_rows(log: LogData, rewards: Rewards, policy: Floats) -> float:
    """Kish's effective number of rows under the importance weights π / π0."""
    rows = log.rows
    cells = log.cells
    if rows.propensity is not None:
        logged = rows.propensity
    elif not rewards.pools_contexts:
        logged = rewards.logging_policy[rows.context, rows.action]
    else:
        # Fitting the logging policy would take one more model for each action.
        logged = (cells.mass.sum(axis=0) / cells.mass.sum())[rows.action]
    return rows.effective_rows(policy[rows.context, rows.action] / logged)


def _shares(rewards: Rewards, use: Floats) -> dict[str, Any]:
    evidence = np.broadcast_to(np.asarray(rewards.evidence), use.shape)
    thin = (evidence > 0) & (evidence < THIN_ROWS - 1e-9)
    return {"unlogged_share": ((), use[evidence == 0].sum()), "thin_share": ((), use[thin].sum())}


def _saturation(rewards: Rewards, reward_set: UncertaintySet, use: Floats) -> dict[str, Any]:
    layer = rewards.worst(reward_set)
    lost = layer.q < layer.nominal_q
    saturated = saturated_pairs(layer, reward_set) & lost
    sweep = ("reward_radius",) if swept_radii(reward_set) else ()
    share = (saturated * use).sum(axis=(1, 2))
    return {
        "saturated_pair": ((*sweep, *PAIR), saturated if sweep else saturated[0]),
        "saturated_share": (sweep, share if sweep else share[0]),
    }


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
        rows). ``effective_rows`` of the log and, with a policy, ``policy_effective_rows`` under its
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
    sweep = None
    attrs: dict[str, Any] = {"method": "diagnosis"}
    if reward_set is not None:
        sweep = swept_radii(check_set(reward_set, "reward_set"))
        attrs |= reward_set._attrs("reward_set")
    with recorded_warnings() as warnings:
        rewards = rewards_of(data, reward_model)
        layout = rewards.layout
        cells = data.cells
        table = np.full(layout.shape, 1 / layout.shape[1])
        variables: dict[str, Any] = {}
        if policy is not None:
            table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
            variables["policy_effective_rows"] = ((), _policy_rows(data, rewards, table))
            attrs["policy_name"] = policy_name(policy)
        use = layout.context_probability[:, None] * table
        error, r2 = held_out_fit(data, rewards)
        variables |= {
            "sample_size": (PAIR, cells.size.copy()),
            "effective_sample_size": (PAIR, cells.effective_size.copy()),
            "saturation_radius": (PAIR, _saturation_radius(rewards)),
            "decision_share": (PAIR, use),
            "informative_rows": (("action",), _informative_rows(data)),
            "effective_rows": ((), data.rows.effective_rows()),
            **_shares(rewards, use),
            "held_out_rmse": ((), error),
            "held_out_r2": ((), r2),
            **({} if reward_set is None else _saturation(rewards, reward_set, use)),
        }
    coords = layout.coords() | ({"reward_radius": list(sweep)} if sweep else {})
    found = result(variables, coords, warnings=warnings, reward_model=rewards.name, **layout.attrs, **attrs)
    return found.assign_attrs(findings="\n".join(finding.text for finding in findings(found)))
