"""Every pair's worst case under the empirical model, as tables by which any row can be scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._core.arrays import Batch, Floats, Integers
from ...._data.log import LogData
from ...._rewards.model import Rewards
from ...._sets.support import Supports
from ...._worst_case.engine import solve
from ...._worst_case.influence import Tangent
from ...._worst_case.problem import Problem, radii_of_cells
from ..sides import Step, reward_ends
from ..sums import Piece


@dataclass(frozen=True, eq=False)
class Scorer:
    """One side of the reward layer at one step: each pair's worst case ``q``, its ``mean`` and its ``tangent``.

    On this side a row's value is ``sign`` times its reward, less its action's ``cost``.
    """

    step: Step
    sign: float
    cost: Floats
    q: Floats
    mean: Floats
    tangent: Tangent

    @classmethod
    def of(cls, rewards: Rewards, log: LogData, step: Step, direction: int) -> Self:
        """The worst case of the rewards, or with ``direction`` −1 that of their negatives, which is −Q⁺."""
        found = rewards.linearized(step.uncertainty_set, step.radii, direction)
        q = np.where(log.cells.mass > 0, found.q, reward_ends(log, direction)[0])
        return cls(step, direction * log.sign, direction * log.cost, q, found.mean, found.tangent)

    def values(self, piece: Piece) -> Floats:
        """Each row's reward on this side."""
        return self.sign * piece.rows.reward - self.cost[piece.rows.action]

    def influence(self, piece: Piece) -> Floats:
        """The influence φ of each row on its pair's worst case."""
        return self.tangent(piece.pair, self.values(piece))

    def solve(self, pairs: Integers, batch: Batch) -> Floats:
        """The table of worst cases, if some pairs had the distributions in a batch instead."""
        problem = Problem(self.step.uncertainty_set, Supports(batch), radii_of_cells(self.step.radii, pairs))
        q = self.q.copy()
        q.flat[pairs] = solve(problem, distribution=False).value
        return q
