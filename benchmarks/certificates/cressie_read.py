"""Hard cases for a Cressie-Read ball, and their worst cases in high precision by the textbook dual."""

import math
from collections.abc import Iterator, Sequence

import mpmath as mp
import numpy as np

FIVE = [0.0, 1.0, 2.0, 3.0, 4.0]
EVEN = [1.0] * 5

Case = tuple[Sequence[float], Sequence[float], float]


def hard_cases(power: float) -> Iterator[Case]:
    """Values, masses and a radius."""
    for radius in (1e-30, 1e-12, 1e-6, 0.1, 3.0, 1e3, 1e12):
        yield FIVE, EVEN, radius
    if power > 1e-3:
        product = power * (power - 1)
        saturation = math.expm1((power - 1) * math.log(5)) / product if product else math.log(5)
        yield FIVE, EVEN, saturation * (1 - 1e-9)
        yield FIVE, EVEN, saturation * (1 + 1e-9)
    yield np.multiply(FIVE, 1e150), EVEN, 0.1
    yield np.multiply(FIVE, -1e-150), EVEN, 0.1
    yield np.add(FIVE, 1e6), EVEN, 0.1
    for radius in (1e-9, 0.1, 800.0):
        for rare in (0.0, 1e-12, 1e-300):
            yield FIVE, [rare, 1, 1, 1, 1], radius
        yield [0, 1], [1, 1e-300], radius
        yield [0, 1, 2], [1e-300, 1e-150, 1], radius
        yield [0, 1], [9954, 46], radius
    yield [0, 0, 1, 1, 2], EVEN, 0.5
    yield [0, 1e-12, 1, 2, 3], EVEN, 1.2
    yield [-1e9, 0, 1], [1e-9, 1, 1], 0.1
    yield [0, 1, 1e9], [1, 1, 1e-9], 0.1


def exact_worst_mean(values: Sequence[float], masses: Sequence[float], radius: float, power: float) -> float:
    """The dual's maximum over its one variable η, by golden section in 70 digits (Duchi and Namkoong's form).

    With m = 1 + k (k − 1) δ and k* = k / (k − 1), the dual is η − m^(1/k) ‖(η − v)₊‖ in the k*-norm above the
    power 1, and η + m^(1/k) ‖v − η‖ for η below all values under it. The powers 0 and 1 are taken as limits.
    """
    with mp.workdps(70):
        k = mp.mpf(power) + (mp.mpf("1e-25") if power in (0, 1) else 0)
        total = mp.fsum(masses)
        held = [(mp.mpf(float(v)), mass / total) for v, mass in zip(values, masses, strict=True) if mass > 0]
        low = min(v for v, _ in held)
        span = max(v for v, _ in held) - low
        if (limit := 1 + k * (k - 1) * radius) <= 0 or span == 0:
            return float(low)
        sign = 1 if k > 1 else -1
        conjugate = k / (k - 1)

        def dual(log_distance: mp.mpf) -> mp.mpf:
            eta = sign * mp.exp(log_distance)
            moment = mp.fsum(mass * max(sign * (eta - (v - low) / span), 0) ** conjugate for v, mass in held)
            return eta - sign * limit ** (1 / k) * moment ** (1 / conjugate)

        # The dual has a slope of at most one where η nears the smallest value, so little is lost at the left end.
        left, right = mp.mpf(-40), mp.log(1e3 / abs(k - 1) + 1e3) - min(mp.log(radius), 0) / 2
        golden = (mp.sqrt(5) - 1) / 2
        inner = left + golden * (right - left)
        best = dual(inner)
        for _ in range(85):
            other = left + right - inner
            if (found := dual(other)) > best:
                inner, other, best = other, inner, found
            left, right = (other, right) if other < inner else (left, other)
        return float(low + span * max(best, 0))
