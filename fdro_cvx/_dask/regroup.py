"""Rows moved between the workers, so that each pair, or each cluster, lies in one partition."""

from functools import partial

import numpy as np
import pandas as pd

from .._base.arrays import Array, Floats
from .partitions import Partitions
from .parts import Part

# A regrouped partition holds about this many rows, or else one pair or one cluster.
_ROWS = 1_000_000


def _of_pairs(chosen: Array, part: Part) -> pd.DataFrame:
    return part.frame()[part.batch.spread(chosen[part.pairs])]


def _sorted(frame: pd.DataFrame) -> Part:
    """Rows arrive in any order, and a fixed one makes every sum repeat exactly."""
    columns = {name: column.to_numpy() for name, column in frame.reset_index().items()}
    order = np.lexsort([columns[name] for name in sorted(columns, key="pair".__eq__)])
    return Part.of_columns(**{name: column[order] for name, column in columns.items()})


def pair_edges(rows: Floats) -> list[int]:
    """Where runs of pairs with these numbers of rows begin, and where the last ends."""
    run = (np.cumsum(rows) - rows) // _ROWS
    return [0, *(np.flatnonzero(np.diff(run) + (rows[1:] > _ROWS)) + 1).tolist(), len(rows)]


def by_pair(parts: Partitions, blank: Part, rows: Floats) -> Partitions:
    """One partition for each run of `pair_edges`. A pair whose entry of ``rows`` is 0 is left out."""
    frames = parts.map(partial(_of_pairs, rows > 0))
    return frames.shuffled(blank.frame(), "pair", pair_edges(rows)).map(_sorted, keep=True)


def by_cluster(parts: Partitions, blank: Part, rows: int) -> Partitions:
    """Partitions of whole clusters. Their keys are spread evenly, so equal ranges hold about equally many."""
    runs = rows // _ROWS + 1
    edges = [(2**63 - 1) * run // runs for run in range(runs + 1)]
    return parts.map(Part.frame).shuffled(blank.frame(), "cluster", edges).map(_sorted, keep=True)
