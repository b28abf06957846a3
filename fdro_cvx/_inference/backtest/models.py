"""The models behind a site's estimate: the rewards that other sites predict for it, and its logging policy.

Each is fitted once, in the user's process, and gives its table on the local contexts of any section.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.progress import tracked
from ..._data.contexts import Contexts
from ..._rewards.conditional import Conditional, fit_conditional
from ..._rewards.fitted import ModelledRewards, moments_of
from ..._rewards.logging_policy import LoggingModel
from ..._rewards.model import Rewards
from .local import LocalContexts, ratio
from .sites import Sites

_MODEL_FITS = 5
# A pair's mean, and its share of a context, are drawn toward its action's as if by so many rows.
_PRIOR_ROWS = 10
# With continuous contexts, so many of the sites with so many rows get a model of their own logging.
_LOGGING_FITS = 50
_ROWS_FOR_LOGGING = 200

LocalTable = Callable[[LocalContexts], Floats]


def _pooled(blinded: Integers, local: LocalContexts, table: Floats) -> Floats:
    """The sum of a table over the sites, for each context of the blind log."""
    context = blinded[local.context]
    return np.column_stack([totals(context, column, blinded.max() + 1) for column in table.T])


def _means_elsewhere(blinded: Integers, groups: Integers, forward: bool, local: LocalContexts) -> Floats:
    """The pairs' mean rewards in the other groups of sites, or the earlier ones. The section is the whole log."""
    sums = local.sums()
    cost = local.coding.cost
    group = groups[local.site]
    table = np.zeros(sums.mass.shape)
    for number in range(forward, groups.max() + 1):
        known = (group < number if forward else group != number)[:, None]
        mass, total = (_pooled(blinded, local, known * each) for each in (sums.mass, sums.total))
        by_action = mass.sum(axis=0)
        # An action without rows gets the mean of all, before costs.
        overall = (total.sum() + by_action @ cost) / mass.sum() - cost
        means = np.where(by_action > 0, ratio(total.sum(axis=0), by_action), overall)
        prior = _PRIOR_ROWS * mass.sum() / (known * sums.rows).sum()
        held = group == number
        table[held] = ((total + prior * means) / (mass + prior))[blinded[local.context[held]]]
    return table


def _modelled_means(
    models: dict[int, Conditional], groups: Integers, columns: list[str], local: LocalContexts
) -> Floats:
    contexts = local.contexts.select(columns, "The log")
    table = np.zeros((len(local), local.actions))
    for number, model in models.items():
        held = groups[local.site] == number
        logged, _ = moments_of(model, contexts, local.context[held], local.actions)
        table[held] = local.coding.sign * logged - local.coding.cost
    return table


def reward_predictor(sites: Sites, rewards: Rewards) -> LocalTable:
    """What gives the mean rewards that other sites predict, or earlier periods. The first period gets zeros."""
    groups = sites.groups(_MODEL_FITS)
    if not rewards.pools_contexts:
        return partial(_means_elsewhere, sites.blinded, groups, sites.forward)
    sample = sites.blind.store.sample
    models = {}
    for group in tracked(range(sites.forward, groups.max() + 1), "Modelling the rewards"):
        training = sample.rows.take(sites.training(groups, group)[sample.rows.fold])
        # It is the built-in model whatever the user's is, since it only takes noise out of the estimates.
        models[group] = fit_conditional(replace(training, fold=None), sample.contexts, sample.actions)
    return partial(_modelled_means, models, groups, sites.columns)


def _frequencies_elsewhere(blinded: Integers, local: LocalContexts) -> Floats:
    """The actions' frequencies at the other sites, from a section that is the whole log."""
    sums = local.sums()
    mass = np.maximum(_pooled(blinded, local, sums.mass)[blinded[local.context]] - sums.mass, 0.0)
    mass += _PRIOR_ROWS * sums.mass.sum(axis=0) / sums.rows.sum()
    return mass / mass.sum(axis=1, keepdims=True)


def _at_local(chances: Callable[[Contexts], Floats], columns: list[str], local: LocalContexts) -> Floats:
    return chances(local.contexts.select(columns, "The log"))[local.context]


@dataclass(frozen=True, eq=False)
class Logging:
    """The logging policy ``elsewhere``, and the models that some sites have of their ``own``, on these ``columns``."""

    elsewhere: LocalTable
    own: dict[int, LoggingModel]
    columns: list[str]

    @classmethod
    def of(cls, sites: Sites, rewards: Rewards) -> "Logging":
        """The frequencies at the other sites or, with continuous contexts, a smooth model over all sites.

        If those have no logged propensities, a large site has a model of its own.
        """
        blind = sites.blind
        elsewhere: LocalTable = partial(_frequencies_elsewhere, sites.blinded)
        if sites.is_continuous and isinstance(rewards, ModelledRewards):
            chances = sites.store.extended(
                rewards.logging_policy[sites.blinded], lambda: rewards.logging_model
            )
            elsewhere = partial(_at_local, chances, sites.columns)
        own = {}
        if sites.is_continuous and "propensity" not in blind.roles.single:
            largest = np.argsort(-sites.effective_rows, kind="stable")[:_LOGGING_FITS]
            for site in tracked(
                largest[sites.effective_rows[largest] >= _ROWS_FOR_LOGGING], "Logging by site"
            ):
                part = blind.store.sample.of_folds(sites.coding.site == site)
                own[int(site)] = LoggingModel.fit(part.rows, part.contexts, part.actions)
        return cls(elsewhere, own, sites.columns)

    def is_own(self, sites: int) -> Array:
        """The mask of the sites that have a model of their own."""
        return np.isin(np.arange(sites), list(self.own))

    def __call__(self, local: LocalContexts) -> Floats:
        """The table of each site's own model if it has one, and otherwise of the logging elsewhere."""
        table = self.elsewhere(local)
        contexts = local.contexts.select(self.columns, "The log")
        for site, model in self.own.items():
            if (held := local.site == site).any():
                table[held] = model(contexts.take(local.context[held]))
        return table
