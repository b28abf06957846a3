"""Compile with Numba, and run compiled code on all cores.

Compiled functions are serial and release the GIL. Threads come from a plain pool, because Numba's
own parallel mode is unsafe when it is called from several threads or after a fork.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from .arrays import Integers

# Below this many atoms, waking a thread costs more than it saves.
_LEAST_WORK = 50_000


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` without the GIL, cached on disk wherever a folder is writable."""

    def decorate(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # Numba found no folder to write to.
            return numba.njit(**settings)(function)

    return decorate


def cores() -> int:
    """The number of threads to use: the usable cores, or ``NUMBA_NUM_THREADS``."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="fdro_cvx")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def on_all_cores(task: Callable[[int, int], Any], offsets: Integers) -> list[Any]:
    """Call ``task(first, last)`` on runs of cells that hold about equally many atoms."""
    cells = len(offsets) - 1
    atoms = int(offsets[-1])
    parts = min(cores(), cells, atoms // _LEAST_WORK)
    if parts < 2:
        return [task(0, cells)]
    edges = np.searchsorted(offsets, np.linspace(0, atoms, parts + 1)).tolist()
    first, *others = pairwise(dict.fromkeys(edges))
    futures = [_pool().submit(task, *run) for run in others]
    return [task(*first), *(future.result() for future in futures)]
