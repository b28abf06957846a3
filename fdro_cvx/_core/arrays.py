"""Array types, the flat layout in which every solver takes its distributions, and the pooling of its atoms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]

_WIDENED_AT_ONCE = 1 << 16


def slices(last: int, size: int, first: int = 0) -> list[slice]:
    """Slices of at most ``size`` that cover the positions from ``first`` up to ``last``."""
    return [slice(start, min(start + size, last)) for start in range(first, last, size)]


def totals(index: Integers, weights: Floats | None = None, size: int = 0) -> Floats:
    """The sum of the weights that have each index, for at least ``size`` indices. Weights default to 1."""
    if index.dtype == np.intp or len(index) <= _WIDENED_AT_ONCE:
        return np.bincount(index, weights, size).astype(float, copy=False)
    # NumPy would copy narrow indices into 64 bits all at once, which may be larger than the log.
    total = np.zeros(max(size, int(index.max()) + 1))
    step = max(_WIDENED_AT_ONCE, len(total))
    for block in slices(len(index), step):
        total += np.bincount(index[block], None if weights is None else weights[block], len(total))
    return total


@dataclass(frozen=True, eq=False)
class Batch:
    """Distributions of any sizes, laid end to end. Each is a *cell*, and its entries are *atoms*.

    Cell ``i`` owns ``values[offsets[i]:offsets[i + 1]]``, which are finite. No cell is empty, and
    each has some mass. ``mass`` need not sum to one. It is as long as ``values``, or else is one
    row that all cells share, of which a cell of ``m`` atoms takes the first ``m`` entries. A uniform
    row may be one number, broadcast.
    """

    values: Floats
    mass: Floats
    offsets: NDArray[np.int64]

    @classmethod
    def dense(cls, values: Floats, mass: Floats) -> Self:
        """The rows of a matrix, with a matrix or one shared row of masses."""
        offsets = np.arange(0, values.size + 1, values.shape[-1], dtype=np.int64)
        return cls(values.ravel(), mass.reshape(-1), offsets)

    @classmethod
    def of_sizes(cls, values: Floats, mass: Floats, sizes: Integers) -> Self:
        """Cells of the given numbers of atoms."""
        return cls(values, mass, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> Integers:
        """The number of atoms in each cell."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def cell(self) -> Integers:
        """The cell of each atom."""
        return self.repeat(np.arange(len(self)))

    @cached_property
    def position(self) -> Integers:
        """The place of each atom in its cell."""
        return np.arange(len(self.values)) - self.repeat(self.offsets[:-1])

    @property
    def atom_mass(self) -> Floats:
        """The mass of each atom, which stays positive where its probability is too small for a float."""
        return self.mass if len(self.mass) == len(self.values) else self.mass[self.position]

    @cached_property
    def nominal(self) -> Floats:
        """The probability of each atom."""
        mass = self.mass
        # No cell is longer than a shared row, so this many atoms means that each is as long.
        if len(self.values) == len(self) * len(mass):
            shares = mass / mass.sum()
            return shares if len(self) == 1 else np.tile(shares, len(self))
        mass = self.atom_mass
        totals = self.repeat(self.sum(mass).astype(float, copy=False))
        return np.divide(mass, totals, out=totals)

    def span(self, cell: int) -> slice:
        """The atoms of one cell."""
        return slice(self.offsets[cell], self.offsets[cell + 1])

    def repeat(self, per_cell: Array) -> Array:
        """Repeat each cell's entry for its atoms."""
        return np.repeat(per_cell, self.sizes, axis=0)

    def sum(self, per_atom: Array) -> Array:
        """The sum within each cell."""
        return np.add.reduceat(per_atom, self.offsets[:-1])

    def min(self, per_atom: Array) -> Array:
        """The smallest entry of each cell."""
        return np.minimum.reduceat(per_atom, self.offsets[:-1])

    def max(self, per_atom: Array) -> Array:
        """The largest entry of each cell."""
        return np.maximum.reduceat(per_atom, self.offsets[:-1])

    def mean(self, per_atom: Array) -> Floats:
        """The nominal mean within each cell."""
        return self.sum(self.nominal * per_atom)

    def normalised(self, per_atom: Floats) -> Floats:
        """Masses scaled to sum to one in each cell."""
        return per_atom / self.repeat(self.sum(per_atom))

    def ascending(self, per_atom: Floats) -> Integers:
        """The indices of the atoms, sorted within each cell."""
        if (self.sizes == self.sizes[0]).all():
            order = np.argsort(per_atom.reshape(len(self), -1), axis=1, kind="stable")
            return (order + self.offsets[:-1, None]).ravel()
        return np.lexsort((per_atom, self.cell))

    def running_sum(self, per_atom: Floats) -> Floats:
        """The cumulative sum within each cell."""
        # Each cell's total is taken off again at its end, so that no sum grows with the number of cells.
        totals = self.sum(per_atom)
        steps = per_atom.copy()
        steps[self.offsets[1:-1]] -= totals[:-1]
        running = np.cumsum(steps)
        return running - self.repeat(running[self.offsets[1:] - 1] - totals)

    def atoms_of(self, cells: Integers) -> Integers:
        """The indices of these cells' atoms, in order."""
        sizes = self.sizes[cells]
        return np.arange(sizes.sum()) + np.repeat(self.offsets[cells] - (np.cumsum(sizes) - sizes), sizes)

    def take(self, cells: Integers) -> Self:
        """A batch of the given cells."""
        atoms = self.atoms_of(cells)
        return self.of_sizes(self.values[atoms], self.atom_mass[atoms], self.sizes[cells])

    def with_values(self, values: Floats) -> Self:
        """The same nominal distributions over other values."""
        return replace(self, values=values)


class Grouping:
    """The groups that equal ``keys`` form within each cell. ``pooled`` has one atom for each group."""

    def __init__(self, batch: Batch, keys: Array) -> None:
        order = np.lexsort((keys, batch.cell))
        starts = np.concatenate([[True], keys[order][1:] != keys[order][:-1]])
        starts[batch.offsets[:-1]] = True
        self.group = np.empty(len(keys), dtype=np.int64)
        self.group[order] = np.cumsum(starts) - 1
        self._first = order[starts]
        mass = totals(self.group, batch.nominal)
        self.share = batch.nominal / np.where(mass > 0, mass, 1.0)[self.group]
        self.pooled = Batch.of_sizes(self.mean(batch.values), mass, batch.sum(starts.astype(np.int64)))

    def mean(self, per_atom: Floats) -> Floats:
        """The nominal mean within each group, which is exact where its entries are all equal."""
        first = per_atom[self._first]
        return first + totals(self.group, self.share * (per_atom - first[self.group]))

    def expand(self, probability: Floats) -> Floats:
        """Share each group's probability among its atoms."""
        return probability[self.group] * self.share
