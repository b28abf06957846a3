"""Who may get each action. A rule keeps this, so that it obeys `Allowed` for new people too."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Array, Floats
from ..._core.checks import listed, shown
from ..._data.columns import MISSING, label
from ..._data.contexts import Contexts

# How a yes/no column may spell its answers, in any letter case.
YES = ("1", "true", "yes", "y", "t")
NO = ("0", "false", "no", "n", "f")

# The variable of a fit that holds its eligibility.
ALLOWED_COLUMN = "allowed_column"


def _words(column: Array) -> tuple[Array, Array, list[str]]:
    """Each row's code, the distinct values, and their spellings in lower case."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, values, [label(value).lower() for value in values]


def _answers(name: str, column: Array) -> Array:
    """Where a yes/no column says yes. A gap or any other value is refused."""
    codes, values, words = _words(column)
    for value, word in zip(values, words, strict=True):
        if word == MISSING:
            raise ValueError(
                f"Column {name!r} says who may get an action, but it has gaps. Fill them in with yes or no."
            )
        if word not in YES + NO:
            raise ValueError(
                f"Column {name!r} says who may get an action, so it must hold yes and no, true and false, or "
                f"1 and 0, but it holds {shown(value)}."
            )
    return np.isin(words, YES)[codes]


@dataclass(frozen=True)
class Eligibility:
    """For each action in order, the yes/no column that says who may get it, or "" if everybody may.

    It is false if it restricts nobody.
    """

    columns: tuple[str, ...] = ()

    long_names: ClassVar = {ALLOWED_COLUMN: "yes/no column that says who may get the action, if any does"}

    def __bool__(self) -> bool:
        return any(self.columns)

    @property
    def names(self) -> list[str]:
        """The yes/no columns, each once."""
        return list(dict.fromkeys(filter(None, self.columns)))

    def mask(self, contexts: Contexts) -> Array:
        """Whether each (context, action) pair is allowed. A person who may get no action is refused."""
        read = contexts.select(self.names, "Allowed")
        answers = {name: _answers(name, column) for name, column in read.columns.items()}
        mask = np.column_stack([answers.get(name, np.ones(contexts.size, bool)) for name in self.columns])
        if not (served := mask.any(axis=1)).all():
            raise ValueError(
                f"No action is allowed where {contexts.describe(int(np.argmin(served)))}: each of "
                f"{listed(self.names)} says no. Leave such people out, or allow them an action, such as doing nothing."
            )
        return mask

    def refused(self, contexts: Contexts) -> Array:
        """Which of the contexts `mask` would refuse."""
        unclear = np.zeros(contexts.size, dtype=bool)
        served = np.full(contexts.size, not (self.columns and all(self.columns)))
        for column in contexts.select(self.names, "Allowed").columns.values():
            codes, _, words = _words(column)
            unclear |= ~np.isin(words, YES + NO)[codes]
            served |= np.isin(words, YES)[codes]
        return unclear | ~served

    def obeyed(self, table: Floats, contexts: Contexts) -> Floats:
        """Any policy's table with its allowed actions scaled up to one or, where it takes none of them, made equal."""
        if not self:
            return table
        mask = self.mask(contexts)
        kept = np.where(mask, table, 0.0)
        kept = np.where(kept.any(axis=1, keepdims=True), kept, mask)
        return kept / kept.sum(axis=1, keepdims=True)

    def variables(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """What a fit holds of it."""
        return {ALLOWED_COLUMN: (("action",), np.array(self.columns, dtype=object))} if self else {}

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        """The eligibility that a fit holds, if any."""
        return cls(tuple(map(str, fit[ALLOWED_COLUMN].values))) if ALLOWED_COLUMN in fit.data_vars else cls()
