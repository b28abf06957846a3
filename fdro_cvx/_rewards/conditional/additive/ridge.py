"""Ridge regression for all actions at once, with penalties set by the marginal likelihood.

Action ``a`` has the coefficients ``shared + own[a]``. Each group of functions has one prior variance
for its shared coefficients and one for the actions' own. MacKay's fixed point, "variance = sum of
squared coefficients / number of them that the data determine", finds both. So an effect that all
actions have is learned from all rows, and one that the data do not support shrinks to nothing.
"""

from dataclasses import dataclass

import numpy as np

from ...._base.arrays import Array, Floats, Integers

FIRST_VARIANCE = 0.03
_VARIANCE_RANGE = (1e-9, 1e3)
_LEAST_NOISE = 1e-8
_STEPS = 10


@dataclass(frozen=True, eq=False)
class Normal:
    """Each action's normal equations: X′WX, X′Wz, z′Wz and its number of rows."""

    gram: Floats
    moment: Floats
    square: Array
    size: Array


@dataclass(frozen=True, eq=False)
class Prior:
    """Variances (shared or own, group) of the coefficients, and each action's noise variance."""

    variance: Floats
    noise: Floats


def solve(normal: Normal, group: Integers, prior: Prior, known_noise: bool) -> tuple[Floats, Prior]:
    """The coefficients (action, function) and a better prior. Group 0 is the constant."""
    for _ in range(_STEPS):
        shared, own, shared_freedom, own_freedom = _posterior(normal, prior.variance[:, group], prior.noise)
        squares = np.stack([np.bincount(group, shared**2), np.bincount(group, (own**2).sum(axis=0))])
        freedom = np.stack([np.bincount(group, shared_freedom), np.bincount(group, own_freedom.sum(axis=0))])
        # One imagined observation keeps the actions' means from ever being tied by the prior alone.
        squares[:, 0] = squares[:, 0] + (100.0, 0.1)
        freedom[:, 0] += 1
        variance = np.clip(squares / np.maximum(freedom, 1e-12), *_VARIANCE_RANGE)
        used = own_freedom.sum(axis=1) + shared_freedom.sum() * normal.size / normal.size.sum()
        prior = Prior(variance, prior.noise if known_noise else _noise(normal, shared + own, used))
    return shared + own, prior


def _posterior(normal: Normal, variance: Floats, noise: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The shared and own coefficients, and how far the data determine each, from 0 to 1."""
    gram, moment = normal.gram / noise[:, None, None], normal.moment / noise[:, None]
    inverse = np.linalg.inv(gram + np.diag(1 / variance[1]))
    hat, alone = inverse @ gram, np.einsum("aij,aj->ai", inverse, moment)
    # With the own coefficients integrated out, G − G M G equals D⁻¹ M G, which does not cancel.
    precision = hat.sum(axis=0) / variance[1][:, None]
    covariance = np.linalg.inv(precision + np.diag(1 / variance[0]))
    shared = covariance @ (alone.sum(axis=0) / variance[1])
    own_freedom = np.einsum("aii->ai", hat) - ((hat @ covariance) * hat).sum(axis=2) / variance[1]
    return shared, alone - hat @ shared, (covariance * precision.T).sum(axis=1), own_freedom


def _noise(normal: Normal, coefficients: Floats, used: Floats) -> Floats:
    """Each action's residual variance, drawn toward the pooled one as if by twenty rows."""
    fitted = np.einsum("aij,aj->ai", normal.gram, coefficients)
    squares = np.maximum(normal.square + (coefficients * (fitted - 2 * normal.moment)).sum(axis=1), 0)
    left = np.maximum(normal.size - used, 0)
    pooled = (squares.sum() + 1 / normal.size.sum()) / (left.sum() + 1 / normal.size.sum())
    return np.maximum((squares + 20 * pooled) / (left + 20), _LEAST_NOISE)
