"""The nominal rewards of every pair, whatever they come from, and their worst case (Eq. 5)."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.progress import progress
from .._logs.log import BanditLog
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.support import Supports
from .._worst_case.certificate import SECOND_OPINIONS, Certificate, certify_by_cones, certify_from_dual
from .._worst_case.engine import solve
from .._worst_case.problem import Problem, Radii, radii_of_cells, resolve_radii
from .layout import Layout, by_pair
from .support import completed, needs_whole_support

# Distributions are built and solved about this many atoms at a time.
BLOCK_ATOMS = 2_000_000


@dataclass(frozen=True, eq=False)
class Block:
    """The rewards of some pairs, in the package's sign. ``unlogged`` ones are a stand-in that cannot shift."""

    supports: Supports
    unlogged: bool = False

    @property
    def pairs(self) -> Integers:
        """The number of each cell's pair."""
        return self.supports.cell_numbers

    def turned(self, direction: int, values: Floats | None = None) -> "Block":
        """These rewards or other ``values``, negated if ``direction`` is −1. Callbacks keep the user's sign."""
        supports = self.supports
        batch = supports.batch.with_values(direction * (supports.batch.values if values is None else values))
        return replace(self, supports=replace(supports, batch=batch, sign=direction * supports.sign))

    def problem(self, reward_set: UncertaintySet, radii: Radii) -> Problem:
        """The set laid on these pairs. ``radii`` are those of all pairs."""
        if self.unlogged:
            return Problem(KLBall(0), self.supports, (np.zeros(1),))
        return Problem(reward_set, self.supports, radii_of_cells(radii, self.pairs))


@dataclass(frozen=True, eq=False)
class RewardLayer:
    """Q in the package's sign. ``q`` and ``multiplier`` are (step of the sweep, context, action)."""

    q: Floats
    nominal_q: Floats
    multiplier: Floats | None


