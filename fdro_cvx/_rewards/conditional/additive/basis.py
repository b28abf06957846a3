"""The basis functions of each column.

A value is first given a *position* on its column's axis: the number of its category, or its place among
the knots. Each function is a table over the whole positions, and is linear in between. Position −1, the
table's last row, serves a missing number or an unknown category.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...._core.arrays import Floats, Integers
from ...._data.tails import Tails

# A column with more categories than this gets a random effect in place of indicators.
MOST_INDICATORS = 32
_KNOTS = 128
_COSINES = 14
_COMMON_OUTLIERS = 0.005


class Kind(Enum):
    """The groups into which a column's functions fall, from the plainest to the roughest."""

    INDICATORS = auto()
    LINEAR = auto()
    LOW_FREQUENCY = auto()
    HIGH_FREQUENCY = auto()


class Between(NamedTuple):
    """Positions on one axis, as the whole position ``below`` each and the ``fraction`` beyond it, if any has one."""

    below: Integers
    fraction: Floats | None

    @classmethod
    def of(cls, positions: Floats) -> Self:
        """Split positions, of which only −1 is negative."""
        below = positions.astype(np.intp)
        fraction = positions - below
        return cls(below, fraction if fraction.any() else None)


@dataclass(frozen=True, eq=False)
class Component:
    """Centred functions of one column that enter the model together, as a table (position, function)."""

    column: int
    kind: Kind
    table: Floats

    @property
    def width(self) -> int:
        """The number of functions."""
        return self.table.shape[1]

    @property
    def first_order(self) -> bool:
        """Whether a plain linear model would have these functions."""
        return self.kind in (Kind.INDICATORS, Kind.LINEAR)

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """Each function's value at each whole position, and its slope from there, as (function, position)."""
        values = np.ascontiguousarray(self.table.T)
        return values, np.diff(values, append=0)

    def at(self, positions: Between) -> Floats:
        """The functions' values (function, row) at some positions on their column's axis."""
        heights, slopes = self._lines
        values = heights.take(positions.below, axis=1)
        if positions.fraction is not None:
            values += positions.fraction * slopes.take(positions.below, axis=1)
        return values


@dataclass(frozen=True, eq=False)
class CategoricalAxis:
    """A column of categories, whose sorted codes are the ``points``."""

    points: Floats
    categorical = True

    @classmethod
    def fit(cls, column: Floats, weight: Floats) -> Self:
        """The axis of the codes that occur."""
        return cls(np.sort(pd.unique(column)))

    @property
    def high_cardinality(self) -> bool:
        """Whether there are too many categories for indicators."""
        return len(self.points) > MOST_INDICATORS

    def position(self, column: Floats) -> Floats:
        """The number of each value's category, or −1 if it is unknown."""
        return pd.Index(self.points).get_indexer(column).astype(float)

    def tables(self, share: Floats) -> dict[Kind, Floats]:
        """Indicators, centred under each position's ``share`` of the data. Two categories need only one."""
        size = len(self.points)
        if self.high_cardinality or size < 2:
            return {}
        indicators = np.eye(size + 1, size) - share[:size]
        indicators[-1] = 0.0
        return {Kind.INDICATORS: 2 * indicators[:, :1] if size == 2 else indicators}


