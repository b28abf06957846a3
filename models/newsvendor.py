"""The order with the best worst-case profit, when demand may shift within a Wasserstein ball.

    V = max_{q ≥ 0}  min_p  Σ_j p(j) [price × min(q, d(j)) − cost × q]   subject to   W(p, p0) ≤ δ

Demand takes the values d, and moving mass from d(i) to d(j) costs |d(i) − d(j)|. The inner minimum has the dual
max_{λ ≥ 0}  Σ_i p0(i) min_j [profit(j) + λ |d(i) − d(j)|] − λ δ,  so the whole is one linear program.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    demand: np.ndarray, nominal: np.ndarray, radius: float, price: float, cost: float
) -> tuple[float, float]:
    """Return V and the order. `demand` and `nominal` have shape (scenario,)."""
    order = cp.Variable(nonneg=True)
    multiplier = cp.Variable(nonneg=True)
    least = cp.Variable(len(demand))
    profit = price * cp.minimum(order, demand) - cost * order
    moves = [least[i] <= profit + multiplier * np.abs(demand - demand[i]) for i in range(len(demand))]

    problem = cp.Problem(cp.Maximize(nominal @ least - multiplier * radius), moves)
    problem.solve(cp.CLARABEL, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), float(order.value)


if __name__ == "__main__":
    value, order = solve(np.array([2.0, 4.0, 6.0, 8.0]), np.full(4, 0.25), radius=0.2, price=5, cost=2)
    print(f"value {value:.6f}")
    print(f"order {order:.4f}")
