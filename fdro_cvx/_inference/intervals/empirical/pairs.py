"""The variance and bias of each pair's worst case, under the empirical reward model.

Rows are read only through sums over pieces, so every store of rows gives the same figures.
"""

from functools import cached_property, partial

import numpy as np

from ...._core.arrays import Batch, Floats
from ...._data.rows import kish_size
from ...._rewards.model import Rewards
from ...._rewards.trust import THIN_ROWS
from ...._worst_case.problem import SetAtRadius
from ..sides import has_two_outcomes, reward_ends
from ..sums import Piece, RowSums
from ..widths import jump_sums, typical_jumps
from .bias import pair_bias
from .scores import Scorer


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
        self._shortfalls: dict[float, Floats] = {}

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

    def shortfall(self, z: float) -> Floats:
        """The variance that a pair's few rows may hide at the quantile z, as (below or above, context, action)."""
        if z not in self._shortfalls:
            floor = self._wilson(z) if has_two_outcomes(self.log) else self._unseen(z)
            self._shortfalls[z] = np.maximum(floor**2 - self.variance, 0.0)
        return self._shortfalls[z]
