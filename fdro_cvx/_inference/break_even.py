"""The smallest shift of the population that erases an advantage."""

import numpy as np

from .._core.arrays import Floats


def erasing_shift(advantage: Floats, nominal: Floats) -> tuple[float, Floats]:
    """The least KL(p ‖ p0) with p·d ≤ 0, and that p.

    It is −log Σ p0 exp(−β d), at the β > 0 where Σ p0 d exp(−β d) = 0. Where no context loses, the
    radius is infinite and p is NaN.
    """
    from scipy.optimize import brentq

    if nominal @ advantage <= 0:
        return 0.0, nominal.copy()
    if (least := advantage[nominal > 0].min()) >= 0:
        return np.inf, np.full(len(nominal), np.nan)
    d = np.where(nominal > 0, advantage / -least, 0.0)

    def slope(beta: float) -> float:
        return float(nominal @ (d * np.exp(-beta * (d + 1))))

    high = 1.0 / d.max()
    if slope(0.0) <= 0:
        return 0.0, nominal.copy()
    while slope(high) > 0:
        high *= 2
    beta = brentq(slope, 0.0, high, xtol=1e-13 * high)
    tilted = nominal * np.exp(-beta * d)
    excess = nominal @ np.expm1(-beta * d)
    radius = -np.log1p(excess) if excess > -0.5 else -np.log(tilted.sum())
    return max(float(radius), 0.0), tilted / tilted.sum()
