"""Context columns as numeric features, in a form that a saved fit can carry."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats, Integers
from .._core.checks import listed, shown
from .columns import MISSING, label, match
from .contexts import Contexts
from .features import FeatureMatrix
from .tails import Tails


@dataclass(frozen=True)
class Feature:
    """``(tails(number) − center) / scale`` if ``scale`` is positive, else 1 where the column equals ``level``."""

    column: str
    level: str = ""
    center: float = 0.0
    scale: float = 0.0
    tails: Tails = field(default_factory=Tails)


def as_numbers(name: str, column: Array) -> Floats:
    """A numeric column as floats, with dates in days since 1970 and NaN where a value is missing."""
    if column.dtype.kind == "M":
        return (column - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    if column.dtype.kind in "iufb":
        return column.astype(float)
    numbers = pd.to_numeric(pd.Series(column), errors="coerce").to_numpy(float)
    if (stray := np.isnan(numbers) & (column != MISSING)).any():
        raise ValueError(f"Column {name!r} must hold numbers, but it holds {shown(column[stray][0])}.")
    return numbers


def _standardised(name: str, numbers: Floats, weight: Floats) -> Feature:
    """The feature of a column of numbers that has mean 0 and variance 1, once its tails are drawn in."""
    numbers = numbers[weight > 0] if weight.any() else numbers[:1]
    values, index = np.unique(numbers, return_inverse=True)
    if len(values) < 2:
        return Feature(name, "", float(values.sum()), 1.0)
    mass = np.bincount(index, weight[weight > 0])
    tails = Tails.fit(values, mass)
    values = tails(values)
    center = np.average(values, weights=mass)
    scale = np.sqrt(np.average((values - center) ** 2, weights=mass)) or 1.0
    return Feature(name, "", float(center), float(scale), tails)


@dataclass(frozen=True)
class Encoder:
    """One indicator for each label, and standardised numbers with short tails and an indicator for gaps."""

    features: tuple[Feature, ...]

    @classmethod
    def fit(cls, contexts: Contexts, weight: Floats) -> Self:
        """The features of these contexts, with means and spreads taken under ``weight``."""
        features = []
        for name, column in contexts.columns.items():
            if name not in contexts.numeric:
                features += [Feature(name, label(level)) for level in pd.unique(column)]
                continue
            numbers = as_numbers(name, column)
            known = ~np.isnan(numbers)
            features.append(_standardised(name, numbers[known], weight[known]))
            if not known.all():
                features.append(Feature(name, MISSING))
        return cls(tuple(features))

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The places of each column's features."""
        places: dict[str, list[int]] = {}
        for place, feature in enumerate(self.features):
            places.setdefault(feature.column, []).append(place)
        return places

    @property
    def columns(self) -> list[str]:
        """The columns that the features read."""
        return list(self.places)

    @cached_property
    def labelled(self) -> list[str]:
        """The columns of labels, in the order of a `FeatureMatrix`'s codes."""
        return [name for name, places in self.places.items() if not self.features[places[0]].scale]

    @property
    def depth(self) -> int:
        """The entries that a `FeatureMatrix` holds for each context: one for a column, and one more for its gaps."""
        return len(self.features) - sum(len(self.places[name]) - 1 for name in self.labelled)

    def encode(self, contexts: Contexts) -> FeatureMatrix:
        """The features of the contexts. A label or a gap that ``fit`` never saw is refused."""
        numbers = np.empty((self.depth - len(self.labelled), contexts.size))
        codes = np.empty((len(self.labelled), contexts.size), dtype=np.intp)
        free_codes = iter(codes)
        filled: list[int] = []
        for name, places in self.places.items():
            if self.features[places[0]].scale:
                numbers[len(filled) : len(filled) + len(places)] = self._numbers(name, contexts.columns[name])
                filled += places
            else:
                next(free_codes)[:] = self._codes(name, contexts.columns[name])
        return FeatureMatrix(numbers, np.array(filled, dtype=np.intp), codes, len(self.features))

    def _numbers(self, name: str, column: Array) -> list[Array]:
        """A numeric column's standardised numbers and, if it had gaps when it was fitted, their indicator."""
        feature = self.features[self.places[name][0]]
        numbers = (feature.tails(as_numbers(name, column)) - feature.center) / feature.scale
        gaps = np.isnan(numbers)
        if len(self.places[name]) > 1:
            return [np.where(gaps, 0.0, numbers), gaps]
        if gaps.any():
            raise ValueError(
                f"Column {name!r} has missing values, but had none when the policy was learned. "
                "Fill them in or leave those rows out."
            )
        return [numbers]

    def _codes(self, name: str, column: Array) -> Integers:
        """The place of each label's indicator."""
        levels = np.array([self.features[place].level for place in self.places[name]], dtype=object)
        codes = match(levels, column)
        if (codes < 0).any():
            raise ValueError(
                f"Column {name!r} holds {listed(pd.unique(column[codes < 0]))}, which the policy never "
                f"saw. It knows {listed(levels)}. Map the new labels to those, or learn it again."
            )
        return np.array(self.places[name])[codes]
