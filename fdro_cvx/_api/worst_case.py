"""The public calls on one distribution, or on a batch of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._core.checks import flag, number, suggestion
from .._core.errors import recorded_warnings
from .._core.progress import tracked
from .._core.results import result
from .._core.solution import Solution
from .._sets.base import UncertaintySet
from .._worst_case.certificate import certify_by_cones
from .._worst_case.engine import solve
from .._worst_case.labelled import Labelled
from .._worst_case.problem import Problem, price_names
from .._worst_case.verdict import TOLERANCE, warn_of_gaps

_METHODS = ("auto", "dual", "primal")


def _is_chunked(*arrays: Any) -> bool:
    """Whether Dask holds any of these arrays in chunks."""
    return any(isinstance(array, xr.DataArray) and array.chunks is not None for array in arrays)


def _multipliers(labelled: Labelled, steps: Sequence[Solution]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables ``multiplier`` and ``shadow_price``, where the set has them, and the latter's coordinate."""
    variables = {}
    if steps[0].multiplier is not None:
        variables["multiplier"] = labelled.by_cell([step.multiplier for step in steps])
    if not (keys := list(steps[0].prices)):
        return variables, {}
    prices = [labelled.by_cell([labelled.sign * step.prices[key] + 0.0 for step in steps]) for key in keys]
    variables["shadow_price"] = (*prices[0][0], "constraint"), np.stack([data for _, data in prices], axis=-1)
    return variables, {"constraint": price_names(keys)}


def worst_case(
    values: Any,
    uncertainty_set: UncertaintySet,
    *,
    nominal: Any = None,
    dim: str | None = None,
    higher_is_better: bool = True,
    method: str = "auto",
    solver: str | None = None,
    distribution: bool = True,
) -> xr.Dataset:
    """The worst expected value over a set of distributions: min { p·values : p in the set }.

    Parameters
    ----------
    values
        Array-like, a ``Series`` or a ``DataArray``. NaN is padding where the nominal mass is zero.
        A ``DataArray`` that Dask holds in chunks gives a lazy result.
    uncertainty_set
        What the distribution may shift to, such as ``KLBall(0.1)``.
    nominal
        Probabilities or counts, matched by label and broadcast. Uniform by default.
    dim
        The dimension along which the distribution runs, by default the last. The others are a batch.
    higher_is_better
        If false, the values are costs and the worst case is the largest mean.
    method
        ``"dual"``, ``"primal"``, or ``"auto"``, which takes the dual when the set has one.
    solver
        Any installed CVXPY solver for the primal. Clarabel by default.
    distribution
        If false, leave out the probabilities, which saves time and memory.

    Returns
    -------
    xarray.Dataset
        ``value``, ``nominal_value``, ``probability`` and ``nominal_probability``; ``multiplier`` and
        ``divergence`` if the set has exactly one ball; ``shadow_price`` if it has scalar constraints.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> result = fd.worst_case([0, 1], fd.KLBall(0.02), nominal=[70, 30])
    >>> round(result.nominal_value.item(), 4), round(result.value.item(), 4)
    (0.3, 0.2114)
    """
    if method not in _METHODS:
        raise ValueError(f"There is no method {method!r}. {suggestion(method, _METHODS)}")
    distribution = flag(distribution, "distribution")
    if _is_chunked(values, nominal):
        from .._dask.chunked import Chunked

        options: dict[str, Any] = {"method": method, "solver": solver, "distribution": distribution}
        call = partial(worst_case, higher_is_better=higher_is_better, **options)
        return Chunked(values, uncertainty_set, nominal, dim, higher_is_better).lazily(call)
    labelled = Labelled(values, uncertainty_set, nominal, dim, higher_is_better)
    return labelled_worst_case(labelled, method, solver, distribution)


def labelled_worst_case(
    labelled: Labelled, method: str = "auto", solver: str | None = None, distribution: bool = True
) -> xr.Dataset:
    """The result of :func:`worst_case` for arguments that are already checked."""
    with recorded_warnings() as warnings:
        steps = [
            solve(problem, method, solver, distribution)
            for problem in tracked(labelled.problems(distribution), "Radii")
        ]

    def signed(array: Any) -> Any:
        return array if labelled.sign > 0 else 0.0 - array

    variables = {
        "value": labelled.by_cell([signed(step.value) for step in steps]),
        "nominal_value": labelled.by_cell([signed(steps[0].nominal_value)], swept=False),
    }
    if distribution:
        variables["probability"] = labelled.by_atom([step.probability for step in steps])
        variables["nominal_probability"] = labelled.by_atom([labelled.supports.batch.nominal], swept=False)
    multipliers, constraints = _multipliers(labelled, steps)
    variables |= multipliers
    if steps[0].multiplier is not None:
        variables["divergence"] = labelled.by_cell([step.divergence for step in steps])
    return result(
        variables,
        labelled.coords(distribution, **constraints),
        warnings=warnings,
        **labelled.uncertainty_set._attrs("uncertainty_set"),
        method="dual" if steps[0].bound is None else "primal",
        higher_is_better=int(labelled.sign > 0),
    )


