"""Compile with Numba, and run compiled code on all cores.

Compiled functions are serial and release the GIL. Threads come from a plain pool, because Numba's
own parallel mode is unsafe when it is called from several threads or after a fork.
"""

import os
import pickle
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, wraps
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

from .arrays import Integers
from .linking import kernel_pipeline, link

# Below this many atoms, waking a thread costs more than it saves.
_LEAST_WORK = 50_000
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
# Without Numba's runtime, a function borrows its arrays and does not count references to them.
_INLINED: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False}
# Other processors ignore this. It belongs to one function, unlike Numba's own settings.
_WIDE = ('"prefer-vector-width"="512"',)

Decorator = Callable[[Callable[..., Any]], Any]


class _CheckedEntries(caching.CompileResultCacheImpl):
    """Stores compiled code with a checksum, since damaged machine code would crash or give wrong numbers."""

    def reduce(self, compiled_function: Any) -> tuple[bytes, int]:
        content = serialize.dumps(super().reduce(compiled_function))
        return content, zlib.crc32(content)

    def rebuild(self, target_context: Any, payload: tuple[bytes, int]) -> Any:
        content, checksum = payload
        if zlib.crc32(content) != checksum:
            raise ValueError("The cached code is damaged.")
        return super().rebuild(target_context, pickle.loads(content))


class _OptionalCache(caching.FunctionCache):
    """Numba's cache on disk. If it is damaged or cannot be written, that costs only the time to compile."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            # Numba would first import all that it needs to compile, which takes far longer than loading.
            rtsys.initialize(target_context)
            return self._load_overload(signature, target_context)
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled_function: Any) -> None:
        # Saving reads the index first, which is still damaged if it could not be flushed.
        with suppress(Exception):
            super().save_overload(signature, compiled_function)


def compiled(*, wide: bool = False, **options: Any) -> Decorator:
    """A kernel: ``numba.njit`` without the GIL, cached on disk wherever a folder is writable.

    A ``wide`` kernel uses vectors of 512 bits on a processor that has them, where LLVM might choose 256.
    """
    pipeline = kernel_pipeline(_WIDE if wide else ())

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, pipeline_class=pipeline, **_OPTIONS | options)(function)
        with suppress(RuntimeError):  # Numba found no folder to write to.
            # This is what cache=True does, but Numba has no option for the class of the cache.
            kernel._cache = _OptionalCache(function)
        return kernel

    return decorate


def inlined(**options: Any) -> Decorator:
    """A function that kernels inline, and that Python calls as a wide kernel. It may not make or return an array."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = cache(lambda: compiled(wide=True, **options)(function))

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return kernel()(*arguments)

        link(call, function, **_INLINED | options)
        return call

    return decorate


def jitable(function: Callable[..., Any]) -> Any:
    """A function that kernels inline, and that Python runs as it is. It may not make or return an array."""
    link(function, function, **_INLINED)
    return function


def subroutine(*, makes_arrays: bool = False, vectorised: bool = False) -> Decorator:
    """A function that kernels call without inlining it, which keeps a long search quick to compile.

    Only one that ``makes_arrays`` may return an array. A ``vectorised`` one takes its sums in any order.
    """
    attributes = ("noinline",) if vectorised else ("noinline", "optsize")
    options = {"_nrt": makes_arrays, "fastmath": {"reassoc", "contract"} if vectorised else False}

    def decorate(function: Callable[..., Any]) -> Any:
        link(function, function, attributes, **_OPTIONS | options, forceinline=False)
        return function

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
