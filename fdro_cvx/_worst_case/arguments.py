"""Values and masses of any accepted type, with named dimensions and matched to each other."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core.checks import listed, shown, suggestion
from .alignment import aligned, as_floats

# Values without labels stay a ``Variable``: on small problems, labels cost more than the solve.
Named = xr.DataArray | xr.Variable
_PANDAS = (pd.Series, pd.DataFrame)


def _from_pandas(data: pd.Series | pd.DataFrame, dims: tuple[Hashable, ...]) -> xr.DataArray:
    if len(set(dims)) < len(dims):
        raise ValueError(f"The rows and the columns of a frame are both named {shown(dims[0])}. Rename one.")
    array = data.to_numpy()
    if array.dtype == object:
        array = np.where(pd.isna(array), np.nan, array)
    axes = dict(zip(dims, data.axes, strict=True))
    nested = {dim: axis for dim, axis in axes.items() if isinstance(axis, pd.MultiIndex)}
    labelled = xr.DataArray(array, {d: np.asarray(axis) for d, axis in axes.items() if d not in nested}, dims)
    for dim, axis in nested.items():
        labelled = labelled.assign_coords(xr.Coordinates.from_pandas_multiindex(axis, dim))
    return labelled


def _axis(rank: int, dim: Any) -> int:
    """The axis that ``dim`` numbers, or else the last."""
    axis = dim if isinstance(dim, int) else -1
    if not -rank <= axis < rank:
        raise ValueError(
            f"values has {rank} dimensions, so no distribution runs along axis {axis}. "
            + ("Correct dim." if rank else "Give an array.")
        )
    return axis % rank


def _default_dims(rank: int, dim: Any) -> tuple[Hashable, ...]:
    """Names for unlabelled axes. ``dim`` is the last one's name, or the number of the distribution's axis."""
    axis, name = _axis(rank, dim), dim if isinstance(dim, str) else "outcome"
    numbered = [f"dim_{index}" for index in range(rank)]
    # If the name is another axis's, the two trade names.
    return tuple(
        name if own == numbered[axis] else numbered[axis] if own == name else own for own in numbered
    )


def _plain_dims(shape: tuple[int, ...], nominal: Any, dim: Any) -> tuple[tuple[Hashable, ...], Any]:
    """The dimensions of unlabelled values, and ``dim``. A labelled nominal lends its names."""
    if isinstance(nominal, xr.DataArray) and nominal.ndim:
        if nominal.shape == shape:
            return nominal.dims, dim
        dim = nominal.dims[-1] if dim is None else dim
    return _default_dims(len(shape), dim), dim


def _named_values(values: Any, nominal: Any, dim: Any) -> tuple[Named, Hashable]:
    if isinstance(values, _PANDAS):
        names = [axis.name for axis in values.axes]
        dims = _default_dims(values.ndim, None if dim in names else dim)
        values = _from_pandas(
            values, tuple(name or default for name, default in zip(names, dims, strict=True))
        )
    elif not isinstance(values, xr.DataArray):
        array = as_floats(values, "values")
        dims, dim = _plain_dims(array.shape, nominal, dim)
        values = xr.Variable(dims, array)
    if not values.size or not values.ndim:
        raise ValueError(
            f"values must hold at least one distribution of one value, but its shape is {values.shape}."
        )
    if dim is None or isinstance(dim, int):
        dim = values.dims[_axis(values.ndim, dim)]
    if dim not in values.dims:
        raise ValueError(f"values has no dimension {shown(dim)}. {suggestion(dim, values.dims)}")
    return values, dim


def _pandas_nominal(nominal: pd.Series | pd.DataFrame, values: xr.DataArray, dim: Hashable) -> xr.DataArray:
    if nominal.ndim == 1:
        return _from_pandas(nominal, (dim,))
    named = tuple(axis.name for axis in nominal.axes)
    if set(named) <= set(values.dims):
        return _from_pandas(nominal, named)
    return _from_pandas(nominal, _default_dims(2, str(dim)) if values.ndim < 2 else values.dims[-2:])


def _plain_nominal(nominal: Any, values: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """As in NumPy, axes pair up from the right; but a single axis always runs along the distribution."""
    array = as_floats(nominal, "nominal")
    extra = [f"dim_{index}" for index in range(array.ndim + values.ndim) if f"dim_{index}" not in values.dims]
    every = (*extra[: max(array.ndim - values.ndim, 0)], *values.dims)
    dims = (dim,) if array.ndim == 1 else every[len(every) - array.ndim :]
    if dim not in dims:
        raise ValueError(
            f"nominal must have an entry for each value along {dim!r}, but its shape is {array.shape}."
        )
    single = tuple(axis for axis, name in enumerate(dims) if name != dim and array.shape[axis] == 1)
    return xr.DataArray(array.squeeze(single), dims=[d for axis, d in enumerate(dims) if axis not in single])


def _as_row(nominal: Any, values: Named, dim: Hashable) -> xr.Variable | None:
    """The masses, if they are one plain row, which needs no matching."""
    if not isinstance(nominal, np.ndarray | list):
        return None
    row = as_floats(nominal, "nominal")
    return xr.Variable((dim,), row) if row.shape == (values.shape[values.dims.index(dim)],) else None


def matched(values: Any, nominal: Any, dim: Any) -> tuple[Named, xr.Variable | None, Hashable]:
    """The values with every dimension and label, the masses in their order, and the distribution's dimension."""
    values, dim = _named_values(values, nominal, dim)
    if nominal is None:
        return values, None, dim
    if (row := _as_row(nominal, values, dim)) is not None:
        return values, row, dim
    values = xr.DataArray(values) if isinstance(values, xr.Variable) else values
    if isinstance(nominal, _PANDAS):
        nominal = _pandas_nominal(nominal, values, dim)
    elif not isinstance(nominal, xr.DataArray):
        nominal = _plain_nominal(nominal, values, dim)
    if dim not in nominal.dims:
        raise ValueError(
            f"nominal must have the dimension {dim!r}, but has {listed(nominal.dims)}. Rename it."
        )
    if not nominal.size:
        raise ValueError(f"nominal must hold at least one distribution, but its shape is {nominal.shape}.")
    nominal = aligned(nominal, values, "nominal")
    if extra := {d: size for d, size in nominal.sizes.items() if d not in values.dims}:
        values = values.expand_dims(extra)
    if adopted := [d for d in nominal.dims if d in nominal.coords and d not in values.coords]:
        values = values.assign_coords({d: nominal.coords[d] for d in adopted})
    known = {*values.coords, *values.dims, *nominal.indexes}
    if columns := {
        name: own for name, own in nominal.coords.variables.items() if own.ndim and name not in known
    }:
        values = values.assign_coords(columns)
    return values, nominal.variable, dim
