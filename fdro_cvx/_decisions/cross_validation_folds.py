"""The folds of a cross-validation, and a policy carried over to the rows that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from .._base import limits
from .._base.arrays import Array, Floats
from .._base.checks import listed, shown
from .._base.errors import AccuracyWarning, CoverageWarning, warn
from .._intervals.piece import numbered
from .._intervals.units import Units
from .._logs.contexts import Contexts
from .._logs.log import BanditLog
from .._policies.rule import Rule
from .._rewards.trust import percent


def _refuse_many(log: BanditLog, folds: int, remedy: str) -> None:
    limits.refuse_above(limits.FOLDS, folds, "folds", remedy)
    limits.refuse_above(limits.CELLS, folds * log._cells.mass.size, "pairs over all folds", remedy)


def random_folds(log: BanditLog, folds: int, seed: int) -> tuple[Units, Array]:
    """The rows in random folds, and the folds' labels."""
    _refuse_many(log, folds, "Use fewer folds.")
    units = Units.of(log)
    if units.size < folds:
        raise ValueError(f"{folds} folds need at least as many {units.noun}, but the log has {units.size}.")
    return units.dealt(folds, np.random.default_rng(seed)), np.arange(folds)


def folds_by_column(log: BanditLog, by: Any) -> tuple[Units, Array]:
    """One fold for each level of a column, and the levels."""
    if not isinstance(by, str):
        raise TypeError(f"by must be the name of one column, not {shown(by)}.")
    fold, levels = pd.factorize(log._column(by), sort=True, use_na_sentinel=False)
    if len(levels) < 2:
        raise ValueError(f"Column {by!r} has a single level, so leaving it out leaves no rows to learn from.")
    _refuse_many(log, len(levels), f"Each level of {by!r} is one. Group them, or use folds= with cluster=.")
    units, cluster = Units.of(log, fold), log._rows.cluster
    if cluster is not None and len(numbered(cluster, fold)[1]) > units.size:
        warn(
            f"Some clusters span several levels of {by!r}, so held-out rows are not independent of the rows "
            "that their policy was learned from, and the held-out value may be optimistic.",
            AccuracyWarning,
        )
    return units, np.asarray(levels)


def warn_of_absent_actions(units: Units, names: list[str]) -> None:
    """Name the folds that lack an action, and those that hold all of one."""
    held = np.zeros((len(names), len(units.log._actions)), dtype=bool)
    held[units.fold, units.rows.action] = True
    problems = {
        "{} holds every row of {}, so its policy was learned without them": held & (held.sum(axis=0) == 1),
        "{} has no row of {}, so the other folds' rows stand in for them there": ~held,
    }
    for text, found in problems.items():
        if len(folds := np.flatnonzero(found.any(axis=1))):
            first = text.format(names[folds[0]], f"the action {listed(units.log._actions[found[folds[0]]])}")
            more = f" The like holds for {len(folds) - 1} more of the folds." if len(folds) > 1 else ""
            warn(f"In cross-validation, {first}.{more}", CoverageWarning)


def carried_over(rule: Rule, seen: Contexts, contexts: Contexts, baseline: Floats) -> tuple[Floats, Array]:
    """The rule's table on all contexts, with the baseline's where it has none; and where that is."""
    unseen, table = rule.unseen(seen, contexts), baseline.copy()
    if len(known := np.flatnonzero(~unseen)):
        table[known] = rule.probabilities(contexts.take(known))
    return table, unseen


def warn_of_unseen_levels(units: Units, unseen: Array) -> None:
    """Say how many held-out rows met a policy with no rule for them. ``unseen`` is (fold, context)."""
    if (rows := unseen[units.fold, units.rows.context]).any():
        example = units.log._contexts.describe(int(units.rows.context[np.argmax(rows)]))
        warn(
            f"In cross-validation, {percent(units.mass[rows].sum())} of the held-out rows have a level that their "
            f"fold's policy never saw, such as {example}, and they follow the baseline. Let the policy look at "
            "fewer or coarser columns.",
            CoverageWarning,
        )
