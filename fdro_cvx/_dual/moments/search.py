"""The dual of a KL ball with bounds on the means of features f.

The minimiser is p ∝ p0 exp(−β x + θ·f), with x the values scaled to [0, 1]. θⱼ is positive where a
lower bound binds, negative where an upper one does, and otherwise 0. For each β, Newton's method
finds the θ that meets the bounds; around that, Newton's method finds the β that uses up the radius.
At β = 0, the divergence is the smallest radius at which the bounds can be met.

In the compiled functions, ``terms`` is (term, atom): row 0 is x and the other rows are the features.
``theta`` holds their coefficients, so that ``theta[0]`` is −β, and ``bounds`` is (term, lower or upper).
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..._base.arrays import Array, Batch, Floats, Integers
from ..._base.compiled import compiled, on_all_cores
from ..._base.solution import Solution
from ..kl import solve_kl
from ..kl.logarithms import log_sums
from ..reductions import mean_under

# A bound is met to this share of the size of its own terms, Σ p |f| + |bound|.
_TOLERANCE = 1e-12
# A ball counts as slack once the rest of its radius is worth less than this share of the mean of x.
_SLACK = 1e-11
# A bound of 0 may be met only as θ grows without limit. Atoms are emptied once their mass is below this.
_NEGLIGIBLE_MASS = 1e-20
# No divergence exceeds the logarithm of the ratio of two floats, so a larger radius changes nothing.
_LARGEST_RADIUS = 1500.0
_MOST_STEPS = 400
_MET, _IMPOSSIBLE, _STUCK = 0, 1, 2
# Functions that only compiled code calls get no entry from Python, which shortens their compilation.
_inner = register_jitable(error_model="numpy", no_cfunc_wrapper=True)
_summing = register_jitable(error_model="numpy", no_cfunc_wrapper=True, fastmath={"reassoc", "contract"})


class _Tilt(NamedTuple):
    """A distribution p, with log p0 and log(p / p0), which stay finite where p0 or p underflows."""

    log_nominal: Floats
    log_ratio: Floats
    p: Floats


@_summing
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@_summing
def _size(term: Floats, p: Floats) -> float:
    """Σ p |term|, to which the rounding of the term's mean is proportional."""
    total = 0.0
    for i in range(len(p)):
        total += p[i] * abs(term[i])
    return total


@_inner
def _smallest_size(term: Floats) -> float:
    """The smallest |term| that is not 0, or 1 if that is less."""
    smallest = 1.0
    for i in range(len(term)):
        smallest = min(smallest, abs(term[i]) if term[i] != 0 else 1.0)
    return smallest


@_summing
def _combine(terms: Floats, coefficients: Floats) -> Floats:
    """coefficients·terms at each atom."""
    combined = np.zeros(terms.shape[1])
    for j in range(len(coefficients)):
        if coefficients[j] != 0:
            for i in range(len(combined)):
                combined[i] += coefficients[j] * terms[j, i]
    return combined


@_inner
def _move(tilt: _Tilt, start: Floats, change: Floats, length: float) -> float:
    """Set log(p / p0) to start + length × change, and normalise. Return the log of the normaliser."""
    log_nominal, log_ratio, p = tilt
    for i in range(len(p)):
        log_ratio[i] = start[i] + length * change[i]
    log_normaliser = 0.0
    # A large shift is rounded, which a second round makes good.
    for _ in range(2):
        top, total = -math.inf, 0.0
        for i in range(len(p)):
            top = max(top, log_nominal[i] + log_ratio[i])
        for i in range(len(p)):
            p[i] = math.exp(log_nominal[i] + log_ratio[i] - top)
            total += p[i]
        shift = top + math.log(total)
        share = 1 / total
        for i in range(len(p)):
            p[i] *= share
            log_ratio[i] -= shift
        log_normaliser += shift
        if abs(shift) < 30:
            break
    return log_normaliser


