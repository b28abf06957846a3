"""Calibrated radii in plain words: what each would do to the mean reward of the log that it was measured on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._data.codes import numbered
from ..._data.contexts import Contexts
from ..._data.log import LogData
from ..._data.store import MemoryStore
from ..._factored import context_values, robust_value
from ..._policies.given import table_for
from ..._policies.objective import context_steps
from ..._rewards.model import Rewards
from ..._rewards.registry import chosen_model, rewards_of, unchecked_rewards
from ..._sets.kl import KLBall
from ..break_even import SATURATING_RADIUS
from ..radius_words import radius_in_words, worsening_in_words

# With more actions than this, a model of the chance of each would take longer than the calibration itself.
_MANY_ACTIONS = 10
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


# Gives a policy's worst mean reward at a KL radius, in the user's sign.
WorstMean = Callable[[float], float]


def _ball(radius: float) -> KLBall:
    return KLBall(min(radius, SATURATING_RADIUS))


def _worst_means(rewards: Rewards, policy: Floats) -> tuple[WorstMean, WorstMean]:
    """The policy's worst mean reward if only the population shifts, and if only the rewards do."""

    @cache
    def values(reward_radius: float) -> Floats:
        return context_values(policy, rewards.worst(_ball(reward_radius)).q)

    def worst(context_radius: float, reward_radius: float) -> float:
        step = context_steps(_ball(context_radius))[0]
        found = robust_value(values(reward_radius), rewards.layout.population, step, distribution=False)
        return float(rewards.layout.signed(found.value.item()))

    return partial(worst, reward_radius=0.0), partial(worst, 0.0)


def _as_logged(log: LogData, contexts: Contexts, context: Integers) -> tuple[WorstMean, WorstMean]:
    """The worst means by a model of the rewards in these contexts, which knows of no choice of action."""
    rows = log.rows
    reward = rows.reward - log.sign * log.cost[rows.action]
    rows = replace(rows, context=context, action=np.zeros(len(rows), dtype=np.int64), reward=reward)
    pooled = replace(
        log.with_store(MemoryStore(rows, contexts, 1)), actions=log.actions[:1], cost=np.zeros(1)
    )
    return _worst_means(unchecked_rewards(pooled, "fitted"), np.ones((contexts.size, 1)))


def _of_many_actions(log: LogData) -> tuple[WorstMean, WorstMean]:
    """The worst means of the policy that wrote the log, in time that does not grow with the number of actions.

    Its value in a context is the mean of all rewards there. Its worst reward is the mean over the logged rows
    of their own pair's, which is found by making the action one more column of the context.
    """
    rows = log.rows
    pair, example = numbered(rows.context, rows.action)
    pairs = log.contexts.take(rows.context[example])
    pairs = replace(pairs, columns=pairs.columns | {log.roles.single["action"]: rows.action[example]})
    return _as_logged(log, log.contexts, rows.context)[0], _as_logged(log, pairs, pair)[1]


def _of_policy(log: LogData, policy: Any) -> tuple[WorstMean, WorstMean]:
    if policy is None and len(log.actions) > _MANY_ACTIONS and chosen_model(log, "auto") == "fitted":
        return _of_many_actions(log.with_store(log.store.sample))
    rewards = rewards_of(log, "auto")
    return _worst_means(rewards, rewards.logging_policy if policy is None else table_for(policy, rewards))


def radii_in_words(variables: dict[str, Any], log: LogData, policy: Any, by_level: bool) -> str:
    """One line for each radius among the variables, which says what it alone could do under the policy.

    Without a policy, that is the one that wrote the log.
    """
    of_contexts, of_rewards = _of_policy(log.listed, policy)
    reward = log.roles.single["reward"]
    lines = []
    for name in (name for name in _TITLES if name in variables):
        radius = float(variables[name][1])
        if math.isnan(radius):
            words = "unknown"
        elif name.startswith("context"):
            effect = worsening_in_words(reward, of_contexts(0.0), of_contexts(radius))
            words = f"{radius_in_words(radius)}, and {effect}"
        else:
            effect = worsening_in_words(reward, of_rewards(0.0), of_rewards(radius))
            words = f"at {'an infinite radius' if math.isinf(radius) else f'{radius:.3g}'}, {effect}"
        lines.append(f"{_TITLES[name]}: {words}.")
    return "\n".join([*lines, _WHICH_TO_USE] if by_level else lines)
