"""A live policy's periods against its guarantee, or against its context set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.checks import flag
from ._canvas import (
    COLOURS,
    PLAIN,
    WORST,
    digits_for,
    drawing,
    legend,
    number_text,
    require,
    value_label,
)
from ._levels import written
from ._sites import name_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALARM = COLOURS[5]
_MOST_NAMES = 14


def periods(result: xr.Dataset, *, population: bool = False, ax: Axes | None = None) -> Axes:
    """Each period's value as a dot with its interval, and the guarantee as a line. An alarm is a cross.

    Parameters
    ----------
    result
        A result of ``monitor``.
    population
        Show each period's divergence from the fit's population instead, with the radius as the line.
    ax
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"week": [1, 1, 2, 2], "sent": "mail", "voted": [1, 0] * 2, "n": [40, 60, 5, 95]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> fit = fd.evaluate_policy(log, "mail", context_set=fd.KLBall(0), reward_set=fd.KLBall(0))
    >>> ax = fd.plots.periods(fd.monitor(fit, log, by="week", guarantee=0.35))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['no alarm', 'alarm', 'guarantee: 0.350']
    """
    population = flag(population, "population")
    names = ("context_divergence", "context_alarm") if population else ("observed_value", "value_alarm")
    require(result, [*names, "lower", "upper", "guarantee"], "monitor")
    shown, alarm, lower, upper, labels = (
        np.atleast_1d(result[name].values) for name in (*names, "lower", "upper", "period")
    )
    if np.isnan(shown).all():
        raise ValueError("This result did not watch the population. Its warnings say why.")
    line = result.attrs.get("divergence_limit") if population else result["guarantee"].item()
    place = np.arange(len(shown))
    size = float(np.clip(40 / np.sqrt(len(shown)), 2, 6))
    with drawing(ax) as ax:
        entries: list[tuple[Any, str]] = []
        for chosen, marker, colour, text in [(~alarm, "o", WORST, "no alarm"), (alarm, "X", _ALARM, "alarm")]:
            if not population:
                ax.vlines(place[chosen], lower[chosen], upper[chosen], color=colour, alpha=0.5, lw=size / 3)
            marks: dict[str, Any] = {"color": colour, "ms": size + (marker == "X"), "zorder": 3}
            (dots,) = ax.plot(place[chosen], shown[chosen], marker, **marks)
            entries += [(dots, text)] * bool(chosen.any())
        if line is not None:
            text = (
                f"{'radius' if population else 'guarantee'}: {number_text(line, digits_for([*shown, line]))}"
            )
            entries.append((ax.axhline(line, color=COLOURS[2], linestyle="--"), text))
        if population:
            ax.update_datalim([(0, 0)])
            ax.autoscale_view()
        else:
            _crop_wide_intervals(ax, shown, upper - lower, result["guarantee"].item())
        name_levels(
            ax, [written(label) for label in labels], True, result.attrs.get("by", "period"), _MOST_NAMES
        )
        title = (
            result.attrs.get("divergence", "divergence") if population else value_label(result, "Observed")
        )
        ax.set_ylabel(title, **PLAIN)
        legend(ax, *zip(*entries, strict=True))
    return ax


def _crop_wide_intervals(ax: Axes, values: Any, widths: Any, guarantee: float) -> None:
    """Keep a tiny period's interval from flattening all the others. Every dot stays in view."""
    margin = 1.5 * np.median(widths)
    if margin > 0:
        bottom, top = ax.get_ylim()
        ends = [*values, guarantee]
        ax.set_ylim(max(bottom, min(ends) - margin), min(top, max(ends) + margin))
