"""The variance and bias of each pair's worst case, under the empirical reward model.

Start with `PairErrors`. The variance comes from each row's influence, and the bias from the jackknife or, for a
large pair, from its limit. Rows are read only through sums over pieces, so every store gives the same figures.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from ..._core.arrays import Batch, Floats, Integers
from ..._data.log import LogData
from ..._data.rows import kish_size
from ..._factored import robust_q
from ..._rewards.model import Rewards
from ..._rewards.warnings import THIN_ROWS
from ..._sets.influence import InfluenceFunction
from ..._sets.support import Supports
from ..._worst_case.problem import SetAtRadius
from .estimator import has_two_outcomes, jump_sums, reward_ends, typical_jumps
from .row_sums import Piece, RowSums

_GROUPS = 10
# Past this many rows, a pair's rows are not brought together for a KL ball, whose bias then has a formula.
LARGE_PAIR = 100_000


@dataclass(frozen=True, eq=False)
class Scorer:
    """One side of the reward layer at one step: each pair's worst case ``q``, ``mean`` and influence ``function``.

    On this side a row's value is ``sign`` times its reward, less its action's ``cost``.
    """

    step: SetAtRadius
    sign: float
    cost: Floats
    q: Floats
    mean: Floats
    function: InfluenceFunction

    @classmethod
    def of(cls, rewards: Rewards, log: LogData, step: SetAtRadius, direction: int) -> Self:
        """The worst case of the rewards, or with ``direction`` −1 that of their negatives, which is −Q⁺."""
        found = rewards.linearized(step, direction)
        q = np.where(log.cells.mass > 0, found.q, reward_ends(log, direction)[0])
        return cls(step, direction * log.sign, direction * log.cost, q, found.mean, found.influence)

    def values(self, piece: Piece) -> Floats:
        """Each row's reward on this side."""
        return self.sign * piece.rows.reward - self.cost[piece.rows.action]

    def influence(self, piece: Piece) -> Floats:
        """The influence φ of each row on its pair's worst case."""
        return self.function(piece.pair, self.values(piece))

    def solve(self, pairs: Integers, batch: Batch) -> Floats:
        """The table of worst cases, if some pairs had the distributions in a batch instead."""
        q = self.q.copy()
        q.flat[pairs] = robust_q(Supports(batch, numbers=pairs), self.step).value
        return q


def is_counted(log: LogData) -> bool:
    """Whether the count of each pair's few rewards is all that an interval needs."""
    return log.cells.outcomes is not None and {"weight", "cluster"}.isdisjoint(log.roles.single)


def _rank_in_pair(pair: Integers, key: Integers) -> Integers:
    """Each unit's place in its pair by a key. The pairs are sorted."""
    return np.argsort(np.lexsort((key, pair))) - np.searchsorted(pair, pair)


def _groups(piece: Piece) -> Integers:
    """Each row's group: its pair's units are shuffled and dealt in turn.

    The shuffle depends only on what the pair holds, and not on labels, on order, or on the other pairs.
    """
    rows = piece.rows
    starts = np.flatnonzero(np.diff(piece.unit, prepend=-1))
    pair = piece.pair[starts]
    scrambled = pd.util.hash_array
    rank: Integers = np.arange(len(pair)) - np.searchsorted(pair, pair)
    if rows.cluster is not None:
        # The bits are inverted because those of 0 hash to 0, which would add nothing to the sum.
        content = scrambled(~(rows.reward + 0.0).view(np.uint64))
        content = content if rows.weight is None else scrambled(content ^ rows.weight.view(np.uint64))
        rank = _rank_in_pair(pair, np.add.reduceat(content * piece.count.astype(np.uint64), starts))
    return _rank_in_pair(pair, scrambled((pair + 1) << 32 | rank))[piece.unit] % _GROUPS


