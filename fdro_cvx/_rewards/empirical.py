"""The empirical reward model: each pair's own rewards (Eq. 6, with the observed count)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._core.arrays import Batch, Floats, Integers, totals
from .._data.log import LogData
from .._data.rows import Rows
from .._data.store import Cells
from .._sets.base import UncertaintySet
from .layout import Layout
from .logging_policy import action_frequencies
from .model import Block, Rewards, RewardSource
from .support import reachable_rewards, with_rewards


def _means(rows: Rows, key: Integers, fallback: Floats) -> Floats:
    """The mean reward of the rows that have each key, or the fallback where there are none."""
    mass = totals(key, rows.mass, len(fallback))
    total = totals(key, rows.mass * rows.reward, len(fallback))
    return np.divide(total, mass, out=fallback.copy(), where=mass > 0)


def action_means(rows: Rows, actions: int) -> Floats:
    """Each action's mean reward, as logged. An action without rows gets the mean of all."""
    return _means(rows, rows.action, np.full(actions, np.average(rows.reward, weights=rows.mass)))


class EmpiricalRewards(Rewards):
    """A pair that was never logged counts as the log's worst reward, less its action's cost.

    ``ends`` is the log's least and greatest reward, and the blocks cover the range ``pairs``.
    """

    name = "empirical"
    source = RewardSource.PAIR

    def __init__(self, layout: Layout, cells: Cells, cost: Floats, ends: Floats, pairs: range) -> None:
        self.layout = layout
        self.cells = cells
        self.cost = cost
        self.ends = ends
        self.pairs = pairs
        self.sample_size = cells.size
        self.lists_all_rewards = cells.outcomes is not None

    @staticmethod
    def of_log(log: LogData) -> "EmpiricalRewards":
        """The rewards of all of a log's pairs."""
        return EmpiricalRewards(
            Layout.of_log(log), log.cells, log.cost, log.store.ends, range(log.cells.mass.size)
        )

    @cached_property
    def evidence(self) -> Floats:
        return self.cells.effective_size

    @cached_property
    def logging_policy(self) -> Floats:
        return action_frequencies(self.cells.mass)

    def held_out_means(self, train: Rows, test: Rows) -> Floats:
        # The worst reward would be a poor guess for a pair whose rows are all held out.
        contexts, actions = self.layout.shape
        fallback = np.tile(action_means(train, actions), contexts)
        return _means(train, train.pair(actions), fallback)[test.pair(actions)]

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
                self.layout.sign * batch.values - batch.repeat(self.cost[pairs % len(self.cost)])
            )
        return Block(self.layout.reward_supports(pairs, batch), unlogged)

    def _logged_blocks(self) -> Iterator[Block]:
        """Each pair's rewards as they were logged, and the stand-ins."""
        unlogged = self.pairs.start + np.flatnonzero(
            self.cells.mass.ravel()[self.pairs.start : self.pairs.stop] == 0
        )
        sources = [(self.cells.logged, self.cells.rewards, False)] if len(self.cells.logged) else []
        if len(unlogged):
            worst = np.full((len(unlogged), 1), self._outcomes[0 if self.layout.sign > 0 else -1])
            sources.append((unlogged, Batch.dense(worst, np.ones(1)), True))
        return (self._block(*source) for source in sources)

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        logged = self._logged_blocks()
        return with_rewards(logged, self._outcomes, self.cost, self.layout) if whole_support else logged

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        if self.lists_all_rewards or reward_set._keeps_support:
            return super().blocks_for(reward_set)
        # A piece that has only some of the pairs does not know the rewards of the others.
        logged = self.cells.rewards.values if len(self.pairs) == self.cells.mass.size else None
        reachable = reachable_rewards(reward_set, logged, self.ends)
        return with_rewards(self._logged_blocks(), reachable, self.cost, self.layout)
