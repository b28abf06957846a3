"""The probability vectors of a stack of cells, as one CVXPY variable."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Array, Batch, Floats


@dataclass(frozen=True)
class Formulation:
    """One way to hand a problem to the solver.

    The variables are scaled by the number of atoms and by their bounds (``"size"``), by the best point so
    far, or as little as possible. KL is relative entropy, or in ``entropy_form`` entropy plus a linear
    term. An ``elastic`` program lets the constraints that may exclude the nominal give way.
    """

    scaling: Literal["size", "best", "none"] = "size"
    entropy_form: bool = False
    settings: dict[str, float] = field(default_factory=dict)
    elastic: bool = False


class Decision:
    """p = scale × x on the ``free`` atoms, and 0 elsewhere. Solvers do best when x is near one."""

    def __init__(self, batch: Batch, free: Array, scale: Floats, formulation: Formulation) -> None:
        self.batch = batch
        self.free = free
        self.formulation = formulation
        self.scale = scale[free]
        self.nominal = batch.nominal[free]
        self._cell = batch.cell[free]
        self.x = cp.Variable(len(self.scale))
        self.leeways: list[Any] = []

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

    def leeway(self, rows: int) -> Any:
        """How far some rows of a size near one may give way: not at all, unless the program is elastic."""
        if not self.formulation.elastic:
            return np.zeros(rows)
        self.leeways.append(cp.Variable(rows))
        return self.leeways[-1]

    def twin(self) -> "Decision":
        """Another variable of the same form, whose leeways count as this one's."""
        twin = Decision(self.batch, self.free, self.on_all_atoms(self.scale), self.formulation)
        twin.leeways = self.leeways
        return twin

    def solved(self) -> Floats:
        """The solver's probabilities. Noise below 0 is turned over, since a logarithm of p may need p > 0."""
        return self.batch.normalised(self.on_all_atoms(np.abs(self.x.value) * self.scale))
