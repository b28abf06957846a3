"""Prove the worst case of every cell, by cone programs or from the fast dual's own answer."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Integers
from .._core.solution import Proof, Solution
from .engine import checked_dual, pooled, prove_dual, solve_by_cones
from .problem import Problem
from .verdict import is_precise, relative_gap, warn_of_wide_range

# At most this many cells, with this many atoms in all, are solved as cone programs beside a fast dual's proof.
SECOND_OPINIONS = 16
_SECOND_OPINION_ATOMS = 3_000


@dataclass(frozen=True, eq=False)
class Certificate:
    """Each cell's true value lies between ``sides.bound`` and ``sides.value``.

    ``proved`` says where that bound rests on no tolerance. ``by_dual`` says where both sides come from the
    fast dual, and ``by_cones`` where a cone program was solved.
    """

    sides: Proof
    gap: Floats
    proved: Array
    by_dual: Array
    by_cones: Array
    dual_probability: Floats | None


def _certificate(
    problem: Problem,
    sides: Proof,
    by_dual: Array,
    by_cones: Array,
    dual: Solution | None,
    tolerance: float,
) -> Certificate:
    """Report the bound that is proved, unless only the one that holds to a tolerance closes the gap."""
    span = problem.extent[1]
    lenient = sides.bound
    closes = relative_gap(sides.distance, span) <= tolerance
    sides.bound = sides.proved_bound
    proved = (sides.bound >= lenient) | is_precise(problem, sides, tolerance) | ~closes
    sides.bound = np.where(proved, sides.bound, lenient)
    warn_of_wide_range(problem, sides, tolerance)
    gap = relative_gap(sides.distance, span)
    return Certificate(sides, gap, proved, by_dual, by_cones, None if dual is None else dual.probability)


def _cones_against_dual(
    problem: Problem, dual: Solution | None, solver: str | None, tolerance: float
) -> Proof:
    """The cone program's distribution, with the bound from the fast dual's multipliers wherever it has them."""
    sides = solve_by_cones(problem, solver, tolerance)
    if dual is not None and len(cells := np.flatnonzero(~np.isnan(dual.value))):
        sides.take_bound(prove_dual(problem, dual), cells)
        # The certificate must vouch for the value that users get.
        sides.charge_for(dual.value, dual.value)
    return sides


def certify_by_cones(problem: Problem, solver: str | None, tolerance: float) -> Certificate:
    """Solve the primal, and set it against the fast dual or, without one, against its own multipliers."""
    dual = checked_dual(problem, distribution=True)
    sides = _cones_against_dual(problem, dual, solver, tolerance)
    every = np.ones(len(problem.batch), dtype=bool)
    return _certificate(problem, sides, ~every, every, dual, tolerance)


def _spread_of_cells(problem: Problem, cells: Integers, count: int) -> Integers:
    """Evenly spaced cells, less the largest if their cone programs would be slow."""
    cells = cells[np.unique(np.linspace(0, len(cells) - 1, min(count, len(cells))).astype(int))]
    if not len(cells):
        return cells
    sizes = pooled(problem.take(cells))[0].batch.sizes ** (2 if problem.uncertainty_set._is_pairwise else 1)
    order = np.argsort(sizes, kind="stable")
    return np.sort(cells[order[np.cumsum(sizes[order]) <= _SECOND_OPINION_ATOMS]])


def certify_from_dual(
    problem: Problem, solver: str | None, tolerance: float, second_opinions: int = SECOND_OPINIONS
) -> Certificate:
    """Prove each cell from the fast dual's answer, and by a cone program where that fails.

    Some cells are solved as cone programs as well, and any contradiction is charged to their gap.
    """
    if (dual := checked_dual(problem, distribution=True)) is None:
        return certify_by_cones(problem, solver, tolerance)
    batch = problem.batch
    sides = prove_dual(problem, dual)
    by_dual = is_precise(problem, sides, tolerance)
    by_cones = ~by_dual
    if len(cells := np.flatnonzero(by_cones)):
        found = _cones_against_dual(problem.take(cells), dual.take(batch, cells), solver, tolerance)
        sides.replace(batch, cells, found)
    if len(sample := _spread_of_cells(problem, np.flatnonzero(by_dual), second_opinions)):
        own = sides.take(batch, sample)
        other = solve_by_cones(problem.take(sample), solver, tolerance)
        own.charge_for(other.bound, other.ceiling)
        sides.replace(batch, sample, own)
        by_cones[sample] = relative_gap(other.distance, problem.extent[1][sample]) <= tolerance
    return _certificate(problem, sides, by_dual, by_cones, dual, tolerance)
