"""Problems with extreme masses and units, and their KL worst case in decimal arithmetic."""

from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from typing import NamedTuple

import numpy as np
import pytest


class Exact(NamedTuple):
    value: float
    nominal_value: float
    multiplier: float
    divergence: float
    probability: np.ndarray


def exact_kl(values, mass, radius):
    """Bisect on log α until the tilt's divergence is the radius, with 30 digits more than the radius needs."""
    digits = 30 - min(Decimal(radius).adjusted(), 0)
    with localcontext(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN):
        low = Decimal(min(v for v, m in zip(values, mass, strict=True) if m > 0))
        above = np.array([max(Decimal(v) - low, Decimal(0)) for v in values])
        nominal = np.array([Decimal(m) for m in mass])
        nominal /= nominal.sum()

        def tilt(alpha):
            weight = nominal * np.exp(-np.minimum(above / alpha, Decimal(10_000)))
            p = weight / weight.sum()
            return p, -(p @ above) / alpha - weight.sum().ln()

        at_low = nominal * (above == 0)
        if radius == 0:
            p, alpha, divergence = nominal, np.inf, 0
        elif Decimal(radius) >= -at_low.sum().ln():
            p, alpha, divergence = at_low / at_low.sum(), 0, -at_low.sum().ln()
        else:
            small, large = above[above > 0].min() / 5000, above.max() / Decimal(radius).sqrt()
            while large / small > 1 + Decimal("1e-15"):
                alpha = (small * large).sqrt()
                p, divergence = tilt(alpha)
                small, large = (alpha, large) if divergence > radius else (small, alpha)
        numbers = low + p @ above, low + nominal @ above, alpha, divergence
        return Exact(*map(float, numbers), p.astype(float))


@pytest.fixture(scope="session")
def exact():
    return exact_kl


def draw_extreme(random):
    size = random.integers(2, 7)
    shapes = [
        random.normal(size=size),
        random.integers(0, 3, size) + 2.0**31 * random.integers(2),
        10 ** random.uniform(-40, 40, size) * random.choice([-1, 1, 1], size),
    ]
    values = shapes[random.integers(3)] * 10.0 ** random.choice([0, 0, -150, 150])
    least, most = [(-60, 0), (-320, 0), (-323, -300), (-320, 307.5), (-30, 30)][random.integers(5)]
    mass = 10 ** random.uniform(least, most, size)
    mass[random.integers(size, size=2)] = 10.0**most * random.uniform(0.1, 1, 2) ** random.integers(2)
    if random.random() < 0.3:
        mass[np.argsort(mass)[-2]] = random.choice([0, 10.0**least])
    radii = [10 ** random.uniform(*powers) for powers in [(-3, 1), (-3, 1), (1, 3.3), (-16, -3), (-70, -16)]]
    return values, mass, random.choice([*radii, random.choice([0, np.inf, 1e300])])


@pytest.fixture(scope="session")
def extreme_problem():
    """Masses from 1e-323 to 1e307 in one cell, values from 1e-190 to 1e190, and radii from 0 to infinity."""
    return draw_extreme
