"""The worst case of a chunked ``DataArray``, as a Dataset that computes block by block."""

import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats
from .._sets.base import UncertaintySet
from .._worst_case.labelled import Labelled

Call = Callable[..., xr.Dataset]
Dims = tuple[Hashable, ...]


def _solved(call: Call, uncertainty_set: UncertaintySet, coords: Any, dims: list[Dims], *data: Array) -> Any:
    """The result of one block. ``data`` is the values, the nominal, and the labelled radii and bounds."""
    values, nominal, *labelled = (
        xr.DataArray(array, dims=names) for names, array in zip(dims, data, strict=True)
    )
    parts = [
        part._with(**{name: labelled.pop(0) for name in part._labelled()}) for part in uncertainty_set._parts
    ]
    return call(values.assign_coords(coords), reduce(operator.and_, parts), nominal=nominal)


def _variable(found: xr.Dataset, name: Hashable) -> Floats:
    return found[name].values


class Chunked(Labelled):
    """Arguments whose labels are checked now, and whose numbers are checked when their block is computed."""

    def _supports(self, variable: xr.Variable, nominal: xr.Variable | None) -> Any:
        labelled = [
            self._by_label(array, name if name == "radius" else f"{name} bound")
            for part in self.uncertainty_set._parts
            for name, array in part._labelled().items()
        ]
        uniform = xr.Variable([self.dim], np.ones(self.sizes[self.dim]))
        inputs = [variable, uniform if nominal is None else nominal, *labelled]
        given = {dim: sizes for each in inputs[::-1] for dim, sizes in each.chunksizes.items()}
        # Joining the pieces of a distribution makes blocks longer, so they are cut across the other dimensions.
        joined = len(given.get(self.dim, ())) > 1
        wanted = {dim: "auto" if joined else given.get(dim, -1) for dim in self.cell_dims}
        self.chunks = variable.chunk(wanted | {self.dim: -1}).chunksizes
        self.inputs = [each.chunk({dim: self.chunks[dim] for dim in each.dims}) for each in inputs]
        # Without labels, an error would count its place from the start of the block.
        numbers = {
            dim: np.arange(self.sizes[dim]) for dim in self.cell_dims if dim not in self.template.coords
        }
        self.labels = self.template.coords.to_dataset().assign_coords(numbers)

    def _task(self, call: Call, cells: dict[Hashable, slice]) -> Callable[..., xr.Dataset]:
        dims = [each.dims for each in self.inputs]
        return partial(_solved, call, self.uncertainty_set, self.labels.isel(cells).coords, dims)

    def _example(self, call: Call) -> xr.Dataset:
        """The result of one distribution, which shows what variables there are."""
        first = dict.fromkeys(self.cell_dims, slice(1))
        inputs = [each.isel(first, missing_dims="ignore") for each in self.inputs]
        # Constraints get their names from callbacks, and may have no feasible point on made-up numbers.
        real = self.uncertainty_set._may_be_empty
        return self._task(call, first)(*(each.values if real else np.ones(each.shape) for each in inputs))

    def _blocks(self, call: Call) -> dict[tuple[int, ...], Any]:
        import dask

        pieces = [each.data.to_delayed() for each in self.inputs]
        blocks = {}
        edges = {dim: np.cumsum([0, *self.chunks[dim]]) for dim in self.cell_dims}
        for index in np.ndindex(*(len(self.chunks[dim]) for dim in self.cell_dims)):
            at = dict(zip(self.cell_dims, index, strict=True))
            task = self._task(call, {dim: slice(*edges[dim][i : i + 2]) for dim, i in at.items()})
            places = (tuple(at.get(dim, 0) for dim in each.dims) for each in self.inputs)
            blocks[index] = dask.delayed(task)(*map(operator.getitem, pieces, places))
        return blocks

    def _joined(self, blocks: dict[tuple[int, ...], Any], example: xr.DataArray) -> xr.Variable:
        import dask
        import dask.array as da

        cell_chunks = {self._name(dim): self.chunks[dim] for dim in self.cell_dims}
        chunks = [cell_chunks.get(dim, (size,)) for dim, size in example.sizes.items()]

        def nested(place: tuple[int, ...]) -> Any:
            if len(place) < len(chunks):
                return [nested((*place, step)) for step in range(len(chunks[len(place)]))]
            block = blocks[tuple(place[example.dims.index(dim)] for dim in cell_chunks)]
            shape = tuple(map(operator.getitem, chunks, place))
            return da.from_delayed(dask.delayed(_variable)(block, example.name), shape, example.dtype)

        return xr.Variable(example.dims, da.block(nested(())), example.attrs)

    def lazily(self, call: Call) -> xr.Dataset:
        """The result of ``call``, which is made on each block of whole distributions when it is needed."""
        call = partial(call, dim=self.dim)
        example = self._example(call)
        blocks = self._blocks(call)
        variables = {name: self._joined(blocks, example[name]) for name in example.data_vars}
        more = {"constraint": example["constraint"].values} if "shadow_price" in example else {}
        attrs = {key: value for key, value in example.attrs.items() if key != "warnings"}
        attrs |= self.uncertainty_set._attrs("uncertainty_set")
        return xr.Dataset(variables, self.coords("probability" in example, **more), attrs)
