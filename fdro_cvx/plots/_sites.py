"""Past sites against their bounds, and the bound for a new one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.checks import flag
from ._canvas import (
    COLOURS,
    NOMINAL,
    PLAIN,
    WORST,
    digits_for,
    drawing,
    higher_is_better,
    legend,
    number_text,
    refuse_other_dims,
    require,
    value_label,
    wrapped_label,
)
from ._levels import written

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAILED = COLOURS[5]
_MOST_NAMES = 30
_LETTERS_ACROSS = 80


def name_levels(ax: Axes, names: list[str], in_time: bool, title: str, most: int = _MOST_NAMES) -> None:
    """Name the columns 0, 1, …. Of many periods only some are named, and of many ranked sites none."""
    step = -(-len(names) // most)
    places = range(0, len(names), step) if in_time or step == 1 else range(0)
    labels = [wrapped_label(names[place], 14, 1) for place in places]
    upright = len(labels) * (1 + max(map(len, labels), default=0)) <= _LETTERS_ACROSS
    ax.set_xticks(places, labels, rotation=0 if upright else 90, fontsize="small", **PLAIN)
    ax.set_xlim(-0.7, len(names) - 0.3)
    ranked = "" if in_time else f" ({len(names):,}, from the worst to the best)"
    ax.set_xlabel(wrapped_label(title, 30, 1) + ranked, **PLAIN)


def sites(result: xr.Dataset, *, advantage: bool = False, ax: Axes | None = None) -> Axes:
    """Each site's value as a dot with one standard error, the bound made without it, and the bound for a new site.

    Sites run from the worst to the best, and periods in the order of time. Where a bound failed, the dot is a cross.

    Parameters
    ----------
    result
        A result of ``backtest``.
    advantage
        Show the gain over the baseline.
    ax
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"town": list("aabbccddee"), "sent": "mail", "voted": [0, 1] * 5})
    >>> frame["n"] = [60, 40, 70, 30, 65, 35, 55, 45, 62, 38]
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> ax = fd.plots.sites(fd.backtest(log, "mail", by="town"))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['b', 'c', 'e', 'a', 'd']
    """
    name = "advantage" if flag(advantage, "advantage") else "value"
    parts = [f"site_{name}{end}" for end in ("", "_error", "_bound", "_held")]
    require(result, [*parts, f"{name}_bound"], "backtest")
    refuse_other_dims(result[parts[0]], ["site"])
    in_time = bool(result.attrs.get("forward"))
    shown, error, bound, held, labels = (np.atleast_1d(result[part].values) for part in [*parts, "site"])
    sign = 1 if advantage or higher_is_better(result) else -1
    order = np.arange(len(shown)) if in_time else np.argsort(sign * shown, kind="stable")
    place = np.argsort(order)
    size = float(np.clip(40 / np.sqrt(len(shown) or 1), 2, 6))
    new = result[f"{name}_bound"].item()
    with drawing(ax) as ax:
        entries: list[tuple[Any, str]] = []
        kinds = [(held, "o", WORST, "held"), (~held, "X", _FAILED, "failed")]
        for chosen, marker, colour, text in kinds:
            ends = (shown - error)[chosen], (shown + error)[chosen]
            ax.vlines(place[chosen], *ends, color=colour, alpha=0.5, lw=size / 3)
            (dots,) = ax.plot(
                place[chosen], shown[chosen], marker, color=colour, ms=size + (marker == "X"), zorder=3
            )
            entries.append((dots, f"{text} at {chosen.sum():,} (± 1 s.e.)"))
        own = ax.hlines(bound, place - 0.4, place + 0.4, color="#555555", lw=1.2)
        entries.append((own, "bound from the past" if in_time else "bound from the others"))
        level = f" ({100 * result.attrs['confidence']:g}%)" if "confidence" in result.attrs else ""
        figure = number_text(new, digits_for([*shown, new]))
        line = ax.axhline(new, color=COLOURS[2], linestyle="--")
        entries.append((line, f"{'next' if in_time else 'new site'}{level}: {figure}"))
        if advantage:
            ax.axhline(0, color=NOMINAL, zorder=1)
        name_levels(ax, [written(label) for label in labels[order]], in_time, result.attrs.get("by", "site"))
        ax.set_ylabel("Gain over the baseline" if advantage else value_label(result, "Observed"), **PLAIN)
        legend(ax, *zip(*entries, strict=True))
    return ax
