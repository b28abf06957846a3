"""The user's values and masses as a batch of cells, and that batch's results under the user's labels.

`matched` gives arguments of any accepted type named dimensions, and lines them up. `Labelled` lays
them out as a batch, and puts the results back in their shape.
"""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._core import limits
from .._core.arrays import Array, Batch, Floats, Integers
from .._core.checks import flag, listed, shown, suggestion
from .._sets.base import UncertaintySet, check_set
from .._sets.support import Column, Supports
from .alignment import aligned, as_floats, checked_mass, padding, positions
from .problem import Problem, count_steps, sweep_steps, swept_radii

# Values without labels stay a ``Variable``: on small problems, labels cost more than the solve.
Named = xr.DataArray | xr.Variable
_PANDAS = (pd.Series, pd.DataFrame)

# A coordinate with one of these names gets a trailing underscore.
_TAKEN = {
    *("value", "nominal_value", "probability", "nominal_probability", "multiplier", "divergence"),
    *("shadow_price", "constraint", "primal_value", "dual_value", "gap", "certified"),
    *("primal_probability", "dual_probability"),
}


def from_pandas(data: pd.Series | pd.DataFrame, dims: tuple[Hashable, ...]) -> xr.DataArray:
    """A Series or a frame as a DataArray with these dimensions, labelled by its axes."""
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
    axis = _axis(rank, dim)
    name = dim if isinstance(dim, str) else "outcome"
    numbered = [f"dim_{index}" for index in range(rank)]
    # If the name is another axis's, the two trade names.
    return tuple(
        name if each == numbered[axis] else numbered[axis] if each == name else each for each in numbered
    )


def _plain_dims(shape: tuple[int, ...], nominal: Any, dim: Any) -> tuple[tuple[Hashable, ...], Any]:
    """The dimensions of unlabelled values, and ``dim``. A labelled nominal lends its names."""
    if isinstance(nominal, xr.DataArray) and nominal.ndim:
        if nominal.shape == shape:
            return nominal.dims, dim
        dim = nominal.dims[-1] if dim is None else dim
    return _default_dims(len(shape), dim), dim


