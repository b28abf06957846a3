"""Uncertainty sets, their intersection, and what balls have in common."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import FrozenInstanceError, dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.checks import number, shown
from .._core.descriptions import Described, Description
from .._core.solution import Solution
from .._primal.region import Region
from .influence import Influence
from .support import Supports


class UncertaintySet(Described):
    """The distributions that a nominal one may shift to. ``a & b`` allows what both allow.

    A set carries all that the package needs to know of it. A new one must define ``_region``, for the
    primal. It may define ``_dual`` to be fast, ``_influence`` to have intervals, and the traits below.
    """

    # What the set allows, as a clause for the report.
    _meaning: ClassVar[str] = "the shares stay within this set"
    # The form of its worst case's influence function, if that is known.
    _influence: ClassVar[Influence | None] = None
    # Whether atoms with no nominal mass stay without mass.
    _keeps_support: ClassVar[bool] = False
    # Whether the only new atoms that a worst or best case needs are the least and the greatest value.
    _moves_to_extremes: ClassVar[bool] = False
    # Whether the set treats atoms alike, so that pooling them in their nominal mix changes nothing.
    _can_pool: ClassVar[bool] = False
    # Whether a solve looks at every pair of atoms.
    _is_pairwise: ClassVar[bool] = False
    # Whether the nominal may lie outside the set, which can then be empty.
    _may_be_empty: ClassVar[bool] = False
    # Whether the worst case is the tilt p0 exp(−v / α). Only that can be found from sums over pieces, or from moments.
    _is_tilt: ClassVar[bool] = False

    @property
    def _radius(self) -> Any:
        """A ball's radius, as a number, a tuple or a ``DataArray``. Any other set has None."""
        return None

    def _descriptions(self) -> list[Description]:
        return [description._replace(meaning=self._meaning) for description in super()._descriptions()]

    @property
    def _parts(self) -> tuple["UncertaintySet", ...]:
        return (self,)

    def _region(self, supports: Supports, radius: Any) -> Region:
        """The set laid on a batch. For a ball, ``radius`` has one entry or one for each cell."""
        raise NotImplementedError

    def _dual(self, supports: Supports, radius: Any, distribution: bool) -> Solution | None:
        """The set alone solved by its fast dual, or None if it has none."""
        return None

    def _dual_region(self, supports: Supports, radius: Any) -> Region:
        """The region that checks the fast dual's answer, for a set that has a lighter one than the primal's."""
        return self._region(supports, radius)

    def __and__(self, other: "UncertaintySet") -> "UncertaintySet":
        if not isinstance(other, UncertaintySet):
            raise TypeError(f"& joins two uncertainty sets, not a set and {type(other).__name__}.")
        return Intersection(self._parts + other._parts)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __bool__(self) -> bool:
        raise TypeError("Intersect uncertainty sets with `a & b`. `a and b` would keep only one of them.")


@dataclass(frozen=True, repr=False)
class Intersection(UncertaintySet):
    """The distributions that every part allows."""

    _members: tuple[UncertaintySet, ...]

    def __post_init__(self) -> None:
        if sum(isinstance(part._radius, tuple) for part in self._members) > 1:
            raise ValueError(f"At most one ball in a set takes a list of radii, but {self!r} has more.")
        traits = {"_keeps_support": any, "_can_pool": all, "_is_pairwise": any, "_may_be_empty": any}
        for trait, holds_for in traits.items():
            object.__setattr__(self, trait, holds_for(getattr(part, trait) for part in self._members))

    @property
    def _parts(self) -> tuple[UncertaintySet, ...]:
        return self._members

    def _descriptions(self) -> list[Description]:
        return [description for member in self._members for description in member._descriptions()]

    def __repr__(self) -> str:
        return " & ".join(map(repr, self._members))


def _checked_labelled(radius: xr.DataArray) -> xr.DataArray:
    entries = radius.values.ravel()
    if not len(entries):
        raise ValueError(f"The radius has no entries: its shape is {radius.shape}.")
    for entry in [entries.min()] if entries.dtype.kind in "iuf" else entries:
        number(entry, "Each radius", least=0, infinite=True)
    radius = radius.astype(float).copy(deep=True)
    radius.values.flags.writeable = False
    return radius


def _checked_radius(radius: Any) -> float | tuple[float, ...] | xr.DataArray:
    if isinstance(radius, pd.Series):
        radius = xr.DataArray(radius)
    if isinstance(radius, xr.DataArray | np.ndarray) and radius.ndim == 0:
        radius = radius.item()
    if isinstance(radius, xr.DataArray):
        return _checked_labelled(radius)
    # To iterate over these gives labels, or no fixed order.
    if isinstance(radius, Mapping | Set | pd.DataFrame):
        raise TypeError(
            f"A radius is a number, a list, or a DataArray, not a {type(radius).__name__}. For one radius for "
            "each action, write xr.DataArray([0.1, 0.2], coords={'action': ['a', 'b']})."
        )
    if isinstance(radius, str | bytes) or not isinstance(radius, Iterable):
        return number(radius, "The radius", least=0, infinite=True)
    radii = tuple(
        number(entry, "Each radius", least=0, infinite=True) for entry in islice(radius, limits.RADII + 1)
    )
    if len(radii) > limits.RADII:
        raise ValueError(f"A list of radii is past the limit of {limits.RADII:,} entries. Sweep fewer radii.")
    if not radii or len(set(radii)) < len(radii):
        raise ValueError(
            f"A list of radii needs at least one entry and no repeats, not {shown(list(radii))}."
        )
    return radii


@dataclass(frozen=True, eq=False, repr=False)
class Ball(UncertaintySet):
    """The distributions within a distance of the nominal."""

    radius: Any

    _meaning = "the radius limits how far the shares may move"

    @property
    def _radius(self) -> Any:
        return self.radius

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", _checked_radius(self.radius))

    def _arguments(self) -> str:
        if isinstance(self.radius, xr.DataArray):
            low = float(self.radius.min())
            high = float(self.radius.max())
            return f"<{low:g} to {high:g} by {', '.join(map(str, self.radius.dims))}>"
        return repr(list(self.radius) if isinstance(self.radius, tuple) else self.radius)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ball) or repr(self) != repr(other):
            return False
        return not isinstance(self.radius, xr.DataArray) or self.radius.equals(other.radius)

    def __hash__(self) -> int:
        return hash(repr(self))


def check_set(candidate: Any, name: str) -> UncertaintySet:
    """The argument, if it is an uncertainty set."""
    if not isinstance(candidate, UncertaintySet):
        hint = (
            f"KLBall({candidate})"
            if isinstance(candidate, int | float)
            else "KLBall(0.1), or KLBall(0) for no shift"
        )
        raise TypeError(f"{name} must be an uncertainty set, not {type(candidate).__name__}. Write {hint}.")
    return candidate


def function_name(function: Any) -> str:
    """A callback's name for a ``repr``, without the address that changes from run to run."""
    return getattr(function, "__name__", type(function).__name__)
