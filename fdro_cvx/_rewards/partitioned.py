"""The empirical model of continuous rewards that stay in their partitions, solved exactly by passes."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.progress import progress
from .._logs.log import BanditLog
from .._logs.partitioned.coded import Part
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.support import Supports
from .._worst_case.engine import relative_gap
from .layout import Layout
from .model import BLOCK_ATOMS, Block, RewardLayer, Rewards
from .passes import Passes, vouched

if TYPE_CHECKING:
    from .._dual.kl_passes import Tilt


class Signed:
    """A partition's rewards times a sign. The costs only shift each pair's answer, so they stay behind."""

    def __init__(self, sign: float) -> None:
        self.sign = sign

    def __call__(self, part: Part, start: int, version: int) -> tuple[Integers, Batch]:
        return part.pairs, part.batch if self.sign > 0 else part.batch.with_values(-part.reward)


class PartitionedRewards(Rewards):
    """As `EmpiricalRewards`, for a KL ball. ``direction`` is −1 for the worst case of the negated rewards."""

    name = "empirical"

    def __init__(self, log: BanditLog) -> None:
        assert log._spread is not None
        self.spread, self.cells, self.cost = log._spread, log._cells, log._cost
        self.layout, self.sample_size = Layout.of_log(log, self.cells.mass.sum(axis=1)), self.cells.size
        self._latest: dict[int, tuple[Floats, Tilt]] = {}

    @cached_property
    def evidence(self) -> Floats:
        return self.cells.effective_size

    @cached_property
    def logging_policy(self) -> Floats:
        return self.cells.mass / self.cells.mass.sum(axis=1, keepdims=True)

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        raise self.spread.refusal("This call needs each pair's rewards in one place", "Round the rewards")

    def passes(self, versions: int, view: Any) -> Passes:
        """Passes over all pairs."""
        return Passes(self.spread.parts, self.spread.starts, view, (versions, self.cells.mass.size))

    def _radii(self, reward_set: UncertaintySet) -> list[Floats]:
        """(step, pair), for as many steps at a time as keep a pass's tables small."""
        if not isinstance(reward_set, KLBall):
            raise self.spread.refusal(
                f"The reward set {reward_set!r} needs each pair's rewards in one place",
                "Use a KLBall, or round the rewards",
            )
        pairs = self.cells.mass.size
        radii = np.array([np.broadcast_to(radius, pairs) for (radius,) in self.radii(reward_set)])
        step = max(BLOCK_ATOMS // pairs, 1)
        return [radii[first : first + step] for first in range(0, len(radii), step)]

    def tilt(self, radius: Floats, direction: int) -> "Tilt":
        """The solved pairs, before costs. The latest is kept, since an interval or a proof often follows."""
        if direction not in self._latest or not np.array_equal(self._latest[direction][0], radius):
            with progress("Worst-case rewards"):
                passes = self.passes(len(radius), Signed(direction * self.layout.sign))
                self._latest[direction] = radius, passes.solve(radius)
        return self._latest[direction][1]

    def table(self, values: Floats, direction: int) -> Floats:
        """(step, context, action) from (step, pair), after costs and with the stand-in for unlogged pairs."""
        worst = min(direction * self.layout.sign * end for end in self.spread.ends)
        values = values.reshape(-1, *self.layout.shape)
        return np.where(self.cells.mass > 0, values, worst) - direction * self.cost

    def layer(self, reward_set: UncertaintySet, direction: int) -> RewardLayer:
        """Q, or with ``direction`` −1 the best case Q⁺."""
        tilts = [self.tilt(radius, direction) for radius in self._radii(reward_set)]
        q = direction * self.table(np.concatenate([tilt.value for tilt in tilts]), direction)
        multiplier = np.concatenate([tilt.multiplier for tilt in tilts]).reshape(q.shape)
        nominal = direction * self.table(tilts[0].nominal_value[0], direction)[0]
        return RewardLayer(q + 0.0, nominal + 0.0, np.where(self.cells.mass > 0, multiplier, 0.0))

    def worst(
        self, reward_set: UncertaintySet, keep: Callable[[int, Supports, Any], None] | None = None
    ) -> RewardLayer:
        if keep is not None:
            self.blocks(whole_support=True)
        return self.layer(reward_set, 1)

    def proof(self, reward_set: UncertaintySet, tolerance: float) -> tuple[Floats, float]:
        """Primal Q, dual Q and gap as (3, step, context, action), and the range of all rewards."""
        found = []
        for radius in self._radii(reward_set):
            tilt = self.tilt(radius, 1)
            primal, bound = self.passes(len(radius), Signed(self.layout.sign)).prove(radius, tilt)
            bound = vouched(tilt.value, primal, bound, tilt.span, tolerance)
            gap = relative_gap(primal, bound, tilt.span).reshape(-1, *self.layout.shape)
            found.append(
                [self.table(primal, 1), self.table(bound, 1), np.where(self.cells.mass > 0, gap, 0.0)]
            )
        ends = self.table(np.array([tilt.low[0], tilt.low[0] + tilt.span[0]]), 1)
        return np.concatenate(found, axis=1), float(np.ptp(ends))
