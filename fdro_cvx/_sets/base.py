"""The base of all uncertainty sets, and their intersection."""

import copy
import operator
from dataclasses import FrozenInstanceError, dataclass
from typing import Any, ClassVar, Self

import xarray as xr

from .._core.checks import number
from .._core.descriptions import Described, Description
from .._core.solution import Solution
from .._primal.region import Region
from .influence import Influence
from .support import Supports, Tabulate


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
    # For a ball of the Cressie-Read family: its power, and that ball's radius for each unit of this one's.
    _as_cressie_read: ClassVar[tuple[float, float] | None] = None
    # Whether the worst case hangs on the worst possible outcome however rare it is, which no sample reveals.
    _needs_worst_outcome: ClassVar[bool] = False

    @property
    def _radius(self) -> Any:
        """A ball's radius, as a number, a tuple or a ``DataArray``. Any other set has None."""
        return None

    def _descriptions(self) -> list[Description]:
        return [description._replace(meaning=self._meaning) for description in super()._descriptions()]

    @property
    def _parts(self) -> tuple["UncertaintySet", ...]:
        return (self,)

    def _labelled(self) -> dict[str, xr.DataArray]:
        """Those of a single set's arguments that are matched to the data by label."""
        return {"radius": radius} if isinstance(radius := self._radius, xr.DataArray) else {}

    def _with(self, **attributes: Any) -> Self:
        """A copy with other attributes, which are not checked. A user's ``__init__`` may take any arguments."""
        changed = copy.copy(self)
        for name, attribute in attributes.items():
            object.__setattr__(changed, name, attribute)
        return changed

    def _matched(self, tabulate: Tabulate) -> "UncertaintySet":
        """The set with any labelled bounds matched to the data. A radius is matched with its sweep instead."""
        return self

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

    def _matched(self, tabulate: Tabulate) -> UncertaintySet:
        members = tuple(member._matched(tabulate) for member in self._members)
        return self if all(map(operator.is_, members, self._members)) else Intersection(members)

    def _descriptions(self) -> list[Description]:
        return [description for member in self._members for description in member._descriptions()]

    def __repr__(self) -> str:
        return " & ".join(map(repr, self._members))


def checked_labelled(array: xr.DataArray, noun: str) -> xr.DataArray:
    """A read-only copy of a labelled radius or bound, whose entries are numbers of at least 0."""
    entries = array.values.ravel()
    if not len(entries):
        raise ValueError(f"The {noun} has no entries: its shape is {array.shape}.")
    for entry in [entries.min()] if entries.dtype.kind in "iuf" else entries:
        number(entry, f"Each {noun}", least=0, infinite=True)
    array = array.astype(float).copy(deep=True)
    array.values.flags.writeable = False
    return array


def labelled_text(array: xr.DataArray) -> str:
    """A labelled argument for a ``repr``: its range and its dimensions."""
    return f"<{float(array.min()):g} to {float(array.max()):g} by {', '.join(map(str, array.dims))}>"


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
