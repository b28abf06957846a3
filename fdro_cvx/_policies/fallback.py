"""A rule on new rows, some of which it may have no answer for."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats
from .._core.checks import listed
from .._data.contexts import Contexts
from .._data.frames import counted
from .._rewards.layout import action_places
from .rule import Rule


def with_fallback(
    rule: Rule, contexts: Contexts, actions: Array, fallback: Any, rows: pd.Index
) -> tuple[Floats, Array]:
    """The rule's (context, action) table, and the mask of the contexts that got the action ``fallback``.

    If that is None, such contexts are refused under their names in ``rows``.
    """
    table = np.zeros((contexts.size, len(actions)))
    place = None if fallback is None else action_places(actions, [fallback], "fallback")[0]
    undecided = rule.undecided(contexts)
    if place is None and undecided.any():
        _refuse(rule, contexts, undecided, rows)
    if len(decided := np.flatnonzero(~undecided)):
        table[decided] = rule.probabilities(contexts.take(decided) if undecided.any() else contexts)
    if place is not None:
        table[undecided, place] = 1.0
    return table, undecided


def named_rows(rows: pd.Index, mask: Array) -> str:
    """Words such as ``3 rows (17, 20, 31)``."""
    return f"{counted(mask.sum(), 'row')} ({listed(rows[mask])})"


def _refuse(rule: Rule, contexts: Contexts, undecided: Array, rows: pd.Index) -> None:
    """Raise the rule's own error, with the rows that it is about."""
    try:
        rule.probabilities(contexts.take(np.flatnonzero(undecided)))
    except ValueError as error:
        raise ValueError(
            f"The policy cannot decide {named_rows(rows, undecided)}. {error} "
            "Or name an action for such rows as fallback (--fallback)."
        ) from None
