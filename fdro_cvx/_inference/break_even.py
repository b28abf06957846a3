"""The smallest shift that erases an advantage: of the population, or of the actions' rewards."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._factored import advantage_weights, context_advantages, context_values
from .._rewards.model import Rewards
from .._sets.kl import KLBall

# A KL ball of this radius lets all mass move to any atom whose probability is a positive float.
SATURATING_RADIUS = 750.0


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


def least_radius(margin: Callable[[float], float]) -> float:
    """The least KL radius at which a margin, which falls as the radius grows, is used up. Infinite if none is."""
    from scipy.optimize import brentq

    # A worst case is nearly linear in the square root of the radius, so few solves are needed in that.
    @cache
    def at_root(root: float) -> float:
        return margin(root**2)

    if at_root(0.0) <= 0:
        return 0.0
    low = 0.0
    for high in (0.1, 1.0, 4.0, np.sqrt(SATURATING_RADIUS)):
        if at_root(high) <= 0:
            break
        low = high
    else:
        return np.inf
    # A saturated margin may stay at exactly 0, and then the start of that stretch is wanted.
    root = brentq(lambda root: at_root(root) or -1e-300, low, high, xtol=1e-14, rtol=1e-10)
    # The root is raised by its error, so that the margin is surely used up there.
    return (root * (1 + 3e-10) + 3e-14) ** 2


class Parting(NamedTuple):
    """The KL ``radius`` of the rewards at which a gain is gone, and what has happened to the actions by then.

    ``added`` and ``given_up`` are the mean rewards of the decisions that the policy adds and of those that it
    replaces, each before and after the shift, in the user's sign.
    """

    radius: float
    added: tuple[float, float]
    given_up: tuple[float, float]


def erasing_effect(rewards: Rewards, policy: Floats, baseline: Floats) -> Parting:
    """How far the actions' rewards must move apart to erase a policy's gain, with the population unchanged."""
    layout = rewards.layout

    def cases(radius: float) -> tuple[Floats, Floats]:
        return rewards.worst(KLBall(radius)).q[0], rewards.best(KLBall(radius)).q[0]

    def gain(radius: float) -> float:
        return float(layout.context_probability @ context_advantages(policy, baseline, *cases(radius)))

    def means(direction: int, tables: tuple[Floats, Floats]) -> tuple[float, float]:
        weights = advantage_weights(policy - baseline, direction)
        share = layout.context_probability @ weights.sum(axis=1) or np.nan
        before, after = (layout.context_probability @ context_values(weights, q) / share for q in tables)
        return layout.signed(before), layout.signed(after)

    radius = least_radius(gain)
    worst, best = zip(cases(0.0), cases(min(radius, SATURATING_RADIUS)), strict=True)
    return Parting(radius, means(1, worst), means(-1, best))
