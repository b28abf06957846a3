"""The conic dual of one cell's worst mean, as CVXPY variables and constraints.

With the set in conic form, b − A x − B u ∈ K, where p = scale × x and x ≥ 0,

    min p·values  =  max −b·y   subject to   −Aᵀy ≤ scale × values,   Bᵀy = 0,   y ∈ K*.

The values appear only on the larger side of an inequality, so they may be concave in other variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._core.arrays import Batch, Floats
from .canonical import canonical
from .decision import Decision, Formulation
from .program import Program
from .region import Region


@dataclass(frozen=True, eq=False)
class ConicDual:
    """The worst mean is the largest ``objective`` over its variable under the ``constraints``.

    The first constraint is the one that holds the values, and its multiplier is ``decision.x`` up to a factor.
    """

    objective: Any
    constraints: list[Any]
    decision: Decision

    def probability(self) -> Floats:
        """After a solve, the distribution that the solver played against. Nothing has checked it."""
        decision = self.decision
        return decision.batch.normalised(
            decision.on_all_atoms(np.abs(self.constraints[0].dual_value) * decision.scale)
        )


def _substitution(on_extra: Any) -> tuple[Any, Any]:
    """N and C such that Bᵀy = 0 exactly when y = N w and C w = 0, where B is ``on_extra``.

    The equation of an extra variable is solved for the multiplier of a row that holds no other. This leaves
    about the variables that one would write by hand, and solvers fail less often on those.
    """
    rows, columns = on_extra.shape
    private = np.flatnonzero(np.diff(on_extra.indptr) == 1)
    solved, first = np.unique(on_extra.indices[on_extra.indptr[private]], return_index=True)
    pivots = private[first]
    kept = np.setdiff1d(np.arange(rows), pivots)
    equations = on_extra[kept].T.tocsr()
    entries = (-1 / on_extra.data[on_extra.indptr[pivots]], (pivots, solved))
    basis = sparse.eye_array(rows, format="csc")[:, kept]
    basis = basis + sparse.csr_array(entries, shape=(rows, columns)) @ equations
    return basis, equations[np.setdiff1d(np.flatnonzero(np.diff(equations.indptr)), solved)]


def conic_dual(batch: Batch, regions: Sequence[Region], values: Any) -> ConicDual:
    """The dual of the smallest mean of ``values``, a concave CVXPY vector, over the regions of one cell."""
    program = Program(batch, regions, Formulation())
    decision = program.decision
    size = decision.x.size
    # The first constraint, x ≥ 0, is what makes the values' row an inequality. No part of x sums to one.
    form = canonical([decision.x], program.constraints[1:], np.arange(size))
    basis, balance = _substitution(form.matrix[:, size:].tocsr())
    variable = cp.Variable(basis.shape[1], name="multipliers")
    # In this unit the multipliers are about as large as the values, however many atoms there are.
    unit = decision.scale.max()
    held = values if decision.free.all() else values[np.flatnonzero(decision.free)]
    constraints = [
        -(form.matrix[:, :size].T @ basis) @ variable <= cp.multiply(decision.scale / unit, held),
        *([balance @ variable == 0] if balance.shape[0] else []),
        *form.cones.contain(basis @ variable, dual=True),
    ]
    return ConicDual(-unit * (basis.T @ form.b) @ variable, constraints, decision)
