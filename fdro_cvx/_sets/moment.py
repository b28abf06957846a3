"""Bounds on the mean of a feature."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arrays import Batch, Floats
from .._base.checks import number, shown
from .._base.errors import EmptySetError
from .._primal.region import Region, without_noise
from .base import UncertaintySet, function_name
from .support import Support, Supports

if TYPE_CHECKING:
    from .._primal.decision import Decision

_NUMBERS = ("integer", "integer-na", "floating", "mixed-integer-float", "decimal", "boolean")


@dataclass(frozen=True, repr=False)
class Moment(UncertaintySet):
    """The distributions under which the mean of a feature lies within bounds.

    Parameters
    ----------
    feature
        A numeric column's name, or a function ``feature(support)`` that gives a number for each
        atom. For a level's share, write ``lambda s: s["sex"] == "female"``.
    lower, upper, equals
        Either or both bounds, or else the exact mean.
    name
        The label of its ``shadow_price``; by default the column's or the function's name.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> known = fd.Moment(lambda s: s.value % 3 == 0, equals=0.4, name="share")
    >>> result = fd.worst_case([0, 1, 2, 3, 4], fd.KLBall(0.1) & known)
    >>> round(result.value.item(), 4), round(result.shadow_price.sel(constraint="share").item(), 3)
    (1.4125, -0.961)
    """

    feature: str | Callable[[Support], Any]
    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None
    equals: float | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.feature, str) or callable(self.feature)):
            raise TypeError(
                f"feature must be a column name or a function of the support, not {type(self.feature).__name__}. "
                "For an array, write lambda support: array."
            )
        if not isinstance(self.name, str | None):
            raise TypeError(f"name must be text, not {shown(self.name)}.")
        for side in ("lower", "upper", "equals"):
            if (bound := getattr(self, side)) is not None:
                bound = bound.item() if getattr(bound, "ndim", 1) == 0 else bound
                object.__setattr__(self, side, number(bound, side, infinite=side != "equals"))
        if (self.equals is None) == (self.lower is None and self.upper is None):
            raise ValueError("A Moment takes lower=, upper= or both, or else equals= alone.")
        lower, upper = self._bounds
        if lower > upper or lower == math.inf or upper == -math.inf:
            raise EmptySetError(f"{self!r} is empty: no mean lies between its lower and its upper bound.")

    @property
    def _bounds(self) -> tuple[float, float]:
        if self.equals is not None:
            return self.equals, self.equals
        return -math.inf if self.lower is None else self.lower, math.inf if self.upper is None else self.upper

    @property
    def _label(self) -> str:
        own = self.feature if isinstance(self.feature, str) else function_name(self.feature)
        return self.name or own.replace("<lambda>", "moment")

    def __repr__(self) -> str:
        feature = repr(self.feature) if isinstance(self.feature, str) else function_name(self.feature)
        given = [(key, getattr(self, key)) for key in ("lower", "upper", "equals", "name")]
        return (
            f"Moment({feature}, {', '.join(f'{key}={value!r}' for key, value in given if value is not None)})"
        )

    def _feature_of(self, supports: Supports, cell: int, function: Callable[[Support], Any]) -> Any:
        feature = function(support := Support(supports, cell))
        feature = feature.to_series() if isinstance(feature, xr.DataArray) and feature.ndim == 1 else feature
        # A Series whose labels repeat has already been looked up, atom by atom.
        if (
            isinstance(feature, pd.Series)
            and feature.index.is_unique
            and not isinstance(feature.index, pd.RangeIndex)
        ):
            feature = feature.iloc[supports.match(feature.index, cell, f"the feature of {self!r}")]
        feature = np.asarray(feature)
        if feature.shape != (len(support),):
            raise ValueError(
                f"The feature of {self!r} must give one number for each of the {len(support)} atoms, but its shape "
                f"is {feature.shape}. Write, for example, lambda s: s['sex'] == 'female'."
            )
        return feature

    def _features(self, supports: Supports) -> Floats:
        """The feature at every atom."""
        if isinstance(self.feature, str):
            feature = supports.column(self.feature)
        else:
            cells = range(len(supports.batch))
            feature = np.concatenate([self._feature_of(supports, cell, self.feature) for cell in cells])
        if feature.dtype == object and pd.api.types.infer_dtype(feature) in _NUMBERS:
            feature = np.where(pd.isna(feature), np.nan, feature).astype(float)
        if feature.dtype.kind not in "biuf":
            column = self.feature if isinstance(self.feature, str) else "column"
            level = (
                f"np.datetime64('{shown(feature[0])}')" if feature.dtype.kind == "M" else shown(feature[0])
            )
            raise TypeError(
                f"The feature of {self!r} must be numeric, but it holds {shown(feature[0])}. For a level's share, "
                f"write lambda s: s[{column!r}] == {level}."
            )
        if not np.isfinite(feature).all():
            raise ValueError(
                f"The feature of {self!r} has missing or infinite values. Fill them in its function."
            )
        return feature.astype(float)

    def _region(self, supports: Supports, radius: None) -> Region:
        return _MomentRegion(supports.batch, self._features(supports), *self._bounds, self._label)


class _MomentRegion(Region):
    """The feature is centred and scaled to a range of one, and its bounds with it."""

    def __init__(self, batch: Batch, feature: Floats, lower: float, upper: float, name: str) -> None:
        super().__init__(batch)
        self.plain, self.name = (feature, lower, upper), name
        center, span = batch.mean(feature), batch.max(feature) - batch.min(feature)
        self.scale = np.where(span > 0, span, np.where(center != 0, np.abs(center), 1.0))
        self.feature = (feature - batch.spread(center)) / batch.spread(self.scale)
        # The scaled feature lies in [−1, 1], so a bound beyond 2 says no more than one at 2.
        self.lower, self.upper = (np.clip((bound - center) / self.scale, -2, 2) for bound in (lower, upper))
        self.prices = {name: np.zeros(len(batch))}

    def write(self, p: Any) -> list[Any]:
        feature, lower, upper = self.plain
        if lower == upper:
            return [feature @ p == lower]
        return [feature @ p >= lower] * (lower > -math.inf) + [feature @ p <= upper] * (upper < math.inf)

    def pose(self, decision: Decision) -> list[Any]:
        self._mean = decision.sums(self.feature[decision.free] * decision.scale, decision.x)
        is_equality = self.plain[1] == self.plain[2]
        self._posed = (
            [self._mean == self.upper]
            if is_equality
            else [self._mean <= self.upper, self._mean >= self.lower]
        )
        return self._posed

    def read(self) -> None:
        duals = [np.ravel(constraint.dual_value) for constraint in self._posed]
        price = sum(duals[1:]) - duals[0]
        slack = np.where(price > 0, self._mean.value - self.lower, self.upper - self._mean.value)
        self.prices[self.name] = without_noise(price, slack) / self.scale

    def violation(self, probability: Floats) -> Floats:
        mean = self.batch.sum(probability * self.feature)
        return np.maximum(self.lower - mean, mean - self.upper)

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        price = self.prices[self.name] * self.scale
        bound = np.where(price > 0, self.lower, self.upper)
        return values - self.batch.spread(price) * self.feature, price * bound
