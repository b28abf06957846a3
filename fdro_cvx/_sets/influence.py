"""The influence function of a worst case: how far its value moves when one more observation is seen.

Confidence intervals are made of it. It is the integrand of the set's dual at the optimal multipliers,
less its mean, so it is defined between the atoms too. For a KL ball it is α (1 − p*(r) / p0(r)).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.arrays import Array, Batch, Floats, Integers, slices
from .._core.solution import Solution

# An integrand takes many passes over its atoms, so it is given only as many as stay in the cache.
_ATOMS_AT_ONCE = 1 << 15


class Anchors(NamedTuple):
    """The numbers that fix the influence function of each cell.

    ``multiplier`` and ``radius`` are a ball's. Values are measured from the ``pivot``, and ``lowest`` is the least
    that has mass. ``center`` is the integrand's mean. A cell is ``saturated`` if all mass has moved to the lowest.
    A ratio bound has no multiplier or radius, and keeps its lower and its upper ratio in their places.
    """

    multiplier: Floats
    radius: Floats
    pivot: Floats
    lowest: Floats
    center: Floats
    saturated: Array


class Influence:
    """The form that the influence function has under one kind of set.

    This one is that of a plain mean. It stands in for a set that has none, whose loss it takes as known.
    """

    # Whether `anchors` reads the worst-case distribution.
    needs_distribution = False
    # Whether the integrand has the nominal mean 0 at a solution, so that no pass is needed to centre it.
    is_centred = False

    def of_cells(self, cells: Integers) -> "Influence":
        """The form whose `anchors` are for these cells of the whole problem."""
        return self

    def anchors(self, solution: Solution, radius: Any, lowest: Floats, batch: Batch | None) -> Anchors:
        """The anchors at a solution, with a ``center`` of 0. There is a ``batch`` if the distribution is needed."""
        zeros = np.zeros(len(lowest))
        return Anchors(zeros + np.inf, zeros, solution.nominal_value, lowest, zeros, zeros > 0)

    def integrand(self, values: Floats, at: Anchors) -> Floats:
        """The dual's integrand at some values, to which their cells' anchors broadcast. A constant may be left out."""
        return values - at.pivot

    def informative_share(self, radius: Any) -> Floats:
        """About what share of the observations a worst case rests on: 1 / E (p* / p0)²."""
        return np.ones(1)


class BallInfluence(Influence):
    """The influence under a ball. A subclass gives `binding_integrand`, and where its pivot lies."""

    # The pivot lies this many times multiplier × radius above the worst-case value.
    pivot_factor = 1.0

    def binding_integrand(self, values: Floats, at: Anchors) -> Floats:
        """The integrand where the multiplier is positive and finite."""
        raise NotImplementedError

    def anchors(self, solution: Solution, radius: Any, lowest: Floats, batch: Batch | None) -> Anchors:
        multiplier = solution.multiplier
        assert multiplier is not None
        binds = (multiplier > 0) & (multiplier < np.inf)
        radius = np.where(binds, radius, 0.0)
        pivot = solution.value + np.where(binds, multiplier, 0.0) * radius * self.pivot_factor
        return Anchors(multiplier, radius, pivot, lowest, np.zeros(len(lowest)), multiplier == 0)

    def integrand(self, values: Floats, at: Anchors) -> Floats:
        """A ball of radius 0 gives the mean, and a saturated one does not move."""
        binds = (at.multiplier > 0) & (at.multiplier < np.inf)
        if binds.all():
            return self.binding_integrand(values, at)
        curve = self.binding_integrand(values, at._replace(multiplier=np.where(binds, at.multiplier, 1.0)))
        return np.where(binds, curve, np.where(at.multiplier > 0, values - at.pivot, 0.0))


@dataclass(frozen=True, eq=False)
class InfluenceFunction:
    """The influence function of every cell of a solved batch."""

    form: Influence
    anchors: Anchors

    @classmethod
    def at(cls, form: Influence, batch: Batch, solution: Solution, radius: Any) -> Self:
        """The function at a batch's solution, centred so that its nominal mean is 0."""
        lowest = batch.min(
            batch.values if batch.mass.all() else np.where(batch.atom_mass > 0, batch.values, np.inf)
        )
        raw = cls(form, form.anchors(solution, radius, lowest, batch))
        if form.is_centred:
            return raw
        return replace(raw, anchors=raw.anchors._replace(center=raw.means(batch)))

    @classmethod
    def joined(cls, functions: list[Self]) -> Self:
        """The functions of consecutive batches, as one."""
        arrays = zip(*(function.anchors for function in functions), strict=True)
        return cls(functions[0].form, Anchors(*map(np.concatenate, arrays)))

    def __call__(self, cells: Integers, values: Floats) -> Floats:
        """The influence of one value on each of the ``cells``."""
        at = Anchors(*(anchor[cells] for anchor in self.anchors))
        return self.form.integrand(values, at) - at.center

    def means(self, batch: Batch, first: int = 0) -> Floats:
        """The mean influence of each of a batch's distributions, on the cells from ``first`` on."""
        size = int(batch.sizes[0])
        if (batch.sizes != size).any():
            return batch.mean(self(first + batch.cell, batch.values))
        values = batch.values.reshape(-1, size)
        mass = batch.mass.reshape(-1, size) if len(batch.mass) == values.size else batch.mass[:size]
        mass = np.broadcast_to(mass, values.shape)
        anchors = Anchors(*(anchor[first : first + len(batch), None] for anchor in self.anchors))
        means = np.empty(len(batch))
        for cells in slices(len(batch), max(_ATOMS_AT_ONCE // size, 1)):
            terms = self.form.integrand(values[cells], Anchors(*(anchor[cells] for anchor in anchors)))
            means[cells] = np.einsum("ca,ca->c", terms, mass[cells]) / np.einsum("ca->c", mass[cells])
        return means - anchors.center[:, 0]
