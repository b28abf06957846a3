"""The cells in which a live population is compared with the fit's. They depend on the fit alone.

A *view* sorts people into a few cells, by one column or by several. Merging contexts never increases a
divergence, so a population that has left its set in a view has left it in truth.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..._core.arrays import Array, Floats, Integers, totals
from ..._data.columns import match
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers

MOST_LABELS = 50
_QUANTILES = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
_MOST_JOINT_CELLS = 200
# The joint view has the first of these that fits: at most so many cells for each of so many columns.
_JOINT_PLANS = ((MOST_LABELS, 20), (4, 20), (3, 20), (2, 20), (2, 7), (2, 4))
# A view has so many of the fit's rows for each cell, on average.
_ROWS_FOR_CELL = 10
# Of many labels, one gets a cell only with this share and so many rows. A rarer one may owe its rank to chance.
_COMMON_SHARE = 0.01
COMMON_ROWS = 30


@dataclass(frozen=True, eq=False)
class Nominal:
    """The fit's ``contexts`` and their ``share``, which are as exact as ``size`` independent draws."""

    contexts: Contexts
    share: Floats
    size: float


@dataclass(frozen=True, eq=False)
class _Labels:
    """A cell for each of some labels, and one for all others."""

    labels: Array

    def __call__(self, name: str, column: Array) -> Integers:
        return match(self.labels, column) if len(self.labels) else np.full(len(column), -1)


@dataclass(frozen=True, eq=False)
class _Ranges:
    """A cell for the numbers up to each edge, one for those beyond the last, and one for gaps."""

    edges: Floats

    def __call__(self, name: str, column: Array) -> Integers:
        numbers = as_numbers(name, column)
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers))


def _ranges(numbers: Floats, share: Floats, most: int) -> _Ranges:
    """Ranges of about equal shares. A common value, such as the zero of past spending, is a range of its own."""
    known = ~np.isnan(numbers)
    if not known.any():
        return _Ranges(np.empty(0))
    values, code = np.unique(numbers[known], return_inverse=True)
    mass = totals(code, share[known]) / share[known].sum()
    levels = _QUANTILES if most > len(_QUANTILES) else np.arange(1, most) / most
    places = np.unique(np.searchsorted(np.cumsum(mass)[:-1], levels))
    common = places[mass[places] > 1 / (len(levels) + 1)]
    return _Ranges(np.union1d(values[places], np.nextafter(values[common], -np.inf)))


def _cells_of(nominal: Nominal, name: str, most: int) -> _Labels | _Ranges:
    """The division of one column into about ``most`` cells, or fewer."""
    column = nominal.contexts.columns[name]
    most = int(np.clip(nominal.size / _ROWS_FOR_CELL, 2, most))
    code, labels = pd.factorize(column, use_na_sentinel=False)
    alone = nominal.contexts.select([name], "The fit")
    if name in alone.numeric and (len(labels) > most or alone.continuous()):
        return _ranges(as_numbers(name, column), nominal.share, most)
    if len(labels) <= most:
        return _Labels(labels)
    share = totals(code, nominal.share)
    commonest = np.argsort(-share, kind="stable")[: most - 1]
    return _Labels(labels[commonest[share[commonest] >= max(_COMMON_SHARE, COMMON_ROWS / nominal.size)]])


def _coded(divisions: dict[str, _Labels | _Ranges], contexts: Contexts) -> Contexts:
    """The contexts with the number of its cell in place of each value."""
    codes = {name: division(name, contexts.columns[name]) for name, division in divisions.items()}
    return Contexts(codes, frozenset(codes), contexts.size)


@dataclass(frozen=True, eq=False)
class View:
    """The ``divisions`` of some columns, and the combinations of their cells that the fit had, as ``known``.

    A last cell holds all other combinations. ``share`` is the fit's share of each cell.
    """

    divisions: dict[str, _Labels | _Ranges]
    known: Contexts
    share: Floats

    @classmethod
    def of(cls, nominal: Nominal, names: list[str], most: int = MOST_LABELS) -> Self:
        """The view of the named columns, each in about ``most`` cells, or fewer."""
        divisions = {name: _cells_of(nominal, name, most) for name in names}
        coded = _coded(divisions, nominal.contexts)
        cell, example = coded.levels()
        return cls(divisions, coded.take(example), totals(cell, nominal.share, len(example) + 1))

    def __len__(self) -> int:
        return len(self.share)

    def cell(self, contexts: Contexts) -> Integers:
        """The cell of each context."""
        return self.known.locate(_coded(self.divisions, contexts)) % len(self)


def joint_view(nominal: Nominal, names: list[str]) -> View | None:
    """The finest view of several columns together that the fit's rows have room for, if there is one."""
    if len(names) > 1:
        for most, columns in _JOINT_PLANS:
            view = View.of(nominal, names[:columns], most)
            if len(view) <= min(_MOST_JOINT_CELLS, nominal.size / _ROWS_FOR_CELL):
                return view
    return None