@_inner
def _divergence(tilt: _Tilt) -> float:
    """Σ p r with r = log(p / p0). A small one is summed as Σ p0 (r eʳ − eʳ + 1), whose terms cannot cancel."""
    log_nominal, log_ratio, p = tilt
    divergence = _dot(p, log_ratio)
    if divergence > 1e-4:
        return divergence
    # Rounding leaves Σ p0 eʳ a little off one, which would count as divergence.
    excess = divergence = 0.0
    for i in range(len(p)):
        r = log_ratio[i]
        excess += -p[i] * math.expm1(-r) if r > 0 else math.exp(log_nominal[i]) * math.expm1(r)
    for i in range(len(p)):
        r = log_ratio[i] - excess
        if abs(r) < 1e-3:
            divergence += p[i] * r * r * (1 / 2 - r * (1 / 6 - r * (1 / 24 - r / 120)))
        else:
            divergence += p[i] * (r + math.expm1(-r)) if r > -1 else p[i] * (r - 1) + math.exp(log_nominal[i])
    return divergence


@_summing
def _covariance(terms: Floats, p: Floats) -> Floats:
    """The covariances of the terms under p."""
    mean, covariance = np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
    for j in range(len(terms)):
        mean[j] = _dot(terms[j], p)
        for k in range(j + 1):
            total, own, other = 0.0, mean[j], mean[k]
            for i in range(len(p)):
                total += p[i] * (terms[j, i] - own) * (terms[k, i] - other)
            covariance[j, k] = covariance[k, j] = total
    return covariance


@_inner
def _regress(covariance: Floats, target: Floats, active: Array, size: Floats) -> Floats:
    """Solve covariance · b = target on the active rows. A small ridge allows collinear and constant features."""
    matrix, solution, rows = covariance.copy(), target.copy(), len(target)
    for j in range(rows):
        matrix[j, j] += 1e-13 * matrix[j, j] + 1e-22 * size[j] * size[j] + 1e-300
    # Unlike Gauss–Jordan elimination, this leaves a small residual even where the matrix is nearly singular.
    for j in range(rows):
        for k in range(j + 1, rows):
            if active[j] and active[k]:
                factor = matrix[k, j] / matrix[j, j]
                solution[k] -= factor * solution[j]
                for column in range(j, rows):
                    matrix[k, column] -= factor * matrix[j, column]
    for j in range(rows - 1, -1, -1):
        for k in range(j + 1, rows):
            solution[j] -= matrix[j, k] * solution[k]
        solution[j] = solution[j] / matrix[j, j] if active[j] else 0.0
    return solution


@_inner
def _direction(covariance: Floats, miss: Floats, size: Floats, theta: Floats, bounds: Floats) -> Floats:
    """Newton's step for θ. A multiplier that is 0 may only move toward its violated bound."""
    active = np.zeros(len(theta), dtype=np.bool_)
    for j in range(1, len(theta)):
        active[j] = theta[j] != 0 or miss[j] != 0 or bounds[j, 0] == bounds[j, 1]
    while True:
        step, settled = _regress(covariance, miss, active, size), True
        for j in range(1, len(theta)):
            is_wrong_way = miss[j] == 0 or (step[j] < 0) != (miss[j] < 0)
            if settled and active[j] and theta[j] == 0 and is_wrong_way and bounds[j, 0] < bounds[j, 1]:
                active[j] = settled = False
        if settled:
            return step


@_inner
def _length_to_zero(theta: Floats, direction: Floats, bounds: Floats) -> float:
    """How far θ can go in a direction before the multiplier of an inequality changes sign."""
    length = math.inf
    for j in range(1, len(theta)):
        if theta[j] != 0 and theta[j] / direction[j] < 0 and bounds[j, 0] < bounds[j, 1]:
            length = min(length, -theta[j] / direction[j])
    return length


@_inner
def _advance(theta: Floats, direction: Floats, length: float) -> None:
    """Add length × direction to θ. A multiplier that this takes to 0 becomes exactly 0."""
    for j in range(len(theta)):
        theta[j] = 0.0 if length == -theta[j] / direction[j] else theta[j] + length * direction[j]


@_inner
def _safe_length(tilt: _Tilt, change: Floats, length: float) -> float:
    """The length, shortened so that no atom which has little mass now comes to swamp all the others."""
    mean = _dot(tilt.p, change)
    for i in range(len(change)):
        room = 2 - tilt.log_nominal[i] - tilt.log_ratio[i]
        if length * (change[i] - mean) > room:
            length = room / (change[i] - mean)
    return length


