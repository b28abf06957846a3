"""The folds of a cross-validation, and a policy carried over to the rows that it has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Array, Floats, Integers, totals
from .._core.checks import listed, shown
from .._core.errors import AccuracyWarning, CoverageWarning, warn
from .._data.codes import numbered
from .._data.contexts import Contexts
from .._data.folds import in_folds
from .._data.log import LogData
from .._data.rows import Rows
from .._policies.rule import Rule
from .._rewards.trust import percent


@dataclass(frozen=True, eq=False)
class Folds:
    """A log's merged ``rows`` in folds, with each fold's label for a result and its name for a message."""

    log: LogData
    rows: Rows
    labels: Array
    names: list[str]

    @property
    def fold(self) -> Integers:
        """The fold of each row."""
        assert self.rows.fold is not None
        return self.rows.fold

    def without(self, fold: int) -> LogData:
        """The log of all the other folds."""
        return self.log.subset(self.rows.without_fold(fold))

    def sizes(self) -> Floats:
        """The number of rows in each fold."""
        return totals(self.fold, self.rows.count)


def _refuse_many(log: LogData, folds: int, remedy: str) -> None:
    limits.refuse_above(limits.FOLDS, folds, "folds", remedy)
    limits.refuse_above(limits.CELLS, folds * log.cells.mass.size, "pairs over all folds", remedy)


def random_folds(log: LogData, folds: int, seed: int) -> Folds:
    """So many random folds, in which clusters stay whole and small pairs are spread evenly."""
    _refuse_many(log, folds, "Use fewer folds.")
    if (units := log.rows.units) < folds:
        raise ValueError(f"{folds} folds need at least as many {log.unit_name}, but the log has {units}.")
    rows = in_folds(log.rows, folds, np.random.default_rng(seed), stratified=True)
    return Folds(log, rows, np.arange(folds), [f"fold {fold}" for fold in range(folds)])


def folds_by_column(log: LogData, by: Any) -> Folds:
    """One fold for each level of a column."""
    if not isinstance(by, str):
        raise TypeError(f"by must be the name of one column, not {shown(by)}.")
    fold, levels = pd.factorize(log.column(by), sort=True, use_na_sentinel=False)
    if len(levels) < 2:
        raise ValueError(f"Column {by!r} has a single level, so leaving it out leaves no rows to learn from.")
    _refuse_many(log, len(levels), f"Each level of {by!r} is one. Group them, or use folds= with cluster=.")
    cluster = log.rows.cluster
    if cluster is not None and len(numbered(cluster, fold)[1]) > log.rows.units:
        warn(
            f"Some clusters span several levels of {by!r}, so held-out rows are not independent of the rows "
            "that their policy was learned from, and the held-out value may be optimistic.",
            AccuracyWarning,
        )
    labels = np.asarray(levels)
    return Folds(
        log, replace(log.rows, fold=fold).merged(), labels, [f"{by}={shown(label)}" for label in labels]
    )


def warn_of_absent_actions(folds: Folds) -> None:
    """Name the folds that lack an action, and those that hold all of one."""
    held = np.zeros((len(folds.names), len(folds.log.actions)), dtype=bool)
    held[folds.fold, folds.rows.action] = True
    problems = {
        "{} holds every row of {}, so its policy was learned without them": held & (held.sum(axis=0) == 1),
        "{} has no row of {}, so the other folds' rows stand in for them there": ~held,
    }
    for text, found in problems.items():
        if len(odd := np.flatnonzero(found.any(axis=1))):
            first = text.format(folds.names[odd[0]], f"the action {listed(folds.log.actions[found[odd[0]]])}")
            more = f" The like holds for {len(odd) - 1} more of the folds." if len(odd) > 1 else ""
            warn(f"In cross-validation, {first}.{more}", CoverageWarning)


def carried_over(rule: Rule, seen: Contexts, contexts: Contexts, baseline: Floats) -> tuple[Floats, Array]:
    """The rule's table on all contexts, with the baseline's where it has none; and where that is."""
    unseen = rule.unseen(seen, contexts)
    table = baseline.copy()
    if len(known := np.flatnonzero(~unseen)):
        table[known] = rule.probabilities(contexts.take(known))
    return table, unseen


def warn_of_unseen_levels(folds: Folds, unseen: Array) -> None:
    """Say how many held-out rows met a policy with no rule for them. ``unseen`` is (fold, context)."""
    if (rows := unseen[folds.fold, folds.rows.context]).any():
        share = percent(np.average(rows, weights=folds.rows.mass))
        example = folds.log.contexts.describe(int(folds.rows.context[np.argmax(rows)]))
        warn(
            f"In cross-validation, {share} of the held-out rows have a level that their "
            f"fold's policy never saw, such as {example}, and they follow the baseline. Let the policy look at "
            "fewer or coarser columns.",
            CoverageWarning,
        )
