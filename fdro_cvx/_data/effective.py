"""The effective number of a store's rows, under their own weights or further ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.arrays import Floats
from .rows import kish_size
from .store import MemoryStore, Store

Factor = Callable[[MemoryStore], Floats]


def _sums(factor: Factor | None, piece: MemoryStore) -> Floats:
    return piece.rows.weight_sums(1.0 if factor is None else factor(piece))


def _merged(parts: list[Floats]) -> Floats:
    largest, total, squares = np.transpose(parts)
    scale = largest / (largest.max() or 1.0)
    return np.array([largest.max(), total @ scale, squares @ scale**2])


def effective_rows(store: Store, factor: Factor | None = None) -> float:
    """`Rows.effective_rows` of all of a store's rows. ``factor`` gives that of each row of a piece."""
    return float(kish_size(*store.pieces().reduce(partial(_sums, factor), _merged)[1:]))
