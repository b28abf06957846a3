"""What an expression says of a row whose probabilities are known: one of them, or an action."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from ..._core.arrays import Array, Floats
from ..._data.columns import label
from .columns import Column
from .dialects import Dialect
from .syntax import Sql, all_of, at_most, below, case, cast, minus, over, real, times, total, whole

# A solver leaves up to this much probability on actions that it does not mean to take.
_NEGLIGIBLE = 1e-6


class Answer:
    """The base of the two kinds of answer."""

    def of_probabilities(self, probabilities: Floats) -> Sql:
        """The answer where each action has a known probability."""
        raise NotImplementedError

    def of_weights(self, weights: Sequence[Sql]) -> Sql:
        """The answer where the probabilities are in proportion to some expressions, not all of which are 0."""
        raise NotImplementedError

    def weights_written(self, actions: int) -> int:
        """How many weights `of_weights` writes."""
        raise NotImplementedError

    def finished(self, expression: Sql) -> Sql:
        """The whole expression, with what this kind of answer adds around it."""
        raise NotImplementedError


class Probability(Answer):
    """The probability of the action at a ``place``."""

    def __init__(self, place: int) -> None:
        self.place = place

    def of_probabilities(self, probabilities: Floats) -> Sql:
        return real(probabilities[self.place])

    def of_weights(self, weights: Sequence[Sql]) -> Sql:
        return over(weights[self.place], total(weights))

    def weights_written(self, actions: int) -> int:
        return actions + 1

    def finished(self, expression: Sql) -> Sql:
        return cast(expression, "DOUBLE")


def _action_literal(action: Any, dialect: Dialect) -> Sql:
    if isinstance(action, bool | np.bool_):
        return exp.Boolean(this=bool(action))
    if isinstance(action, int | np.integer):
        return whole(int(action))
    if isinstance(action, float | np.floating):
        return real(float(str(action)))
    return dialect.text(label(action))


class Action(Answer):
    """The first action at which the cumulative probability passes the number in the column ``draw``."""

    def __init__(self, actions: Array, draw: str | None, dialect: Dialect) -> None:
        self.literals = [_action_literal(action, dialect) for action in actions]
        self.draw = None if draw is None else Column(draw, dialect)
        self.is_randomised = False

    def _drawn(self) -> Sql:
        """The row's uniform number."""
        if self.draw is None:
            raise ValueError(
                "This policy is randomised, and its likeliest action would break its budget and its guarantee. "
                "Name a column of uniform numbers in [0, 1) as draw (--draw), or ask for one action's "
                "probability with action (--action)."
            )
        self.is_randomised = True
        return self.draw.number()

    def of_probabilities(self, probabilities: Floats) -> Sql:
        *earlier, last = np.flatnonzero(probabilities > (_NEGLIGIBLE if self.draw is None else 0))
        cumulative = np.cumsum(probabilities)
        branches = [
            (below(self._drawn(), real(cumulative[place])), self.literals[place]) for place in earlier
        ]
        return case(branches, self.literals[last])

    def of_weights(self, weights: Sequence[Sql]) -> Sql:
        branches = []
        for place in range(1, len(weights)):
            # This is u < before / (before + after), in a form that rounding cannot fail where `after` is 0.
            before, after = total(weights[:place]), total(weights[place:])
            passed = below(times(self._drawn(), after), times(minus(real(1), self._drawn()), before))
            branches.append((passed, self.literals[place - 1]))
        return case(branches, self.literals[-1])

    def weights_written(self, actions: int) -> int:
        return actions * (actions - 1)

    def finished(self, expression: Sql) -> Sql:
        if self.draw is None or not self.is_randomised:
            return expression
        number = self.draw.number()
        return case(
            [(all_of([self.draw.is_number(), at_most(real(0), number), below(number, real(1))]), expression)]
        )
