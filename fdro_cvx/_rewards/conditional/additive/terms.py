"""The terms of the smooth model, and the score tests that choose them."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...._base.arrays import Floats
from ..sample import Sample
from .basis import Part

# A term is all the products of one function from each of its parts. With no parts it is the constant.
Term = tuple[Part, ...]

_MOST_PAIRED_FUNCTIONS = 120


def width(term: Term) -> int:
    """The number of functions in a term."""
    return int(np.prod([part.width for part in term]))


def design(terms: Sequence[Term], positions: Floats) -> Floats:
    """The matrix (row, function) of these terms."""
    rows = positions.shape[1]
    values = {part: part.at(positions) for part in dict.fromkeys(part for term in terms for part in term)}
    columns = []
    for term in terms:
        product = values[term[0]] if term else np.ones((rows, 1))
        for part in term[1:]:
            product = (product[:, :, None] * values[part][:, None, :]).reshape(rows, -1)
        columns.append(product)
    return np.concatenate(columns, axis=1)


def single_scores(
    parts: list[Part], sample: Sample, positions: Floats, residual: Floats
) -> dict[Term, float]:
    """How strongly the residuals call for each part, as a normal score."""
    terms: list[Term] = [(part,) for part in parts]
    scores = _scores([()], terms, sample, positions, residual)[0] if terms else []
    return dict(zip(terms, scores, strict=True))


def pair_scores(parts: list[Part], sample: Sample, positions: Floats, residual: Floats) -> dict[Term, float]:
    """The same for the products of two columns' parts. ``parts`` has the most promising first."""
    parts = [part for part in parts if part.kind != "ripple"]
    parts = parts[
        : np.searchsorted(np.cumsum([part.width for part in parts]), _MOST_PAIRED_FUNCTIONS, "right")
    ]
    parts.sort(key=lambda part: part.column)
    if len({part.column for part in parts}) < 2:
        return {}
    terms: list[Term] = [(part,) for part in parts]
    scores = _scores(terms, terms, sample, positions, residual)
    return {
        (one, other): scores[row, column]
        for (row, one), (column, other) in combinations(enumerate(parts), 2)
        if one.column != other.column
    }


def _scores(
    left: list[Term], right: list[Term], sample: Sample, positions: Floats, residual: Floats
) -> Floats:
    """Test each left term times each right term, as one effect for all actions and as one for each.

    The variances come from the squared residuals, so uneven noise and rare clicks raise no false alarm.
    """
    total = separate = np.zeros((2, sum(map(width, left)), sum(map(width, right))))
    for _, spans in sample.by_action():
        sums = np.zeros_like(total)
        for span in spans:
            other = design(right, positions[:, span])
            one = other if left is right else design(left, positions[:, span])
            weighted = one * residual[span, None]
            sums[0] += (weighted * sample.mass[span, None]).T @ other
            sums[1] += (weighted**2 * sample.mass[span, None]).T @ other**2
        total, separate = total + sums, separate + _chi_square(sums)
    rows, columns = (np.cumsum([0, *map(width, terms[:-1])]) for terms in (left, right))
    tests = np.add.reduceat(np.add.reduceat(np.stack([_chi_square(total), separate]), rows, 2), columns, 3)
    freedom = np.maximum(tests[:, 1], 1)
    # Wilson and Hilferty's cube root makes a chi-square nearly normal.
    return ((np.cbrt(tests[:, 0] / freedom) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))).max(axis=0)


def _chi_square(sums: Floats) -> Floats:
    """Each function's squared score, and 1 where it has one."""
    seen = sums[1] > 0
    return np.stack([np.divide(sums[0] ** 2, sums[1], out=np.zeros(seen.shape), where=seen), seen])


def fitting(candidates: Sequence[Term], room: int) -> list[Term]:
    """The candidates, in order, that fit into ``room`` functions."""
    taken = []
    for term in candidates:
        if width(term) <= room:
            taken.append(term)
            room -= width(term)
    return taken


def significant(scores: dict[Term, float]) -> list[Term]:
    """The terms that score above what chance gives the best of so many, strongest first."""
    threshold = np.sqrt(2 * np.log(len(scores) + 1)) + 0.25
    return sorted((term for term in scores if scores[term] > threshold), key=lambda term: -scores[term])
