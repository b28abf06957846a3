"""Each context column as a position on a line of levels or knots, and as functions of that position."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...._base.arrays import Array, Floats, Integers
from ...._logs.columns import label
from ...._logs.contexts import Contexts
from ...._logs.encoding import as_numbers
from ..sample import Sample

# A label column with more levels than this gets no indicators, but one shrunken effect for each level.
MOST_INDICATORS = 32
_KNOTS = 128
_COSINES = 14


@dataclass(frozen=True, eq=False)
class Part:
    """Some centred functions of one column, tabulated (position, function) and linear in between.

    The last row serves a missing number or an unknown label.
    """

    column: int
    kind: str
    table: Floats

    @property
    def width(self) -> int:
        """The number of functions."""
        return self.table.shape[1]

    def at(self, positions: Floats) -> Floats:
        """The functions (row, function) at ``positions`` (column, row)."""
        below = np.floor(positions[self.column])
        index, rest = below.astype(np.intp), positions[self.column] - below
        values = self.table.take(index, axis=0)
        if rest.any():
            values += rest[:, None] * np.diff(self.table, axis=0).take(index, axis=0, mode="clip")
        return values


@dataclass(frozen=True, eq=False)
class Axis:
    """A column's knots if it is numeric, and else its labels. Position −1 is none of them."""

    name: str
    points: Array
    numeric: bool

    @classmethod
    def fit(cls, name: str, column: Array, numeric: bool, mass: Floats) -> Self:
        """Labels in alphabetical order, or knots at the quantiles of the numbers."""
        if not numeric:
            return cls(name, np.unique([label(level) for level in pd.unique(column)]), False)
        numbers = as_numbers(name, column)
        known = np.isfinite(numbers)
        points, index = np.unique(numbers[known], return_inverse=True)
        if len(points) > _KNOTS:
            below = np.cumsum(np.bincount(index, mass[known]))
            inner = np.searchsorted(below, np.linspace(0, below[-1], _KNOTS)[1:-1])
            points = points[np.unique(np.r_[0, inner, len(points) - 1])]
        return cls(name, points, True)

    @property
    def crowded(self) -> bool:
        """Whether there are too many labels for indicators."""
        return not self.numeric and len(self.points) > MOST_INDICATORS

    def position(self, column: Array) -> Floats:
        """Where each value lies. Numbers past the last knot lie on it."""
        if not self.numeric:
            codes, levels = pd.factorize(column, use_na_sentinel=False)
            return pd.Index(self.points).get_indexer([label(level) for level in levels])[codes].astype(float)
        if not len(self.points):
            return np.full(len(column), -1.0)
        numbers = as_numbers(self.name, column)
        return np.where(np.isnan(numbers), -1.0, np.interp(numbers, self.points, np.arange(len(self.points))))

    def tables(self, position: Floats, mass: Floats) -> dict[str, Floats]:
        """The column's functions by kind, from the plainest to the roughest."""
        size = len(self.points)
        share = np.bincount(np.rint(position).astype(np.intp) % (size + 1), mass, size + 1) / mass.sum()
        if not self.numeric:
            if self.crowded or size < 2:
                return {}
            indicators = np.eye(size + 1, size) - share[:size]
            indicators[-1] = 0.0
            return {"levels": 2 * indicators[:, :1]} if size == 2 else {"levels": indicators}
        tables = {}
        if size and share[-1] > 0:
            tables["levels"] = 2 * (np.eye(size + 1)[:, -1:] - share[-1])
        if size > 1:
            smooth = np.pad(_orthonormal(self.points, share[:size] / share[:size].sum()), ((0, 1), (0, 0)))
            # Within a part, a higher frequency gets a smaller prior.
            smooth[:, 1:] *= 2 / np.arange(2, smooth.shape[1] + 1)
            tables |= {"line": smooth[:, :1], "curve": smooth[:, 1:5], "ripple": smooth[:, 5:]}
        return {kind: np.ascontiguousarray(table) for kind, table in tables.items() if table.size}


def _orthonormal(points: Floats, share: Floats) -> Floats:
    """The number itself and cosines of its rank, made orthonormal in turn under ``share``."""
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
    """The axes of all the context columns, and their functions."""

    axes: list[Axis]
    parts: list[Part]

    @classmethod
    def fit(cls, contexts: Contexts, sample: Sample) -> Self:
        """The basis that suits the logged contexts."""
        mass = sample.context_mass(contexts.size)
        logged = np.flatnonzero(mass)
        axes, parts, mass = [], [], mass[logged]
        for place, (name, column) in enumerate(contexts.take(logged).columns.items()):
            axes.append(axis := Axis.fit(name, column, name in contexts.numeric, mass))
            parts += [Part(place, *item) for item in axis.tables(axis.position(column), mass).items()]
        return cls(axes, parts)

    def positions(self, contexts: Contexts, rows: Integers | slice = slice(None)) -> Floats:
        """The positions (column, context) of these contexts."""
        positions = np.empty((len(self.axes), contexts.size))
        for place, axis in enumerate(self.axes):
            positions[place] = axis.position(contexts.columns[axis.name])
        return positions[:, rows]
