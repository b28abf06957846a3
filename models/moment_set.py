"""The worst mean over a KL ball with bounds on the mean of a feature f, and the price of those bounds.

    V = min_p  Σ_i p(i) v(i)   subject to   KL(p ‖ p0) ≤ δ,   Σ_i p(i) = 1,   lower ≤ Σ_i p(i) f(i) ≤ upper

The shadow price is ∂V/∂bound for the bound that binds: positive for a lower bound, negative for an upper
bound, and 0 if neither binds. Equal bounds are one equality, whose price has either sign.
At δ = 0 the ball has no interior, which the solver needs, so it is written as p = p0.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    values: np.ndarray,
    nominal: np.ndarray,
    radius: float,
    feature: np.ndarray,
    lower: float | None = None,
    upper: float | None = None,
) -> tuple[float, np.ndarray, float]:
    """Return V, the worst p and the shadow price. Every array has shape (atom,)."""
    support = nominal > 0
    p = cp.multiply(support, cp.Variable(nominal.shape))
    ball = cp.sum(cp.rel_entr(p[support], nominal[support])) <= radius if radius else p == nominal
    # The moment is a variable so that the dual of its definition is the price, whichever bound binds.
    moment = cp.Variable()
    definition = moment == p @ feature
    if lower is not None and lower == upper:
        bounds = [moment == lower]
    else:
        bounds = [] if lower is None else [moment >= lower]
        bounds += [] if upper is None else [moment <= upper]

    problem = cp.Problem(cp.Minimize(p @ values), [ball, cp.sum(p) == 1, definition, *bounds])
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), p.value, float(definition.dual_value)


if __name__ == "__main__":
    feature = np.array([1.0, 0.0, 0.0, 1.0, 0.0])
    value, p, shadow_price = solve(np.arange(5.0), np.full(5, 0.2), 0.1, feature, lower=0.4, upper=0.4)
    print(f"value {value:.6f}")
    print("worst distribution", p.round(4))
    print(f"shadow price {shadow_price:.3f}")
