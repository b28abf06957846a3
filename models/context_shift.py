"""The value of a policy under the worst mix of contexts: V in Eq. 2 of Mu et al. (2022).

    V = min_p  Σ_x p(x) Σ_a π(a|x) Q(x, a)   subject to   KL(p ‖ p0) ≤ δ,   Σ_x p(x) = 1

At δ = 0 the ball has no interior, which the solver needs, so it is written as p = p0.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    q_value: np.ndarray, policy: np.ndarray, nominal: np.ndarray, radius: float
) -> tuple[float, np.ndarray]:
    """Return V and the worst p. `q_value` and `policy` are (context, action); `nominal` is (context,)."""
    context_value = np.sum(policy * q_value, axis=1)
    support = nominal > 0
    p = cp.multiply(support, cp.Variable(nominal.shape))
    ball = cp.sum(cp.rel_entr(p[support], nominal[support])) <= radius if radius else p == nominal

    problem = cp.Problem(cp.Minimize(p @ context_value), [ball, cp.sum(p) == 1])
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), p.value


if __name__ == "__main__":
    value, p = solve(
        q_value=np.array([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]]),
        policy=np.array([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]]),
        nominal=np.array([0.2, 0.8]),
        radius=0.1,
    )
    print(f"value {value:.6f}")
    print("worst context distribution", p.round(4))
