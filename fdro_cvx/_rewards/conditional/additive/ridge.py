"""Hierarchical ridge regression for all actions at once, with penalties set by the marginal likelihood.

Action ``a`` has the coefficients ``shared + specific[a]``. Each group of functions has one prior variance
for its shared coefficients and one for the specific ones. MacKay's fixed point, "variance = sum of
squared coefficients / their effective degrees of freedom", finds both. So an effect that all
actions have is learned from all rows, and one that the data do not support shrinks to nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...._core.arrays import Array, Floats, Integers

_FIRST_VARIANCE = 0.03
_VARIANCE_RANGE = (1e-9, 1e3)
_LEAST_NOISE = 1e-8
_STEPS = 10


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Each action's ``gram`` X′WX, ``moment`` X′Wz, ``square`` z′Wz and ``size``, its number of rows."""

    gram: Floats
    moment: Floats
    square: Array
    size: Array


@dataclass(frozen=True, eq=False)
class Prior:
    """The variances of each group's shared and specific coefficients, and of each action's noise."""

    shared: Floats
    specific: Floats
    noise: Floats

    @classmethod
    def of_intercept(cls, actions: int) -> Self:
        """The first prior of a model that has only an intercept, which is group 0."""
        return cls(np.ones(1), np.ones(1), np.ones(actions))

    def extended(self, groups: int) -> Self:
        """A starting point for a model with more groups, in which a group that had vanished may return."""

        def padded(variance: Floats) -> Floats:
            return np.r_[np.maximum(variance, 1e-4), np.full(groups - len(variance), _FIRST_VARIANCE)]

        return type(self)(padded(self.shared), padded(self.specific), self.noise)


class _Posterior(NamedTuple):
    """The mean of each coefficient, and its degrees of freedom: how far the data determine it, from 0 to 1."""

    shared: Floats
    specific: Floats
    shared_freedom: Floats
    specific_freedom: Floats


def solve(
    equations: NormalEquations, group: Integers, prior: Prior, known_noise: bool
) -> tuple[Floats, Prior]:
    """The coefficients (action, function) and an improved prior. ``group`` gives each function's group."""
    for _ in range(_STEPS):
        shared, specific, shared_freedom, specific_freedom = _posterior(equations, group, prior)
        coefficients = shared + specific
        noise = prior.noise
        if not known_noise:
            shared_part = shared_freedom.sum() * equations.size / equations.size.sum()
            noise = _noise(equations, coefficients, specific_freedom.sum(axis=1) + shared_part)
        prior = Prior(
            _variance(group, shared**2, shared_freedom, intercept_square=100.0),
            _variance(group, (specific**2).sum(axis=0), specific_freedom.sum(axis=0), intercept_square=0.1),
            noise,
        )
    return coefficients, prior


def _variance(group: Integers, squares: Floats, freedom: Floats, intercept_square: float) -> Floats:
    """MacKay's update of each group's variance.

    The intercept gets one pseudo-observation, so that the prior alone never ties the actions' means.
    """
    total = np.bincount(group, squares).astype(float)
    degrees = np.bincount(group, freedom)
    total[0] += intercept_square
    degrees[0] += 1
    return np.clip(total / np.maximum(degrees, 1e-12), *_VARIANCE_RANGE)


def _posterior(equations: NormalEquations, group: Integers, prior: Prior) -> _Posterior:
    """Solve for the shared coefficients with the specific ones integrated out, and then for those."""
    variance = prior.specific[group]
    gram = equations.gram / prior.noise[:, None, None]
    inverse = np.linalg.inv(gram + np.diag(1 / variance))
    hat = inverse @ gram
    unpooled = np.einsum("aij,aj->ai", inverse, equations.moment / prior.noise[:, None])
    # The Schur complement gram − gram · hat equals hat / variance, in which nothing cancels.
    precision = hat.sum(axis=0) / variance[:, None]
    covariance = np.linalg.inv(precision + np.diag(1 / prior.shared[group]))
    shared = covariance @ (unpooled.sum(axis=0) / variance)
    return _Posterior(
        shared=shared,
        specific=unpooled - hat @ shared,
        shared_freedom=(covariance * precision.T).sum(axis=1),
        specific_freedom=np.einsum("aii->ai", hat) - ((hat @ covariance) * hat).sum(axis=2) / variance,
    )


def _noise(equations: NormalEquations, coefficients: Floats, freedom: Floats) -> Floats:
    """Each action's residual variance, drawn toward the pooled one as if by twenty rows."""
    fitted = np.einsum("aij,aj->ai", equations.gram, coefficients)
    squares = np.maximum(equations.square + (coefficients * (fitted - 2 * equations.moment)).sum(axis=1), 0)
    residual_freedom = np.maximum(equations.size - freedom, 0)
    pooled = (squares.sum() + 1 / equations.size.sum()) / (residual_freedom.sum() + 1 / equations.size.sum())
    return np.maximum((squares + 20 * pooled) / (residual_freedom + 20), _LEAST_NOISE)
