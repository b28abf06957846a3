"""The worst-case advantage over a baseline, as an objective for learning."""

from typing import Self

import numpy as np

from .._core.arrays import Array, Floats, Integers
from .._factored import context_advantages, context_values
from .._primal.shortfall import Shortfall
from .._rewards.layout import Layout
from .._worst_case.problem import SetAtRadius
from .objective import RobustObjective, refuse_unsolved


class AdvantageObjective(RobustObjective):
    """The worst mean, over populations, of d(x) = Σₐ min(Δ Q, Δ Q⁺), with Δ = π(a|x) − baseline(a|x).

    The policy can only give up an action that the baseline takes for certain, and only add one that the
    baseline never takes. So d is linear in π, apart from a `Shortfall` where the baseline randomises.
    """

    def __init__(
        self, layout: Layout, q: Floats, q_best: Floats, baseline: Floats, context_set: SetAtRadius
    ) -> None:
        refuse_unsolved(layout, q)
        refuse_unsolved(layout, q_best)
        linear = np.where(baseline == 1, q_best, q)
        super().__init__(layout, linear - context_values(baseline, linear)[:, None], context_set)
        self.q_worst = q
        self.q_best = q_best
        self.baseline = baseline
        self.scale = float(max(np.ptp(self.q), np.ptp(self.action_values()))) or 1.0
        price = np.where(baseline > 0, np.maximum(q_best - linear, 0.0), 0.0)
        if price.any():
            self.shortfall = Shortfall(baseline, price)

    def values(self, policy: Floats) -> Floats:
        return context_advantages(policy, self.baseline, self.q_worst, self.q_best)

    def action_values(self) -> Floats:
        """The advantage of taking each action for certain: what that adds, less all the others that it gives up."""
        given_up = self.baseline * self.q_best
        return (1 - self.baseline) * self.q_worst - (given_up.sum(axis=1, keepdims=True) - given_up)

    def without_randomising(self) -> RobustObjective:
        return RobustObjective(self.layout, self.action_values(), self.context_set)

    def best_in_each_context(self, allowed: Array | bool = True) -> Floats:
        """The baseline, with each action replaced only where it is not allowed or even its best case is beaten."""
        worst = np.where(allowed, self.q_worst, -np.inf)
        best = np.eye(self.layout.shape[1])[worst.argmax(axis=1)]
        kept = np.where(allowed & (self.q_best >= worst.max(axis=1, keepdims=True)), self.baseline, 0.0)
        return kept + best * (self.baseline - kept).sum(axis=1, keepdims=True)

    def _on(self, layout: Layout, contexts: Integers) -> Self:
        q, q_best, baseline = (table[contexts] for table in (self.q_worst, self.q_best, self.baseline))
        return type(self)(layout, q, q_best, baseline, self.context_set)
