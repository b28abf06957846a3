"""The worst-case value along a sweep of radii."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.arrays import Floats
from ._canvas import (
    COLOURS,
    NOMINAL,
    PLAIN,
    WORST,
    drawing,
    heat_map,
    label_rows,
    legend,
    refuse_other_dims,
    require,
    value_label,
)
from ._levels import written

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {
    "radius": "Radius",
    "context_radius": "Context radius",
    "reward_radius": "Reward radius",
    "effect_radius": "Effect radius",
}
_GAIN = {
    "advantage": "value",
    "nominal_advantage": "nominal_value",
    "advantage_lower": "lower",
    "advantage_upper": "upper",
}


def _radius_axis(ax: Axes, radii: Floats) -> Floats:
    """Scale the axis to the sorted radii, and return where each stands on it."""
    if np.isinf(radii[-1]):
        ax.set_xticks(range(len(radii)), [f"{radius:.3g}".replace("inf", "∞") for radius in radii])
        return np.arange(len(radii), dtype=float)
    positive = radii[radii > 0]
    if len(positive) > 2 and np.median(positive) < 0.2 * positive[-1] and positive[-1] >= 50 * positive[0]:
        if radii[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.5)
    return radii


def _curve(ax: Axes, places: Floats, result: xr.Dataset, colour: str) -> Any:
    """Draw the worst-case value at each place on the axis of radii, and return the line."""
    (line,) = ax.plot(
        places, result["value"].values, color=colour, marker="o" if len(places) <= 25 else "", ms=4
    )
    return line


def _band(ax: Axes, places: Floats, result: xr.Dataset, colour: str) -> Any:
    """Shade the confidence interval at each place on the axis of radii, and return the band."""
    return ax.fill_between(
        places, result["lower"].values, result["upper"].values, color=colour, alpha=0.15, lw=0
    )


def _curves(ax: Axes, result: xr.Dataset, sweep: str, batch: list[Any]) -> None:
    """Draw the value along one ``sweep``: one curve, or one for each label of the dimension in ``batch``."""
    places = _radius_axis(ax, result[sweep].values)
    entries = []
    if batch:
        for place, colour in zip(range(result.sizes[batch[0]]), COLOURS, strict=False):
            one = result.isel({batch[0]: place})
            entries.append((_curve(ax, places, one, colour), written(result[batch[0]].values[place])))
            if "lower" in one:
                _band(ax, places, one, colour)
    else:
        entries.append((_curve(ax, places, result, WORST), "worst case"))
        if "nominal_value" in result:
            nominal = np.broadcast_to(result["nominal_value"].values, places.shape)
            entries.append((ax.plot(places, nominal, color=NOMINAL, linestyle="--")[0], "no shift"))
        if "lower" in result:
            entries.append((_band(ax, places, result, WORST), "interval"))
    ax.set_xlabel(_TITLES[sweep])
    ax.set_ylabel(value_label(result), **PLAIN)
    legend(ax, *zip(*entries, strict=True))


def _grid(ax: Axes, result: xr.Dataset, sweeps: list[str]) -> None:
    """Draw the value at every pair of radii of two sweeps, as a heat map."""
    table = result["value"].transpose(*sweeps).values
    rows, columns = ([f"{radius:.3g}" for radius in result[dim].values] for dim in sweeps)
    heat_map(ax, result, table, columns, value_label(result))
    label_rows(ax, rows, _TITLES[sweeps[0]])
    for axis, names in ((ax.yaxis, rows), (ax.xaxis, columns)):
        if (step := -(-len(names) // 16)) > 1:
            axis.set_ticks(range(0, len(names), step), names[::step])
    ax.set_xlabel(_TITLES[sweeps[1]])


def value_by_radius(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The worst-case value against the radius: a curve for one list of radii, and a heat map for two.

    Parameters
    ----------
    result
        Any result with a ``value`` for a list of radii. Intervals are drawn as a band. One more
        dimension, of up to eight labels, gives a curve for each. If only the effect radius is a list,
        the curve is of the advantage.
    ax
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> ax = fd.plots.value_by_radius(fd.worst_case([0, 1, 2, 3, 4], fd.KLBall([0, 0.1, 2])))
    >>> ax.lines[0].get_ydata().round(2)
    array([2.  , 1.37, 0.  ])
    """
    require(result, ["value"], "worst_case, evaluate_policy or learn_policy")
    of_gain = "advantage" in result and set(_TITLES) & set(result.dims) == {"effect_radius"}
    if of_gain:
        result = xr.Dataset({plotted: result[name] for name, plotted in _GAIN.items() if name in result})
    dims = result["value"].dims
    if not (sweeps := [dim for dim in _TITLES if dim in dims]):
        raise ValueError("This result has one radius. Compute it for a list, as in KLBall([0, 0.05, 0.1]).")
    both = len(sweeps) > 1 and "radius" not in sweeps
    batch = [dim for dim in dims if dim != sweeps[0] and result.sizes[dim] <= len(COLOURS)][:1]
    refuse_other_dims(result["value"], sweeps[:2] if both else [sweeps[0], *batch])
    result = result[
        [name for name in ("value", "nominal_value", "lower", "upper", "higher_is_better") if name in result]
    ]
    result = result.sortby(sweeps)
    with drawing(ax) as ax:
        if both:
            _grid(ax, result, sweeps)
        else:
            _curves(ax, result, sweeps[0], batch)
        if of_gain:
            ax.set_ylabel("Least gain over the baseline")
    return ax
