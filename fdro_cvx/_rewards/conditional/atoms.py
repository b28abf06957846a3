"""Quantisation: the reduction of a distribution to a few atoms."""

import numpy as np
from scipy.special import ndtri

from ..._core.arrays import Array, Floats, Integers

# No estimated distribution has more outcomes than this.
ATOMS = 32

_POINT_MASS_SHARE = 0.05
_POINT_MASS_ROWS = 10
_MOST_POINT_MASSES = 3


def point_masses(mass: Array) -> Integers:
    """The places of the values so common that they must stay atoms, as zero is in revenue.

    ``mass`` has the number of rows of each distinct value.
    """
    heaviest = np.argsort(-mass, kind="stable")[:_MOST_POINT_MASSES]
    return heaviest[mass[heaviest] >= max(_POINT_MASS_SHARE * mass.sum(), _POINT_MASS_ROWS)]


def quantise(values: Floats, mass: Floats, most: int = ATOMS, tails: bool = True) -> tuple[Floats, Integers]:
    """At most ``most`` increasing atoms, each the mean of the values it stands for, and each value's atom.

    With ``tails`` the bins are even in normal scores, so that the extremes, which a worst case
    seeks out, stay nearly as they are. Without, the bins have equal mass. A point mass has a bin to itself.
    """
    distinct, index = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return distinct, index
    weight = np.bincount(index, mass)
    common = point_masses(weight)
    rest = weight.copy()
    rest[common] = 0.0
    rank = (np.cumsum(rest) - rest / 2) / rest.sum()
    if tails:
        largest_score = -ndtri(1 / len(distinct))
        rank = 0.5 + ndtri(np.clip(rank, 0, 1)) / (2.2 * largest_score)
    # A point mass takes one bin, and may cut another in two.
    bins = most - 2 * len(common)
    starts_bin = np.r_[True, np.diff(np.clip(np.floor(rank * bins), 0, bins - 1)) > 0, True]
    starts_bin[common] = True
    starts_bin[common + 1] = True
    first = np.flatnonzero(starts_bin)
    atom = np.cumsum(starts_bin[:-1]) - 1
    means = np.bincount(atom, weight * distinct) / np.bincount(atom, weight)
    # Clipping to the bin keeps a point mass exact, whatever the rounding in its mean.
    return np.clip(means, distinct[first[:-1]], distinct[first[1:] - 1]), atom[index]
