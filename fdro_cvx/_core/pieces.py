"""Data that may lie in several pieces, and the one way to compute with it.

A computation is a function of one piece, and a ``merge`` of the pieces' results. Data in memory is
one piece, so the same code serves it and data that is too large for one process.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


class Pieces(Protocol[T_co]):
    """One or more pieces, in order. A function may run in another process, so it must change nothing."""

    def map(self, function: Callable[[T_co], U], *, keep: bool = False) -> "Pieces[U]":
        """A function of each piece. With ``keep`` it is computed once, however many reductions follow."""

    def reduce(self, function: Callable[[T_co], U], merge: Callable[[list[U]], U]) -> U:
        """A function of each piece, merged into one result.

        ``merge`` gets the results of neighbouring pieces, or earlier merges of them, in order.
        """


@dataclass(frozen=True, eq=False)
class OnePiece(Pieces[T_co]):
    """All of the data, in memory."""

    piece: T_co

    def map(self, function: Callable[[T_co], U], *, keep: bool = False) -> Pieces[U]:
        """The function of the piece, which is computed at once."""
        return OnePiece(function(self.piece))

    def reduce(self, function: Callable[[T_co], U], merge: Callable[[list[U]], U]) -> U:
        """The function of the piece. There is nothing to merge it with."""
        return function(self.piece)


def added(results: Sequence[Sequence[Any]]) -> Any:
    """The merge for a function that returns a list of sums: add the lists entry by entry."""
    return [sum(entries) for entries in zip(*results, strict=True)]


def summed(results: list[Any]) -> Any:
    """The merge for a function that returns one sum."""
    return sum(results)


def joined(lists: list[list[U]]) -> list[U]:
    """The merge that puts the pieces' lists end to end."""
    return [item for each in lists for item in each]
