"""The base of all balls: one that a user defines by a distance, and the built-in ones."""

import inspect
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.checks import number, shown
from .._core.descriptions import Description
from .._primal.region import Region
from .base import UncertaintySet, checked_labelled, function_name, labelled_text
from .support import Support, Supports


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
        self._check_definition()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Ball is no dataclass, since its subclasses would then all have to be frozen, or all not. So it
        # hands the decorator its field here, and the methods that the decorator would otherwise replace.
        if not is_dataclass(cls) and "radius" not in (annotations := inspect.get_annotations(cls)):
            cls.__annotations__ = {"radius": Any} | annotations
        for name in ("__repr__", "__eq__", "__hash__"):
            setattr(cls, name, getattr(cls, name))

    def _check_definition(self) -> None:
        """Raise if the subclass does not say what the ball is."""
        if not callable(getattr(self, "distance", None)):
            raise TypeError(
                f"{type(self).__name__} has no method distance. Subclass Ball, and define "
                "`def distance(self, p, support): return cp.norm(p - support.nominal)` or the like."
            )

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

        self._check_definition()
        # Ball declares no distance, so that the built-in balls do not inherit one.
        distance = self.distance  # type: ignore[attr-defined]
        return DistanceRegion(
            supports.batch,
            radius,
            lambda cell, p: distance(p, Support(supports, cell)),
            lambda cell: f"{type(self).__name__}.distance{supports.where(cell)}",
        )

    def _shown_attributes(self) -> dict[str, Any]:
        """The public attributes of a user's ball, other than its radius."""
        names = [item.name for item in fields(self)] if is_dataclass(self) else vars(self)
        public = [name for name in names if name != "radius" and not name.startswith("_")]
        return {name: getattr(self, name, None) for name in public}

    def _descriptions(self) -> list[Description]:
        (description,) = super()._descriptions()
        radius = self._radius
        plain = None if isinstance(radius, xr.DataArray) else np.array(radius).tolist()
        kind, meaning = self._kind_and_meaning()
        arguments = description.arguments | {"radius": plain}
        return [description._replace(kind=kind, arguments=arguments, meaning=meaning)]

    def _kind_and_meaning(self) -> tuple[str, str]:
        """What a result records of the ball. A user's class may have the name of a built-in one, so it is not used."""
        return "Ball", f"{self._meaning}, by a distance that the analyst wrote"

    def _arguments(self) -> str:
        radius = self._radius
        text = labelled_text(radius) if isinstance(radius, xr.DataArray) else repr(np.array(radius).tolist())
        return ", ".join(
            [text, *(f"{name}={_setting_text(own)}" for name, own in self._shown_attributes().items())]
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"

    def __setattr__(self, name: str, value: Any) -> None:
        # A user's __init__ sets attributes in the ordinary way.
        object.__setattr__(self, name, value)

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


class BuiltInBall(Ball):
    """A ball with a ``_region`` of its own in place of a ``distance``. It is frozen, and writes its own arguments."""

    __setattr__ = UncertaintySet.__setattr__

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "distance"):
            raise TypeError(
                f"{cls.__name__} defines distance, which the built-in ball that it extends would ignore. "
                "Subclass Ball itself."
            )

    def _check_definition(self) -> None:
        """A built-in ball needs no ``distance``."""

    def _shown_attributes(self) -> dict[str, Any]:
        return {}

    def _kind_and_meaning(self) -> tuple[str, str]:
        return type(self).__name__, self._meaning
