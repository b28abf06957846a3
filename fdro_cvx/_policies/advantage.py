"""How much better one policy is than another, when both meet the same shift of rewards."""

import numpy as np

from .._core.arrays import Floats

# Probabilities this close differ only by rounding: a policy may come in single precision, or from a solver.
_SAME_PROBABILITY = 1e-6
_ROUNDING = 1e-13


def worst_advantage(policy: Floats, baseline: Floats, q: Floats, q_best: Floats) -> Floats:
    """d(x) = Σ max(Δ, 0) Q − max(−Δ, 0) Q⁺, with Δ = policy − baseline and actions on the last axis.

    Leading axes, such as a sweep's, broadcast. An advantage that is only rounding is exactly 0.
    """
    change = policy - baseline
    changed = (change != 0) & (np.abs(change).max(axis=-1, keepdims=True) > _SAME_PROBABILITY)
    reward = np.where(changed, np.where(change > 0, q, q_best), 0.0)
    advantage = (change * reward).sum(axis=-1)
    return np.where(np.abs(advantage) <= _ROUNDING * np.abs(reward).max(axis=-1), 0.0, advantage)
