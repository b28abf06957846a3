"""The worst mean reward of one context and action: Q in Eq. 2 of Mu et al. (2022).

    Q = min_p  Σ_r p(r) r   subject to   KL(p ‖ p0) ≤ δ,   Σ_r p(r) = 1

At δ = 0 the ball has no interior, which the solver needs, so it is written as p = p0.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(rewards: np.ndarray, nominal: np.ndarray, radius: float) -> tuple[float, np.ndarray]:
    """Return Q and the worst p. Every array has shape (outcome,)."""
    support = nominal > 0
    p = cp.multiply(support, cp.Variable(nominal.shape))
    ball = cp.sum(cp.rel_entr(p[support], nominal[support])) <= radius if radius else p == nominal

    problem = cp.Problem(cp.Minimize(p @ rewards), [ball, cp.sum(p) == 1])
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), p.value


if __name__ == "__main__":
    value, p = solve(rewards=np.arange(5.0), nominal=np.full(5, 0.2), radius=0.1)
    print(f"value {value:.6f}")
    print("worst reward distribution", p.round(4))
