"""How fast the worst mean bends as the values move. This only guides the steps, and no proof rests on it.

Over a divergence ball, the worst mean of v + d is about that of v, plus p·d, less

    ½ min over a, b of  Σ W (d − a − b v)²,

since it is linear along constants and along v itself. W is p0 times minus the second derivative of the
dual's integrand, which for a KL ball gives p / α. A set's influence function is that integrand.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Floats, slices
from .._core.solution import Proof
from .._worst_case.problem import Problem
from .terms import ROWS_AT_ONCE, Terms

# The second difference spans this many standard deviations. It is wide enough to smooth a kink, as of CVaR.
_BANDWIDTH = 0.2
# A small penalty on every feature keeps a step finite in the directions where nothing bends.
_RIDGE = 1e-6


def _deviation(values: Floats, probability: Floats) -> float:
    return float(np.sqrt(probability @ (values - probability @ values) ** 2))


def weights_from_influence(problem: Problem, proof: Proof, features: int) -> Floats | None:
    """W, if the set has an influence function that bends at enough scenarios to span the features."""
    batch = problem.batch
    influence = problem.uncertainty_set._influence
    width = _BANDWIDTH * _deviation(batch.values, proof.probability)
    if influence is None or not width > 1e-6 * problem.extent[1][0]:
        return None
    anchors = influence.anchors(proof, problem.ball_radius, problem.extent[0], batch)
    with np.errstate(all="ignore"):
        below, at, above = (influence.integrand(batch.values + k * width, anchors) for k in (-1, 0, 1))
        bend = 2 * at - below - above
    bends = (bend > 1e-9 * (width + np.abs(at))) & (batch.nominal > 0)
    if not np.isfinite(bend[bends]).all() or bends.sum() < min(4 * features, problem.free.sum() / 2):
        return None
    return np.where(bends, bend, 0.0) * batch.nominal / width**2


def _weights_of_any_set(problem: Problem, proof: Proof, unit: float) -> Floats:
    """The W that the worst mean would have if it were the mean less a multiple of the standard deviation."""
    mixture = (problem.batch.nominal + proof.probability) / 2
    deviation = max(_deviation(problem.batch.values, mixture), 1e-3 * unit)
    loss = abs(proof.nominal_value[0] - proof.value[0])
    return mixture * loss / deviation**2


class Curvature:
    """The quadratic form by which the worst mean falls below its tangent, as the features move."""

    def __init__(self, problem: Problem, proof: Proof, terms: Terms, unit: float) -> None:
        weights = weights_from_influence(problem, proof, terms.variable.size)
        weights = _weights_of_any_set(problem, proof, unit) if weights is None else weights
        self._root = np.sqrt(weights)
        self._terms = terms
        self._unit = unit
        # These are the two directions that cost nothing, as orthonormal vectors in the weighted space.
        centred = problem.batch.values - weights @ problem.batch.values / (weights.sum() or 1.0)
        flat = [self._root, self._root * centred * (problem.extent[1][0] > 1e-6 * unit)]
        self._flat = [direction / (np.linalg.norm(direction) or 1.0) for direction in flat]
        self._hessian = self._gram() if terms.are_few else None

    def _gram(self) -> Floats:
        terms = self._terms
        along = np.array([terms.transposed_times(self._root * direction) for direction in self._flat])
        gram = np.zeros((terms.variable.size,) * 2)
        held = np.flatnonzero(self._root)
        for part in slices(len(held), ROWS_AT_ONCE):
            rows = part if len(held) == terms.rows else held[part]
            block = terms.block(rows)
            block *= self._root[rows, None]
            block -= np.column_stack([direction[rows] for direction in self._flat]) @ along
            gram += block.T @ block
        return gram

    def penalty(self, move: Any, size: Floats, factor: float) -> Any:
        """``factor`` times half the form, as a CVXPY expression, when the features move by size × ``move``."""
        ridge = factor * _RIDGE * self._unit / len(size) / 2
        if self._hessian is not None:
            matrix = factor / 2 * self._hessian * np.outer(size, size) + ridge * np.eye(len(size))
            return cp.quad_form(move, matrix, assume_PSD=True)
        rows = sparse.diags_array(np.sqrt(factor / 2) * self._root) @ self._terms.sparse()
        bent = (rows @ sparse.diags_array(size)) @ move - np.column_stack(self._flat) @ cp.Variable(2)
        return cp.sum_squares(bent) + ridge * cp.sum_squares(move)
