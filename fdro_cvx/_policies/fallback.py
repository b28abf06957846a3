"""A rule on new rows, some of which it may have no answer for."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats
from .._core.checks import listed, shown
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
    place = None if fallback is None else action_places(actions, [fallback], "fallback")[0]
    eligibility = rule.eligibility
    _refuse(eligibility.mask, contexts, eligibility.refused(contexts), rows)
    undecided = rule.undecided(contexts)
    table = np.zeros((contexts.size, len(actions)))
    if place is None:
        remedy = " Or name an action for such rows as fallback (--fallback)."
        _refuse(rule.probabilities, contexts, undecided, rows, remedy)
    else:
        if eligibility and (barred := undecided & ~eligibility.mask(contexts)[:, place]).any():
            raise ValueError(
                f"The policy cannot decide {named_rows(rows, barred)}, where {eligibility.columns[place]!r} does "
                f"not allow the fallback {shown(actions[place])}. Choose a fallback that everybody may get."
            )
        table[undecided, place] = 1.0
    if len(decided := np.flatnonzero(~undecided)):
        table[decided] = rule.probabilities(contexts.take(decided) if undecided.any() else contexts)
    return table, undecided


def named_rows(rows: pd.Index, mask: Array) -> str:
    """Words such as ``3 rows (17, 20, 31)``."""
    return f"{counted(mask.sum(), 'row')} ({listed(rows[mask])})"


def _refuse(
    step: Callable[[Contexts], Any], contexts: Contexts, mask: Array, rows: pd.Index, remedy: str = ""
) -> None:
    """Raise the error that a step gives for the contexts in a mask, if there are any, and name their rows."""
    if mask.any():
        try:
            step(contexts.take(np.flatnonzero(mask)))
        except ValueError as error:
            raise ValueError(f"The policy cannot decide {named_rows(rows, mask)}. {error}{remedy}") from None
