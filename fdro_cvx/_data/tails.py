"""The transform that keeps a numeric column's outliers and long tails from swamping its other values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.arrays import Array, Floats, Integers

# At most this share of the weight at either end can be outliers.
_MOST_OUTLYING = 0.1
# How far the bounds lie beyond the ordinary values, as a share of their range. The first leaves room for new
# rows. The second is for an end that has outliers, which then stay distinct but have little leverage.
_OPEN_MARGIN = 1.0
_OUTLIER_MARGIN = 0.05
# The range of the middle 98% over that of the middle half. It is 3.4 for a normal column and 4.2 for an
# exponential one. A column above the first limit is compressed until it is below the second.
_LONG_TAILS = 5.5
_SHORT_TAILS = 3.8
# It is also compressed until one quartile is at most so many times as far from the median as the other.
_MOST_SKEW = 1.5
# The least width, as a share of the range of the narrowest quarter.
_LEAST_WIDTH = 0.25


@dataclass(frozen=True)
class Tails:
    """Clips x to [lower, upper] and, if ``width`` is finite, maps it to origin + width × asinh((x − origin) / width).

    That map is nearly the identity within ``width`` of ``origin``, and logarithmic beyond. The defaults
    change nothing.
    """

    lower: float = -np.inf
    upper: float = np.inf
    origin: float = 0.0
    width: float = np.inf

    @classmethod
    def fit(cls, values: Floats, mass: Array) -> Self:
        """The transform for distinct increasing values, each of which has a positive mass."""
        if len(values) < 2:
            return cls()
        first, last = _ordinary(values, mass)
        spread = values[last] - values[first]
        lower = values[first] - spread * (_OUTLIER_MARGIN if first > 0 else _OPEN_MARGIN)
        upper = values[last] + spread * (_OUTLIER_MARGIN if last < len(values) - 1 else _OPEN_MARGIN)
        return cls(
            float(lower), float(upper), *_compression(values[first : last + 1], mass[first : last + 1])
        )

    def __call__(self, numbers: Floats) -> Floats:
        """The transformed numbers, in the column's own units. NaN stays NaN."""
        clipped = np.clip(numbers, self.lower, self.upper)
        if np.isinf(self.width):
            return clipped
        return self.origin + self.width * np.arcsinh((clipped - self.origin) / self.width)


def _places(mass: Floats, levels: Floats | list[float]) -> Integers:
    """The place of the quantile at each level, among increasing values with these masses."""
    below = np.cumsum(mass)
    return np.searchsorted(below, np.multiply(levels, below[-1]))


def _ordinary(values: Floats, mass: Floats) -> tuple[int, int]:
    """The places of the least and the greatest value that no wide gap parts from the bulk.

    The bulk is the middle of the mass, and also the nearer half of the distinct values, so that it is more
    than the zeros of a column that has little else. A gap is wide if it exceeds half the range of the
    values inside it, or more where those are few.
    """
    low, median, high = _places(mass, [_MOST_OUTLYING, 0.5, 1 - _MOST_OUTLYING])
    distance = np.abs(values - values[median])
    near = np.flatnonzero(distance <= np.partition(distance, len(values) // 2)[len(values) // 2])
    first = int(min(low, near[0]))
    last = int(max(high, near[-1]))

    def reach(outwards: Floats, bulk: int) -> int:
        """How many values come before the first wide gap, when the first ``bulk`` of them are ordinary."""
        inside = np.arange(bulk, len(outwards))
        wide = np.diff(outwards[bulk - 1 :]) > (outwards[bulk - 1 : -1] - outwards[0]) * (0.5 + 10 / inside)
        return int(inside[wide][0]) if wide.any() else len(outwards)

    last = first + reach(values[first:], last - first + 1) - 1
    first = last - reach(-values[last::-1], last - first + 1) + 1
    return first, last


def _compression(values: Floats, mass: Floats) -> tuple[float, float]:
    """The origin, where the values are densest, and the widest width that makes them short-tailed and even."""
    # The commonest value counts for at most a quarter, so that the shape of the others shows.
    mass = mass.astype(float)
    commonest = mass.argmax()
    mass[commonest] = min(mass[commonest], np.delete(mass, commonest).sum() / 3)
    quantiles = values[_places(mass, [0.01, 0.25, 0.5, 0.75, 0.99])]
    steps = np.diff(quantiles)
    if not steps.sum() > _LONG_TAILS * steps[1:3].sum() > 0:
        return 0.0, np.inf
    grid = values[_places(mass, np.linspace(0.01, 0.99, 21))]
    origin = grid[1 + np.argmin(grid[2:] - grid[:-2])]
    width = steps.sum()
    least = _LEAST_WIDTH * steps[steps > 0].min()
    while width > least:
        steps = np.diff(np.arcsinh((quantiles - origin) / width))
        middle = steps[1:3]
        if steps.sum() <= _SHORT_TAILS * middle.sum() and middle.max() <= _MOST_SKEW * (
            middle.min() or np.inf
        ):
            break
        width /= 2
    return float(origin), float(width)