@dataclass(frozen=True, eq=False)
class NumericAxis:
    """A column of numbers, whose increasing knots are the ``points``. Its line is straight in ``tails(number)``."""

    points: Floats
    tails: Tails
    categorical = False
    high_cardinality = False

    @classmethod
    def fit(cls, column: Floats, weight: Floats) -> Self:
        """Put a knot at each distinct number or, if those are many, at their weighted quantiles."""
        known = np.isfinite(column)
        if (weight == 1).all():
            # Counting needs only a sort of the values, which is several times faster than a sort of their places.
            points, mass = np.unique(column[known], return_counts=True)
        else:
            points, index = np.unique(column[known], return_inverse=True)
            mass = np.bincount(index, weight[known])
        tails = Tails.fit(points, mass)
        if len(points) > _KNOTS:
            below = np.cumsum(mass)
            inner = np.searchsorted(below, np.linspace(0, below[-1], _KNOTS)[1:-1])
            points = points[np.unique(np.r_[0, inner, len(points) - 1])]
        return cls(points, tails)

    def position(self, column: Floats) -> Floats:
        """Each number's place among the knots, or −1 if it is missing. Beyond the ends it is the nearer end."""
        if not len(self.points):
            return np.full(len(column), -1.0)
        return np.where(np.isnan(column), -1.0, np.interp(column, self.points, np.arange(len(self.points))))

    def tables(self, share: Floats) -> dict[Kind, Floats]:
        """Indicators of gaps and of outliers, a line and cosines, centred under each position's ``share``."""
        size = len(self.points)
        tables = {}
        # Outliers that are common are codes such as −999, whose rows need not resemble the nearest numbers'.
        outlying = np.append((self.points < self.tails.lower) | (self.points > self.tails.upper), False)
        marks = [np.arange(size + 1) == size] if size and share[-1] > 0 else []
        marks += [outlying] if share @ outlying >= _COMMON_OUTLIERS else []
        if marks:
            tables[Kind.INDICATORS] = np.column_stack([2 * (mark - share @ mark) for mark in marks])
        if size > 1:
            smooth = _orthonormal(self.tails(self.points), share[:size] / share[:size].sum())
            smooth = np.pad(smooth, ((0, 1), (0, 0)))
            # A component has one prior variance, so scaling down a higher frequency shrinks it more.
            smooth[:, 1:] *= 2 / np.arange(2, smooth.shape[1] + 1)
            tables[Kind.LINEAR] = smooth[:, :1]
            tables[Kind.LOW_FREQUENCY] = smooth[:, 1:5]
            tables[Kind.HIGH_FREQUENCY] = smooth[:, 5:]
        return {kind: np.ascontiguousarray(table) for kind, table in tables.items() if table.size}


def _orthonormal(points: Floats, share: Floats) -> Floats:
    """The number itself and cosines of its rank, made orthonormal under ``share`` by Gram–Schmidt."""
    share = (share + 0.01 / len(share)) / 1.01
    rank = np.cumsum(share) - share / 2
    # The first cosine is nearly the number itself, so what is left of it is rough and comes later.
    frequencies = [2, 3, 1, *range(4, _COSINES + 1)]
    found = np.ones((len(points), 1))
    for function in [(points - points[0]) / np.ptp(points), *np.cos(np.pi * np.outer(frequencies, rank))]:
        rest = function - found @ (found.T @ (share * function))
        if (norm := np.sqrt(share @ rest**2)) > 1e-4:
            found = np.column_stack([found, rest / norm])
    return found[:, 1:]


@dataclass(frozen=True, eq=False)
class Basis:
    """One axis for each column of the contexts."""

    axes: list[CategoricalAxis | NumericAxis]

    @classmethod
    def fit(cls, matrix: Floats, categorical: Collection[int], weight: Floats) -> Self:
        """The axes of a matrix (row, column), in which the columns numbered in ``categorical`` hold codes."""
        return cls(
            [
                CategoricalAxis.fit(column, weight)
                if place in categorical
                else NumericAxis.fit(column, weight)
                for place, column in enumerate(matrix.T)
            ]
        )

    def positions(self, matrix: Floats) -> Floats:
        """The positions (column, row) of the values in a matrix (row, column)."""
        positions = np.empty(matrix.T.shape)
        for place, axis in enumerate(self.axes):
            positions[place] = axis.position(matrix[:, place])
        return positions

    def components(self, positions: Floats, weight: Floats) -> list[Component]:
        """The functions of every column, centred over rows with these positions and weights."""
        components = []
        for place, axis in enumerate(self.axes):
            size = len(axis.points) + 1
            nearest = np.rint(positions[place]).astype(np.intp) % size
            share = np.bincount(nearest, weight, size) / weight.sum()
            components += [Component(place, kind, table) for kind, table in axis.tables(share).items()]
        return components
