"""The fitted reward model: an estimated conditional distribution, solved exactly."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._base import limits
from .._base.arrays import Batch, Floats
from .._base.progress import progress
from .._logs.cells import MOST_OUTCOMES
from .._logs.contexts import Contexts
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .._sets.base import UncertaintySet
from .conditional import Conditional, fit_conditional
from .layout import Layout
from .model import BLOCK_ATOMS, Block, Rewards
from .support import reachable_rewards, reaches_new_rewards


@dataclass(frozen=True, eq=False)
class LoggingModel:
    """The chance of each action, smoothed over contexts by the built-in model."""

    chosen: list[Conditional]

    @classmethod
    def fit(cls, rows: Rows, contexts: Contexts, actions: int) -> Self:
        """One model for each action, of whether it was taken."""
        rewards = ((rows.action == action).astype(float) for action in range(actions))
        taken = (replace(rows, action=np.zeros_like(rows.action), reward=reward) for reward in rewards)
        return cls([fit_conditional(each, contexts, 1) for each in taken])

    def __call__(self, contexts: Contexts) -> Floats:
        """The table (context, action)."""
        chances = [np.multiply(*model.predict(contexts)).sum(axis=(1, 2)) for model in self.chosen]
        return np.column_stack(chances) / np.sum(chances, axis=0)[:, None]


def estimate_logging_policy(rows: Rows, contexts: Contexts, actions: int) -> Floats:
    """The chance of each action in each of the rows' contexts."""
    return LoggingModel.fit(rows, contexts, actions)(contexts)


def note_sample(attrs: dict[str, Any], rows: int) -> None:
    """Say in a result's attributes that the model saw only some rows."""
    note = f"The reward model, and any interval, rests on a sample of {rows:,} of the {attrs['rows']:,} rows."
    attrs |= {"sampled_rows": rows, "notes": "\n".join(filter(None, [attrs.get("notes"), note]))}


class ModelledRewards(Rewards):
    """What models that share rows between contexts have in common."""

    def __init__(self, log: BanditLog) -> None:
        self.cost, cells = log._cost, log._cells
        self.layout, self.sample_size = Layout.of_log(log, cells.mass.sum(axis=1)), cells.size
        self.rows = log._rows if log._spread is None else log._spread.sample
        if log._spread is not None:
            note_sample(self.layout.attrs, len(self.rows))

    @cached_property
    def evidence(self) -> Floats:
        assert self.sample_size is not None
        return self.sample_size.sum(axis=0, keepdims=True)

    @cached_property
    def logging_model(self) -> LoggingModel:
        """The policy that wrote the log, for any contexts."""
        with progress("Estimating the logging policy"):
            return LoggingModel.fit(self.rows, self.layout.contexts, len(self.layout.actions))

    @cached_property
    def logging_policy(self) -> Floats:
        return self.logging_model(self.layout.contexts)

    def on(self, contexts: Contexts, mass: Floats) -> Self:
        """The fitted model on other contexts. It is small enough to travel, and serves only to find Q."""
        moved = copy.copy(self)
        for name in ("rows", "sample_size", "evidence", "logging_model", "logging_policy"):
            vars(moved).pop(name, None)
        moved.layout = replace(self.layout, contexts=contexts, context_probability=mass / mass.sum())
        return moved


class FittedRewards(ModelledRewards):
    """The built-in model or a scikit-learn ``estimator``, unless a fitted ``conditional`` is given."""

    def __init__(self, log: BanditLog, estimator: Any = None, conditional: Conditional | None = None) -> None:
        super().__init__(log)
        self.estimator = estimator
        self.name = "fitted" if estimator is None else " ".join(repr(estimator).split())
        with progress("Fitting the rewards"):
            self.conditional = conditional or fit_conditional(
                self.rows, log._contexts, len(self.cost), estimator
            )
        # One reward past the limit is enough to show that there are too many.
        self.ends, self.logged = log._ends, pd.unique(self.rows.reward)[: limits.SHARED_REWARDS + 1].copy()

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        if len(self.logged) <= MOST_OUTCOMES or not reaches_new_rewards(reward_set):
            return super().blocks_for(reward_set)
        return self.with_rewards(
            self.blocks(True), reachable_rewards(reward_set, self.logged, self.ends), self.cost
        )

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        (contexts, actions), atoms = self.layout.shape, self.conditional.atoms
        step = max(BLOCK_ATOMS // (actions * atoms), 1)
        for first in range(0, contexts, step):
            outcomes, probability = self.conditional.predict(
                self.layout.contexts.take(slice(first, first + step))
            )
            values = np.broadcast_to(self.layout.sign * outcomes - self.cost[:, None], probability.shape)
            pairs = first * actions + np.arange(len(probability) * actions)
            yield Block(self.layout.reward_supports(pairs, Batch.dense(values, probability)))
