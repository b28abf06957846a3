"""Which sites can be scored, and the warnings for those that leave the bounds on thin evidence."""

import numpy as np

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import listed, percent
from ..._core.errors import CoverageWarning, warn
from ..._data.frames import counted
from ..._factored import advantage_weights
from ..._rewards.warnings import warn_of_thin_baseline, warn_of_thin_pairs
from .estimates import covered_share, untried_share
from .next_period import LEAST_HISTORY
from .policies import Scored
from .populations import Populations, SitePolicy

_LEAST_SITES = 3
_FEW_SITES = 5
_LEAST_ROWS = 10
_MOST_UNTRIED = 0.2
_LEAST_COVERED = 0.9


def usable_sites(
    populations: Populations, contrasts: dict[str, SitePolicy], has_policy: Array
) -> tuple[Integers, list[str]]:
    """The sites on which the bounds rest, and notes on those that were left out."""
    sites = populations.sites
    untried = np.max([untried_share(populations, contrast) for contrast in contrasts.values()], axis=0)
    reasons = {
        f"for having fewer than {_LEAST_ROWS} effective rows": sites.effective_rows < _LEAST_ROWS - 1e-9,
        "for never having tried actions that the policy or the baseline takes": untried > _MOST_UNTRIED,
    }
    usable = has_policy.copy()
    notes = []
    for reason, found in reasons.items():
        if (out := usable & found).any():
            notes.append(
                f"The bounds leave out {counted(out.sum(), sites.noun)} {reason}: {listed(sites.labels[out])}."
            )
            usable &= ~out
    kept = np.flatnonzero(usable)
    least = LEAST_HISTORY + 1 if sites.forward else _LEAST_SITES
    if len(kept) < least:
        raise ValueError(
            f"There are too few {sites.noun}s: a bound needs {least} that can be scored, and {sites.by!r} "
            f"has {len(kept)}. {' '.join([*notes, ''])}Use more {sites.noun}s, or state the shift yourself with "
            "compare_policies or cross_validate."
        )
    if len(kept) < _FEW_SITES:
        warn(
            f"There are too few {sites.noun}s to see how much they differ: the bounds rest on {len(kept)}, so they "
            f"are wide and lean on the assumption of normal differences. Use {_FEW_SITES} or more.",
            CoverageWarning,
        )
    if (share := sites.mass[has_policy & ~usable].sum() / sites.mass.sum()) > _MOST_UNTRIED:
        warn(
            f"{percent(share)} of the log lies in {sites.noun}s that were left out, and the bounds speak only for "
            f"{sites.noun}s like the rest. {' '.join(notes)}",
            CoverageWarning,
        )
    return kept, notes


def warn_of_thin_evidence(
    populations: Populations, contrasts: dict[str, Scored], kept: Integers, new: Floats, old: Floats
) -> float:
    """Warn where the log hardly tried what the policy or the baseline does, and return the policy's thin share."""
    sites = populations.sites
    rewards = populations.rewards
    weight = np.zeros(len(sites))
    weight[kept] = 1.0
    covered = min(covered_share(populations, contrast.local, weight) for contrast in contrasts.values())
    if covered < _LEAST_COVERED:
        warn(
            f"The {sites.noun}s' own rows cover only about {percent(covered)} of the decisions. The rest are actions "
            "that were hardly ever taken in those contexts, or the propensities are wrong. There the bounds rest "
            "on a model, and may be optimistic.",
            CoverageWarning,
        )
    share = rewards.layout.context_probability @ sites.blind_table(new)
    seldom = ((sites.action_share[kept] > 0).sum(axis=0) < _LEAST_SITES) & (share > 0)
    if share[seldom].sum() > _MOST_UNTRIED:
        warn(
            f"{percent(share[seldom].sum())} of the policy's decisions take {listed(sites.log.actions[seldom])}, which "
            f"fewer than {_LEAST_SITES} of the scored {sites.noun}s tried. The bounds do not speak for those.",
            CoverageWarning,
        )
    if not contrasts["advantage"].whole.logging:
        warn_of_thin_baseline(rewards, advantage_weights(sites.blind_table(new - old), -1))
    return warn_of_thin_pairs(rewards, sites.blind_table(new), rewards.layout.context_probability)
