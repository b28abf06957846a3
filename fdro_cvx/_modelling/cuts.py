"""Planes that lie above the worst mean. The mean under any one distribution of the set is such a plane."""

import numpy as np

from .._core.arrays import Floats


class Cuts:
    """Cut k is  heights[k] + slopes[k]·(z − places[k]),  as a function of the features z."""

    def __init__(self, features: int) -> None:
        self.heights = np.zeros(0)
        self.slopes = np.zeros((0, features))
        self._places = np.zeros((0, features))
        self._idle = np.zeros(0, dtype=int)

    def add(self, height: float, slope: Floats, place: Floats) -> None:
        """Keep one more cut."""
        self.heights = np.append(self.heights, height)
        self.slopes = np.vstack([self.slopes, slope])
        self._places = np.vstack([self._places, place])
        self._idle = np.append(self._idle, 0)

    def at(self, features: Floats) -> Floats:
        """The height of each cut at these features."""
        return self.heights + np.sum(self.slopes * (features - self._places), axis=1)

    def forget_idle(self, weights: Floats, patience: int) -> None:
        """Note which cuts had weight in a step, and drop those that have had none for ``patience`` steps."""
        self._idle = np.where(weights > 1e-6, 0, self._idle + 1)
        kept = self._idle < patience
        self.heights = self.heights[kept]
        self.slopes = self.slopes[kept]
        self._places = self._places[kept]
        self._idle = self._idle[kept]
