"""Random folds of weighted rows, for cross-validation and cross-fitting."""

from dataclasses import replace

import numpy as np

from .._core.arrays import Integers
from .codes import numbered
from .rows import Rows

# A pair with up to so many rows for each fold is dealt to the folds in turn, as long as memory allows.
_MOST_DEALT = 20
_MOST_COPIES = 5_000_000


def _dealt_copies(rows: Rows, copies: Integers, folds: int, random: np.random.Generator) -> Integers:
    """The row of every copy that is dealt to the folds in turn, in random order with each pair together."""
    pair = numbered(rows.context, rows.action)[0]
    total = np.bincount(pair, copies)[pair]
    small = total <= _MOST_DEALT * folds
    # A pair is dealt or drawn as a whole. Dealing only some of its rewards would make the folds too alike.
    dealt = (total == np.bincount(pair)[pair]) | (small & (copies[small].sum() <= _MOST_COPIES))
    row = np.repeat(np.arange(len(rows)), copies * dealt)
    context = random.permutation(int(rows.context.max()) + 1)[rows.context]
    action = random.permutation(int(rows.action.max()) + 1)[rows.action]
    return row[np.lexsort((random.random(len(row)), action[row], context[row]))]


def in_folds(rows: Rows, folds: int, random: np.random.Generator, *, stratified: bool = False) -> Rows:
    """The rows with a random ``fold``. Clusters stay whole, and the copies of a counted row are shared out.

    With ``stratified``, the rows are merged, and each small (context, action) pair is spread evenly
    over the folds, so that leaving out one fold leaves most of every pair. That does not suit an
    estimate of how often the contexts occur, whose folds would then repeat each other's noise.
    """
    rows = rows.merged() if stratified else rows
    if rows.cluster is not None:
        return replace(rows, fold=random.permutation(rows.units)[rows.cluster] % folds)
    if rows.count is None:
        return replace(rows, fold=random.permutation(len(rows)) % folds)
    # A target frame's counts need not be whole, and then each copy is a little less than one row.
    copies = np.ceil(rows.count).astype(np.int64)
    dealt = _dealt_copies(rows, copies, folds, random) if stratified else np.empty(0, dtype=np.int64)
    others = np.flatnonzero(np.bincount(dealt, minlength=len(rows)) == 0)
    drawn = random.multinomial(copies[others], np.full(folds, 1 / folds))
    other, fold = np.nonzero(drawn)
    row = np.append(dealt, others[other])
    count = np.append(np.ones(len(dealt)), drawn[other, fold]) * (rows.count / copies)[row]
    rows = replace(rows.take(row), count=count, fold=np.append(np.arange(len(dealt)) % folds, fold))
    return rows.merged() if stratified else rows