class RewardProof(NamedTuple):
    """Both sides of the proof of every pair's Q, in the package's sign. All are (step, context, action).

    ``distance`` is between the sides, with any breach charged. ``low`` and ``high`` are the least and the
    greatest reward that can get mass. ``radius`` and ``multiplier`` are NaN unless the set has one ball.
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
    """How to prove the pairs: by cone programs alone, or else from the fast dual where there is one."""

    by_cones: bool
    solver: str | None
    tolerance: float

    def __call__(self, problem: Problem, share: float = 1.0) -> Certificate:
        """The certificate of a problem that holds this ``share`` of all cells."""
        if self.by_cones and share:
            return certify_by_cones(problem, self.solver, self.tolerance)
        return certify_from_dual(problem, self.solver, self.tolerance, math.ceil(share * SECOND_OPINIONS))


class Rewards:
    """The nominal reward distribution of every pair. ``name`` is the reward model's, for results."""

    name: str
    layout: Layout
    # The rows of each pair, where they are known.
    sample_size: Floats | None = None

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        """Every pair once. Without ``whole_support``, atoms may repeat and those with no mass be absent."""
        raise NotImplementedError

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        """Every pair once, with all the rewards to which the set can move mass."""
        return self.blocks(needs_whole_support(reward_set))

    def with_rewards(self, blocks: Iterable[Block], rewards: Floats, cost: Floats) -> Iterator[Block]:
        """The blocks with some of the log's ``rewards`` added to every pair, less its action's ``cost``."""
        for block in blocks:
            batch, sign = block.supports.batch, self.layout.sign
            starts = batch.offsets[:-1] + len(rewards) * np.arange(len(batch))
            for cells in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(starts // BLOCK_ATOMS)) + 1):
                pairs = block.pairs[cells]
                whole = completed(batch.take(cells), sign * rewards - cost[pairs % len(cost), None], sign)
                yield Block(self.layout.reward_supports(pairs, whole), block.unlogged)

    @cached_property
    def evidence(self) -> Floats | None:
        """How many rows each pair's estimate rests on, broadcasting to (context, action), if known."""
        return self.sample_size

    @cached_property
    def logging_policy(self) -> Floats:
        """The policy that wrote the log, as a (context, action) table."""
        raise ValueError("This reward table does not say which policy wrote it. Pass the BanditLog instead.")

    def radii(self, reward_set: UncertaintySet) -> list[Radii]:
        """The set's radii at each step of its sweep, with labelled ones matched to the pairs."""
        contexts, actions = self.layout.contexts, self.layout.actions
        return resolve_radii(
            reward_set, lambda radius: by_pair(radius, contexts, actions, "The radius").ravel()
        )

    def from_blocks(self, function: Callable[["Rewards"], Sequence[Any]]) -> Sequence[Any]:
        """The tables (..., context, action) that a function makes of the blocks, wherever those are."""
        return function(self)

    def worst(
        self, reward_set: UncertaintySet, keep: Callable[[int, Supports, Any], None] | None = None
    ) -> RewardLayer:
        """Q(x, a) = the smallest mean reward of each pair over the set.

        ``keep(step, supports, probability)`` is handed each block's worst-case distributions.
        """
        steps, shape = self.radii(reward_set), self.layout.shape
        q, nominal_q = np.empty((len(steps), shape[0] * shape[1])), np.empty(shape[0] * shape[1])
        multiplier = np.zeros_like(q)
        with progress("Worst-case rewards", q.size) as advance:
            for block in self.blocks_for(reward_set):
                for step, radii in enumerate(steps):
                    solution = solve(block.problem(reward_set, radii), distribution=keep is not None)
                    if keep:
                        keep(step, block.supports, solution.probability)
                    q[step, block.pairs], nominal_q[block.pairs] = solution.value, solution.nominal_value
                    if solution.multiplier is not None and not block.unlogged:
                        multiplier[step, block.pairs] = solution.multiplier
                    advance(len(block.pairs))
        one_ball = sum(radius is not None for radius in steps[0]) == 1
        return RewardLayer(
            q.reshape(-1, *shape),
            nominal_q.reshape(shape),
            multiplier.reshape(-1, *shape) if one_ball else None,
        )

    def best(self, reward_set: UncertaintySet) -> RewardLayer:
        """Q⁺(x, a) = the largest mean reward of each pair over the set.

        A pair that was never logged counts as the best reward, in ``nominal_q`` too.
        """
        layer = _Mirrored(self).worst(reward_set)
        return RewardLayer(0.0 - layer.q, 0.0 - layer.nominal_q, layer.multiplier)

    def best_stand_in(self, batch: Batch) -> Floats:
        """The best reward that each cell of an unlogged block might have had."""
        return batch.max(batch.values)

    def proof(
        self,
        reward_set: UncertaintySet,
        method: ProofMethod,
        keep: Callable[[int, Supports, Any], None] | None = None,
    ) -> RewardProof:
        """Prove every pair's Q. ``keep(step, supports, sides)`` is handed each block's checked solution."""
        steps, shape = self.radii(reward_set), self.layout.shape
        tables = RewardProof(*np.full((len(RewardProof._fields), len(steps), shape[0] * shape[1]), np.nan))
        with progress("Proving the worst-case rewards", tables.primal.size) as advance:
            for block in self.blocks_for(reward_set):
                for step, radii in enumerate(steps):
                    problem = block.problem(reward_set, radii)
                    found = method(problem, 0 if block.unlogged else len(block.pairs) / (shape[0] * shape[1]))
                    sides, (low, span) = found.sides, problem.extent
                    own = (
                        *(sides.value, sides.bound, sides.distance, sides.violation, found.proved),
                        *(
                            found.by_dual & (not block.unlogged),
                            found.by_cones,
                            low,
                            low + span,
                            problem.ball_radius,
                            sides.multiplier,
                        ),
                    )
                    for table, entries in zip(tables, own, strict=True):
                        table[step, block.pairs] = entries
                    if keep:
                        keep(step, block.supports, sides)
                    advance(len(block.pairs))
        return RewardProof(*(table.reshape(-1, *shape) for table in tables))


class _Mirrored(Rewards):
    """The rewards with their sign turned, so that the worst case of these is the best case of those."""

    def __init__(self, rewards: Rewards) -> None:
        self.rewards, self.layout = rewards, rewards.layout

    def blocks_for(self, reward_set: UncertaintySet) -> Iterator[Block]:
        for block in self.rewards.blocks_for(reward_set):
            batch = block.supports.batch
            yield block.turned(
                -1, batch.spread(self.rewards.best_stand_in(batch)) if block.unlogged else None
            )


class RewardModel:
    """A way to estimate the rewards from a log. A new one defines ``_fit``."""

    def _fit(self, log: BanditLog) -> Rewards:
        raise NotImplementedError
