"""The reduction of rows to (context, action) cells."""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .rows import Rows


@dataclass(frozen=True, eq=False)
class Cells:
    """What a log says about each pair. A pair's number is ``context * actions + action``.

    ``size``, ``mass`` and ``effective_size`` are (context, action) tables: the rows with their
    counts, their total weight, and Kish's effective number of rows. ``rewards`` has one cell for
    each pair in ``logged``, which is sorted; its values are rewards as logged, in any order, and
    may repeat. ``outcomes`` is the log's sorted distinct rewards if they are few, and else None.
    """

    size: Floats
    mass: Floats
    effective_size: Floats
    logged: Integers
    rewards: Batch
    outcomes: Floats | None


# With more distinct rewards than this, the rewards are continuous.
MOST_OUTCOMES = 32


def reduce_rows(rows: Rows, contexts: int, actions: int) -> Cells:
    """Group the rows' rewards by pair."""
    pair, mass = rows.context.astype(np.int64) * actions + rows.action, rows.mass

    def table(weights: Floats | None) -> Floats:
        return np.bincount(pair, weights, contexts * actions).astype(float).reshape(contexts, actions)

    size, total = table(rows.count), table(mass)
    squares = table(mass if rows.weight is None else mass * rows.weight)
    effective = np.divide(total**2, squares, out=np.zeros_like(total), where=squares > 0)
    logged = np.flatnonzero(size)
    outcomes, outcome = np.unique(rows.reward, return_inverse=True)
    atoms, atom = np.unique(pair * len(outcomes) + outcome, return_inverse=True)
    sizes = np.bincount(atoms // len(outcomes))[logged]
    rewards = Batch.of_sizes(outcomes[atoms % len(outcomes)], np.bincount(atom, mass), sizes)
    return Cells(
        size, total, effective, logged, rewards, outcomes if len(outcomes) <= MOST_OUTCOMES else None
    )
