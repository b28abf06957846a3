"""The sampling variance of each site's estimate.

A small site's own spread is too noisy to use, and is lowest just where a rare reward did not occur. So the variance
starts from the spread of all sites, with the site's own counts and clusters, and moves toward the site's own
as far as its rows can tell. For periods, "all sites" are those up to the period.

`Noise` makes it from two passes over the rows: one for the residuals, and one for each estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.arrays import Array, Floats, totals
from .local import LocalRows, ratio
from .populations import Population, Populations
from .prediction import Estimates

# The spread of all sites counts as much as a site's own does with so many degrees of freedom.
_POOLED_FREEDOM = 30
# A pair's own mean counts half at so many rows, where it only serves to measure the noise of the site's mix of people.
_HALF_TRUST = 10
# Where a log has no rare event at all, the bound at 90% still allows for about 1.28 times so many.
_UNSEEN_EVENTS = 2


def site_means(population: Population) -> Floats:
    """The table of the mean rewards at each site, between the expected ones and the pairs' own."""
    trust = population.is_filled * population.size / (population.size + _HALF_TRUST)
    return population.expected + trust * population.error


@dataclass(frozen=True, eq=False)
class _Residuals:
    """The tables that give a row's residual: its ``centre``, and how the rows behind that are weighted.

    A row's share of its centre is its weight times ``share``, and ``squares`` is the sum of those shares' squares.
    """

    centre: Floats
    share: Floats
    squares: Floats

    @classmethod
    def of(cls, population: Population) -> Self:
        """A residual is about its pair's own mean where the site has enough rows of it, and else about the expected."""
        known = population.known
        sums = population.sums
        is_own = population.is_filled & (population.size > 1.5)
        of_action = ratio(population.factor, known.importance[population.site])
        return cls(
            np.where(is_own, population.own_mean, population.expected),
            np.where(is_own, ratio(np.ones(sums.weight.shape), sums.weight), of_action),
            np.where(
                is_own, ratio(sums.weight_squares, np.square(sums.weight)), known.squares[population.site]
            ),
        )

    def __call__(self, rows: LocalRows) -> tuple[Floats, Array]:
        """Each row's residual, scaled to have the reward's variance, and the mask of the rows that have one."""
        # A residual about a weighted mean of rows that include its own keeps this share of the reward's variance.
        kept = 1 - 2 * rows.weight * rows.at_pair(self.share) / rows.count + rows.at_pair(self.squares)
        informative = kept > 1e-6
        residual = rows.reward - rows.at_pair(self.centre)
        return residual * np.sqrt(ratio(informative.astype(float), kept)), informative


class _ResidualSums(NamedTuple):
    """Each site's sums over the copies of its rows. The first two are (site, action).

    ``sides`` has Σ |residual| and ``cubes`` Σ |residual|³, as (site, negative or positive). Over the ordered
    ``pairs`` of two copies in one unit, ``products`` is the sum of their residuals' product.
    """

    size: Floats
    squares: Floats
    sides: Floats
    cubes: Floats
    fourths: Floats
    copies: Floats
    pairs: Floats
    products: Floats


def _residual_sums(residuals: _Residuals, rows: LocalRows) -> list[Floats]:
    residual, informative = residuals(rows)
    count = rows.count
    squares = residual**2
    sides = [count * np.maximum(side * residual, 0.0) for side in (-1, 1)]
    if rows.rows.cluster is None:
        shared = [np.zeros(rows.sites)] * 2
    else:
        shared = [rows.unit_squares(terms) - rows.row_squares(terms) for terms in (count, count * residual)]
    return [
        rows.by_action(count * informative),
        rows.by_action(count * squares),
        np.column_stack([rows.total(side) for side in sides]),
        np.column_stack([rows.total(side * squares) for side in sides]),
        rows.total(count * squares**2),
        rows.total(count),
        *shared,
    ]


def _all_residual_sums(population: Population) -> list[Floats]:
    return population.local.total(partial(_residual_sums, _Residuals.of(population)))


