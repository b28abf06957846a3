"""A log's rows in folds, at random or by a column's levels, and the warnings about what a fold lacks."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Array, Floats, Integers, totals
from .._core.checks import column_name, listed, percent, shown
from .._core.errors import AccuracyWarning, CoverageWarning, warn
from .._core.pieces import added
from .._data.codes import numbered
from .._data.log import Levels, LogData
from .._data.store import MemoryStore
from .intervals.row_sums import RowSums


def _units(piece: MemoryStore) -> list[int]:
    """The number of clusters, and of their parts in different folds."""
    rows = piece.rows
    return [rows.units, len(numbered(rows.cluster, rows.fold)[1])]


def clusters_span_folds(log: LogData) -> bool:
    """Whether some cluster has rows in several folds."""
    if "cluster" not in log.roles.single:
        return False
    clusters, parts = log.store.pieces(whole_clusters=True).reduce(_units, added)
    return parts > clusters


def modelled_log(log: LogData, levels: Levels) -> LogData:
    """The log whose models go with the rows in levels. It is the user's, which may have fitted them already.

    Only a log that lists a sample's contexts will not do, since it has another sample once it is in levels.
    """
    return log if levels.log.store.lists_contexts else levels.log


def _fold_sums(folds: int, piece: MemoryStore) -> list[Floats]:
    rows = piece.rows
    assert rows.fold is not None
    fold = rows.fold.astype(np.int64)
    contexts = piece.contexts.size
    counts = totals(fold * piece.actions + rows.action, rows.count, folds * piece.actions)
    mass = totals(fold * contexts + rows.context, rows.mass, folds * contexts)
    return [counts.reshape(folds, -1), mass.reshape(folds, -1)]


@dataclass(frozen=True, eq=False)
class Folds:
    """A ``log`` of compacted rows in folds, with each fold's label for a result and its name for a message."""

    log: LogData
    labels: Array
    names: list[str]

    @cached_property
    def sums(self) -> list[Floats]:
        """The number of rows of each (fold, action), and the mass of each (fold, context)."""
        return self.log.store.pieces().reduce(partial(_fold_sums, len(self.names)), added)

    def without(self, fold: int) -> LogData:
        """The log of all the other folds."""
        return self.log.of_folds(np.arange(len(self.names)) != fold)

    def sizes(self) -> Floats:
        """The number of rows in each fold."""
        return self.sums[0].sum(axis=1)


def refuse_many_folds(log: LogData, folds: int, remedy: str = "Use fewer folds.") -> None:
    """Refuse more folds than the limits allow."""
    limits.refuse_above(limits.FOLDS, folds, "folds", remedy)
    limits.refuse_above(limits.CELLS, folds * log.listed.cells.mass.size, "pairs over all folds", remedy)


def random_folds(log: LogData, folds: int, seed: int) -> Folds:
    """Split the log into random folds, in which clusters stay whole. In memory, small pairs are divided evenly."""
    if (units := RowSums(log, log.store).units) < folds:
        raise ValueError(f"{folds} folds need at least as many {log.unit_name}, but the log has {units}.")
    store = log.store.in_folds(folds, seed, stratified=True)
    return Folds(log.with_store(store), np.arange(folds), [f"fold {fold}" for fold in range(folds)])


def _by_value(column: pd.Series) -> tuple[Integers, Array]:
    """The numbering in which numbers with a gap stay numbers."""
    fold, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
    return fold, np.asarray(levels)


def levels_as_folds(log: LogData, by: Any) -> Levels:
    """The levels of a column, if each can be a fold."""
    by = column_name(by, "by")
    levels = log.by(by, _by_value)
    if (folds := len(levels.labels)) < 2:
        raise ValueError(f"Column {by!r} has a single level, so leaving it out leaves no rows to learn from.")
    refuse_many_folds(log, folds, f"Each level of {by!r} is one. Group them, or use folds= with cluster=.")
    return levels


def folds_by_column(log: LogData, by: str, labels: Array) -> Folds:
    """One fold for each level of a column, from a log that is in those levels."""
    if clusters_span_folds(log):
        warn(
            f"Some clusters span several levels of {by!r}, so held-out rows are not independent of the rows "
            "that their policy was learned from, and the held-out value may be optimistic.",
            AccuracyWarning,
        )
    names = [f"{by}={shown(label)}" for label in labels]
    return Folds(log.with_store(log.store.compacted(propensities=True)), labels, names)


def warn_of_absent_actions(folds: Folds) -> None:
    """Name the folds that lack an action, and those that hold all of one."""
    held = folds.sums[0] > 0
    problems = {
        "{} holds every row of {}, so its policy was learned without them": held & (held.sum(axis=0) == 1),
        "{} has no row of {}, so the other folds' rows stand in for them there": ~held,
    }
    for text, found in problems.items():
        if len(odd := np.flatnonzero(found.any(axis=1))):
            first = text.format(folds.names[odd[0]], f"the action {listed(folds.log.actions[found[odd[0]]])}")
            more = f" The like holds for {len(odd) - 1} more of the folds." if len(odd) > 1 else ""
            warn(f"In cross-validation, {first}.{more}", CoverageWarning)


def warn_of_unseen_levels(folds: Folds, unseen: Array) -> None:
    """Say how many held-out rows met a policy with no rule for them. ``unseen`` is (fold, context)."""
    mass = folds.sums[1]
    if (met := (unseen * mass).sum(axis=0)).any():
        share = percent(met.sum() / mass.sum())
        example = folds.log.contexts.describe(int(np.argmax(met > 0)))
        warn(
            f"In cross-validation, {share} of the held-out rows have a level that their "
            f"fold's policy never saw, such as {example}, and they follow the baseline. Let the policy look at "
            "fewer or coarser columns.",
            CoverageWarning,
        )
