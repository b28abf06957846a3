"""The member of a set that is nearest to a given distribution."""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from .._core.arrays import Batch, Floats
from .program import LADDER, Program
from .proof import checked
from .region import Region


@np.errstate(over="ignore", invalid="ignore")
def nearest_member(
    batch: Batch, new_regions: Callable[[], Sequence[Region]], probability: Floats
) -> Floats | None:
    """A distribution of one cell that is checked to lie in the regions, and is nearest in total variation.

    It is None if no solve gives one.
    """
    for formulation in (*LADDER[:2], LADDER[-1]):
        regions = new_regions()
        program = Program(batch, regions, formulation)
        decision = program.decision
        change = decision.x - probability[decision.free] / decision.scale
        program.solve(cp.sum(decision.weighted(cp.abs(change))), cp.CLARABEL)
        if program.has_point:
            found = checked(batch, regions, decision.solved())
            if found.is_feasible[0] and np.isfinite(found.breach_cost[0]):
                return found.probability
    return None
