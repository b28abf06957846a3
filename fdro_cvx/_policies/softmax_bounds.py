"""The augmented Lagrangian, by which a gradient ascent keeps bounds that depend on more than the actions' shares."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from .._core.arrays import Floats, Integers
from .constraints.feasible import Bound
from .objective import Objective

_FIRST_STIFFNESS = 30.0
_GREATEST_STIFFNESS = 1e7


class AugmentedLagrangian(Objective):
    """V(π) − Σ (max(0, λ + ρ g(π))² − λ²) / 2ρ, where g is a bound's excess and V is in units of its scale.

    After each ascent, `tighten` moves the multipliers λ, and raises the stiffness ρ if the excesses fall slowly.
    An excess is measured in the typical difference between the costs of one person's actions.
    """

    def __init__(self, objective: Objective, bounds: Sequence[Bound]) -> None:
        self.objective = objective.for_climbing()
        self.layout = objective.layout
        self.scale = objective.scale
        self.bounds = bounds
        self.savings = [bound.saving.for_climbing() for bound in bounds]
        self.limits = np.array([bound.limit for bound in bounds])
        self.units = np.array([bound.population @ np.ptp(bound.table, axis=1) or 1.0 for bound in bounds])
        self.multipliers = np.zeros(len(bounds))
        self.restart()

    def restart(self) -> None:
        """Forget the stiffness, before an ascent from other weights. The multipliers remain a good guess."""
        self.stiffness = _FIRST_STIFFNESS
        self._error = np.inf

    def _excesses(self, policy: Floats) -> tuple[Floats, list[Floats]]:
        """Each bound's excess, and the gradient of its negation."""
        savings, gradients = zip(*(saving(policy) for saving in self.savings), strict=True)
        slopes = [gradient / unit for gradient, unit in zip(gradients, self.units, strict=True)]
        return (-np.array(savings) - self.limits) / self.units, slopes

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        value, gradient = self.objective(policy)
        excesses, slopes = self._excesses(policy)
        prices = np.maximum(self.multipliers + self.stiffness * excesses, 0)
        charge = np.sum(prices**2 - self.multipliers**2) / (2 * self.stiffness)
        return value - self.scale * charge, gradient + self.scale * np.tensordot(prices, slopes, 1)

    def tighten(self, policy: Floats) -> float:
        """Update the multipliers at this policy, and return how far it is from a solution, in the objective's units."""
        errors = [each.tighten(policy) / each.scale for each in (self.objective, *self.savings)]
        step = np.maximum(self._excesses(policy)[0], -self.multipliers / self.stiffness)
        # The multipliers change in place, since the objective on a sample shares them.
        self.multipliers += self.stiffness * step
        error = float(np.abs(step).max())
        if error > max(self._error / 4, *errors):
            self.stiffness = min(4 * self.stiffness, _GREATEST_STIFFNESS)
        self._error = error
        return self.scale * max(error, *errors)

    def on_sample(self, contexts: Integers) -> Self | None:
        objective, *savings = (each.on_sample(contexts) for each in (self.objective, *self.savings))
        if objective is None or None in savings:
            return None
        sample = copy(self)
        sample.objective = objective
        sample.layout = objective.layout
        sample.savings = [saving for saving in savings if saving]
        return sample
