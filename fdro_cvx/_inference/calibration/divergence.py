"""The KL divergence of one sample from another, without the plug-in's upward bias."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import digamma

from ..._core.arrays import Array, Floats, Integers, totals
from ..._data.rows import Rows, kish_size


class Estimate(Protocol):
    """An estimate of a KL radius."""

    @property
    def value(self) -> float:
        """The estimate itself."""

    def upper(self, z: float) -> float:
        """The estimate, raised by ``z`` standard errors."""


class Largest:
    """The largest of several estimates, each of which can miss a part of a shift. It is NaN if one is."""

    def __init__(self, *estimates: Estimate) -> None:
        self.estimates = estimates
        self.value = float(np.max([estimate.value for estimate in estimates]))

    def upper(self, z: float) -> float:
        """The largest of the estimates, each raised by ``z`` of its own standard errors."""
        return float(np.max([estimate.upper(z) for estimate in self.estimates]))


@dataclass(frozen=True)
class Divergence:
    """An estimated KL divergence, which may be a little below zero, and its variance."""

    value: float
    variance: float

    def upper(self, z: float) -> float:
        """The estimate, raised by ``z`` standard errors."""
        return max(self.value, 0.0) + z * float(np.sqrt(self.variance))


def _small_sample_factor(rows: Rows) -> float:
    if rows.cluster is None:
        return 1.0
    clusters = int(np.count_nonzero(np.bincount(rows.cluster)))
    return clusters / max(clusters - 1, 1)


def variance(rows: Rows, influence: Floats) -> float:
    """The variance of Σ mass × influence, for an influence with mean zero."""
    return rows.moment(rows.mass * influence) * _small_sample_factor(rows)


def quantile_bins(values: Floats, mass: Floats, bins: Array | int, group: Integers | None = None) -> Integers:
    """Bins of about equal mass, within each group if given, which never part equal values. NaN comes last."""
    group = np.zeros(len(values), dtype=np.int64) if group is None else group
    order = np.lexsort((values, group))
    ordered = np.nan_to_num(values[order], nan=np.inf)
    groups = group[order]
    tie = np.cumsum(np.r_[False, (ordered[1:] != ordered[:-1]) | (groups[1:] != groups[:-1])])
    weight = np.bincount(tie, mass[order])
    total = np.bincount(group, mass)
    rank = ((np.cumsum(weight) - weight / 2)[tie] - (np.cumsum(total) - total)[groups]) / total[groups]
    number = np.broadcast_to(bins, len(values))[order]
    code = np.empty(len(values), dtype=np.int64)
    code[order] = np.where(np.isinf(ordered), number, np.clip(rank * number, 0, number - 1))
    return code


def side_of_majority(values: Floats, mass: Floats) -> Integers | None:
    """0, 1 or 2 for a value below, at or above the one that holds most of the mass. None if no value does.

    Where most rows are zero, as in revenue, bins of equal mass would put all the others together.
    """
    code, distinct = pd.factorize(values, use_na_sentinel=False)
    total = np.bincount(code, mass)
    if total.max() <= total.sum() / 2:
        return None
    commonest = total.argmax()
    return np.where(code == commonest, 1, np.where(values < distinct[commonest], 0, 2))


class _Side:
    """One sample's ``share`` of each outcome within each cell. An *atom* is one outcome in one cell.

    ``total`` and ``size`` are each cell's mass and effective size, and ``count`` is each atom's effective size.
    """

    def __init__(self, rows: Rows, cell: Integers, atom: Integers, cell_of: Integers, cells: int) -> None:
        self.rows = rows
        self.cell = cell
        self.atom = atom
        row_mass = rows.mass
        self.total = totals(cell, row_mass, cells)
        self.size = kish_size(self.total, rows.squares_by(row_mass, cell, cells))
        mass = totals(atom, row_mass, len(cell_of))
        self.count = kish_size(mass, rows.squares_by(row_mass, atom, len(cell_of)))
        self.whole = np.maximum(self.size, 1.0)[cell_of]
        self.share = mass / np.where(self.total > 0, self.total, 1.0)[cell_of]
        self.smoothed = (self.share * self.whole + 0.5) / (self.whole + np.bincount(cell_of)[cell_of] / 2)

    def log_share(self, extra: int) -> Floats:
        """An estimate of the logarithm of each atom's share, without the plug-in's bias.

        It is ψ(count + extra) − ψ(total + extra), with ψ the digamma function, in a form that holds
        for effective counts too.
        """
        held = self.count > 0
        count = np.where(held, self.count, 1.0)
        share = np.where(held, self.share, 1.0)
        known = np.log(share * self.whole / count) + digamma(count + extra)
        return np.where(held, known, digamma(1.0)) - digamma(self.whole + extra)

    def variances(self, score: Floats, weight: Floats, group: Integers, groups: int) -> Floats:
        """For each group of cells, the variance of Σ weight × (the cell's mean ``score``)."""
        rows = self.rows
        scores = score[self.atom]
        total = self.total[self.cell]
        centred = scores - np.bincount(self.cell, rows.mass * scores)[self.cell] / total
        influence = weight[self.cell] * centred / total
        if groups == 1:
            return np.array([variance(rows, influence)])
        return rows.squares_by(rows.mass * influence, group[self.cell], groups) * _small_sample_factor(rows)


class Divergences:
    """KL(target ‖ source) of the outcomes in each cell ≈ Σ (t/m) [ψ(t) − ψ(m) − ψ(s+1) + ψ(n+1)].

    ``cell`` and ``outcome`` are codes for the source's rows and then the target's. ``rows`` is the
    effective number on each cell's thinner side.
    """

    def __init__(self, source: Rows, target: Rows, cell: Integers, outcome: Integers, cells: int) -> None:
        outcomes = int(outcome.max()) + 1
        split = len(source)
        atoms, atom = np.unique(cell.astype(np.int64) * outcomes + outcome, return_inverse=True)
        cell_of = atoms // outcomes
        self.source = _Side(source, cell[:split], atom[:split], cell_of, cells)
        self.target = _Side(target, cell[split:], atom[split:], cell_of, cells)
        terms = self.target.share * (self.target.log_share(0) - self.source.log_share(1))
        self.value = np.bincount(cell_of, terms, cells)
        self.rows = np.minimum(self.source.size, self.target.size)

    def by_group(self, weight: Floats, group: Integers, groups: int) -> list[Divergence]:
        """For each group of cells, their weighted mean, or NaN if they have no weight."""
        total = totals(group, weight, groups)
        weight = weight / np.where(total > 0, total, 1.0)[group]
        ratio = self.target.smoothed / self.source.smoothed
        noise = self.target.variances(np.log(ratio), weight, group, groups)
        noise += self.source.variances(ratio, weight, group, groups)
        found = np.where(total > 0, [totals(group, weight * self.value, groups), noise], np.nan)
        return [Divergence(*each) for each in found.T.tolist()]

    def mean(self, weight: Floats) -> Divergence:
        """The weighted mean over all cells, or NaN if there is no weight."""
        return self.by_group(weight, np.zeros(len(weight), dtype=np.int64), 1)[0]


def divergence(source: Rows, target: Rows, outcome: Integers) -> Divergence:
    """The divergence of one distribution, with ``outcome`` for the source's rows and then the target's."""
    return Divergences(source, target, np.zeros(len(outcome), dtype=np.int64), outcome, 1).mean(np.ones(1))
