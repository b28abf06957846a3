"""The probability vectors of a stack of cells, as one CVXPY variable."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._base.arrays import Array, Batch, Floats


class Decision:
    """p = scale × x on the ``free`` atoms, and 0 elsewhere. Solvers do best when x is near one.

    ``entropy_form`` asks for KL as entropy plus a linear term, and not as relative entropy.
    """

    def __init__(self, batch: Batch, free: Array, scale: Floats, entropy_form: bool) -> None:
        self.batch, self.free, self.entropy_form = batch, free, entropy_form
        self.scale, self.nominal, self._cell = scale[free], batch.nominal[free], batch.cell[free]
        self.x = cp.Variable(len(self.scale))

    @cached_property
    def p(self) -> Any:
        """The probability of every atom."""
        places = (np.flatnonzero(self.free), np.arange(len(self.scale)))
        return sparse.csr_array((self.scale, places), shape=(len(self.free), len(self.scale))) @ self.x

    @cached_property
    def unit(self) -> Floats:
        """For each cell, the factor that brings the coefficients of a mean to one at most."""
        return 1 / self.batch.max(self.on_all_atoms(self.scale))

    def on_all_atoms(self, on_free: Floats) -> Floats:
        """Fill in zeros for the atoms that cannot have mass."""
        full = np.zeros(len(self.free))
        full[self.free] = on_free
        return full

    def sums(self, weights: Floats, expression: Any) -> Any:
        """For each cell, the weighted sum of an expression over its free atoms."""
        places = (self._cell, np.arange(len(self._cell)))
        return sparse.csr_array((weights, places), shape=(len(self.batch), len(self._cell))) @ expression

    def weighted(self, expression: Any) -> Any:
        """For each cell, ``unit`` times the sum of scale × expression."""
        return self.sums(self.scale * self.unit[self._cell], expression)

    def simplex(self) -> list[Any]:
        """Each cell's probabilities are not negative and sum to one."""
        return [self.x >= 0, self.weighted(self.x) == self.unit]

    def twin(self) -> "Decision":
        """Another variable of the same form."""
        return Decision(self.batch, self.free, self.on_all_atoms(self.scale), self.entropy_form)

    def solved(self) -> Floats:
        """The solver's probabilities, clipped at zero and normalised."""
        probability = self.on_all_atoms(np.maximum(self.x.value, 0) * self.scale)
        return probability / self.batch.spread(self.batch.sum(probability))
