"""Both layers of Eq. 2 of Mu et al. (2022) as one convex program.

The mean reward is bilinear in the contexts' p(x) and the rewards' P(r|x, a), but linear in the masses
m(x, a, r) = p(x) P(r|x, a). Each reward ball, multiplied by p(x), is convex in (m, p): it is a perspective.

    V = min_{p, m}  Σ_{x, a, r} π(a|x) m(x, a, r) r
        subject to  KL(p ‖ p0) ≤ δ_x,   Σ_x p(x) = 1,   and for every x and a
                    Σ_r m log(m / (p(x) P0(r|x, a))) ≤ δ_c p(x),   Σ_r m = p(x)

A ball of radius 0 has no interior, which the solver needs, so it is written as an equality.
"""

import cvxpy as cp
import numpy as np

TOLERANCES = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9}


def solve(
    rewards: np.ndarray,
    reward_nominal: np.ndarray,
    context_nominal: np.ndarray,
    policy: np.ndarray,
    context_radius: float,
    reward_radius: float,
) -> tuple[float, np.ndarray]:
    """Return V and the worst p. `rewards` is (outcome,); `reward_nominal` is (context, action, outcome)."""
    support = context_nominal > 0
    p = cp.multiply(support, cp.Variable(len(support)))
    ball = cp.sum(cp.rel_entr(p[support], context_nominal[support])) <= context_radius
    constraints = [ball if context_radius else p == context_nominal, cp.sum(p) == 1]
    mean = 0
    for x, a in np.argwhere(policy * support[:, None]):
        possible = reward_nominal[x, a] > 0
        m, m0 = cp.Variable(possible.sum()), p[x] * reward_nominal[x, a, possible]
        ball = cp.sum(cp.rel_entr(m, m0)) <= reward_radius * p[x]
        constraints += [ball, cp.sum(m) == p[x]] if reward_radius else [m == m0]
        mean += policy[x, a] * (m @ rewards[possible])

    problem = cp.Problem(cp.Minimize(mean), constraints)
    # Cautious steps keep the solver from stalling short of these tolerances.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8, min_switch_step_length=1e-3, **TOLERANCES)
    if problem.status != cp.OPTIMAL:
        raise ValueError(f"The problem is {problem.status}.")
    return float(problem.value), p.value


if __name__ == "__main__":
    click = np.array([[0.35, 0.5, 0.2], [0.35, 0.2, 0.5]])
    rewards, reward_nominal = np.array([0.0, 1.0]), np.stack([1 - click, click], axis=-1)
    policy = np.array([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]])
    value, p = solve(rewards, reward_nominal, np.array([0.2, 0.8]), policy, 0.1, 0.01)
    print(f"value {value:.6f}")
    print("worst context distribution", p.round(4))
