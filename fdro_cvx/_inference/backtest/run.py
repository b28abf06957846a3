"""A backtest from end to end: score the sites, choose those that can be used, bound, and build the result."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import shown
from ..._core.descriptions import THIN_SHARE_ATTR, VACUOUS_ATTR
from ..._core.errors import AccuracyWarning, CoverageWarning, recorded_warnings, warn
from ..._core.progress import progress
from ..._data.log import LogData
from ..._factored import advantage_weights
from ..._policies.everywhere import listed_rewards
from ..._policies.given import policy_name
from ..._policies.results import ResultBuilder
from ..._rewards.model import Rewards
from ..._rewards.registry import rewards_of
from ..._sets.kl import KLBall
from ..cross_validation import Procedure
from ..intervals.confidence import warn_if_in_sample
from .estimates import site_estimates
from .evidence import usable_sites, warn_of_thin_evidence
from .new_site import MOST_TESTS, new_site_bounds
from .next_period import LEAST_HISTORY, next_period_bounds
from .noise import Noise
from .policies import Scored, given_policy, learned_policy, learning_attrs, learning_notes, refuse_in_sample
from .populations import LocalPolicy, Population, Populations, SitePolicy
from .prediction import Bounds, Estimates
from .radii import measured_context_radius, restating_radii
from .sites import Sites
from .words import backtest_in_words

# The least standard error of a site's estimate, as a share of the rewards' range.
_LEAST_ERROR = 1e-6

_LONG_NAMES = {
    "value_bound": "value that a new site is no worse than, at the stated confidence",
    "advantage_bound": "least gain over the baseline at a new site, at the stated confidence",
    "reward_radius": "least KL radius of the rewards at which the worst-case value reaches its bound",
    "effect_radius": "least KL radius of the effect at which the worst-case advantage reaches its bound",
    "site_value": "value that the site showed",
    "site_value_error": "standard error of the site's value",
    "site_value_bound": "bound on the site's value, made without it and widened by its sampling error",
    "site_value_held": "whether the site's value was no worse than its bound",
    "site_advantage": "gain over the baseline that the site showed",
    "site_advantage_error": "standard error of the site's gain",
    "site_advantage_bound": "bound on the site's gain, made without it and widened by its sampling error",
    "site_advantage_held": "whether the site's gain was at least its bound",
}


@dataclass(frozen=True, eq=False)
class _Figure:
    """All that a backtest finds for the value or for the advantage, in the package's sign.

    The arrays run over the usable sites. ``is_vacuous`` if the bound is the worst that the rewards allow.
    """

    nominal: float
    bound: float
    is_vacuous: bool
    site_mean: Floats
    site_error: Floats
    site_bound: Floats


def _possible_range(ends: Floats, policy: LocalPolicy) -> tuple[float, float]:
    """The least and the greatest mean that the log's rewards allow a policy or a difference, in any population."""
    worst, best = ends
    added = advantage_weights(policy.table, 1)
    given_up = advantage_weights(policy.table, -1)
    logging = policy.logging * np.array([worst.min(), best.max()])
    lowest = (added @ worst - given_up @ best).min() + logging.min()
    return float(lowest), float((added @ best - given_up @ worst).max() + logging.max())


def _local_range(ends: Floats, policy: SitePolicy, population: Population) -> tuple[float, float]:
    return _possible_range(ends, population.policy(policy))


def _widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return float(np.min(ranges)), float(np.max(ranges))


def _bounds(sites: Sites, found: Estimates, kept: Integers, confidence: float, learned: bool) -> Bounds:
    """The bounds from the kept sites' estimates."""
    past = found.take(kept)
    least = np.full(len(kept), (_LEAST_ERROR * (np.ptp(sites.reward_ends) or 1.0)) ** 2)
    if (np.maximum(past.variance, past.mean**2) < _LEAST_ERROR * least).all():
        # This is the gain of a policy that does just what the baseline does.
        is_tested = np.arange(len(kept)) >= LEAST_HISTORY * sites.forward
        return Bounds(0.0, np.where(is_tested, np.minimum(past.mean, 0.0), np.nan))
    if learned:
        # A site whose policy happens to be the baseline shows no noise, but knows no more than the others.
        rows = sites.effective_rows[kept]
        least += sites.pooled(past.variance * rows) / sites.pooled(np.ones(len(kept))) / rows / 2
    past = replace(past, variance=np.maximum(past.variance, least))
    if sites.forward:
        return next_period_bounds(past, kept, len(sites), confidence)
    return new_site_bounds(past, confidence, learned)


def _figure(noise: Noise, policy: Scored, kept: Integers, confidence: float) -> _Figure:
    """Estimate a policy or a difference at each site, and bound it within what the rewards allow."""
    sites = noise.sites
    found = site_estimates(noise, policy.local)
    bounds = _bounds(sites, found, kept, confidence, policy.is_learned)
    possible = noise.populations.sections.reduce(
        partial(_local_range, sites.reward_ends, policy.local), _widest
    )
    lowest, highest = _possible_range(sites.reward_ends, policy.whole)
    return _Figure(
        float(np.clip(np.average(found.mean, weights=sites.mass * policy.has_policy), *possible)),
        float(np.clip(bounds.new, lowest, highest)),
        bounds.new <= lowest < highest,
        np.clip(found.mean[kept], *possible),
        found.error[kept],
        np.clip(bounds.by_site, *possible),
    )


