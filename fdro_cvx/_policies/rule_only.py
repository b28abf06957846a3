"""A fit without the contexts of its log, which can leave the place where the log is kept."""

from collections.abc import Hashable

import xarray as xr

from .._core.checks import listed
from .._core.descriptions import RULE_ONLY_ATTR, WARNING_KINDS_ATTR
from .._core.errors import warn
from .._data.contexts import Contexts
from .._saved.format_1 import migrated
from .rule import rule_of

# A constraint of the context set may be named after the context or the group that it binds.
_PRIVATE_DIMS = ("context", "constraint")
# Both may quote a context or a cell of the log.
_PRIVATE_ATTRS = ("warnings", "notes")


def column_coords(fit: xr.Dataset) -> dict[str, Hashable]:
    """The name of the coordinate that holds each of a fit's context columns."""
    return {
        str(coord.attrs.get("column", name)): name
        for name, coord in fit.coords.variables.items()
        if coord.dims == ("context",) and coord.attrs.get("kind") != "position"
    }


def _attrs(fit: xr.Dataset) -> dict[str, object]:
    """The fit's attributes, with only a count in place of its warnings."""
    attrs = {name: value for name, value in fit.attrs.items() if name not in _PRIVATE_ATTRS}
    if RULE_ONLY_ATTR in fit.attrs and "warnings" in fit.attrs:
        attrs["warnings"] = fit.attrs["warnings"]
    elif warnings := str(fit.attrs.get("warnings", "")).splitlines():
        kinds = fit.attrs.get(WARNING_KINDS_ATTR, "").replace(" ", ", ")
        attrs["warnings"] = (
            f"The whole fit has warnings ({len(warnings)}{': ' if kinds else ''}{kinds}). Their text is left "
            "out of a rule_only file, since it may name contexts."
        )
    return attrs | {RULE_ONLY_ATTR: 1}


def without_contexts(fit: xr.Dataset) -> xr.Dataset:
    """The fit with nothing along ``context`` but the ``policy`` and columns from which its rule is read.

    For most rules that is no context at all. The empty columns still say which types they had.
    """
    rule = rule_of(fit)
    fit = migrated(fit)
    contexts = Contexts.from_coords(fit)
    needed = rule.needed_contexts(contexts)
    keys = contexts.select(rule.columns, "The policy").take(needed)
    if continuous := keys.continuous():
        warn(
            f"This table is keyed by the continuous {listed(continuous)}, so even with rule_only the file holds "
            f"{keys.size:,} of the log's contexts. Put the column in bands, or learn a Tree or a Softmax.",
            UserWarning,
        )
    coords: dict[Hashable, xr.Variable] = {"context": keys.coords()["context"]}
    for column, name in column_coords(fit).items():
        if column in keys.columns:
            coords[name] = xr.Variable("context", keys.columns[column], fit.variables[name].attrs)
    policy = fit["policy"].variable.isel(context=needed)
    kept = fit.drop_dims(_PRIVATE_DIMS, errors="ignore").drop_attrs(deep=False)
    return kept.assign(policy=policy).assign_coords(coords).assign_attrs(_attrs(fit))
