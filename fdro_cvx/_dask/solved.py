"""Q for contexts that stay in their partitions, from a model that was fitted on a sample of them."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.errors import recorded_warnings
from .._logs.log import BanditLog
from .._rewards.choice import rewards_of
from .._rewards.fitted import ModelledRewards, note_sample
from .._sets.base import UncertaintySet
from .partitions import Partitions
from .population import People


def has_population(data: Any) -> bool:
    """Whether this is a log whose contexts are too many to list."""
    return isinstance(data, BanditLog) and data._spread is not None and data._spread.population is not None


def sampled_rewards(log: BanditLog, reward_model: Any) -> ModelledRewards:
    """The model of the log's sample, whose results describe the whole log."""
    assert log._spread is not None
    sample = log._spread.population.sample
    if not isinstance(rewards := rewards_of(sample, reward_model), ModelledRewards):
        raise log._spread.refusal(
            "The empirical reward model needs a table of all contexts", "Use reward_model='fitted'"
        )
    listed = "The variables along 'context' describe that sample, and the others the whole log."
    attrs = rewards.layout.attrs | {"rows": len(log), "notes": "\n".join(log._notes)}
    note_sample(attrs, len(sample))
    rewards = copy.copy(rewards)
    rewards.layout = replace(rewards.layout, attrs=attrs | {"notes": f"{attrs['notes']} {listed}"})
    return rewards


@dataclass(frozen=True, eq=False)
class Solved:
    """A partition's reward layer, in the package's sign.

    ``q`` is (reward step, row, action), and ``q_best`` is the best case, or empty if it was not asked for.
    """

    people: People
    q: Floats
    q_best: Floats
    nominal_q: Floats
    warnings: list[str]

    def __sizeof__(self) -> int:
        arrays = [
            self.q,
            self.q_best,
            self.nominal_q,
            self.people.mass,
            *self.people.contexts.columns.values(),
        ]
        return sum(array.nbytes for array in arrays)


def _solved(
    model: ModelledRewards, reward_set: UncertaintySet, with_best: bool, people: People | None
) -> Solved | None:
    if people is None:
        return None
    own = model.on(people.contexts, people.mass)
    with recorded_warnings() as warnings:
        layer, q_best = own.worst(reward_set), own.best(reward_set).q if with_best else np.empty(0)
    return Solved(people, layer.q, q_best, layer.nominal_q, warnings)


def solved_partitions(
    log: BanditLog, rewards: ModelledRewards, reward_set: UncertaintySet, with_best: bool
) -> Partitions:
    """Each partition's `Solved`, or None if it is empty. Only the model travels, and not its sample."""
    assert log._spread is not None
    model = rewards.on(rewards.layout.contexts.take(np.arange(1)), np.ones(1))
    return log._spread.population.people.map(partial(_solved, model, reward_set, with_best), keep=True)
