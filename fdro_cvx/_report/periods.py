"""What the page of a monitor's result holds."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .. import plots
from .._inference.monitoring.words import monitor_in_words, period_table
from . import figures

_MOST_COLUMNS = 15


def _column_table(latest: xr.Dataset) -> list[list[str]]:
    """The columns that moved most in the latest period, with any that raised an alarm first."""
    names, divergence, alarm = (
        latest[name].values
        for name in ("context_column", "context_divergence_by_column", "context_alarm_by_column")
    )
    rows = [
        [str(names[place]), f"{divergence[place]:.4f}", "yes" if alarm[place] else "no"]
        for place in np.lexsort((-divergence, ~alarm))[:_MOST_COLUMNS]
    ]
    return [["Column, in the latest period", "Divergence", "Alarm"], *rows]


def content(result: xr.Dataset) -> dict[str, Any]:
    """The variables of the template. The verdict is worded anew, since the user may have selected some periods."""
    if not result.sizes.get("period"):
        raise ValueError(
            "A monitor's page needs its periods. To choose some, write result.isel(period=slice(...))."
        )
    latest = result.isel(period=-1)
    images = {"value": figures._image(plots.periods, result)}
    columns = []
    if result.sizes.get("context_column"):
        images["population"] = figures._image(partial(plots.periods, population=True), result)
        columns = _column_table(latest)
    header, *rows = period_table(result)
    return {
        "heading": f"Live check: choosing “{result.attrs['action_column']}”",
        "attrs": result.attrs,
        "alarm": bool(latest["value_alarm"] | latest["context_alarm"]),
        "higher_is_better": bool(result["higher_is_better"]),
        "lines": monitor_in_words(result),
        "figures": images,
        "columns": columns,
        "periods": [[header[0], *(title[0].upper() + title[1:] for title in header[1:])], *rows[::-1]],
        "warnings": result.attrs.get("warnings", "").splitlines(),
        "notes": result.attrs.get("notes", "").splitlines(),
    }
