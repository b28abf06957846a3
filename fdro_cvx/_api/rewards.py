"""The public calls that return reward tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from .._core.descriptions import ALL_REWARDS_ATTR, REWARD_SOURCE_ATTR
from .._core.errors import recorded_warnings
from .._core.results import LONG_NAMES, result
from .._policies.results import REWARD_SWEEP, ResultBuilder
from .._rewards.model import Block, Rewards, scatter
from .._rewards.overlap import OVERLAP_VARIABLE
from .._rewards.registry import rewards_of
from .._rewards.table import DIMS, TableRewards, refuse_large_table
from .._rewards.warnings import warn_of_saturation
from .._sets.base import UncertaintySet, check_set
from .log import BanditLog, log_data, log_or_table


def _model_attrs(rewards: Rewards) -> dict[str, Any]:
    """The attributes that name the reward model, and say where its rewards come from."""
    return {
        "reward_model": rewards.name,
        REWARD_SOURCE_ATTR: rewards.source.value,
        ALL_REWARDS_ATTR: int(rewards.lists_all_rewards),
    }


def _as_table(rewards: Rewards, source: Iterable[Block], warnings: Iterable[str] = ()) -> xr.Dataset:
    """The reward table that holds these blocks of the rewards, padded to the longest distribution."""
    layout = rewards.layout
    blocks = []
    length = 1
    for block in source:
        length = max(length, int(block.supports.batch.sizes.max()))
        refuse_large_table(layout.shape[0] * layout.shape[1] * length)
        blocks.append(block.supports)
    reward = np.full((*layout.shape, length), np.nan)
    probability = np.zeros((*layout.shape, length))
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
    if not rewards.pools_contexts:
        variables["logging_policy"] = (DIMS[:2], rewards.logging_policy.copy())
    table = result(variables, layout.coords(), warnings=warnings, **_model_attrs(rewards), **layout.attrs)
    if rewards.overlap is not None:
        table[OVERLAP_VARIABLE] = rewards.overlap.as_variable(DIMS[:2])
    return table


def fit_rewards(log: BanditLog, reward_model: Any = "auto") -> xr.Dataset:
    """The nominal reward table of a log, to inspect, or to edit and use in its place.

    Parameters
    ----------
    log
        The logged decisions.
    reward_model
        ``"empirical"`` (each pair's own rewards), ``"fitted"`` (an estimated conditional
        distribution) or a scikit-learn estimator. ``"auto"`` is empirical unless a numeric context
        column has more than 20 distinct values, or a tenth of the rows lie in pairs with fewer than 5.
        The attribute ``reward_model`` says which was used.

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
    with recorded_warnings() as warnings:
        rewards = rewards_of(log_data(log), reward_model)
    return _as_table(rewards, rewards.blocks(whole_support=True), warnings)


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
    check_set(reward_set, "reward_set")
    source = log_or_table(data)
    with recorded_warnings() as warnings:
        rewards = rewards_of(source, reward_model)
        if isinstance(source, xr.Dataset):
            table = source
        else:
            table = _as_table(rewards, rewards.table_blocks(reward_set))
            rewards = TableRewards(table, is_for_set=True)
        steps = rewards.steps(reward_set)
        shape = (*rewards.layout.shape, table.sizes["outcome"])
        refuse_large_table(len(steps) * int(np.prod(shape)))
        probability = np.zeros((len(steps), *shape))
        layer = rewards.worst(
            reward_set, lambda step, supports, found: scatter(probability[step], supports, found.probability)
        )
        warn_of_saturation(rewards, layer, reward_set)
    builder = ResultBuilder(rewards.layout, "worst rewards", rewards.name, reward_set=reward_set)
    builder.add_reward_layer(layer)
    builder.add("reward_probability", probability, DIMS, over=REWARD_SWEEP)
    # The result is still a reward table, so it keeps that table's labels and kind of attributes.
    attrs = rewards.layout.attrs | _model_attrs(rewards) | reward_set._attrs("reward_set")
    found = result(builder.variables, builder.coords, warnings=warnings, **attrs)
    table = table.drop_dims("reward_radius", errors="ignore").drop_vars("reward_multiplier", errors="ignore")
    table = table.copy(deep=True).drop_vars("reward_radius", errors="ignore")
    for name in table.data_vars:
        table[name].attrs.setdefault("long_name", LONG_NAMES.get(str(name), str(name)))
    return table.assign(found.data_vars).drop_attrs(deep=False).assign_attrs(found.attrs)
