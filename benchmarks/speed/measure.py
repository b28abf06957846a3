"""Timers, and the rows of the table."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    work: str
    against: str
    ours: str
    theirs: str
    figure: str
    target: str
    met: bool | None


def timed(call: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The best wall time of some runs, and the last result."""
    best = np.inf
    for _ in range(repeats):
        # A result that is still held makes the next run of a large call, but not of a small one, ask the
        # system for new memory, which in a virtual machine is several times slower to touch.
        found = None
        start = time.perf_counter()
        found = call()
        best = min(best, time.perf_counter() - start)
    return best, found


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most memory that Python and NumPy hold at once during the call, beyond what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def agree(ours: Any, theirs: Any, tolerance: float) -> None:
    """Stop the run if two answers differ, since a ratio between them would mean nothing."""
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=0, atol=tolerance)


def faster(work: str, against: str, ours: float, theirs: float, target: float) -> Row:
    ratio = theirs / ours
    figure = f"{ratio:,.{int(ratio < 100)}f}× faster"
    return Row(work, against, duration(ours), duration(theirs), figure, f"{target:g}×", ratio >= target)


def at_most(work: str, against: str, ours: float, theirs: float, target: float, unit: Any = duration) -> Row:
    return Row(
        work,
        against,
        unit(ours),
        unit(theirs),
        f"{ours / theirs:.2f}× as much",
        f"≤ {target:g}×",
        ours <= target * theirs,
    )


def under(work: str, ours: float, target: float, unit: Any = duration) -> Row:
    return Row(work, "", unit(ours), "", "", f"< {unit(target)}", ours < target)


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
