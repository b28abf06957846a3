"""Run a compiled pass over one long array in blocks, which the cores share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats
from .._core.compiled import compiled, on_all_cores
from .._core.linking import alias
from .elementary import of_rank, rank

_BLOCK = 1 << 17


def contiguous_input(array: Array) -> Array:
    """The array as a contiguous, read-only one. Numba would compile a kernel anew for each other kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def read_only(array: Floats) -> Floats:
    """A view that ``by_block`` treats as an input, which it makes contiguous one block at a time."""
    return np.broadcast_to(array, array.shape)


def by_block(kernel: Callable[..., Any], *arguments: Any) -> Floats:
    """What a kernel returns for each block of its array arguments, with the blocks along the first axis.

    An array that is writeable is an output. The blocks do not depend on the number of cores, so
    neither does any sum of their results.
    """
    atoms = len(arguments[0])
    edges = np.append(np.arange(0, atoms, _BLOCK), atoms)
    pending = iter(range(len(edges) - 1))
    found = {}

    def work(*_: int) -> None:
        # Each thread takes the next block when it is free, so that a busy core holds up no other.
        for block in pending:
            span = slice(edges[block], edges[block + 1])
            found[block] = kernel(*(_part(each, span) for each in arguments))

    on_all_cores(work, edges)
    return np.array([found[block] for block in sorted(found)])


def _part(argument: Any, span: slice) -> Any:
    if not isinstance(argument, np.ndarray):
        return argument
    part = argument[span]
    return part if part.flags.writeable or part.flags.c_contiguous else contiguous_input(part)


def blockwise(kernel: Any, merge: Callable[[Floats], Any] = np.add.reduce) -> Callable[..., Any]:
    """Wrap a kernel so that a call from Python runs it block by block on all cores, and merges the results.

    A call from compiled code inlines the kernel itself. One function can therefore serve both a batch
    of small cells and one large cell.
    """

    def on_blocks(*arguments: Any) -> Any:
        return merge(by_block(kernel, *arguments))

    alias(on_blocks, kernel)
    return on_blocks


@compiled(wide=True)
def _extremes(values: Floats) -> tuple[float, float]:
    least = most = rank(values[0])
    for i in range(len(values)):
        place = rank(values[i])
        least = place if place < least else least
        most = place if place > most else most
    return of_rank(least), of_rank(most)


def extremes(values: Floats) -> tuple[float, float]:
    """The least and the greatest entry in one pass, both NaN if any entry is."""
    found = by_block(_extremes, read_only(values.ravel()))
    return found.min(), found.max()
