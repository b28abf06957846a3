"""One CVXPY program over a stack of cells, and the formulations in which it is tried."""

import warnings
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from .._core.arrays import Batch, Floats
from .._core.checks import suggestion
from .decision import Decision, Formulation
from .proof import at_top, ceiling, free_atoms, leading
from .region import Neighbourhood, Region


def _tight(tolerance: float, **settings: float) -> dict[str, float]:
    return {"tol_gap_abs": tolerance, "tol_gap_rel": tolerance, "tol_feas": tolerance, **settings}


_SHORT_STEPS = {"max_step_fraction": 0.8, "min_switch_step_length": 1e-3}
LADDER = (
    Formulation(settings=_tight(1e-10)),
    Formulation(entropy_form=True, settings=_tight(1e-10, **_SHORT_STEPS)),
    Formulation("best", settings=_tight(1e-12, max_step_fraction=0.9)),
    Formulation("best", entropy_form=True, settings=_tight(1e-13, **_SHORT_STEPS)),
    Formulation("none", settings=_tight(1e-12, **_SHORT_STEPS)),
)


def check_solver(solver: str | None) -> str:
    """The name of an installed solver, by default Clarabel."""
    if solver is None:
        return cp.CLARABEL
    if str(solver).upper() not in cp.installed_solvers():
        raise ValueError(
            f"The solver {solver!r} is not installed. {suggestion(solver, cp.installed_solvers())}"
        )
    return solver.upper()


def run(problem: Any, solver: str, formulation: Formulation) -> str:
    """Solve, and return the status, which only ever guides what to try next."""
    settings = {cp.CLARABEL: formulation.settings, cp.SCS: {"eps": 1e-9, "max_iters": 20_000}}.get(solver, {})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # The caller measures the accuracy itself.
        warnings.filterwarnings("ignore", message="(?s).*(may be inaccurate|infeasible or unbounded)")
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
        except cp.SolverError as error:
            raise ValueError(
                f"The solver {solver!r} cannot solve this kind of program. Leave out solver=, or name another. {error}"
            ) from None
        try:
            problem.unpack_results(
                chain.solve_via_data(problem, data, solver_opts=dict(settings)), chain, inverse
            )
        except cp.SolverError:
            return cp.SOLVER_ERROR
    return problem.status


class Program:
    """The constraints of all regions on one decision.

    ``best`` is the best distribution so far, and ``affordable`` about the most mass that the objective
    would leave on each atom. Both only guide the scaling.
    """

    def __init__(
        self,
        batch: Batch,
        regions: Sequence[Region],
        formulation: Formulation,
        best: Floats | None = None,
        affordable: Floats | float = 1.0,
    ) -> None:
        free = free_atoms(batch, regions)
        scale = batch.repeat(1 / batch.sum(free.astype(float)))
        if formulation.scaling == "best":
            guess = scale if best is None else np.where(np.isnan(best), scale, best)
            scale = np.maximum((batch.nominal + guess) / 2, 1e-12 * scale)
        elif formulation.scaling == "none":
            scale = np.ones(len(free))
        most = np.minimum(ceiling(regions), affordable)
        scale = np.where(most > 0, np.clip(most, 1e-100, scale), scale)
        self.regions = regions
        self.decision = Decision(batch, free, scale, formulation)
        self.constraints = self.decision.simplex()
        self._links = []
        for region in regions:
            decision = self.decision
            if isinstance(region, Neighbourhood) and region is not leading(regions):
                decision = decision.twin()
                self._links.append((region, decision.x == self.decision.x))
                self.constraints.append(self._links[-1][1])
            self.constraints += region.pose(decision)

    def solve(self, objective: Any, solver: str, extra: Sequence[Any] = ()) -> str:
        """Minimise the objective. If there is a point, ``has_point`` is set and the regions read it."""
        problem = cp.Problem(cp.Minimize(objective), [*self.constraints, *extra])
        status = run(problem, solver, self.decision.formulation)
        decision = self.decision
        x = self.decision.x.value
        self.has_point = (
            status in cp.settings.SOLUTION_PRESENT and x is not None and bool(np.isfinite(x).all())
        )
        self.has_point = self.has_point and bool((decision.batch.max(decision.on_all_atoms(x)) > 0).all())
        if self.has_point:
            for region in self.regions:
                region.read()
            for region, link in self._links:
                slope = decision.on_all_atoms(np.ravel(link.dual_value) / decision.scale)
                region.slope = at_top(decision.batch, decision.free, slope)
        return status


def plain_constraints(batch: Batch, regions: Sequence[Region], p: Any) -> list[Any]:
    """The unscaled constraints that put one cell's probabilities, which are not negative, in the regions."""
    free = free_atoms(batch, regions)
    constraints = [cp.sum(p) == 1, *([] if free.all() else [p[~free] == 0])]
    for region in regions:
        constraints += region.write(p)
    return constraints


def plain_problem(batch: Batch, regions: Sequence[Region], sign: float) -> Any:
    """The unscaled problem of one cell, in the user's units, with the variable ``p``."""
    p = cp.Variable(len(batch.values), name="p", nonneg=True)
    constraints = plain_constraints(batch, regions, p)
    mean = (sign * batch.values) @ p
    return cp.Problem(cp.Minimize(mean) if sign > 0 else cp.Maximize(mean), constraints)
