"""The call of a set's fast dual, with any groups and moments."""

from typing import Any

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.solution import Solution
from .._sets.moment import Moment
from .._sets.parts import parts_of
from .._sets.support import Supports
from .problem import Problem


def _with_moments(batch: Batch, radius: Any, moments: dict[int, Moment], features: list[Floats]) -> Solution:
    from .._dual.moments import solve_kl_moments

    bounds = np.array([moment._bounds for moment in moments.values()])
    solution, prices = solve_kl_moments(batch, radius, np.array(features), bounds)
    keys = [(place, moment._label) for place, moment in moments.items()]
    solution.prices = dict(zip(keys, prices, strict=True))
    return solution


def solve_dual(problem: Problem, distribution: bool) -> Solution | None:
    """The solution by a fast dual, or None if the set has none. A cell that it cannot solve is NaN."""
    if (parts := parts_of(problem.uncertainty_set)) is None:
        return None
    supports = problem.supports
    radius = None if parts.place is None else problem.radii[parts.place]
    features = [moment._features(supports) for moment in parts.moments.values()]
    # Where only the groups' shares move, each group is one atom with its nominal means.
    grouping = None if parts.groups is None else parts.groups._grouping(supports)
    if grouping:
        supports = Supports(grouping.pooled, describe=supports.describe, numbers=supports.numbers)
        features = [grouping.mean(feature) for feature in features]
    solution = (
        _with_moments(supports.batch, radius, parts.moments, features)
        if parts.moments
        else parts.main._dual(supports, radius, distribution)
    )
    if grouping and solution and solution.probability is not None:
        solution.probability = grouping.expand(solution.probability)
    return solution
