"""The pieces of a log whose rows stay in their partitions."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._base.arrays import Array, Floats
from .._intervals.piece import Piece
from .._logs.log import BanditLog
from .parts import Part


def _on_piece(function: Callable[[Piece], Sequence[Any]], pair_mass: Floats, part: Part) -> Sequence[Any]:
    if not len(part.reward):
        return []
    return function(
        Piece(part.rows(pair_mass.shape[1]), np.zeros(len(part.reward), dtype=np.int64), pair_mass)
    )


def _added(results: list[Sequence[Any]]) -> Sequence[Any]:
    return [sum(each) for each in zip(*filter(None, results), strict=True)]


def _clusters(piece: Piece) -> list[int]:
    assert piece.rows.cluster is not None
    return [int(piece.rows.cluster.max()) + 1]


def _merged(function: Callable[[Piece], Floats], piece: Piece) -> list[Floats]:
    return [function(piece.merged())]


class PartitionedPieces:
    """`Pieces` in one fold. Rows move between the workers only to bring clusters or pairs together."""

    folds = 1

    def __init__(self, log: BanditLog) -> None:
        assert log._spread is not None
        self.log, self._spread = log, log._spread

    @cached_property
    def size(self) -> int:
        """The number of independent units."""
        if self._spread.blank.cluster is None:
            return int(self.log._cells.size.sum())
        return int(self.total(_clusters)[0])

    def total(self, function: Callable[[Piece], Sequence[Any]]) -> Sequence[Any]:
        """See `Pieces`."""
        return self._spread.by_cluster.reduce(partial(_on_piece, function, self.log._cells.mass), _added)

    def total_by_pair(self, function: Callable[[Piece], Floats], chosen: Array) -> Floats:
        """See `Pieces`."""
        one = partial(_on_piece, partial(_merged, function), self.log._cells.mass)
        return self._spread.by_pair(chosen.ravel())[0].reduce(one, _added)[0]
