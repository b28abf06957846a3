"""The empirical model of continuous rewards that stay in their partitions.

A KL ball is solved by passes over the rows where they lie. For any other set, each pair's rows are
brought to one worker, and solved there as they are in memory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import limits
from .._base.arrays import Batch, Floats, Integers
from .._base.errors import recorded_warnings
from .._base.progress import progress
from .._logs.log import BanditLog
from .._logs.partitioned.coded import Part
from .._logs.partitioned.spread import joined
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.support import Supports
from .._worst_case.engine import relative_gap
from .empirical import EmpiricalRewards
from .model import BLOCK_ATOMS, Block, RewardLayer, Rewards
from .passes import Passes, repeat_warnings, vouched

if TYPE_CHECKING:
    from .._dual.kl.passes import Tilt


def _signed(sign: float, part: Part, version: int) -> tuple[Integers, Batch]:
    """A partition's rewards times a sign. The costs only shift each pair's answer, so they stay behind."""
    return part.pairs, part.batch if sign > 0 else part.batch.with_values(-part.reward)


def _of_run(
    shared: dict[str, Any], function: Callable[[Rewards], Sequence[Any]], part: Part, first: int, last: int
) -> list[tuple[list[Any], list[str]]]:
    """A function's tables for one run of whole pairs, and the warnings that it gave."""
    rewards = EmpiricalRewards.__new__(EmpiricalRewards)
    vars(rewards).update(shared)
    rewards.cells = replace(rewards.cells, logged=part.pairs, rewards=part.batch)
    rewards.own = range(first, last)
    with recorded_warnings() as warnings:
        tables = function(rewards)
    flat = [None if table is None else table.reshape(*table.shape[:-2], -1) for table in tables]
    return [([None if table is None else table[..., first:last].copy() for table in flat], warnings)]


def _layer(side: str, reward_set: UncertaintySet, rewards: Rewards) -> list[Any]:
    return list(vars(getattr(rewards, side)(reward_set)).values())


class PartitionedRewards(EmpiricalRewards):
    """``direction`` is −1 for the worst case of the negated rewards."""

    def __init__(self, log: BanditLog) -> None:
        super().__init__(log)
        assert log._spread is not None
        self._shared, self.spread = dict(vars(self)), log._spread
        self._latest: dict[int, tuple[Floats, Tilt]] = {}

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        raise self.spread.refusal("This call needs all rewards in one place", "Round the rewards")

    def from_blocks(self, function: Callable[[Rewards], Sequence[Any]]) -> Sequence[Any]:
        limits.refuse_above(
            limits.GATHERED_ROWS,
            self.spread.largest_pair,
            "rows of one pair on one worker",
            "Use a KLBall as the reward set, which has no such limit, or round the rewards.",
        )
        parts, edges = self.spread.by_pair()
        with progress("Worst-case rewards"):
            runs = parts.reduce(partial(_of_run, self._shared, function), joined, edges[:-1], edges[1:])
        repeat_warnings(warnings for _, warnings in runs)
        return [
            None
            if own[0] is None
            else np.concatenate(own, -1).reshape(*own[0].shape[:-1], *self.layout.shape)
            for own in zip(*(tables for tables, _ in runs), strict=True)
        ]

    def _passes(self, versions: int, direction: int) -> Passes:
        view = partial(_signed, direction * self.layout.sign)
        return Passes(self.spread.parts, view, (versions, self.cells.mass.size))

    def _radii(self, ball: KLBall) -> list[Floats]:
        """(step, pair), for as many steps at a time as keep a pass's tables small."""
        pairs = self.cells.mass.size
        radii = np.array([np.broadcast_to(radius, pairs) for (radius,) in self.radii(ball)])
        step = max(BLOCK_ATOMS // pairs, 1)
        return [radii[first : first + step] for first in range(0, len(radii), step)]

    def tilt(self, radius: Floats, direction: int) -> "Tilt":
        """The solved pairs, before costs. The latest is kept, since an interval or a proof often follows."""
        if direction not in self._latest or not np.array_equal(self._latest[direction][0], radius):
            with progress("Worst-case rewards"):
                self._latest[direction] = radius, self._passes(len(radius), direction).solve(radius)
        return self._latest[direction][1]

    def table(self, values: Floats, direction: int) -> Floats:
        """(step, context, action) from (step, pair), after costs and with the stand-in for unlogged pairs."""
        worst = min(direction * self.layout.sign * self.ends)
        values = values.reshape(-1, *self.layout.shape)
        return np.where(self.cells.mass > 0, values, worst) - direction * self.cost

    def _tilted(self, ball: KLBall, direction: int) -> RewardLayer:
        tilts = [self.tilt(radius, direction) for radius in self._radii(ball)]
        q = direction * self.table(np.concatenate([tilt.value for tilt in tilts]), direction)
        multiplier = np.concatenate([tilt.multiplier for tilt in tilts]).reshape(q.shape)
        nominal = direction * self.table(tilts[0].nominal_value[0], direction)[0]
        return RewardLayer(q + 0.0, nominal + 0.0, np.where(self.cells.mass > 0, multiplier, 0.0))

    def worst(
        self, reward_set: UncertaintySet, keep: Callable[[int, Supports, Any], None] | None = None
    ) -> RewardLayer:
        assert keep is None
        if isinstance(reward_set, KLBall):
            return self._tilted(reward_set, 1)
        return RewardLayer(*self.from_blocks(partial(_layer, "worst", reward_set)))

    def best(self, reward_set: UncertaintySet) -> RewardLayer:
        if isinstance(reward_set, KLBall):
            return self._tilted(reward_set, -1)
        return RewardLayer(*self.from_blocks(partial(_layer, "best", reward_set)))

    def proof(self, reward_set: UncertaintySet, tolerance: float) -> tuple[Floats, Floats]:
        if not isinstance(reward_set, KLBall):
            proved, ends = self.from_blocks(
                partial(Rewards.proof, reward_set=reward_set, tolerance=tolerance)
            )
            return proved, ends
        found = []
        for radius in self._radii(reward_set):
            tilt = self.tilt(radius, 1)
            primal, bound = self._passes(len(radius), 1).prove(radius, tilt)
            bound = vouched(tilt.value, primal, bound, tilt.span, tolerance)
            gap = relative_gap(primal, bound, tilt.span).reshape(-1, *self.layout.shape)
            found.append(
                [self.table(primal, 1), self.table(bound, 1), np.where(self.cells.mass > 0, gap, 0.0)]
            )
        return np.concatenate(found, axis=1), self.table(
            np.array([tilt.low[0], tilt.low[0] + tilt.span[0]]), 1
        )
