"""Solve the primal in one formulation after another, until each cell's gap is closed.

Exponential-cone solvers often report "optimal" and are wrong, so an answer is accepted only when
a distribution checked to be feasible meets a bound recomputed from the multipliers.
"""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.progress import progress
from .._base.solution import Solution
from .bounds import extent, feasible, free_atoms, lower_bound, only_ball, scaled_values
from .program import LADDER, Formulation, Program, check_solver
from .region import Region, without_noise

# One program for many small cells saves CVXPY's set-up; past this size the solver slows down.
_STACK_ATOMS = 1_000

RegionsOf = Callable[[Integers], Sequence[Region]]


class InfeasibleCellError(Exception):
    """The solver found that a cell's set is empty."""

    def __init__(self, cell: int) -> None:
        self.cell = cell


def _attempt(
    batch: Batch, regions: Sequence[Region], formulation: Formulation, solver: str, best: Floats, aim: float
) -> tuple[str, Solution | None]:
    """One solve of a stack. The values and bounds are on [0, 1], and infinite where infeasible."""
    program = Program(batch, regions, formulation, best)
    if not all(region.stackable for region in regions):
        return cp.SOLVER_ERROR, None
    decision = program.decision
    values = scaled_values(batch, decision.free)
    status = program.solve((values[decision.free] * decision.scale) @ decision.x, solver, formulation)
    if not program.has_point:
        return status, None
    probability, inside = feasible(batch, regions, decision.solved())
    value = np.where(inside, batch.sum(probability * values), np.inf)
    bound = lower_bound(batch, regions, values)
    if (inside & (value - bound > aim)).any():
        bound = lower_bound(batch, regions, values, sharpen=True)
    prices = {(place, name): price for place, r in enumerate(regions) for name, price in r.prices.items()}
    solution = Solution(value, value, probability, prices=prices, bound=bound)
    if ball := only_ball(regions):
        solution.divergence = np.minimum(ball.distance(probability), ball.radius)
        slack = 1 - solution.divergence / np.maximum(ball.radius, 1e-300)
        binds = without_noise(np.minimum(ball.multiplier, 1e100) * ball.radius, slack - 1e-4) != 0
        solution.multiplier = np.where(binds, ball.multiplier, 0.0)
    return status, solution


class _Climb:
    """The best answer so far for every cell, with values scaled to [0, 1]."""

    def __init__(self, batch: Batch, regions_of: RegionsOf, solver: str, aim: float) -> None:
        self.batch, self.regions_of, self.solver, self.aim = batch, regions_of, solver, aim
        self.probability, self.bound = np.full(len(batch.values), np.nan), np.zeros(len(batch))
        unknown = np.full((2, len(batch)), np.nan)
        self.best = Solution(
            np.full(len(batch), np.inf), batch.mean(batch.values), self.probability, *unknown
        )

    def still_open(self, cells: Integers) -> Integers:
        return cells[~(np.abs(self.best.value[cells] - self.bound[cells]) <= self.aim)]

    def step(self, cells: Integers, formulation: Formulation) -> str:
        regions = self.regions_of(cells)
        so_far = self.probability[self.batch.atoms_of(cells)]
        status, found = _attempt(regions[0].batch, regions, formulation, self.solver, so_far, self.aim)
        if found is not None and found.bound is not None:
            self.bound[cells] = np.fmax(self.bound[cells], found.bound)
            self.best.replace(self.batch, cells, found, np.flatnonzero(found.value < self.best.value[cells]))
        return status

    def finish(self, cells: Integers) -> None:
        """Try the stack twice, since most cells need no more, and then each open cell by itself."""
        for formulation in LADDER[:2]:
            if len(cells := self.still_open(cells)) > 1:
                self.step(cells, formulation)
        for alone in self.still_open(cells)[:, None]:
            statuses = [self.step(alone, rung) for rung in LADDER if len(self.still_open(alone))]
            refused = any(status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE) for status in statuses)
            # A bound above the largest value proves that no distribution is left.
            if np.isinf(self.best.value[alone[0]]) and (refused or self.bound[alone[0]] > 1 + 1e-6):
                raise InfeasibleCellError(int(alone[0]))


def solve_primal(batch: Batch, regions_of: RegionsOf, solver: str | None, aim: float) -> Solution:
    """The smallest mean of each cell, with its ``bound``, to a gap of ``aim`` where that can be had.

    ``regions_of(cells)`` lays the set on those cells. A cell with no feasible point has the value NaN.
    """
    climb = _Climb(batch, regions_of, check_solver(solver), aim)
    edges = np.flatnonzero(np.diff(batch.offsets[:-1] // _STACK_ATOMS)) + 1
    with progress("Solving the primal", len(batch)) as advance:
        for stack in np.split(np.arange(len(batch)), edges):
            climb.finish(stack)
            advance(len(stack))
    regions, best = regions_of(np.arange(1)), climb.best
    low, span = extent(batch, free_atoms(batch, regions))
    value = low + span * np.where(np.isinf(best.value), np.nan, best.value)
    prices = {key: span * price + 0.0 for key, price in best.prices.items()}
    solution = Solution(
        value, best.nominal_value, best.probability, prices=prices, bound=low + span * climb.bound
    )
    if only_ball(regions) and best.multiplier is not None:
        solution.multiplier, solution.divergence = span * best.multiplier, best.divergence
    return solution


def least_radius(batch: Batch, regions: Sequence[Region], solver: str | None) -> float:
    """The radius that one cell's only ball needs to reach its other regions: infinite or NaN if none."""
    ball = only_ball(regions)
    if ball is None:
        return np.nan
    ball.radius = np.ones(1)
    for formulation in LADDER[:2]:
        program = Program(batch, [*(r for r in regions if r is not ball), _Support(ball)], formulation)
        distance, unit, constraints = ball.measure(program.decision)
        status = program.solve(cp.sum(distance) / unit[0], check_solver(solver), formulation, constraints)
        if program.has_point:
            return float(ball.distance(program.decision.solved())[0])
    return np.inf if status == cp.INFEASIBLE else np.nan


class _Support(Region):
    """What a ball demands at any radius."""

    def __init__(self, ball: Region) -> None:
        super().__init__(ball.batch)
        self._keeps_support = ball._keeps_support

    def pose(self, decision: object) -> list[object]:
        return []