@_inner
def _misses(terms: Floats, bounds: Floats, theta: Floats, p: Floats, miss: Floats, size: Floats) -> bool:
    """Fill in how far each mean is from where it must be, and the size of its terms. Return whether all are met."""
    is_met = True
    for j in range(1, len(theta)):
        mean = _dot(terms[j], p)
        nearest = min(max(mean, bounds[j, 0]), bounds[j, 1])
        target = bounds[j, 0] if theta[j] > 0 else bounds[j, 1] if theta[j] < 0 else nearest
        size[j] = _size(terms[j], p) + abs(target)
        miss[j] = 0.0 if abs(target - mean) <= 2e-16 * size[j] else target - mean
        if (
            target == 0
            and size[j] <= _NEGLIGIBLE_MASS
            and size[j] <= _NEGLIGIBLE_MASS * _smallest_size(terms[j])
        ):
            miss[j] = 0.0
        is_met = is_met and abs(miss[j]) <= _TOLERANCE * size[j]
    return is_met


@_inner
def _search_line(tilt: _Tilt, change: Floats, slope: float, noise: float, longest: float) -> float:
    """Move the tilt along a change of its exponents until the dual has nearly stopped rising.

    ``slope`` is the dual's slope at the start, which rounding blurs by ``noise``. Return the length of
    the move, which is at most ``longest``, or NaN if none was found.
    """
    start, mean = np.zeros(len(change)), _dot(tilt.p, change)
    for i in range(len(change)):
        start[i] = tilt.log_ratio[i]
        change[i] -= mean
    length = _safe_length(tilt, change, min(1.0, longest))
    under, over = 0.0, math.inf
    for _ in range(_MOST_STEPS):
        gain = length * slope - _move(tilt, start, change, length)
        slope_there = slope - _dot(tilt.p, change)
        is_level = abs(slope_there) <= 0.25 * slope + noise and gain >= -1e-12 - length * noise
        if is_level or (slope_there > 0 and (length == longest or gain > 2 * _LARGEST_RADIUS)):
            return length
        under, over = (length, over) if slope_there > 0 else (under, length)
        if over == math.inf:
            length = min(8 * length, longest)
        elif over - under <= 1e-15 * over:
            return length
        else:
            length = math.sqrt(under) * math.sqrt(over) if under > 0 else over / 2
    return math.nan


@_inner
def _meet_bounds(terms: Floats, bounds: Floats, theta: Floats, tilt: _Tilt, size: Floats, most: float) -> int:
    """Move θ until every bound holds, and binds where θⱼ ≠ 0. No divergence exceeds ``most``.

    ``size`` is filled with the size of each bound's terms.
    """
    miss = np.zeros(len(theta))
    for _ in range(_MOST_STEPS):
        if _misses(terms, bounds, theta, tilt.p, miss, size):
            return _MET
        # By weak duality, every distribution that meets the bounds has at least this divergence.
        if _dot(tilt.p, tilt.log_ratio) + _dot(theta, miss) - _TOLERANCE * _size(theta, size) > most:
            return _IMPOSSIBLE
        direction = _direction(_covariance(terms, tilt.p), miss, size, theta, bounds)
        slope, noise = _dot(direction, miss), 1e-15 * _size(direction, size)
        longest = _length_to_zero(theta, direction, bounds)
        length = _search_line(tilt, _combine(terms, direction), slope, noise, longest)
        if not length > 0:
            break
        _advance(theta, direction, length)
    return _STUCK


@_inner
def _tangent(terms: Floats, theta: Floats, tilt: _Tilt, size: Floats) -> tuple[Floats, float]:
    """dθ/dβ while the binding means stay put, and the variance of x that their features do not explain."""
    beta, covariance = -theta[0], _covariance(terms, tilt.p)
    # At a large β few atoms keep mass, too few to fix the tangent. Regressing −log(p / p0) / β in place
    # of x then lets θ grow in proportion to β wherever it is free, which keeps the other atoms empty.
    is_proportional = beta > 0 and beta * beta * covariance[0, 0] >= 100
    if is_proportional:
        terms = terms.copy()
        for i in range(len(tilt.p)):
            terms[0, i] = -max(tilt.log_ratio[i], -2 * _LARGEST_RADIUS) / beta
        covariance = _covariance(terms, tilt.p)
    active = np.zeros(len(theta), dtype=np.bool_)
    for j in range(1, len(theta)):
        active[j] = theta[j] != 0
    tangent = _regress(covariance, covariance[0], active, size)
    # Where the features explain all of x, the ridge leaves a remainder that is not variance.
    variance = max((1 - 1e-11) * covariance[0, 0] - _dot(tangent, covariance[0]), 1e-300)
    for j in range(1, len(theta)):
        tangent[j] += theta[j] / beta if is_proportional else 0.0
    tangent[0] = -1.0
    return tangent, variance


