"""Folds of a log's rows, and the reward model's predictions for rows that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.arrays import Floats, Integers
from .._logs.contexts import Contexts
from .._logs.rows import Rows
from .._rewards.conditional import fit_conditional
from .._rewards.model import BLOCK_ATOMS


def effective_rows(rows: Rows) -> float:
    """Kish's effective number of rows."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight.max()
    return float((rows.counts @ weight) ** 2 / (rows.counts @ weight**2))


def in_folds(rows: Rows, folds: int, random: np.random.Generator) -> tuple[Rows, Integers]:
    """The rows with each one's fold. Counted rows are parted between folds, and clusters stay whole."""
    if rows.cluster is not None:
        return rows, random.permutation(int(rows.cluster.max()) + 1)[rows.cluster] % folds
    if rows.count is None:
        return rows, random.permutation(len(rows)) % folds
    whole = np.ceil(rows.count)
    parts = (
        random.multinomial(whole.astype(np.int64), np.full(folds, 1 / folds)) * (rows.count / whole)[:, None]
    )
    row, fold = np.nonzero(parts)
    return replace(rows.take(row), count=parts[row, fold]), fold


def predicted(
    train: Rows, contexts: Contexts, wanted: Integers, actions: int, estimator: Any = None
) -> Floats:
    """The mean and the spread (2, wanted context, action) of the reward, by a model fitted to ``train``."""
    model = fit_conditional(train, contexts, actions, estimator)
    distinct, place = np.unique(wanted, return_inverse=True)
    step, moments = max(BLOCK_ATOMS // (actions * model.atoms), 1), np.empty((2, len(distinct), actions))
    for part in (slice(first, first + step) for first in range(0, len(distinct), step)):
        outcomes, probability = model.predict(contexts.take(distinct[part]))
        moments[0, part] = mean = (outcomes * probability).sum(axis=-1)
        moments[1, part] = np.sqrt(((outcomes - mean[..., None]) ** 2 * probability).sum(axis=-1))
    return moments[:, place]
