"""A Cressie-Read ball's dual: its time beside a KL ball's, and its error on hard cases."""

import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import fdro_cvx as fd

from ..certificates.cressie_read import exact_worst_mean, hard_cases
from .measure import Row, at_most, under

RADIUS = 0.1
POWERS = (-2, 0, 0.5, 1.001, 2, 3, 10)


def against_kl(values: np.ndarray, nominal: np.ndarray, distribution: bool) -> Iterator[Row]:
    """The best CPU time on one thread. The balls take turns, so that load slows all alike."""
    balls = [fd.KLBall(RADIUS), *(fd.CressieReadBall(RADIUS, power=power) for power in POWERS)]
    best = np.full(len(balls), np.inf)
    for _ in range(4):
        for place, ball in enumerate(balls):
            with patch("numba.config.NUMBA_NUM_THREADS", 1):
                start = time.process_time()
                fd.worst_case(values, ball, nominal=nominal, distribution=distribution)
                best[place] = min(best[place], time.process_time() - start)
    size = "{:,} × {:,}".format(*values.shape) + ("" if distribution else ", values only")
    for power, seconds in zip(POWERS, best[1:], strict=True):
        yield at_most(f"`CressieReadBall` of power {power:g}, {size}", "`KLBall`", seconds, best[0], 10)


def largest_error(power: float) -> float:
    """The largest miss on the hard cases, with and without the distribution, over the range of the values."""
    errors = []
    for values, nominal, radius in hard_cases(power):
        exact = exact_worst_mean(values, nominal, radius, power)
        for distribution in (True, False):
            ball = fd.CressieReadBall(radius, power=power)
            found = fd.worst_case(values, ball, nominal=nominal, method="dual", distribution=distribution)
            errors.append(abs(found.value.item() - exact) / np.ptp(values))
    return float(np.max(errors))


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    for atoms in (32, 4):
        values, nominal = random.random((100_000, atoms)), random.dirichlet(np.ones(atoms), 100_000)
        for distribution in (True, False):
            yield from against_kl(values, nominal, distribution)
    error = np.max([largest_error(power) for power in (*POWERS, -50, 1e-9, 1 - 1e-9, 1, 1.5, 200)])
    yield under("`CressieReadBall` on hard cases, error over the range", error, 1e-9, "{:.0e}".format)
