"""Policies side by side, with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.checks import flag
from ._canvas import (
    NOMINAL,
    PLAIN,
    WORST,
    drawing,
    label_rows,
    legend,
    refuse_other_dims,
    require,
    value_label,
)
from ._levels import written

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _held_out_rows(result: xr.Dataset, advantage: bool) -> xr.Dataset:
    """A result of ``cross_validate`` as a comparison of the held-out value with the in-sample one.

    The in-sample value has no interval and no advantage, so it is left out of a plot of the ``advantage``,
    which has a row for each of several baselines.
    """
    if advantage and "baseline" in result.dims:
        names = [f"over {name}" for name in result["baseline"].values]
        return result.assign_coords(baseline=names).rename(baseline="policy_name")
    held_out = result.drop_dims("fold", errors="ignore").expand_dims(policy_name=["held-out rows"])
    if advantage:
        return held_out
    both = held_out.reindex(policy_name=["held-out rows", "rows learned from (optimistic)"])
    for name in ("value", "nominal_value"):
        both[name][{"policy_name": 1}] = result[f"in_sample_{name}"]
    return both.assign(higher_is_better=result["higher_is_better"])


def comparison(result: xr.Dataset, *, advantage: bool = False, ax: Axes | None = None) -> Axes:
    """Each policy's worst-case value as a dot, with its confidence interval as a line.

    Parameters
    ----------
    result
        A result of ``compare_policies``. Or of ``cross_validate``, whose held-out value is set beside
        the one from the rows that the policy was learned from.
    advantage
        Show each policy's advantage over the baseline. Those intervals are paired, so they can
        exclude zero where the values' own intervals overlap.
    ax
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": list("aabb"), "voted": [0, 1] * 2, "n": [60, 40, 70, 30]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
    >>> result = fd.compare_policies(log, {"new": "a", "old": "b"}, baseline="old", **shift)
    >>> fd.plots.comparison(result).lines[0].get_xdata().round(2)
    array([0.4, 0.3])
    """
    name = "advantage" if flag(advantage, "advantage") else "value"
    prefix = "advantage_" if advantage else ""
    if isinstance(result, xr.Dataset) and "in_sample_value" in result:
        result = _held_out_rows(result, advantage)
    require(result, [name, "policy_name"], "compare_policies or cross_validate")
    refuse_other_dims(result[name], ["policy_name"])
    names = [written(label) for label in np.atleast_1d(result["policy_name"].values)]
    rows = np.arange(len(names))
    with drawing(ax) as ax:
        entries: list[tuple[Any, str]] = [
            (ax.plot(result[name].values, rows, "o", color=WORST, zorder=3)[0], "worst case")
        ]
        if f"{prefix}lower" in result:
            ends = result[f"{prefix}lower"].values, result[f"{prefix}upper"].values
            level = f"{100 * result.attrs['confidence']:g}% " if "confidence" in result.attrs else ""
            entries.append((ax.hlines(rows, *ends, color=WORST, alpha=0.5, lw=3), f"{level}interval"))
        if advantage:
            ax.axvline(0, color=NOMINAL, zorder=1)
        elif "nominal_value" in result:
            entries.append(
                (ax.plot(result["nominal_value"].values, rows, "D", color=NOMINAL, ms=5)[0], "no shift")
            )
        label_rows(ax, names)
        ax.locator_params(axis="x", nbins=5)
        ax.set_xlabel("Advantage over the baseline" if advantage else value_label(result), **PLAIN)
        legend(ax, *zip(*entries, strict=True))
    return ax
