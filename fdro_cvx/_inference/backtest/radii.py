"""The KL radii at which a comparison on the whole log says what a backtest's bounds say."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from ..._core.arrays import Floats, Integers, totals
from ..._core.checks import percent
from ..._core.errors import CoverageWarning, warn
from ..._core.progress import tracked
from ..._factored import context_advantages, context_values, robust_value
from ..._policies.objective import context_steps
from ..._rewards.model import Rewards
from ..._sets.kl import KLBall
from ..calibration.context_shift import column_shifts, context_shift
from ..calibration.radii import level_against_rest
from .sites import Sites

# Measuring one site's shift takes passes over the whole log. So it is done for the most unusual sites only, until
# so many rows have been read, so many classifiers fitted, or so many sites measured, but for a few at least.
_MOST_ROWS = 2_000_000
_MOST_CLASSIFIED = 20
_MOST_SITES = 200
_LEAST_SITES = 5
_BINS = 10
_MOST_UNSEEN = 0.05

# At this radius, a reward of any mass that a log can hold has all of its pair's mass.
_SATURATED = 64.0
_FIRST_RADIUS = 1e-3


def _rough_shifts(sites: Sites) -> Floats:
    """How unusual each site's population looks: the sum of its columns' divergences, less their bias."""
    from scipy.special import rel_entr

    rows = sites.rows
    contexts = sites.blind.contexts
    shifts = np.zeros(len(sites))
    for name, column in contexts.columns.items():
        code, levels = pd.factorize(column, sort=name in contexts.numeric, use_na_sentinel=False)
        code = code * _BINS // len(levels) if len(levels) > _BINS else code
        key = sites.of_row * _BINS + code[rows.context]
        mass = totals(key, rows.mass, len(sites) * _BINS).reshape(-1, _BINS)
        rest = mass.sum(axis=0) - (1 - 1e-3) * mass
        shifts += rel_entr(mass / sites.mass[:, None], rest / rest.sum(axis=1, keepdims=True)).sum(axis=1)
        shifts -= code.max() / (2 * sites.effective_rows)
    return shifts


def measured_context_radius(sites: Sites, kept: Integers) -> tuple[float, list[str]]:
    """The largest divergence of a kept site's population from all the rest, and a note if not all were measured."""
    if sites.blind.contexts.size == 1:
        return 0.0, []
    most = np.clip(_MOST_ROWS // len(sites.site), _LEAST_SITES, _MOST_SITES)
    chosen = kept[np.argsort(-_rough_shifts(sites)[kept], kind="stable")][:most]
    radius = 0.0
    unseen = []
    classified = 0
    for site in tracked(chosen, "The sites' populations"):
        samples = level_against_rest(sites.blind, sites.site == site, sites.name(site), quiet=True)
        unseen.append(samples.unseen_share)
        if len(samples.target):
            estimates, method = context_shift(samples, column_shifts(samples))
            radius = max(radius, *(estimate.value for estimate in estimates))
            classified += method == "model"
        if classified == _MOST_CLASSIFIED:
            break
    if (share := sum(unseen) / len(unseen)) > _MOST_UNSEEN:
        warn(
            f"On average {percent(share)} of a measured {sites.noun} has contexts that no other had. The bounds "
            "allow for that, but context_radius describes only the rest. Use fewer or coarser context columns.",
            CoverageWarning,
        )
    note = f"To save time, context_radius was measured at the {len(unseen)} {sites.noun}s that look most unusual."
    return radius, [note] if len(unseen) < len(kept) else []


def _smallest_radius(figure: Callable[[float], float], bound: float, rounding: float) -> float:
    """The least radius at which a figure that falls with the radius is at most the bound, or infinity."""
    from scipy.optimize import brentq

    # A worst case falls about in proportion to the root of the radius.
    @cache
    def excess(root: float) -> float:
        return figure(root**2) - bound - rounding

    if excess(0.0) <= 0:
        return 0.0
    low = 0.0
    high = np.sqrt(_FIRST_RADIUS)
    while excess(high) > 0:
        if high**2 >= _SATURATED:
            return np.inf
        low = high
        high *= 4
    root = brentq(excess, low, high, xtol=1e-12, rtol=1e-6)
    return float((root * (1 + 3e-6) + 3e-12) ** 2)


def restating_radii(
    rewards: Rewards, policy: Floats, baseline: Floats, context_radius: float, bounds: dict[str, float]
) -> dict[str, float]:
    """The reward radius that reaches the value's bound, and the effect radius that reaches the advantage's.

    The tables are on the contexts of the ``rewards``. A radius is infinite if none is large enough.
    """
    (context_set,) = context_steps(KLBall(context_radius))
    rounding = 1e-12 * float(np.abs(rewards.worst(KLBall(0)).q).max())

    def worst(values: Floats) -> float:
        return robust_value(values, rewards.layout.population, context_set, distribution=False).value.item()

    def value(radius: float) -> float:
        return worst(context_values(policy, rewards.worst(KLBall(radius)).q))

    def advantage(radius: float) -> float:
        ball = KLBall(radius)
        return worst(context_advantages(policy, baseline, rewards.worst(ball).q, rewards.best(ball).q))

    return {
        "reward_radius": _smallest_radius(value, bounds["value"], rounding),
        "effect_radius": _smallest_radius(advantage, bounds["advantage"], rounding),
    }
