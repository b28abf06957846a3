"""Every pair's worst case under the empirical model, as tables by which any row can be scored."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._dask.rewards import PartitionedRewards
from .._rewards.empirical import EmpiricalRewards
from .._rewards.model import Rewards
from .._sets.kl import KLBall
from .._sets.support import Supports
from .._worst_case.engine import solve
from .._worst_case.influence import Tangent
from .._worst_case.problem import Problem, radii_of_cells
from .piece import Piece
from .sides import Step, solved

_TANGENT = [field.name for field in fields(Tangent)[1:]]


def _from_blocks(step: Step, direction: int, rewards: Rewards) -> list[Floats]:
    """(Q, the mean, and the arrays of a tangent; context; action)."""
    tables = np.zeros((2 + len(_TANGENT), *rewards.layout.shape))
    for block in rewards.blocks(whole_support=False):
        if not block.unlogged:
            solution, tangent = solved(block.turned(direction), step)
            found = [solution.value, solution.nominal_value, *(getattr(tangent, name) for name in _TANGENT)]
            tables.reshape(len(tables), -1)[:, block.pairs] = found
    return [tables]


def _from_passes(step: Step, direction: int, rewards: PartitionedRewards) -> tuple[Floats, Floats, Tangent]:
    radius = np.broadcast_to(step.radii[0], (1, rewards.cells.mass.size))
    tilt = rewards.tilt(radius, direction)
    q, mean, lowest = (
        rewards.table(each, direction)[0] for each in (tilt.value, tilt.nominal_value, tilt.low)
    )
    tangent = Tangent.of_ball(step.uncertainty_set, radius[0], q.ravel(), tilt.multiplier[0], lowest.ravel())
    return q, mean, tangent


@dataclass(frozen=True, eq=False)
class Scorer:
    """One side of the reward layer at one step. A row's value is ``sign`` times its reward, less its ``cost``."""

    step: Step
    sign: float
    cost: Floats
    q: Floats
    mean: Floats
    tangent: Tangent

    @classmethod
    def of(cls, rewards: EmpiricalRewards, step: Step, direction: int) -> Self:
        """The worst case of the rewards, or with ``direction`` −1 that of their negatives, which is −Q⁺."""
        if isinstance(rewards, PartitionedRewards) and isinstance(step.uncertainty_set, KLBall):
            q, mean, tangent = _from_passes(step, direction, rewards)
        else:
            q, mean, *arrays = rewards.from_blocks(partial(_from_blocks, step, direction))[0]
            tangent = Tangent(step.uncertainty_set, *(array.ravel() for array in arrays))
        sign, cost = direction * rewards.layout.sign, direction * rewards.cost
        q = np.where(rewards.cells.mass > 0, q, min(sign * rewards.ends) - cost)
        return cls(step, sign, cost, q, mean, tangent)

    def values(self, piece: Piece) -> Floats:
        """Each row's reward on this side."""
        return self.sign * piece.rows.reward - self.cost[piece.rows.action]

    def influence(self, piece: Piece) -> Floats:
        """φ of each row."""
        return self.tangent(piece.pair, self.values(piece))

    def solve(self, pairs: Integers, batch: Batch) -> Floats:
        """Q, with other distributions for some pairs."""
        problem = Problem(self.step.uncertainty_set, Supports(batch), radii_of_cells(self.step.radii, pairs))
        q = self.q.copy()
        q.flat[pairs] = solve(problem, distribution=False).value
        return q
