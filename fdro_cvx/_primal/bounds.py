"""Both sides of a certificate: a feasible distribution above the value, and a dual bound below it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._base.arrays import Array, Batch, Floats
from .region import BallRegion, Neighbourhood, Region

FEASIBILITY = 1e-8


class _Part(Protocol):
    @property
    def _keeps_support(self) -> bool: ...


def free_atoms(batch: Batch, parts: Sequence[_Part]) -> Array:
    """Which atoms can get mass, under the parts of a set or under their regions."""
    return (batch.nominal > 0) | (not any(part._keeps_support for part in parts))


def extent(batch: Batch, free: Array) -> tuple[Floats, Floats]:
    """The smallest value and the range of each cell, over the atoms that can get mass."""
    low = batch.min(np.where(free, batch.values, np.inf))
    return low, batch.max(np.where(free, batch.values, -np.inf)) - low


def scaled_values(batch: Batch, free: Array) -> Floats:
    """The values on [0, 1], with the atoms that cannot get mass at the top."""
    low, span = extent(batch, free)
    return np.where(free, batch.values - batch.spread(low), 0.0) / batch.spread(span + (span == 0)) + ~free


def leading(regions: Sequence[Region]) -> Neighbourhood | None:
    """The region that gives the final bound."""
    return min((r for r in regions if isinstance(r, Neighbourhood)), key=lambda r: r.rank, default=None)


def only_ball(regions: Sequence[Region]) -> BallRegion | None:
    """The set's ball, if it has exactly one."""
    balls = [region for region in regions if isinstance(region, BallRegion)]
    return balls[0] if len(balls) == 1 else None


def at_top(batch: Batch, free: Array, values: Floats) -> Floats:
    """Raise the atoms that cannot get mass, so that they never decide a bound."""
    return np.where(free, values, batch.spread(batch.max(np.where(free, values, -np.inf))))


def feasible(batch: Batch, regions: Sequence[Region], probability: Floats) -> tuple[Floats, Array]:
    """Pull a distribution toward the nominal until it is in every ball, and check the other regions."""
    reach = np.min([region.reach(probability) for region in regions], axis=0)
    probability = batch.nominal + batch.spread(reach) * (probability - batch.nominal)
    violation = np.max([region.violation(probability) for region in regions], axis=0)
    return probability, violation <= FEASIBILITY


def lower_bound(batch: Batch, regions: Sequence[Region], values: Floats, sharpen: bool = False) -> Floats:
    """A bound on each cell's smallest mean of ``values``, from the multipliers that the regions hold."""
    free, last, total = free_atoms(batch, regions), leading(regions), np.zeros(len(batch))
    trivial = batch.min(at_top(batch, free, values))
    for region in regions:
        if region is not last:
            values, constant = region.relax(values)
            total += constant
    values = at_top(batch, free, values)
    if sharpen and isinstance(last, BallRegion):
        last.sharpen(values)
    return np.fmax(trivial, total + (batch.min(values) if last is None else last.floor(values)))
