"""How the reward models pace their linear algebra: in blocks of rows, and on one thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..._core.arrays import Integers, slices

# A design matrix is built for this many rows at a time, so that memory does not grow with the log.
BLOCK = 8192


def blocks(last: int, first: int = 0, size: int = BLOCK) -> list[slice]:
    """Slices of the rows from ``first`` up to ``last``, by default of the size for one design matrix."""
    return slices(last, size, first)


def blocks_by_action(action: Integers) -> Iterator[tuple[int, list[slice]]]:
    """Each action that occurs, with slices that cover its rows. The rows must be sorted by action."""
    edges = np.flatnonzero(np.r_[True, action[1:] != action[:-1], True]).tolist()
    for first, last in pairwise(edges):
        yield int(action[first]), blocks(last, first)


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to one thread.

    On matrices this small, threads cost more than they save, and would let rounding vary by machine.
    """
    return _threads().limit(limits=1)
