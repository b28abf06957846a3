"""Labelled values as a batch of cells, and a batch's results under those labels."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arrays import Array, Batch, Floats, Integers
from .._base.checks import flag, listed, shown, suggestion
from .._sets.base import UncertaintySet, check_set
from .._sets.support import Column, Supports
from .alignment import aligned, as_floats, checked_mass, padding, positions
from .problem import Problem, resolve_radii, swept_radii

# A coordinate with one of these names gets a trailing underscore.
_TAKEN = {
    *("value", "nominal_value", "probability", "nominal_probability", "multiplier", "divergence"),
    *("shadow_price", "constraint", "primal_value", "dual_value", "gap", "certified"),
    *("primal_probability", "dual_probability"),
}


def _from_pandas(data: pd.Series | pd.DataFrame, dims: tuple[Hashable, ...]) -> xr.DataArray:
    labelled = xr.DataArray(
        data.to_numpy(na_value=np.nan) if data.isna().any(axis=None) else data.to_numpy(), dims=dims
    )
    for dim, axis in zip(dims, data.axes, strict=True):
        is_nested = isinstance(axis, pd.MultiIndex)
        coords = xr.Coordinates.from_pandas_multiindex(axis, dim) if is_nested else {dim: np.asarray(axis)}
        labelled = labelled.assign_coords(coords)
    return labelled


def _default_dims(rank: int, dim: Any) -> tuple[Hashable, ...]:
    """Names for unlabelled axes. ``dim`` is the last one's name, or the number of the distribution's axis."""
    axis = dim if isinstance(dim, int) else -1
    if not -rank <= axis < rank:
        raise ValueError(
            f"values has {rank} dimensions, so no distribution runs along axis {axis}. Give an array."
        )
    name = dim if isinstance(dim, str) else "outcome"
    return tuple(name if index == axis % rank else f"dim_{index}" for index in range(rank))


def _labelled_values(values: Any, nominal: Any, dim: Any) -> tuple[xr.DataArray, Hashable]:
    if isinstance(values, pd.Series | pd.DataFrame):
        names = [axis.name for axis in values.axes]
        dims = _default_dims(values.ndim, None if dim in names else dim)
        values = _from_pandas(
            values, tuple(name or default for name, default in zip(names, dims, strict=True))
        )
    elif not isinstance(values, xr.DataArray):
        array = as_floats(values, "values")
        if isinstance(nominal, xr.DataArray) and dim is None and nominal.ndim:
            dim = nominal.dims[-1]
        values = xr.DataArray(array, dims=_default_dims(array.ndim, dim))
    if not values.size or not values.ndim:
        raise ValueError(
            f"values must hold at least one distribution of one value, but its shape is {values.shape}."
        )
    dim = values.dims[-1 if dim is None else dim] if dim is None or isinstance(dim, int) else dim
    if dim not in values.dims:
        raise ValueError(f"values has no dimension {dim!r}. {suggestion(dim, values.dims)}")
    return values, dim


def _labelled_nominal(nominal: Any, values: xr.DataArray, dim: Hashable) -> xr.DataArray:
    if isinstance(nominal, pd.Series | pd.DataFrame):
        dims = (
            (dim,)
            if nominal.ndim == 1
            else _default_dims(2, str(dim))
            if values.ndim < 2
            else values.dims[-2:]
        )
        named = tuple(axis.name for axis in nominal.axes)
        nominal = _from_pandas(
            nominal, named if nominal.ndim == 2 and set(named) <= set(values.dims) else dims
        )
    if isinstance(nominal, xr.DataArray):
        if dim not in nominal.dims:
            raise ValueError(
                f"nominal must have the dimension {dim!r}, but has {listed(nominal.dims)}. Rename it."
            )
        return aligned(nominal, values, "nominal")
    array = as_floats(nominal, "nominal")
    extra = [f"dim_{index}" for index in range(array.ndim + values.ndim) if f"dim_{index}" not in values.dims]
    # As in NumPy, axes pair up from the right; but a single axis always runs along the distribution.
    every = (*extra[: max(array.ndim - values.ndim, 0)], *values.dims)
    dims = (dim,) if array.ndim == 1 else every[len(every) - array.ndim :]
    if dim not in dims:
        raise ValueError(
            f"nominal must have an entry for each value along {dim!r}, but its shape is {array.shape}."
        )
    nominal = xr.DataArray(array, dims=dims)
    return aligned(
        nominal.squeeze([d for d in dims if d != dim and nominal.sizes[d] == 1]), values, "nominal"
    )


class Labelled:
    """The checked arguments of a call on one distribution, or on a batch of them."""

    def __init__(
        self, values: Any, uncertainty_set: Any, nominal: Any, dim: Any, higher_is_better: Any
    ) -> None:
        self.uncertainty_set: UncertaintySet = check_set(uncertainty_set, "uncertainty_set")
        self.sign = 1.0 if flag(higher_is_better, "higher_is_better") else -1.0
        values, self.dim = _labelled_values(values, nominal, dim)
        if isinstance(nominal, np.ndarray | list):
            nominal = as_floats(nominal, "nominal")
        if isinstance(nominal, np.ndarray) and nominal.shape == (values.sizes[self.dim],):
            # A plain row has no labels to match, and on small problems labels cost more than the solve.
            nominal = xr.Variable((self.dim,), nominal)
        elif nominal is not None:
            nominal = _labelled_nominal(nominal, values, self.dim)
            if extra := {d: size for d, size in nominal.sizes.items() if d not in values.dims}:
                values = values.expand_dims(extra)
            if adopted := {d: index for d, index in nominal.indexes.items() if d not in values.coords}:
                values = values.assign_coords({d: nominal.coords[d] for d in adopted if d in nominal.dims})
            nominal = nominal.variable
        self.template = values
        self.cell_dims = tuple(d for d in values.dims if d != self.dim)
        self.sizes = {d: values.sizes[d] for d in (*self.cell_dims, self.dim)}
        self.shape = tuple(self.sizes.values())[:-1]
        self.supports = self._supports(values.variable, nominal)
        self.sweep = swept_radii(self.uncertainty_set)

    def _supports(self, variable: xr.Variable, nominal: xr.Variable | None) -> Supports:
        length = self.sizes[self.dim]
        values = np.moveaxis(as_floats(variable.values, "values"), variable.get_axis_num(self.dim), -1)
        if nominal is None:
            mass = np.ones(length)
        elif nominal.ndim == 1:
            mass = checked_mass(
                as_floats(nominal.values, "nominal"), "nominal", lambda at: self._label(self.dim, at[0])
            )
        else:
            mass = checked_mass(
                as_floats(nominal.set_dims(self.sizes).values, "nominal"), "nominal", self._where
            )
        self.padding = padding(values, mass, "values", self._where)
        values = values if self.sign > 0 else -values
        if self.padding is None:
            batch, places = Batch.dense(values, mass), None
        else:
            kept = ~self.padding
            batch = Batch.of_sizes(
                values[kept], np.broadcast_to(mass, kept.shape)[kept], np.ravel(kept.sum(-1))
            )
            places = np.nonzero(kept)[-1]
        columns: dict[str, Column] = {str(name): partial(self._column, name) for name in self.template.coords}
        describe = (lambda cell: self._where(np.unravel_index(cell, self.shape))) if self.shape else None
        return Supports(batch, self.sign, columns, describe, places=places, dim=str(self.dim), length=length)

    def _label(self, dim: Hashable, index: int) -> str:
        return f"{dim}={shown(self.template.indexes[dim][index] if dim in self.template.indexes else index)}"

    def _where(self, index: tuple[Any, ...]) -> str:
        return ", ".join(self._label(dim, place) for dim, place in zip(self.sizes, index, strict=False))

    def _column(self, name: Hashable, cells: Integers, places: Integers) -> Array:
        everywhere = self.template.coords[name].variable.set_dims(self.sizes).values
        return everywhere[(*(np.unravel_index(cells, self.shape) if self.shape else ()), places)]

    def _radius_by_cell(self, radius: xr.DataArray) -> Floats:
        template, picks = self.template, {}
        for dim in radius.dims:
            if dim in template.coords and dim not in template.dims and self.dim not in template[dim].dims:
                column = template[dim].variable
                places = positions(radius[dim].values, column.values.ravel(), "the radius", dim)
                picks[dim] = xr.Variable(column.dims, places.reshape(column.shape))
            elif dim not in self.cell_dims:
                raise ValueError(
                    f"The radius varies along {dim!r}, but the distributions vary along: {listed(self.cell_dims)}. "
                    "To sweep over radii, give a list."
                )
        by_cell = aligned(radius, template, "the radius").variable.isel(picks)
        return by_cell.set_dims(dict(zip(self.cell_dims, self.shape, strict=True))).values.ravel()

    def problems(self) -> list[Problem]:
        """One problem for each radius of the sweep, or the only one."""
        steps = resolve_radii(self.uncertainty_set, self._radius_by_cell)
        return [Problem(self.uncertainty_set, self.supports, radii) for radii in steps]

    def by_cell(self, steps: list[Any], swept: bool = True) -> tuple[tuple[Hashable, ...], Array]:
        """The dimensions and data of a variable with one entry for each cell at each step."""
        return self._stacked(self.cell_dims, [step.reshape(self.shape) for step in steps], swept)

    def by_atom(self, steps: list[Any], swept: bool = True) -> tuple[tuple[Hashable, ...], Array]:
        """The same for each atom, in the order of the user's dimensions, with zeros for padding."""
        arrays = []
        for flat in steps:
            full = flat
            if self.padding is not None:
                full = np.zeros(self.padding.shape)
                full[~self.padding] = flat
            arrays.append(
                np.moveaxis(full.reshape(*self.shape, -1), -1, self.template.get_axis_num(self.dim))
            )
        return self._stacked(self.template.dims, arrays, swept)

    def _stacked(self, dims: tuple[Hashable, ...], arrays: list[Array], swept: bool) -> tuple[Any, Array]:
        if self.sweep and swept:
            return ("radius", *map(self._name, dims)), np.stack(arrays)
        return tuple(map(self._name, dims)), arrays[0]

    def _name(self, name: Hashable) -> Hashable:
        if name == "radius":
            return "radius_" if self.sweep else name
        return f"{name}_" if name in _TAKEN else name

    def coords(self, atoms: bool, **more: Any) -> Any:
        """The user's coordinates, renamed where a result uses the name, and the sweep's."""
        if self.sweep:
            more["radius"] = list(self.sweep)
        if not self.template.coords:
            return more
        labels = self.template.coords.to_dataset()
        labels = labels if atoms else labels.drop_dims(self.dim, errors="ignore")
        names = {
            name: self._name(name) for name in (*labels.coords, *labels.dims) if self._name(name) != name
        }
        labels = labels.rename(names) if names else labels
        return (labels.assign_coords(more) if more else labels).coords
