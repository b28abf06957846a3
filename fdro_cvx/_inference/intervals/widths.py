"""How far an interval reaches, where a few rows make the normal approximation too short."""

from typing import Any

import numpy as np

from ..._core.arrays import Floats


def quantile(confidence: float, freedom: float = np.inf) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(min(max(freedom, 1.0), 1e9), (1 + confidence) / 2))


def skewed_error(second: Any, third: Any, z: float) -> Floats:
    """The standard error (below, above) of a sum whose units have these summed squares and cubes.

    As in Wilson's interval, the variance is taken at the end and not at the centre: at a distance
    d it is second + d third / second. The side that this would shorten is left as it is.
    """
    lean = z / 2 * np.divide(third, second, out=np.zeros(np.shape(third)), where=second > 0)
    lean = np.maximum(np.array([-lean, lean]), 0.0)
    return lean + np.sqrt(lean**2 + second)


def jump_sums(mass: Floats, residual: Floats) -> Floats:
    """The sums of mass × |residual| and of mass × |residual|³, each for negative and for positive residuals."""
    parts = np.maximum(np.array([-residual, residual]), 0.0)
    return np.array([parts @ mass, (parts**2 * parts) @ mass])


def typical_jumps(sums: Floats) -> Floats:
    """The typical size of a negative and of a positive residual, from `jump_sums`. For rare clicks it is one click."""
    return np.sqrt(sums[1] / np.maximum(sums[0], 1e-300))
