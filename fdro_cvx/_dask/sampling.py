"""The bounded sample of a partitioned log on which models are fitted.

It is the same however the rows are partitioned, and it favours rare actions.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Array, Floats, Integers
from .._data.rows import Rows
from .parts import Part
from .rows import PartitionedRows

# A sample holds about this many rows of each action, or all that there are.
_LEAST_OF_AN_ACTION = 2_000
# 2⁶⁴ over the golden ratio, by which SplitMix64 steps.
_STEP = np.uint64(0x9E3779B97F4A7C15)


def uniform_by_position(start: int, rows: int) -> Floats:
    """A random number in [0, 1) for each of some consecutive rows, which depends only on its place in the log."""
    bits = pd.util.hash_array(np.arange(start + 1, start + rows + 1, dtype=np.uint64) * _STEP)
    return (bits >> np.uint64(11)) / 2.0**53


def sampling_rates(rows: Floats) -> Floats:
    """The chance that a row of each action is drawn, given how many rows each has."""
    least = min(_LEAST_OF_AN_ACTION, limits.SAMPLED_ROWS / len(rows))
    return np.minimum(np.maximum(limits.SAMPLED_ROWS / rows.sum(), least / np.maximum(rows, 1)), 1.0)


def reweighted(weight: Floats | None, rates: Floats, action: Integers) -> Floats | None:
    """The drawn rows' survey weights, changed so that they undo the favour shown to rare actions."""
    if not np.ptp(rates):
        return weight
    return (1.0 if weight is None else weight) * (rates.min() / rates)[action]


def _drawn(rates: Floats, part: Part, start: int) -> dict[str, Array]:
    """The columns of the rows that are drawn from a part, by the names of the fields of `Rows`."""
    context, action = np.divmod(part.batch.spread(part.pairs), len(rates))
    chosen = uniform_by_position(start, len(action))[part.row] < rates[action]
    columns = {"context": context, "action": action}
    columns |= {role: getattr(part, role) for role in ("reward", "propensity", "count", "weight", "cluster")}
    return {name: column[chosen] for name, column in columns.items() if column is not None}


def sampled_rows(partitioned: PartitionedRows) -> Rows:
    """The sample of a log whose contexts are listed, with the same codes for those."""
    rates = sampling_rates(partitioned.action_rows)
    drawn = partitioned.parts.map(partial(_drawn, rates), partitioned.starts).collect()
    rows = Rows(**{name: np.concatenate([part[name] for part in drawn]) for name in drawn[0]})
    cluster = None if rows.cluster is None else np.unique(rows.cluster, return_inverse=True)[1]
    return replace(rows, weight=reweighted(rows.weight, rates, rows.action), cluster=cluster)


def with_sample_note(attrs: dict[str, Any], rows: int) -> dict[str, Any]:
    """A result's attributes, with a note that its model saw only so many rows."""
    note = f"The reward model, and any interval, rests on a sample of {rows:,} of the {attrs['rows']:,} rows."
    return attrs | {"sampled_rows": rows, "notes": "\n".join(filter(None, [attrs.get("notes"), note]))}
