"""The link functions of the additive model, each with the family for which it is canonical."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, logit

from ...._core.arrays import Floats

# Past this linear predictor the variance would vanish, and Newton's method divides by it.
_LARGEST_PREDICTOR = 25


class Link(ABC):
    """How the mean depends on the linear predictor, and the variance on the mean.

    With a ``linear`` link one Newton step is exact. With ``known_dispersion`` the mean fixes the
    variance, which is otherwise known only up to a factor for each action.
    """

    linear = False
    known_dispersion = False

    @abstractmethod
    def predictor(self, mean: Floats) -> Floats:
        """The linear predictor that gives this mean."""

    @abstractmethod
    def mean(self, predictor: Floats) -> Floats:
        """The mean at this linear predictor."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The variance function, which for a canonical link is also the slope of ``mean``."""

    @abstractmethod
    def units(self, target: Floats, weight: Floats) -> tuple[float, float]:
        """The center and scale that bring a target to the size that the priors expect."""

    @abstractmethod
    def corrected(self, mean: Floats, change: Floats) -> Floats:
        """``mean + change``, which may go most of the way to a bound of the mean but never reaches it."""


class Identity(Link):
    """The link for any real target, with constant variance."""

    linear = True

    def predictor(self, mean: Floats) -> Floats:
        return mean

    def mean(self, predictor: Floats) -> Floats:
        return predictor

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def units(self, target: Floats, weight: Floats) -> tuple[float, float]:
        center = float(np.average(target, weights=weight))
        return center, float(np.sqrt(np.average((target - center) ** 2, weights=weight))) or 1.0

    def corrected(self, mean: Floats, change: Floats) -> Floats:
        return mean + change


class Logit(Link):
    """The link for a target of zeros and ones, with Bernoulli variance."""

    known_dispersion = True

    def predictor(self, mean: Floats) -> Floats:
        return logit(mean)

    def mean(self, predictor: Floats) -> Floats:
        return expit(np.clip(predictor, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def units(self, target: Floats, weight: Floats) -> tuple[float, float]:
        return 0.0, 1.0

    def corrected(self, mean: Floats, change: Floats) -> Floats:
        return np.clip(mean + change, 0.02 * mean, 1 - 0.02 * (1 - mean))


class Log(Link):
    """The link for a target that is never negative, with quasi-Poisson variance."""

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, predictor: Floats) -> Floats:
        return np.exp(np.clip(predictor, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def units(self, target: Floats, weight: Floats) -> tuple[float, float]:
        return 0.0, float(np.average(target, weights=weight))

    def corrected(self, mean: Floats, change: Floats) -> Floats:
        return np.maximum(mean + change, 0.1 * mean)


LINKS: dict[str, Link] = {"identity": Identity(), "logit": Logit(), "log": Log()}
