"""One cell's distribution p ∝ p0 exp(exponents), kept in logarithms, and its statistics."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Floats
from ..._core.compiled import subroutine

# No divergence exceeds the logarithm of the ratio of two floats, so a larger radius changes nothing.
LARGEST_RADIUS = 1500.0


class Tilt(NamedTuple):
    """A distribution p, with log p0 and log(p / p0), which stay finite where p0 or p underflows."""

    log_nominal: Floats
    log_ratio: Floats
    p: Floats


@subroutine(vectorised=True)
def dot(left: Floats, right: Floats) -> float:
    """Σ left × right."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@subroutine(vectorised=True)
def absolute_dot(term: Floats, p: Floats) -> float:
    """Σ p |term|, to which the rounding of the term's mean is proportional."""
    total = 0.0
    for i in range(len(p)):
        total += p[i] * abs(term[i])
    return total


@subroutine()
def smallest_size(term: Floats) -> float:
    """The smallest |term| that is not 0, or 1 if that is less."""
    smallest = 1.0
    for i in range(len(term)):
        smallest = min(smallest, abs(term[i]) if term[i] != 0 else 1.0)
    return smallest


@subroutine(makes_arrays=True, vectorised=True)
def combine(terms: Floats, coefficients: Floats) -> Floats:
    """coefficients·terms at each atom."""
    combined = np.zeros(terms.shape[1])
    for j in range(len(coefficients)):
        if coefficients[j] != 0:
            for i in range(len(combined)):
                combined[i] += coefficients[j] * terms[j, i]
    return combined


@subroutine()
def move(tilt: Tilt, start: Floats, change: Floats, length: float) -> float:
    """Set log(p / p0) to start + length × change, and normalise. Return the log of the normaliser."""
    log_nominal, log_ratio, p = tilt
    for i in range(len(p)):
        log_ratio[i] = start[i] + length * change[i]
    log_normaliser = 0.0
    # A large shift is rounded, which a second round makes good.
    for _ in range(2):
        top = -math.inf
        total = 0.0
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


@subroutine()
def safe_length(tilt: Tilt, change: Floats, length: float) -> float:
    """The length, shortened so that no atom which has little mass now comes to swamp all the others."""
    mean = dot(tilt.p, change)
    for i in range(len(change)):
        room = 2 - tilt.log_nominal[i] - tilt.log_ratio[i]
        if length * (change[i] - mean) > room:
            length = room / (change[i] - mean)
    return length


@subroutine()
def divergence_of(tilt: Tilt) -> float:
    """Σ p r with r = log(p / p0). A small one is summed as Σ p0 (r eʳ − eʳ + 1), whose terms cannot cancel."""
    log_nominal, log_ratio, p = tilt
    divergence = dot(p, log_ratio)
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


@subroutine(makes_arrays=True, vectorised=True)
def covariance_of(terms: Floats, p: Floats) -> Floats:
    """The covariances of the terms under p."""
    mean = np.zeros(len(terms))
    covariance = np.zeros((len(terms), len(terms)))
    for j in range(len(terms)):
        mean[j] = dot(terms[j], p)
        for k in range(j + 1):
            total = 0.0
            mean_j = mean[j]
            mean_k = mean[k]
            for i in range(len(p)):
                total += p[i] * (terms[j, i] - mean_j) * (terms[k, i] - mean_k)
            covariance[j, k] = covariance[k, j] = total
    return covariance
