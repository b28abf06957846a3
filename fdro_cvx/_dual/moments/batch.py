"""The KL dual with moments for a batch: find the cells where a bound binds, scale them, and solve them."""

import numpy as np

from ..._core.arrays import Batch, Floats
from ..._core.compiled import on_all_cores
from ..._core.solution import Solution
from ..kl import solve_kl
from ..reductions import log_sums, mean_under
from .bounds import Bounds
from .search import solve_cells
from .tilt import LARGEST_RADIUS


def _without_offset(batch: Batch, features: Floats, bounds: Bounds) -> tuple[Floats, Bounds]:
    """The features (feature, atom) and their bounds (feature, cell), less what all atoms have in common.

    That offset is the point of a feature's range that is nearest to 0. A bound that every atom meets
    becomes infinite, and one that misses the range only by its own rounding is moved onto it.
    """
    low = np.array([batch.min(feature) for feature in features])
    high = np.array([batch.max(feature) for feature in features])
    lower, upper = bounds
    lower = np.where((lower > high) & (lower <= high + 1e-15 * np.abs(high)), high, lower)
    upper = np.where((upper < low) & (upper >= low - 1e-15 * np.abs(low)), low, upper)
    lower = np.where(lower <= low, -np.inf, lower)
    upper = np.where(upper >= high, np.inf, upper)
    offset = np.clip(0.0, low, high)
    with np.errstate(over="ignore"):
        return features - np.repeat(offset, batch.sizes, axis=1), Bounds(lower - offset, upper - offset)


def _solve_binding(batch: Batch, radius: Floats, features: Floats, bounds: Bounds) -> tuple[Solution, Floats]:
    """The solution and the prices of cells whose masses are all positive, and whose features have no offset."""
    terms = np.vstack([batch.values - batch.repeat(batch.min(batch.values)), features])
    span = batch.max(terms[0])
    # Powers of two scale without rounding.
    scale = np.ldexp(0.5, np.frexp([batch.max(np.abs(term)) for term in terms])[1])
    scale[0] = np.where(span > 0, span, 1.0)
    terms /= np.repeat(scale, batch.sizes, axis=1)
    limits = Bounds(*np.zeros((2, len(batch), len(terms))))
    with np.errstate(over="ignore"):
        # The scaled features lie within ±2, so a bound beyond ±4 says no more than one at ±4.
        limits.lower[:, 1:] = np.clip(bounds.lower / scale[1:], -4, 4).T
        limits.upper[:, 1:] = np.clip(bounds.upper / scale[1:], -4, 4).T
    log_nominal = np.log(batch.mass)
    log_nominal -= batch.repeat(batch.max(log_nominal))
    log_nominal -= batch.repeat(log_sums(batch, log_nominal))
    theta = np.zeros((len(batch), len(terms)))
    p = np.exp(log_nominal)
    divergence = np.empty(len(batch))
    arrays = (np.ascontiguousarray(terms), log_nominal, batch.offsets, limits, radius)
    on_all_cores(lambda first, last: solve_cells(*arrays, first, last, theta, p, divergence), batch.offsets)
    solved = divergence <= radius
    value = np.where(solved, mean_under(batch, p), np.nan)
    multiplier = span / np.where(solved & (radius > 0), -theta[:, 0], 1.0)
    with np.errstate(over="ignore", invalid="ignore"):
        prices = np.where(solved, multiplier * theta[:, 1:].T / scale[1:], 0.0)
    multiplier = np.where(radius == 0, np.inf, np.where(divergence == radius, multiplier, 0.0))
    return Solution(value, batch.mean(batch.values), p, multiplier, divergence), prices


def solve_kl_moments(
    batch: Batch, radius: Floats, features: Floats, bounds: Floats
) -> tuple[Solution, Floats]:
    """The solution, and the prices (feature, cell), for features (feature, atom) and bounds (feature, 2).

    An unsolved cell has the value NaN. Its divergence is then the radius that the bounds need
    (infinite if none is enough), or NaN if the method failed.
    """
    held = batch.atom_mass > 0
    if not held.all():
        live = Batch.of_sizes(batch.values[held], batch.atom_mass[held], batch.sum(held.astype(np.int64)))
        solution, prices = solve_kl_moments(live, radius, features[:, held], bounds)
        probability = np.zeros(len(held))
        probability[held] = solution.probability
        solution.probability = probability
        return solution, prices
    solution = solve_kl(batch, radius)
    prices = np.zeros((len(features), len(batch)))
    given = Bounds(bounds[:, :1], bounds[:, 1:])
    features, limits = _without_offset(batch, features, given)
    assert solution.probability is not None
    weighted = solution.probability * features
    means = np.array([batch.sum(row) for row in weighted])
    rounding = 1e-14 * np.array([batch.sum(np.abs(row)) for row in weighted])
    # A bound that was computed as a nominal mean carries the rounding of the feature's offset.
    lower_margin, upper_margin = (
        rounding + 4e-16 * np.abs(np.where(np.isinf(side), 0, side)) for side in given
    )
    is_breached = (means + lower_margin < limits.lower) | (means - upper_margin > limits.upper)
    if len(cells := np.flatnonzero(is_breached.any(axis=0))):
        cell_radius = np.minimum(np.broadcast_to(radius, len(batch))[cells], LARGEST_RADIUS)
        cell_features = features[:, batch.atoms_of(cells)]
        cell_bounds = Bounds(limits.lower[:, cells], limits.upper[:, cells])
        part, prices[:, cells] = _solve_binding(batch.take(cells), cell_radius, cell_features, cell_bounds)
        solution.replace(batch, cells, part)
    return solution, prices