def _jackknife(scorer: Scorer, piece: Piece) -> list[Floats]:
    """Each pair's bias by a jackknife that leaves out each of ten groups of its rows in turn.

    Leaving out √c of a row's c copies at once stands for leaving out each of them in turn. Where a
    group holds a tenth of many rows, a tenth of the other copies leaves too, or the mix would shift.
    """
    values = scorer.values(piece)
    influence = scorer.influence(piece)
    group = _groups(piece)
    part = piece.share / (np.sqrt(piece.count) if piece.rows.cluster is None else 1.0)
    (pairs, sizes) = np.unique(piece.pair, return_counts=True)
    bias = np.zeros(scorer.q.shape)
    tenth = (piece.share - part) * np.repeat(sizes > _GROUPS, sizes) / _GROUPS
    for number in range(group.max() + 1):
        removed = tenth + np.where((group == number) & (piece.leverage < 1 - 1e-9), part, 0.0)
        # A pair with fewer groups than this has nothing to leave out, and its rounding must not count.
        if (gone := piece.sum_by_pair(removed)).any():
            q = scorer.solve(pairs, Batch.of_sizes(values, piece.share - removed, sizes))
            bias += (gone > 0) * (1 - gone) * (q - scorer.q) + piece.sum_by_pair(removed * influence)
    return [bias]


def _curvature_sums(scorer: Scorer, alpha: Floats, piece: Piece) -> list[Floats]:
    influence = scorer.influence(piece)
    excess = scorer.values(piece) - scorer.q.ravel()[piece.pair]
    tilted = (1 - influence / alpha.ravel()[piece.pair]) * excess
    moved = piece.leverage_corrected(piece.share * (influence - tilted))
    return [piece.variance_by_pair(moved), piece.sum_by_pair(piece.share * tilted * excess)]


def _second_order(scorer: Scorer, sums: RowSums, variance: Floats) -> Floats:
    """The bias of a large pair's KL worst case, to second order: s² / 2α + α t² / 2σ*².

    Here s² is the ``variance`` of Q, α the multiplier, σ*² the rewards' variance under the worst case,
    and t² the variance of the mean of φ − ρ (r − Q), with ρ the ratio of the worst case to the nominal.
    The first term is the curvature of the logarithm in the dual, and the second is what fitting α gains.
    Next to saturation the second grows without bound and the expansion fails, so it is held to s.
    """
    alpha = scorer.function.anchors.multiplier.reshape(variance.shape)
    binding = (alpha > 0) & (alpha < np.inf)
    alpha = np.where(binding, alpha, 1.0)
    moved, tilted_variance = sums.total(partial(_curvature_sums, scorer, alpha))
    fitted = np.divide(
        alpha * moved, 2 * tilted_variance, out=np.zeros(moved.shape), where=tilted_variance > 0
    )
    return np.where(binding, variance / (2 * alpha) + np.minimum(fitted, np.sqrt(variance)), 0.0)


def pair_bias(scorer: Scorer, sums: RowSums, variance: Floats) -> Floats:
    """By how much each (context, action) pair's Q is too high on average, given its ``variance``."""
    size = sums.log.cells.size
    has_limit = scorer.step.uncertainty_set._is_tilt and not is_counted(sums.log)
    large = (size > LARGE_PAIR) & has_limit
    bias = (
        np.where(large, _second_order(scorer, sums, variance), 0.0) if large.any() else np.zeros(size.shape)
    )
    if (small := (size > 0) & ~large).any():
        bias += sums.total_by_pair(partial(_jackknife, scorer), small)[0]
    return bias


def _mass_sums(folds: int, piece: Piece) -> list[Floats]:
    return [
        piece.sum_by_fold(piece.mass, folds),
        piece.variance_by_pair(piece.share),
        piece.rows.squares_by(piece.mass, piece.rows.context, len(piece.pair_mass)),
    ]


