"""The command ``fdro calibrate``."""

from pathlib import Path
from typing import Any

import xarray as xr

from .._api.calibrate import calibrate_radii
from .._api.log import BanditLog, log_data
from .._core.checks import percent
from .._data.frames import candidates
from .._data.reading.read import read_table
from . import arguments
from .options import LogOptions
from .terminal import say, say_json, section, summary_of, tell

_MOST_ROWS = 12


def _target(path: Path, source: LogOptions, log: BanditLog) -> Any:
    """The target as a second log or, if it is one file that lacks the rewards, as a frame of its contexts."""
    if source.reward is None or not path.expanduser().is_file():
        return arguments.open_log(source, path)
    reading = arguments.file_options(source)
    header = list(read_table(path, columns=log.context, as_text=True, **reading).columns)
    if candidates(header, source.reward):
        return arguments.open_log(source, path)
    tell("note", f"{path} has no column {source.reward!r}, so only the context radius is estimated.")
    extra = [
        name for name in (source.count, source.weight, source.cluster) if name and candidates(header, name)
    ]
    labels = [name for name in log.context if name not in log_data(log).known_contexts.numeric]
    return read_table(path, columns=dict.fromkeys([*log.context, *extra]), categorical=labels, **reading)


def _largest(radii: xr.Dataset, name: str) -> dict[Any, float]:
    """A variable that breaks a radius down, as a dict with the largest first. Over several levels, the most counts."""
    if name not in radii:
        return {}
    part = radii[name]
    part = part.max("by_level") if part.ndim > 1 else part
    return part.to_series().sort_values(ascending=False, kind="stable").to_dict()


def _text(radii: xr.Dataset, parts: dict[str, dict[Any, float]]) -> list[str]:
    """The lines that show both radii, what they mean, and each of the ``parts`` that break them down."""
    kinds = [kind for kind in ("context", "reward") if f"{kind}_radius" in radii]
    rows = [
        (
            f"{kind} radius",
            f"{radii[f'{kind}_radius'].item():.3g}",
            f"{radii[f'{kind}_radius_upper'].item():.3g}",
        )
        for kind in kinds
    ]
    title = "The observed shift" + (
        f", at its largest among the levels of {radii.by}" if "by" in radii.attrs else ""
    )
    lines = section(title, [("", "estimate", f"safe choice ({100 * radii.confidence:g}%)"), *rows])[1:]
    lines += ["", *radii.attrs["in_words"].splitlines()]
    if unseen := radii["unseen_share"].item():
        lines.append(
            f"No radius covers the {percent(unseen)} of the target whose contexts the log never had."
        )
    for name, part in parts.items():
        shown = [(str(label), f"{radius:.3g}") for label, radius in list(part.items())[:_MOST_ROWS]]
        lines += section(name.replace("_", " ").capitalize(), shown)
    return lines


def run_calibrate(
    source: LogOptions,
    target: Path | None,
    by: str | None,
    policy: str | None,
    confidence: float,
    as_json: bool,
) -> None:
    """Print both radii, and the columns and actions that account for them."""
    if (target is None) == (by is None):
        raise ValueError("Give either --target, a second file, or --by, a column of sites or periods.")
    with arguments.opened(source) as log:
        other = None if target is None else _target(target, source, log)
        weighed = None if policy is None else arguments.policy_argument(policy, log)
        radii = calibrate_radii(log, other, by=by, policy=weighed, confidence=confidence)
    for note in radii.attrs.get("notes", "").splitlines():
        tell("note", note)
    names = (
        "context_radius_by_column",
        "reward_radius_by_action",
        "context_radius_by_level",
        "reward_radius_by_level",
    )
    parts = {name: part for name in names if (part := _largest(radii, name))}
    if as_json:
        say_json(summary_of(radii) | parts)
    else:
        say(_text(radii, parts))
