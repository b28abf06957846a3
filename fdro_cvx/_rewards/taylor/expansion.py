"""The worst mean over a KL ball, from a few moments of the reward (Eq. 11 and 12).

Eq. 5 needs E[exp(−R/α)]. Write β = 1/α for the *tilt*, and mⱼ for the central moments. With the mean
taken out, Eq. 11 replaces that expectation by the polynomial

    M(β) = 1 + Σⱼ (−β)ʲ mⱼ / j!,    j = 2, ..., order.

Eq. 12 is then Q = mean − min over β of (log M(β) + δ) / β, where δ is the radius.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.optimize.elementwise import find_root

from ..._core.arrays import Array, Floats
from ..conditional.blocks import blocks

# The search for the first minimum multiplies the tilt by this at each step.
_GROWTH = 1.1
# No polynomial's divergence still rises this far out, so the search has ended long before.
_MOST_STEPS = 2000


def central_moments(raw: Floats) -> Floats:
    """The mean and the central moments of order 2 and up, from the moments (order, ...) about zero."""
    moments = [np.ones_like(raw[0]), *raw]
    mean = raw[0]
    central = [
        sum(
            math.comb(order, power) * moments[power] * (-mean) ** (order - power)
            for power in range(order + 1)
        )
        for order in range(2, len(moments))
    ]
    return np.stack([mean, *central])


def solve_expansion(moments: Floats, radius: Floats, lowest: float) -> tuple[Floats, Floats, Array]:
    """Solve Eq. 12 for each cell. Return Q, the multiplier α, and where the expansion had no minimum.

    ``moments`` is (order, cell): the mean, and then the central moments. ``radius`` has one entry for each
    cell, and no mean is below ``lowest``.

    The polynomial makes the problem unbounded as α → 0, so the answer is the first local minimum coming
    down from large α. Where there is none, it is the Gaussian one, mean − sd √(2δ). Either is clipped
    to [lowest, mean].
    """
    mean = moments[0]
    deviation = np.sqrt(np.maximum(moments[1], 0))
    # The loss (mean − Q) and the tilt are those of the standardised reward, and start as the Gaussian answer.
    loss = np.sqrt(2 * radius)
    tilt = np.sqrt(2 * radius)
    fell_back = (radius > 0) & moments[1:].any(axis=0)
    solvable = np.flatnonzero((radius > 0) & np.isfinite(radius) & (deviation > 1e-12))
    powers = np.arange(2, len(moments) + 1)[:, None]
    factorials = np.cumprod(powers, axis=0, dtype=float)
    for block in blocks(len(solvable)):
        cells = solvable[block]
        series = moments[1:, cells] / (-deviation[cells]) ** powers / factorials
        found, root = _first_minimum(series, radius[cells])
        cells = cells[found]
        loss[cells] = (np.log1p(_polynomial(series[:, found], root)) + radius[cells]) / root
        tilt[cells] = root
        fell_back[cells] = False
    unbounded = np.isinf(radius)
    value = np.where(unbounded, lowest, mean - deviation * np.where(unbounded, 0.0, loss))
    multiplier = np.divide(deviation, tilt, out=np.full(len(mean), np.inf), where=radius > 0)
    multiplier[(value <= lowest) & (radius > 0)] = 0.0
    return np.clip(value, lowest, mean), multiplier, fell_back & ~unbounded


def _polynomial(series: Floats, tilt: Floats) -> Floats:
    """M(β) − 1 for each cell. ``series`` (power, cell) holds the coefficients of β², β³ and so on."""
    return tilt**2 * polyval(tilt, series, tensor=False)


def _divergence(series: Floats, tilt: Floats) -> Floats:
    """β M′/M − log M, which equals δ where Eq. 12 is stationary. It is −1 where M is not positive."""
    powers = np.arange(2, len(series) + 2)[:, None]
    excess = _polynomial(series, tilt)
    slope = _polynomial(series * powers, tilt)
    valid = excess > -1
    excess = np.where(valid, excess, 0.0)
    return np.where(valid, slope / (1 + excess) - np.log1p(excess), -1.0)


def _first_minimum(series: Floats, radius: Floats) -> tuple[Array, Floats]:
    """Which cells' divergence reaches the radius before it turns negative, and the least tilt that does."""
    # Below this tilt every term is small, so the divergence is near β²/2 and short of the radius.
    largest_term = (np.abs(series[1:]) ** (1 / np.arange(1, len(series))[:, None])).max(axis=0, initial=0.1)
    high = np.minimum(0.7 * np.sqrt(2 * radius), 0.03 / largest_term)
    low = np.empty_like(high)
    found = np.zeros(len(radius), bool)
    active = np.arange(len(radius))
    for _ in range(_MOST_STEPS):
        low[active] = high[active]
        high[active] *= _GROWTH
        divergence = _divergence(series[:, active], high[active])
        found[active] = divergence >= radius[active]
        active = active[~found[active] & (divergence > 0)]
        if not len(active):
            break

    def overshoot(tilt: Floats, cells: Array) -> Floats:
        return _divergence(series[:, cells], tilt) / radius[cells] - 1

    bracket = low[found], high[found]
    return found, find_root(overshoot, bracket, args=(np.flatnonzero(found),), tolerances={"xrtol": 1e-12}).x
