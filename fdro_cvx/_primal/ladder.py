"""Solve the primal in one formulation after another, until each cell's gap is closed.

Exponential-cone solvers often report "optimal" and are wrong, so an answer is accepted only when
a distribution checked to be feasible meets a bound recomputed from the multipliers.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .._core.progress import progress
from .._core.solution import Proof
from .decision import Formulation
from .emptiness import is_empty, least_radius
from .program import LADDER, Program, check_solver
from .proof import ANSWERS, checked, extent, free_atoms, lower_bound, only_ball, resolution, standardised
from .region import Region, RegionWithRadius, without_noise

# One program for many small cells saves CVXPY's set-up; past this size the solver slows down.
_STACK_ATOMS = 1_000

RegionsOf = Callable[[Integers], Sequence[Region]]


class EmptyCellError(Exception):
    """A cell's set is proved empty. ``needed_radius`` is as from ``least_radius``."""

    def __init__(self, cell: int, needed_radius: float) -> None:
        self.cell = cell
        self.needed_radius = needed_radius


def _ball_figures(ball: RegionWithRadius, probability: Floats) -> tuple[Floats, Floats]:
    """The ball's multiplier, which is exactly 0 where the ball is slack, and the part of the radius in use."""
    divergence = np.minimum(ball.distance(probability), ball.radius)
    slack = 1 - divergence / np.maximum(ball.radius, 1e-300)
    binds = without_noise(np.minimum(ball.multiplier, 1e100) * ball.radius, slack - 1e-4) != 0
    return np.where(binds, ball.multiplier, 0.0), divergence


class _Stack:
    """Some cells, with the best distribution and the best bound found for each so far."""

    def __init__(self, regions: Sequence[Region], solver: str, aim: float) -> None:
        self.batch = batch = regions[0].batch
        self.regions = regions
        self.solver = solver
        self.aim = aim
        self.free = free_atoms(batch, regions)
        self.low, self.span = extent(batch, self.free)
        self.best = Proof.unsolved(batch, self.low, has_ball=only_ball(regions) is not None)

    def open_cells(self) -> Integers:
        """The cells whose gap is not yet closed."""
        distance = np.where((self.span > 0) | ~np.isfinite(self.best.distance), self.best.distance, 0.0)
        return np.flatnonzero(
            ~(distance <= self.aim * resolution(self.batch, self.free, self.best, self.span))
        )

    # A solver that fails may return numbers of any size, which the checks then refuse.
    @np.errstate(over="ignore", invalid="ignore")
    def attempt(self, formulation: Formulation) -> None:
        """Solve once, and keep whichever side of each cell improves."""
        batch = self.batch
        regions = self.regions
        best = self.best
        origin = self.low
        unit = self.span + (self.span == 0)
        if formulation.scaling == "best":
            # Beside one huge value, the others differ by less than a solver can see. Look only near the answer.
            is_drowned = (nearby := resolution(batch, self.free, best, self.span)) < self.span
            origin = np.where(is_drowned, best.bound, origin)
            unit = np.where(is_drowned, nearby / ANSWERS, unit)
        values = standardised(batch, self.free, origin, unit)
        program = Program(batch, regions, formulation, best.probability, 1 / np.maximum(np.abs(values), 1))
        decision = program.decision
        program.solve((values[decision.free] * decision.scale) @ decision.x, self.solver)
        if not program.has_point:
            return
        point = checked(batch, regions, decision.solved())
        value = np.where(point.is_feasible, batch.sum(point.probability * values), np.nan)
        bound = lower_bound(batch, regions, values)
        if not (value - bound <= self.aim).all():
            bound = lower_bound(batch, regions, values, sharpen=True)
        unproved = sum(region.unproved for region in regions)
        found = Proof(
            origin + unit * value,
            best.nominal_value,
            probability=point.probability,
            bound=origin + unit * bound,
            proved_bound=np.fmax(origin + unit * (bound - unproved), best.proved_bound),
            violation=point.violation,
            charge=unit * point.breach_cost,
        )
        for place, region in enumerate(regions):
            found.prices |= {(place, name): unit * price + 0.0 for name, price in region.prices.items()}
        if ball := only_ball(regions):
            multiplier, found.divergence = _ball_figures(ball, point.probability)
            found.multiplier = np.where(self.span > 0, unit * multiplier, 0.0)
        best.take_distribution(
            batch, found, np.flatnonzero(point.is_feasible & ~(best.ceiling <= found.ceiling))
        )
        best.take_bound(found, np.flatnonzero(found.bound >= best.bound))


def _solve_alone(regions: Sequence[Region], cell: int, solver: str, aim: float) -> Proof:
    stack = _Stack(regions, solver, aim)
    for formulation in LADDER:
        stack.attempt(formulation)
        if not len(stack.open_cells()):
            break
    best = stack.best
    # No mean lies above the largest value, so a bound that does is itself a proof that the set is empty.
    is_beyond = (
        best.proved_bound[0] > (stack.low + 2 * stack.span + np.abs(stack.low))[0] and stack.span[0] > 0
    )
    if not np.isfinite(best.distance[0]) and (is_beyond or is_empty(stack.batch, regions, solver)):
        raise EmptyCellError(cell, least_radius(stack.batch, regions, solver))
    return stack.best


def solve_primal(batch: Batch, regions_of: RegionsOf, solver: str | None, aim: float) -> Proof:
    """The smallest mean of each cell, with its ``bound``, to a gap of ``aim`` where that can be had.

    ``regions_of(cells)`` lays the set on those cells. Small cells are tried twice in a stack, which
    settles most, and the rest by themselves. A cell with no feasible point has the value NaN.
    """
    solver = check_solver(solver)
    parts = []
    edges = np.flatnonzero(np.diff(batch.offsets[:-1] // _STACK_ATOMS)) + 1
    with progress("Solving the primal", len(batch)) as advance:
        for cells in np.split(np.arange(len(batch)), edges):
            count = len(cells)
            for formulation in LADDER[:2]:
                regions = regions_of(cells) if len(cells) > 1 else []
                if regions and all(region.is_stackable() for region in regions):
                    stack = _Stack(regions, solver, aim)
                    stack.attempt(formulation)
                    parts.append((cells, stack.best))
                    cells = cells[stack.open_cells()]
            parts += [
                (own, _solve_alone(regions_of(own), int(own[0]), solver, aim)) for own in cells[:, None]
            ]
            advance(count)
    solution = Proof.unsolved(batch, np.zeros(len(batch)), has_ball=parts[0][1].multiplier is not None)
    for cells, part in parts:
        solution.replace(batch, cells, part)
    return solution
