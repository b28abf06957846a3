"""The reduction of a distribution to a few atoms."""

import numpy as np
from scipy.special import ndtri

from ..._base.arrays import Array, Floats, Integers

ATOMS = 32

_SPIKE_SHARE = 0.05
_SPIKE_ROWS = 10
_MOST_SPIKES = 3


def spikes(mass: Array) -> Integers:
    """Which of the distinct values are so common that they must stay atoms, as zero is in revenue."""
    heaviest = np.argsort(-mass, kind="stable")[:_MOST_SPIKES]
    return heaviest[mass[heaviest] >= max(_SPIKE_SHARE * mass.sum(), _SPIKE_ROWS)]


def quantise(values: Floats, mass: Floats, most: int = ATOMS, tails: bool = True) -> tuple[Floats, Integers]:
    """At most ``most`` increasing atoms, each the mean of the values it stands for, and each value's atom.

    With ``tails`` the bins are even in normal scores, so that the extremes, which a worst case
    seeks out, stay nearly as they are. Without, the bins have equal mass.
    """
    distinct, index = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return distinct, index
    weight = np.bincount(index, mass)
    common = spikes(weight)
    rest = weight.copy()
    rest[common] = 0.0
    rank = (np.cumsum(rest) - rest / 2) / rest.sum()
    if tails:
        reach = -ndtri(1 / len(distinct))
        rank = 0.5 + ndtri(np.clip(rank, 0, 1)) / (2.2 * reach)
    bins = most - 2 * len(common)
    starts = np.r_[True, np.diff(np.clip(np.floor(rank * bins), 0, bins - 1)) > 0, True]
    starts[common] = starts[common + 1] = True
    first, atom = np.flatnonzero(starts), np.cumsum(starts[:-1]) - 1
    means = np.bincount(atom, weight * distinct) / np.bincount(atom, weight)
    # Clipping to the bin keeps a spike exact, whatever the rounding in its mean.
    return np.clip(means, distinct[first[:-1]], distinct[first[1:] - 1]), atom[index]