class PairMasses:
    """How rows make up their pairs. Tables are (context, action), and masses are shares of the log.

    ``fold_mass`` has a table for each fold, ``size`` is a pair's effective number of independent
    units, and ``context_variance`` is that of each context's mass.
    """

    def __init__(self, sums: RowSums) -> None:
        self.fold_mass, squares, self.context_variance = sums.total(partial(_mass_sums, sums.folds))
        self.mass = self.fold_mass.sum(axis=0)
        self.size = kish_size(np.ones(squares.shape), squares)


def _side_sums(scorer: Scorer, folds: int, piece: Piece) -> list[Floats]:
    influence = scorer.influence(piece)
    residual = scorer.values(piece) - scorer.mean.ravel()[piece.pair]
    return [
        piece.sum_by_fold(piece.mass * influence, folds),
        piece.variance_by_pair(piece.leverage_corrected(piece.share * influence)),
        jump_sums(piece.mass, residual),
        piece.mass @ residual**2,
    ]


class PairErrors:
    """The sampling error of each pair's worst case ``q``, on one side of the reward layer at one radius.

    With φ the influence of each of a pair's m rows, ``variance`` is s² = Σ φ² / (m (m − 1)), and
    ``fold_influence`` is Σ mass φ over each fold's rows of the pair.
    """

    def __init__(
        self, rewards: Rewards, sums: RowSums, masses: PairMasses, step: SetAtRadius, direction: int
    ) -> None:
        self.sums = sums
        self.log = sums.log
        self.masses = masses
        self.scorer = Scorer.of(rewards, self.log, step, direction)
        self.q = self.scorer.q
        self.ends = reward_ends(self.log, direction)
        found = sums.total(partial(_side_sums, self.scorer, sums.folds))
        self.fold_influence, self.variance, self._jumps, self._within = found
        self._hidden_variances: dict[float, Floats] = {}

    @cached_property
    def bias(self) -> Floats:
        """By how much Q is too high on average."""
        return pair_bias(self.scorer, self.sums, self.variance)

    def _wilson(self, z: float) -> Floats:
        """How far Q moves, over z, when a pair's rate of success goes to either of Wilson's limits."""
        cells = self.log.cells
        rows = cells.effective_size.ravel()[cells.logged]
        batch = cells.rewards
        rate = np.clip(batch.mean(self.scorer.sign * (batch.values - self.log.store.ends.mean()) > 0), 0, 1)
        reach = z * np.sqrt(rate * (1 - rate) * rows + z**2 / 4)
        limits = np.clip((rate * rows + z**2 / 2 + np.array([-reach, reach])) / (rows + z**2), 0, 1)
        outcomes = self.ends.T[cells.logged % self.ends.shape[1]]
        moved = [
            self.scorer.solve(cells.logged, Batch.dense(outcomes, np.column_stack([1 - limit, limit])))
            for limit in limits
        ]
        return np.abs(np.array(moved) - self.q) / z

    def _unseen(self, z: float) -> Floats:
        """How far Q moves, over z, if z² / (m + z²) of a pair of m rows are rare large rewards that the rows missed."""
        masses = self.masses
        mean = self.scorer.mean
        floor = typical_jumps(self._jumps)[:, None, None] * z / (masses.size + z**2)
        # A thin pair is taken to be at least as noisy as the whole log.
        overall = self._within + np.sum(masses.mass * (mean - np.sum(masses.mass * mean)) ** 2)
        floor = np.maximum(
            floor, (masses.size < THIN_ROWS - 1e-9) * np.sqrt(overall / np.maximum(masses.size, 1))
        )
        return floor * (masses.mass > 0)

    def hidden_variance(self, z: float) -> Floats:
        """The variance that a pair's few rows may hide at the quantile z, as (below or above, context, action)."""
        if z not in self._hidden_variances:
            floor = self._wilson(z) if has_two_outcomes(self.log) else self._unseen(z)
            self._hidden_variances[z] = np.maximum(floor**2 - self.variance, 0.0)
        return self._hidden_variances[z]
