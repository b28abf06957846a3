"""The bound for the next period, from the errors with which each past one was predicted by those before it.

Period t shows y = level + (its own effect) + (sampling noise). The level takes a random step and a drift
from each period to the next, and the drift may wander too. A Kalman filter runs for each mix of these
movements at each overall size. The prediction averages the filters, each by its prior and the likelihood of its
one-step-ahead errors.
"""

from itertools import product

import numpy as np

from ..._core.arrays import Floats, Integers
from .prediction import Bounds, Estimates, Prediction, allowing_for_skew, spread_prior

# A bound needs this many earlier periods.
LEAST_HISTORY = 3

# The variances of the movements, as multiples of the overall size. The first is the level's step, and a period's
# own effect has the rest. Each drift has the variance of its start, and that of its step.
_STEPS = (0.0, 0.1, 0.5, 1.0)
_DRIFTS = ((0.0, 0.0), (0.3, 0.0), (5.0, 0.0), (100.0, 0.0), (1.0, 0.02), (10.0, 0.5))
# The overall sizes, as multiples of the first period's sampling variance.
_SIZES = np.geomspace(1e-5, 1e13, 180)
# No series follows these movements exactly, so the predicted variance is raised. The factor comes from simulation.
_MISFIT = 1.1
# The mean of the past errors is drawn toward 0, as if by so many errors of 0.
_PRIOR_ERRORS = 2


class _Filters:
    """The state of every filter: the ``level`` and the ``drift`` that it expects, with their covariance."""

    def __init__(self, mean: float, noise: float) -> None:
        """Start after the first period, which showed ``mean`` with the sampling variance ``noise``."""
        size, step, first_drift, drift_step = np.array(
            [(size, step, *drift) for size, step, drift in product(_SIZES, _STEPS, _DRIFTS)]
        ).T
        self.size = noise * size
        self.own_effect = (1 - step) * self.size
        self.step = step * self.size
        # A trend must be possible where nothing else moves, so the drift scales with the noise too.
        self.drift_step = drift_step * (self.size + noise)
        self.level = np.full(len(size), mean)
        self.drift = np.zeros(len(size))
        self.level_variance = self.own_effect + noise
        self.drift_variance = first_drift * (self.size + noise)
        self.covariance = np.zeros(len(size))
        self.log_likelihood = np.zeros(len(size))

    def advance(self, periods: int) -> None:
        """Move on by some periods."""
        for _ in range(periods):
            self.level = self.level + self.drift
            self.level_variance = self.level_variance + 2 * self.covariance + self.drift_variance + self.step
            self.covariance = self.covariance + self.drift_variance
            self.drift_variance = self.drift_variance + self.drift_step

    def observe(self, mean: float, noise: float) -> None:
        """Take in what the present period showed."""
        apart = self.own_effect + noise
        variance = self.level_variance + apart
        error = mean - self.level
        self.log_likelihood -= (np.log(variance) + error**2 / variance) / 2
        self.level = self.level + self.level_variance / variance * error
        self.drift = self.drift + self.covariance / variance * error
        self.drift_variance = np.maximum(self.drift_variance - self.covariance**2 / variance, 0.0)
        self.covariance = self.covariance * apart / variance
        self.level_variance = self.level_variance * apart / variance

    def prediction(self, noise: Floats) -> Prediction:
        """The present period's true figure. ``noise`` is the sampling variance of each period seen so far."""
        posterior = self.log_likelihood + spread_prior(self.size, float(np.median(noise)))
        return Prediction.of(posterior, self.level, _MISFIT * (self.level_variance + self.own_effect))


def _moments(prediction: Prediction, widening: float) -> tuple[float, float]:
    """A prediction's mean and a standard deviation from its middle, which its heavy tails do not inflate."""
    from scipy.special import ndtr

    centre = float(prediction.weight @ prediction.mean)
    low = prediction.lower_quantile(ndtr(-1), widening)
    high = prediction.lower_quantile(ndtr(1), widening)
    return centre, (high - low) / 2


def next_period_bounds(periods: Estimates, places: Integers, end: int, confidence: float) -> Bounds:
    """The bound for the period at the place ``end``, and for each past one the bound from those before it.

    ``places`` is where each estimate lies in time, so a period that was left out still counts as a step.
    """
    noise = periods.own_noise
    widenings = np.append(noise + periods.unseen, periods.shared_noise)
    filters = _Filters(periods.mean[0], noise[0])
    bounds = np.full(len(widenings), np.nan)
    errors: list[float] = []
    for now, gap in enumerate(np.diff(places, append=end), start=1):
        filters.advance(gap)
        if now >= LEAST_HISTORY:
            prediction = filters.prediction(noise[:now])
            centre, deviation = _moments(prediction, widenings[now])
            bound = prediction.lower_quantile(1 - confidence, widenings[now])
            # Predictions that have been too high on average, as under a decline that speeds up, lower the bound.
            bound += deviation * min(sum(errors), 0.0) / (len(errors) + _PRIOR_ERRORS)
            bounds[now] = allowing_for_skew(bound, centre, deviation, np.array(errors), 1 - confidence)
            if now < len(noise):
                errors.append((periods.mean[now] - centre) / deviation)
        if now < len(noise):
            filters.observe(periods.mean[now], noise[now])
    return Bounds(float(bounds[-1]), bounds[:-1])
