"""The bound for a new site that is drawn like the past ones.

Site s shows y = μ + (its own effect, of variance τ²) + (sampling noise, of variance v). Given τ², let
w = 1 / (τ² + v). A new site's true figure is then normal, with mean Σ w y / Σ w and variance τ² + 1 / Σ w.
The prediction averages these over τ², each by its prior and its restricted likelihood.
"""

import numpy as np

from ..._core.arrays import Floats
from .prediction import Bounds, Estimates, Prediction, allowing_for_skew, spread_prior

# With more sites than this, the bound on which a site is tested is made without a group of sites.
MOST_TESTS = 200

# Policies that are learned without each site share their other sites, so they repeat each other's luck.
# The variance of the sites' mean then counts twice.
_LEARNING_FACTOR = 2.0

_GRID = 80
# The finer grid spans the spreads whose log posterior is within this of the highest.
_LOG_RANGE = 14


def _given_spread(mean: Floats, noise: Floats, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """For each τ² in ``spread``: its log posterior, the weighted mean μ, and the variance of that mean."""
    weight = 1 / (spread[:, None] + noise)
    total = weight.sum(axis=1)
    centre = weight @ mean / total
    misfit = (weight * (mean - centre[:, None]) ** 2).sum(axis=1)
    likelihood = (np.log(weight).sum(axis=1) - np.log(total) - misfit) / 2
    return likelihood + spread_prior(spread, float(np.median(noise))), centre, 1 / total


def _likely_spreads(mean: Floats, noise: Floats) -> Floats:
    """A grid, even in log τ², over the variances between sites that these sites allow."""
    coarse = np.geomspace(1e-4 * noise.min(), 1e4 * (mean.var() + noise.mean()), _GRID)
    posterior, _, _ = _given_spread(mean, noise, coarse)
    likely = np.flatnonzero(posterior > posterior.max() - _LOG_RANGE)
    return np.geomspace(coarse[max(likely[0] - 1, 0)], coarse[min(likely[-1] + 1, _GRID - 1)], _GRID)


def lower_bounds(past: Estimates, widenings: Floats, confidence: float, learned: bool) -> list[float]:
    """A new site's bound for each further variance in ``widenings``, from two past sites or more."""
    noise = past.own_noise
    spread = _likely_spreads(past.mean, noise)
    posterior, centre, of_centre = _given_spread(past.mean, noise, spread)
    variance = spread + (_LEARNING_FACTOR if learned else 1.0) * of_centre
    prediction = Prediction.of(posterior, centre, variance)
    mass = np.cumsum(np.exp(posterior - posterior.max()))
    median = np.searchsorted(mass, mass[-1] / 2)
    own = spread[median] + noise
    errors = (past.mean - centre[median]) / np.sqrt(np.maximum(own - of_centre[median], 1e-12 * own))
    return [
        allowing_for_skew(
            prediction.lower_quantile(1 - confidence, widening),
            centre[median],
            np.sqrt(variance[median] + widening),
            errors,
            1 - confidence,
        )
        for widening in widenings
    ]


def new_site_bounds(sites: Estimates, confidence: float, learned: bool) -> Bounds:
    """The bound for a new site, and for each past site's estimate the bound that the others give."""
    group = np.arange(len(sites.mean)) % MOST_TESTS
    by_site = np.empty(len(group))
    for number in np.unique(group):
        held = group == number
        widenings = sites.own_noise[held] + sites.unseen[held]
        by_site[held] = lower_bounds(sites.take(~held), widenings, confidence, learned)
    (new,) = lower_bounds(sites, np.array([sites.shared_noise]), confidence, learned)
    return Bounds(new, by_site)
