"""Which rewards a pair's distribution may move to, under a set that can give mass to new ones.

A pair may come to pay any reward that the log holds. Which of those must be listed depends on the set.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core import limits
from .._core.arrays import Batch, Floats, Grouping
from .._core.errors import AccuracyWarning, warn
from .._sets.base import UncertaintySet
from .layout import Layout
from .model import BLOCK_ATOMS, Block


def warn_of_missing_rewards(reward_set: UncertaintySet, cause: str) -> None:
    """Say that the worst case was sought among only some of the rewards that the set can reach."""
    warn(
        f"{reward_set!r} can move mass to rewards that a pair never had, but {cause}. The worst case may be "
        "worse than reported. Round the rewards and pass the log, or add `& RatioBound()` to the set, which "
        "keeps each pair to its own rewards.",
        AccuracyWarning,
    )


def reachable_rewards(reward_set: UncertaintySet, logged: Floats | None, ends: Floats) -> Floats:
    """The rewards that every pair must list: all the ``logged`` ones, or their two ``ends`` if those suffice."""
    if reward_set._moves_to_extremes:
        return ends
    if logged is not None and len(distinct := np.unique(logged)) <= limits.SHARED_REWARDS:
        return distinct
    warn_of_missing_rewards(
        reward_set, "the log has too many to try, so only its least and greatest were added"
    )
    return ends


def _completed(batch: Batch, added: Floats, sign: float) -> Batch:
    """Each cell's distinct values with its row of ``added`` ones, in the order of the user's rewards."""
    cell = np.concatenate([batch.cell, np.repeat(np.arange(len(batch)), added.shape[1])])
    order = np.argsort(cell, kind="stable")
    values = np.append(batch.values, added)[order]
    mass = np.append(batch.nominal, np.zeros(added.size))[order]
    return Grouping(Batch.of_sizes(values, mass, batch.sizes + added.shape[1]), sign * values).pooled


def with_rewards(blocks: Iterable[Block], rewards: Floats, cost: Floats, layout: Layout) -> Iterator[Block]:
    """The blocks with some of the log's ``rewards`` added to every pair, less its action's ``cost``."""
    for block in blocks:
        batch = block.supports.batch
        starts = batch.offsets[:-1] + len(rewards) * np.arange(len(batch))
        for cells in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(starts // BLOCK_ATOMS)) + 1):
            pairs = block.pairs[cells]
            added = layout.sign * rewards - cost[pairs % len(cost), None]
            whole = _completed(batch.take(cells), added, layout.sign)
            yield Block(layout.reward_supports(pairs, whole), block.unlogged)
