"""The empirical reward model: each pair's own rewards (Eq. 6, with the observed count)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._logs.log import BanditLog
from .._sets.base import UncertaintySet
from .layout import Layout
from .model import Block, Rewards
from .support import reachable_rewards, reaches_new_rewards


class EmpiricalRewards(Rewards):
    """A pair that was never logged counts as the log's worst reward, less its action's cost.

    ``ends`` is the log's least and greatest reward, and the blocks cover the pairs in ``own``.
    """

    name = "empirical"

    def __init__(self, log: BanditLog) -> None:
        self.cells, self.cost, self.ends = log._cells, log._cost, log._ends
        self.layout, self.sample_size = Layout.of_log(log, self.cells.mass.sum(axis=1)), self.cells.size
        self.own = range(self.cells.mass.size)

    @cached_property
    def evidence(self) -> Floats:
        return self.cells.effective_size

    @cached_property
    def logging_policy(self) -> Floats:
        return self.cells.mass / self.cells.mass.sum(axis=1, keepdims=True)

    @cached_property
    def _outcomes(self) -> Floats:
        """What every pair's support includes: the log's distinct rewards, or its two extremes."""
        return self.ends if self.cells.outcomes is None else self.cells.outcomes

    def best_stand_in(self, batch: Batch) -> Floats:
        # The stand-in may come alone, without the log's other rewards.
        return batch.min(batch.values) + np.ptp(self.ends)

    def _block(self, pairs: Integers, batch: Batch, unlogged: bool = False) -> Block:
        if self.layout.sign < 0 or self.cost.any():
            batch = batch.with_values(
                self.layout.sign * batch.values - batch.spread(self.cost[pairs % len(self.cost)])
            )
        return Block(self.layout.reward_supports(pairs, batch), unlogged)

    def _own_blocks(self) -> Iterator[Block]:
        unlogged = self.own.start + np.flatnonzero(
            self.cells.mass.ravel()[self.own.start : self.own.stop] == 0
        )
        sources = [(self.cells.logged, self.cells.rewards, False)] if len(self.cells.logged) else []
        if len(unlogged):
            worst = np.full((len(unlogged), 1), self._outcomes[0 if self.layout.sign > 0 else -1])
            sources.append((unlogged, Batch.dense(worst, np.ones(1)), True))
        return (self._block(*source) for source in sources)

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        own = self._own_blocks()
        return self.with_rewards(own, self._outcomes, self.cost) if whole_support else own

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        if self.cells.outcomes is not None or not reaches_new_rewards(reward_set):
            return super().blocks_for(reward_set)
        # A run of a partitioned log does not know the rewards of the other runs.
        logged = self.cells.rewards.values if len(self.own) == self.cells.mass.size else None
        return self.with_rewards(
            self._own_blocks(), reachable_rewards(reward_set, logged, self.ends), self.cost
        )
