"""Factored DRO as the paper writes it (Mu, Chandak, Hashimoto and Brunskill, NeurIPS 2022).

One operation, the worst mean over a set of distributions, is applied twice: to the rewards of every
(context, action) pair, and then to the contexts. Evaluation, learning, comparison, intervals and
certificates are all made of the functions here. Higher values are always better.

The paper's sets are KL balls, and it states each worst mean by its dual. `solve` takes any set, and
for a KL ball it is that dual, in ``_dual/kl``.
"""

import numpy as np

from ._core.arrays import Batch, Floats, Integers
from ._core.solution import Solution
from ._sets.support import Supports
from ._worst_case.engine import solve
from ._worst_case.problem import SetAtRadius

# Probabilities this close differ only by rounding: a policy may come in single precision, or from a solver.
_SAME_PROBABILITY = 1e-6
_ROUNDING = 1e-13


def robust_q(rewards: Supports, reward_set: SetAtRadius, distribution: bool = False) -> Solution:
    """Eq. 5: the worst mean reward of each (context, action) pair.

        Q(x, a) = min over P in the reward set of  E_P[R]
                = max over α > 0 of  −α log E[exp(−R / α) | x, a] − α δ

    ``rewards`` holds each pair's nominal distribution. With ``distribution``, the worst P is returned too.
    """
    return solve(reward_set.on(rewards), distribution=distribution)


def empirical_rewards(sizes: Integers, reward: Floats, mass: Floats) -> tuple[Integers, Batch]:
    """Eq. 6: the nominal distributions that turn Eq. 5 into an estimate, which are each pair's own rewards.

        Q̂(x, a) = max over α > 0 of  −α log( Σⱼ wⱼ exp(−Rⱼ / α) / Σⱼ wⱼ ) − α δ

    The rewards Rⱼ, of mass wⱼ, are sorted by pair, and ``sizes`` says how many each pair has. Returns the pairs
    that have any, and their distributions. The paper divides by the expected count, which can leave no maximum.
    """
    logged = np.flatnonzero(sizes)
    return logged, Batch.of_sizes(reward, mass, sizes[logged])


def context_values(policy: Floats, q: Floats) -> Floats:
    """The policy's worst mean reward in each context, v(x) = Σₐ π(a|x) Q(x, a).

    Both are (context, action), and axes before those broadcast. A pair that is never taken may be NaN.
    """
    values = np.einsum("...xa,...xa->...x", policy, q)
    return np.where(policy > 0, policy * q, 0.0).sum(axis=-1) if np.isnan(values).any() else values


def robust_value(
    values: Floats, population: Supports, context_set: SetAtRadius, distribution: bool = True
) -> Solution:
    """Eq. 7: the worst mean of the contexts' values. With the `context_values` of a policy, that is its guarantee.

        V(π) = min over p in the context set of  Σₓ p(x) v(x)
             = max over α > 0 of  −α log Σₓ p₀(x) exp(−v(x) / α) − α δ

    ``population`` holds p₀. Each row of ``values`` is a problem of its own.
    """
    return solve(context_set.on(population.with_rows(values)), distribution=distribution)


def value_gradient(worst_population: Floats, q: Floats) -> Floats:
    """The gradient of Eq. 7 in the policy, ∂V / ∂π(a|x) = p*(x) Q(x, a), where p* is the worst population.

    V is a minimum of functions that are linear in π. So it is concave, and has the slope of the one that is least.
    """
    return worst_population[:, None] * q


def policy_change(policy: Floats, baseline: Floats) -> Floats:
    """Δ = π(a|x) − baseline(a|x), which is exactly 0 in the contexts where the two differ only by rounding."""
    change = policy - baseline
    return np.where(np.abs(change).max(axis=-1, keepdims=True) > _SAME_PROBABILITY, change, 0.0)


def advantage_weights(change: Floats, direction: int) -> Floats:
    """Where a policy takes an action more often than a baseline (``direction`` 1) or less often (−1), by how much."""
    return np.maximum(direction * change, 0.0)


def context_advantages(policy: Floats, baseline: Floats, q: Floats, q_best: Floats) -> Floats:
    """The least that a policy gains on a baseline in each context, when both meet the same shift of rewards.

        d(x) = Σₐ max(Δ, 0) Q(x, a) − max(−Δ, 0) Q⁺(x, a),   with Δ = π(a|x) − baseline(a|x)

    The actions that it adds are at their worst Q, and those that it gives up at their best Q⁺. The
    `robust_value` of d is the advantage. A gain that is only rounding is exactly 0.
    """
    change = policy_change(policy, baseline)
    added = advantage_weights(change, 1)
    given_up = advantage_weights(change, -1)
    advantage = context_values(added, q) - context_values(given_up, q_best)
    size = np.abs(np.where(added > 0, q, np.where(given_up > 0, q_best, 0.0))).max(axis=-1)
    return np.where(np.abs(advantage) <= _ROUNDING * size, 0.0, advantage)
