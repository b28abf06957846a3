"""The steps toward the β at which the tilt p0 exp(−β x) has divergence δ, for x on a range of one."""

import math

from .._base.compiled import compiled

# Below this β, two terms of the cumulant series are exact to rounding.
SERIES_BELOW = 1e-5
# A last step of this size in the exponents leaves an error of about its cube.
LAST_STEP = 1e-4


@compiled(fastmath={"contract"}, forceinline=True)
def first_guess(variance: float, skew: float, radius: float) -> float:
    """√(2δ / variance), corrected by the third cumulant."""
    beta = math.sqrt(2 * radius / variance)
    correction = beta * skew / (3 * variance)
    return beta / (1 - (correction if correction < 0.5 else 0.5))


@compiled(fastmath={"contract"}, forceinline=True)
def steps(divergence: float, variance: float, skew: float, radius: float) -> tuple[float, float]:
    """Newton's and Halley's relative steps for √KL(β) = √δ, which is nearly linear.

    ``variance`` and ``skew`` are the second and third cumulants of β x under the tilt.
    """
    newton = 2 * (math.sqrt(radius * divergence) - divergence) / variance
    damping = 1 + 0.5 * newton * (1 - skew / variance - 0.5 * variance / divergence)
    return newton, newton / (damping if (damping > 0.3) & (damping < 3) else 1.0)
