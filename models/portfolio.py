"""The long-only portfolio with the best worst-case return over a KL ball on equally likely scenarios.

    V = max_w  min_p  Σ_i p(i) R(i)·w   subject to   KL(p ‖ p0) ≤ δ,   w ≥ 0,   Σ w = 1

The inner minimum has the dual  max_{α ≥ 0, η}  η + α (1 − δ) − Σ_i p0(i) α exp((η − R(i)·w) / α),
so the whole is one maximisation. Each term of the sum is at most t(i) in an exponential cone. δ must be positive.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def program(returns: np.ndarray, radius: float) -> cp.Problem:
    """The unsolved cone program. `returns` is (scenario, asset)."""
    scenarios, assets = returns.shape
    w = cp.Variable(assets, nonneg=True, name="w")
    alpha = cp.Variable(nonneg=True)
    eta = cp.Variable()
    t = cp.Variable(scenarios)
    cones = cp.ExpCone(eta - returns @ w, alpha * np.ones(scenarios), t)
    worst_return = eta + alpha * (1 - radius) - cp.sum(t) / scenarios
    return cp.Problem(cp.Maximize(worst_return), [cones, cp.sum(w) == 1])


def solve(returns: np.ndarray, radius: float) -> tuple[float, np.ndarray]:
    """Return V and the weights."""
    problem = program(returns, radius)
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), problem.var_dict["w"].value


if __name__ == "__main__":
    value, weights = solve(np.array([[0.3, -0.1], [-0.1, 0.1], [0.1, 0.1]]), radius=0.1)
    print(f"value {value:.6f}")
    print("weights", weights.round(4))
