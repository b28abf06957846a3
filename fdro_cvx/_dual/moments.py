"""The dual of a KL ball with bounds on the means of features f.

The minimiser is p ∝ p0 exp(−β x + θ·f), with x the values scaled to [0, 1]. θⱼ is positive where a
lower bound binds, negative where an upper one does, and otherwise 0. For each β, Newton's method
finds the θ that meets the bounds; around that, Newton's method finds the β that uses up the radius.
At β = 0, the divergence is the smallest radius at which the bounds can be met.
"""

import math

import numpy as np

from .._base.arrays import Array, Batch, Floats, Integers
from .._base.compiled import compiled, on_all_cores
from .._base.solution import Solution
from .kl import solve_kl

# Bounds are met to this share of a feature's range.
_TOLERANCE = 1e-12
# A ball that is still slack at this β moves the value by less than radius / β.
_LARGEST_BETA = 1e11
_MET, _IMPOSSIBLE, _STUCK = 0, 1, 2


@compiled(fastmath={"reassoc", "contract"})
def _tilt(terms: Floats, nominal: Floats, step: Floats, log_ratio: Floats, p: Floats) -> float:
    """Add step·terms to log(p / p0) and renormalise both in place. Return the log of the normaliser."""
    for j in range(len(step)):
        if step[j] != 0:
            for i in range(len(p)):
                log_ratio[i] += step[j] * terms[j, i]
    top, total = -math.inf, 0.0
    for i in range(len(p)):
        top = max(top, log_ratio[i])
    for i in range(len(p)):
        p[i] = nominal[i] * math.exp(log_ratio[i] - top)
        total += p[i]
    shift = top + math.log(total)
    for i in range(len(p)):
        p[i] /= total
        log_ratio[i] -= shift
    return shift


@compiled(fastmath={"reassoc", "contract"})
def _statistics(terms: Floats, p: Floats) -> tuple[Floats, Floats]:
    """The means and covariances of the terms under p."""
    mean, covariance = np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
    for j in range(len(terms)):
        mean[j] = _dot(terms[j], p)
        for k in range(j + 1):
            total, own, other = 0.0, mean[j], mean[k]
            for i in range(len(p)):
                total += p[i] * (terms[j, i] - own) * (terms[k, i] - other)
            covariance[j, k] = covariance[k, j] = total
    return mean, covariance


@compiled(fastmath={"reassoc", "contract"})
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compiled()
def _regress(covariance: Floats, target: Floats, active: Array) -> Floats:
    """Solve covariance · b = target on the active rows. A small ridge allows collinear features."""
    matrix, solution, size = covariance.copy(), target.copy(), len(target)
    for j in range(size):
        matrix[j, j] += 1e-13 * matrix[j, j] + 1e-24
    for j in range(size):
        for k in range(size):
            if k != j and active[j] and active[k]:
                factor = matrix[k, j] / matrix[j, j]
                solution[k] -= factor * solution[j]
                for column in range(size):
                    matrix[k, column] -= factor * matrix[j, column]
    for j in range(size):
        solution[j] = solution[j] / matrix[j, j] if active[j] else 0.0
    return solution


@compiled()
def _direction(covariance: Floats, miss: Floats, theta: Floats, bounds: Floats) -> Floats:
    """Newton's step for θ. A multiplier that is 0 may only move toward its violated bound."""
    active = np.zeros(len(theta), dtype=np.bool_)
    for j in range(1, len(theta)):
        active[j] = theta[j] != 0 or miss[j] != 0 or bounds[j, 0] == bounds[j, 1]
    while True:
        step, settled = _regress(covariance, miss, active), True
        for j in range(1, len(theta)):
            if settled and theta[j] == 0 and step[j] * miss[j] < 0 and bounds[j, 0] < bounds[j, 1]:
                active[j] = settled = False
        if settled:
            return step


