"""Both sides of a certificate: a feasible distribution above the value, and a dual bound below it.

A proof does not depend on who found the distribution and the multipliers, so the same NumPy code
checks a cone program's answer and a fast dual's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._core.arrays import Array, Batch, Floats
from .._core.solution import Proof
from .region import FEASIBILITY, BallRegion, Neighbourhood, Region, RegionWithRadius

_REPAIRS = 6
# A tolerance is a share of the range of the values, or of this many times the answer if that is less.
ANSWERS = 100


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


def at_top(batch: Batch, free: Array, values: Floats) -> Floats:
    """Raise the atoms that cannot get mass, so that they never decide a bound."""
    if free.all():
        return values
    return np.where(free, values, batch.repeat(batch.max(np.where(free, values, -np.inf))))


def standardised(batch: Batch, free: Array, origin: Floats, unit: Floats) -> Floats:
    """(values − origin) / unit, with the atoms that cannot get mass at the top."""
    return (at_top(batch, free, batch.values) - batch.repeat(origin)) / batch.repeat(unit)


def leading(regions: Sequence[Region]) -> Neighbourhood | None:
    """The region that gives the final bound."""
    return min((r for r in regions if isinstance(r, Neighbourhood)), key=lambda r: r.rank, default=None)


def only_ball(regions: Sequence[Region]) -> RegionWithRadius | None:
    """The set's ball, if it has exactly one."""
    balls = [region for region in regions if isinstance(region, RegionWithRadius)]
    return balls[0] if len(balls) == 1 else None


def ceiling(regions: Sequence[Region]) -> Floats:
    """The most probability that each atom can have in all regions."""
    return np.min([region.ceiling() for region in regions], axis=0)


@dataclass(frozen=True, eq=False)
class Checked:
    """A distribution for each cell, its largest relative breach, and the value that its breaches may have gained."""

    probability: Floats
    violation: Floats
    breach_cost: Floats

    @property
    def is_feasible(self) -> Array:
        """Whether each cell's distribution counts as inside the set."""
        return self.violation <= FEASIBILITY


def checked(batch: Batch, regions: Sequence[Region], probability: Floats) -> Checked:
    """Let each region in turn repair a distribution, and measure what breach remains."""
    for repair in range(1, _REPAIRS + 1):
        probability = batch.normalised(np.abs(probability))
        for region in regions:
            probability = region.repair(probability)
        violations, costs = zip(*(region.breach(probability) for region in regions), strict=True)
        # Where a set has no interior, the value goes as the root of the breach, and falls by twice its slope.
        found = Checked(probability, np.max(violations, axis=0), 2 * np.sum(costs, axis=0))
        if not (is_outside := (found.violation > FEASIBILITY) | np.isinf(found.breach_cost)).any():
            break
        if repair == _REPAIRS // 2:
            # A set with no interior may need atoms to have exactly no mass, where solvers leave noise.
            probability = np.where(batch.repeat(is_outside) & (probability < 1e-6), 0.0, probability)
    return found


def lower_bound(batch: Batch, regions: Sequence[Region], values: Floats, sharpen: bool = False) -> Floats:
    """A bound on each cell's smallest mean of ``values``, from the multipliers that the regions hold."""
    free = free_atoms(batch, regions)
    last = leading(regions)
    total = np.zeros(len(batch))
    floor = batch.min if last is None else last.floor
    # Priced regions come first, so that a set of groups flattens their features with the values.
    others = sorted(
        (region for region in regions if region is not last), key=lambda region: not region.prices
    )
    relaxed = values
    for region in others:
        relaxed, constant = region.relax(relaxed)
        total += constant
    relaxed = at_top(batch, free, relaxed)
    if sharpen and isinstance(last, BallRegion):
        last.sharpen(relaxed)
    bound = floor(relaxed)
    if others and (is_rare := (most := ceiling(regions)) * batch.repeat(batch.sizes) < 1e-2).any():
        # The multipliers say little of atoms that can hold next to no mass, so their ceilings bound them.
        level = batch.min(np.where(is_rare, batch.repeat(batch.max(relaxed)), relaxed))
        raised = np.maximum(relaxed, batch.repeat(level))
        bound = np.fmax(bound, floor(raised) - batch.sum(most * (raised - relaxed)))
    return np.fmax(batch.min(at_top(batch, free, values)), total + bound)


def resolution(batch: Batch, free: Array, proof: Proof, span: Floats) -> Floats:
    """What each cell's gap is a share of: the range ``span``, or less where that would drown the answer.

    The answer's size is its own or, near 0, the spread of the bulk of the values. Unlike their range,
    neither grows with one rare, huge value.
    """
    value = proof.value
    bound = proof.bound
    size = np.where(np.sign(value) == np.sign(bound), np.minimum(np.abs(value), np.abs(bound)), 0.0)
    for cell in np.flatnonzero((proof.distance > 1e-7 * size) & (ANSWERS * size < span)):
        atoms = batch.span(int(cell))
        values = batch.values[atoms][free[atoms]]
        nominal = batch.nominal[atoms][free[atoms]]
        spread = np.abs(values - np.quantile(values, 0.5, method="lower"))
        bulk = min(np.quantile(spread[spread > 0], 0.5, method="lower"), nominal @ spread or np.inf)
        size[cell] = max(size[cell], bulk)
    return np.where(size > 0, np.minimum(ANSWERS * size, span), span)
