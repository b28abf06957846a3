"""Whether a user's probabilities are a distribution, and how far it lies outside each part of the set."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core.arrays import Floats
from ..._primal.region import Region, RegionWithRadius
from ..problem import Problem


@dataclass(frozen=True, eq=False)
class Membership:
    """How much mass is out of place in each cell. It is NaN where that could not be found.

    ``off_simplex`` is negative, missing or surplus, and ``off_support`` is on atoms that can have none.
    ``probability`` has both mended, and the other fields describe it. ``outside`` is (part of the set, cell):
    enough mass to move it into that part. ``distances`` holds each part's distance, or None if it is no ball.
    """

    probability: Floats
    off_simplex: Floats
    off_support: Floats
    outside: Floats
    distances: list[Floats | None]

    @property
    def residual(self) -> Floats:
        """The largest mass that any one condition finds out of place."""
        return np.max([self.off_simplex, self.off_support, *self.outside], axis=0)


def _part_alone(problem: Problem, place: int) -> list[Region]:
    return [problem.uncertainty_set._parts[place]._region(problem.supports, problem.radii[place])]


def _projected(problem: Problem, place: int, probability: Floats) -> float:
    """The mass between one cell's distribution and the nearest member of one part of its set."""
    from ..._primal.nearest import nearest_member

    member = nearest_member(problem.batch, partial(_part_alone, problem, place), probability)
    return np.nan if member is None else np.abs(member - probability).sum() / 2


def _outside(
    problem: Problem, place: int, region: Region, probability: Floats
) -> tuple[Floats, Floats | None]:
    """For one part of the set, the mass to move in each cell, and a ball's distance."""
    mass = region.mass_outside(probability)
    distance = None
    if isinstance(region, RegionWithRadius):
        distance = region.least_distance(probability)
        mass = np.where(distance <= problem.radii[place], 0.0, mass)
    for cell in np.flatnonzero(np.isnan(mass)).tolist():
        mass[cell] = _projected(problem.take(np.array([cell])), place, probability[problem.batch.span(cell)])
    return mass, distance


@np.errstate(over="ignore", invalid="ignore")
def membership(problem: Problem, given: Floats) -> Membership:
    """Test the probabilities of every cell against the simplex, the support and each part of the set."""
    batch = problem.batch
    positive = np.where(np.isfinite(given), np.maximum(given, 0), 0.0)
    off_simplex = np.maximum(np.abs(batch.sum(given) - 1), batch.sum(np.maximum(-given, 0)))
    held = positive * problem.free
    total = batch.sum(held)
    probability = batch.normalised(
        np.where(batch.repeat((total > 0) & (total < np.inf)), held, batch.nominal)
    )
    regions = problem.regions(of_dual=True)
    outside, distances = zip(
        *(_outside(problem, place, region, probability) for place, region in enumerate(regions)), strict=True
    )
    return Membership(
        probability,
        np.where(np.isnan(off_simplex), np.inf, off_simplex),
        batch.sum(positive - held),
        np.array(outside),
        list(distances),
    )
