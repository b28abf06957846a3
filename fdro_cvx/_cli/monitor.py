"""The command ``fdro monitor``."""

import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import xarray as xr

from .._api.monitor import monitor
from .._api.save import save
from .._data.contexts import Contexts
from .._data.frames import candidates
from .._data.reading.folder import Folder, is_folder_or_glob
from .._data.reading.read import open_table
from .._data.reading.tables import ReadOptions
from .._data.roles import Roles
from .._inference.monitoring.sampling import Sampling
from .._inference.monitoring.words import period_name, period_table
from .._policies.rule import rule_of
from .._report.page import write_report
from .._saved.netcdf import load
from . import arguments
from .options import LiveOptions, LogOptions
from .terminal import say, say_json, section, summary_of, tell

_MOST_PERIODS = 12
_SAMPLING_ROLES = ("count", "weight", "cluster")


def _header(live: LiveOptions, roles: Roles) -> list[Any]:
    """The names of the live log's columns."""
    options = ReadOptions.of(**arguments.file_options(live))
    if is_folder_or_glob(live.log):
        return list(Folder(live.log, options, roles).header)
    return open_table(live.log, options, roles.names).header


def _quoted(names: list[str]) -> list[str]:
    """Column names as the texts of a repeated flag, in which a name may hold commas."""
    return ['"{}"'.format(name.replace('"', '""')) for name in names]


def _log_options(fit: xr.Dataset, live: LiveOptions) -> LogOptions:
    """The options of the live log. A column that they do not name is the fit's, if the log has it."""
    given = {field.name: getattr(live, field.name) for field in fields(live)}
    for role in ("action", "reward"):
        given[role] = given[role] or fit.attrs.get(f"{role}_column")
        if given[role] is None:
            raise ValueError(f"The fit does not name its {role} column. Name the live log's with --{role}.")
    header = _header(live, Roles.of([], [], action=given["action"], reward=given["reward"]))
    sampling = Sampling.of_fit(fit)
    if sampling.draws is None and all(given[role] is None for role in _SAMPLING_ROLES):
        tell(
            "warning",
            "The fit does not say whether its log had a count, a weight or a cluster, so each live row is taken "
            "as one independent person. Name any with --count, --weight or --cluster, or say --count ''.",
        )
    for role, name in sampling.columns.items():
        if given[role] is None and candidates(header, name):
            given[role] = name
            tell("note", f"Took {name!r} as the {role}, as in the fit.")
        elif given[role] is None and role != "count":
            tell(
                "warning", f"The fit's {role} was {name!r}, which the live log lacks. Name any with --{role}."
            )
    given |= {role: given[role] or None for role in _SAMPLING_ROLES}
    contexts = Contexts.from_coords(fit)
    context = [name for name in contexts.columns if candidates(header, name)]
    # Numbers that the fit took as labels must stay labels, with any leading zeros.
    labels = [name for name in context if name not in contexts.numeric]
    return LogOptions(**given, context=_quoted(context), categorical=_quoted(labels))


def _text(result: xr.Dataset) -> list[str]:
    """The verdict, and a table of the latest periods."""
    header, *rows = period_table(result)
    title = (
        "Periods" if len(rows) <= _MOST_PERIODS else f"The latest {_MOST_PERIODS} of {len(rows):,} periods"
    )
    return [*result.attrs["in_words"].splitlines(), *section(title, [header, *rows[-_MOST_PERIODS:]])]


def _json(result: xr.Dataset) -> dict[str, Any]:
    """The scalars, and a list with an object for each period."""
    variables = {name: variable for name, variable in result.data_vars.items() if variable.ndim}
    columns: Any = result["context_column"].values if "context_column" in result.coords else []
    periods = []
    for place, label in enumerate(result["period"].values):
        period: dict[Any, Any] = {
            "period": period_name(label) if result["period"].dtype.kind in "Mm" else label
        }
        for name, variable in variables.items():
            entry = variable.values[place]
            period[name] = entry if variable.ndim == 1 else dict(zip(columns, entry, strict=True))
        periods.append(period)
    return summary_of(result) | {"periods": periods}


def run_monitor(
    fit_path: Path, live: LiveOptions, out: Path | None, report: Path | None, as_json: bool, **settings: Any
) -> bool:
    """Print the verdict on every period, and return whether the latest has an alarm. ``settings`` are ``monitor``'s."""
    arguments.check_outputs([out, report], [fit_path, live.log])
    fit = load(fit_path)
    rule_of(fit)
    with arguments.opened(_log_options(fit, live)) as log:
        result = monitor(fit, log, **settings)
    if as_json:
        say_json(_json(result))
    else:
        say(_text(result))
    if out is not None:
        save(result, out)
        tell("note", f"Saved the result to {out}.")
    if report is not None:
        write_report(result, report, command=shlex.join(["fdro", *sys.argv[1:]]))
        tell("note", f"Wrote the report to {report}.")
    return bool(result["alarm"])
