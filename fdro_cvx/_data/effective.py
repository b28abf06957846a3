"""The effective number of a store's rows, under their own weights or further ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.arrays import Floats
from .._core.pieces import joined
from .store import MemoryStore, Store

Factor = Callable[[MemoryStore], Floats]


def _sums(factor: Factor | None, piece: MemoryStore) -> list[tuple[float, float]]:
    """A piece's total weight, and its effective number of rows."""
    weight = 1.0 if factor is None else factor(piece)
    return [((piece.rows.mass * weight).sum(), piece.rows.effective_rows(weight))]


def effective_rows(store: Store, factor: Factor | None = None) -> float:
    """`Rows.effective_rows` of all of a store's rows. ``factor`` gives that of each row of a piece."""
    total, size = np.transpose(store.pieces().reduce(partial(_sums, factor), joined))
    if len(size) == 1 or not size.any():
        return float(size[0])
    share = total[size > 0] / total.sum()
    return float(1 / (share**2 / size[size > 0]).sum())
