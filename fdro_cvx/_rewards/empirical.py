"""The empirical reward model: each pair's own rewards (Eq. 6, with the observed count)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._base.arrays import Batch, Floats, Integers, totals
from .._base.grouping import Grouping
from .._logs.cells import Cells
from .._logs.data import LogData
from .._logs.rows import Rows
from .layout import Layout
from .logging_policy import action_frequencies
from .model import BLOCK_ATOMS, Block, Rewards, RewardSource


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
                self.layout.sign * batch.values - batch.spread(self.cost[pairs % len(self.cost)])
            )
        return Block(self.layout.reward_supports(pairs, batch), unlogged)

    def _completed(self, batch: Batch) -> Batch:
        """Each cell's distinct rewards in order, with the shared outcomes among them."""
        shared = np.tile(self._outcomes, len(batch))
        cell = np.concatenate([batch.cell, np.repeat(np.arange(len(batch)), len(self._outcomes))])
        order = np.argsort(cell, kind="stable")
        values, mass = (
            np.append(batch.values, shared)[order],
            np.append(batch.nominal, 0 * np.abs(shared))[order],
        )
        return Grouping(Batch.of_sizes(values, mass, batch.sizes + len(self._outcomes)), values).pooled

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        unlogged = self.pairs.start + np.flatnonzero(
            self.cells.mass.ravel()[self.pairs.start : self.pairs.stop] == 0
        )
        sources = [(self.cells.logged, self.cells.rewards, False)] if len(self.cells.logged) else []
        if len(unlogged):
            worst = np.full((len(unlogged), 1), self._outcomes[0 if self.layout.sign > 0 else -1])
            sources.append((unlogged, Batch.dense(worst, np.ones(1)), True))
        for pairs, batch, stand_in in sources:
            if not whole_support:
                yield self._block(pairs, batch, stand_in)
                continue
            starts = batch.offsets[:-1] + len(self._outcomes) * np.arange(len(batch))
            for cells in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(starts // BLOCK_ATOMS)) + 1):
                yield self._block(pairs[cells], self._completed(batch.take(cells)), stand_in)
