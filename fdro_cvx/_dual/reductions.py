"""The mean of each cell's values under a distribution that a dual has found."""

from .._base.arrays import Batch, Floats


def mean_under(batch: Batch, probability: Floats) -> Floats:
    """Σ p v in two passes, so that neither an offset of all values nor one rare, huge value costs digits."""
    rough = batch.sum(probability * batch.values)
    return rough + batch.sum(probability * (batch.values - batch.spread(rough)))
