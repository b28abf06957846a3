"""A set laid on a batch of cells, with its radii resolved."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core.arrays import Array, Batch, Floats, Integers
from .._core.errors import EmptySetError
from .._core.solution import PriceKey
from .._primal.proof import extent, free_atoms
from .._primal.region import Region
from .._sets.base import Ball, UncertaintySet
from .._sets.support import Supports

# For each part of a set: None, or its radius as one entry or as one for each cell.
Radii = tuple[Any, ...]


def swept_radii(uncertainty_set: UncertaintySet) -> tuple[float, ...] | None:
    """The list of radii that one of the set's balls holds, if any does."""
    lists = (part.radius for part in uncertainty_set._parts if isinstance(part, Ball))
    return next((radius for radius in lists if isinstance(radius, tuple)), None)


def resolve_radii(uncertainty_set: UncertaintySet, by_cell: Callable[[xr.DataArray], Floats]) -> list[Radii]:
    """The radii at each step of the sweep, or at the only step. ``by_cell`` aligns labelled radii."""

    def steps(part: UncertaintySet) -> Iterator[Any]:
        radius = part.radius if isinstance(part, Ball) else None
        if isinstance(radius, tuple):
            return (np.array([entry]) for entry in radius)
        if radius is not None:
            radius = by_cell(radius) if isinstance(radius, xr.DataArray) else np.array([radius])
        return (radius for _ in swept_radii(uncertainty_set) or [0])

    return list(zip(*map(steps, uncertainty_set._parts), strict=True))


def radii_of_cells(radii: Radii, cells: Integers | slice) -> Radii:
    """The radii of some of the cells."""
    return tuple(radius if radius is None or len(radius) == 1 else radius[cells] for radius in radii)


def price_names(keys: list[PriceKey]) -> list[str]:
    """The labels of priced constraints, numbered where two share a name."""
    names: list[str] = []
    for _, name in keys:
        names.append(
            next(n for k in range(1, len(keys) + 1) if (n := f"{name} ({k})" if k > 1 else name) not in names)
        )
    return names


@dataclass(frozen=True, eq=False)
class Problem:
    """Find each cell's smallest mean over the set."""

    uncertainty_set: UncertaintySet
    supports: Supports
    radii: Radii

    @property
    def batch(self) -> Batch:
        """The values to minimise, and their nominal masses."""
        return self.supports.batch

    @property
    def ball_radius(self) -> Floats | None:
        """The radius of each cell, if the set has exactly one ball."""
        radii = [radius for radius in self.radii if radius is not None]
        return np.broadcast_to(radii[0], len(self.batch)) if len(radii) == 1 else None

    @cached_property
    def free(self) -> Array:
        """Which atoms can get mass."""
        return free_atoms(self.batch, self.uncertainty_set._parts)

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        """The smallest value and the range of each cell, over the atoms that can get mass."""
        return extent(self.batch, self.free)

    def with_batch(self, batch: Batch) -> Self:
        """The same set and labels on other values."""
        return replace(self, supports=replace(self.supports, batch=batch))

    def take(self, cells: Integers) -> Self:
        """Some of the cells."""
        return replace(self, supports=self.supports.take(cells), radii=radii_of_cells(self.radii, cells))

    def regions(self, of_dual: bool = False) -> list[Region]:
        """Each part of the set, laid on the batch for the primal, or only to check a fast dual."""
        parts = zip(self.uncertainty_set._parts, self.radii, strict=True)
        return [
            (part._dual_region if of_dual else part._region)(self.supports, radius) for part, radius in parts
        ]

    def empty(self, cell: int, needed_radius: float) -> EmptySetError:
        """The error for a cell whose set is empty, with the radius that would cure it, if known."""
        remedy = "Loosen or remove a constraint."
        if np.isfinite(needed_radius):
            rounded_up = Context(prec=4, rounding=ROUND_CEILING).create_decimal(float(needed_radius))
            least = f"{rounded_up:g} ({needed_radius:.7g})"
            remedy = f"The constraints need a radius of at least {least}. Raise it, or loosen them."
        elif needed_radius == np.inf:
            remedy = "No radius is large enough: loosen or remove a constraint."
        return EmptySetError(
            f"No distribution{self.supports.where(cell)} lies in {self.uncertainty_set!r}. {remedy}"
        )
