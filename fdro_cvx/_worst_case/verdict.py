"""What the two sides of a proof say: the gap, whether it is small enough, and the warnings if not."""

import numpy as np

from .._core.arrays import Array, Floats
from .._core.errors import AccuracyWarning, warn
from .._core.solution import Proof
from .._primal.proof import resolution
from .problem import Problem

TOLERANCE = 1e-6


def relative_gap(distance: Floats, span: Floats) -> Floats:
    """A distance over the range of the values: 0 for constant values, unless it is not finite."""
    return np.where((span > 0) | ~np.isfinite(distance), distance / np.where(span > 0, span, 1.0), 0.0)


def is_precise(problem: Problem, proof: Proof, tolerance: float) -> Array:
    """Whether each cell's gap is small both beside the range of its values and beside the answer."""
    return (
        relative_gap(proof.distance, resolution(problem.batch, problem.free, proof, problem.extent[1]))
        <= tolerance
    )


def warn_of_gaps(gap: Floats, tolerance: float, what: str = "distributions") -> None:
    """Say how many gaps are too large, if any."""
    if (failed := ~(gap <= tolerance)).any():
        size = (
            "no feasible distribution could be confirmed"
            if not np.isfinite(gap).all()
            else f"the gap reaches {gap.max():.2g}"
        )
        warn(
            f"{failed.sum():,} of {gap.size:,} {what} could not be certified to {tolerance:g} of the range of "
            f"the values: {size}.",
            AccuracyWarning,
        )


def warn_of_wide_range(problem: Problem, proof: Proof, tolerance: float) -> None:
    """Show both ends of the first answer that is certified, but only beside a range far larger than itself."""
    span = problem.extent[1]
    is_certified = relative_gap(proof.distance, span) <= tolerance
    for cell in np.flatnonzero(is_certified & ~is_precise(problem, proof, tolerance))[:1]:
        low, high = sorted(problem.supports.sign * (proof.bound[cell] + np.array([0, proof.distance[cell]])))
        warn(
            f"The worst case{problem.supports.where(cell)} is only known to lie between {low:.6g} and {high:.6g}, "
            f"because the range of the values, {span[cell]:.3g}, is far larger. Check for a rare, huge value.",
            AccuracyWarning,
        )
