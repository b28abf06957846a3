"""How much better one policy is than another, when both meet the same shift of rewards."""

from collections.abc import Iterator

import numpy as np

from .._base.arrays import Batch, Floats
from .._rewards.empirical import EmpiricalRewards
from .._rewards.model import Block, RewardLayer, Rewards
from .._rewards.partitioned import PartitionedRewards
from .._sets.base import UncertaintySet

# Probabilities this close differ only by rounding: a policy may come in single precision, or from a solver.
_SAME_PROBABILITY = 1e-6
_ROUNDING = 1e-13


class _Mirrored(Rewards):
    """The rewards with their sign turned, so that the worst case of these is the best case of those."""

    def __init__(self, rewards: Rewards) -> None:
        self.rewards, self.layout = rewards, rewards.layout

    def _best_reward(self, batch: Batch) -> Floats:
        if isinstance(self.rewards, EmpiricalRewards):
            # The stand-in may come alone, without the log's other rewards.
            return batch.min(batch.values) + np.ptp(self.rewards.cells.rewards.values)
        return batch.max(batch.values)

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        for block in self.rewards.blocks(whole_support):
            batch = block.supports.batch
            yield block.turned(-1, batch.spread(self._best_reward(batch)) if block.unlogged else None)


def best_case(rewards: Rewards, reward_set: UncertaintySet) -> RewardLayer:
    """Q⁺(x, a) = the largest mean reward of each pair over the set, in the package's sign.

    A pair that was never logged counts as the log's best reward, in ``nominal_q`` too. A model
    that has no distribution is refused.
    """
    if isinstance(rewards, PartitionedRewards):
        return rewards.layer(reward_set, -1)
    layer = _Mirrored(rewards).worst(reward_set)
    return RewardLayer(0.0 - layer.q, 0.0 - layer.nominal_q, layer.multiplier)


def worst_advantage(policy: Floats, baseline: Floats, q: Floats, q_best: Floats) -> Floats:
    """d(x) = Σ max(Δ, 0) Q − max(−Δ, 0) Q⁺, with Δ = policy − baseline and actions on the last axis.

    Leading axes, such as a sweep's, broadcast. An advantage that is only rounding is exactly 0.
    """
    change = policy - baseline
    changed = (change != 0) & (np.abs(change).max(axis=-1, keepdims=True) > _SAME_PROBABILITY)
    reward = np.where(changed, np.where(change > 0, q, q_best), 0.0)
    advantage = (change * reward).sum(axis=-1)
    return np.where(np.abs(advantage) <= _ROUNDING * np.abs(reward).max(axis=-1), 0.0, advantage)
