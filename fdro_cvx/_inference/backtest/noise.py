"""The sampling variance of each site's estimate.

A small site's own spread is too noisy to use, and is lowest just where a rare reward did not occur. So the variance
starts from the spread of all sites, with the site's own counts and clusters, and moves toward the site's own
as far as its rows can tell. For periods, "all sites" are those up to the period.
"""

from functools import cached_property

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..._data.codes import numbered
from .populations import Populations, ratio
from .prediction import Estimates

# The spread of all sites counts as much as a site's own does with so many degrees of freedom.
_POOLED_FREEDOM = 30
# A pair's own mean counts half at so many rows, where it only serves to measure the noise of the site's mix of people.
_HALF_TRUST = 10
# Where a log has no rare event at all, the bound at 90% still allows for about 1.28 times so many.
_UNSEEN_EVENTS = 2


def _residuals(populations: Populations) -> tuple[Floats, Floats, Array]:
    """The table of the sites' mean rewards, each row's residual, and the mask of the rows that have a residual.

    A residual is about its pair's own mean where the site has enough rows of it, and else about the expected
    reward. It is scaled to have the reward's variance.
    """
    count = populations.rows.counts
    pair_weight = populations.importance / populations.at_pair(populations.by_pair(populations.importance))
    pair_error = populations.by_pair(pair_weight * populations.error)
    trust = populations.is_filled * populations.size / (populations.size + _HALF_TRUST)
    has_own_mean = populations.at_pair(populations.is_filled & (populations.size > 1.5))
    residual = populations.error - has_own_mean * populations.at_pair(pair_error)
    weight = np.where(has_own_mean, pair_weight, populations.action_weight)
    squares = np.where(
        has_own_mean,
        populations.at_pair(populations.by_pair(pair_weight**2 / count)),
        populations.at_action(populations.by_action(populations.action_weight**2 / count)),
    )
    # A residual about a weighted mean of rows that include its own keeps this share of the reward's variance.
    kept = 1 - 2 * weight / count + squares
    informative = kept > 1e-6
    scaled = residual * np.sqrt(ratio(1.0 * informative, kept))
    return populations.expected + trust * pair_error, scaled, informative


