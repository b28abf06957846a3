"""The figures of a diagnosis: how many rows stand behind each pair, and where a reward set saturates."""

from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._data.log import LogData
from ..._rewards.model import Rewards
from ..._rewards.trust import THIN_ROWS, saturated_pairs
from ..._sets.base import UncertaintySet
from ..._worst_case.problem import swept_radii

PAIR = ("context", "action")


def saturation_radius(rewards: Rewards) -> Floats:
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


def informative_rows(log: LogData) -> Floats:
    """Each action's rows whose reward is not the log's most common one, such as its clicks."""
    rows = log.rows
    batch = log.cells.rewards
    mass = batch.nominal * batch.spread(log.cells.mass.ravel()[log.cells.logged])
    values, index = np.unique(batch.values, return_inverse=True)
    usual = values[np.bincount(index, mass).argmax()]
    return np.bincount(rows.action, rows.counts * (rows.reward != usual), len(log.actions)).astype(float)


def policy_effective_rows(log: LogData, rewards: Rewards, policy: Floats) -> float:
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


def thin_shares(rewards: Rewards, use: Floats) -> dict[str, Any]:
    evidence = np.broadcast_to(np.asarray(rewards.evidence), use.shape)
    thin = (evidence > 0) & (evidence < THIN_ROWS - 1e-9)
    return {"unlogged_share": ((), use[evidence == 0].sum()), "thin_share": ((), use[thin].sum())}


def saturation_variables(rewards: Rewards, reward_set: UncertaintySet, use: Floats) -> dict[str, Any]:
    layer = rewards.worst(reward_set)
    lost = layer.q < layer.nominal_q
    saturated = saturated_pairs(layer, reward_set) & lost
    sweep = ("reward_radius",) if swept_radii(reward_set) else ()
    share = (saturated * use).sum(axis=(1, 2))
    return {
        "saturated_pair": ((*sweep, *PAIR), saturated if sweep else saturated[0]),
        "saturated_share": (sweep, share if sweep else share[0]),
    }
