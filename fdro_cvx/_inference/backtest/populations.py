"""Each site's own population and logging, and the rewards that are expected there.

`Populations` has a `Population` for each section of the log. Each figure of a site is a sum over the sections, and
once it is known they are all told of it, since the next tables depend on it.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.pieces import added
from ..._data.rows import kish_size
from ..._rewards.model import Rewards
from .local import LocalContexts, PairSums, ratio
from .models import LocalTable, Logging, reward_predictor
from .sites import Sites

# A site's own frequency is the propensity of a pair of which the site can expect so many rows.
_ENOUGH_ROWS = 5
# Estimated propensities are at least this part of their action's share of the site.
_LEAST_PROPENSITY = 0.01


@dataclass(frozen=True, eq=False)
class LocalPolicy:
    """A ``table`` over (local context, action), plus a multiple of each site's own ``logging`` policy."""

    table: Floats
    logging: int = 0

    def __sub__(self, other: Self) -> "LocalPolicy":
        change = self.table - other.table
        return LocalPolicy(np.where(np.abs(change) > 1e-9, change, 0.0), self.logging - other.logging)


# A policy or a difference as it is at the sites of any section.
SitePolicy = Callable[["Population"], LocalPolicy]


@dataclass(frozen=True, eq=False)
class _Modelled:
    """A section's ``local`` contexts with the tables of the models, which are too costly to compute in every pass."""

    local: LocalContexts
    predicted: Floats
    logging: Floats

    @classmethod
    def of(cls, predictor: LocalTable, logging: LocalTable, local: LocalContexts) -> Self:
        return cls(local, predictor(local), logging(local))

    def __sizeof__(self) -> int:
        return self.local.__sizeof__() + self.predicted.nbytes + self.logging.nbytes


@dataclass(frozen=True, eq=False)
class _Known:
    """What is known of the sites: their ``mass``, and arrays over (site, action) that are None until they are summed.

    ``mix`` turns the logging elsewhere into the site's own mix of actions. ``importance`` is the total of the site's
    rows, and ``offset`` the mean error of the predicted rewards. ``squares`` is Σ (a row's share of that total)².
    ``unlogged`` is the (context, action) mask of the pairs that count as the worst reward, if any can.
    """

    mass: Floats
    action_share: Floats
    has_propensities: bool
    unlogged: Array | None
    mix: Any = None
    importance: Any = None
    offset: Any = None
    squares: Any = None


