"""What a log can and cannot support, in numbers and in a few sentences."""

from typing import Any

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.errors import recorded_warnings
from .._base.results import result
from .._logs.frames import counted
from .._logs.log import BanditLog
from .._policies.given import policy_name, policy_table
from .._rewards.choice import check_log, rewards_of
from .._rewards.model import Rewards
from .._rewards.taylor import TaylorRewards
from .._rewards.trust import THIN_ROWS, percent, saturated_pairs
from .._sets.base import UncertaintySet, check_set
from .._worst_case.problem import swept_radii
from .held_out import counts, effective_rows
from .model_fit import held_out_fit

PAIR = ("context", "action")
# Below this many rows with other than the usual reward, an action's mean is not known to a fifth of itself.
_FEW_EVENTS = 25
_FEW_ROWS = 100


def _saturation_radius(rewards: Rewards) -> Floats:
    """−log P(the pair's worst reward): the KL radius from which Q is that reward. NaN without an estimate."""
    radius = np.full(rewards.layout.shape, np.nan)
    for block in rewards.blocks(whole_support=False) if not isinstance(rewards, TaylorRewards) else ():
        if not block.unlogged:
            batch = block.supports.batch
            worst = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
            chance = batch.mean((batch.values == batch.spread(worst)).astype(float))
            radius.flat[block.pairs] = np.where(chance < 1 - 1e-12, -np.log(chance), 0.0)
    return radius


def _informative_rows(log: BanditLog) -> Floats:
    """Each action's rows whose reward is not the log's most common one, such as its clicks."""
    rows, batch = log._rows, log._cells.rewards
    mass = batch.nominal * batch.spread(log._cells.mass.ravel()[log._cells.logged])
    values, index = np.unique(batch.values, return_inverse=True)
    usual = values[np.bincount(index, mass).argmax()]
    return np.bincount(rows.action, counts(rows) * (rows.reward != usual), len(log._actions)).astype(float)


def _policy_rows(log: BanditLog, rewards: Rewards, policy: Floats) -> float:
    """Kish's effective number of rows under the importance weights π / π0."""
    rows, cells = log._rows, log._cells
    if rows.propensity is not None:
        logged = rows.propensity
    elif rewards.name == "empirical":
        logged = rewards.logging_policy[rows.context, rows.action]
    else:
        # Fitting the logging policy would take one more model for each action.
        logged = (cells.mass.sum(axis=0) / cells.mass.sum())[rows.action]
    weight = policy[rows.context, rows.action] / logged
    weight = weight if rows.weight is None else weight * (rows.weight / rows.weight.max())
    return float((counts(rows) @ weight) ** 2 / (counts(rows) @ weight**2)) if weight.any() else 0.0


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
    log, sweep = check_log(log), None
    attrs: dict[str, Any] = {"method": "diagnosis"}
    if reward_set is not None:
        sweep, attrs["reward_set"] = swept_radii(check_set(reward_set, "reward_set")), repr(reward_set)
    with recorded_warnings() as warnings:
        rewards = rewards_of(log, reward_model)
        layout, cells = rewards.layout, log._cells
        table = np.full(layout.shape, 1 / layout.shape[1])
        variables: dict[str, Any] = {}
        if policy is not None:
            table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
            variables["policy_effective_rows"] = ((), _policy_rows(log, rewards, table))
            attrs["policy_name"] = policy_name(policy)
        use = layout.context_probability[:, None] * table
        error, r2 = held_out_fit(log, rewards)
        variables |= {
            "sample_size": (PAIR, cells.size.copy()),
            "effective_sample_size": (PAIR, cells.effective_size.copy()),
            "saturation_radius": (PAIR, _saturation_radius(rewards)),
            "decision_share": (PAIR, use),
            "informative_rows": (("action",), _informative_rows(log)),
            "effective_rows": ((), effective_rows(log._rows)),
            **_shares(rewards, use),
            "held_out_rmse": ((), error),
            "held_out_r2": ((), r2),
            **({} if reward_set is None else _saturation(rewards, reward_set, use)),
        }
    coords = layout.coords() | ({"reward_radius": list(sweep)} if sweep else {})
    found = result(variables, coords, warnings=warnings, reward_model=rewards.name, **layout.attrs, **attrs)
    return found.assign_attrs(findings="\n".join(findings(found)))


