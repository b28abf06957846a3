"""The rows to which the additive model is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...._core.arrays import Floats, Integers
from ..blocks import blocks_by_action

# A pair with this many copies shows its own noise, so they may fall on both sides of a split.
_LEAST_DIVISIBLE = 10


@dataclass(frozen=True, eq=False)
class Training:
    """Rows sorted by action, of which there are ``actions`` in all.

    ``positions`` (column, row) places each row's context on the axes of a ``Basis``. A row stands for
    ``count`` identical copies, which together weigh as much as ``weight`` independent observations.
    """

    positions: Floats
    action: Integers
    actions: int
    target: Floats
    weight: Floats
    count: Floats

    def __len__(self) -> int:
        return len(self.target)

    def mean(self, values: Floats) -> float:
        """The weighted mean of one value for each row."""
        return float(np.average(values, weights=self.weight))

    def by_action(self) -> Iterator[tuple[int, list[slice]]]:
        """Each action that has rows, with slices that cover them."""
        return blocks_by_action(self.action)

    def validation_weight(self, share: float) -> Floats:
        """The part of each row's weight that lies in a fixed random ``share`` of the data.

        Adjacent rows of one context and action stay together if they are few. They may be duplicates
        of one observation, which a model would memorise.
        """
        random = np.random.default_rng(0)
        new_pair = np.diff(self.positions).any(axis=0) | (np.diff(self.action) != 0)
        pair = np.cumsum(np.r_[False, new_pair])
        together = (random.random(pair[-1] + 1) < share)[pair]
        copies = np.ceil(self.count).astype(np.int64)
        divisible = np.bincount(pair, self.count)[pair] >= _LEAST_DIVISIBLE
        return np.where(divisible, random.binomial(copies, share) / copies, together) * self.weight