class Linear(NamedTuple):
    """An estimate as a linear function of a site's rows, in tables.

    A row's reward has the coefficient ``of_weight`` × its weight + ``of_share`` × its share of its site. ``explained``
    is what the row would add to the site's mean, per share, if its reward were the expected one. That varies with the
    people that the site happened to see.
    """

    of_weight: Floats
    of_share: int
    explained: Floats


@dataclass(frozen=True, eq=False)
class _Terms:
    """All that says what a row adds to a site's error. It is sent to wherever the rows are."""

    residuals: _Residuals
    linear: Linear
    site_mass: Floats

    def __call__(self, rows: LocalRows) -> tuple[Floats, Floats, Floats]:
        """Each row's coefficient, and its terms of the error: through its reward, and through who it is."""
        share = rows.mass / self.site_mass[rows.site]
        coefficient = rows.weight * rows.at_pair(self.linear.of_weight) + self.linear.of_share * share
        of_reward = coefficient * self.residuals(rows)[0]
        return coefficient, of_reward, share * rows.at_pair(self.linear.explained)


class _TermSums(NamedTuple):
    """Each site's sums for one estimate. A row's *deviation* is its coefficient times the pooled spread's root.

    The deviations' squares are summed ``by_row`` and ``by_unit``, and ``sizes`` and ``fourths`` are the second and
    fourth powers of the units' absolute deviations. The next three are the units' squared terms of the error.
    ``falls`` and ``rises`` are the squares of the positive and the negative coefficients, and ``absolute`` is their
    sizes, all as (site, action).
    """

    by_row: Floats
    by_unit: Floats
    sizes: Floats
    fourths: Floats
    of_rewards: Floats
    of_people: Floats
    of_both: Floats
    falls: Floats
    rises: Floats
    absolute: Floats


def _term_sums(spread: Floats, terms: _Terms, rows: LocalRows) -> list[Floats]:
    coefficient, of_reward, of_people = terms(rows)
    deviation = coefficient * rows.at_action(np.sqrt(spread))
    size = np.abs(deviation)
    squares = coefficient**2 / rows.count
    return [
        rows.row_squares(deviation),
        rows.unit_squares(deviation),
        rows.unit_squares(size),
        rows.unit_squares(size, fourth=True),
        *map(rows.unit_squares, (of_reward, of_people, of_reward + of_people)),
        rows.by_action(squares * (coefficient > 0)),
        rows.by_action(squares * (coefficient < 0)),
        rows.by_action(np.abs(coefficient)),
    ]


def _site_products(variance: Floats, terms: _Terms, rows: LocalRows) -> list[Floats]:
    """For each site, the sum of the correlations of its error with those of the earlier ones."""
    assert rows.rows.cluster is not None
    _, of_reward, of_people = terms(rows)
    unit, example = rows.units
    site = rows.site[example]
    cluster = rows.rows.cluster[example]
    scaled = ratio(totals(unit, of_reward + of_people), np.sqrt(variance)[site])
    earlier = np.zeros(rows.rows.units)
    products = np.zeros(rows.sites)
    for units in np.split(np.arange(len(site)), np.flatnonzero(np.diff(site)) + 1):
        products[site[units[0]]] = scaled[units] @ earlier[cluster[units]]
        earlier[cluster[units]] += scaled[units]
    return [products]


def _over_rows(
    function: Callable[[_Terms, LocalRows], list[Any]],
    linear: Callable[[Population], Linear],
    population: Population,
) -> list[Any]:
    terms = _Terms(_Residuals.of(population), linear(population), population.known.mass)
    return population.local.total(partial(function, terms))


