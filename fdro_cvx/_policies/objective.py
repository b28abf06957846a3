"""What learning maximises: a function of the policy's table, with its gradient."""

from dataclasses import replace
from typing import Self

import numpy as np

from .._core.arrays import Array, Floats, Integers
from .._core.solution import Solution
from .._factored import context_values, robust_value, value_gradient
from .._primal.shortfall import Shortfall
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

    def without_randomising(self) -> "Objective":
        """An objective that equals this one on the policies that take one action for certain in each context."""
        return self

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


def refuse_unsolved(layout: Layout, q: Floats) -> None:
    """Refuse to learn from a table Q that has a gap."""
    if np.isnan(q).any():
        raise ValueError(
            f"The worst-case reward of {layout.describe(int(np.argmax(np.isnan(q))))} could not be found, so "
            "no policy can be learned. Loosen the reward set, which may be barely feasible."
        )


class RobustObjective(Objective):
    """A policy's guarantee V(π) of Eq. 7, given every pair's worst-case reward ``q``.

    A subclass may take a ``shortfall`` off each context's value Σₐ π Q.
    """

    is_concave = True
    shortfall: Shortfall | None = None

    def __init__(self, layout: Layout, q: Floats, context_set: SetAtRadius) -> None:
        refuse_unsolved(layout, q)
        self.layout = layout
        self.q = q
        self.scale = float(np.ptp(q)) or 1.0
        self.context_set = context_set
        self._nominal = layout.population

    def values(self, policy: Floats) -> Floats:
        """The value of each context under a (context, action) table."""
        return context_values(policy, self.q)

    def slopes(self, policy: Floats) -> Floats:
        """The gradient of each context's value in that context's probabilities."""
        return self.q if self.shortfall is None else self.q + self.shortfall.slopes(policy)

    def best_in_each_context(self, allowed: Array | bool = True) -> Floats:
        """The table of ``allowed`` pairs that is best in every context, and so whatever the population."""
        return np.eye(self.layout.shape[1])[np.where(allowed, self.q, -np.inf).argmax(axis=1)]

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
        value, population = self.population(self.values(policy))
        return value, value_gradient(population, self.slopes(policy))

    def as_guarantee(self) -> "RobustObjective":
        return self

    def action_values(self) -> Floats:
        return self.q

    def _on(self, layout: Layout, contexts: Integers) -> Self:
        return type(self)(layout, self.q[contexts], self.context_set)

    def on_sample(self, contexts: Integers) -> Objective | None:
        if not self.context_set.uncertainty_set._can_pool:
            return None
        drawn = self.layout.contexts.take(contexts)
        even = np.full(len(contexts), 1 / len(contexts))
        layout = replace(self.layout, contexts=drawn, context_probability=even, index=None)
        sample = self._on(layout, contexts)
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
        means = self.populations @ self.exact.values(policy)
        width = self._SOFTNESS * self.scale
        weights = np.exp((means.min() - means) / width)
        population = weights @ self.populations / weights.sum()
        gradient = value_gradient(population, self.exact.slopes(policy))
        return means.min() - width * np.log(weights.sum()), gradient

    def tighten(self, policy: Floats) -> float:
        surrogate_value = self(policy)[0]
        value, population = self.exact.population(self.exact.values(policy))
        self.populations = np.vstack([self.populations, population])
        return surrogate_value - value
