"""One more column to split on: the weighted sum of columns that an oblique rule, such as a risk score, would use."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from ..._core.arrays import Array, Floats
from ..._core.checks import listed
from ..._data.contexts import Contexts
from .columns import Column
from .nodes import Node

# A column enters a weighted sum if the action's mean of it is off by this many standard errors.
_LEAST_SCORE = 3.0
_MOST_TERMS = 30
_UNITS_FOR_A_TERM = 10
# A term is dropped if it moves the sum by less than this share of what the strongest does.
_LEAST_STRENGTH = 0.08
_NEWTON_STEPS = 12
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class _Term:
    """A column as a number in a weighted sum: kept within ``low`` and ``high``, or 1 for the second of two labels."""

    column: Column
    low: float
    median: float
    high: float

    @classmethod
    def of(cls, column: Column) -> Self:
        """The term whose bounds lie far enough out to touch only outliers."""
        if column.is_label:
            return cls(column, 0.0, 0.0, 1.0)
        values = column.levels[column.rank]
        low, median, high = np.quantile(values[np.isfinite(values)], [0.01, 0.5, 0.99])
        return cls(column, 2 * low - high, median, 2 * high - low)

    @property
    def name(self) -> str:
        """The term as it is written in a formula."""
        column = self.column
        return f"[{column.name} is {listed(column.levels[1:])}]" if column.is_label else column.name

    def __call__(self, values: Array) -> Floats:
        if self.column.is_label:
            return (values == self.column.levels[1]).astype(float)
        return np.where(np.isfinite(values), np.clip(values, self.low, self.high), self.median)


def _summed(terms: list[_Term], weights: list[float], contexts: Contexts) -> Floats:
    return np.sum(
        [w * term(term.column.read(contexts)) for term, w in zip(terms, weights, strict=True)], axis=0
    )


def _logistic_slopes(features: Floats, tried: Floats, total: Floats) -> Floats:
    """The slopes of a logistic regression of the action's rate on features (feature, context) that vary."""
    spread = features.std(axis=1)
    design = np.vstack([(features - features.mean(axis=1)[:, None]) / spread[:, None], np.ones(len(total))])
    ridge = _RIDGE * np.eye(len(design))
    slopes = np.zeros(len(design))
    for _ in range(_NEWTON_STEPS):
        chance = expit(slopes @ design)
        curvature = (design * (total * chance * (1 - chance))) @ design.T + ridge
        slopes += np.linalg.solve(curvature, design @ (tried - total * chance) - ridge @ slopes)
    return slopes[:-1] / spread


def _trend(node: Node, column: Column) -> float:
    """By how many standard errors the action's mean bin in a column differs from everybody's."""
    tried, total = node.histogram(column)
    rate = tried.sum() / total.sum()
    centred = np.arange(len(total)) - np.arange(len(total)) @ total / total.sum()
    return abs(tried @ centred) / math.sqrt(rate * (1 - rate) * (total @ centred**2))


def weighted_sum(root: Node) -> list[Column]:
    """The sum of columns that best foretells an action, or nothing unless its rate has a trend in several."""
    columns = root.group.columns
    tried = root.tried
    total = root.group.total
    ordered = [
        each for each in columns if len(each.levels) == 2 or (len(each.levels) > 2 and not each.is_label)
    ]
    trends = np.array([_trend(root, column) for column in ordered])
    most = min(_MOST_TERMS, int(min(tried.sum(), (total - tried).sum()) / _UNITS_FOR_A_TERM))
    strongest = [place for place in np.argsort(-trends, kind="stable")[:most] if trends[place] > _LEAST_SCORE]
    if len(strongest) < 2:
        return []
    terms = [term for place in sorted(strongest) if (term := _Term.of(ordered[place])).low < term.high]
    if len(terms) < 2:
        return []
    features = np.array([term(term.column.levels)[term.column.rank] for term in terms])
    slopes = _logistic_slopes(features, tried, total)
    strength = abs(slopes) * features.std(axis=1)
    kept = np.flatnonzero(strength >= _LEAST_STRENGTH * strength.max())
    if len(kept) < 2:
        return []
    terms = [terms[place] for place in kept]
    # The strongest term gets a weight of one.
    weights = [float(f"{slope:.3g}") for slope in slopes[kept] / slopes[np.argmax(strength)]]
    parts = [
        f"{weight:g} {term.name}".removeprefix("1 ") for term, weight in zip(terms, weights, strict=True)
    ]
    name = " + ".join(parts).replace("+ -", "− ")
    values = np.sum(np.array(weights)[:, None] * features[kept], axis=0)
    levels, rank = np.unique(values, return_inverse=True)
    return [Column(name, partial(_summed, terms, weights), levels, rank, terms=len(terms))]
