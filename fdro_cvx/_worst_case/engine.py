"""Solve a problem by the dual or the primal, and check one against the other."""

from dataclasses import dataclass

import numpy as np

from .._base import limits
from .._base.arrays import Array, Floats
from .._base.errors import AccuracyWarning, warn
from .._base.grouping import Grouping
from .._base.solution import Solution
from .._primal.bounds import extent, free_atoms, lower_bound, only_ball, scaled_values
from .._sets.support import Supports
from .duals import solve_dual
from .problem import Problem

TOLERANCE = 1e-6


def free_atoms_of(problem: Problem) -> Array:
    """Which atoms can get mass."""
    return free_atoms(problem.batch, problem.uncertainty_set._parts)


def _span(problem: Problem) -> Floats:
    return extent(problem.batch, free_atoms_of(problem))[1]


def relative_gap(primal: Floats, dual: Floats, span: Floats) -> Floats:
    """|primal − dual| over the range of the values: 0 for constant values, and NaN without a primal."""
    distance = np.abs(primal - dual)
    return np.where(span > 0, distance / np.where(span > 0, span, 1.0), 0.0 * distance)


def _solve_primal(problem: Problem, solver: str | None, tolerance: float) -> Solution:
    from .._primal import ladder

    parts, grouping = problem.uncertainty_set._parts, None
    if all(part._can_pool for part in parts):
        # Tied values make a program larger and worse conditioned, and pooling them changes nothing.
        grouping = Grouping(problem.batch, problem.batch.values)
        labels = problem.supports
        pooled = Supports(grouping.pooled, describe=labels.describe, numbers=labels.numbers)
        problem = Problem(problem.uncertainty_set, pooled, problem.radii)
    limits.refuse_above(
        limits.PRIMAL_ATOMS,
        int(problem.batch.sizes.max()),
        "atoms in one primal program",
        "Round the values or bin the context columns, or use a set that has a fast dual.",
    )
    try:
        solution = ladder.solve_primal(
            problem.batch, lambda cells: problem.take(cells).regions(), solver, tolerance / 4
        )
    except ladder.InfeasibleCellError as error:
        alone = problem.take(np.array([error.cell]))
        raise alone.empty(0, ladder.least_radius(alone.batch, alone.regions(), solver)) from None
    if grouping and solution.probability is not None:
        solution.probability = grouping.expand(solution.probability)
    return solution


def warn_of_gaps(gap: Floats, tolerance: float, what: str = "distributions") -> None:
    """Say how many gaps are too large, if any."""
    if (failed := ~(gap <= tolerance)).any():
        size = (
            "no feasible distribution was found"
            if np.isnan(gap).any()
            else f"the gap reaches {gap.max():.2g}"
        )
        warn(
            f"{failed.sum():,} of {gap.size:,} {what} could not be certified to {tolerance:g} of the range of "
            f"the values: {size}.",
            AccuracyWarning,
        )


def _checked_primal(problem: Problem, solver: str | None) -> Solution:
    solution = _solve_primal(problem, solver, TOLERANCE / 10)
    assert solution.bound is not None
    warn_of_gaps(relative_gap(solution.value, solution.bound, _span(problem)), TOLERANCE)
    return solution


def solve(
    problem: Problem, method: str = "auto", solver: str | None = None, distribution: bool = True
) -> Solution:
    """The worst case of every cell. A primal answer that cannot be certified comes with a warning."""
    if solver is not None:
        from .._primal.program import check_solver

        check_solver(solver)
    solution = None if method == "primal" else solve_dual(problem, distribution)
    if solution is None:
        if method == "dual":
            raise ValueError(f"{problem.uncertainty_set!r} has no fast dual. Use method='auto' or 'primal'.")
        solution = _checked_primal(problem, solver)
    elif len(problem.radii) > 1 and len(cells := np.flatnonzero(np.isnan(solution.value))):
        solution.replace(problem.batch, cells, _checked_primal(problem.take(cells), solver))
    if solution.multiplier is not None and not all(r is None or r.all() for r in problem.radii):
        solution.multiplier[problem.ball_radius == 0] = np.inf
    return solution


@dataclass(frozen=True, eq=False)
class Certificate:
    """The true value of each cell lies between ``dual_value`` and ``primal_value``."""

    primal_value: Floats
    dual_value: Floats
    gap: Floats
    primal_probability: Floats
    dual_probability: Floats | None


def _recomputed(problem: Problem, dual: Solution) -> Floats:
    """The bound that a fast dual's multipliers prove, by formulas that share no code with it."""
    batch, regions, free = problem.batch, problem.regions(), free_atoms_of(problem)
    low, span = extent(batch, free)
    unit = span + (span == 0)
    for (place, name), price in dual.prices.items():
        regions[place].prices[name] = price / unit
    if (ball := only_ball(regions)) and dual.multiplier is not None:
        ball.multiplier = dual.multiplier / unit
    # Groups are flattened last, so that the features are flattened with the values.
    regions.sort(key=lambda region: not region.prices)
    return low + span * lower_bound(batch, regions, scaled_values(batch, free))


def check(problem: Problem, solver: str | None, tolerance: float) -> Certificate:
    """Solve the primal, and set it against the fast dual or, without one, against its own multipliers."""
    dual = solve_dual(problem, distribution=True)
    primal, span = _solve_primal(problem, solver, tolerance), _span(problem)
    assert primal.bound is not None
    assert primal.probability is not None
    bound = primal.bound
    if dual is not None:
        # The certificate must vouch for the value that users get, so a wrong one is shown as it is.
        wrong = relative_gap(primal.value, dual.value, span) > tolerance
        bound = np.where(wrong, dual.value, np.where(np.isnan(dual.value), bound, _recomputed(problem, dual)))
    gap = relative_gap(primal.value, bound, span)
    return Certificate(primal.value, bound, gap, primal.probability, dual.probability if dual else None)
