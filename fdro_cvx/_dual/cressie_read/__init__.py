"""The scalar dual of a Cressie-Read ball of power k ≠ 1.

    min { p·v : Σ p0 φ(p / p0) ≤ δ },   φ(t) = (t^k − k t + k − 1) / (k (k − 1))

With the values scaled to x in [0, 1] and c = k − 1, the minimiser is p = p0 w / E w, where

    w = max(1 − c β x, 0)^(1 / c)

and β is the one at which the divergence is δ. As c nears 0, w becomes the tilt exp(−β x) of a KL ball. The
ball's multiplier is (E w)^c / β times the range of the values. For k > 0 a large ball is saturated: all
mass moves to the smallest value, and the multiplier is 0.

``weights``     the sums over a cell's atoms at one β
``newton``      a compiled search for β, which solves the ordinary cells
``logarithms``  a slower search for the cells whose sums would overflow or cancel
"""

import numpy as np

from ..._core.arrays import Batch, Floats
from ..._core.solution import Solution
from .logarithms import solve_in_logarithms
from .newton import solve_by_newton

# The formulas divide by the power. At this one they give their limit at 0, to the last digit.
_NEARLY_ZERO = 1e-50


def solve_cressie_read(batch: Batch, radius: Floats, power: float, distribution: bool = True) -> Solution:
    """The smallest mean of each cell within its ball. ``radius`` has one entry, or one for each cell."""
    power = power if abs(power) > _NEARLY_ZERO else _NEARLY_ZERO
    radius = radius + np.zeros(len(batch))
    solution = solve_by_newton(batch, radius, power, distribution)
    if len(cells := np.flatnonzero(np.isnan(solution.value))):
        solution.replace(batch, cells, solve_in_logarithms(batch.take(cells), radius[cells], power))
    return solution
