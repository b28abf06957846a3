"""The terms of the additive model, and the score tests that choose among them."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...._core.arrays import Array, Floats
from .basis import Between, Component, Kind
from .training import Training

# A term is all the products of one function from each of its components. With none it is the intercept,
# with one a main effect, and with two an interaction.
Term = tuple[Component, ...]

_MOST_INTERACTING_FUNCTIONS = 120


def width(term: Term) -> int:
    """The number of functions in a term."""
    return math.prod(component.width for component in term)


def design(terms: Sequence[Term], positions: Floats) -> Floats:
    """The design matrix (function, row) of these terms, for rows at ``positions`` (column, row)."""
    rows = positions.shape[1]
    used = dict.fromkeys(component for term in terms for component in term)
    between = {column: Between.of(positions[column]) for column in {component.column for component in used}}
    values = {component: component.at(between[component.column]) for component in used}
    functions = []
    for term in terms:
        product = values[term[0]] if term else np.ones((1, rows))
        for component in term[1:]:
            product = (product[:, None] * values[component]).reshape(-1, rows)
        functions.append(product)
    return np.concatenate(functions)


def main_effect_scores(components: list[Component], rows: Training, residual: Floats) -> dict[Term, float]:
    """The z-score of each component as a main effect: how strongly the residuals call for it."""
    terms: list[Term] = [(component,) for component in components]
    scores = _z_scores([()], terms, rows, residual)[0] if terms else []
    return dict(zip(terms, scores, strict=True))


def interaction_scores(components: list[Component], rows: Training, residual: Floats) -> dict[Term, float]:
    """The z-score of each product of two columns' components.

    Only so many are tried, so ``components`` must have the most promising first.
    """
    smooth = [component for component in components if component.kind is not Kind.HIGH_FREQUENCY]
    widths = np.cumsum([component.width for component in smooth])
    tried = smooth[: np.searchsorted(widths, _MOST_INTERACTING_FUNCTIONS, "right")]
    tried.sort(key=lambda component: component.column)
    if len({component.column for component in tried}) < 2:
        return {}
    terms: list[Term] = [(component,) for component in tried]
    scores = _z_scores(terms, terms, rows, residual)
    return {
        (one, other): scores[row, column]
        for (row, one), (column, other) in combinations(enumerate(tried), 2)
        if one.column != other.column
    }


def _z_scores(left: list[Term], right: list[Term], rows: Training, residual: Floats) -> Floats:
    """The z-scores (left, right) of the products of two lists of terms.

    Each product is tested as one effect for all actions and as one for each action, and gets the larger
    score. The variances come from the squared residuals, so uneven noise and rare clicks raise no false alarm.
    """
    shape = sum(map(width, left)), sum(map(width, right))
    pooled_score = np.zeros(shape)
    pooled_variance = np.zeros(shape)
    statistic_by_action = np.zeros(shape)
    freedom_by_action = np.zeros(shape)
    for _, spans in rows.by_action():
        score = np.zeros(shape)
        variance = np.zeros(shape)
        for span in spans:
            right_values = design(right, rows.positions[:, span])
            left_values = right_values if left is right else design(left, rows.positions[:, span])
            weighted = rows.weight[span] * residual[span]
            score += (left_values * weighted) @ right_values.T
            right_values **= 2
            left_squares = right_values if left is right else left_values**2
            variance += (left_squares * (weighted * residual[span])) @ right_values.T
        pooled_score += score
        pooled_variance += variance
        statistic_by_action += _chi_square(score, variance)
        freedom_by_action += variance > 0

    def by_term(by_function: Array) -> Floats:
        for axis, terms in enumerate((left, right)):
            by_function = np.add.reduceat(by_function, np.cumsum([0, *map(width, terms[:-1])]), axis)
        return by_function

    pooled = _as_normal(
        by_term(_chi_square(pooled_score, pooled_variance)), by_term(1.0 * (pooled_variance > 0))
    )
    return np.maximum(pooled, _as_normal(by_term(statistic_by_action), by_term(freedom_by_action)))


def _chi_square(score: Floats, variance: Floats) -> Floats:
    """Each function's score statistic, which is 0 for one that the data never exercise."""
    return np.divide(score**2, variance, out=np.zeros(score.shape), where=variance > 0)


def _as_normal(chi_square: Floats, freedom: Floats) -> Floats:
    """The z-score of a chi-square statistic, by Wilson and Hilferty's cube root."""
    freedom = np.maximum(freedom, 1)
    return (np.cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))


def significant(scores: dict[Term, float]) -> list[Term]:
    """The terms that score above what chance gives the best of so many, strongest first."""
    threshold = np.sqrt(2 * np.log(len(scores) + 1)) + 0.25
    return sorted((term for term in scores if scores[term] > threshold), key=lambda term: -scores[term])


def within_width(candidates: Sequence[Term], most: int) -> list[Term]:
    """The candidates in order, skipping any that would take the number of functions past ``most``."""
    taken = []
    for term in candidates:
        if width(term) <= most:
            taken.append(term)
            most -= width(term)
    return taken
