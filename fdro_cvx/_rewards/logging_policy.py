"""Estimates of the logging policy π0(a | x), which chose the actions in a log."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.arrays import Floats, totals
from .._core.progress import progress
from .._data.contexts import Contexts
from .._data.rows import Rows
from .conditional import Conditional, fit_conditional


def action_frequencies(mass: Floats) -> Floats:
    """Each action's share of its context, from the mass of each (context, action) pair."""
    return mass / mass.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LoggingModel:
    """The chance of each action, smoothed over contexts by the built-in model."""

    chosen: list[Conditional]

    @classmethod
    def fit(cls, rows: Rows, contexts: Contexts, actions: int) -> Self:
        """Fit one model for each action, which predicts whether it was taken."""
        rewards = ((rows.action == action).astype(float) for action in range(actions))
        taken = (replace(rows, action=np.zeros_like(rows.action), reward=reward) for reward in rewards)
        with progress("Estimating the logging policy"):
            return cls([fit_conditional(each, contexts, 1) for each in taken])

    def __call__(self, contexts: Contexts) -> Floats:
        """The chance of each action in these contexts, as a (context, action) table."""
        chances = [np.multiply(*model.predict(contexts)).sum(axis=(1, 2)) for model in self.chosen]
        return action_frequencies(np.column_stack(chances))


def estimate_logging_policy(rows: Rows, contexts: Contexts, actions: int) -> Floats:
    """The chance of each action in the rows' contexts: its frequency, or a smooth estimate if they are continuous."""
    if contexts.continuous():
        return LoggingModel.fit(rows, contexts, actions)(contexts)
    mass = totals(rows.pair(actions), rows.mass, contexts.size * actions)
    return action_frequencies(mass.reshape(contexts.size, actions))
