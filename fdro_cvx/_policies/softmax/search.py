"""Gradient ascent on a softmax policy's weights, from several starts and within budgets."""

import numpy as np

from ..._base.arrays import Floats, Integers
from ..._base.progress import progress
from ..objective import Objective

# Starts are compared after a short climb under at least this penalty. It also holds the intercepts,
# which would otherwise run to a constant policy, where the gradient vanishes.
_SCOUTING_PENALTY = 1e-4
_SCOUTING_STEPS, _FINAL_STEPS = 40, 500
_SCOUTING_ROUNDS, _FINAL_ROUNDS = 3, 60
_SETTLED = 1e-6
# With many contexts, the starts climb on a draw of this many for each feature.
_DRAWN_FOR_EACH_FEATURE, _LEAST_DRAWN = 200, 4_000
_BUDGET_TOLERANCE = 1e-11


def softmax(scores: Floats) -> Floats:
    """Probabilities along the first axis, which is the fast one to reduce when actions are few."""
    weights = np.exp(np.maximum(scores - scores.max(axis=0), -700))
    weights /= weights.sum(axis=0)
    return weights


class Search:
    """Weights are (action, 1 + feature), with the intercept first. ``level`` is each context's row of features.

    Budgets hold at every step: a price times each action's cost is taken off its score, with the
    least prices that meet the limits. That only moves the intercepts, so the policy stays a softmax.
    """

    def __init__(
        self, objective: Objective, features: Floats, level: Integers, budgets: tuple[Floats, Floats]
    ) -> None:
        self.objective, self.level, (self.costs, self.limits) = objective.for_climbing(), level, budgets
        self.features = np.vstack([np.ones(len(features)), features.T])
        self.share = np.bincount(level, objective.layout.context_probability)
        self.is_one_to_one = np.array_equal(level, np.arange(len(level)))
        self.shape = (len(objective.layout.actions), len(self.features))

    def _price(self, scores: Floats, budget: int) -> float:
        from scipy.optimize import brentq

        cost, limit = self.costs[budget], max(self.limits[budget], _BUDGET_TOLERANCE / 2)

        def excess(price: float) -> float:
            return np.log(max(cost @ softmax(scores - price * cost[:, None]) @ self.share, 1e-300) / limit)

        if excess(0.0) <= 0:
            return 0.0
        high = 1.0
        while excess(high) > 0:
            high *= 4
        return brentq(excess, 0.0, high, xtol=1e-13)

    def _prices(self, scores: Floats) -> Floats:
        """Set each budget's price in turn, which descends a convex function, until all are met."""
        prices = np.zeros(len(self.limits))
        for _ in range(1_000):
            for budget in range(len(prices)):
                prices[budget] = 0.0
                prices[budget] = self._price(scores - (prices @ self.costs)[:, None], budget)
            if len(prices) < 2:
                return prices
            excess = self.costs @ softmax(scores - (prices @ self.costs)[:, None]) @ self.share - self.limits
            if np.where(prices > 0, np.abs(excess), excess).max() <= 100 * _BUDGET_TOLERANCE:
                return prices
        raise ValueError("The budgets leave a Softmax almost no room. Loosen one, or use Table(...).")

    def _value(self, weights: Floats) -> tuple[float, Floats]:
        """The objective over its scale, and its gradient in the weights."""
        scores = weights @ self.features
        prices = self._prices(scores)
        policy = softmax(scores - (prices @ self.costs)[:, None] if prices.any() else scores)
        value, gradient = self.objective(policy.T if self.is_one_to_one else policy.T[self.level])
        gradient = (
            gradient.T if self.is_one_to_one else np.array([np.bincount(self.level, g) for g in gradient.T])
        )

        def in_scores(in_policy: Floats) -> Floats:
            product = policy * in_policy
            return product - policy * product.sum(axis=0)

        slope = in_scores(gradient)
        if len(binding := self.costs[prices > 0]):
            # The prices move with the scores so as to keep the binding budgets exactly spent.
            spending = np.array([in_scores(cost[:, None] * self.share) for cost in binding])
            response = np.linalg.lstsq(spending.sum(axis=2) @ binding.T, binding @ slope.sum(axis=1))[0]
            slope -= np.tensordot(response, spending, 1)
        return value / self.objective.scale, slope @ self.features.T / self.objective.scale

    def _climb(self, start: Floats, penalty: Floats, steps: int) -> tuple[float, Floats]:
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

    def _settle(self, start: Floats, penalty: Floats, steps: int, rounds: int) -> tuple[float, Floats]:
        """Climb, and where the objective is a stand-in that was too high at the top, correct it and repeat."""
        best = (-np.inf, start)
        for _ in range(rounds):
            height, weights = self._climb(best[1], penalty, steps)
            policy = softmax(self._within_budgets(weights) @ self.features).T[self.level]
            excess = self.objective.tighten(policy) / self.objective.scale
            best = max(best, (height - excess, weights), key=lambda found: found[0])
            if excess <= _SETTLED:
                break
        return best

    def _within_budgets(self, weights: Floats) -> Floats:
        """The weights with the budgets' prices folded into the intercepts."""
        return weights - np.outer(
            self._prices(weights @ self.features) @ self.costs, np.eye(1, self.shape[1])
        )

    def _for_scouting(self, random: np.random.Generator) -> "Search":
        size = max(_LEAST_DRAWN, _DRAWN_FOR_EACH_FEATURE * self.shape[1])
        if len(self.share) < 2 * size:
            return self
        drawn = random.choice(len(self.level), size, p=self.objective.layout.context_probability)
        if (objective := self.objective.on_sample(drawn)) is None:
            return self
        return Search(
            objective, self.features[1:, self.level[drawn]].T, np.arange(size), (self.costs, self.limits)
        )

    def best(self, penalty: float, restarts: int, random: np.random.Generator) -> Floats:
        """The best weights found from all starts."""
        from threadpoolctl import threadpool_limits

        scouting = np.full(self.shape[1], max(penalty, _SCOUTING_PENALTY))
        scouting[0] = _SCOUTING_PENALTY
        final = np.where(np.arange(self.shape[1]) > 0, penalty, 0.0)
        spread = 2 / np.sqrt(self.share @ np.einsum("fl,fl->l", self.features, self.features))
        starts = [np.zeros(self.shape), *random.normal(0, spread, (restarts - 1, *self.shape))]
        # The products are too thin for BLAS threads, which would only fight the dual kernel's.
        with progress("Learning the policy", restarts + 2) as advance, threadpool_limits(1, "blas"):
            scout, scouts = self._for_scouting(random), []
            for start in starts:
                height, weights = scout._settle(start, scouting, _SCOUTING_STEPS, _SCOUTING_ROUNDS)
                if scout is not self:
                    height = self._value(weights)[0] - np.sum(scouting * weights**2) / 2
                scouts.append((height, weights))
                advance()
            start = max(scouts, key=lambda found: found[0])[1]
            return self._within_budgets(self._settle(start, final, _FINAL_STEPS, _FINAL_ROUNDS)[1])
