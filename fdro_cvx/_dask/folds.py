"""Random folds for rows that stay in their partitions, which are the same however the rows are partitioned.

A row's fold is drawn by its place in the log, and a cluster's by its label.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Floats, Integers
from .._data.codes import code_type
from .rows import Part, PartitionedRows
from .sampling import uniform_by_key


def _draw(keys: Integers, seed: int, number: int = 0) -> Floats:
    """Random numbers that are independent of those of any other seed or ``number``, and of the sample's."""
    return uniform_by_key(keys, 1 + seed * limits.FOLDS + number)


def _first_clusters(keys: list[Integers]) -> Integers:
    """The distinct clusters in order, cut off just past the number that can be dealt."""
    return np.unique(np.concatenate(keys))[: limits.SUMMARY_VALUES + 1]


def _clusters(part: Part) -> Integers:
    return _first_clusters([pd.unique(part.cluster)])


def _dealt(clusters: Integers, fold: Integers, part: Part, start: int) -> Part:
    assert part.cluster is not None
    return replace(part, fold=fold[np.searchsorted(clusters, part.cluster)])


def _drawn(folds: int, seed: int, part: Part, start: int) -> Part:
    keys = start + part.row.astype(np.int64) if part.cluster is None else part.cluster
    return replace(part, fold=(folds * _draw(keys, seed)).astype(code_type(folds)))


def _shared_out(folds: int, seed: int, part: Part, start: int) -> Part:
    """Each row's copies, shared out at random: every fold in turn takes a binomial part of those that are left."""
    from scipy.stats import binom

    place = start + part.row.astype(np.int64)
    left = part.counts.copy()
    rows = []
    counts = []
    for fold in range(folds):
        chance = 1 / (folds - fold)
        uniform = _draw(place, seed, fold)
        taken = left * (uniform < chance)
        if fold < folds - 1 and (many := left > 1).any():
            taken[many] = np.maximum(binom.ppf(uniform[many], left[many], chance), 0)
        left -= taken
        rows.append(np.flatnonzero(taken))
        counts.append(taken[rows[-1]])
    row = np.concatenate(rows)
    columns = {role: column[row] for role, column in part.columns.items()}
    columns["count"] = np.concatenate(counts)
    columns["fold"] = np.repeat(np.arange(folds, dtype=code_type(folds)), [len(each) for each in rows])
    return Part.of_columns(part.pair[row], **columns)


def in_random_folds(rows: PartitionedRows, folds: int, seed: int) -> PartitionedRows:
    """The rows with a ``fold``. Clusters stay whole, and are dealt evenly unless they are very many."""
    change = partial(_drawn, folds, seed)
    is_shared = rows.blank.cluster is None and rows.blank.count is not None
    if is_shared:
        change = partial(_shared_out, folds, seed)
    elif rows.blank.cluster is not None:
        clusters = rows.parts.reduce(_clusters, _first_clusters)
        if len(clusters) <= limits.SUMMARY_VALUES:
            fold = np.random.default_rng(seed).permutation(len(clusters)) % folds
            change = partial(_dealt, clusters, fold.astype(code_type(folds)))
    parts = rows.parts.map(change, rows.starts, keep=is_shared)
    return replace(rows, parts=parts, blank=change(rows.blank, 0))
