"""How one more person of each context moves the worst case over the population, and which sets have an interval."""

import numpy as np

from ..._core.arrays import Floats
from ..._core.solution import Solution
from ..._sets.base import UncertaintySet
from ..._sets.influence import InfluenceFunction
from ..._sets.parts import Parts, parts_of
from ..._worst_case.problem import Problem


def _known_parts(context_set: UncertaintySet) -> Parts | None:
    """The set's parts, if the influence of a context is known under it."""
    parts = parts_of(context_set)
    if parts is None or parts.main._influence is None or (parts.moments and parts.groups is not None):
        return None
    return parts


def unsupported(context_set: UncertaintySet, reward_set: UncertaintySet) -> str | None:
    """Why these sets have no interval, if they have none."""
    plain = "a single KLBall, ChiSquareBall, CressieReadBall or RatioBound"
    if reward_set._needs_worst_outcome:
        return (
            f"under the reward set {reward_set!r} the value hangs on the worst possible reward, however rare, "
            "and no log can show that a worse one never occurs. Use a power of at least 1"
        )
    if reward_set._influence is None:
        return f"none is known to be valid for the reward set {reward_set!r}. Use {plain}"
    if _known_parts(context_set) is None:
        return (
            f"none is known to be valid for the context set {context_set!r}. Use {plain}, a GroupShift alone "
            "or with one of those, or a KLBall with Moments"
        )
    return None


def within_groups(problem: Problem) -> Floats:
    """Each context's value less the mean of its group, where the mix within groups cannot shift."""
    values = problem.batch.values
    parts = parts_of(problem.uncertainty_set)
    if parts is None or parts.groups is None:
        return np.zeros(len(values))
    grouping = parts.groups._grouping(problem.supports)
    return values - grouping.mean(values)[grouping.group]


def context_influence(problem: Problem, solution: Solution) -> Floats:
    """The influence of each context on the worst case over contexts, for each row of a batch."""
    batch = problem.batch
    assert solution.probability is not None
    ratio = solution.probability / batch.nominal
    linear = ratio * (batch.values - batch.repeat(solution.value))
    if (parts := _known_parts(problem.uncertainty_set)) is None:
        return linear
    if parts.moments:
        assert solution.multiplier is not None
        multiplier = batch.repeat(solution.multiplier)
        is_finite = np.isfinite(multiplier)
        return np.where(is_finite, np.where(is_finite, multiplier, 0.0) * (1 - ratio), linear)
    assert parts.main._influence is not None
    within = within_groups(problem)
    pooled = batch.with_values(batch.values - within)
    function = InfluenceFunction.at(parts.main._influence, pooled, solution, problem.ball_radius)
    return function(batch.cell, pooled.values) + ratio * within
