"""The empirical model of continuous rewards that stay in their partitions.

A KL ball is solved by passes over the rows where they lie. For any other set, each pair's rows are
brought to one worker, and solved there as they are in memory.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._core import limits
from .._core.arrays import Batch, Floats, Integers
from .._core.pieces import Pieces
from .._core.progress import progress
from .._core.solution import Solution
from .._data.log import LogData
from .._data.store import Cells
from .._rewards.empirical import EmpiricalRewards
from .._rewards.layout import Layout
from .._rewards.model import (
    BLOCK_ATOMS,
    Block,
    Keep,
    Linearization,
    ProofMethod,
    RewardLayer,
    RewardProof,
    Rewards,
)
from .._sets.base import UncertaintySet
from .._sets.influence import InfluenceFunction
from .._worst_case.problem import SetAtRadius
from .kl_passes import Passes
from .rows import Part, PartitionedRows

if TYPE_CHECKING:
    from .._dual.kl.passes import Tilt


def _signed(sign: float, part: Part, version: int) -> tuple[Integers, Batch]:
    """A partition's rewards times a sign. The costs only shift each pair's answer, so they stay behind."""
    return part.pairs, part.batch if sign > 0 else part.batch.with_values(-part.reward)


def _whole_pairs(
    layout: Layout, cells: Cells, cost: Floats, ends: Floats, part: Part, first: int, last: int
) -> Rewards:
    """The empirical model in memory of the pairs from ``first`` up to ``last``, whose rows the part holds."""
    cells = replace(cells, logged=part.pairs, rewards=part.batch)
    return EmpiricalRewards(layout, cells, cost, ends, range(first, last))


class PartitionedRewards(EmpiricalRewards):
    """The empirical model of a log whose ``rows`` are partitioned.

    In its methods, ``direction`` is −1 for the worst case of the negated rewards, and otherwise 1.
    """

    def __init__(self, rows: PartitionedRows, log: LogData) -> None:
        super().__init__(Layout.of_log(log), log.cells, log.cost, log.store.ends, range(log.cells.mass.size))
        self.rows = rows
        self._latest: dict[int, tuple[Floats, Tilt]] = {}

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        raise self.rows.refusal("This call needs all rewards in one place", "Round the rewards")

    def pieces(self) -> Pieces[Rewards]:
        limits.refuse_above(
            limits.GATHERED_ROWS,
            self.rows.largest_pair,
            "rows of one pair on one worker",
            "Use a KLBall as the reward set, which has no such limit, or round the rewards.",
        )
        parts, edges = self.rows.by_pair()
        return parts.map(
            partial(_whole_pairs, self.layout, self.cells, self.cost, self.ends), edges[:-1], edges[1:]
        )

    def _passes(self, versions: int, direction: int) -> Passes:
        view = partial(_signed, direction * self.layout.sign)
        return Passes(self.rows.parts, view, (versions, self.cells.mass.size))

    def _radii(self, ball: UncertaintySet) -> list[Floats]:
        """The radii as (step, pair), in groups of as many steps as keep a pass's tables small."""
        pairs = self.cells.mass.size
        radii = np.array([np.broadcast_to(step.radius, pairs) for step in self.steps(ball)])
        step = max(BLOCK_ATOMS // pairs, 1)
        return [radii[first : first + step] for first in range(0, len(radii), step)]

    def tilt(self, radius: Floats, direction: int) -> "Tilt":
        """The solved pairs, before costs. The latest is kept, since an interval or a proof often follows."""
        if direction not in self._latest or not np.array_equal(self._latest[direction][0], radius):
            with progress("Worst-case rewards"):
                self._latest[direction] = radius, self._passes(len(radius), direction).solve(radius)
        return self._latest[direction][1]

    def table(self, values: Floats, direction: int) -> Floats:
        """Values by (step, pair) as (step, context, action), after costs and with stand-ins for unlogged pairs."""
        worst = min(direction * self.layout.sign * self.ends)
        values = values.reshape(-1, *self.layout.shape)
        return np.where(self.cells.mass > 0, values, worst) - direction * self.cost

    def _tilted(self, ball: UncertaintySet, direction: int) -> RewardLayer:
        tilts = [self.tilt(radius, direction) for radius in self._radii(ball)]
        q = direction * self.table(np.concatenate([tilt.value for tilt in tilts]), direction)
        multiplier = np.concatenate([tilt.multiplier for tilt in tilts]).reshape(q.shape)
        nominal = direction * self.table(tilts[0].nominal_value[0], direction)[0]
        return RewardLayer(q + 0.0, nominal + 0.0, np.where(self.cells.mass > 0, multiplier, 0.0))

    def worst(self, reward_set: UncertaintySet, keep: Keep | None = None) -> RewardLayer:
        assert keep is None
        with progress("Worst-case rewards"):
            return self._tilted(reward_set, 1) if reward_set._is_tilt else super().worst(reward_set)

    def best(self, reward_set: UncertaintySet) -> RewardLayer:
        with progress("Best-case rewards"):
            return self._tilted(reward_set, -1) if reward_set._is_tilt else super().best(reward_set)

    def linearized(self, reward_set: SetAtRadius, direction: int) -> Linearization:
        form = reward_set.uncertainty_set._influence
        if form is None or not reward_set.uncertainty_set._is_tilt:
            return super().linearized(reward_set, direction)
        radius = np.broadcast_to(reward_set.radius, (1, self.cells.mass.size))
        tilt = self.tilt(radius, direction)
        q, mean, lowest = (
            self.table(each, direction)[0] for each in (tilt.value, tilt.nominal_value, tilt.low)
        )
        solution = Solution(q.ravel(), mean.ravel(), multiplier=tilt.multiplier[0])
        # A tilt's integrand has the mean 0 already, so no pass is needed to centre it.
        return Linearization(
            q, mean, InfluenceFunction(form, form.anchors(solution, radius[0], lowest.ravel(), None))
        )

    def proof(
        self, reward_set: UncertaintySet, method: ProofMethod, keep: Keep | None = None, direction: int = 1
    ) -> RewardProof:
        """The distributions stay in their partitions, so ``keep`` gets none."""
        with progress("Proving the worst-case rewards"):
            if not reward_set._is_tilt:
                return super().proof(reward_set, method, direction=direction)
            proofs = [self._proof_by_passes(radius, direction) for radius in self._radii(reward_set)]
        return RewardProof(*map(np.concatenate, zip(*proofs, strict=True)))

    def _proof_by_passes(self, radius: Floats, direction: int) -> RewardProof:
        tilt = self.tilt(radius, direction)
        primal, bound = self._passes(len(radius), direction).prove(radius, tilt)

        def where_logged(values: Floats | float) -> Floats:
            values = np.broadcast_to(values, radius.shape).reshape(-1, *self.layout.shape)
            return np.where(self.cells.mass > 0, values, 0.0)

        return RewardProof(
            primal=self.table(primal, direction),
            dual=self.table(bound, direction),
            # The certificate must also cover the value that users get.
            distance=where_logged(np.ptp([primal, bound, tilt.value], axis=0)),
            violation=where_logged(0.0),
            proved=np.ones((len(radius), *self.layout.shape)),
            by_dual=where_logged(1.0),
            by_cones=where_logged(0.0),
            low=self.table(tilt.low, direction),
            high=self.table(tilt.low + tilt.span, direction),
            radius=where_logged(radius),
            multiplier=where_logged(tilt.multiplier),
        )
