"""The dual of one KL ball: Eq. 5 (rewards) and Eq. 7 (contexts) of Mu et al. (2022).

    max_{α > 0}  −α log Σ_i p0(i) exp(−v(i) / α) − α δ

The objective is concave. Its slope is KL(p_α ‖ p0) − δ, where p_α ∝ p0 exp(−v / α), and the maximum is at
the slope's root. There is no root at δ = 0 (α = ∞), nor from δ = −log p0(smallest v) on (α = 0).
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, rel_entr, softmax


def solve(values: np.ndarray, nominal: np.ndarray, radius: float) -> tuple[float, float]:
    """Return the worst mean and the multiplier α. Both arrays have shape (atom,)."""
    v, p0 = values[nominal > 0], nominal[nominal > 0]
    if radius == 0:
        return float(p0 @ v), np.inf
    excess = v - v.min()

    def slope(log_alpha: float) -> float:
        tilted = softmax(np.log(p0) - excess / np.exp(log_alpha))
        return rel_entr(tilted, p0).sum() - radius

    if slope(-100) <= 0:
        return float(v.min()), 0.0
    alpha = np.exp(brentq(slope, -100, 100))
    return float(v.min() - alpha * logsumexp(-excess / alpha, b=p0) - alpha * radius), float(alpha)


if __name__ == "__main__":
    value, multiplier = solve(values=np.arange(5.0), nominal=np.full(5, 0.2), radius=0.1)
    print(f"value {value:.6f}")
    print(f"multiplier {multiplier:.6f}")
