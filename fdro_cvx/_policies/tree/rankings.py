"""What a leaf does where some actions are not allowed: it ranks them, and gives each person their first allowed one.

A ranking picks one action in each context. So the search treats it as an action of its own, which anybody may get.
"""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..constraints.feasible import Bound, Feasible
from ..objective import Objective, RobustObjective

# Second and later choices are searched only while that makes at most this many rankings.
_MOST_RANKINGS = 16


def _beginnings(patterns: Array, order: list[int]) -> list[list[int]]:
    """The different ways to start a ranking, given the distinct sets of allowed actions as (pattern, action)."""

    def continued(start: list[int]) -> list[list[int]]:
        unserved = patterns[~patterns[:, start].any(axis=1)]
        return [[*start, action] for action in order if unserved[:, action].any()] or [start]

    starts = continued([])
    while starts != (longer := [each for start in starts for each in continued(start)]):
        if len(longer) > _MOST_RANKINGS:
            break
        starts = longer
    return starts


class _OverRankings(Objective):
    """An objective as a function of a (context, ranking) table."""

    def __init__(self, objective: Objective, taken: Integers) -> None:
        self.objective = objective
        self.taken = taken
        self.layout = replace(objective.layout, actions=np.arange(taken.shape[1]))
        self.scale = objective.scale

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        contexts, actions = self.objective.layout.shape
        pairs = np.arange(contexts)[:, None] * actions + self.taken
        table = totals(pairs.ravel(), policy.ravel(), contexts * actions)
        value, gradient = self.objective(table.reshape(contexts, actions))
        return value, gradient.ravel()[pairs]


class Rankings:
    """The rankings that a leaf may hold, and the action that each has ``taken`` in each context.

    Past the choices that are searched, a ranking follows one ``order``: the cheapest action first, and then the best.
    """

    def __init__(self, objective: Objective, feasible: Feasible) -> None:
        allowed = feasible.allowed
        assert allowed is not None
        self.is_open = [not column for column in feasible.eligibility.columns]
        weight = objective.layout.context_probability[:, None] * allowed
        mass = np.maximum(weight.sum(axis=0), 1e-300)
        value = (weight * objective.action_values()).sum(axis=0) / mass
        cost = sum(
            ((weight * bound.cost).sum(axis=0) / mass for bound in feasible.bounds), np.zeros(len(mass))
        )
        self.order: list[int] = np.lexsort((-value, cost, ~allowed.any(axis=0))).tolist()
        patterns, pattern = np.unique(allowed, axis=0, return_inverse=True)
        listed = np.array([self._completed(start) for start in _beginnings(patterns, self.order)])
        taken = np.array([ranking[patterns[:, ranking].argmax(axis=1)] for ranking in listed])
        distinct = np.sort(np.unique(taken, axis=0, return_index=True)[1])
        self.rankings = listed[distinct]
        self.taken = taken[distinct].T[pattern.ravel()]

    def _completed(self, start: list[int]) -> list[int]:
        return list(dict.fromkeys([*start, *self.order]))

    def _by_ranking(self, table: Floats) -> Floats:
        return np.take_along_axis(table, self.taken, axis=1)

    def objective(self, objective: Objective) -> Objective:
        """An objective over the rankings. It must be one `without_randomising`."""
        over = _OverRankings(objective, self.taken)
        if guarantee := objective.as_guarantee():
            return RobustObjective(over.layout, self._by_ranking(guarantee.q), guarantee.context_set)
        return over

    def bound(self, bound: Bound) -> Bound:
        """A bound over the rankings."""
        layout = replace(bound.layout, actions=np.arange(len(self.rankings)))
        return replace(bound, layout=layout, cost=self._by_ranking(bound.table))

    def in_leaf(self, number: int, rows: Integers) -> list[int]:
        """A ranking for a leaf's contexts: the actions that they get come first, and it ends at one open to all."""
        used = set(self.taken[rows, number].tolist())
        ranking = self._completed([action for action in self.rankings[number].tolist() if action in used])
        last = next((place for place, action in enumerate(ranking) if self.is_open[action]), len(ranking))
        return ranking[: last + 1]