class Noise:
    """The rows' residuals, from which the variance of any estimate that is linear in a site's rewards follows.

    ``means`` is the table of the mean rewards at each site. ``spread`` is the pooled variance of a reward, from
    ``size`` rows, both as (site, action). ``jumps`` has the typical size of a negative and of a positive residual.
    A *unit* is a cluster's rows at one site or, without clusters, one copy of a row.
    """

    def __init__(self, populations: Populations) -> None:
        self.populations = populations
        self.sites = populations.sites
        self.count = populations.rows.counts
        self.cluster = populations.rows.cluster
        self.means, self.residual, informative = _residuals(populations)
        self.size = self._pooled_sum(1.0 * informative)
        self.spread = ratio(self._pooled_sum(self.residual**2), self.size)
        self.jumps = [self._typical(np.maximum(side * self.residual, 0.0)) for side in (-1, 1)]

    @cached_property
    def _units(self) -> tuple[Integers, Integers]:
        """In a log with clusters, each row's unit, and one row of each unit. They are in the order of the sites."""
        return numbered(self.sites.of_row, self.cluster)

    def _pooled_sum(self, terms: Floats) -> Floats:
        """The sum over all sites of a term for each copy of a row, as (site, action)."""
        return self.sites.pooled(self.populations.by_action(self.count * terms))

    def _typical(self, sizes: Floats) -> Floats:
        """The typical size of some residuals over all actions, for each site. For rare clicks it is one click.

        Where no reward has yet strayed from its mean, it is the range of the rewards.
        """
        typical = np.sqrt(ratio(self._pooled_sum(sizes**3).sum(axis=1), self._pooled_sum(sizes).sum(axis=1)))
        span = np.ptp(self.sites.log.store.ends)
        return np.where(typical > 1e-9 * span, typical, span)

    def _row_squares(self, terms: Floats) -> Floats:
        """The variance of each site's sum of terms that have mean zero, if its rows were independent."""
        return self.sites.total(terms**2 / self.count)

    def _unit_squares(self, terms: Floats, power: int = 2) -> Floats:
        """Each site's Σ u^power, where u is a unit's part of the terms. For terms of mean zero it is a variance."""
        if self.cluster is None:
            return self.sites.total(self.count * (terms / self.count) ** power)
        unit, example = self._units
        return totals(self.sites.of_row[example], totals(unit, terms) ** power, len(self.sites))

    def _within_clusters(self) -> Floats:
        """The pooled correlation of two residuals of one cluster at one site."""
        pooled = self.sites.pooled
        terms = self.count * self.residual
        products = pooled(self._unit_squares(terms) - self._row_squares(terms))
        pairs = pooled(self._unit_squares(self.count) - self._row_squares(self.count))
        spread = ratio(pooled(self._row_squares(terms)), pooled(self.sites.total(self.count)))
        return np.clip(ratio(products, pairs * spread), 0.0, 1.0)

    def _between_sites(self, terms: Floats) -> Floats:
        """The mean correlation of two sites' sums of terms, which only clusters at several sites can cause."""
        sites = self.sites
        if not sites.clusters_span_sites:
            return np.zeros(len(sites))
        assert self.cluster is not None
        unit, example = self._units
        site = sites.of_row[example]
        cluster = self.cluster[example]
        scaled = ratio(totals(unit, terms), np.sqrt(self._unit_squares(terms))[site])
        earlier = np.zeros(sites.rows.units)
        products = np.zeros(len(sites))
        for number, units in enumerate(np.split(np.arange(len(site)), np.flatnonzero(np.diff(site)) + 1)):
            products[number] = scaled[units] @ earlier[cluster[units]]
            earlier[cluster[units]] += scaled[units]
        return np.clip(
            ratio(sites.pooled(products), sites.pooled(np.arange(len(sites), dtype=float))), 0.0, 0.99
        )

    def _of_rewards(self, coefficient: Floats) -> Floats:
        """The variance that the rewards give each site's estimate Σ coefficient × reward, in two rows.

        The first is the best estimate of it. The second is for weighing the sites, and leaves out what follows the
        site's own mean, since sites with few rare events would otherwise weigh most.
        """
        populations = self.populations
        pooled = self.sites.pooled
        deviation = coefficient * np.sqrt(populations.at_action(self.spread))
        correlation = self._within_clusters()
        modelled = (1 - correlation) * self._row_squares(deviation) + correlation * self._unit_squares(
            deviation
        )

        units = ratio(self._unit_squares(np.abs(deviation)) ** 2, self._unit_squares(np.abs(deviation), 4))
        means = (populations.by_action(np.abs(coefficient)) > 0).sum(axis=1)
        own = self._unit_squares(coefficient * self.residual)
        if self.cluster is not None:
            # Each action's mean takes up one cluster's freedom.
            own *= np.where(units > means + 0.5, ratio(units, units - means), 1.0)
        # Satterthwaite's degrees of freedom of the site's own variance, which are few where rewards are rare.
        second, third, fourth = (self._pooled_sum(self.residual**power).sum(axis=1) for power in (2, 3, 4))
        rows = self.size.sum(axis=1)
        excess = np.maximum(ratio(fourth * rows, second**2) - 1, 2.0)
        freedom = 2 * np.maximum(units - means, 0.0) / excess * (modelled > 0)

        factor = ratio(own, modelled)
        trust = freedom / (freedom + _POOLED_FREEDOM)
        typical = (1 + pooled(trust * factor)) / (1 + pooled(trust))
        # The squared correlation of a sample's variance with its mean, which is 1 for rare events.
        tied = np.minimum(ratio(third * np.sqrt(rows), second**1.5) ** 2 / excess, 1.0)
        return modelled * (typical + np.array([trust, trust * (1 - tied)]) * (factor - typical))

    def estimates(self, mean: Floats, coefficient: Floats, explained: Floats) -> Estimates:
        """The estimates ``mean`` with their noise.

        ``coefficient`` is how far each row's reward moves its site's estimate. ``explained`` is what the row
        would add if its reward were the expected one, which varies with the people that the site happened to see.
        """
        populations = self.populations
        sites = self.sites
        share = populations.row_share
        of_people = share * (explained - sites.total(share * explained)[sites.of_row])
        variance = self._of_rewards(coefficient) + self._unit_squares(of_people)

        # An action that has had no rare event yet still has the variance of half of one.
        squares = populations.by_action(coefficient**2 / self.count)
        least = ratio(squares * np.maximum(*self.jumps)[:, None] ** 2 / 2, np.maximum(self.size, 1)).sum(
            axis=1
        )
        best, for_weights = np.maximum(variance, least)

        correlation = self._between_sites(coefficient * self.residual + of_people)
        return Estimates(
            mean,
            np.sqrt(best),
            for_weights,
            correlation,
            (_UNSEEN_EVENTS * self._harm_of_event(coefficient)) ** 2,
        )

    def _harm_of_event(self, coefficient: Floats) -> Floats:
        """How far one more harmful reward of a typical size would lower the mean estimate of all sites."""
        sites = self.sites
        falls, rises = (jump[sites.of_row] for jump in self.jumps)
        weight = np.abs(coefficient) * sites.mass[sites.of_row]
        harm = np.where(coefficient > 0, falls, rises) * weight / self.count
        typical = ratio(sites.pooled(sites.total(weight * harm)), sites.pooled(sites.total(weight)))
        return typical / sites.pooled(sites.mass)
