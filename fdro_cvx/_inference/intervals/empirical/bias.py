"""The bias of each pair's empirical worst case: by the jackknife, or for a large pair by that one's limit."""

from functools import partial

import numpy as np
import pandas as pd

from ...._core.arrays import Batch, Floats, Integers
from ...._data.log import LogData
from ..sums import Piece, RowSums
from .scores import Scorer

_GROUPS = 10
# Past this many rows, a pair's rows are not brought together for a KL ball, whose bias then has a formula.
LARGE_PAIR = 100_000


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
