"""Each site's own population and logging, and the rewards that the other sites predict for it.

A *local context* is a context at one site. A table here is (local context, action).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.progress import tracked
from ..._data.codes import numbered
from ..._data.rows import Rows
from ..._rewards.empirical import action_means
from ..._rewards.fitted import predicted_moments
from ..._rewards.logging_policy import LoggingModel
from ..._rewards.model import Rewards
from .sites import Sites

_MODEL_FITS = 5
# A pair's mean, and its share of a context, are drawn toward its action's as if by so many rows.
_PRIOR_ROWS = 10
# A site's own frequency is the propensity of a pair of which the site can expect so many rows.
_ENOUGH_ROWS = 5
# With continuous contexts, so many of the sites with so many rows get a model of their own logging.
_LOGGING_FITS = 50
_ROWS_FOR_LOGGING = 200
# Estimated propensities are at least this part of their action's share of the site.
_LEAST_PROPENSITY = 0.01


def ratio(above: Floats, below: Floats) -> Floats:
    """A quotient that is 0 where the divisor is not positive."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)


class Populations:
    """The local contexts of all ``sites``, each with its ``site``, its ``context`` and its ``share`` of the site.

    Over the rows, ``local`` is each one's local context, ``row_share`` its share of its site, and ``reward`` its
    reward in the package's sign, after its action's cost. ``rewards`` are those of the whole blind log.
    """

    def __init__(self, sites: Sites, rewards: Rewards) -> None:
        rows = sites.rows
        log = sites.blind
        self.sites = sites
        self.rewards = rewards
        self.rows = rows
        self.actions = len(log.actions)
        self.local, example = numbered(sites.of_row, rows.context)
        self.site = sites.of_row[example]
        self.context = rows.context[example]
        self.row_share = rows.mass / sites.mass[sites.of_row]
        self.share = totals(self.local, self.row_share)
        self.reward = log.sign * rows.reward - log.cost[rows.action]

    @property
    def listed_context(self) -> Integers:
        """Each local context's number among the contexts of the user's log, which may tell the sites apart."""
        sites = self.sites
        listed = sites.log.rows.context
        return listed[numbered(sites.site, sites.blinded[listed])[1]]

    def by_pair(self, terms: Floats) -> Floats:
        """The table of the sums of one term for each row."""
        pair = self.local * self.actions + self.rows.action
        return totals(pair, terms, len(self.site) * self.actions).reshape(-1, self.actions)

    def by_action(self, terms: Floats) -> Floats:
        """The sums of one term for each row, as (site, action)."""
        key = self.sites.of_row * self.actions + self.rows.action
        return totals(key, terms, len(self.sites) * self.actions).reshape(-1, self.actions)

    def mean(self, table: Floats) -> Floats:
        """The mean of a table over each site's population, as (site, action)."""
        return np.add.reduceat(self.share[:, None] * table, np.flatnonzero(np.diff(self.site, prepend=-1)))

    def at_pair(self, table: Array) -> Array:
        """Each row's entry in a table."""
        return table[self.local, self.rows.action]

    def at_action(self, sums: Array) -> Array:
        """Each row's entry in an array over (site, action)."""
        return sums[self.sites.of_row, self.rows.action]

    @cached_property
    def action_share(self) -> Floats:
        """How often each site took each action, as (site, action)."""
        return self.by_action(self.row_share)

    def _predicted_from(self, training: Rows, contexts: Integers) -> Floats:
        """The mean rewards (context, action), as logged, that some rows predict."""
        listed = self.sites.blind.contexts
        if self.rewards.pools_contexts:
            # It is the built-in model whatever the user's is, since it only takes noise out of the estimates.
            return predicted_moments(training, listed, contexts, self.actions)[0]
        pair = training.pair(self.actions)
        shape = (listed.size, self.actions)
        mass, total = (
            totals(pair, terms, shape[0] * shape[1]).reshape(shape)[contexts]
            for terms in (training.mass, training.mass * training.reward)
        )
        prior = _PRIOR_ROWS * training.mass.sum() / training.total_count
        return (total + prior * action_means(training, self.actions)) / (mass + prior)

    @cached_property
    def predicted(self) -> Floats:
        """The table of the mean rewards that other sites predict, or earlier periods. The first period has zeros."""
        sites = self.sites
        groups = sites.groups(_MODEL_FITS)
        table = np.zeros((len(self.site), self.actions))
        for group in tracked(range(sites.forward, groups.max() + 1), "Modelling the rewards"):
            held = groups[self.site] == group
            logged = self._predicted_from(sites.training(groups, group), self.context[held])
            table[held] = sites.blind.sign * logged - sites.blind.cost
        return table

    def _logging_elsewhere(self) -> Floats:
        """The table of the actions' frequencies at the other sites, or a smooth model of them over all sites."""
        log = self.sites.blind
        if log.contexts.continuous() and self.rewards.pools_contexts:
            return self.rewards.logging_policy[self.context]
        mass = np.maximum(log.cells.mass[self.context] - self.by_pair(self.rows.mass), 0.0)
        mass += _PRIOR_ROWS * log.cells.mass.sum(axis=0) / self.rows.total_count
        return mass / mass.sum(axis=1, keepdims=True)

    @cached_property
    def smooth_logging(self) -> Floats:
        """The table of each site's logging: as at the others, but in the site's own mix of actions.

        With continuous contexts and no logged propensities, a large site has a model of its own.
        """
        sites = self.sites
        contexts = sites.blind.contexts
        table = self._logging_elsewhere()
        table = table * ratio(self.action_share, self.mean(table))[self.site]
        if contexts.continuous() and self.rows.propensity is None:
            largest = np.argsort(-sites.effective_rows, kind="stable")[:_LOGGING_FITS]
            for site in tracked(
                largest[sites.effective_rows[largest] >= _ROWS_FOR_LOGGING], "Logging by site"
            ):
                own = sites.blind.subset(self.rows.in_fold(site))
                table[self.site == site] = LoggingModel.fit(own.rows, own.contexts, self.actions)(
                    own.contexts
                )
        table = np.maximum(table, _LEAST_PROPENSITY * self.action_share[self.site])
        return table / table.sum(axis=1, keepdims=True)

    @cached_property
    def size(self) -> Floats:
        """The table of each pair's effective number of rows."""
        pair = self.local * self.actions + self.rows.action
        unclustered = replace(self.rows, cluster=None)
        return unclustered.effective_units_by(pair, len(self.site) * self.actions).reshape(-1, self.actions)

    @cached_property
    def is_filled(self) -> Array:
        """The table of the pairs that a site can estimate from their own rows alone.

        That goes by the rows that it could expect. Going by those that it happens to have would fill the gaps
        from the other sites' rewards, on which a learned policy is optimistic.
        """
        expected = self.size.sum(axis=1, keepdims=True) * self.smooth_logging
        return (expected >= _ENOUGH_ROWS) | (self.size >= 2 * _ENOUGH_ROWS)

    @cached_property
    def importance(self) -> Floats:
        """Each row's share of its site over its propensity. In a filled pair they add up to its context's share."""
        logged = self.rows.propensity
        weight = self.row_share / (self.at_pair(self.smooth_logging) if logged is None else logged)
        exact = ratio(self.share[:, None], self.by_pair(weight))
        return weight * self.at_pair(np.where(self.is_filled, exact, 1.0))

    @cached_property
    def action_weight(self) -> Floats:
        """Each row's share of the `importance` of its site's rows that have its action."""
        return self.importance / self.at_action(self.by_action(self.importance))

    @cached_property
    def expected(self) -> Floats:
        """The `predicted` table, moved by the mean error that each site shows for each action.

        An action that a site never tried moves by the mean error of all of the site's rows.
        """
        error = self.reward - self.at_pair(self.predicted)
        overall = self.sites.total(self.row_share * error)[:, None]
        offset = np.where(self.action_share > 0, self.by_action(self.action_weight * error), overall)
        return self.predicted + offset[self.site]

    @cached_property
    def error(self) -> Floats:
        """Each row's reward less the `expected` one."""
        return self.reward - self.at_pair(self.expected)