def _too_thin(diagnosis: xr.Dataset) -> str | None:
    events, use = diagnosis["informative_rows"].values, diagnosis["decision_share"].sum("context").values
    if not events.any():
        return "Every row has the same reward, so the log cannot tell the actions apart."
    if use @ (events < _FEW_EVENTS) < 0.5:
        return None
    typical = np.median(events[use >= use.max() / 10])
    return (
        f"The data is too thin to tell the actions apart: a typical action has {counted(typical, 'row')} "
        f"with other than the most common reward ({events.sum():,.0f} in the whole log). Collect more data, "
        "or merge actions."
    )


def _overlap(diagnosis: xr.Dataset) -> str | None:
    unlogged, thin = diagnosis["unlogged_share"].item(), diagnosis["thin_share"].item()
    if unlogged + thin < 0.01:
        return None
    whose = "the policy's" if "policy_effective_rows" in diagnosis else "all possible"
    opening = "The data is too thin for these contexts: " if unlogged + thin >= 0.25 else ""
    none = f" ({percent(unlogged)} on none)" if unlogged else ""
    return (
        f"{opening}{percent(unlogged + thin)} of {whose} decisions rest on fewer than {THIN_ROWS} rows"
        f"{none}. Use fewer or coarser context columns."
    )


def _effective(diagnosis: xr.Dataset) -> str | None:
    total = float(diagnosis["sample_size"].sum())
    own = diagnosis.get("policy_effective_rows")
    rows = (diagnosis["effective_rows"] if own is None else own).item()
    if rows >= _FEW_ROWS and rows >= total / 20:
        return None
    subject = "The log is" if own is None else "For this policy, the log is"
    if round(rows) == round(total):
        return f"The log has only {counted(total, 'row')}."
    return f"{subject} worth about {counted(rows, 'row')} of its {total:,.0f}."


def _saturated(diagnosis: xr.Dataset) -> str | None:
    radius, use = diagnosis["saturation_radius"].values, diagnosis["decision_share"].values
    if not (weight := use[radius > 0]).any():
        return None
    typical = np.quantile(radius[radius > 0], 0.5, weights=weight, method="inverted_cdf")
    tail = f"half of the pairs whose rewards vary fall to their worst reward at a KL radius of {typical:.2g}."
    if "saturated_share" not in diagnosis:
        return f"Keep the reward radius small: {tail}" if typical < 0.05 else None
    shares = diagnosis["saturated_share"]
    if (share := float(shares.max())) < 0.1 * weight.sum():
        return None
    where = "At its largest radius the" if shares.ndim else "The"
    return f"{where} reward set saturates {percent(share)} of the decisions: {tail}"


def _overfitted(diagnosis: xr.Dataset) -> str | None:
    if not (r2 := diagnosis["held_out_r2"].item()) < -0.02:
        return None
    remedy = "Use fewer context columns" + (
        ", or reward_model='fitted'." if diagnosis.attrs["reward_model"] == "empirical" else "."
    )
    return (
        f"On held-out rows the reward model predicts worse than each action's plain mean (R² = {r2:.2f}), so "
        f"its differences between contexts are mostly noise. {remedy}"
    )


def findings(diagnosis: xr.Dataset) -> list[str]:
    """What is amiss in a result of :func:`diagnose`, gravest first. A sound log has no findings."""
    checks = (_too_thin, _overlap, _effective, _saturated, _overfitted)
    return [sentence for check in checks if (sentence := check(diagnosis))]
