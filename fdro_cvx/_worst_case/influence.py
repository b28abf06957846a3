"""The influence function of a worst case: how its value moves when one more row is seen."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Integers
from .._core.solution import Solution
from .._sets.base import UncertaintySet
from .._sets.chi_square import ChiSquareBall
from .._sets.group_shift import GroupShift
from .._sets.kl import KLBall
from .._sets.moment import Moment
from .._sets.ratio import RatioBound
from .engine import solve
from .problem import Problem

_PLAIN = (KLBall, ChiSquareBall, RatioBound)


def has_tangent(uncertainty_set: UncertaintySet) -> bool:
    """Whether the influence of a reward on the set's worst case is known."""
    return isinstance(uncertainty_set, _PLAIN)


def _main_part(context_set: UncertaintySet) -> UncertaintySet | None:
    """The part that limits how far the contexts move, if the influence of a context is known."""
    parts = context_set._parts
    groups, moments = (sum(isinstance(part, kind) for part in parts) for kind in (GroupShift, Moment))
    main, *more = [part for part in parts if not isinstance(part, GroupShift | Moment)] or [RatioBound()]
    known = isinstance(main, KLBall) and not groups if moments else has_tangent(main) and groups < 2
    return main if known and not more else None


def unsupported(context_set: UncertaintySet, reward_set: UncertaintySet) -> str | None:
    """Why these sets have no interval, if they have none."""
    plain = "a single KLBall, ChiSquareBall or RatioBound"
    if not has_tangent(reward_set):
        return f"none is known to be valid for the reward set {reward_set!r}. Use {plain}"
    if _main_part(context_set) is None:
        return (
            f"none is known to be valid for the context set {context_set!r}. Use {plain}, a GroupShift alone "
            "or with one of those, or a KLBall with Moments"
        )
    return None


@dataclass(frozen=True, eq=False)
class Tangent:
    """φ(r) for each cell of a solved batch. For a KL ball it is α (1 − ρ(r)), with ρ = p* / p0.

    φ is the dual's integrand at the optimal multipliers, so it is defined between the atoms too.
    ``pivot`` is the reward at which ρ = 1, or at which a ``RatioBound`` switches. For any other
    set φ is the centred reward, which corrects the mean and takes the loss to the shift as known.
    """

    kind: UncertaintySet
    multiplier: Floats
    pivot: Floats
    lowest: Floats
    center: Floats
    saturated: Array

    @classmethod
    def of(cls, kind: UncertaintySet, problem: Problem, solution: Solution) -> Self:
        """The tangent at a solution. A ``RatioBound`` needs its distribution."""
        batch = problem.batch
        lowest = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
        if isinstance(kind, KLBall | ChiSquareBall):
            assert solution.multiplier is not None
            tangent = cls.of_ball(kind, problem.ball_radius, solution.value, solution.multiplier, lowest)
        else:
            pivot, saturated = solution.nominal_value, np.zeros(len(batch), dtype=bool)
            if isinstance(kind, RatioBound):
                assert solution.probability is not None
                raised = solution.probability > (kind.lower + 1e-9) * batch.nominal
                pivot = np.maximum(batch.max(np.where(raised, batch.values, -np.inf)), lowest)
                saturated = (pivot == lowest) & (kind.lower == 0)
            tangent = cls(kind, np.full(len(batch), np.inf), pivot, lowest, np.zeros(len(batch)), saturated)
        tangent.center[:] = batch.mean(tangent(batch.cell, batch.values))
        return tangent

    @classmethod
    def of_ball(
        cls, kind: UncertaintySet, radius: Any, value: Floats, multiplier: Floats, lowest: Floats
    ) -> Self:
        """The tangent at a ball's worst ``value``. For a KL ball it is centred already."""
        binding = (multiplier > 0) & (multiplier < np.inf)
        slack = np.where(binding, multiplier, 0.0) * np.where(binding, radius, 0.0)
        pivot = value + slack * (1 if isinstance(kind, KLBall) else 2)
        return cls(kind, multiplier, pivot, lowest, np.zeros(len(value)), multiplier == 0)

    @classmethod
    def joined(cls, tangents: list[Self]) -> Self:
        """The tangents of consecutive blocks, as one."""
        arrays = ([getattr(part, field.name) for part in tangents] for field in fields(cls)[1:])
        return cls(tangents[0].kind, *map(np.concatenate, arrays))

    def __call__(self, cells: Integers, values: Floats) -> Floats:
        """The influence of one value on each of the ``cells``."""
        excess, kind = values - self.pivot[cells], self.kind
        if isinstance(kind, RatioBound):
            upper = kind.upper if np.isfinite(kind.upper) else 0.0
            return np.where(excess < 0, upper, kind.lower) * excess - self.center[cells]
        multiplier = self.multiplier[cells]
        binding = (multiplier > 0) & (multiplier < np.inf)
        alpha = np.where(binding, multiplier, 1.0)
        if isinstance(kind, KLBall):
            # A reward far below all atoms would get any weight at all, so there the exponential goes on straight.
            exponent = -excess / alpha
            capped = np.minimum(exponent, np.minimum((self.pivot - self.lowest)[cells] / alpha + 1, 50))
            curve = -alpha * (np.expm1(capped) + np.exp(capped) * (exponent - capped))
        else:
            change = np.maximum(-excess / (2 * alpha), -1.0)
            curve = -alpha * change * (2 + change)
        return np.where(binding, curve, np.where(multiplier > 0, excess, 0.0)) - self.center[cells]


def solve_with_tangent(kind: UncertaintySet, problem: Problem) -> tuple[Solution, Tangent]:
    """The worst case of every cell, and its influence function as a set of this ``kind`` has it."""
    solution = solve(problem, distribution=isinstance(kind, RatioBound))
    return solution, Tangent.of(kind, problem, solution)


def within_groups(context_set: UncertaintySet, problem: Problem) -> Floats:
    """Each context's value less the mean of its group, where the mix within groups cannot shift."""
    values = problem.batch.values
    for part in context_set._parts:
        if isinstance(part, GroupShift):
            grouping = part._grouping(problem.supports)
            return values - grouping.mean(values)[grouping.group]
    return np.zeros(len(values))


def context_influence(problem: Problem, solution: Solution) -> Floats:
    """The influence of each context on the worst case over contexts, for each row of a batch."""
    batch, context_set = problem.batch, problem.uncertainty_set
    assert solution.probability is not None
    ratio, main = solution.probability / batch.nominal, _main_part(context_set)
    linear = ratio * (batch.values - batch.spread(solution.value))
    if main is None:
        return linear
    if any(isinstance(part, Moment) for part in context_set._parts):
        assert solution.multiplier is not None
        multiplier = batch.spread(solution.multiplier)
        finite = np.isfinite(multiplier)
        return np.where(finite, np.where(finite, multiplier, 0.0) * (1 - ratio), linear)
    within = within_groups(context_set, problem)
    pooled = problem.with_batch(batch.with_values(batch.values - within))
    return Tangent.of(main, pooled, solution)(batch.cell, pooled.batch.values) + ratio * within
