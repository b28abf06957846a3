"""The best table of action probabilities: Eq. 3 of Mu et al. (2022) as one convex program.

Context x uses row level(x) of the table T, so its value is v(x) = Σ_a T(level(x), a) Q(x, a). The dual of
the context ball (Eq. 7) is a maximum, like the choice of T, so the two are taken together:

    max_{T, α, t, u}  t − α δ
        subject to    α exp((t − v(x)) / α) ≤ u(x),   Σ_x p0(x) u(x) ≤ α,   T ≥ 0,   Σ_a T(·, a) = 1
                      Σ_x p0(x) Σ_a T(level(x), a) cost(a) ≤ limit   (if there is a budget)

The first two constraints say t ≤ −α log Σ p0 exp(−v / α). At δ = 0, α is infinite and they say t ≤ Σ p0 v.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    q_value: np.ndarray,
    nominal: np.ndarray,
    radius: float,
    level: np.ndarray,
    cost: np.ndarray | None = None,
    limit: float | None = None,
) -> tuple[float, np.ndarray]:
    """Return the value and T, (level, action). `q_value` is (context, action); `cost` is (action,)."""
    table = cp.Variable((np.max(level) + 1, q_value.shape[1]), nonneg=True)
    policy = table[level, :]
    v = cp.sum(cp.multiply(policy, q_value), axis=1)[nominal > 0]
    p0 = nominal[nominal > 0]

    alpha, t, u = cp.Variable(nonneg=True), cp.Variable(), cp.Variable(len(p0))
    dual = [cp.ExpCone(t - v, alpha * np.ones(len(p0)), u), p0 @ u <= alpha] if radius else [t <= p0 @ v]
    budget = [] if cost is None and limit is None else [nominal @ policy @ cost <= limit]

    problem = cp.Problem(cp.Maximize(t - alpha * radius), [*dual, *budget, cp.sum(table, axis=1) == 1])
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), table.value


if __name__ == "__main__":
    q_value = np.array([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]])
    value, table = solve(q_value, nominal=np.array([0.2, 0.8]), radius=0.1, level=np.array([0, 0]))
    print(f"value {value:.6f}")
    print("table", table.round(4))
