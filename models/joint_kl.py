"""One KL ball on context and reward together: Si et al. (2020), as in Section 3 of Mu et al. (2022).

The ball is centred on the law of (X, R) when X ~ p0, A ~ π(·|X) and R ~ P0(·|X, A), with A summed out:

    J0(x, r) = p0(x) Σ_a π(a|x) P0(r|x, a)

    V = min_p  Σ_{x, r} p(x, r) r   subject to   KL(p ‖ J0) ≤ δ,   Σ_{x, r} p(x, r) = 1
      = max_{α > 0}  −α log E_π[exp(−R / α)] − α δ

A ball on the law of (X, A, R) has the same value, so in effect the shift may also reweight the actions
of a random policy. At δ = 0 the ball has no interior, which the solver needs, so it is written as p = J0.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    rewards: np.ndarray,
    reward_nominal: np.ndarray,
    context_nominal: np.ndarray,
    policy: np.ndarray,
    radius: float,
) -> tuple[float, np.ndarray]:
    """Return V and the worst p, (context, outcome). `reward_nominal` is (context, action, outcome)."""
    joint = np.einsum("x,xa,xar->xr", context_nominal, policy, reward_nominal)
    support = joint > 0
    p = cp.multiply(support, cp.Variable(joint.shape))
    ball = cp.sum(cp.rel_entr(p[support], joint[support])) <= radius if radius else p == joint

    problem = cp.Problem(cp.Minimize(cp.sum(p @ rewards)), [ball, cp.sum(p) == 1])
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), p.value


if __name__ == "__main__":
    click = np.array([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]])
    rewards, reward_nominal = np.array([0.0, 1.0]), np.stack([1 - click, click], axis=-1)
    policy = np.array([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]])
    value, p = solve(rewards, reward_nominal, np.array([0.2, 0.8]), policy, radius=0.11)
    print(f"value {value:.6f}")
    print("worst law of (context, reward)", p.round(4), sep="\n")
