"""What learning maximises: a function of the policy's table, with its gradient."""

from dataclasses import replace

import numpy as np

from .._core.arrays import Floats, Integers
from .._core.solution import Solution
from .._factored import context_values, robust_value, value_gradient
from .._rewards.layout import Layout
from .._sets.base import UncertaintySet
from .._worst_case.problem import SetAtRadius, sweep_steps


class Objective:
    """A value to maximise, in the package's sign. ``scale`` is about the range of its values."""

    layout: Layout
    scale: float
    # Only for a concave objective does a tangent plane bound what any other policy could gain.
    is_concave = False

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        """The value of a (context, action) table, and its gradient in the same shape."""
        raise NotImplementedError

    def as_guarantee(self) -> "RobustObjective | None":
        """The objective as the worst mean of a table Q over a set of populations, if it has that form.

        Such an objective is maximised by one convex program, and may ignore some contexts altogether.
        """
        return None

    def action_values(self) -> Floats:
        """How good each action is for one person of each context, up to an increasing affine map.

        Without a table Q, that is the gradient at the uniform policy over the context's share.
        """
        uniform = np.full(self.layout.shape, 1 / self.layout.shape[1])
        return self(uniform)[1] / self.scale / np.maximum(self.layout.context_probability, 1e-300)[:, None]

    def for_climbing(self) -> "Objective":
        """What to give a method that needs hundreds of gradients: itself, or a quick surrogate from above."""
        return self

    def on_sample(self, contexts: Integers) -> "Objective | None":
        """The objective on an evenly weighted draw of the contexts, if it has a meaning there."""
        return None

    def tighten(self, policy: Floats) -> float:
        """Make a surrogate exact at this policy, and return by how much it was too high there."""
        return 0.0


def context_steps(context_set: UncertaintySet) -> list[SetAtRadius]:
    """The context set at each step of its sweep."""

    def refuse(_: object) -> Floats:
        raise ValueError(
            "There is one distribution of contexts, so its radius is a number or a list, not a DataArray. "
            "To bound groups one by one, use Moment or RatioBound."
        )

    return sweep_steps(context_set, refuse)


class RobustObjective(Objective):
    """A policy's guarantee V(π) of Eq. 7, given every pair's worst-case reward ``q``."""

    is_concave = True

    def __init__(self, layout: Layout, q: Floats, context_set: SetAtRadius) -> None:
        if np.isnan(q).any():
            raise ValueError(
                f"The worst-case reward of {layout.describe(int(np.argmax(np.isnan(q))))} could not be found, so "
                "no policy can be learned. Loosen the reward set, which may be barely feasible."
            )
        self.layout = layout
        self.q = q
        self.scale = float(np.ptp(q)) or 1.0
        self.context_set = context_set
        self._nominal = layout.population

    def worst(self, values: Floats) -> Solution:
        """The worst-case contexts for the given values of the contexts."""
        return robust_value(values, self._nominal, self.context_set)

    def population(self, values: Floats) -> tuple[float, Floats]:
        """The worst mean of the contexts' values, and the population that has it."""
        solution = self.worst(values)
        if solution.probability is None or np.isnan(solution.value[0]):
            raise ValueError("No feasible population was found in the context set. Loosen its constraints.")
        return float(solution.value[0]), solution.probability

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        value, population = self.population(context_values(policy, self.q))
        return value, value_gradient(population, self.q)

    def as_guarantee(self) -> "RobustObjective":
        return self

    def action_values(self) -> Floats:
        return self.q

    def on_sample(self, contexts: Integers) -> Objective | None:
        if not self.context_set.uncertainty_set._can_pool:
            return None
        drawn = self.layout.contexts.take(contexts)
        even = np.full(len(contexts), 1 / len(contexts))
        layout = replace(self.layout, contexts=drawn, context_probability=even, index=None)
        sample = RobustObjective(layout, self.q[contexts], self.context_set)
        sample.scale = self.scale
        return sample

    def for_climbing(self) -> Objective:
        is_slow = (
            self.context_set.uncertainty_set._is_pairwise or self.worst(self.q.mean(axis=1)).bound is not None
        )
        return _KnownPopulations(self) if is_slow else self


class _KnownPopulations(Objective):
    """The worst of the populations found so far, for a set whose every solve is slow."""

    # A soft minimum rounds the kinks. This is its width, as a share of the range of Q.
    _SOFTNESS = 2e-5

    def __init__(self, exact: RobustObjective) -> None:
        self.exact = exact
        self.layout = exact.layout
        self.scale = exact.scale
        self.populations = exact.population(exact.q.mean(axis=1))[1][None]

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        means = self.populations @ context_values(policy, self.exact.q)
        width = self._SOFTNESS * self.scale
        weights = np.exp((means.min() - means) / width)
        population = weights @ self.populations / weights.sum()
        return means.min() - width * np.log(weights.sum()), value_gradient(population, self.exact.q)

    def tighten(self, policy: Floats) -> float:
        surrogate_value = self(policy)[0]
        value, population = self.exact.population(context_values(policy, self.exact.q))
        self.populations = np.vstack([self.populations, population])
        return surrogate_value - value
