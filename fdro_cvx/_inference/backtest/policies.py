"""The policy that each site is scored by: a fixed one, or one that was learned without the site."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from ..._core.arrays import Array, Floats
from ..._core.checks import percent
from ..._core.errors import AccuracyWarning, CoverageWarning, InSampleWarning, warn
from ..._core.progress import tracked
from ..._data.contexts import Contexts
from ..._data.frames import candidates
from ..._data.log import LogData
from ..._policies.constraints.base import constraint_attrs
from ..._policies.given import is_logging, table_for
from ..._rewards.model import Rewards
from ..._rewards.registry import rewards_of
from ..._sets.kl import KLBall
from ..cross_validation import Procedure, extended_table
from .estimates import LocalPolicy
from .populations import Populations
from .sites import Sites

# With more sites than this, a policy is learned without each of so many groups of them.
MOST_FITS = 20


@dataclass(frozen=True, eq=False)
class Scored:
    """A policy, or a difference, on the sites' ``local`` contexts and on those of the ``whole`` log.

    For a policy class, the second is learned from all sites. Its ``table`` is the same with the whole log's
    logging written out. ``has_policy`` is false for a period that has no earlier one to learn from.
    """

    local: LocalPolicy
    whole: LocalPolicy
    table: Floats
    has_policy: Array
    is_learned: bool = False

    def __sub__(self, other: Self) -> "Scored":
        return Scored(
            self.local - other.local,
            self.whole - other.whole,
            self.table - other.table,
            self.has_policy,
            self.is_learned,
        )


def refuse_in_sample(policy: Any, log: LogData) -> None:
    """Refuse a fit that was learned from this log's rows, under any built-in model or choice of its columns."""
    if not isinstance(policy, xr.Dataset) or "policy_class" not in policy.attrs:
        return
    same_names = all(
        policy.attrs.get(f"{role}_column") == log.roles.single[role] for role in ("action", "reward")
    )
    if not same_names or policy.attrs.get("rows") != round(log.rows.total_count):
        return
    remedy = f"Pass its class, {policy.attrs['policy_class']}, to have it learned without each site."
    model = policy.attrs.get("reward_model")
    columns = list(Contexts.from_coords(policy).columns) if "nominal_q_value" in policy else None
    if model not in ("empirical", "fitted") or columns is None or not set(columns) <= set(log.roles.context):
        warn(
            "This fit was learned from a log with as many rows as this one. If they are the same rows, it has "
            f"seen every site, and the bounds are optimistic. {remedy}",
            InSampleWarning,
        )
        return
    found = log.sign * rewards_of(log.with_columns(columns)[0], model).worst(KLBall(0)).nominal_q
    stored = policy["nominal_q_value"].transpose("context", "action").values
    # The fit may have had other costs, which move all of an action's rewards alike.
    costs = found.shape == stored.shape and len(found) > 2 and np.ptp(found, axis=0).any()
    if found.shape == stored.shape and np.allclose(
        found - costs * found[0], stored - costs * stored[0], rtol=0, atol=1e-9 * np.abs(found).max()
    ):
        raise ValueError(f"This fit was learned from this same log, so it has seen every site. {remedy}")


def given_policy(policy: Any, populations: Populations, rewards: Rewards, what: str) -> Scored:
    """A fixed policy in any form, with the ``rewards`` of the user's log. "logging" is each site's own."""
    try:
        table = table_for(policy, rewards)
    except ValueError as error:
        raise ValueError(f"{what} cannot be evaluated. {error}") from error
    everywhere = np.ones(len(populations.sites), dtype=bool)
    if is_logging(policy, rewards.layout.actions):
        nothing = np.zeros((len(populations.site), populations.actions))
        return Scored(LocalPolicy(nothing, 1), LocalPolicy(np.zeros(table.shape), 1), table, everywhere)
    return Scored(LocalPolicy(table[populations.listed_context]), LocalPolicy(table), table, everywhere)


def _refuse_site_column(procedure: Procedure, sites: Sites) -> None:
    if candidates(list(procedure.policy_class.columns or ()), sites.by):
        raise ValueError(
            f"{procedure.policy_class!r} looks at {sites.by!r}, and so has no rule for a new {sites.noun}. "
            "Leave that column out of the policy's."
        )


def learned_policy(procedure: Procedure, populations: Populations, baseline: Scored) -> Scored:
    """The policies of a class, each learned without a site or a group of them. Unseen labels follow the baseline."""
    sites = populations.sites
    log = sites.blind
    _refuse_site_column(procedure, sites)
    if sites.clusters_span_sites:
        warn(
            f"Some clusters span several levels of {sites.by!r}, so a {sites.noun} is not independent of the rows "
            "that its policy was learned from, and the bounds may be optimistic.",
            AccuracyWarning,
        )
    to_beat = "logging" if baseline.local.logging else sites.blind_table(baseline.table)
    procedure = procedure.against(to_beat, populations.rewards)
    (whole,), _ = procedure.learn(log, populations.rewards, warn=True)
    fallback = baseline.local.table + baseline.local.logging * populations.smooth_logging
    table = fallback.copy()
    unseen = np.zeros(len(table), dtype=bool)
    groups = sites.groups(MOST_FITS)
    for group in tracked(range(sites.forward, groups.max() + 1), f"Learning without each {sites.noun}"):
        held = groups[populations.site] == group
        part = log.subset(sites.training(groups, group))
        name = sites.name(int(np.argmax(groups == group))) + (" and later periods" if sites.forward else "")
        (rule,), _ = procedure.learn_without(part, name)
        contexts = log.contexts.take(populations.context[held])
        table[held], unseen[held] = extended_table(rule, part.contexts, contexts, fallback[held])
    if (share := float(populations.share @ unseen) / len(sites)) >= 0.01:
        example = log.contexts.describe(int(populations.context[np.argmax(unseen)]))
        warn(
            f"On average {percent(share)} of a {sites.noun} has a level that its policy never saw, such as "
            f"{example}, and follows the baseline. Let the policy look at fewer or coarser columns.",
            CoverageWarning,
        )
    final = whole.probabilities(log.contexts)[sites.blinded]
    return Scored(LocalPolicy(table), LocalPolicy(final), final, groups >= sites.forward, is_learned=True)


def learning_notes(sites: Sites, policy: Scored) -> list[str]:
    """A note if the policy was learned without groups of sites, and not without each."""
    if not policy.is_learned or sites.groups(MOST_FITS).max() + 1 == len(sites):
        return []
    if sites.forward:
        return [
            f"To save time, the policy was learned anew at {MOST_FITS} points in time, not for each period."
        ]
    return [
        f"To save time, the policy was learned without each of {MOST_FITS} groups of sites, not each site."
    ]


def learning_attrs(procedure: Procedure) -> dict[str, Any]:
    """The attributes that say how a policy class was learned."""
    shift = procedure.shift
    return {
        **procedure.policy_class._attrs("policy_class"),
        **shift.context_set._attrs("context_set"),
        **shift.reward_set._attrs("reward_set"),
        **(shift.effect_set._attrs("effect_set") if shift.has_effect_set else {}),
        **constraint_attrs(procedure.constraints),
        "objective": procedure.objective,
        "seed": procedure.seed,
    }
