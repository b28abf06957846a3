"""Atoms pooled into groups, within each of which the nominal mix is kept."""

import numpy as np

from .arrays import Array, Batch, Floats, totals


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
