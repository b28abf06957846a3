"""Both layers of a policy's value (Eq. 2) as one convex program, written for people.

The mean reward is bilinear in the contexts' p(x) and the rewards' P(r | x, a), but linear in the masses
m(x, a, r) = p(x) P(r | x, a). A convex set of P, multiplied by p(x), is convex in (m, p): it is a perspective.

    V = min  Σ π(a|x) m(x, a, r) r   subject to   p in the context set,   Σᵣ m(x, a, r) = p(x),
                                                  and m(x, a, ·) in p(x) times the reward set
"""

from collections.abc import Iterable
from typing import Any

import cvxpy as cp
import numpy as np

from .._core import limits
from .._core.arrays import Floats
from .._primal.program import plain_constraints
from .._primal.region import cell_sums
from .._rewards.layout import Layout
from .._rewards.model import Block
from .._worst_case.problem import Problem, SetAtRadius

_REMEDY = "Bin the context columns or round the rewards, or use evaluate_policy, which needs no such program."


def refuse_large_program(entries: int) -> None:
    """Refuse a program with more masses than the limit."""
    limits.refuse_above(limits.PRIMAL_ATOMS, entries, "or more entries in m", _REMEDY)


def _listed(blocks: Iterable[Block], pairs: int, is_pairwise: bool) -> tuple[list[Block], int]:
    """The blocks, and the length of their table along ``outcome``. The first that passes a limit is refused."""
    listed = []
    length = 1
    moves = 0
    for block in blocks:
        sizes = block.supports.batch.sizes
        length = max(length, block.supports.length or int(sizes.max()))
        refuse_large_program(pairs * length)
        moves += is_pairwise * int(sizes @ sizes)
        limits.refuse_above(limits.TRANSPORT_PRIMAL_ATOMS**2, moves, "or more moves between rewards", _REMEDY)
        listed.append(block)
    return listed, length


def _population_constraints(problem: Problem, p: Any) -> list[Any]:
    """The context set. A smooth ball of radius 0 has no interior, which solvers need, so it becomes an equality."""
    constraints = []
    regions = []
    for region, radius in zip(problem.regions(), problem.radii, strict=True):
        if region._keeps_support and radius is not None and radius[0] == 0:
            constraints.append(p == problem.batch.nominal)
        else:
            regions.append(region)
    return [*plain_constraints(problem.batch, regions, p), *constraints]


def policy_program(
    layout: Layout, blocks: Iterable[Block], policy: Floats, context_set: SetAtRadius, reward_set: SetAtRadius
) -> Any:
    """The unsolved program of a (context, action) table. ``m`` is the blocks' reward table, flattened."""
    contexts, actions = layout.shape
    blocks, length = _listed(blocks, policy.size, reward_set.uncertainty_set._is_pairwise)
    p = cp.Variable(contexts, name="p", nonneg=True)
    m = cp.Variable(policy.size * length, name="m", nonneg=True)
    constraints = _population_constraints(context_set.on(layout.population), p)
    gains = np.zeros(m.size)
    is_free = np.zeros(m.size, dtype=bool)
    for block in blocks:
        problem = block.applicable_set(reward_set).on(block.supports)
        batch = problem.batch
        entries = batch.repeat(block.pairs) * length + block.supports.atom_places
        gains[entries] = batch.repeat(policy.ravel()[block.pairs]) * block.supports.values()
        is_free[entries] = problem.free
        share = p[block.pairs // actions]
        constraints.append(cell_sums(batch) @ m[entries] == share)
        for region in problem.regions():
            constraints += region.write_perspective(m[entries], share)
    if not is_free.all():
        constraints.append(m[~is_free] == 0)
    mean = np.where(is_free, gains, 0.0) @ m
    return cp.Problem(cp.Minimize(mean) if layout.sign > 0 else cp.Maximize(mean), constraints)
