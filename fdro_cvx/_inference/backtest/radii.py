"""The KL radii at which a comparison on the whole log says what a backtest's bounds say."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._core.arrays import Floats, Integers, totals
from ..._core.checks import percent
from ..._core.errors import CoverageWarning, warn
from ..._core.progress import tracked
from ..._data.log import LogData
from ..._factored import context_advantages, context_values, robust_value
from ..._policies.objective import context_steps
from ..._rewards.model import Rewards
from ..._sets.kl import KLBall
from ..break_even import least_radius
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


def _rough_shifts(sites: Sites, log: LogData, site: Integers) -> Floats:
    """How unusual each site's population looks: the sum of its columns' divergences, less their bias.

    ``site`` is that of each row of the ``log``, which is in memory.
    """
    from scipy.special import rel_entr

    rows = log.rows
    contexts = log.contexts
    effective_rows = replace(rows, cluster=None).effective_units_by(site, len(sites))
    shifts = np.zeros(len(sites))
    for name, column in contexts.columns.items():
        code, levels = pd.factorize(column, sort=name in contexts.numeric, use_na_sentinel=False)
        code = code * _BINS // len(levels) if len(levels) > _BINS else code
        key = site * _BINS + code[rows.context]
        mass = totals(key, rows.mass, len(sites) * _BINS).reshape(-1, _BINS)
        rest = mass.sum(axis=0) - (1 - 1e-3) * mass
        shifts += rel_entr(*(each / each.sum(axis=1, keepdims=True) for each in (mass, rest))).sum(axis=1)
        shifts -= code.max() / (2 * effective_rows)
    return shifts


def measured_context_radius(sites: Sites, kept: Integers, log: LogData) -> tuple[float, list[str]]:
    """The largest divergence of a kept site's population from all the rest, and a note if not all were measured.

    ``log`` is the blind log in memory, or its sample.
    """
    if log.contexts.size == 1:
        return 0.0, []
    of_row = sites.coding.site[log.rows.fold]
    most = np.clip(_MOST_ROWS // len(of_row), _LEAST_SITES, _MOST_SITES)
    chosen = kept[np.argsort(-_rough_shifts(sites, log, of_row)[kept], kind="stable")][:most]
    radius = 0.0
    unseen = []
    classified = 0
    for site in tracked(chosen, "The sites' populations"):
        samples = level_against_rest(log, of_row == site, sites.name(site), quiet=True)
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
        "reward_radius": least_radius(lambda radius: value(radius) - bounds["value"] - rounding),
        "effect_radius": least_radius(lambda radius: advantage(radius) - bounds["advantage"] - rounding),
    }
