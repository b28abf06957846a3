"""The gradient ascent that finds a softmax's weights.

The ascent has several starts and ends within any bounds. Every start gets a short ascent, which is
called screening here. The best of them is then continued until it converges.
"""

from collections.abc import Callable

import numpy as np

from .._core.arrays import Array, Floats, Integers
from .._core.progress import progress
from .._data.features import FeatureMatrix
from .constraints.feasible import EXCESS, Feasible, NotFoundError, by_level
from .objective import Objective
from .softmax_bounds import AugmentedLagrangian

# Screening uses at least this penalty. It also holds the intercepts, which would otherwise run to a
# constant policy, where the gradient vanishes.
_SCREENING_PENALTY = 1e-4
# The most L-BFGS steps in one ascent.
_SCREENING_STEPS = 40
_FINAL_STEPS = 500
# The most ascents on a surrogate objective, which is corrected after each, and the error at which they stop.
_SCREENING_ROUNDS = 3
_FINAL_ROUNDS = 60
_SURROGATE_TOLERANCE = 1e-6
# With many contexts, screening uses a sample of this many for each feature, and never a smaller one than this.
_SAMPLED_FOR_EACH_FEATURE = 200
_SMALLEST_SAMPLE = 4_000
_BUDGET_TOLERANCE = 1e-11
# The most Newton steps that take the last weights inside the bounds, and the largest change of a weight in one.
_REPAIR_STEPS = 100
_LONGEST_REPAIR = 2.0


def softmax(scores: Floats, allowed: Array | None = None) -> Floats:
    """The probabilities exp(scores) / Σ exp(scores) along the first axis, which is fast when actions are few.

    Where an action is not ``allowed``, it is left out of the sum and has the probability 0.
    """
    scores = scores if allowed is None else np.where(allowed, scores, -np.inf)
    weights = np.exp(np.maximum(scores - scores.max(axis=0), -700))
    if allowed is not None:
        weights *= allowed
    weights /= weights.sum(axis=0)
    return weights


