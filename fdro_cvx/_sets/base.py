"""Uncertainty sets, their intersection, and the base of all balls."""

import copy
import inspect
import operator
from collections.abc import Iterable, Mapping, Set
from dataclasses import FrozenInstanceError, dataclass, fields, is_dataclass
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.checks import number, shown
from .._core.descriptions import Described, Description
from .._core.solution import Solution
from .._primal.region import Region
from .influence import Influence
from .support import Support, Supports, Tabulate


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


def _checked_radius(radius: Any) -> float | tuple[float, ...] | xr.DataArray:
    if isinstance(radius, pd.Series):
        radius = xr.DataArray(radius)
    if isinstance(radius, xr.DataArray | np.ndarray) and radius.ndim == 0:
        radius = radius.item()
    if isinstance(radius, xr.DataArray):
        return checked_labelled(radius, "radius")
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


def labelled_text(array: xr.DataArray) -> str:
    """A labelled argument for a ``repr``: its range and its dimensions."""
    return f"<{float(array.min()):g} to {float(array.max()):g} by {', '.join(map(str, array.dims))}>"


def _setting_text(setting: Any) -> str:
    """An attribute of a user's ball for a ``repr``, which must be short and the same in every run."""
    if setting is None or isinstance(setting, str | int | float | np.generic):
        return shown(setting)
    return function_name(setting) if callable(setting) else f"<{type(setting).__name__}>"


class Ball(UncertaintySet):
    """The distributions p with distance(p, support) ≤ radius. Subclass it, and define ``distance``.

    ``distance(self, p, support)`` returns a convex, scalar CVXPY expression that is 0 at ``support.nominal``.
    The variable ``p`` is not negative and sums to one, and ``support`` is as for :class:`Constraints`.

    The subclass serves wherever a built-in ball does, and is solved and certified as a cone program.
    It may have an ``__init__`` of its own that sets ``radius``, or be a dataclass, whose first field
    is then ``radius``. Atoms with no nominal mass can gain some, unless the distance forbids it.

    Parameters
    ----------
    radius
        A number, a list or a ``DataArray``, as for :class:`KLBall`.

    Examples
    --------
    >>> import cvxpy as cp, fdro_cvx as fd
    >>> class Euclid(fd.Ball):
    ...     def distance(self, p, support):
    ...         return cp.norm(p - support.nominal)
    >>> result = fd.worst_case([0, 1, 2], Euclid([0.1, 0.2]))
    >>> result.value.values.round(4), result.multiplier.values.round(3)
    (array([0.8586, 0.7172]), array([1.414, 1.414]))
    """

    radius: Any

    _meaning = "the radius limits how far the shares may move"

    def __init__(self, radius: Any) -> None:
        object.__setattr__(self, "radius", radius)
        self.__post_init__()

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", self._radius)
        if self._is_users():
            self._written_distance()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "distance") and not cls._is_users():
            raise TypeError(
                f"{cls.__name__} defines distance, which the built-in ball that it extends would ignore. "
                "Subclass Ball itself."
            )
        # Ball is no dataclass, since its subclasses would then all have to be frozen, or all not. So it
        # hands the decorator its field here, and the methods that the decorator would otherwise replace.
        if not is_dataclass(cls) and "radius" not in (annotations := inspect.get_annotations(cls)):
            cls.__annotations__ = {"radius": Any} | annotations
        for name in ("__repr__", "__eq__", "__hash__"):
            setattr(cls, name, getattr(cls, name))

    @classmethod
    def _is_users(cls) -> bool:
        """Whether the ball is defined by its method ``distance``. A built-in one has a region of its own."""
        return cls._region is Ball._region

    def _written_distance(self) -> Any:
        """The method ``distance`` of a user's ball. Ball has none, so that the built-in balls do not inherit one."""
        if not callable(distance := getattr(self, "distance", None)):
            raise TypeError(
                f"{type(self).__name__} has no method distance. Subclass Ball, and define "
                "`def distance(self, p, support): return cp.norm(p - support.nominal)` or the like."
            )
        return distance

    @property
    def _radius(self) -> Any:
        # A user's subclass may set its radius without Ball's __init__, or change it later.
        if not hasattr(self, "radius"):
            raise TypeError(
                f"{type(self).__name__} has no radius. Call super().__init__(radius) in its __init__."
            )
        return _checked_radius(self.radius)

    def _region(self, supports: Supports, radius: Any) -> Region:
        from .._primal.distance import DistanceRegion

        return DistanceRegion(
            supports.batch,
            radius,
            lambda cell, p: self._written_distance()(p, Support(supports, cell)),
            lambda cell: f"{type(self).__name__}.distance{supports.where(cell)}",
        )

    def _shown_attributes(self) -> dict[str, Any]:
        """The public attributes of a user's ball, other than its radius."""
        names = [item.name for item in fields(self)] if is_dataclass(self) else vars(self)
        public = [name for name in names if name != "radius" and not name.startswith("_")]
        return {name: getattr(self, name, None) for name in public} if self._is_users() else {}

    def _descriptions(self) -> list[Description]:
        (description,) = super()._descriptions()
        radius = self._radius
        plain = None if isinstance(radius, xr.DataArray) else np.array(radius).tolist()
        description = description._replace(arguments=description.arguments | {"radius": plain})
        if not self._is_users():
            return [description]
        # The kind is not the class's name, which may be that of a built-in ball with another meaning.
        meaning = f"{self._meaning}, by a distance that the analyst wrote"
        return [description._replace(kind="Ball", meaning=meaning)]

    def _arguments(self) -> str:
        radius = self._radius
        text = labelled_text(radius) if isinstance(radius, xr.DataArray) else repr(np.array(radius).tolist())
        return ", ".join(
            [text, *(f"{name}={_setting_text(own)}" for name, own in self._shown_attributes().items())]
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"

    def __setattr__(self, name: str, value: Any) -> None:
        (object if self._is_users() else UncertaintySet).__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ball) or type(self) is not type(other) or repr(self) != repr(other):
            return False
        if not all(
            map(np.array_equal, self._shown_attributes().values(), other._shown_attributes().values())
        ):
            return False
        return not isinstance(self._radius, xr.DataArray) or self._radius.equals(other._radius)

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
