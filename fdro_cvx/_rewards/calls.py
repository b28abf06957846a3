"""The public calls that return reward tables."""

from typing import Any

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.errors import recorded_warnings
from .._base.results import LONG_NAMES, result
from .._logs.log import BanditLog
from .._sets.base import UncertaintySet, check_set
from .._sets.support import Supports
from .._worst_case.problem import swept_radii
from .choice import check_log, rewards_of
from .empirical import EmpiricalRewards
from .model import RewardLayer, Rewards
from .support import reaches_new_rewards
from .table import DIMS, TableRewards, refuse_large_table
from .trust import warn_of_saturation


def swept(dim: str, radii: Any, dims: tuple[str, ...], data: Any) -> tuple[tuple[str, ...], Any]:
    """A variable whose first axis is the step of a sweep, which is dropped if there are no ``radii``."""
    return ((dim, *dims), data) if radii else (dims, data[0])


def layer_variables(rewards: Rewards, layer: RewardLayer, radii: Any) -> dict[str, Any]:
    """The variables of the reward layer, in the user's sign."""
    variables = {
        "q_value": swept("reward_radius", radii, DIMS[:2], rewards.layout.signed(layer.q)),
        "nominal_q_value": (DIMS[:2], rewards.layout.signed(layer.nominal_q)),
        "higher_is_better": ((), rewards.layout.sign > 0),
    }
    if layer.multiplier is not None:
        variables["reward_multiplier"] = swept("reward_radius", radii, DIMS[:2], layer.multiplier)
    return variables


def scatter(table: Floats, supports: Supports, per_atom: Any) -> None:
    """Write the atoms of some pairs into a (context, action, outcome) table."""
    rows = table.reshape(-1, table.shape[-1])
    if len(per_atom) == len(supports.batch) * rows.shape[1]:
        rows[supports.cell_numbers] = per_atom.reshape(-1, rows.shape[1])
    else:
        rows[supports.batch.spread(supports.cell_numbers), supports.atom_places] = per_atom


def _as_table(rewards: Rewards, reward_set: UncertaintySet | None = None) -> xr.Dataset:
    layout, blocks, length = rewards.layout, [], 1
    reaches = reward_set is not None and reaches_new_rewards(reward_set)
    for block in rewards.blocks_for(reward_set) if reaches else rewards.blocks(whole_support=True):  # type: ignore[arg-type]
        length = max(length, int(block.supports.batch.sizes.max()))
        refuse_large_table(layout.shape[0] * layout.shape[1] * length)
        blocks.append(block.supports)
    reward, probability = np.full((*layout.shape, length), np.nan), np.zeros((*layout.shape, length))
    for supports in blocks:
        scatter(reward, supports, supports.values())
        scatter(probability, supports, supports.batch.nominal)
    variables = {
        "reward": (DIMS, reward),
        "nominal_reward_probability": (DIMS, probability),
        "nominal_context_probability": (DIMS[:1], layout.context_probability.copy()),
        "sample_size": (DIMS[:2], np.array(rewards.sample_size)),
        "higher_is_better": ((), layout.sign > 0),
    }
    if isinstance(rewards, EmpiricalRewards):
        variables["logging_policy"] = (DIMS[:2], rewards.logging_policy.copy())
    return result(variables, layout.coords(), reward_model=rewards.name, **layout.attrs)


def fit_rewards(log: BanditLog, reward_model: Any = "auto") -> xr.Dataset:
    """The nominal reward table of a log, to inspect, or to edit and use in its place.

    Parameters
    ----------
    log
        The logged decisions.
    reward_model
        ``"empirical"`` (each pair's own rewards), ``"fitted"`` (an estimated conditional
        distribution) or a scikit-learn estimator. ``"auto"`` is empirical unless a numeric context
        column has more than 20 distinct values.

    Returns
    -------
    xarray.Dataset
        ``reward`` and ``nominal_reward_probability`` over (context, action, outcome), padded with NaN
        and 0; ``nominal_context_probability``, ``sample_size`` and ``higher_is_better``; and for
        the empirical model, ``logging_policy``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": ["mail", "mail", "none"], "voted": [1, 0, 0]})
    >>> table = fd.fit_rewards(fd.BanditLog(frame, context=[], action="sent", reward="voted"))
    >>> table.nominal_reward_probability.sel(action="mail").values
    array([[0.5, 0.5]])
    """
    return _as_table(rewards_of(check_log(log), reward_model))


def worst_rewards(
    data: BanditLog | xr.Dataset, *, reward_set: UncertaintySet, reward_model: Any = "auto"
) -> xr.Dataset:
    """The worst-case reward distribution of every (context, action) pair, and its mean Q (Eq. 5).

    Parameters
    ----------
    data
        A log or a reward table.
    reward_set
        How far each pair's rewards may shift.
    reward_model
        As for :func:`fit_rewards`.

    Returns
    -------
    xarray.Dataset
        The reward table, with ``q_value``, ``nominal_q_value``, ``reward_probability`` and, if the
        set has exactly one ball, ``reward_multiplier``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": "mail", "voted": [0, 1], "n": [70, 30]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> round(fd.worst_rewards(log, reward_set=fd.KLBall(0.02)).q_value.item(), 4)
    0.2114
    """
    sweep = swept_radii(check_set(reward_set, "reward_set"))
    rewards = rewards_of(data, reward_model)
    with recorded_warnings() as warnings:
        if not isinstance(rewards, TableRewards):
            rewards = TableRewards(_as_table(rewards, reward_set), is_for_set=True)
        steps, shape = rewards.radii(reward_set), (*rewards.layout.shape, rewards.table.sizes["outcome"])
        refuse_large_table(len(steps) * int(np.prod(shape)))
        probability = np.zeros((len(steps), *shape))
        layer = rewards.worst(
            reward_set, lambda step, supports, found: scatter(probability[step], supports, found)
        )
        warn_of_saturation(rewards, layer, reward_set)
    variables = layer_variables(rewards, layer, sweep)
    variables["reward_probability"] = swept("reward_radius", sweep, DIMS, probability)
    attrs = rewards.layout.attrs | {"reward_model": rewards.name, "reward_set": repr(reward_set)}
    found = result(variables, {"reward_radius": list(sweep)} if sweep else {}, warnings=warnings, **attrs)
    table = rewards.table.drop_dims("reward_radius", errors="ignore").drop_vars(
        "reward_multiplier", errors="ignore"
    )
    table = table.copy(deep=True).drop_vars("reward_radius", errors="ignore")
    for name in table.data_vars:
        table[name].attrs.setdefault("long_name", LONG_NAMES.get(str(name), str(name)))
    return table.assign(found.data_vars).drop_attrs(deep=False).assign_attrs(found.attrs)
