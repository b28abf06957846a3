"""How far the population must shift before a policy loses to the baseline."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Floats
from .._core.checks import percent
from .._core.errors import CoverageWarning, recorded_warnings, warn
from .._core.results import result
from .._factored import context_advantages
from .._inference.break_even import erasing_shift
from .._inference.radius_words import break_even_in_words
from .._policies.given import policy_name, policy_table
from .._rewards.model import Rewards, swept
from .._rewards.registry import rewards_of
from .._rewards.warnings import THIN_ROWS, warn_of_saturation, warn_of_thin_pairs
from .._sets.base import UncertaintySet, check_set
from .._worst_case.problem import swept_radii
from .log import BanditLog, log_or_table


def _warn_of_thin_baseline(rewards: Rewards, given_up: Floats) -> None:
    if rewards.evidence is None:
        return
    thin = np.where(rewards.evidence < THIN_ROWS - 1e-9, given_up, 0.0)
    if thin.sum(axis=1).max() >= 0.01:
        decisions = rewards.layout.context_probability[:, None] * thin
        warn(
            f"{percent(decisions.sum())} of the baseline's decisions are replaced on the evidence of fewer "
            f"than {THIN_ROWS} rows, such as {rewards.layout.describe(int(decisions.argmax()))}. A pair that "
            "was never logged counts in the baseline's favour. Use coarser context columns, or more data.",
            CoverageWarning,
        )


def break_even_radius(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    baseline: Any,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
) -> xr.Dataset:
    """The smallest KL shift of the population that erases a policy's advantage over the baseline.

    Both policies meet the same population and the same rewards. The estimated rewards are taken
    as they stand, so judge a learned policy on rows that it has not seen.

    Parameters
    ----------
    data, policy, reward_set, reward_model
        As for :func:`evaluate_policy`. A list of reward radii gives one answer for each.
    baseline
        The policy to beat, in any form that ``policy`` takes.

    Returns
    -------
    xarray.Dataset
        ``context_radius``: 0 if the shift of rewards alone erases the advantage, and otherwise
        infinite if the policy loses in no context. ``context_advantage`` is the least that it gains in
        each context, and ``context_probability`` is the population at which it breaks even (NaN if there
        is none). The attribute ``in_words`` says what the radius means, in one line for each reward radius.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"area": list("aabb"), "plan": ["old", "new"] * 2, "n": [50, 50, 30, 30]})
    >>> frame["reward"] = [0.3, 0.5, 0.4, 0.3]
    >>> log = fd.BanditLog(frame, context=["area"], action="plan", reward="reward", count="n")
    >>> found = fd.break_even_radius(log, "new", baseline="old", reward_set=fd.KLBall(0))
    >>> round(found.context_radius.item(), 4)
    0.174
    """
    sweep = swept_radii(check_set(reward_set, "reward_set"))
    with recorded_warnings() as warnings:
        rewards = rewards_of(log_or_table(data), reward_model)
        layout = rewards.layout
        nominal = rewards.layout.context_probability
        new, old = (
            policy_table(given, layout.contexts, layout.actions, lambda: rewards.logging_policy)
            for given in (policy, baseline)
        )
        best = rewards.best(reward_set)
        worst = rewards.worst(reward_set)
        advantage = context_advantages(new, old, worst.q, best.q)
        if np.isnan(advantage).any():
            raise ValueError("The reward set has no certified point for a pair that is used. Loosen it.")
        radii, populations = zip(*(erasing_shift(step, nominal) for step in advantage), strict=True)
        population = populations[0] if np.isfinite(radii[0]) else nominal
        warn_of_thin_pairs(rewards, np.maximum(new - old, 0), population)
        _warn_of_thin_baseline(rewards, np.maximum(old - new, 0))
        warn_of_saturation(rewards, worst, reward_set, new)
    variables = {
        "context_radius": swept("reward_radius", sweep, (), np.array(radii)),
        "context_advantage": swept("reward_radius", sweep, ("context",), advantage),
        "context_probability": swept("reward_radius", sweep, ("context",), np.array(populations)),
        "nominal_context_probability": (("context",), nominal.copy()),
        "higher_is_better": ((), layout.sign > 0),
    }
    coords = layout.coords() | ({"reward_radius": list(sweep)} if sweep else {})
    del coords["action"]
    prefixes = [f"Reward radius {radius:g}: " for radius in sweep] if sweep else [""]
    attrs = {
        "method": "break-even radius",
        "in_words": "\n".join(
            p + break_even_in_words(radius) for p, radius in zip(prefixes, radii, strict=True)
        ),
        "policy_name": policy_name(policy),
        "baseline": policy_name(baseline),
        **reward_set._attrs("reward_set"),
        "reward_model": rewards.name,
    }
    return result(variables, coords, warnings=warnings, **layout.attrs, **attrs)
