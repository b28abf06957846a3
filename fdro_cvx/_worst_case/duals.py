"""Which sets have a fast dual, and its call."""

from typing import Any

import numpy as np

from .._core.arrays import Batch, Floats
from .._core.solution import Solution
from .._sets.group_shift import GroupShift
from .._sets.kl import KLBall
from .._sets.moment import Moment
from .._sets.ratio import RatioBound
from .._sets.support import Supports
from .problem import Problem


def _with_moments(batch: Batch, radius: Any, moments: dict[int, Moment], features: list[Floats]) -> Solution:
    from .._dual.moments import solve_kl_moments

    bounds = np.array([moment._bounds for moment in moments.values()])
    solution, prices = solve_kl_moments(batch, radius, np.array(features), bounds)
    solution.prices = dict(
        zip(((place, moment._label) for place, moment in moments.items()), prices, strict=True)
    )
    return solution


def solve_dual(problem: Problem, distribution: bool) -> Solution | None:
    """The solution by a fast dual, or None if the set has none. A cell that it cannot solve is NaN."""
    parts, supports = problem.uncertainty_set._parts, problem.supports
    if len(parts) == 1 and not isinstance(parts[0], GroupShift):
        return parts[0]._dual(supports, problem.radii[0], distribution)
    groups = [part for part in parts if isinstance(part, GroupShift)]
    moments = {place: part for place, part in enumerate(parts) if isinstance(part, Moment)}
    rest = [
        pair
        for pair in zip(parts, problem.radii, strict=True)
        if not isinstance(pair[0], GroupShift | Moment)
    ]
    main, radius = rest[0] if rest else (RatioBound(), None)
    if len(groups) > 1 or len(rest) > 1 or not main._can_pool or (moments and not isinstance(main, KLBall)):
        return None
    features = [moment._features(supports) for moment in moments.values()]
    # Where only the groups' shares move, each group is one atom with its nominal means.
    grouping = groups[0]._grouping(supports) if groups else None
    if grouping:
        supports = Supports(grouping.pooled)
        features = [grouping.mean(feature) for feature in features]
    solution = (
        _with_moments(supports.batch, radius, moments, features)
        if moments
        else main._dual(supports, radius, distribution)
    )
    if grouping and solution and solution.probability is not None:
        solution.probability = grouping.expand(solution.probability)
    return solution