def certify(
    values: Any,
    uncertainty_set: UncertaintySet,
    *,
    nominal: Any = None,
    dim: str | None = None,
    higher_is_better: bool = True,
    solver: str | None = None,
    tolerance: float = TOLERANCE,
) -> xr.Dataset:
    """Prove a worst case by solving its primal and its dual, and comparing them.

    The true value lies between the mean under a distribution checked to be feasible and a bound
    recomputed from the multipliers, so neither solver has to be trusted.

    Parameters
    ----------
    values, uncertainty_set, nominal, dim, higher_is_better, solver
        As for :func:`worst_case`.
    tolerance
        The largest gap, as a share of the range of the values, that counts as certified.

    Returns
    -------
    xarray.Dataset
        ``primal_value``, ``dual_value``, ``gap`` and ``certified``. A failure also gives an
        ``AccuracyWarning``. ``violation`` is the largest breach of a constraint by ``primal_probability``,
        as a share of that constraint's own terms. ``proved`` is false where ``dual_value`` holds only to a
        tolerance, which needs ``Constraints`` with a variable that nothing bounds. The ``multiplier`` and
        ``shadow_price`` behind the bound are kept, and ``dual_probability`` if the set has a fast dual.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> proof = fd.certify([0, 1, 2, 3, 4], fd.KLBall(0.1))
    >>> proof.certified.item(), round(proof.primal_value.item(), 5), round(proof.dual_value.item(), 5)
    (True, 1.37446, 1.37446)
    """
    tolerance = number(tolerance, "tolerance", least=0)
    labelled = Labelled(values, uncertainty_set, nominal, dim, higher_is_better, ("violation", "proved"))
    with recorded_warnings() as warnings:
        steps = [
            certify_by_cones(problem, solver, tolerance) for problem in tracked(labelled.problems(), "Radii")
        ]
        warn_of_gaps(np.concatenate([step.gap for step in steps]), tolerance)
    sides = [step.sides for step in steps]
    multipliers, constraints = _multipliers(labelled, sides)
    variables = {
        "primal_value": labelled.by_cell([labelled.sign * each.value + 0.0 for each in sides]),
        "dual_value": labelled.by_cell([labelled.sign * each.bound + 0.0 for each in sides]),
        "gap": labelled.by_cell([step.gap for step in steps]),
        "certified": labelled.by_cell([step.gap <= tolerance for step in steps]),
        "violation": labelled.by_cell([each.violation for each in sides]),
        "proved": labelled.by_cell([step.proved for step in steps]),
        "primal_probability": labelled.by_atom([each.probability for each in sides]),
        "nominal_probability": labelled.by_atom([labelled.supports.batch.nominal], swept=False),
        **multipliers,
    }
    if steps[0].dual_probability is not None:
        variables["dual_probability"] = labelled.by_atom([step.dual_probability for step in steps])
    return result(
        variables,
        labelled.coords(atoms=True, **constraints),
        warnings=warnings,
        **uncertainty_set._attrs("uncertainty_set"),
        method="primal and dual",
        solver=(solver or "CLARABEL").upper(),
        tolerance=tolerance,
        higher_is_better=int(higher_is_better),
    )


def _only_problem(labelled: Labelled, call: str) -> Problem:
    """The problem of a call that takes no batch and no sweep."""
    if labelled.shape or labelled.sweep:
        raise ValueError(f"{call} takes one distribution and one radius. Select one of each first.")
    return labelled.problems()[0]


def primal_problem(
    values: Any, uncertainty_set: UncertaintySet, *, nominal: Any = None, higher_is_better: bool = True
) -> Any:
    """The primal of one distribution as an unsolved ``cvxpy.Problem``, to read, extend and solve.

    It is written plainly, in the user's units, so a solver may do worse on it than :func:`certify`.

    Parameters
    ----------
    values, uncertainty_set, nominal, higher_is_better
        As for :func:`worst_case`, with one dimension and no list of radii. Padding is left out.

    Returns
    -------
    cvxpy.Problem
        Its probability vector is ``problem.var_dict["p"]``.

    Examples
    --------
    >>> import cvxpy as cp, fdro_cvx as fd
    >>> problem = fd.primal_problem([0, 1, 2, 3, 4], fd.KLBall(0.1))
    >>> p = problem.var_dict["p"]
    >>> extended = cp.Problem(problem.objective, [*problem.constraints, p[0] + p[3] == 0.4])
    >>> round(float(extended.solve(cp.CLARABEL)), 4)
    1.4125
    """
    from .._primal.program import plain_problem

    labelled = Labelled(values, uncertainty_set, nominal, None, higher_is_better)
    problem = _only_problem(labelled, "primal_problem")
    return plain_problem(problem.batch, problem.regions(), labelled.sign)


def dual_problem(
    values: Any, uncertainty_set: UncertaintySet, *, nominal: Any = None, higher_is_better: bool = True
) -> Any:
    """The dual of :func:`primal_problem` as an unsolved ``cvxpy.Problem``, with the same optimal value.

    Every feasible point of it bounds the worst case. It is written plainly, in the user's units. For costs it
    is the dual for their negatives, with the objective's sign turned back.

    Parameters
    ----------
    values, uncertainty_set, nominal, higher_is_better
        As for :func:`primal_problem`.

    Returns
    -------
    cvxpy.Problem
        If the set has exactly one ball, ``problem.var_dict["multiplier"]`` is the ``multiplier`` of
        :func:`worst_case`. A KL, χ² or Cressie-Read ball of radius 0 has no finite one, and so no such variable.
        In an intersection, every other name ends in the number of its part.

    Examples
    --------
    >>> import cvxpy as cp, fdro_cvx as fd
    >>> problem = fd.dual_problem([0, 1, 2, 3, 4], fd.KLBall(0.1))
    >>> round(float(problem.solve(cp.CLARABEL)), 4), round(float(problem.var_dict["multiplier"].value), 2)
    (1.3745, 3.06)
    """
    from .._primal.plain_dual import plain_dual

    labelled = Labelled(values, uncertainty_set, nominal, None, higher_is_better)
    problem = _only_problem(labelled, "dual_problem")
    return plain_dual(problem.batch, problem.regions(), labelled.sign)
