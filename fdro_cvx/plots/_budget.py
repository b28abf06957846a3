"""What each size of a budget buys."""

from __future__ import annotations

from typing import TYPE_CHECKING

import xarray as xr

from .._policies.constraints.sweep import LIMIT_SWEEP
from ._canvas import NOMINAL, PLAIN, WORST, drawing, legend, refuse_other_dims, require, value_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def value_by_budget(result: xr.Dataset, *, nominal: bool = False, ax: Axes | None = None) -> Axes:
    """The value of the policy that was learned at each limit of a budget, beside the best random choice within it.

    The gap between the two is what the targeting is worth. Both are measured on the rows that they were
    learned from, which favours the policy.

    Parameters
    ----------
    result
        A result of :func:`fdro_cvx.learn_policy` with a list of limits in a :class:`fdro_cvx.Budget`.
    nominal
        Draw the values with no shift, and not the worst cases.
    ax
        The axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> log = fd.datasets.Simulation().log(2000)
    >>> shift = dict(context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> fit = fd.learn_policy(log, fd.Table(["group"]), constraints=fd.Budget({1: 1, 2: 1}, [0.2, 0.6]), **shift)
    >>> fd.plots.value_by_budget(fit).get_xlabel()
    'Budget for each person'
    """
    names = [f"{'nominal_' * nominal}{name}" for name in ("value", "random_value")]
    require(result, names, "learn_policy with a list of limits, as in Budget(cost, [0.1, 0.2])")
    if LIMIT_SWEEP not in result.dims:
        raise ValueError(
            f"This plot needs the dimension {LIMIT_SWEEP}. Pass the fit before choosing a limit."
        )
    refuse_other_dims(result[names[0]], [LIMIT_SWEEP])
    result = result[[*names, "higher_is_better"]].sortby(LIMIT_SWEEP)
    limits = result[LIMIT_SWEEP].values
    marker = "o" if len(limits) <= 25 else ""
    with drawing(ax) as ax:
        (learned,) = ax.plot(limits, result[names[0]].values, color=WORST, marker=marker, ms=4, zorder=3)
        (random,) = ax.plot(limits, result[names[1]].values, "--", color=NOMINAL, marker=marker, ms=4)
        ax.set_xlabel("Budget for each person")
        ax.set_ylabel(value_label(result, "Nominal" if nominal else "Worst-case"), **PLAIN)
        legend(ax, [learned, random], ["learned policy", "best random choice"])
    return ax
