"""From a predicted mean and scale to a whole distribution.

The rows are split into *strata* within which the distribution has one shape. For continuous rewards
that shape is a location–scale family. Rewards with few values, or with point masses, keep their atoms and
have their chances tilted. Either way the distribution has exactly the predicted mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.tree import DecisionTreeRegressor

from ..._core.arrays import Array, Floats, Integers, totals
from .atoms import ATOMS, quantise
from .sample import Sample

_MOST_SEARCHED = 50_000
_LEAST_STRATUM = 100
# A split must pass this chi-square on four degrees of freedom, which allows for the search over splits.
_SPLIT_CHI_SQUARE = 32.0
# An action with a number of rows in this range gets frequencies of its own if its mean absolute residual is off
# by so many standard errors, and by this share of itself.
_LEAST_OWN_ROWS = 5
_MOST_OWN_ROWS = 4 * _LEAST_STRATUM
_SPREAD_ERRORS = 2.5
_SPREAD_TOLERANCE = 0.15
_TILTS = np.sinh(np.linspace(-5, 5, 201))


@dataclass(frozen=True)
class RewardRange:
    """The least and the greatest logged reward. Means and scales are in units that put these at 0 and 1."""

    low: float
    high: float

    def to_unit(self, rewards: Floats) -> Floats:
        """Rewards on the scale from 0 to 1."""
        return (rewards - self.low) / (self.high - self.low)

    def rescale(self, values: Floats) -> None:
        """Turn values between 0 and 1 into rewards, in place. Rounding cannot take them outside the range."""
        values *= self.high - self.low
        values += self.low
        np.clip(values, self.low, self.high, out=values)


@dataclass(frozen=True, eq=False)
class Strata:
    """The leaves of one tree, which splits only where the distribution clearly differs."""

    tree: DecisionTreeRegressor
    leaves: Integers

    @classmethod
    def fit(cls, features: Floats, values: Array, mass: Floats) -> Self:
        """Split on the first four Legendre polynomials of the values' ranks, as in Neyman's smooth test."""
        if len(values) > _MOST_SEARCHED:
            some = np.random.default_rng(0).choice(len(values), _MOST_SEARCHED, replace=False)
            return cls.fit(features[some], values[some], mass[some])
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
class LocationScale:
    """reward = mean + scale × residual. The ``residuals`` and their ``probability`` are (stratum, atom)."""

    strata: Strata
    residuals: Floats
    probability: Floats
    reward_range: RewardRange
    atoms = ATOMS
    # Every pair has outcomes of its own.
    shared_outcomes = None

    @classmethod
    def fit(cls, features: Floats, standardised: Floats, mass: Floats, reward_range: RewardRange) -> Self:
        """Quantise each stratum's ``standardised`` residuals, and centre them."""
        strata = Strata.fit(features, standardised, mass)
        stratum = strata.of(features)
        residuals = np.zeros((len(strata), ATOMS))
        probability = np.zeros((len(strata), ATOMS))
        for each in range(len(strata)):
            inside = stratum == each
            atoms, atom = quantise(standardised[inside], mass[inside])
            chance = np.bincount(atom, mass[inside]) / mass[inside].sum()
            probability[each, : len(atoms)] = chance
            residuals[each] = np.pad(atoms - chance @ atoms, (0, ATOMS - len(atoms)), "edge")
        return cls(strata, residuals, probability, reward_range)

    def at(self, features: Floats, action: Integers, mean: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The rewards and their probabilities, both (row, atom), for rows with these means and scales."""
        stratum = self.strata.of(features)
        probability = self.probability[stratum]
        outcomes = self.residuals[stratum]
        outcomes *= scale[:, None]
        outcomes += mean[:, None]
        if len(outside := np.flatnonzero((outcomes[:, 0] < 0) | (outcomes[:, -1] > 1))):
            outcomes[outside] = _clipped_keeping_mean(
                outcomes[outside], probability[outside], mean[outside, None]
            )
        self.reward_range.rescale(outcomes)
        return outcomes, probability


def _clipped_keeping_mean(outcomes: Floats, probability: Floats, mean: Floats) -> Floats:
    """Clip to [0, 1], then draw in the side that has become heavier, so that the mean stays."""
    # The tables are large, so they are changed in place: a new one costs more than its arithmetic.
    deviation = np.clip(outcomes, 0, 1)
    deviation -= mean
    above = np.maximum(deviation, 0)
    below = np.minimum(deviation, 0, out=deviation)
    upward = np.einsum("ij,ij->i", above, probability)[:, None] + 1e-300
    downward = -np.einsum("ij,ij->i", below, probability)[:, None] + 1e-300
    lighter = np.minimum(upward, downward)
    above *= lighter / upward
    below *= lighter / downward
    above += mean
    above += below
    return above


def _tilted(frequency: Floats) -> Floats:
    """The table (stratum, tilt, atom) of the tilts of each stratum's frequencies (stratum, atom)."""
    strata, atoms = frequency.shape
    # A tenth of a row from the whole log lets a stratum reach every mean.
    frequency = frequency + 0.1 * frequency.sum(axis=0) / frequency.sum()
    share = frequency / frequency.sum(axis=1, keepdims=True)
    rank = np.cumsum(share, axis=1) - share / 2
    tilted = softmax(np.log(share)[:, None] + _TILTS[:, None] * rank[:, None], axis=2)
    ends = np.broadcast_to(np.eye(atoms), (strata, atoms, atoms))
    return np.concatenate([ends[:, :1], tilted, ends[:, -1:]], axis=1)


@dataclass(frozen=True, eq=False)
class ExponentialTilt:
    """Outcomes that all pairs share, with chances that are tilted until they give the predicted mean.

    ``probability`` (stratum, tilt, atom) runs from all mass on the least outcome to all on the greatest.
    The tilt is exponential in an atom's rank. Were it in its value, a rise would all go to the largest outlier.
    """

    strata: Strata
    # For each action, 0 if it shares its strata with the others, and else the number of its own copy of them.
    group: Integers
    shared_outcomes: Floats
    probability: Floats
    reward_range: RewardRange

    @classmethod
    def fit(
        cls, features: Floats, sample: Sample, actions: int, mean: Floats, reward_range: RewardRange
    ) -> "ExponentialTilt":
        """Quantise the rewards, and tabulate the tilts of each stratum's frequencies. ``mean`` is each row's."""
        outcomes, atom = quantise(sample.reward, sample.mass)
        strata = Strata.fit(features, atom, sample.mass)
        leaf = strata.of(features)

        def tabulated(group: Integers) -> "ExponentialTilt":
            cell = (group[sample.action] * len(strata) + leaf) * len(outcomes) + atom
            frequency = totals(cell, sample.mass, (group.max() + 1) * len(strata) * len(outcomes))
            return cls(strata, group, outcomes, _tilted(frequency.reshape(-1, len(outcomes))), reward_range)

        shared = tabulated(np.zeros(actions, dtype=np.intp))
        apart = shared._misfitted_actions(features, sample, mean)
        return tabulated(np.cumsum(apart) * apart) if apart.any() else shared

    def _misfitted_actions(self, features: Floats, sample: Sample, mean: Floats) -> Array:
        """Whether an action has too few rows for the tree to set it apart, yet clearly another spread than it gets."""
        actions = len(self.group)
        size = np.bincount(sample.action, sample.mass, actions)
        small = ((size >= _LEAST_OWN_ROWS) & (size < _MOST_OWN_ROWS))[sample.action]
        if not small.any():
            return np.zeros(actions, dtype=bool)
        sample = sample.take(small)
        mean = mean[small]
        outcomes, probability = self.at(features[small], sample.action, mean, mean)
        distance = np.abs(self.reward_range.to_unit(outcomes) - mean[:, None])
        expected = (distance * probability).sum(axis=1)
        variance = ((distance - expected[:, None]) ** 2 * probability).sum(axis=1)
        excess = np.abs(self.reward_range.to_unit(sample.reward) - mean) - expected
        excess, variance, expected = (
            np.bincount(sample.action, sample.mass * each, actions) for each in (excess, variance, expected)
        )
        return np.abs(excess) > np.maximum(_SPREAD_ERRORS * np.sqrt(variance), _SPREAD_TOLERANCE * expected)

    @property
    def atoms(self) -> int:
        """The number of outcomes."""
        return len(self.shared_outcomes)

    def at(self, features: Floats, action: Integers, mean: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The rewards (atom) and their probabilities (row, atom): the mix of two tilts that has each mean."""
        stratum = self.group[action] * len(self.strata) + self.strata.of(features)
        means = np.maximum.accumulate(
            self.probability @ self.reward_range.to_unit(self.shared_outcomes), axis=1
        )
        place = np.empty(len(mean))
        for each in np.flatnonzero(np.bincount(stratum)):
            inside = np.flatnonzero(stratum == each)
            place[inside] = np.interp(mean[inside], means[each], np.arange(means.shape[1]))
        below = np.minimum(place.astype(np.intp), means.shape[1] - 2)
        fraction = place - below
        first = stratum * means.shape[1] + below
        # As a sparse product, each row's two tilts are gathered, weighted and added in one pass.
        mix = csr_array(
            (
                np.column_stack([1 - fraction, fraction]).ravel(),
                np.column_stack([first, first + 1]).ravel(),
                2 * np.arange(len(first) + 1),
            ),
            shape=(len(first), means.size),
        )
        return self.shared_outcomes, mix @ self.probability.reshape(-1, self.atoms)
