"""The built-in regression of a number on the context and the action."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._base.arrays import Floats
from ..sample import Sample
from .basis import Basis
from .corrections import LevelEffects, Trees
from .smooth import IDENTITY, LOG, Link, Smooth, fit_smooth


@dataclass(frozen=True, eq=False)
class Regression:
    """A smooth model, then corrections in turn. It works in units of ``(target − center) / scale``."""

    smooth: Smooth
    corrections: list[LevelEffects | Trees]
    center: float
    scale: float

    @classmethod
    def fit(
        cls, basis: Basis, sample: Sample, positions: Floats, target: Floats, actions: int, link: Link
    ) -> tuple[Self, Floats]:
        """The regression of a target that is not constant, and its fitted values."""
        center, scale = 0.0, sample.mean(target) if link is LOG else 1.0
        if link is IDENTITY:
            center = sample.mean(target)
            scale = np.sqrt(sample.mean((target - center) ** 2))
        target = (target - center) / scale
        smooth, mean = fit_smooth(basis, sample, positions, target, actions, link)
        corrections: list[LevelEffects | Trees] = []
        for column, axis in enumerate(basis.axes):
            if axis.crowded:
                corrections.append(LevelEffects.fit(column, sample, positions, target - mean, actions))
                mean = _corrected(mean, corrections[-1].at(positions, sample.action, mean), link)
        # A spread matters less to the worst case than a mean does, so it gets less time.
        if trees := Trees.fit(basis, sample, positions, mean, target - mean, 30 if link is LOG else 120):
            corrections.append(trees)
            mean = _corrected(mean, trees.at(positions, sample.action, mean), link)
        return cls(smooth, corrections, center, scale), center + scale * mean

    def table(self, positions: Floats) -> Floats:
        """The prediction (context, action)."""
        table = self.smooth.table(positions)
        if self.corrections:
            contexts, actions = table.shape
            positions, action = np.repeat(positions, actions, axis=1), np.tile(np.arange(actions), contexts)
            mean = table.ravel()
            for correction in self.corrections:
                mean = _corrected(mean, correction.at(positions, action, mean), self.smooth.link)
            table = mean.reshape(contexts, actions)
        return self.center + self.scale * table


def _corrected(mean: Floats, change: Floats, link: Link) -> Floats:
    """Add a correction, which may go most of the way to a bound of the link but never reaches it."""
    if link is IDENTITY:
        return mean + change
    if link is LOG:
        return np.maximum(mean + change, 0.1 * mean)
    return np.clip(mean + change, 0.02 * mean, 1 - 0.02 * (1 - mean))
