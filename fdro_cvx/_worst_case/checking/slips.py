"""The usual slips behind a wrong answer, each found by solving the problem that the user may have solved."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._core.errors import EmptySetError
from ..._core.solution import Solution
from ..._sets.base import Intersection
from ..._sets.cressie_read import CressieReadBall
from ..engine import solve
from ..problem import Problem

# Two numbers match if they are this much closer to each other than to the right one.
_CLOSER = 1e-3


def _other_sets(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """The problem with its only ball misread in each of the usual ways."""
    if (radius := problem.ball_radius) is None:
        return
    parts = list(problem.uncertainty_set._parts)
    place = next(place for place, own in enumerate(problem.radii) if own is not None)
    ball = parts[place]

    def misread(factor: float) -> Problem:
        radii = (*problem.radii[:place], factor * radius, *problem.radii[place + 1 :])
        return Problem(Intersection(tuple(parts)) if parts[1:] else parts[0], problem.supports, radii)

    yield "at half the radius, as when a distance lacks a factor of ½", misread(0.5)
    yield "at twice the radius, as when a distance has an extra factor of ½", misread(2.0)
    if ball._is_tilt:
        yield "with the divergence in bits, whereas the radius is in nats", misread(np.log(2))
    if ball._as_cressie_read is not None:
        power, factor = ball._as_cressie_read
        parts[place] = CressieReadBall(0, power=1 - power)
        yield "for the reversed divergence, in which p and p0 trade places", misread(factor)


def _matches(given: float, other: float, right: float) -> bool:
    return bool(np.isfinite(other) and abs(given - other) < _CLOSER * abs(given - right))


class Slips:
    """Explanations for one cell's wrong numbers. Each is a phrase, or None if no usual slip gives the number."""

    def __init__(self, problem: Problem, truth: Solution) -> None:
        self.problem = problem
        self.truth = truth

    @cached_property
    def _misread(self) -> list[tuple[str, float, float]]:
        """Each misreading of the problem in words, with its value and its multiplier."""
        problem = self.problem
        supports = problem.supports
        turned = replace(
            supports, batch=problem.batch.with_values(-problem.batch.values), sign=-supports.sign
        )
        best = f"of the best case, which higher_is_better={supports.sign < 0} asks for"
        found = []
        for words, other in [(best, replace(problem, supports=turned)), *_other_sets(problem)]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    solution = solve(other, distribution=False)
            except EmptySetError:
                continue
            multiplier = np.nan if solution.multiplier is None else solution.multiplier[0]
            found.append((words, supports.sign * other.supports.sign * solution.value[0], multiplier))
        return found

    def of_value(self, given: float) -> str | None:
        """What a value, or the mean under a distribution, is instead of the worst case."""
        right = self.truth.value[0]
        if _matches(given, self.truth.nominal_value[0], right):
            return "the mean with no shift"
        for words, value, _ in self._misread:
            if _matches(given, value, right):
                return f"the value {words}"
        return "the worst case with its sign turned" if _matches(given, -right, right) else None

    def of_multiplier(self, given: float) -> str | None:
        """What a multiplier is instead of a best one."""
        assert self.truth.multiplier is not None
        if not 0 < (right := float(self.truth.multiplier[0])) < np.inf:
            return None
        usual = {
            "the right multiplier with its sign turned": -right,
            "the reciprocal of the right multiplier": 1 / right,
            "minus the reciprocal of the right multiplier": -1 / right,
            "twice the right multiplier": 2 * right,
            "half of the right multiplier": right / 2,
        }
        usual |= {f"the multiplier {words}": multiplier for words, _, multiplier in self._misread}
        # A match must also be close for its own size, or 0 would match every multiplier that is small.
        close = {words: other for words, other in usual.items() if abs(given - other) < 1e-2 * abs(other)}
        return next((words for words, other in close.items() if _matches(given, other, right)), None)
