"""Folds of a log's rows, and the reward model's predictions for rows that it has not seen."""

from dataclasses import replace

import numpy as np

from .._base.arrays import Array, Floats
from .._logs.rows import Rows


def counts(rows: Rows) -> Floats:
    """How many rows each one stands for."""
    return np.ones(len(rows)) if rows.count is None else rows.count


def effective_rows(rows: Rows) -> float:
    """Kish's effective number of rows."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight.max()
    return float((counts(rows) @ weight) ** 2 / (counts(rows) @ weight**2))


def drawn_counts(rows: Rows, share: float, random: np.random.Generator) -> Floats:
    """How much of each row's count falls in a random ``share`` of the log. Clusters stay whole."""
    count = counts(rows)
    if rows.cluster is not None:
        return count * (random.random(int(rows.cluster.max()) + 1) < share)[rows.cluster]
    whole = np.ceil(count)
    return count * (random.binomial(whole.astype(np.int64), share) / whole)


def with_counts(rows: Rows, count: Floats) -> tuple[Rows, Array]:
    """The rows under other counts, without those whose count is 0, and which were kept."""
    return replace(rows, count=count).take(count > 0), count > 0
