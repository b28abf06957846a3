"""Recheck a saved certificate of two KL layers in interval arithmetic, which accounts for all rounding.

    python models/recheck_certificate.py proof.nc

In each layer, any multiplier α > 0 bounds the worst mean from below, and any p in the ball from above:

    −α log Σ p0 exp(−v / α) − α δ   ≤   min { p·v : KL(p ‖ p0) ≤ δ }   ≤   p·v

The divergence is convex, so a p that is outside by rounding is mixed with enough of p0 to be inside.
"""

import sys

import numpy as np
import xarray as xr
from mpmath import iv


def layer(low, high, nominal, worst, multiplier, radius):
    """Bounds on the worst mean of values that lie between ``low`` and ``high``."""
    held = np.flatnonzero(nominal)
    low, high = [iv.mpf(low[i]) for i in held], [iv.mpf(high[i]) for i in held]
    p0, p = ([iv.mpf(m) / iv.fsum(mass[held]) for m in mass[held]] for mass in (nominal, worst))
    if radius == 0:
        return iv.fdot(p0, low).a, iv.fdot(p0, high).b
    floor = least = min(low)
    if multiplier > 0:
        mean = iv.fdot(p0, [iv.exp((least - v) / multiplier) for v in low])
        floor = least - multiplier * (iv.log(mean) + radius)
    divergence = iv.fsum(q * iv.log(q / q0) for q, q0 in zip(p, p0, strict=True) if q > 0)
    share = 1 if divergence <= radius else min(1, (radius / divergence.b).a)
    return floor.a, (share * iv.fdot(p, high) + (1 - share) * iv.fdot(p0, high)).b


def solve(path):
    """Return two numbers between which the policy's worst-case value is proved to lie."""
    proof, iv.dps = xr.load_dataset(path, engine="h5netcdf"), 30
    if not all(s.startswith("KLBall(") and "&" not in s for s in (proof.context_set, proof.reward_set)):
        raise ValueError("Both sets must be a KLBall alone.")
    sign, policy = 1 if proof.higher_is_better else -1, proof.policy.values
    names = "nominal_reward_probability", "reward_probability", "reward_multiplier", "reward_ball_radius"
    rewards, tables = sign * proof.reward.values, [proof[name].values for name in names]
    low, high = [0] * len(policy), [0] * len(policy)
    for x, a in zip(*np.nonzero(policy), strict=True):
        below, above = layer(rewards[x, a], rewards[x, a], *(table[x, a] for table in tables))
        low[x], high[x] = (low[x] + below * policy[x, a]).a, (high[x] + above * policy[x, a]).b
    names = "nominal_context_probability", "context_probability", "context_multiplier", "context_ball_radius"
    ends = sorted(sign * float(end) for end in layer(low, high, *(proof[name].values[()] for name in names)))
    return np.nextafter(ends[0], -np.inf).item(), np.nextafter(ends[1], np.inf).item()


if __name__ == "__main__":
    print("the worst-case value lies between {:.12g} and {:.12g}".format(*solve(sys.argv[1])))
