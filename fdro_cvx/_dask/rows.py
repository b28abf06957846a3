"""Rows that stay in their partitions, and their regrouping so that each pair or cluster lies in one."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats
from .partitions import Partitions
from .parts import Part, Totals

# A regrouped partition holds about this many rows, or else one pair or one cluster.
_ROWS = 1_000_000


def _of_pairs(chosen: Array, part: Part) -> pd.DataFrame:
    return part.frame()[part.batch.spread(chosen[part.pairs])]


def _sorted(frame: pd.DataFrame) -> Part:
    """Rows arrive in any order, and a fixed one makes every sum repeat exactly."""
    columns = {name: column.to_numpy() for name, column in frame.reset_index().items()}
    order = np.lexsort([columns[name] for name in sorted(columns, key="pair".__eq__)])
    return Part.of_columns(**{name: column[order] for name, column in columns.items()})


def _pair_edges(rows: Floats) -> list[int]:
    """Where runs of pairs with these numbers of rows begin, and where the last ends."""
    run = (np.cumsum(rows) - rows) // _ROWS
    return [0, *(np.flatnonzero(np.diff(run) + (rows[1:] > _ROWS)) + 1).tolist(), len(rows)]


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """The ``parts`` of a log whose distinct rows are too many to count, for a ``reason``.

    ``blank`` is a part with no rows, and ``action_rows`` has the number of rows of each action.
    """

    parts: Partitions
    blank: Part
    totals: Totals
    action_rows: Floats
    reason: str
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
        return np.cumsum([0, *self.totals.partition_rows[:-1]]).tolist()

    @property
    def largest_pair(self) -> int:
        """The most rows that one pair has."""
        return int(self.totals.rows.max())

    def by_pair(self, chosen: Array | bool = True) -> tuple[Partitions, list[int]]:
        """The chosen pairs' rows in parts of whole pairs, and the pairs at which those begin and end."""
        rows = self.totals.rows * chosen
        edges = _pair_edges(rows)
        if (key := np.packbits(rows > 0).tobytes()) not in self._by_pair:
            frames = self.parts.map(partial(_of_pairs, rows > 0))
            self._by_pair[key] = frames.shuffled(self.blank.frame(), "pair", edges).map(_sorted, keep=True)
        return self._by_pair[key], edges

    @cached_property
    def by_cluster(self) -> Partitions:
        """The rows in parts of whole clusters."""
        if self.blank.cluster is None:
            return self.parts
        # The clusters' keys are hashes, so equal ranges of them hold about equally many rows.
        runs = sum(self.totals.partition_rows) // _ROWS + 1
        edges = [(2**63 - 1) * run // runs for run in range(runs + 1)]
        return (
            self.parts.map(Part.frame).shuffled(self.blank.frame(), "cluster", edges).map(_sorted, keep=True)
        )
