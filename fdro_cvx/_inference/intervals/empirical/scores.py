"""Every pair's worst case under the empirical model, as tables by which any row can be scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._core.arrays import Batch, Floats, Integers
from ...._data.log import LogData
from ...._factored import robust_q
from ...._rewards.model import Rewards
from ...._sets.influence import InfluenceFunction
from ...._sets.support import Supports
from ...._worst_case.problem import SetAtRadius
from ..sides import reward_ends
from ..sums import Piece


@dataclass(frozen=True, eq=False)
class Scorer:
    """One side of the reward layer at one step: each pair's worst case ``q``, ``mean`` and influence ``function``.

    On this side a row's value is ``sign`` times its reward, less its action's ``cost``.
    """

    step: SetAtRadius
    sign: float
    cost: Floats
    q: Floats
    mean: Floats
    function: InfluenceFunction

    @classmethod
    def of(cls, rewards: Rewards, log: LogData, step: SetAtRadius, direction: int) -> Self:
        """The worst case of the rewards, or with ``direction`` −1 that of their negatives, which is −Q⁺."""
        found = rewards.linearized(step, direction)
        q = np.where(log.cells.mass > 0, found.q, reward_ends(log, direction)[0])
        return cls(step, direction * log.sign, direction * log.cost, q, found.mean, found.influence)

    def values(self, piece: Piece) -> Floats:
        """Each row's reward on this side."""
        return self.sign * piece.rows.reward - self.cost[piece.rows.action]

    def influence(self, piece: Piece) -> Floats:
        """The influence φ of each row on its pair's worst case."""
        return self.function(piece.pair, self.values(piece))

    def solve(self, pairs: Integers, batch: Batch) -> Floats:
        """The table of worst cases, if some pairs had the distributions in a batch instead."""
        q = self.q.copy()
        q.flat[pairs] = robust_q(Supports(batch, numbers=pairs), self.step).value
        return q
