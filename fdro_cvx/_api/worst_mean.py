"""The worst case inside a user's own CVXPY problem."""

from typing import Any

from .._modelling.expression import WorstMean
from .._modelling.scenarios import Scenarios
from .._sets.base import UncertaintySet


def worst_mean(
    values: Any, uncertainty_set: UncertaintySet, *, nominal: Any = None, higher_is_better: bool = True
) -> Any:
    """The worst expected value over a set, as a CVXPY expression for objectives and constraints.

    The set enters the problem as its conic dual, which suits up to a few thousand scenarios. For more, or
    for a proof that the decision is the best, use :func:`optimize_worst_case`.

    Parameters
    ----------
    values
        A CVXPY vector with one entry for each scenario. It must be concave, or convex if it is a cost.
    uncertainty_set
        Any set, at one radius. It cannot read the values, so a ``WassersteinBall`` needs ``cost``.
    nominal
        Probabilities or counts, in the order of the values. Uniform by default. The coordinates of a
        ``DataArray`` are the columns that the set may read.
    higher_is_better
        If false, the values are costs and the worst case is the largest mean.

    Returns
    -------
    cvxpy.Expression
        A scalar that is concave, or convex for costs. Its ``value`` is what :func:`worst_case` gives at the
        present values of the variables, whatever the solver's accuracy.

    Examples
    --------
    >>> import cvxpy as cp, numpy as np, fdro_cvx as fd
    >>> demand, order = np.array([20, 40, 60, 80]), cp.Variable(nonneg=True)
    >>> profit = fd.worst_mean(5 * cp.minimum(order, demand) - 2 * order, fd.RatioBound(upper=1.5))
    >>> round(float(cp.Problem(cp.Maximize(profit)).solve()), 3), round(float(order.value), 3)
    (82.5, 40.0)
    """
    return WorstMean(Scenarios(values, uncertainty_set, nominal, higher_is_better))