@compiled()
def _advance(theta: Floats, step: Floats, bounds: Floats, longest: float) -> Floats:
    """The step, shortened to ``longest`` and to where the first one-sided multiplier reaches 0."""
    scale, crossing = 1.0, 0
    for j in range(1, len(theta)):
        scale = min(scale, longest / abs(step[j]))
    for j in range(1, len(theta)):
        if theta[j] * (theta[j] + scale * step[j]) < 0 and bounds[j, 0] < bounds[j, 1]:
            scale, crossing = -theta[j] / step[j], j
    shortened = step.copy()
    for j in range(len(theta)):
        shortened[j] = -theta[j] if crossing and j == crossing else scale * step[j]
    return shortened


@compiled()
def _meet_bounds(
    terms: Floats, nominal: Floats, bounds: Floats, theta: Floats, log_ratio: Floats, p: Floats, most: float
) -> int:
    """Move θ until every bound holds, and binds where θⱼ ≠ 0. No divergence exceeds ``most``."""
    miss, target, gained, longest = np.zeros(len(theta)), np.zeros(len(theta)), 0.0, 4.0
    for _ in range(200):
        mean, covariance = _statistics(terms, p)
        largest = 0.0
        for j in range(1, len(theta)):
            nearest = min(max(mean[j], bounds[j, 0]), bounds[j, 1])
            target[j] = bounds[j, 0] if theta[j] > 0 else bounds[j, 1] if theta[j] < 0 else nearest
            miss[j] = target[j] - mean[j]
            largest = max(largest, abs(miss[j]))
        if largest <= _TOLERANCE:
            return _MET
        direction = _direction(covariance, miss, theta, bounds)
        while True:
            step = _advance(theta, direction, bounds, longest)
            gain = _dot(step, target) - _tilt(terms, nominal, step, log_ratio, p)
            # A short step needs no test, and its gain would drown in rounding.
            if gain >= 0.1 * _dot(step, miss) or _dot(step, step) * len(step) < 0.1:
                break
            longest = math.sqrt(_dot(step, step) / len(step)) / 2
            _tilt(terms, nominal, -step, log_ratio, p)
        theta += step
        gained, longest = gained + gain, min(max(2 * longest, 1.0), 1e12)
        if gained > most:
            return _IMPOSSIBLE
    return _STUCK


@compiled()
def _solve_cell(
    terms: Floats, nominal: Floats, bounds: Floats, radius: float, theta: Floats, p: Floats
) -> float:
    """Fill θ and p, and return the divergence: NaN if stuck. Row 0 of the terms is x, and θ[0] is −β."""
    log_ratio = np.zeros(len(p))
    _tilt(terms, nominal, theta, log_ratio, p)
    status = _meet_bounds(terms, nominal, bounds, theta, log_ratio, p, 1 - math.log(nominal.min()))
    least = divergence = _dot(p, log_ratio)
    if status != _MET or least > radius:
        return least if status == _MET else math.inf if status == _IMPOSSIBLE else math.nan
    under, over, active = 0.0, math.inf, np.zeros(len(theta), dtype=np.bool_)
    for _ in range(200):
        beta, covariance = -theta[0], _statistics(terms, p)[1]
        for j in range(1, len(theta)):
            active[j] = theta[j] != 0
        tangent = _regress(covariance, covariance[0], active)
        variance = max(covariance[0, 0] - _dot(tangent, covariance[0]), 1e-300)
        root, target = math.sqrt(2 * max(divergence - least, 0.0)), math.sqrt(2 * (radius - least))
        proposal = beta + (target - root) * root / (beta * variance) if beta else target / math.sqrt(variance)
        proposal = min(proposal, 4 * beta + 4)
        if not under < proposal < over:
            proposal = (under + over) / 2 if over < math.inf else 2 * beta + 1e-12
        tangent[0] = -1.0
        step = _advance(theta, tangent * (proposal - beta), bounds, math.inf)
        _tilt(terms, nominal, step, log_ratio, p)
        theta += step
        if _meet_bounds(terms, nominal, bounds, theta, log_ratio, p, math.inf) != _MET:
            return math.nan
        beta, divergence = -theta[0], _dot(p, log_ratio)
        if abs(divergence - radius) <= 1e-10 * min(radius, beta) + 1e-15:
            return radius
        if divergence < radius and beta > _LARGEST_BETA:
            return divergence
        under, over = (beta, over) if divergence < radius else (under, beta)
    return math.nan


