"""The rows of a log as plain arrays."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from .._base.arrays import Array, Floats, Integers

_MOST_WIDE_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows. ``context``, ``action`` and ``cluster`` are codes that count from 0.

    ``reward`` is as logged: in the user's sign, and before the action's cost. Every row has
    positive mass. In a very long log the codes have the smallest type that holds them, so
    arithmetic on them can overflow: use ``pair``.
    """

    context: Integers
    action: Integers
    reward: Floats
    propensity: Floats | None = None
    count: Floats | None = None
    weight: Floats | None = None
    cluster: Integers | None = None

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def counts(self) -> Floats:
        """How many rows each one stands for."""
        return np.ones(len(self)) if self.count is None else self.count

    @property
    def mass(self) -> Floats:
        """How much each row weighs in a mean: its count times its survey weight."""
        return self.counts if self.weight is None else self.counts * self.weight

    @property
    def plain(self) -> bool:
        """Whether every row has a mass of one."""
        return self.count is None and self.weight is None

    def pair(self, actions: int) -> Integers:
        """Each row's ``context * actions + action``."""
        return self.context.astype(np.int64) * actions + self.action

    def widened(self) -> Self:
        """The same rows with 64-bit codes, by which NumPy indexes fastest, unless memory matters more."""
        if len(self) > _MOST_WIDE_ROWS:
            return self
        context, action = self.context.astype(np.int64), self.action.astype(np.int64)
        cluster = None if self.cluster is None else self.cluster.astype(np.int64)
        return replace(self, context=context, action=action, cluster=cluster)

    def take(self, rows: Array | slice) -> Self:
        """Some of the rows, by index or by mask, with their codes unchanged."""
        columns = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]
