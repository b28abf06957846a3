"""A fit that also holds what was found on rows or at sites that it had not seen."""

import numpy as np
import xarray as xr

from .._core.results import result

_HELD_OUT = ("value", "nominal_value", "lower", "upper")
_HELD_OUT_GAIN = ("advantage", "nominal_advantage", "advantage_lower", "advantage_upper")
_BOUNDS = ("value_bound", "advantage_bound")


def with_guarantee(fit: xr.Dataset, held_out: xr.Dataset | None, backtest: xr.Dataset | None) -> xr.Dataset:
    """The fit with a backtest's two bounds or else, under names that start with ``held_out_``, its held-out figures.

    The attributes that start with ``guarantee_`` say how they were found.
    """
    if backtest is not None:
        source = backtest
        figures = {name: backtest[name] for name in _BOUNDS}
        long_names = {name: figure.attrs["long_name"] for name, figure in figures.items()}
    elif held_out is not None:
        source = held_out.isel(baseline=0, missing_dims="ignore")
        figures = {f"held_out_{name}": source[name] for name in _HELD_OUT + _HELD_OUT_GAIN}
        long_names = {
            name: f"{figure.attrs['long_name']}, on held-out rows" for name, figure in figures.items()
        }
    else:
        return fit
    variables = {name: ((), figure.item()) for name, figure in figures.items()}
    # This renames any context column that has the name of a new variable.
    added = result(variables, dict(fit.coords.variables), long_names=long_names)
    settings = [name for name in ("baseline", "confidence", "folds", "by", "forward") if name in source.attrs]
    attrs = fit.attrs | {f"guarantee_{name}": source.attrs[name] for name in settings}
    if backtest is not None and np.isfinite(radius := backtest["context_radius"].item()):
        attrs["guarantee_context_radius"] = radius
    return xr.Dataset({**fit.data_vars.variables, **added.data_vars.variables}, added.coords, attrs)
