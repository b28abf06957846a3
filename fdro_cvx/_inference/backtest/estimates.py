"""What each site showed: a doubly robust estimate from its own population, logging and rewards.

    y = Σₓ p(x) Σₐ Δ(a|x) m(x, a) + Σᵢ pᵢ Δ(aᵢ|xᵢ) / eᵢ × (rᵢ − m(xᵢ, aᵢ))

Δ is the policy, or its difference from the baseline. p is the site's population, e its propensities, and m the
rewards that are expected there. Where a site has enough rows of every pair, y is the mean of its own pairs' means.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats
from ..._factored import context_values
from ..intervals.estimator import reward_ends
from .noise import Noise
from .populations import Populations, ratio
from .prediction import Estimates


@dataclass(frozen=True, eq=False)
class LocalPolicy:
    """A ``table`` over (local context, action), plus a multiple of each site's own ``logging`` policy."""

    table: Floats
    logging: int = 0

    def __sub__(self, other: Self) -> "LocalPolicy":
        change = self.table - other.table
        return LocalPolicy(np.where(np.abs(change) > 1e-9, change, 0.0), self.logging - other.logging)


def _never_logged(populations: Populations) -> Floats:
    """The table that is 1 for the pairs that the reward model replaces by a stand-in, since no site logged them."""
    unlogged = populations.sites.blind.cells.mass[populations.context] == 0
    return 1.0 * (unlogged & populations.rewards.has_stand_ins)


def _decisions(populations: Populations, policy: LocalPolicy) -> Floats:
    """The share of each site's decisions that a policy makes, or that two policies make differently."""
    table = policy.table + policy.logging * populations.smooth_logging
    return populations.mean(np.maximum(table, 0.0)).sum(axis=1)


def untried_share(populations: Populations, policy: LocalPolicy) -> Floats:
    """The share of each site's decisions on actions that it never tried, or not in a context that it often saw."""
    untried = (populations.action_share == 0)[populations.site]
    untried |= populations.is_filled & (populations.size == 0) & (_never_logged(populations) == 0)
    return ratio(
        populations.mean(np.abs(policy.table) * untried).sum(axis=1), _decisions(populations, policy)
    )


def covered_share(populations: Populations, policy: LocalPolicy, sites: Floats) -> float:
    """An upper limit on the share of the decisions that the logging could have made, over sites with these weights.

    It is the mean of the importance weights, which is 1 where the logging overlaps the policy.
    """
    size = np.abs(policy.table) * (1 - _never_logged(populations))
    terms = sites[populations.sites.of_row] * populations.importance * populations.at_pair(size)
    wanted = sites @ populations.mean(size).sum(axis=1)
    return float((terms.sum() + 3 * np.sqrt(populations.rows.moment(terms))) / wanted) if wanted else 1.0


def site_estimates(populations: Populations, noise: Noise, policy: LocalPolicy) -> Estimates:
    """Each site's estimate for a policy, or for the difference of two.

    A pair that no site logged counts as in a comparison: as the worst reward, or as the best if it is given up.
    """
    sites = populations.sites
    unlogged = policy.table * _never_logged(populations)
    table = policy.table - unlogged
    worst, best = reward_ends(sites.blind, 1)
    stand_ins = np.maximum(unlogged, 0.0) @ worst + np.minimum(unlogged, 0.0) @ best
    direct = populations.importance * populations.at_pair(table)
    mean = populations.mean(table * populations.expected).sum(axis=1)
    mean += sites.total(direct * populations.error + populations.row_share * stand_ins[populations.local])
    mean += policy.logging * sites.total(populations.row_share * populations.reward)

    # The estimate is linear in the site's rewards, and these are its coefficients.
    through_offset = populations.mean(table) - populations.by_action(direct)
    coefficient = direct + populations.at_action(through_offset) * populations.action_weight
    coefficient += policy.logging * populations.row_share
    of_context = context_values(table, noise.means) + stand_ins
    explained = of_context[populations.local] + policy.logging * populations.at_pair(noise.means)
    return noise.estimates(mean, coefficient, explained)
