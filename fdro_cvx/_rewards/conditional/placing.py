"""Contexts as the additive model reads them: first as numbers and codes, and then as positions on its basis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..._core.arrays import Floats
from ..._data.columns import MISSING, label
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers
from .additive.basis import Basis


@dataclass(frozen=True, eq=False)
class OrdinalCodes:
    """Turns contexts into the matrix that the additive model reads: numbers, and codes for labels.

    ``labels`` has the sorted labels of each column that is not numeric. Any other label gets the code −1.
    """

    names: list[str]
    labels: dict[str, pd.Index]

    @classmethod
    def fit(cls, contexts: Contexts) -> Self:
        """The codes of the labels that these contexts have."""
        labels = {
            name: pd.Index(np.unique([label(level) for level in pd.unique(column)]))
            for name, column in contexts.columns.items()
            if name not in contexts.numeric
        }
        return cls(list(contexts.columns), labels)

    @property
    def categorical(self) -> list[int]:
        """The places of the columns that hold codes."""
        return [place for place, name in enumerate(self.names) if name in self.labels]

    def __call__(self, contexts: Contexts) -> Floats:
        """The matrix (context, column)."""
        matrix = np.empty((contexts.size, len(self.names)), order="F")
        for place, name in enumerate(self.names):
            column = contexts.columns[name]
            if name in self.labels:
                # A gap has the index −1, which picks the last of these.
                index, levels = pd.factorize(column)
                matrix[:, place] = self.labels[name].get_indexer([*map(label, levels), MISSING])[index]
            else:
                matrix[:, place] = as_numbers(name, column)
        return matrix


@dataclass(frozen=True, eq=False)
class Placed:
    """Some contexts, whose positions are worked out once for the mean, the scale and the shape."""

    contexts: Contexts
    codes: OrdinalCodes
    basis: Basis

    @cached_property
    def positions(self) -> Floats:
        """The positions (column, context)."""
        return self.basis.positions(self.codes(self.contexts))
