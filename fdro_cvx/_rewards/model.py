"""The nominal rewards of every pair, whatever they come from, and their worst case (Eq. 5)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._base.progress import progress
from .._logs.log import BanditLog
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall
from .._sets.support import Supports
from .._worst_case.engine import check, free_atoms_of, solve
from .._worst_case.problem import Problem, Radii, radii_of_cells, resolve_radii
from .layout import Layout, by_pair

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


class Rewards:
    """The nominal reward distribution of every pair. ``name`` is the reward model's, for results."""

    name: str
    layout: Layout
    # The rows of each pair, where they are known.
    sample_size: Floats | None = None

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        """Every pair once. Without ``whole_support``, atoms may repeat and those with no mass be absent."""
        raise NotImplementedError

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
            for block in self.blocks(needs_whole_support(reward_set)):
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

    def proof(self, reward_set: UncertaintySet, tolerance: float) -> tuple[Floats, Floats]:
        """(primal Q, dual Q or gap; step; context; action), and each pair's least and greatest reward."""
        steps, shape = self.radii(reward_set), self.layout.shape
        found, ends = np.zeros((3, len(steps), shape[0] * shape[1])), np.empty((2, shape[0] * shape[1]))
        for block in self.blocks(needs_whole_support(reward_set)):
            batch = block.supports.batch
            for step, radii in enumerate(steps):
                problem = block.problem(reward_set, radii)
                if block.unlogged:
                    found[:2, step, block.pairs] = batch.mean(batch.values)
                else:
                    proof = check(problem, None, tolerance)
                    found[:, step, block.pairs] = proof.primal_value, proof.dual_value, proof.gap
            possible = np.where(free_atoms_of(problem), batch.values, np.nan)
            ends[:, block.pairs] = [
                each.reduceat(possible, batch.offsets[:-1]) for each in (np.fmin, np.fmax)
            ]
        return found.reshape(3, len(steps), *shape), ends.reshape(2, *shape)


class _Mirrored(Rewards):
    """The rewards with their sign turned, so that the worst case of these is the best case of those."""

    def __init__(self, rewards: Rewards) -> None:
        self.rewards, self.layout = rewards, rewards.layout

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        for block in self.rewards.blocks(whole_support):
            batch = block.supports.batch
            yield block.turned(
                -1, batch.spread(self.rewards.best_stand_in(batch)) if block.unlogged else None
            )


def needs_whole_support(reward_set: UncertaintySet) -> bool:
    """Whether the set can tell atoms apart, or move mass to those that have none."""
    return not all(part._can_pool for part in reward_set._parts)


class RewardModel:
    """A way to estimate the rewards from a log. A new one defines ``_fit``."""

    def _fit(self, log: BanditLog) -> Rewards:
        raise NotImplementedError
