"""Context columns as numeric features, in a form that a saved fit can carry."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats
from .._core.checks import listed, shown
from .columns import MISSING, label, match
from .contexts import Contexts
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

    @property
    def columns(self) -> list[str]:
        """The columns that the features read."""
        return list(dict.fromkeys(feature.column for feature in self.features))

    def transform(self, contexts: Contexts) -> Floats:
        """The matrix (context, feature). A label or a gap that ``fit`` never saw is refused."""
        matrix = np.zeros((contexts.size, len(self.features)))
        for name in self.columns:
            places = [place for place, feature in enumerate(self.features) if feature.column == name]
            first = self.features[places[0]]
            column = contexts.columns[name]
            if first.scale:
                numbers = (first.tails(as_numbers(name, column)) - first.center) / first.scale
                gaps = np.isnan(numbers)
                if gaps.any() and len(places) == 1:
                    raise ValueError(
                        f"Column {name!r} has missing values, but had none when the policy was learned. "
                        "Fill them in or leave those rows out."
                    )
                matrix[:, places[-1]] = gaps
                matrix[:, places[0]] = np.where(gaps, 0.0, numbers)
                continue
            levels = np.array([self.features[place].level for place in places], dtype=object)
            codes = match(levels, column)
            if (codes < 0).any():
                raise ValueError(
                    f"Column {name!r} holds {listed(pd.unique(column[codes < 0]))}, which the policy never "
                    f"saw. It knows {listed(levels)}. Map the new labels to those, or learn it again."
                )
            matrix[np.arange(contexts.size), places[0] + codes] = 1.0
        return matrix