@compiled()
def _solve_cells(
    terms: Floats,
    nominal: Floats,
    offsets: Integers,
    bounds: Floats,
    radius: Floats,
    first: int,
    last: int,
    theta: Floats,
    p: Floats,
    divergence: Floats,
) -> None:
    for cell in range(first, last):
        atoms = slice(offsets[cell], offsets[cell + 1])
        divergence[cell] = _solve_cell(
            terms[:, atoms].copy(), nominal[atoms], bounds[cell], radius[cell], theta[cell], p[atoms]
        )


def _solve_binding(batch: Batch, radius: Floats, features: Floats, bounds: Floats) -> tuple[Solution, Floats]:
    held = batch.nominal > 0
    live = Batch.of_sizes(batch.values[held], batch.nominal[held], batch.sum(held.astype(np.int64)))
    terms = np.vstack([live.values, features[:, held]])
    center = np.array([live.mean(term) for term in terms])
    span = np.array([live.max(term) - live.min(term) for term in terms])
    scale = np.where(span > 0, span, np.maximum(np.abs(center), 1e-300))
    terms = np.ascontiguousarray((terms - live.spread(center.T).T) / live.spread(scale.T).T)
    limits = np.vstack([[-np.inf, np.inf], bounds]) - center.T[:, :, None]
    with np.errstate(over="ignore"):
        limits = np.ascontiguousarray(np.clip(limits / scale.T[:, :, None], -4, 4))
    theta, p, divergence = np.zeros((len(live), len(terms))), np.empty(held.sum()), np.empty(len(live))
    arrays = (terms, live.nominal, live.offsets, limits, radius)
    on_all_cores(lambda first, last: _solve_cells(*arrays, first, last, theta, p, divergence), live.offsets)
    solved = divergence <= radius
    value = np.where(solved, center[0] + span[0] * live.sum(p * terms[0]), np.nan)
    multiplier = span[0] / np.where(solved, -theta[:, 0], 1.0)
    probability = np.zeros(len(held))
    probability[held] = p
    prices = multiplier * theta[:, 1:].T / scale[1:]
    return Solution(value, center[0], probability, multiplier * (divergence == radius), divergence), prices


def solve_kl_moments(
    batch: Batch, radius: Floats, features: Floats, bounds: Floats
) -> tuple[Solution, Floats]:
    """The solution, and the prices (feature, cell), for features (feature, atom) and bounds (feature, 2).

    An unsolved cell has the value NaN. Its divergence is then the radius that the bounds need
    (infinite if none is enough), or NaN if the method failed.
    """
    solution, prices = solve_kl(batch, radius), np.zeros((len(features), len(batch)))
    means = np.array([batch.sum(solution.probability * feature) for feature in features])
    rounding = 1e-14 * np.array([batch.max(np.abs(feature)) for feature in features])
    cells = np.flatnonzero(
        ((means < bounds[:, :1] - rounding) | (means > bounds[:, 1:] + rounding)).any(axis=0)
    )
    if len(cells):
        # No divergence exceeds −log of the smallest float, so this radius is as good as any larger one.
        own_radius = np.minimum(np.broadcast_to(radius, len(batch))[cells], 750.0)
        own_features = features[:, batch.atoms_of(cells)]
        part, prices[:, cells] = _solve_binding(batch.take(cells), own_radius, own_features, bounds)
        solution.replace(batch, cells, part)
    return solution, prices