@_inner
def _is_optimal(terms: Floats, bounds: Floats, radius: float, theta: Floats, tilt: _Tilt) -> bool:
    """Empty the atoms that a bound of 0 excludes. Then check the bounds, and the duality gap from θ alone."""
    p, miss, size = tilt.p, np.zeros(len(theta)), np.zeros(len(theta))
    for j in range(1, len(theta)):
        is_zero = bounds[j, 0] == 0 or bounds[j, 1] == 0
        if is_zero and _size(terms[j], p) <= _NEGLIGIBLE_MASS * _smallest_size(terms[j]):
            for i in range(len(p)):
                p[i] = p[i] if terms[j, i] == 0 else 0.0
    if not _misses(terms, bounds, theta, p, miss, size):
        return False
    exponents = _combine(terms, theta)
    shift = _move(_Tilt(tilt.log_nominal, np.zeros(len(p)), np.zeros(len(p))), exponents, exponents, 0.0)
    gap_times_beta = shift + radius - _dot(p, exponents) - _dot(theta, miss)
    scale = _dot(terms[0], p) + _smallest_size(terms[0])
    beta, rounding = -theta[0], 2e-16 * (1 + radius + _size(theta, size))
    return abs(gap_times_beta) + rounding <= 1e-9 * beta * scale + min(500 * rounding, 1e-9 * beta + 1e-12)


@_inner
def _solve_cell(terms: Floats, bounds: Floats, radius: float, theta: Floats, tilt: _Tilt) -> float:
    """Move θ from 0 and the tilt from the nominal to the optimum, and return the divergence.

    That is NaN if the search failed, and above the radius if no distribution in the ball meets the bounds.
    """
    size, most = np.zeros(len(theta)), 0.0
    for log_nominal in tilt.log_nominal:
        most = max(most, 1 - log_nominal)
    status = _meet_bounds(terms, bounds, theta, tilt, size, most)
    if status != _MET:
        return math.inf if status == _IMPOSSIBLE else math.nan
    least = divergence = _divergence(tilt) if _size(theta, size) else 0.0
    rounding = 2e-14 * max(radius, min(math.sqrt(radius), 1e8 * radius))
    if least > radius + rounding / 2 or radius == 0:
        return least
    smallest_x = _smallest_size(terms[0])
    under, over, growth, slack_beta = 0.0, math.inf, 4.0, math.inf
    for _ in range(_MOST_STEPS):
        beta, before = -theta[0], divergence
        direction, variance = _tangent(terms, theta, tilt, size)
        root, target = math.sqrt(2 * max(divergence - least, 0.0)), math.sqrt(2 * max(radius - least, 0.0))
        proposal = beta + (target - root) * root / (beta * variance) if root else target / math.sqrt(variance)
        if root < 0.01 * target:
            # This far below the radius, Newton's step may be mere rounding.
            proposal = max(proposal, 2 * beta)
        proposal = min(proposal, growth * beta + 4, 2 * slack_beta)
        if not under < proposal < over or (over < math.inf and abs(proposal - beta) > (over - under) * 0.9):
            proposal = (under + over) / 2 if over < math.inf else 2 * beta + 1e-12
        for j in range(len(theta)):
            direction[j] *= proposal - beta
        change = _combine(terms, direction)
        length = _safe_length(tilt, change, min(1.0, _length_to_zero(theta, direction, bounds)))
        _advance(theta, direction, length)
        # A long step starts afresh from θ, so that rounding does not pile up. The last ones must be smooth.
        if abs(theta[0] + beta) > 0.1 * beta:
            _move(tilt, _combine(terms, theta), change, 0.0)
        else:
            _move(tilt, tilt.log_ratio, change, length)
        if _meet_bounds(terms, bounds, theta, tilt, size, math.inf) != _MET:
            break
        beta, divergence = -theta[0], _divergence(tilt)
        slack_beta = max(radius / (_dot(terms[0], tilt.p) + smallest_x), 1.0) / _SLACK
        is_binding = abs(divergence - radius) <= 1e-10 * min(radius, beta) + rounding
        if is_binding or (divergence < radius and beta > slack_beta):
            if _is_optimal(terms, bounds, radius, theta, tilt):
                return radius if is_binding else divergence
            break
        under, over = (beta, over) if divergence < radius else (under, beta)
        growth = min(4 * growth, 1e3) if abs(divergence - before) < 1e-6 * radius else 4.0
    return math.nan


