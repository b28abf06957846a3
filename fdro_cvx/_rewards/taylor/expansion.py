"""The worst case over a KL ball from a few moments (Eq. 11 and 12)."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..._base.arrays import Array, Floats
from ..conditional.sample import blocks

_GROWTH = 1.1
_BISECTIONS = 24
# No polynomial's divergence still rises this far out, so the scan has ended long before.
_MOST_STEPS = 2000


def centre(raw: Floats) -> Floats:
    """From moments (order, ...) about zero to the mean and the central moments of order 2 and up."""
    moments = [np.ones_like(raw[0]), *raw]
    central = [
        sum(
            math.comb(order, power) * moments[power] * (-raw[0]) ** (order - power)
            for power in range(order + 1)
        )
        for order in range(2, len(moments))
    ]
    return np.stack([raw[0], *central])


def solve_expansion(moments: Floats, radius: Floats, lowest: float) -> tuple[Floats, Floats, Array]:
    """Q = mean − min over α of α log M(1/α) + α δ, with M(β) = 1 + Σ (−β)ʲ mⱼ / j! (Eq. 12, centred).

    ``moments`` is (order, cell), as ``centre`` gives it; ``radius`` has one entry for
    each cell, and no mean is below ``lowest``. Gives Q, α, and where the expansion had no minimum.

    The polynomial makes the problem unbounded as α → 0, so the answer is the first local minimum
    coming down from large α. Where there is none, it is the Gaussian one, mean − sd √(2δ). Either is
    clipped to [lowest, mean].
    """
    mean, spread = moments[0], np.sqrt(np.maximum(moments[1], 0))
    # Both are in standard deviations, and start as the Gaussian answer.
    loss, tilt = np.sqrt(2 * radius), np.sqrt(2 * radius)
    fell_back = (radius > 0) & moments[1:].any(axis=0)
    solvable = np.flatnonzero((radius > 0) & np.isfinite(radius) & (spread > 1e-12))
    for span in blocks(len(solvable)):
        cells = solvable[span]
        powers = np.arange(2, len(moments) + 1)[:, None]
        series = moments[1:, cells] / (-spread[cells]) ** powers / np.cumprod(powers, axis=0, dtype=float)
        found, root = _first_root(series, radius[cells])
        cells, series = cells[found], series[:, found]
        loss[cells] = (np.log1p(root**2 * polyval(root, series, tensor=False)) + radius[cells]) / root
        tilt[cells], fell_back[cells] = root, False
    endless = np.isinf(radius)
    value = np.where(endless, lowest, mean - spread * np.where(endless, 0.0, loss))
    multiplier = np.divide(spread, tilt, out=np.full(len(mean), np.inf), where=radius > 0)
    multiplier[(value <= lowest) & (radius > 0)] = 0.0
    return np.clip(value, lowest, mean), multiplier, fell_back & ~endless


def _divergence(series: Floats, tilt: Floats) -> Floats:
    """β M′/M − log M, which equals δ where Eq. 12 is stationary. It is −1 where M is not positive."""
    powers = np.arange(2, len(series) + 2)[:, None]
    excess, slope = (tilt**2 * polyval(tilt, terms, tensor=False) for terms in (series, series * powers))
    valid = excess > -1
    excess = np.where(valid, excess, 0.0)
    return np.where(valid, slope / (1 + excess) - np.log1p(excess), -1.0)


def _first_root(series: Floats, radius: Floats) -> tuple[Array, Floats]:
    """Where the divergence reaches the radius before it turns negative, and the β at which it first does."""
    # Below this β every term is small, so the divergence is near β²/2 and short of the radius.
    reach = (np.abs(series[1:]) ** (1 / np.arange(1, len(series))[:, None])).max(axis=0, initial=0.1)
    high = np.minimum(0.7 * np.sqrt(2 * radius), 0.03 / reach)
    found, active = np.zeros(len(radius), bool), np.arange(len(radius))
    for _ in range(_MOST_STEPS):
        high[active] *= _GROWTH
        divergence = _divergence(series[:, active], high[active])
        found[active] = divergence >= radius[active]
        if not len(active := active[~found[active] & (divergence > 0)]):
            break
    series, radius, high = series[:, found], radius[found], high[found]
    low = high / _GROWTH
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        past = _divergence(series, middle) >= radius
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return found, (low + high) / 2
