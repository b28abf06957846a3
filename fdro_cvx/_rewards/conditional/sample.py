"""A log's rows in one canonical form, so that no fit depends on their order or on how they are counted."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ..._base.arrays import Array, Floats, Integers
from ..._logs.rows import Rows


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
        """Merge identical rows."""
        count = rows.counts
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight.max()
        pair = rows.action.astype(np.int64) * (int(rows.context.max()) + 1) + rows.context
        order = np.lexsort((rows.reward, pair) if rows.weight is None else (weight, rows.reward, pair))
        count, weight, reward = count[order], weight[order], rows.reward[order]
        starts = np.flatnonzero(np.r_[True, (np.diff(pair[order]) != 0) | (reward[1:] != reward[:-1])])
        mass, first = np.add.reduceat(count * weight, starts), order[starts]
        mass *= mass.sum() / (count * weight**2).sum()
        return cls(
            rows.action[first].astype(np.int64),
            rows.context[first],
            reward[starts],
            np.add.reduceat(count, starts),
            mass,
        )

    def __len__(self) -> int:
        return len(self.reward)

    def take(self, rows: Array) -> Self:
        """Some of the entries, by mask or by increasing index."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def mean(self, values: Floats) -> float:
        """The mean over the log."""
        return float(np.average(values, weights=self.mass))

    def context_mass(self, contexts: int) -> Array:
        """The mass of each context."""
        return np.bincount(self.context, self.mass, contexts)
