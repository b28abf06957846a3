"""How far the population or the rewards must shift before a policy loses to the baseline."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._core.errors import recorded_warnings
from .._data.store import constant
from .._factored import advantage_weights
from .._inference.break_even import context_gains, erasing_effect, erasing_shift
from .._inference.radius_words import break_even_in_words, parting_in_words
from .._policies.baseline import check_baseline
from .._policies.given import policy_name, table_for
from .._policies.layers import Shift, layers_of
from .._policies.results import REWARD_SWEEP, ResultBuilder
from .._rewards.warnings import warn_of_saturation, warn_of_thin_baseline, warn_of_thin_pairs
from .._sets.base import UncertaintySet, check_set
from .._sets.kl import KLBall
from .._worst_case.problem import swept_radii
from .log import BanditLog, log_or_table


def break_even_radius(
    data: BanditLog | xr.Dataset,
    policy: Any,
    *,
    baseline: Any,
    reward_set: UncertaintySet,
    reward_model: Any = "auto",
) -> xr.Dataset:
    """The smallest KL shifts that erase a policy's advantage over the baseline: of the population, and of the effect.

    Both policies meet the same population and the same rewards. The estimated rewards are taken
    as they stand, so test a learned policy on rows that it has not seen.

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
        is none). ``effect_radius`` is how far the actions' rewards must move apart instead, with the
        population unchanged and whatever the ``reward_set``. The attribute ``in_words`` says what both
        mean, the second in the reward's units, in one line for each reward radius.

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
        layers = layers_of(log_or_table(data), reward_model, Shift(KLBall(0), reward_set), with_effect=True)
        rewards = layers.rewards
        nominal = rewards.layout.context_probability
        new = table_for(policy, rewards)
        old = table_for(check_baseline(baseline), rewards)
        pair = layers.as_function(policy, new), layers.as_function(baseline, old)
        advantage = context_gains(constant(new), constant(old), layers.listed).values
        gains = layers.population.map(partial(context_gains, *pair), keep=True)
        erasures = [erasing_shift(gains, step) for step in range(len(advantage))]
        radii = [erasure.radius for erasure in erasures]
        populations = [each.population(step, nominal) for each, step in zip(erasures, advantage, strict=True)]
        population = populations[0] if np.isfinite(radii[0]) else nominal
        parting = erasing_effect(layers, *pair)
        warn_of_thin_pairs(rewards, advantage_weights(new - old, 1), population)
        warn_of_thin_baseline(rewards, advantage_weights(new - old, -1))
        warn_of_saturation(rewards, layers.listed.worst, reward_set, new)
    builder = ResultBuilder(rewards.layout, "break-even radius", rewards.name, reward_set=reward_set)
    builder.attrs |= layers.attrs
    builder.add("context_radius", radii, over=REWARD_SWEEP)
    builder.add("effect_radius", parting.radius)
    builder.add("context_advantage", advantage, ("context",), over=REWARD_SWEEP)
    builder.add("context_probability", populations, ("context",), over=REWARD_SWEEP)
    builder.add("nominal_context_probability", nominal.copy(), ("context",))
    builder.add_direction()
    prefixes = [f"Reward radius {radius:g}: " for radius in sweep] if sweep else [""]
    effect = parting_in_words(parting, str(rewards.layout.attrs.get("reward_column", "reward")))
    lines = [
        f"{prefix}{break_even_in_words(radius)} {effect}"
        for prefix, radius in zip(prefixes, radii, strict=True)
    ]
    attrs = {
        "in_words": "\n".join(lines),
        "policy_name": policy_name(policy),
        "baseline": policy_name(baseline),
    }
    return builder.dataset(warnings, attrs)
