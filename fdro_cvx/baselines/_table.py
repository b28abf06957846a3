"""Learn a ``Table`` for an estimate that is not linear, through a series of linear ones."""

from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.errors import AccuracyWarning, warn
from .._base.progress import progress
from .._policies.objective import RobustObjective, context_radii
from .._policies.table import Table, TableRule
from .._sets.kl import KLBall
from ._method import Estimate

_MOST_STEPS = 100
# In units of the estimate's scale.
_AIM, _TOLERANCE = 1e-6, 1e-4


def _best_response(
    estimate: Estimate, gradient: Floats, table: Table, constraints: tuple[Any, ...]
) -> TableRule:
    """The table that maximises Σ gradient × π, which is a policy's value with no shift."""
    layout, no_shift = estimate.layout, KLBall(0)
    q = gradient / layout.context_probability[:, None]
    linear = RobustObjective(layout, q, no_shift, context_radii(no_shift)[0])
    rule = table._learn(linear, constraints, np.random.default_rng(0))
    assert isinstance(rule, TableRule)
    return rule


def _best_mixture(estimate: Estimate, corners: Floats, start: Floats) -> Floats:
    """The shares of the policies (corner, context, action) whose mixture is best, climbing from ``start``."""
    from scipy.optimize import minimize

    origin = estimate(np.tensordot(start, corners, 1))[0]

    def loss(shares: Floats) -> tuple[float, Floats]:
        value, gradient = estimate(np.tensordot(np.maximum(shares, 0), corners, 1))
        return (origin - value) / estimate.scale, -np.tensordot(corners, gradient, 2) / estimate.scale

    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
    bounds = [(0, None)] * len(start)
    found = minimize(loss, start, jac=True, method="SLSQP", bounds=bounds, constraints=total, tol=1e-13).x
    found = np.where(found > 1e-12, found, 0.0)
    # The new corner is tried alone too: where the estimate is very steep, the solver can stall.
    choices = [start, np.eye(len(start))[-1], *([found / found.sum()] if found.any() else [])]
    return min(choices, key=lambda shares: loss(shares)[0])


def best_table(estimate: Estimate, table: Table, constraints: tuple[Any, ...]) -> TableRule:
    """Fully corrective Frank-Wolfe: add the best table for the gradient, then remix all that are in use.

    Each of them meets the constraints, which are convex, so every mixture does.
    """
    contexts, shape = estimate.layout.contexts, estimate.layout.shape
    with progress("Learning the table"):
        rules = [_best_response(estimate, estimate(np.full(shape, 1 / shape[1]))[1], table, constraints)]
        corners, shares = rules[0].probabilities(contexts)[None], np.ones(1)
        for step in range(_MOST_STEPS + 1):
            policy = np.tensordot(shares, corners, 1)
            gradient = estimate(policy)[1]
            rule = _best_response(estimate, gradient, table, constraints)
            corner = rule.probabilities(contexts)
            gain = max(float(np.sum(gradient * (corner - policy))), 0.0)
            if gain <= _AIM * estimate.scale or step == _MOST_STEPS:
                break
            more = np.concatenate([corners, corner[None]])
            if not (mixed := _best_mixture(estimate, more, np.append(shares, 0.0)))[-1]:
                break
            rules = [each for each, share in zip([*rules, rule], mixed, strict=True) if share]
            corners, shares = more[mixed > 0], mixed[mixed > 0]
    if gain > _TOLERANCE * estimate.scale:
        warn(
            f"The table's search did not settle: to first order, another table could gain {gain:.2g}. "
            "Give the table fewer or coarser columns, or use Softmax.",
            AccuracyWarning,
        )
    gap = gain + rule.gap if estimate.is_concave and rule.gap is not None else None
    return TableRule(rule.levels, np.tensordot(shares, [each.table for each in rules], 1), gap)
