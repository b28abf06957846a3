"""The variance and bias of each pair's worst case, under the empirical reward model."""

from functools import cached_property

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._logs.codes import tally
from .._rewards.empirical import EmpiricalRewards
from .._rewards.model import Block, needs_whole_support
from .._rewards.trust import THIN_ROWS
from .._worst_case.engine import solve
from .sides import Side, Step, has_two_outcomes, net_rewards, reward_ends, solved
from .units import Units, kish, numbered
from .widths import typical_jumps

_JACKKNIFE_GROUPS = 10


class CellErrors:
    """How rows make up their pairs. ``share`` is a row's part of its pair; tables are (context, action)."""

    def __init__(self, rewards: EmpiricalRewards, units: Units) -> None:
        self.rewards, self.units = rewards, units
        self.mass = self.by_pair(units.mass)
        self.share = units.mass / self.mass.ravel()[units.pair]
        self.size = kish(self.by_pair(self.share), self.variance(self.share))

    def by_pair(self, terms: Floats) -> Floats:
        """The sum over each pair's rows."""
        shape = self.rewards.layout.shape
        return tally(self.units.pair, shape[0] * shape[1], terms).reshape(shape)

    def variance(self, terms: Floats) -> Floats:
        """The variance of that sum."""
        return self.units.variance_by(terms, self.units.pair, self.mass.size).reshape(self.mass.shape)

    @cached_property
    def unit(self) -> Integers:
        """The rows of a cluster within one pair have one number. Without clusters, each row has its own."""
        cluster = self.units.rows.cluster
        return np.arange(len(self.share)) if cluster is None else numbered(self.units.pair, cluster)[0]

    @cached_property
    def leverage(self) -> Floats:
        """The part of the pair that one copy of the row holds, or its cluster."""
        if self.units.rows.cluster is None:
            return self.share / self.units.count
        return tally(self.unit, len(self.unit), self.share)[self.unit]

    def centred(self, terms: Floats) -> Floats:
        """Terms that sum to zero in each pair, scaled so that their squares sum to s² / m and not less."""
        terms = terms - self.share * self.by_pair(terms).ravel()[self.units.pair]
        return terms / np.sqrt(np.maximum(1 - self.leverage, 1e-6))


class CellSide:
    """One side of the reward layer at one radius."""

    def __init__(self, errors: CellErrors, step: Step, direction: int) -> None:
        self.errors, self.step, self.direction = errors, step, direction
        units, rewards = errors.units, errors.rewards
        self.rows, self.values = (
            Side.empty(1, errors.mass.shape, len(units.rows)),
            direction * net_rewards(units),
        )
        self.ends, self.q = reward_ends(units, direction), self.rows.q[0]
        self.q[:] = self.ends[0]
        self._shortfalls: dict[float, Floats] = {}
        for block in rewards.blocks(needs_whole_support(step.uncertainty_set)):
            if not block.unlogged:
                solution, tangent = solved(block.turned(direction), step)
                self.q.flat[block.pairs] = solution.value
                rows = np.arange(*np.searchsorted(units.pair, [block.pairs[0], block.pairs[-1] + 1]))
                cells = np.searchsorted(block.pairs, units.pair[rows])
                self.rows.record(rows, cells, self.values[rows], solution, tangent)

    def _solve(self, batch: Batch) -> Floats:
        """Q for other distributions of the logged pairs."""
        logged, q = self.errors.rewards.cells.logged, self.q.copy()
        block = Block(self.errors.rewards.layout.reward_supports(logged, batch))
        q.flat[logged] = solve(
            block.problem(self.step.uncertainty_set, self.step.radii), distribution=False
        ).value
        return q

    @cached_property
    def variance(self) -> Floats:
        """s² = Σ φ² / (m (m − 1))."""
        return self.errors.variance(self.errors.centred(self.errors.share * self.rows.influence))

    @cached_property
    def bias(self) -> Floats:
        """The jackknife's bias of Q, from ten groups of each pair's rows.

        Leaving out √c of a row's c copies at once stands for leaving out each of them in turn. Where a
        group holds a tenth of many rows, a tenth of the other copies leaves too, or the mix would shift.
        """
        errors, units = self.errors, self.errors.units
        first = np.searchsorted(units.pair, units.pair)
        unit_pair = units.pair[np.flatnonzero(np.diff(errors.unit, prepend=-1))]
        order = np.lexsort((np.random.default_rng(0).random(len(unit_pair)), unit_pair))
        group = (np.argsort(order)[errors.unit] - errors.unit[first]) % _JACKKNIFE_GROUPS
        part = errors.share / (np.sqrt(units.count) if units.rows.cluster is None else 1.0)
        sizes, bias = np.unique(units.pair, return_counts=True)[1], np.zeros(self.q.shape)
        tenth = (errors.share - part) * np.repeat(sizes > _JACKKNIFE_GROUPS, sizes) / _JACKKNIFE_GROUPS
        for number in range(group.max() + 1):
            removed = tenth + np.where((group == number) & (errors.leverage < 1 - 1e-9), part, 0.0)
            if removed.any():
                q = self._solve(Batch.of_sizes(self.values, errors.share - removed, sizes))
                bias += (1 - errors.by_pair(removed)) * (q - self.q) + errors.by_pair(
                    removed * self.rows.influence
                )
        return bias

    def _wilson(self, z: float) -> Floats:
        """How far Q moves, over z, when a pair's rate of success goes to either of Wilson's limits."""
        errors, logged = self.errors, self.errors.rewards.cells.logged
        rows = errors.rewards.cells.effective_size.ravel()[logged]
        success = self.values > self.ends.mean(axis=0)[errors.units.rows.action]
        rate = np.clip(errors.by_pair(errors.share * success).ravel()[logged], 0, 1)
        reach = z * np.sqrt(rate * (1 - rate) * rows + z**2 / 4)
        limits = np.clip((rate * rows + z**2 / 2 + np.array([-reach, reach])) / (rows + z**2), 0, 1)
        outcomes = self.ends.T[logged % self.ends.shape[1]]
        moved = [self._solve(Batch.dense(outcomes, np.column_stack([1 - limit, limit]))) for limit in limits]
        return np.abs(np.array(moved) - self.q) / z

    def _unseen(self, z: float) -> Floats:
        """The same for other rewards: z² / (m + z²) of a pair may be jumps that its rows missed."""
        errors, mass = self.errors, self.errors.units.mass
        floor = typical_jumps(mass, self.rows.residual)[:, None, None] * z / (errors.size + z**2)
        # A thin pair is taken to be at least as noisy as the whole log.
        overall = mass @ (self.values - mass @ self.values) ** 2
        floor = np.maximum(
            floor, (errors.size < THIN_ROWS - 1e-9) * np.sqrt(overall / np.maximum(errors.size, 1))
        )
        return floor * (errors.mass > 0)

    def shortfall(self, z: float) -> Floats:
        """(below or above, context, action): the variance that a pair's few rows may hide."""
        if z not in self._shortfalls:
            floor = self._wilson(z) if has_two_outcomes(self.errors.units) else self._unseen(z)
            self._shortfalls[z] = np.maximum(floor**2 - self.variance, 0.0)
        return self._shortfalls[z]
