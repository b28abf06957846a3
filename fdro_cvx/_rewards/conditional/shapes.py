"""From a predicted mean and spread to a whole distribution.

The rows are split into *strata* within which the distribution has one shape. Continuous rewards
move and stretch that shape. Rewards with atoms of their own keep the atoms and tilt their chances.
Either way the distribution has exactly the predicted mean.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.tree import DecisionTreeRegressor

from ..._base.arrays import Array, Floats, Integers
from .atoms import ATOMS, quantise
from .sample import Sample

_MOST_SEARCHED = 50_000
_LEAST_STRATUM = 100
# A split must pass this chi-square on four degrees of freedom, which allows for the search over splits.
_SPLIT_CHI_SQUARE = 32.0
_TILTS = np.sinh(np.linspace(-5, 5, 201))


@dataclass(frozen=True, eq=False)
class Strata:
    """The leaves of one tree, which splits only where the distribution clearly differs."""

    tree: Any
    leaves: Integers

    @classmethod
    def fit(cls, features: Floats, values: Array, mass: Floats) -> Self:
        """Split on the first four Legendre polynomials of the values' ranks, as in Neyman's smooth test."""
        if len(values) > _MOST_SEARCHED:
            some = np.random.default_rng(0).choice(len(values), _MOST_SEARCHED, replace=False)
            features, values, mass = features[some], values[some], mass[some]
        index = np.unique(values, return_inverse=True)[1]
        share = np.bincount(index, mass) / mass.sum()
        scores = np.polynomial.legendre.legvander(2 * np.cumsum(share) - share - 1, 4)
        # Ties make the polynomials correlated, so they are made orthonormal again.
        root = np.sqrt(share)[:, None]
        scores = (np.linalg.qr(scores * root)[0] / root)[:, min(1, len(share) - 1) :]
        tree = DecisionTreeRegressor(
            max_leaf_nodes=64,
            min_weight_fraction_leaf=min(0.5, _LEAST_STRATUM / mass.sum()),
            min_impurity_decrease=_SPLIT_CHI_SQUARE / (scores.shape[1] * mass.sum()),
            random_state=0,
        ).fit(features, scores[index], mass)
        return cls(tree, np.unique(tree.apply(features)))

    def __len__(self) -> int:
        return len(self.leaves)

    def of(self, features: Floats) -> Integers:
        """The stratum of each row."""
        return np.searchsorted(self.leaves, self.tree.apply(features))


@dataclass(frozen=True, eq=False)
class Stretched:
    """reward = mean + spread × residual, with residuals and their chances by (stratum, atom)."""

    strata: Strata
    residuals: Floats
    probability: Floats

    @classmethod
    def fit(cls, sample: Sample, features: Floats, standardised: Floats) -> Self:
        strata = Strata.fit(features, standardised, sample.mass)
        stratum = strata.of(features)
        residuals, probability = np.zeros((2, len(strata), ATOMS))
        for each in range(len(strata)):
            mass = sample.mass[stratum == each]
            atoms, atom = quantise(standardised[stratum == each], mass)
            chance = np.bincount(atom, mass) / mass.sum()
            probability[each, : len(atoms)] = chance
            residuals[each] = np.pad(atoms - chance @ atoms, (0, ATOMS - len(atoms)), "edge")
        return cls(strata, residuals, probability)

    def at(self, features: Floats, mean: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Outcomes in [0, 1] and their probabilities, both (row, atom)."""
        stratum = self.strata.of(features)
        outcomes, probability = self.residuals[stratum], self.probability[stratum]
        outcomes *= spread[:, None]
        outcomes += mean[:, None]
        if len(over := np.flatnonzero((outcomes[:, 0] < 0) | (outcomes[:, -1] > 1))):
            outcomes[over] = _confined(outcomes[over], probability[over], mean[over, None])
        return outcomes, probability


def _confined(outcomes: Floats, probability: Floats, mean: Floats) -> Floats:
    """Clip to [0, 1], then draw in the side that has become heavier, so that the mean stays."""
    deviation = np.clip(outcomes, 0, 1) - mean
    above, below = np.maximum(deviation, 0), np.minimum(deviation, 0)
    up, down = (np.abs(np.einsum("ij,ij->i", side, probability))[:, None] + 1e-300 for side in (above, below))
    return mean + above * (np.minimum(up, down) / up) + below * (np.minimum(up, down) / down)


@dataclass(frozen=True, eq=False)
class Tilted:
    """Fixed atoms, with each stratum's chances tabulated (stratum, tilt, atom) from one end to the other.

    The tilt is exponential in an atom's rank. In its value, a rise would all go to the largest outlier.
    """

    strata: Strata
    outcomes: Floats
    probability: Floats

    @classmethod
    def fit(cls, sample: Sample, features: Floats, outcomes: Floats, atom: Integers) -> Self:
        strata, atoms = Strata.fit(features, atom, sample.mass), len(outcomes)
        mass = np.bincount(strata.of(features) * atoms + atom, sample.mass, len(strata) * atoms)
        mass = mass.reshape(len(strata), atoms)
        # A tenth of a row from the whole log lets a stratum reach every mean.
        mass += 0.1 * mass.sum(axis=0) / mass.sum()
        share = mass / mass.sum(axis=1, keepdims=True)
        rank = np.cumsum(share, axis=1) - share / 2
        tilted = softmax(np.log(share)[:, None] + _TILTS[:, None] * rank[:, None], axis=2)
        ends = np.broadcast_to(np.eye(atoms), (len(strata), atoms, atoms))
        return cls(strata, outcomes, np.concatenate([ends[:, :1], tilted, ends[:, -1:]], axis=1))

    def at(self, features: Floats, mean: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """The outcomes (atom) and their probabilities (row, atom): a mix of the two nearest tilts."""
        stratum, place = self.strata.of(features), np.empty(len(mean))
        means = np.maximum.accumulate(self.probability @ self.outcomes, axis=1)
        for each in np.unique(stratum):
            place[stratum == each] = np.interp(mean[stratum == each], means[each], np.arange(means.shape[1]))
        below = np.minimum(place.astype(np.intp), means.shape[1] - 2)
        rest = (place - below)[:, None]
        probability = self.probability[stratum, below] * (1 - rest)
        probability += self.probability[stratum, below + 1] * rest
        return self.outcomes, probability