class Search:
    """The search for the softmax weights with the best objective.

    ``features`` has a row for each distinct combination of the policy's columns, and ``level`` is
    each context's row. Weights are (action, feature), and the first feature is the intercept. ``budgets`` are
    the costs (budget, action) and their limits. ``allowed`` is an (action, level) mask, and goes with no budgets.

    The budgets hold at every step: a Lagrange multiplier times each action's cost is taken off its
    score, with the smallest multipliers that meet the limits. That only moves the intercepts, so
    the policy stays a softmax.
    """

    def __init__(
        self,
        objective: Objective,
        features: FeatureMatrix,
        level: Integers,
        budgets: tuple[Floats, Floats],
        allowed: Array | None = None,
    ) -> None:
        self.allowed = allowed
        self.objective = objective.for_climbing()
        self.level = level
        self.costs, self.limits = budgets
        self.features = features
        self.share = np.bincount(level, objective.layout.context_probability)
        self.is_one_to_one = np.array_equal(level, np.arange(len(level)))
        self.shape = (len(objective.layout.actions), features.width)

    def _multiplier(self, scores: Floats, budget: int) -> float:
        """The smallest multiplier of one budget at which the policy with these scores meets it."""
        from scipy.optimize import brentq

        cost = self.costs[budget]
        limit = max(self.limits[budget], _BUDGET_TOLERANCE / 2)

        def excess(multiplier: float) -> float:
            spent = cost @ softmax(scores - multiplier * cost[:, None]) @ self.share
            return np.log(max(spent, 1e-300) / limit)

        if excess(0.0) <= 0:
            return 0.0
        high = 1.0
        while excess(high) > 0:
            high *= 4
        return brentq(excess, 0.0, high, xtol=1e-13)

    def _charged(self, scores: Floats, multipliers: Floats) -> Floats:
        """The scores (action, level) less each action's costs times the budgets' multipliers."""
        return scores - (multipliers @ self.costs)[:, None]

    def _multipliers(self, scores: Floats) -> Floats:
        """The multipliers at which all budgets are met, by coordinate descent on their convex dual."""
        multipliers = np.zeros(len(self.limits))
        for _ in range(1_000):
            for budget in range(len(multipliers)):
                multipliers[budget] = 0.0
                multipliers[budget] = self._multiplier(self._charged(scores, multipliers), budget)
            if len(multipliers) < 2:
                return multipliers
            excess = self.costs @ softmax(self._charged(scores, multipliers)) @ self.share - self.limits
            if np.where(multipliers > 0, np.abs(excess), excess).max() <= 100 * _BUDGET_TOLERANCE:
                return multipliers
        raise NotFoundError("The budgets leave a Softmax almost no room. Loosen one, or use Table(...).")

    def _within_budgets(self, weights: Floats) -> Floats:
        """The weights with the budgets' multipliers folded into the intercepts."""
        charges = self._multipliers(self.features.scores(weights)) @ self.costs
        return weights - np.outer(charges, np.eye(1, self.shape[1]))

    def _policy(self, weights: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The (context, action) table of these weights, and a function from a gradient in it to one in them."""
        scores = self.features.scores(weights)
        multipliers = self._multipliers(scores)
        policy = softmax(self._charged(scores, multipliers) if multipliers.any() else scores, self.allowed)

        def in_scores(in_policy: Floats) -> Floats:
            """Turn a gradient in the probabilities into one in the scores, by the chain rule."""
            product = policy * in_policy
            return product - policy * product.sum(axis=0)

        def in_weights(gradient: Floats) -> Floats:
            slope = in_scores(gradient.T if self.is_one_to_one else by_level(gradient, self.level).T)
            if len(binding := self.costs[multipliers > 0]):
                # The multipliers move with the scores so as to keep the binding budgets exactly spent.
                spending = np.array([in_scores(cost[:, None] * self.share) for cost in binding])
                response = np.linalg.lstsq(spending.sum(axis=2) @ binding.T, binding @ slope.sum(axis=1))[0]
                slope -= np.tensordot(response, spending, 1)
            return self.features.sums(slope)

        return policy.T if self.is_one_to_one else policy.T[self.level], in_weights

    def _value(self, weights: Floats) -> tuple[float, Floats]:
        """The objective at these weights and its gradient in them, both divided by the objective's scale."""
        policy, in_weights = self._policy(weights)
        value, gradient = self.objective(policy)
        return value / self.objective.scale, in_weights(gradient) / self.objective.scale

    def _ascend(self, start: Floats, penalty: Floats, steps: int) -> tuple[float, Floats]:
        """The penalised objective and the weights that L-BFGS reaches from ``start`` in at most ``steps``."""
        from scipy.optimize import minimize

        # Measuring from the start keeps the stopping rule blind to a constant in the rewards.
        origin = self._value(start)[0]

        def loss(flat: Floats) -> tuple[float, Floats]:
            weights = flat.reshape(self.shape)
            value, gradient = self._value(weights)
            return origin - value + np.sum(penalty * weights**2) / 2, (penalty * weights - gradient).ravel()

        options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-11, "gtol": 1e-8, "maxcor": 20}
        found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return origin - found.fun, found.x.reshape(self.shape)

    def _maximize(self, start: Floats, penalty: Floats, steps: int, rounds: int) -> tuple[float, Floats]:
        """The best penalised objective and its weights after at most ``rounds`` ascents.

        An exact objective needs one. A surrogate that was too high where an ascent ended is made
        exact there, and the ascent is repeated.
        """
        best = (-np.inf, start)
        for _ in range(rounds):
            value, weights = self._ascend(best[1], penalty, steps)
            excess = self.objective.tighten(self._policy(weights)[0]) / self.objective.scale
            best = max(best, (value - excess, weights), key=lambda found: found[0])
            if excess <= _SURROGATE_TOLERANCE:
                break
        return best

    def _for_screening(self, random: np.random.Generator) -> "Search":
        """This search on a sample of the contexts, or itself if they are few or the objective needs them all."""
        size = max(_SMALLEST_SAMPLE, _SAMPLED_FOR_EACH_FEATURE * self.shape[1])
        if len(self.share) < 2 * size:
            return self
        drawn = random.choice(len(self.level), size, p=self.objective.layout.context_probability)
        if (objective := self.objective.on_sample(drawn)) is None:
            return self
        features = self.features.take(self.level[drawn])
        allowed = None if self.allowed is None else self.allowed[:, self.level[drawn]]
        return type(self)(objective, features, np.arange(size), (self.costs, self.limits), allowed)

    def best(self, penalty: float, restarts: int, random: np.random.Generator) -> Floats:
        """The best weights that are found from the uniform policy and ``restarts - 1`` random starts."""
        from threadpoolctl import threadpool_limits

        screening_penalty = np.full(self.shape[1], max(penalty, _SCREENING_PENALTY))
        screening_penalty[0] = _SCREENING_PENALTY
        final_penalty = np.where(np.arange(self.shape[1]) > 0, penalty, 0.0)
        # At this standard deviation of the weights, a typical score has one of 2.
        deviation = 2 / np.sqrt(self.share @ self.features.squared_norms())
        starts = [np.zeros(self.shape), *random.normal(0, deviation, (restarts - 1, *self.shape))]
        # The products are too thin for BLAS threads, which would only fight the dual kernel's.
        with progress("Learning the policy", restarts + 2) as advance, threadpool_limits(1, "blas"):
            screening = self._for_screening(random)
            screened = []
            for start in starts:
                value, weights = screening._maximize(
                    start, screening_penalty, _SCREENING_STEPS, _SCREENING_ROUNDS
                )
                if screening is not self:
                    value = self._value(weights)[0] - np.sum(screening_penalty * weights**2) / 2
                screened.append((value, weights))
                advance()
            start = max(screened, key=lambda found: found[0])[1]
            return self._within_budgets(self._maximize(start, final_penalty, _FINAL_STEPS, _FINAL_ROUNDS)[1])