def _warn_of_empty_bounds(log: LogData, figures: dict[str, _Figure], radii: dict[str, float]) -> None:
    """Warn of a bound that says nothing, and of one that no radius restates."""
    if np.ptp(log.store.ends) == 0:
        warn("Every logged reward is the same, so the bounds allow for no other.", CoverageWarning)
    for (name, figure), (radius_name, radius) in zip(figures.items(), radii.items(), strict=True):
        if figure.is_vacuous:
            warn(
                f"The {name}'s bound is no better than the worst that the logged rewards allow, so it says "
                "nothing. Use more sites or periods, larger ones, or a lower confidence.",
                AccuracyWarning,
            )
        if np.isinf(radius):
            warn(
                f"No radius makes compare_policies as cautious as the {name}'s bound, since a KL ball reaches only "
                f"the rewards that each pair has had. So {radius_name} is infinite. The bound itself stands.",
                AccuracyWarning,
            )


def _add_figures(builder: ResultBuilder, figures: dict[str, _Figure], tested: Array) -> None:
    """Add the figures, with those of the ``tested`` sites. An advantage is good when positive, for a loss too."""
    for name, figure in figures.items():
        add = builder.add_signed if name == "value" else builder.add
        add(f"{name}_bound", figure.bound)
        add(f"nominal_{name}", figure.nominal)
        add(f"site_{name}", figure.site_mean[tested], ("site",))
        builder.add(f"site_{name}_error", figure.site_error[tested], ("site",))
        add(f"site_{name}_bound", figure.site_bound[tested], ("site",))
        builder.add(f"site_{name}_held", (figure.site_mean >= figure.site_bound)[tested], ("site",))
    builder.add_direction()


def _rewards(sites: Sites, reward_model: Any) -> tuple[Rewards, Rewards]:
    """The rewards of the contexts that the sites' log lists, and of those of the blind log."""
    rewards = listed_rewards(sites.modelled, reward_model)
    if len(sites.columns) == len(sites.log.roles.context):
        return rewards, rewards
    # Without the column of sites, a sample's contexts may look few enough for the empirical model.
    is_auto = isinstance(reward_model, str) and reward_model == "auto"
    model = "fitted" if is_auto and not sites.store.lists_contexts else reward_model
    return rewards, rewards_of(sites.blind, model)


def _sample_attrs(populations: Populations, is_gathered: bool, attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes, with a note on what rests on the store's sample, if anything does."""
    if populations.has_models:
        sampled = f"the models, any policy learned with them, and the {'restated ' * is_gathered}radii rest"
    elif not is_gathered:
        sampled = "context_radius rests"
    else:
        return attrs
    what = f"The sites' figures are sums over all rows, but {sampled}"
    return populations.sites.store.sample_attrs(attrs, what)


def backtest_result(
    sites: Sites, policy: Any, baseline: Any, reward_model: Any, confidence: float
) -> xr.Dataset:
    """Backtest a fixed ``policy``, or one that a `Procedure` learns."""
    log = sites.given
    with recorded_warnings() as warnings, progress("Backtesting"):
        refuse_in_sample(policy, log)
        rewards, blind_rewards = _rewards(sites, reward_model)
        if isinstance(baseline, xr.Dataset):
            known = listed_rewards(log, reward_model)
            warn_if_in_sample([baseline], known, known.worst(KLBall(0)))
        populations = Populations(sites, blind_rewards)
        old = given_policy(baseline, populations, rewards, "The baseline")
        if isinstance(policy, Procedure):
            new = learned_policy(policy, populations, old)
        else:
            new = given_policy(policy, populations, rewards, "The policy")
        contrasts = {"value": new, "advantage": new - old}
        local = {name: contrast.local for name, contrast in contrasts.items()}
        kept, notes = usable_sites(populations, local, new.has_policy)
        thin_share = warn_of_thin_evidence(populations, contrasts, kept, new.table, old.table)
        noise = Noise(populations)
        figures = {name: _figure(noise, contrast, kept, confidence) for name, contrast in contrasts.items()}
        gathered = sites.whole.gathered(rewards=False)
        people, _ = (gathered or sites.whole.sampled).with_columns(sites.columns)
        context_radius, on_radius = measured_context_radius(sites, kept, people)
        bounds = {name: figure.bound for name, figure in figures.items()}
        radii = restating_radii(rewards, new.table, old.table, context_radius, bounds)
        _warn_of_empty_bounds(log, figures, radii)
    tested = ~np.isnan(figures["value"].site_bound)
    if sites.forward:
        first = sites.labels[kept[tested][0]]
        notes.append(f"The periods before {shown(first)} only start the predictions, and are not listed.")
    elif len(kept) > MOST_TESTS:
        notes.append(
            f"To save time, each site's own bounds were made without one of {MOST_TESTS} groups of sites."
        )
    notes += [*learning_notes(sites, new), *on_radius]

    builder = ResultBuilder(rewards.layout, "backtest", rewards.name)
    builder.coords["site"] = sites.labels[kept[tested]]
    _add_figures(builder, figures, tested)
    for name, radius in {"context_radius": context_radius, **radii}.items():
        builder.add(name, radius)
    attrs = {
        **(learning_attrs(policy) if isinstance(policy, Procedure) else {"policy_name": policy_name(policy)}),
        "by": sites.by,
        "forward": int(sites.forward),
        "confidence": confidence,
        "baseline": policy_name(baseline),
        THIN_SHARE_ATTR: thin_share,
    }
    if figures["value"].is_vacuous:
        attrs[VACUOUS_ATTR] = log.sign * figures["value"].bound
    if notes or "notes" in builder.attrs:
        attrs["notes"] = "\n".join([*log.notes, *notes])
    attrs = _sample_attrs(populations, gathered is not None, attrs)
    notes = [note for note in attrs.get("notes", "").splitlines() if note not in log.notes]
    result = builder.dataset(warnings, attrs, _LONG_NAMES)
    vacuous = {name: figure.is_vacuous for name, figure in figures.items()}
    return result.assign_attrs(in_words="\n".join([*backtest_in_words(result, sites.noun, vacuous), *notes]))
