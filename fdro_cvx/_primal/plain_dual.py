"""The dual of one cell's worst mean, written for people.

It follows `lower_bound`, with variables in place of the multipliers. Each region but one relaxes the values
to others and a constant, and the last gives the worst mean of what is left.
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp

from .._core.arrays import Batch
from .proof import leading, only_ball
from .region import NewVariable, Region


def _variables_of(region: Region, regions: Sequence[Region]) -> NewVariable:
    """In an intersection, a name ends in the number of its part. The only ball's multiplier keeps its own."""

    def variable(name: str, shape: Any = (), **attributes: bool) -> Any:
        is_plain = len(regions) == 1 or (name == "multiplier" and region is only_ball(regions))
        return cp.Variable(
            shape, name=name if is_plain else f"{name}_{regions.index(region) + 1}", **attributes
        )

    return variable


def plain_dual(batch: Batch, regions: Sequence[Region], sign: float) -> Any:
    """The unscaled dual of one cell, whose optimal value is in the user's units and sign."""
    values = cp.Constant(batch.values)
    last = leading(regions)
    terms = []
    constraints = []
    for region in regions:
        if region is not last:
            values, term, own = region.write_relaxed(values, _variables_of(region, regions))
            terms += [] if term is None else [term]
            constraints += own
    floor, own = (
        (cp.min(values), []) if last is None else last.write_floor(values, _variables_of(last, regions))
    )
    bound = sum(terms, start=floor)
    return cp.Problem(cp.Maximize(bound) if sign > 0 else cp.Minimize(-bound), [*own, *constraints])
