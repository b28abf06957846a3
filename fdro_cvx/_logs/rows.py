"""The rows of a log as plain arrays."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from .._base.arrays import Array, Floats, Integers


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked rows. ``context``, ``action`` and ``cluster`` are codes that count from 0.

    ``reward`` is as logged: in the user's sign, and before the action's cost. Every row has
    positive mass.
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
    def mass(self) -> Floats:
        """How much each row weighs in a mean: its count times its survey weight."""
        mass = np.ones(len(self)) if self.count is None else self.count
        return mass if self.weight is None else mass * self.weight

    def take(self, rows: Array) -> Self:
        """Some of the rows, by index or by mask, with their codes unchanged."""
        columns = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]
