"""A log's rows in one canonical form, so that no fit depends on their order or on how they are counted."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ..._core.arrays import Array, Floats, Integers, totals
from ..._data.rows import Rows


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct (action, context, reward) of a log, sorted in that order.

    ``count`` is the number of rows behind each. ``mass`` includes survey weights, and is scaled to
    sum to Kish's effective number of rows, so that it also says how much evidence there is.
    """

    action: Integers
    context: Integers
    reward: Floats
    count: Floats
    mass: Floats

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Merge the rows that have the same action, context and reward."""
        # Merging equal weights first makes the sums below independent of the rows' order, to the last bit.
        rows = Rows(rows.context, rows.action, rows.reward, count=rows.count, weight=rows.weight).merged()
        effective_rows = rows.effective_rows()
        rows = rows.take(np.argsort(rows.action, kind="stable"))
        is_new = (np.diff(rows.action) != 0) | (np.diff(rows.context) != 0) | (np.diff(rows.reward) != 0)
        is_first = np.r_[True, is_new]
        number = np.cumsum(is_first) - 1
        weight = 1.0 if rows.weight is None else rows.weight / rows.weight.max()
        mass = totals(number, rows.counts * weight)
        return cls(
            action=rows.action[is_first].astype(np.int64),
            context=rows.context[is_first],
            reward=rows.reward[is_first],
            count=totals(number, rows.counts),
            mass=mass * (effective_rows / mass.sum()),
        )

    def __len__(self) -> int:
        return len(self.reward)

    def take(self, rows: Array) -> Self:
        """Some of the merged rows, by mask or by increasing index."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def mean(self, values: Floats) -> float:
        """The mean over the log of one value for each merged row."""
        return float(np.average(values, weights=self.mass))

    def context_mass(self, contexts: int) -> Array:
        """The mass of each of so many contexts."""
        return np.bincount(self.context, self.mass, contexts)