def _named_values(values: Any, nominal: Any, dim: Any) -> tuple[Named, Hashable]:
    """The values with named dimensions, and the name of the one along which the distribution runs."""
    if isinstance(values, _PANDAS):
        names = [axis.name for axis in values.axes]
        dims = _default_dims(values.ndim, None if dim in names else dim)
        values = from_pandas(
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
    """Masses from a Series or a frame, on the dimensions of the values."""
    if nominal.ndim == 1:
        return from_pandas(nominal, (dim,))
    named = tuple(axis.name for axis in nominal.axes)
    if set(named) <= set(values.dims):
        return from_pandas(nominal, named)
    return from_pandas(nominal, _default_dims(2, str(dim)) if values.ndim < 2 else values.dims[-2:])


def _plain_nominal(nominal: Any, values: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Unlabelled masses on the dimensions of the values.

    As in NumPy, axes pair up from the right, but a single axis always runs along the distribution.
    """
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
        name: coord for name, coord in nominal.coords.variables.items() if coord.ndim and name not in known
    }:
        values = values.assign_coords(columns)
    return values, nominal.variable, dim


class Labelled:
    """The checked arguments of a call on one distribution, or on a batch of them.

    ``taken`` lists the names that this call's result uses, beyond those that all results reserve.
    """

    def __init__(
        self,
        values: Any,
        uncertainty_set: Any,
        nominal: Any,
        dim: Any,
        higher_is_better: Any,
        taken: tuple[str, ...] = (),
    ) -> None:
        self._taken = {*_TAKEN, *taken}
        self.uncertainty_set: UncertaintySet = check_set(uncertainty_set, "uncertainty_set")
        self.sign = 1.0 if flag(higher_is_better, "higher_is_better") else -1.0
        values, nominal, self.dim = matched(values, nominal, dim)
        self._values = values
        variable = values if isinstance(values, xr.Variable) else values.variable
        self._coordinates = () if values is variable else tuple(values.coords)
        self.axis = variable.dims.index(self.dim)
        sizes = variable.sizes
        self.cell_dims = tuple(d for d in sizes if d != self.dim)
        self.sizes = {d: sizes[d] for d in (*self.cell_dims, self.dim)}
        self.shape = tuple(self.sizes.values())[:-1]
        self.supports = self._supports(variable, nominal)
        self.sweep = swept_radii(self.uncertainty_set)

    @cached_property
    def template(self) -> xr.DataArray:
        """The values with their labels."""
        return xr.DataArray(self._values) if isinstance(self._values, xr.Variable) else self._values

    def _supports(self, variable: xr.Variable, nominal: xr.Variable | None) -> Supports:
        """The checked values and masses as a batch in the package's sign, without any padding."""
        length = self.sizes[self.dim]
        values = as_floats(variable.values, "values")
        values = values if self.axis == len(self.shape) else np.moveaxis(values, self.axis, -1)
        if nominal is None:
            mass = np.broadcast_to(1.0, length)
        elif nominal.ndim == 1:
            mass = checked_mass(
                as_floats(nominal.values, "nominal"), "nominal", lambda at: self.label(self.dim, at[0])
            )
        else:
            mass = checked_mass(
                as_floats(nominal.set_dims(self.sizes).values, "nominal"), "nominal", self._where
            )
        self.padding = padding(values, mass, "values", self._where)
        values = values if self.sign > 0 else -values
        if self.padding is None:
            batch = Batch.dense(values, mass)
            places = None
        else:
            kept = ~self.padding
            batch = Batch.of_sizes(
                values[kept], np.broadcast_to(mass, kept.shape)[kept], np.ravel(kept.sum(-1))
            )
            places = np.nonzero(kept)[-1]
        columns: dict[str, Column] = {str(name): partial(self._column, name) for name in self._coordinates}
        describe = (lambda cell: self._where(np.unravel_index(cell, self.shape))) if self.shape else None
        return Supports(batch, self.sign, columns, describe, places=places, dim=str(self.dim), length=length)

    def label(self, dim: Hashable, index: int) -> str:
        """A place along one dimension in words, such as ``site='north'``."""
        return f"{dim}={shown(self.template.indexes[dim][index] if dim in self.template.indexes else index)}"

    def _where(self, index: tuple[Any, ...]) -> str:
        """An entry's place in words, such as ``site='north', outcome=2``."""
        return ", ".join(self.label(dim, place) for dim, place in zip(self.sizes, index, strict=False))

    def _column(self, name: Hashable, cells: Integers, places: Integers) -> Array:
        """The values of one coordinate at these places of these cells."""
        everywhere = self.template.coords[name].variable.set_dims(self.sizes).values
        return everywhere[(*(np.unravel_index(cells, self.shape) if self.shape else ()), places)]

    def _by_label(self, array: xr.DataArray, noun: str) -> xr.Variable:
        """A labelled radius or bound on the dimensions of the values. Only a bound may differ between atoms."""
        template = self.template
        is_radius = noun == "radius"
        allowed = self.cell_dims if is_radius else tuple(self.sizes)
        if array.dims == ("dim_0",) and allowed == (self.dim,):
            # A Series whose index has no name can only mean the one dimension that there is.
            array = array.rename(dim_0=self.dim) if self.dim != "dim_0" else array
        picks = {}
        for dim in array.dims:
            if (
                dim in template.coords
                and dim not in template.dims
                and set(template[dim].dims) <= set(allowed)
            ):
                column = template[dim].variable
                places = positions(array[dim].values, column.values.ravel(), f"the {noun}", dim)
                picks[dim] = xr.Variable(column.dims, places.reshape(column.shape))
            elif dim not in allowed:
                remedy = "To sweep over radii, give a list." if is_radius else "Rename its dimension."
                raise ValueError(
                    f"The {noun} varies along {dim!r}, but the {'distributions' if is_radius else 'values'} vary "
                    f"along: {listed(allowed)}. {remedy}"
                )
        return aligned(array, template, f"the {noun}").variable.isel(picks)

    def _tabulate(self, array: xr.DataArray, noun: str) -> Floats:
        """A labelled radius or bound as (cell, atom), with length 1 along an axis on which it does not vary."""
        variable = self._by_label(array, noun)
        dims = (*(() if variable.dims == (self.dim,) else self.cell_dims), self.dim)
        sizes = {dim: self.sizes[dim] for dim in dims} | {self.dim: variable.sizes.get(self.dim, 1)}
        return variable.set_dims(sizes).values.reshape(-1, sizes[self.dim])

    def _radius_by_cell(self, radius: xr.DataArray) -> Floats:
        """A labelled radius as one entry for each cell."""
        return self._tabulate(radius, "radius").ravel()

    def problems(self, distribution: bool = True) -> list[Problem]:
        """One problem for each radius of the sweep, or the only one. Without a ``distribution``, each keeps less."""
        batch = self.supports.batch
        kept = (len(batch.values), "atoms") if distribution else (len(batch), "distributions")
        limits.refuse_large_sweep(count_steps(self.uncertainty_set), *kept)
        steps = sweep_steps(self.uncertainty_set._matched(self._tabulate), self._radius_by_cell)
        return [step.on(self.supports) for step in steps]

    def by_cell(self, steps: list[Any], swept: bool = True) -> tuple[tuple[Hashable, ...], Array]:
        """The dimensions and data of a variable with one entry for each cell at each step."""
        return self._stacked(self.cell_dims, [step.reshape(self.shape) for step in steps], swept)

    def by_atom(self, steps: list[Any], swept: bool = True) -> tuple[tuple[Hashable, ...], Array]:
        """The dimensions and data of a variable with an entry for each atom, as the user laid them out.

        Padding gets zeros.
        """
        arrays = []
        for flat in steps:
            full = flat
            if self.padding is not None:
                full = np.zeros(self.padding.shape)
                full[~self.padding] = flat
            full = full.reshape(*self.shape, -1)
            arrays.append(full if self.axis == len(self.shape) else np.moveaxis(full, -1, self.axis))
        return self._stacked(self._values.dims, arrays, swept)

    def _stacked(self, dims: tuple[Hashable, ...], arrays: list[Array], swept: bool) -> tuple[Any, Array]:
        if self.sweep and swept:
            return ("radius", *map(self._name, dims)), np.stack(arrays)
        return tuple(map(self._name, dims)), arrays[0]

    def _name(self, name: Hashable) -> Hashable:
        """The user's name, with underscores added if a result uses it."""
        if name not in self._taken and not (name == "radius" and self.sweep):
            return name
        name = f"{name}_"
        while name in self.sizes or name in self._coordinates:
            name += "_"
        return name

    def coords(self, atoms: bool, **more: Any) -> Any:
        """The user's coordinates, renamed where a result uses the name, and the sweep's."""
        if self.sweep:
            more["radius"] = list(self.sweep)
        if not self._coordinates:
            return more
        given = self.template.coords
        names = {name: self._name(name) for name in (*given, *self.sizes) if self._name(name) != name}
        if atoms and not names and not more:
            return given
        labels = given.to_dataset()
        labels = labels if atoms else labels.drop_dims([self.dim], errors="ignore")
        if names := {old: new for old, new in names.items() if old in labels.coords or old in labels.dims}:
            labels = labels.rename(names)
        return (labels.assign_coords(more) if more else labels).coords
