"""The proof of the reward layer: every pair's Q from above and from below."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats
from .._core.progress import progress
from .._worst_case.certificate import SECOND_OPINIONS, Certificate, certify_by_cones, certify_from_dual
from .._worst_case.problem import Problem, SetAtRadius
from .blocks import Block, Keep


class RewardProof(NamedTuple):
    """Tables over (step of the sweep, context, action), in the package's sign. Those that say yes or no hold 1 or 0.

    ``distance`` is between the two sides, with any breach charged. ``low`` and ``high`` are the least and
    the greatest reward that can get mass. ``radius`` and ``multiplier`` are NaN unless the set has one ball.
    """

    primal: Floats
    dual: Floats
    distance: Floats
    violation: Floats
    proved: Floats
    by_dual: Floats
    by_cones: Floats
    low: Floats
    high: Floats
    radius: Floats
    multiplier: Floats


@dataclass(frozen=True)
class ProofMethod:
    """How to prove a layer: by cone programs alone, or else from the fast dual where there is one."""

    by_cones: bool
    solver: str | None
    tolerance: float

    def __call__(self, problem: Problem, share: float = 1.0) -> Certificate:
        """The certificate of a problem that holds this ``share`` of the cells that can shift."""
        if self.by_cones and share:
            return certify_by_cones(problem, self.solver, self.tolerance)
        return certify_from_dual(problem, self.solver, self.tolerance, math.ceil(share * SECOND_OPINIONS))


def _entries(problem: Problem, found: Certificate, is_logged: bool) -> dict[str, Any]:
    sides = found.sides
    low, span = problem.extent
    return {
        "primal": sides.value,
        "dual": sides.bound,
        "distance": sides.distance,
        "violation": sides.violation,
        "proved": found.proved,
        "by_dual": found.by_dual & is_logged,
        "by_cones": found.by_cones,
        "low": low,
        "high": low + span,
        "radius": problem.ball_radius,
        "multiplier": sides.multiplier,
    }


def prove_pairs(
    blocks: Iterable[Block],
    shape: tuple[int, int],
    steps: list[SetAtRadius],
    method: ProofMethod,
    keep: Keep | None,
) -> RewardProof:
    """Prove the pairs of some blocks at each step of the sweep. The tables are 0 for all other pairs."""
    pairs = shape[0] * shape[1]
    tables = {name: np.zeros((len(steps), pairs)) for name in RewardProof._fields}
    with progress("Proving the worst-case rewards", len(steps) * pairs) as advance:
        for block in blocks:
            for step, reward_set in enumerate(steps):
                problem = block.under(reward_set).on(block.supports)
                found = method(problem, 0 if block.unlogged else len(block.pairs) / pairs)
                for name, entries in _entries(problem, found, not block.unlogged).items():
                    tables[name][step, block.pairs] = entries
                if keep:
                    keep(step, block.supports, found.sides)
                advance(len(block.pairs))
    return RewardProof(**{name: table.reshape(-1, *shape) for name, table in tables.items()})
