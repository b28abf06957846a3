"""What a log knows of rows that it leaves in their partitions, and the samples that models are fitted on."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._base import limits
from .._base.arrays import Array, Floats, Integers
from .._logs.rows import Rows
from . import regroup
from .partitions import Partitions
from .parts import Part, Totals, lottery

# A sample holds about this many rows of each action, or all that there are.
_LEAST_OF_AN_ACTION = 2_000


def sampling_rates(rows: Floats) -> Floats:
    """The chance that a row of each action is drawn, given how many rows each has."""
    least = min(_LEAST_OF_AN_ACTION, limits.SAMPLED_ROWS / len(rows))
    return np.minimum(np.maximum(limits.SAMPLED_ROWS / rows.sum(), least / np.maximum(rows, 1)), 1.0)


def _drawn(rates: Floats, part: Part, start: int) -> list[list[Any]]:
    pair = part.batch.spread(part.pairs)
    chosen = lottery(start, len(pair))[part.row] < rates[pair % len(rates)]
    columns = pair, part.reward, part.propensity, part.count, part.weight, part.cluster
    return [[None if column is None else column[chosen] for column in columns]]


def joined(lists: list[list[Any]]) -> list[Any]:
    """Lists end to end."""
    return [item for each in lists for item in each]


@dataclass(frozen=True, eq=False)
class Spread:
    """Rows in ``parts``, which cannot be counted for a ``reason``.

    ``blank`` is a part with no rows, and ``action_rows`` is the rows of each action.
    """

    parts: Partitions
    blank: Part
    totals: Totals
    action_rows: Floats
    reason: str
    # With contexts that are too many to list, their partitions and a log of a sample.
    population: Any = None
    _by_pair: dict[bytes, Partitions] = field(default_factory=dict)

    def refusal(self, need: str, remedy: str | None = None) -> ValueError:
        """The error for work that would have to gather the rows."""
        lead = "Work" if remedy is None else f"{remedy}, or work"
        return ValueError(
            f"{need}, but this log stays in its partitions, because {self.reason}. {lead} in memory, on a "
            "sample of the rows if they do not all fit."
        )

    @property
    def starts(self) -> list[int]:
        """The number of each partition's first row, among those that are kept."""
        return np.cumsum([0, *self.totals.rows[:-1]]).tolist()

    @property
    def largest_pair(self) -> int:
        """The most rows that one pair has."""
        return int(self.totals.table[3].max())

    def by_pair(self, chosen: Array | bool = True) -> tuple[Partitions, list[int]]:
        """The chosen pairs' rows in partitions of whole pairs, and the pairs at which those begin and end."""
        rows = self.totals.table[3] * chosen
        if (key := np.packbits(rows > 0).tobytes()) not in self._by_pair:
            self._by_pair[key] = regroup.by_pair(self.parts, self.blank, rows)
        return self._by_pair[key], regroup.pair_edges(rows)

    @cached_property
    def by_cluster(self) -> Partitions:
        """The rows in partitions that part no cluster."""
        if self.blank.cluster is None:
            return self.parts
        return regroup.by_cluster(self.parts, self.blank, sum(self.totals.rows))

    @cached_property
    def sample(self) -> Rows:
        """A bounded sample, which is the same however the rows are partitioned."""
        rates = sampling_rates(self.action_rows)
        drawn = self.parts.reduce(partial(_drawn, rates), joined, self.starts)
        pair, reward, propensity, count, weight, cluster = (
            None if column[0] is None else np.concatenate(column) for column in zip(*drawn, strict=True)
        )
        assert pair is not None
        assert reward is not None
        context, action = np.divmod(pair, len(rates))
        cluster = None if cluster is None else np.unique(cluster, return_inverse=True)[1]
        return Rows(context, action, reward, propensity, count, reweighted(weight, rates, action), cluster)


def reweighted(weight: Floats | None, rates: Floats, action: Integers) -> Floats | None:
    """Survey weights that undo the favour shown to rare actions."""
    if not np.ptp(rates):
        return weight
    return (1.0 if weight is None else weight) * (rates.min() / rates)[action]
