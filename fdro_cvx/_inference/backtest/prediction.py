"""What the sites showed, and the distribution that it predicts for the true figure of another site."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from ..._core.arrays import Array, Floats

# Only this share of the sampling variance is taken off the sites' spread. Where noise hides most of the true
# spread, taking off all of it leaves a bound that fails a little too often. The share comes from simulation.
TRUSTED_NOISE = 0.9
# The powers in `spread_prior`, which come from simulation too.
_AGAINST_NO_SPREAD = 0.75
_FOR_WIDE_SPREAD = 0.4

_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Estimates:
    """Each site's estimate of a value or an advantage, in the package's sign, and its standard ``error``.

    ``variance`` is the sampling variance by which the site is weighed, which does not follow its own mean.
    ``correlation`` is the mean correlation of two sites' sampling errors, which clusters that span sites
    cause. ``unseen`` is a variance for bad rewards so rare that the log may have missed them.
    """

    mean: Floats
    error: Floats
    variance: Floats
    correlation: Floats
    unseen: Floats

    def take(self, sites: Array) -> Self:
        """The estimates of some of the sites."""
        return type(self)(*(getattr(self, field.name)[sites] for field in fields(self)))

    @property
    def own_noise(self) -> Floats:
        """The part of each site's variance that makes it differ from the others."""
        return TRUSTED_NOISE * (1 - self.correlation) * self.variance

    @property
    def shared_noise(self) -> float:
        """The variance of the error that all of these sites have in common, which their spread cannot show."""
        return float(self.correlation[-1] * np.mean(np.sqrt(self.variance)) ** 2 + self.unseen[-1])


class Bounds(NamedTuple):
    """The bound for a ``new`` site, and for the estimate of each past one, or NaN if too few sites precede it."""

    new: float
    by_site: Floats


def spread_prior(spread: Floats, noise: float) -> Floats:
    """The log prior of the variance τ² between sites, on a grid that is even in log τ².

    It is (τ² / (τ² + v))^a (τ² + v)^b, for a typical sampling variance v. With a = 1 and b = 0 this is Jeffreys'
    prior, which gives Student's interval. A positive b leans toward the wide spread that a few sites can hide.
    """
    return _AGAINST_NO_SPREAD * np.log(spread) + (_FOR_WIDE_SPREAD - _AGAINST_NO_SPREAD) * np.log(
        spread + noise
    )


@dataclass(frozen=True, eq=False)
class Prediction:
    """A mixture of normal distributions, with weights that sum to one."""

    weight: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, log_weight: Floats, mean: Floats, variance: Floats) -> Self:
        """The mixture whose weights have these logarithms up to a constant, without its negligible parts."""
        weight = np.exp(log_weight - log_weight.max())
        kept = weight > _NEGLIGIBLE
        return cls(weight[kept] / weight[kept].sum(), mean[kept], variance[kept])

    def lower_quantile(self, share: float, noise: float = 0.0) -> float:
        """The figure below which this share of the mixture lies, once a further variance ``noise`` is added."""
        from scipy.optimize import brentq
        from scipy.special import ndtr, ndtri

        deviation = np.sqrt(self.variance + noise)
        quantiles = self.mean + ndtri(share) * deviation
        step = max(float(deviation.min()), 1e-14 * float(np.abs(quantiles).max()))

        def excess(figure: float) -> float:
            return self.weight @ ndtr((figure - self.mean) / deviation) - share

        return brentq(excess, quantiles.min() - step, quantiles.max() + step, xtol=1e-9 * step, maxiter=500)


def allowing_for_skew(bound: float, centre: float, deviation: float, errors: Floats, share: float) -> float:
    """A normal model's bound, lowered toward the conformal one as far as the past ``errors`` are skewed toward harm.

    The errors are in standard deviations, and the conformal bound is ``centre + deviation × e``, with e their
    quantile of rank share × (n + 1). It has no say while their skewness is within one standard error of 0, and
    full say from two on. It never raises the bound.
    """
    count = len(errors)
    if count < 3 or errors.std() < 1e-9:
        return bound
    skewness = np.mean(((errors - errors.mean()) / errors.std()) ** 3)
    evidence = -skewness / np.sqrt(6 * (count - 2) / ((count + 1) * (count + 3)))
    conformal = centre + deviation * np.quantile(errors, share, method="weibull")
    return float(bound + np.clip(evidence - 1, 0, 1) * min(conformal - bound, 0.0))
