"""What learning maximises: a function of the policy's table, with its gradient."""

from dataclasses import replace

import numpy as np

from .._core.arrays import Floats, Integers
from .._core.solution import Solution
from .._rewards.layout import Layout
from .._sets.base import UncertaintySet
from .._worst_case.engine import solve
from .._worst_case.problem import Problem, Radii, resolve_radii


class Objective:
    """A value to maximise, in the package's sign. ``scale`` is about the range of its values."""

    layout: Layout
    scale: float
    # Only for a concave objective does a tangent plane bound what any other policy could gain.
    is_concave = False

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        """The value of a (context, action) table, and its gradient in the same shape."""
        raise NotImplementedError

    def for_climbing(self) -> "Objective":
        """What to give a method that needs hundreds of gradients: itself, or a quick stand-in from above."""
        return self

    def on_sample(self, contexts: Integers) -> "Objective | None":
        """The objective on an evenly weighted draw of the contexts, if it has a meaning there."""
        return None

    def tighten(self, policy: Floats) -> float:
        """Make a stand-in exact at this policy, and return by how much it was too high there."""
        return 0.0


def context_radii(context_set: UncertaintySet) -> list[Radii]:
    """The context set's radii at each step of its sweep."""

    def refuse(_: object) -> Floats:
        raise ValueError(
            "There is one distribution of contexts, so its radius is a number or a list, not a DataArray. "
            "To bound groups one by one, use Moment or RatioBound."
        )

    return resolve_radii(context_set, refuse)


def context_problem(layout: Layout, context_set: UncertaintySet, radii: Radii, values: Floats) -> Problem:
    """The context layer, for each row of the contexts' ``values``."""
    return Problem(context_set, layout.context_supports(values), radii)


class RobustObjective(Objective):
    """V(π) = min over p in the context set of Σ p(x) Σ π(a|x) Q(x, a)  (Eq. 7).

    It is concave in π, and its gradient is p*(x) Q(x, a), with p* the worst-case contexts.
    """

    is_concave = True

    def __init__(self, layout: Layout, q: Floats, context_set: UncertaintySet, radii: Radii) -> None:
        if np.isnan(q).any():
            raise ValueError(
                f"The worst-case reward of {layout.describe(int(np.argmax(np.isnan(q))))} could not be found, so "
                "no policy can be learned. Loosen the reward set, which may be barely feasible."
            )
        self.layout, self.q, self.scale = layout, q, float(np.ptp(q)) or 1.0
        self.problem = context_problem(layout, context_set, radii, np.zeros(len(q)))
        self.is_pairwise = any(part._is_pairwise for part in context_set._parts)

    def worst(self, values: Floats) -> Solution:
        """The worst-case contexts for the given values of the contexts."""
        return solve(self.problem.with_batch(self.problem.batch.with_values(values)))

    def population(self, values: Floats) -> tuple[float, Floats]:
        """The worst mean of the contexts' values, and the population that has it."""
        solution = self.worst(values)
        if solution.probability is None or np.isnan(solution.value[0]):
            raise ValueError("No feasible population was found in the context set. Loosen its constraints.")
        return float(solution.value[0]), solution.probability

    def context_values(self, policy: Floats) -> Floats:
        """Σ π(a|x) Q(x, a) for each context."""
        return np.einsum("xa,xa->x", policy, self.q)

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        value, population = self.population(self.context_values(policy))
        return value, population[:, None] * self.q

    def on_sample(self, contexts: Integers) -> Objective | None:
        context_set = self.problem.uncertainty_set
        if not all(part._can_pool for part in context_set._parts):
            return None
        drawn, even = self.layout.contexts.take(contexts), np.full(len(contexts), 1 / len(contexts))
        layout = replace(self.layout, contexts=drawn, context_probability=even, index=None)
        sample = RobustObjective(layout, self.q[contexts], context_set, self.problem.radii)
        sample.scale = self.scale
        return sample

    def for_climbing(self) -> Objective:
        is_slow = self.is_pairwise or self.worst(self.q.mean(axis=1)).bound is not None
        return _KnownPopulations(self) if is_slow else self


class _KnownPopulations(Objective):
    """The worst of the populations found so far, for a set whose every solve is slow."""

    # A soft minimum rounds the kinks. This is its width, as a share of the range of Q.
    _SOFTNESS = 2e-5

    def __init__(self, exact: RobustObjective) -> None:
        self.exact, self.layout, self.scale = exact, exact.layout, exact.scale
        self.populations = exact.population(exact.q.mean(axis=1))[1][None]

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        means, width = self.populations @ self.exact.context_values(policy), self._SOFTNESS * self.scale
        weights = np.exp((means.min() - means) / width)
        population = weights @ self.populations / weights.sum()
        return means.min() - width * np.log(weights.sum()), population[:, None] * self.exact.q

    def tighten(self, policy: Floats) -> float:
        believed, (value, population) = (
            self(policy)[0],
            self.exact.population(self.exact.context_values(policy)),
        )
        self.populations = np.vstack([self.populations, population])
        return believed - value
