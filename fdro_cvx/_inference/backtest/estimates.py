"""What each site showed: a doubly robust estimate from its own population, logging and rewards.

    y = Σₓ p(x) Σₐ Δ(a|x) m(x, a) + Σᵢ pᵢ Δ(aᵢ|xᵢ) / eᵢ × (rᵢ − m(xᵢ, aᵢ))

Δ is the policy, or its difference from the baseline. p is the site's population, e its propensities, and m the
rewards that are expected there. Where a site has enough rows of every pair, y is the mean of its own pairs' means.
"""

from functools import partial

import numpy as np

from ..._core.arrays import Floats
from ..._factored import context_values
from .local import LocalRows, ratio
from .noise import Linear, Noise, site_means
from .populations import Population, Populations, SitePolicy
from .prediction import Estimates


def _untried_sums(contrast: SitePolicy, population: Population) -> list[Floats]:
    """Each site's share of decisions on what it never tried, and of all that the policy makes or that differ."""
    policy = population.policy(contrast)
    untried = (population.known.action_share == 0)[population.site]
    untried |= population.is_filled & (population.size == 0) & (population.never_logged == 0)
    decisions = np.maximum(policy.table + policy.logging * population.smooth_logging, 0.0)
    return [population.mean(table).sum(axis=1) for table in (np.abs(policy.table) * untried, decisions)]


def untried_share(populations: Populations, contrast: SitePolicy) -> Floats:
    """The share of each site's decisions on actions that it never tried, or not in a context that it often saw."""
    return ratio(*populations.total(partial(_untried_sums, contrast)))


def _squares(of_weight: Floats, rows: LocalRows) -> list[float]:
    return [rows.rows.moment(rows.weight * rows.at_pair(of_weight))]


def _covered_sums(contrast: SitePolicy, sites: Floats, population: Population) -> list[float]:
    """The share of the decisions that are wanted, the sum of the rows' importance weights, and its variance."""
    size = np.abs(population.policy(contrast).table) * (1 - population.never_logged)
    size *= sites[population.site, None]
    variance = population.local.total(partial(_squares, size * population.factor))
    return [(population.share * size).sum(), (population.importance * size).sum(), *variance]


def covered_share(populations: Populations, contrast: SitePolicy, sites: Floats) -> float:
    """An upper limit on the share of the decisions that the logging could have made, over sites with these weights.

    It is the mean of the importance weights, which is 1 where the logging overlaps the policy.
    """
    wanted, covered, variance = populations.total(partial(_covered_sums, contrast, sites))
    return float((covered + 3 * np.sqrt(variance)) / wanted) if wanted else 1.0


def _parts(contrast: SitePolicy, ends: Floats, population: Population) -> tuple[Floats, int, Floats, Floats]:
    """A contrast's table on logged pairs, its multiple of the logging, its stand-ins, and what it explains.

    A pair that no site logged counts as in a comparison: as the worst reward, or as the best if it is given up.
    """
    policy = population.policy(contrast)
    unlogged = policy.table * population.never_logged
    table = policy.table - unlogged
    stand_ins = np.maximum(unlogged, 0.0) @ ends[0] + np.minimum(unlogged, 0.0) @ ends[1]
    means = site_means(population)
    explained = (context_values(table, means) + stand_ins)[:, None] + policy.logging * means
    return table, policy.logging, stand_ins[:, None], explained


def _mean_sums(contrast: SitePolicy, ends: Floats, population: Population) -> list[Floats]:
    """Each site's estimate, how far that moves with each action's offset, and the mean of what is explained."""
    table, logging, stand_ins, explained = _parts(contrast, ends, population)
    sums = population.sums
    direct = population.importance * table
    mean = population.share * table * population.expected + direct * population.error
    mean += (sums.mass * stand_ins + logging * sums.total) / population.site_mass
    through_offset = population.share * table - direct
    tables = mean, through_offset, sums.mass * explained / population.site_mass
    return [population.local.by_action(each) for each in tables]


def _linear(
    contrast: SitePolicy, ends: Floats, through_offset: Floats, centre: Floats, population: Population
) -> Linear:
    table, logging, _, explained = _parts(contrast, ends, population)
    indirect = ratio(through_offset, population.known.importance)[population.site]
    return Linear(population.factor * (table + indirect), logging, explained - centre[population.site, None])


def site_estimates(noise: Noise, contrast: SitePolicy) -> Estimates:
    """Each site's estimate for a policy, or for the difference of two."""
    ends = noise.sites.reward_ends
    mean, through_offset, explained = noise.populations.total(partial(_mean_sums, contrast, ends))
    return noise.estimates(
        mean.sum(axis=1), partial(_linear, contrast, ends, through_offset, explained.sum(axis=1))
    )
