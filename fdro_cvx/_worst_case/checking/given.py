"""A user's answer, matched by label to the problem that it answers."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Batch, Floats, Integers
from ..._core.checks import listed
from ..alignment import aligned, as_floats
from ..labelled import Labelled, from_pandas


@dataclass(frozen=True, eq=False)
class Answer:
    """What the user gave for one radius, with None for the rest. The ``value`` is in the package's sign."""

    probability: Floats | None
    multiplier: Floats | None
    value: Floats | None

    def take(self, batch: Batch, cells: Integers) -> Self:
        """The answer for some cells of ``batch``."""
        return type(self)(
            None if self.probability is None else self.probability[batch.atoms_of(cells)],
            None if self.multiplier is None else self.multiplier[cells],
            None if self.value is None else self.value[cells],
        )


def _with_dims(given: Any, name: str, template: xr.DataArray, along: Hashable | None) -> xr.DataArray:
    """An argument with named dimensions. Unnamed axes pair up from the right, but a lone one runs ``along``."""
    is_pandas = isinstance(given, pd.Series | pd.DataFrame)
    if isinstance(given, xr.DataArray):
        return given
    if not is_pandas and hasattr(given, "is_dcp"):
        if given.value is None:
            raise ValueError(f"{name} is a CVXPY expression that has no value. Solve its problem first.")
        given = given.value
    array = given if is_pandas else as_floats(given, name)
    if array.shape == (1,) and not template.ndim:
        return xr.DataArray(np.asarray(array)[0])
    if array.ndim > template.ndim:
        raise ValueError(f"{name} must have the shape {template.shape}, but its shape is {array.shape}.")
    dims = (along,) if array.ndim == 1 and along is not None else template.dims[template.ndim - array.ndim :]
    if not is_pandas:
        return xr.DataArray(array, dims=dims)
    named = tuple(axis.name for axis in given.axes)
    return from_pandas(given, named if set(named) <= set(template.dims) else dims)


def _like(given: Any, name: str, template: xr.DataArray, along: Hashable | None = None) -> Floats:
    """An argument in the order and shape of the template, with the dimension ``along`` last."""
    array = _with_dims(given, name, template, along)
    if not set(array.dims) <= set(template.dims) or (along is not None and along not in array.dims):
        raise ValueError(
            f"{name} must be laid out as worst_case returns it, with the dimensions {list(template.dims)}, but "
            f"it has {listed(array.dims) if array.ndim else 'none'}."
        )
    sizes = dict(sorted(template.sizes.items(), key=lambda item: item[0] == along))
    return as_floats(aligned(array, template, name).variable.set_dims(sizes).values, name)


def _by_cell(given: Any, name: str, labelled: Labelled, steps: int) -> Floats:
    """A multiplier or a value as (step of the sweep, cell)."""
    dims, zeros = labelled.by_cell([np.zeros(len(labelled.supports.batch))] * steps)
    return _like(given, name, xr.DataArray(zeros, labelled.coords(atoms=False), dims)).reshape(steps, -1)


def _by_atom(given: Any, labelled: Labelled, steps: int) -> Floats:
    """The probabilities as (step of the sweep, atom), without the padding."""
    dims, zeros = labelled.by_atom([np.zeros(len(labelled.supports.batch.values))] * steps)
    template = xr.DataArray(zeros, labelled.coords(atoms=True), dims)
    rows = _like(given, "probability", template, dims[labelled.axis + bool(labelled.sweep)]).reshape(
        steps, -1
    )
    if labelled.padding is None:
        return rows
    is_padding = labelled.padding.ravel()
    if (np.abs(rows[:, is_padding]) > 0).any():
        raise ValueError("probability has mass where values is NaN. Give such padding 0 or NaN.")
    return rows[:, ~is_padding]


def matched_answers(labelled: Labelled, probability: Any, multiplier: Any, value: Any) -> list[Answer]:
    """The user's answer for each radius of the sweep, or for the only one."""
    steps = len(labelled.sweep or [0])
    absent = [None] * steps
    pieces = (
        absent if probability is None else _by_atom(probability, labelled, steps),
        absent if multiplier is None else _by_cell(multiplier, "multiplier", labelled, steps),
        absent if value is None else labelled.sign * _by_cell(value, "value", labelled, steps),
    )
    return [Answer(*step) for step in zip(*pieces, strict=True)]
