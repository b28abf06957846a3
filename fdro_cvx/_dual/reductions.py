"""Sums within each cell of a batch that keep their digits where a plain sum would not."""

import numpy as np

from .._core.arrays import Batch, Floats


def mean_under(batch: Batch, probability: Floats) -> Floats:
    """Σ p v in two passes, so that neither an offset of all values nor one rare, huge value costs digits."""
    rough = batch.sum(probability * batch.values)
    return rough + batch.sum(probability * (batch.values - batch.repeat(rough)))


def log_sums(batch: Batch, logarithms: Floats) -> Floats:
    """The logarithm of each cell's sum, from the logarithms of its terms."""
    largest = np.maximum(batch.max(logarithms), -1e300)
    return largest + np.log(batch.sum(np.exp(logarithms - batch.repeat(largest))))