class Noise:
    """The sums of the rows' residuals, from which the variance of any `Linear` estimate follows.

    ``spread`` is the pooled variance of a reward, from ``size`` rows, both as (site, action). ``jumps`` has the
    typical size of a negative and of a positive residual, as (site, 2). For rare clicks it is one click.
    """

    def __init__(self, populations: Populations) -> None:
        self.populations = populations
        self.sites = sites = populations.sites
        self.pooled = _ResidualSums(*map(sites.pooled, populations.total(_all_residual_sums)))
        self.size = self.pooled.size
        self.spread = ratio(self.pooled.squares, self.size)
        # Where no reward has yet strayed from its mean, a jump is the range of the rewards.
        typical = np.sqrt(ratio(self.pooled.cubes, self.pooled.sides))
        span = np.ptp(sites.store.ends)
        self.jumps = np.where(typical > 1e-9 * span, typical, span)

    def _within_clusters(self) -> Floats:
        """The pooled correlation of two residuals of one cluster at one site."""
        pooled = self.pooled
        spread = ratio(pooled.squares.sum(axis=1), pooled.copies)
        return np.clip(ratio(pooled.products, pooled.pairs * spread), 0.0, 1.0)

    def _between_sites(self, linear: Callable[[Population], Linear], variance: Floats) -> Floats:
        """The mean correlation of two sites' errors, which only clusters at several sites can cause."""
        sites = self.sites
        if not sites.clusters_span_sites:
            return np.zeros(len(sites))
        (products,) = self.populations.total(partial(_over_rows, partial(_site_products, variance), linear))
        return np.clip(
            ratio(sites.pooled(products), sites.pooled(np.arange(len(sites), dtype=float))), 0.0, 0.99
        )

    def _of_rewards(self, sums: _TermSums) -> Floats:
        """The variance that the rewards give each site's estimate, in two rows.

        The first is the best estimate of it. The second is for weighing the sites, and leaves out what follows the
        site's own mean, since sites with few rare events would otherwise weigh most.
        """
        pooled = self.sites.pooled
        correlation = self._within_clusters()
        modelled = (1 - correlation) * sums.by_row + correlation * sums.by_unit

        units = ratio(sums.sizes**2, sums.fourths)
        means = (sums.absolute > 0).sum(axis=1)
        own = sums.of_rewards
        if "cluster" in self.sites.log.roles.single:
            # Each action's mean takes up one cluster's freedom.
            own = own * np.where(units > means + 0.5, ratio(units, units - means), 1.0)
        # Satterthwaite's degrees of freedom of the site's own variance, which are few where rewards are rare.
        second = self.pooled.squares.sum(axis=1)
        third = self.pooled.cubes @ [-1.0, 1.0]
        rows = self.size.sum(axis=1)
        excess = np.maximum(ratio(self.pooled.fourths * rows, second**2) - 1, 2.0)
        freedom = 2 * np.maximum(units - means, 0.0) / excess * (modelled > 0)

        factor = ratio(own, modelled)
        trust = freedom / (freedom + _POOLED_FREEDOM)
        typical = (1 + pooled(trust * factor)) / (1 + pooled(trust))
        # The squared correlation of a sample's variance with its mean, which is 1 for rare events.
        tied = np.minimum(ratio(third * np.sqrt(rows), second**1.5) ** 2 / excess, 1.0)
        return modelled * (typical + np.array([trust, trust * (1 - tied)]) * (factor - typical))

    def _harm_of_event(self, sums: _TermSums) -> Floats:
        """How far one more harmful reward of a typical size would lower the mean estimate of all sites."""
        sites = self.sites
        harm = self.jumps[:, 0] * sums.falls.sum(axis=1) + self.jumps[:, 1] * sums.rises.sum(axis=1)
        weight = sites.mass * sums.absolute.sum(axis=1)
        return ratio(sites.pooled(sites.mass**2 * harm), sites.pooled(weight)) / sites.pooled(sites.mass)

    def estimates(self, mean: Floats, linear: Callable[[Population], Linear]) -> Estimates:
        """The estimates ``mean`` with their noise. ``linear`` gives their form in any section."""
        sums = _TermSums(
            *self.populations.total(partial(_over_rows, partial(_term_sums, self.spread), linear))
        )
        variance = self._of_rewards(sums) + sums.of_people

        # An action that has had no rare event yet still has the variance of half of one.
        half_event = self.jumps.max(axis=1, keepdims=True) ** 2 / 2
        least = ratio((sums.falls + sums.rises) * half_event, np.maximum(self.size, 1)).sum(axis=1)
        best, for_weights = np.maximum(variance, least)
        return Estimates(
            mean,
            np.sqrt(best),
            for_weights,
            self._between_sites(linear, sums.of_both),
            (_UNSEEN_EVENTS * self._harm_of_event(sums)) ** 2,
        )