@compiled()
def _solve_cells(
    terms: Floats,
    log_nominal: Floats,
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
        tilt = _Tilt(log_nominal[atoms], np.zeros(len(p[atoms])), p[atoms])
        divergence[cell] = _solve_cell(terms[:, atoms].copy(), bounds[cell], radius[cell], theta[cell], tilt)


def _without_offset(batch: Batch, features: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    """The features (feature, atom) and their bounds (feature, side, cell), less what all atoms have in common.

    That offset is the point of a feature's range that is nearest to 0. A bound that every atom meets
    becomes infinite, and one that misses the range only by its own rounding is moved onto it.
    """
    low = np.array([batch.min(feature) for feature in features])
    high = np.array([batch.max(feature) for feature in features])
    lower, upper = bounds[:, :1], bounds[:, 1:]
    lower = np.where((lower > high) & (lower <= high + 1e-15 * np.abs(high)), high, lower)
    upper = np.where((upper < low) & (upper >= low - 1e-15 * np.abs(low)), low, upper)
    limits = np.stack([np.where(lower <= low, -np.inf, lower), np.where(upper >= high, np.inf, upper)], 1)
    offset = np.clip(0.0, low, high)
    with np.errstate(over="ignore"):
        return features - np.repeat(offset, batch.sizes, axis=1), limits - offset[:, None]


def _solve_binding(batch: Batch, radius: Floats, features: Floats, bounds: Floats) -> tuple[Solution, Floats]:
    """The solution and the prices, for positive masses and what ``_without_offset`` returns."""
    terms = np.vstack([batch.values - batch.spread(batch.min(batch.values)), features])
    span = batch.max(terms[0])
    # Powers of two scale without rounding.
    scale = np.ldexp(0.5, np.frexp([batch.max(np.abs(term)) for term in terms])[1])
    scale[0] = np.where(span > 0, span, 1.0)
    terms /= np.repeat(scale, batch.sizes, axis=1)
    limits = np.zeros((len(batch), len(terms), 2))
    with np.errstate(over="ignore"):
        # The scaled features lie within ±2, so a bound beyond ±4 says no more than one at ±4.
        limits[:, 1:] = np.clip(bounds / scale[1:, None], -4, 4).transpose(2, 0, 1)
    log_nominal = np.log(batch.mass)
    log_nominal -= batch.spread(batch.max(log_nominal))
    log_nominal -= batch.spread(log_sums(batch, log_nominal))
    theta, p, divergence = np.zeros((len(batch), len(terms))), np.exp(log_nominal), np.empty(len(batch))
    arrays = (np.ascontiguousarray(terms), log_nominal, batch.offsets, limits, radius)
    on_all_cores(lambda first, last: _solve_cells(*arrays, first, last, theta, p, divergence), batch.offsets)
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
    solution, prices = solve_kl(batch, radius), np.zeros((len(features), len(batch)))
    features, limits = _without_offset(batch, features, bounds)
    assert solution.probability is not None
    weighted = solution.probability * features
    means = np.array([batch.sum(row) for row in weighted])
    rounding = 1e-14 * np.array([batch.sum(np.abs(row)) for row in weighted])
    # A bound that was computed as a nominal mean carries the rounding of the feature's offset.
    rounding = rounding[:, None] + 4e-16 * np.abs(np.nan_to_num(bounds, posinf=0, neginf=0))[:, :, None]
    is_breached = (means + rounding[:, 0] < limits[:, 0]) | (means - rounding[:, 1] > limits[:, 1])
    if len(cells := np.flatnonzero(is_breached.any(axis=0))):
        own_radius = np.minimum(np.broadcast_to(radius, len(batch))[cells], _LARGEST_RADIUS)
        own_features = features[:, batch.atoms_of(cells)]
        part, prices[:, cells] = _solve_binding(
            batch.take(cells), own_radius, own_features, limits[..., cells]
        )
        solution.replace(batch, cells, part)
    return solution, prices