class _BoundedSearch(Search):
    """The search on an `AugmentedLagrangian`, for bounds that the intercepts alone may not be able to keep."""

    objective: AugmentedLagrangian

    def _maximize(self, start: Floats, penalty: Floats, steps: int, rounds: int) -> tuple[float, Floats]:
        """The penalised Lagrangian and its weights after at most ``rounds`` ascents, each at better multipliers."""
        self.objective.restart()
        for _ in range(rounds):
            value, start = self._ascend(start, penalty, steps)
            if self.objective.tighten(self._policy(start)[0]) <= _SURROGATE_TOLERANCE * self.objective.scale:
                break
        return value, start

    def best(self, penalty: float, restarts: int, random: np.random.Generator) -> Floats:
        """The best weights found. An ascent ends only near the bounds, so Newton's method then takes them inside."""
        weights = super().best(penalty, restarts, random)
        bounds = self.objective.bounds
        is_held = np.zeros(len(bounds), dtype=bool)
        for _ in range(_REPAIR_STEPS):
            policy, in_weights = self._policy(weights)
            tangents = [bound.tangent(bound.costs(policy)) for bound in bounds]
            excess = np.array([tangent.excess(tangent.costs(policy)) for tangent in tangents])
            if excess.max() <= 0:
                break
            # A bound that was mended is held where it is, or the next step could break it again.
            is_held |= excess > 0
            slopes = [in_weights(tangents[place].row).ravel() for place in np.flatnonzero(is_held)]
            step = np.linalg.lstsq(slopes, np.minimum(-excess[is_held] - _BUDGET_TOLERANCE, 0), rcond=1e-10)[
                0
            ]
            if excess.max() <= EXCESS and np.abs(step).max() > _LONGEST_REPAIR / 4:
                # The limit is the least possible, which a softmax can only approach.
                break
            weights = weights + step.reshape(self.shape) / max(np.abs(step).max() / _LONGEST_REPAIR, 1)
        else:
            raise NotFoundError("Its scores may be too simple for that. Loosen a limit, or use Table(...).")
        return self._within_budgets(weights)


def search_for(objective: Objective, features: FeatureMatrix, level: Integers, feasible: Feasible) -> Search:
    """The search that suits the constraints. The intercepts keep the plain bounds, if there is no mask."""
    allowed = feasible.allowed_by_level(level)
    plain = [bound for bound in feasible.bounds if bound.is_plain and allowed is None]
    costs = np.reshape([bound.cost for bound in plain], (len(plain), objective.layout.shape[1]))
    given = (
        features,
        level,
        (costs, np.array([bound.limit for bound in plain])),
        None if allowed is None else allowed.T,
    )
    if others := [bound for bound in feasible.bounds if bound not in plain]:
        return _BoundedSearch(AugmentedLagrangian(objective, others), *given)
    return Search(objective, *given)
