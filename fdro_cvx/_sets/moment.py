"""Bounds on the mean of a feature."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arrays import Batch, Floats
from .._core.checks import number, shown
from .._core.errors import AccuracyWarning, EmptySetError, warn
from .._primal.region import FEASIBILITY, ROUNDING, NewVariable, Region, cell_sums, relative, without_noise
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
        atom. For a level's share, write ``lambda s: s["sex"] == "female"``. One that is the same
        everywhere, as after a misspelt level, gives a warning.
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

    _meaning = "an average stays within bounds"
    _may_be_empty = True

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
        feature = feature.astype(float)
        if feature.min() == feature.max() and _should_vary(supports):
            self._report_constant(feature[:1])
        return feature

    def _report_constant(self, constant: Floats) -> None:
        """Raise if a feature that is the same everywhere breaks a bound, and otherwise warn that it bounds nothing."""
        lower, upper = self._bounds
        fact = f"The feature of {self!r} is {constant[0]:g} everywhere"
        remedy = "Check its column, and the spelling of any level."
        if any(
            _past(sign * constant, min(bound, 1e300))[0] > 0 for sign, bound in ((1, upper), (-1, -lower))
        ):
            raise EmptySetError(f"{fact}. No radius is large enough to meet its bounds. {remedy}")
        warn(f"{fact}, so its bounds change nothing. {remedy}", AccuracyWarning)

    def _region(self, supports: Supports, radius: None) -> Region:
        return _MomentRegion(supports.batch, self._features(supports), *self._bounds, self._label)


def _should_vary(supports: Supports) -> bool:
    """Whether a feature that is the same on all these atoms is likely to be a slip.

    It is natural on a single context, on outcomes that are certain, and on only some cells of a problem.
    """
    batch = supports.batch
    if supports.of_contexts:
        return bool(batch.sizes[0] > 1)
    return supports.is_whole and bool((batch.min(batch.values) < batch.max(batch.values)).any())


def _past(feature: Floats, bound: float) -> Floats:
    """feature − bound, which is 0 where the two differ only by rounding, as 0.1 + 0.2 and 0.3 do."""
    return np.where(np.abs(feature - bound) > 4 * np.spacing(abs(bound)), feature - bound, 0.0)


class _Limit:
    """One side of a moment, as  Σ p excess ≤ 0,  where ``excess`` is how far each atom's feature is past the bound.

    Measured from the bound, a feature has no offset left that could hide a breach. A side that no
    distribution can break, as with an infinite bound, has the excess −1 on every atom.
    """

    def __init__(self, batch: Batch, feature: Floats, bound: float) -> None:
        excess = _past(feature, min(bound, 1e300))
        self.excess = np.where(batch.repeat(batch.max(excess) > 0), excess, -1.0)
        self.multiplier = np.zeros(len(batch))


class _MomentRegion(Region):
    def __init__(self, batch: Batch, feature: Floats, lower: float, upper: float, name: str) -> None:
        super().__init__(batch)
        self.feature = feature
        self.lower = lower
        self.upper = upper
        self.name = name
        self.limits = _Limit(batch, feature, upper), _Limit(batch, -feature, -lower)
        self.prices = {name: np.zeros(len(batch))}

    def write(self, p: Any) -> list[Any]:
        mean = self.feature @ p
        if self.lower == self.upper:
            return [mean == self.lower]
        return [mean >= self.lower] * (self.lower > -math.inf) + [mean <= self.upper] * (
            self.upper < math.inf
        )

    def write_relaxed(self, values: Any, variable: NewVariable) -> tuple[Any, Any, list[Any]]:
        """v + λ (feature − upper) + μ (lower − feature), with λ, μ ≥ 0. An exact mean has one λ, of any sign."""
        if self.lower == self.upper:
            return values + variable("mean_multiplier") * (self.feature - self.upper), None, []
        if self.upper < math.inf:
            values = values + variable("upper_multiplier", nonneg=True) * (self.feature - self.upper)
        if self.lower > -math.inf:
            values = values + variable("lower_multiplier", nonneg=True) * (self.lower - self.feature)
        return values, None, []

    def write_perspective(self, mass: Any, share: Any) -> list[Any]:
        sums = cell_sums(self.batch)
        if self.lower == self.upper:
            return [(sums * _past(self.feature, self.upper)) @ mass == 0]
        return [(sums * limit.excess) @ mass <= 0 for limit in self.limits if (limit.excess > 0).any()]

    def mass_outside(self, probability: Floats) -> Floats:
        """The mass to take from the atoms furthest past a bound, until the mean of the rest meets it."""
        batch = self.batch
        taken = np.zeros(len(batch))
        for limit in self.limits:
            order = batch.ascending(-limit.excess)
            excess = limit.excess[order]
            terms = probability[order] * excess
            left = batch.repeat(batch.sum(terms)) - (batch.running_sum(terms) - terms)
            taken += batch.sum(probability[order] * relative(left, terms) * (terms > 0))
        return taken

    def objection(self, probability: Floats, atom_name: Callable[[int], str]) -> str:
        mean = self.feature @ probability
        side = "above" if mean > self.upper else "below"
        excess = max(limit.excess @ probability for limit in self.limits)
        return f"the feature's mean is {mean:.6g}, which is {side} its bound by {excess:.3g}"

    def ceiling(self) -> Floats:
        """An atom past the bound can hold only as much as the atom furthest within it can offset."""
        most = np.ones(len(self.feature))
        for limit in self.limits:
            room = self.batch.repeat(np.maximum(-self.batch.min(limit.excess), 0))
            most = np.minimum(most, np.where(limit.excess > 0, relative(room, room + limit.excess), 1.0))
        return most

    def pose(self, decision: Decision) -> list[Any]:
        """An equality is posed as one, since two inequalities would leave the solver no interior."""
        is_equality = self.lower == self.upper
        self._rows = []
        for excess in (
            [_past(self.feature, self.upper)] if is_equality else [limit.excess for limit in self.limits]
        ):
            terms = excess * decision.on_all_atoms(decision.scale)
            size = self.batch.max(np.abs(terms))
            size[size == 0] = 1.0
            mean = decision.sums((terms / self.batch.repeat(size))[decision.free], decision.x)
            leeway = decision.leeway(len(size))
            self._rows.append((mean == leeway if is_equality else mean <= leeway, mean, size))
        return [constraint for constraint, _, _ in self._rows]

    def read(self) -> None:
        found = [np.ravel(constraint.dual_value) / size for constraint, _, size in self._rows]
        for limit, multiplier in zip(self.limits, [*found, -found[0]], strict=False):
            limit.multiplier = np.maximum(multiplier, 0)
        binding = [
            without_noise(np.ravel(own.dual_value), -mean.value) / size for own, mean, size in self._rows
        ]
        self.prices[self.name] = sum(binding[1:]) - binding[0]

    def adopt(self, values: Floats, probability: Floats, multiplier: Floats | None) -> Floats:
        for limit, sign in zip(self.limits, (-1, 1), strict=True):
            limit.multiplier = np.maximum(sign * self.prices[self.name], 0)
        return probability

    def _breach_of(self, limit: _Limit, probability: Floats) -> tuple[Floats, Floats]:
        """The mean excess, and its share of its own terms."""
        terms = probability * limit.excess
        return (mean := self.batch.sum(terms)), relative(mean, self.batch.sum(np.abs(terms)))

    def repair(self, probability: Floats) -> Floats:
        """Tilt the distribution along the feature, just enough to meet the bound."""
        batch = self.batch
        for limit in self.limits:
            mean, violation = self._breach_of(limit, probability)
            if (is_outside := violation > FEASIBILITY / 10).any():
                unit = batch.repeat(np.maximum(batch.max(np.abs(limit.excess)), 1e-300))
                centred = (limit.excess - batch.repeat(mean)) / unit
                variance = np.maximum(batch.sum(probability * centred**2), 1e-100)
                factor = 1 - centred * batch.repeat(is_outside * mean / variance) / unit
                probability = batch.normalised(probability * np.where(factor > 1e-8, factor, 0.0))
        return probability

    def breach(self, probability: Floats) -> tuple[Floats, Floats]:
        means, violations = zip(*(self._breach_of(limit, probability) for limit in self.limits), strict=True)
        costs = [
            limit.multiplier * np.maximum(mean, 0) for limit, mean in zip(self.limits, means, strict=True)
        ]
        return np.maximum(*violations), np.add(*costs)

    def relax(self, values: Floats) -> tuple[Floats, Floats]:
        for limit in (limit for limit in self.limits if limit.multiplier.any()):
            charge = self.batch.repeat(limit.multiplier) * limit.excess
            values = values + (charge - ROUNDING * np.abs(charge))
        return values, np.zeros(len(self.batch))