class Population:
    """The tables of one section, each of which can be read once the sites' figures that it needs are ``known``."""

    def __init__(self, known: _Known, modelled: _Modelled) -> None:
        self.known = known
        self.local = modelled.local
        self.site = modelled.local.site
        self.predicted = modelled.predicted
        self.raw_logging = modelled.logging
        self.sums: PairSums = modelled.local.sums()
        self._policies: dict[SitePolicy, LocalPolicy] = {}

    def knowing(self, known: _Known) -> Self:
        """This section with more figures of the sites. The tables that it has computed stay."""
        population = copy(self)
        population.known = known
        return population

    def policy(self, policy: SitePolicy) -> LocalPolicy:
        """A policy or a difference on this section's local contexts."""
        if policy not in self._policies:
            self._policies[policy] = policy(self)
        return self._policies[policy]

    @cached_property
    def site_mass(self) -> Floats:
        """The mass of each local context's site, as a column."""
        return self.known.mass[self.site, None]

    @cached_property
    def share(self) -> Floats:
        """Each local context's share of its site, as a column."""
        return self.sums.mass.sum(axis=1, keepdims=True) / self.site_mass

    def mean(self, table: Floats) -> Floats:
        """This section's part of the mean of a table over each site's population, as (site, action)."""
        return self.local.by_action(self.share * table)

    @cached_property
    def never_logged(self) -> Floats:
        """The table that is 1 for the pairs that the reward model replaces by a stand-in, since no site logged them."""
        unlogged = self.known.unlogged
        return np.zeros(self.predicted.shape) if unlogged is None else 1.0 * unlogged[self.local.context]

    @cached_property
    def smooth_logging(self) -> Floats:
        """The table of each site's logging: by its own model, or as at the others but in its own mix of actions."""
        known = self.known
        table = self.raw_logging * known.mix[self.site]
        table = np.maximum(table, _LEAST_PROPENSITY * known.action_share[self.site])
        return table / table.sum(axis=1, keepdims=True)

    @cached_property
    def size(self) -> Floats:
        """The table of each pair's effective number of rows."""
        return kish_size(self.sums.mass, self.sums.squares)

    @cached_property
    def is_filled(self) -> Array:
        """The table of the pairs that a site can estimate from their own rows alone.

        That goes by the rows that it could expect. Going by those that it happens to have would fill the gaps
        from the other sites' rewards, on which a learned policy is optimistic.
        """
        expected = self.size.sum(axis=1, keepdims=True) * self.smooth_logging
        return (expected >= _ENOUGH_ROWS - 1e-9) | (self.size >= 2 * _ENOUGH_ROWS - 1e-9)

    @cached_property
    def factor(self) -> Floats:
        """The table that turns a row's weight into its *importance*: its share of its site over its propensity.

        In a filled pair those add up to its context's share.
        """
        propensity = 1.0 if self.known.has_propensities else self.smooth_logging
        plain = ratio(np.ones(self.size.shape), self.site_mass * propensity)
        return np.where(self.is_filled, ratio(self.share, self.sums.weight), plain)

    @cached_property
    def importance(self) -> Floats:
        """The table of the total importance of each pair's rows."""
        return self.factor * self.sums.weight

    @cached_property
    def own_mean(self) -> Floats:
        """The table of each pair's mean reward under the importance of its rows, which is 0 if it has none."""
        return ratio(self.sums.weight_total, self.sums.weight)

    @cached_property
    def expected(self) -> Floats:
        """The `predicted` table, moved by the mean error that each site shows for each action."""
        return self.predicted + self.known.offset[self.site]

    @cached_property
    def error(self) -> Floats:
        """The table of each logged pair's `own_mean` less the `expected` reward."""
        return np.where(self.sums.weight > 0, self.own_mean - self.expected, 0.0)


def _logging_means(population: Population) -> list[Floats]:
    return [population.mean(population.raw_logging)]


def _error_sums(population: Population) -> list[Floats]:
    sums = population.sums
    tables = [
        population.importance,
        population.factor**2 * sums.weight_squares,
        population.importance * (population.own_mean - population.predicted),
        (sums.total - sums.mass * population.predicted) / population.site_mass,
    ]
    return [population.local.by_action(table) for table in tables]


class Populations:
    """The populations of all ``sites``, in ``sections``. ``rewards`` are those of the whole blind log."""

    def __init__(self, sites: Sites, rewards: Rewards) -> None:
        self.sites = sites
        self.rewards = rewards
        logging = Logging.of(sites, rewards)
        self.has_models = rewards.pools_contexts or bool(logging.own)
        modelled = sites.local.map(
            partial(_Modelled.of, reward_predictor(sites, rewards), logging), keep=True
        )
        unlogged = (sites.blind.cells.mass == 0)[sites.blinded] if rewards.has_stand_ins else None
        self.known = _Known(sites.mass, sites.action_share, "propensity" in sites.log.roles.single, unlogged)
        self.sections = modelled.map(partial(Population, self.known))

        (means,) = self.total(_logging_means)
        self._tell(mix=np.where(logging.is_own(len(sites))[:, None], 1.0, ratio(sites.action_share, means)))

        importance, squares, weighted_error, error = self.total(_error_sums)
        # An action that a site never tried moves by the mean error of all of the site's rows.
        offset = np.where(importance > 0, ratio(weighted_error, importance), error.sum(axis=1, keepdims=True))
        self._tell(importance=importance, offset=offset, squares=ratio(squares, importance**2))

    def _tell(self, **figures: Any) -> None:
        self.known = replace(self.known, **figures)
        self.sections = self.sections.map(partial(Population.knowing, known=self.known))

    def total(self, function: Callable[[Population], list[Any]]) -> list[Any]:
        """The sums that a function returns, added over the sections."""
        return self.sections.reduce(function, added)
