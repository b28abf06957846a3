"""A vector expression as  constant + M z,  where z holds as few of its parts as possible.

CVXPY would turn the matrix of ``R @ w`` into a sparse one, at many times its memory. Here M is a list of
the expression's own matrices, and only z = w is left for CVXPY. A part that is no sum, multiple or
product with a constant matrix becomes entries of z as it is, so any expression has this form.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Floats, Integers, slices

# CVXPY's names for these classes are not public, and differ between its versions.
_vector = cp.Variable(2)
_SUM = type(_vector + _vector)
_NEGATION = type(-_vector)
_QUOTIENT = type(_vector / 2)
_MATRIX_PRODUCT = type(np.eye(2) @ _vector)
_BROADCAST = type((_vector + cp.Variable()).args[1])

ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class _Term:
    """factor × (matrix @ inner). The factor is one number, or one for each row."""

    factor: Floats
    matrix: Any
    inner: Any


def _constant(node: Any) -> Any:
    """The value of a constant expression, which is one number where it only broadcasts one."""
    return _constant(node.args[0]) if isinstance(node, _BROADCAST) else node.value


def _split(node: Any, rows: int) -> tuple[Any, list[_Term]]:
    """The constant and the terms of an expression that is a vector of this length, or broadcasts to one."""
    if node.is_constant():
        return np.ravel(_constant(node)), []
    args = node.args
    if isinstance(node, _SUM | _BROADCAST):
        parts = [_split(argument, rows) for argument in args]
        return sum(constant for constant, _ in parts), [term for _, terms in parts for term in terms]
    if isinstance(node, _NEGATION):
        return _multiple(-1.0, args[0], rows)
    if isinstance(node, _QUOTIENT) and args[1].is_constant():
        return _multiple(1 / _constant(args[1]), args[0], rows)
    if isinstance(node, cp.multiply | _MATRIX_PRODUCT):
        is_left = args[0].is_constant()
        known, other = args if is_left else args[::-1]
        if isinstance(node, cp.multiply):
            return _multiple(_constant(known), other, rows)
        if known.ndim == 2 and other.ndim == 1 and node.size == rows:
            matrix = known.value if is_left else known.value.T
            return 0.0, [
                _Term(np.ones(1), sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix, other)
            ]
    matrix = np.broadcast_to(1.0, (rows, 1)) if node.size == 1 else sparse.eye_array(rows, format="csr")
    return 0.0, [_Term(np.ones(1), matrix, node.flatten(order="C"))]


def _multiple(factor: Any, node: Any, rows: int) -> tuple[Any, list[_Term]]:
    constant, terms = _split(node, rows)
    factor = np.ravel(factor)
    return factor * constant, [replace(term, factor=factor * term.factor) for term in terms]


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _sway(low: Floats, high: Floats) -> tuple[Floats, float]:
    """How far the values move with each feature, and the least range of a column as a share of its largest entry.

    ``low`` and ``high`` are each column's extremes. Its common level, as of prices, does not count, since other
    features can cancel it. A column that is all level, such as an intercept, gets room to cancel that of any other.
    """
    largest = np.maximum(np.abs(low), np.abs(high))
    spread = np.minimum(high - low, largest)
    varies = spread > 1e-12 * largest
    least = float(np.min(spread[varies] / largest[varies], initial=1.0))
    return np.where(varies, spread, largest * least), least


class Terms:
    """A concave vector as ``constant`` + M z. The entries of z are called its *features*."""

    def __init__(self, expression: Any) -> None:
        self.rows = expression.size
        self.constant, self._terms = _split(expression, self.rows)
        self._ends = np.cumsum([term.inner.size for term in self._terms])
        self.variable = cp.Variable(int(self._ends[-1]), name="features")
        low, high = np.hstack([self._extremes(term) for term in self._terms])
        if not (np.isfinite([low, high]).all() and np.isfinite(self.constant).all()):
            raise ValueError("values holds NaN or an infinity. Fill in or drop those scenarios.")
        self.sway, self.least_spread = _sway(low, high)

    def _extremes(self, term: _Term) -> Floats:
        """The least and the greatest entry in each of a term's columns."""
        if sparse.issparse(term.matrix):
            matrix = self._sparse(term)
            return np.array([matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()])
        blocks = (self._block(term, rows) for rows in slices(self.rows, ROWS_AT_ONCE))
        ends = np.array([(block.min(axis=0), block.max(axis=0)) for block in blocks])
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])

    def _block(self, term: _Term, rows: slice | Integers) -> Floats:
        return np.broadcast_to(term.factor, self.rows)[rows, None] * _dense(term.matrix[rows])

    def _sparse(self, term: _Term) -> Any:
        return sparse.diags_array(np.broadcast_to(term.factor, self.rows)) @ sparse.csr_array(term.matrix)

    @property
    def are_few(self) -> bool:
        """Whether a dense square matrix over the features is cheaper than a sparse one over the rows."""
        return self.variable.size <= min(max(self.rows - 1, 50), 2_000)

    def definitions(self) -> list[Any]:
        """The constraints that tie ``variable`` to the features, or keep it on their less favourable side."""
        constraints = []
        for term, end in zip(self._terms, self._ends, strict=True):
            inner = term.inner
            own = self.variable[end - inner.size : end]
            constraints.append(
                own == inner if inner.is_affine() else own <= inner if inner.is_concave() else own >= inner
            )
        return constraints

    def features(self) -> Floats:
        """z at the present values of the variables. Outside the expression's domain it is not finite."""
        with np.errstate(all="ignore"):
            return np.concatenate([np.ravel(term.inner.value) for term in self._terms])

    def times(self, features: Floats) -> Floats:
        """M z."""
        pieces = np.split(features, self._ends[:-1])
        products = (
            term.factor * (term.matrix @ piece) for term, piece in zip(self._terms, pieces, strict=True)
        )
        return reduce(np.add, products)

    def transposed_times(self, weights: Floats) -> Floats:
        """Mᵀ weights."""
        return np.concatenate([(term.factor * weights) @ term.matrix for term in self._terms])

    def block(self, rows: slice | Integers) -> Floats:
        """A dense copy of some rows of M."""
        blocks = [self._block(term, rows) for term in self._terms]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def sparse(self) -> Any:
        """All of M as a sparse matrix."""
        return sparse.hstack([self._sparse(term) for term in self._terms], format="csr")
