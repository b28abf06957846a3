"""Learn a table for any objective that has a gradient, through a series of linear problems."""

from typing import Any

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._core.errors import AccuracyWarning, warn
from ..._core.progress import progress
from ..._worst_case.problem import NO_SHIFT
from ..objective import Objective, RobustObjective
from .search import best_table

_MOST_STEPS = 100
# The search stops at the first of these gains, and warns above the second. Both are shares of the scale.
_AIM = 1e-6
_TOLERANCE = 1e-4


def _best_vertex(
    objective: Objective, gradient: Floats, level: Integers, constraints: tuple[Any, ...]
) -> tuple[Floats, float]:
    """The table that maximises Σ gradient × π, which is a policy's value with no shift, and its gap."""
    q = gradient / objective.layout.context_probability[:, None]
    linear = RobustObjective(objective.layout, q, NO_SHIFT)
    return best_table(linear, level, constraints)


def _best_mixture(objective: Objective, vertices: Floats, start: Floats) -> Floats:
    """The shares of the policies (vertex, context, action) whose mixture is best, searched from ``start``."""
    from scipy.optimize import minimize

    origin = objective(np.tensordot(start, vertices, 1))[0]

    def loss(shares: Floats) -> tuple[float, Floats]:
        value, gradient = objective(np.tensordot(np.maximum(shares, 0), vertices, 1))
        return (origin - value) / objective.scale, -np.tensordot(vertices, gradient, 2) / objective.scale

    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
    bounds = [(0, None)] * len(start)
    found = minimize(loss, start, jac=True, method="SLSQP", bounds=bounds, constraints=total, tol=1e-13).x
    found = np.where(found > 1e-12, found, 0.0)
    # The new vertex is tried alone too: where the objective is very steep, the solver can stall.
    choices = [start, np.eye(len(start))[-1], *([found / found.sum()] if found.any() else [])]
    return min(choices, key=lambda shares: loss(shares)[0])


def frank_wolfe(
    objective: Objective, level: Integers, constraints: tuple[Any, ...]
) -> tuple[Floats, float | None]:
    """The table (level, action) with the best objective and, if that is concave, the most that another could gain.

    ``level`` is each context's row of the table. The method is fully corrective Frank-Wolfe: add the
    best table for the gradient, then find the best mixture of all that are in use. Each of them
    meets the constraints, which are convex, so every mixture does.
    """
    shape = objective.layout.shape
    with progress("Learning the table"):
        gradient = objective(np.full(shape, 1 / shape[1]))[1]
        tables = _best_vertex(objective, gradient, level, constraints)[0][None]
        shares = np.ones(1)
        for step in range(_MOST_STEPS + 1):
            policy = np.tensordot(shares, tables.take(level, axis=1), 1)
            gradient = objective(policy)[1]
            vertex, gap = _best_vertex(objective, gradient, level, constraints)
            gain = max(float(np.sum(gradient * (vertex[level] - policy))), 0.0)
            if gain <= _AIM * objective.scale or step == _MOST_STEPS:
                break
            more = np.concatenate([tables, vertex[None]])
            mixture = _best_mixture(objective, more.take(level, axis=1), np.append(shares, 0.0))
            if not mixture[-1]:
                break
            tables = more[mixture > 0]
            shares = mixture[mixture > 0]
    if gain > _TOLERANCE * objective.scale:
        warn(
            f"The table's search did not settle: to first order, another table could gain {gain:.2g}. "
            "Give the table fewer or coarser columns, or use Softmax.",
            AccuracyWarning,
        )
    return np.tensordot(shares, tables, 1), gain + gap if objective.is_concave else None
