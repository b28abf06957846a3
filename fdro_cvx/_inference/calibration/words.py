"""Calibrated radii in plain words: what each would do to the mean reward of the log that it was measured on."""

import math
from typing import Any

from ..._core.arrays import Floats
from ..._data.log import LogData
from ..._factored import context_values, robust_value
from ..._policies.given import table_for
from ..._policies.objective import context_steps
from ..._rewards.model import Rewards
from ..._rewards.registry import rewards_of
from ..._sets.kl import KLBall
from ..break_even import SATURATING_RADIUS
from ..radius_words import radius_in_words, worsening_in_words

_TITLES = {
    "context_radius": "Estimated context radius",
    "context_radius_upper": "Upper context radius",
    "reward_radius": "Estimated reward radius",
    "reward_radius_upper": "Upper reward radius",
}
_WHICH_TO_USE = (
    "Which to use: these radii measure the whole shift, and a worst case spends all of it on harm. To bound one "
    "policy's value or gain at a new site or period, backtest is far tighter."
)


def _worst_mean(rewards: Rewards, policy: Floats, context_radius: float, reward_radius: float) -> float:
    """The policy's worst mean reward at two KL radii, in the user's sign."""
    context_set, reward_set = (
        KLBall(min(each, SATURATING_RADIUS)) for each in (context_radius, reward_radius)
    )
    values = context_values(policy, rewards.worst(reward_set).q)
    worst = robust_value(values, rewards.layout.population, context_steps(context_set)[0], distribution=False)
    return float(rewards.layout.signed(worst.value.item()))


def radii_in_words(variables: dict[str, Any], log: LogData, policy: Any, by_level: bool) -> str:
    """One line for each radius among the variables, which says what it alone could do under the policy.

    Without a policy, that is the one that wrote the log.
    """
    rewards = rewards_of(log.listed, "auto")
    table = rewards.logging_policy if policy is None else table_for(policy, rewards)
    nominal = _worst_mean(rewards, table, 0.0, 0.0)
    reward = rewards.layout.attrs["reward_column"]
    lines = []
    for name in (name for name in _TITLES if name in variables):
        radius = float(variables[name][1])
        if math.isnan(radius):
            words = "unknown"
        elif name.startswith("context"):
            effect = worsening_in_words(reward, nominal, _worst_mean(rewards, table, radius, 0.0))
            words = f"{radius_in_words(radius)}, and {effect}"
        else:
            effect = worsening_in_words(reward, nominal, _worst_mean(rewards, table, 0.0, radius))
            words = f"at {'an infinite radius' if math.isinf(radius) else f'{radius:.3g}'}, {effect}"
        lines.append(f"{_TITLES[name]}: {words}.")
    return "\n".join([*lines, _WHICH_TO_USE] if by_level else lines)
