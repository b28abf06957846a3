"""Labelled values as a batch of cells, and a batch's results under those labels."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array, Batch, Floats, Integers
from .._core.checks import flag, listed, shown
from .._sets.base import UncertaintySet, check_set
from .._sets.support import Column, Supports
from .alignment import aligned, as_floats, checked_mass, padding, positions
from .arguments import matched
from .problem import Problem, sweep_steps, swept_radii

# A coordinate with one of these names gets a trailing underscore.
_TAKEN = {
    *("value", "nominal_value", "probability", "nominal_probability", "multiplier", "divergence"),
    *("shadow_price", "constraint", "primal_value", "dual_value", "gap", "certified"),
    *("primal_probability", "dual_probability"),
}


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
        self._values, variable = values, values if isinstance(values, xr.Variable) else values.variable
        self._coordinates = () if values is variable else tuple(values.coords)
        self.axis, sizes = variable.dims.index(self.dim), variable.sizes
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
        length = self.sizes[self.dim]
        values = as_floats(variable.values, "values")
        values = values if self.axis == len(self.shape) else np.moveaxis(values, self.axis, -1)
        if nominal is None:
            mass = np.broadcast_to(1.0, length)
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
        columns: dict[str, Column] = {str(name): partial(self._column, name) for name in self._coordinates}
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
        return [step.on(self.supports) for step in sweep_steps(self.uncertainty_set, self._radius_by_cell)]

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
        own = self.template.coords
        names = {name: self._name(name) for name in (*own, *self.sizes) if self._name(name) != name}
        if atoms and not names and not more:
            return own
        labels = own.to_dataset()
        labels = labels if atoms else labels.drop_dims([self.dim], errors="ignore")
        if names := {old: new for old, new in names.items() if old in labels.coords or old in labels.dims}:
            labels = labels.rename(names)
        return (labels.assign_coords(more) if more else labels).coords
