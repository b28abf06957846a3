"""The search for a tree, on an objective other than the robust value."""

import numpy as np

import fdro_cvx as fd
from benchmarks.trees import every_tree, small_problem
from fdro_cvx._policies.constraints.feasible import Feasible
from fdro_cvx._policies.objective import Objective
from fdro_cvx._rewards.table import TableRewards


def test_any_objective_with_a_gradient_will_do():
    table = small_problem(5, contexts=24, actions=2)
    q, share = table.reward.values[..., 0], table.nominal_context_probability.values

    class MeanLessSpread(Objective):
        layout, scale = TableRewards(table).layout, 1.0

        def __call__(self, policy):
            values = (policy * q).sum(axis=1)
            deviation = values - share @ values
            spread = np.sqrt(share @ deviation**2)
            return share @ values - 2 * spread, (share * (1 - 2 * deviation / spread))[:, None] * q

    objective = MeanLessSpread()
    rule = fd.Tree(min_leaf_share=0.05)._learn(
        objective, Feasible(objective.layout), np.random.default_rng(0)
    )
    values = q[np.arange(24), every_tree(table, 0.05)]
    scores = values @ share - 2 * np.sqrt(values**2 @ share - (values @ share) ** 2)
    assert objective(rule.probabilities(objective.layout.contexts))[0] >= scores.max() - 0.01 * np.ptp(scores)
