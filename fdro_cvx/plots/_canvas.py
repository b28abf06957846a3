"""What all plots share: checks of the result, the axes, colours, and labels that stay text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._core.arrays import Floats
from .._core.checks import shown
from .._core.descriptions import refuse_rule_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
WORST = COLOURS[0]
NOMINAL = "#a6a6a6"
# Without these, Matplotlib reads a label between dollar signs as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def require(result: Any, variables: Iterable[str], source: str) -> None:
    """Refuse anything but a result with these variables, and name the calls that make one."""
    if not isinstance(result, xr.Dataset):
        raise TypeError(f"This plot needs a result of {source}, not a {type(result).__name__}.")
    refuse_rule_only(result, "This plot")
    if absent := [name for name in variables if name not in result]:
        raise ValueError(f"This plot needs a result of {source}, but this one has no {absent[0]!r}.")


def refuse_other_dims(array: xr.DataArray, allowed: Iterable[Any]) -> None:
    """Refuse a sweep or a batch, and show how to choose from it."""
    if extra := [dim for dim in array.dims if dim not in set(allowed)]:
        choice = ", ".join(f"{dim}={shown(array[dim].values[0])}" for dim in extra)
        raise ValueError(
            f"This result holds more than one plot can show. Choose, as in result.sel({choice})."
        )


def fit_height(ax: Axes) -> None:
    """Make the figure as tall as its labels need."""
    rows = [label.get_text().count("\n") + 1 for label in ax.get_yticklabels()]
    height = 1.2 + len(rows) * (0.13 + 0.14 * max(rows)) if ax.yaxis_inverted() else 3.4
    if ax.images:
        turned = any(label.get_rotation() for label in ax.get_xticklabels())
        height = max(height, 2.6) + (1.2 if turned else 0.3)
    if key := ax.get_legend():
        height += key.get_window_extent().height / ax.figure.dpi
    ax.figure.set_figheight(max(height, 2.2))  # type: ignore[union-attr]


@contextmanager
def drawing(ax: Axes | None) -> Iterator[Axes]:
    """The user's axes, or those of a new figure that is fitted to what is drawn."""
    from matplotlib.axes import Axes

    if isinstance(ax, Axes):
        yield ax
    elif ax is None:
        import matplotlib.pyplot as plt

        _, new = plt.subplots(figsize=(7, 4), layout="constrained")
        new.spines[["top", "right"]].set_visible(False)
        yield new
        fit_height(new)
    else:
        raise TypeError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")


def wrapped_label(text: Any, width: int = 26, lines: int = 2) -> str:
    """Text wrapped to a few lines. A longer one loses its middle, since labels often differ at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(text))
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) <= lines:
        return "\n".join(wrapped)
    if lines == 1:
        return f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"
    return "\n".join([*wrapped[: lines - 1], f"…{text[1 - width :]}"])


def label_rows(ax: Axes, names: Sequence[str], title: str = "") -> None:
    """Name the rows 0, 1, … from the top down."""
    ax.set_yticks(range(len(names)), [wrapped_label(name) for name in names], fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_ylabel(wrapped_label(title, 14 + 3 * len(names)), **PLAIN)
    ax.tick_params(axis="y", length=0)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Draw a legend above the axes, where it hides nothing."""
    names = [wrapped_label(name, 32) for name in names]
    longest = max(len(line) for name in names for line in name.split("\n"))
    # Matplotlib drops a label that starts with an underscore, so the names are set afterwards.
    key = ax.legend(
        handles,
        ["x"] * len(names),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=max(56 // (longest + 5), 1),
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        handlelength=1.4,
        columnspacing=1.2,
    )
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def higher_is_better(result: xr.Dataset) -> bool:
    """Whether higher values are better, which a policy's result says in a variable and others in an attribute."""
    return bool(result.get("higher_is_better", result.attrs.get("higher_is_better", True)))


def value_label(result: xr.Dataset, prefix: str = "Worst-case") -> str:
    """The title of an axis of values."""
    reward = result.attrs.get("reward_column")
    name = f"mean {wrapped_label(reward, 24, 1)}" if reward else "value"
    return f"{prefix} {name}" + ("" if higher_is_better(result) else "\n(lower is better)")


def digits_for(values: Any) -> int:
    """Enough significant digits to tell numbers apart across their range."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if not values.size or not np.ptp(values):
        return 3
    return int(np.clip(np.ceil(np.log10(np.abs(values).max() / np.ptp(values))) + 2, 3, 7))


def number_text(value: float, digits: int = 3) -> str:
    """A number to some significant digits, with whole numbers in full."""
    if not np.isfinite(value):
        return "unknown" if np.isnan(value) else "−∞" if value < 0 else "∞"
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:#.{digits}g}"
    return text.replace("-", "−") if value else "0"


def heat_map(ax: Axes, result: xr.Dataset, table: Floats, columns: Sequence[str], label: str) -> None:
    """Draw a table of values in which darker is better, with the numbers written in where they fit."""
    image = ax.imshow(
        table, cmap="Blues" if higher_is_better(result) else "Blues_r", aspect="auto", interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax).set_label(label, **PLAIN)
    width = 50 // len(columns)
    upright = all(len(word) <= width for name in columns for word in name.split())
    names = [wrapped_label(name, width, 3) if upright else wrapped_label(name, 20, 1) for name in columns]
    size = "small" if len(columns) <= 20 else "x-small"
    ax.set_xticks(range(len(columns)), names, rotation=0 if upright else 90, fontsize=size, **PLAIN)
    digits = digits_for(table)
    texts = {place: number_text(value, digits) for place, value in np.ndenumerate(table)}
    if max(map(len, texts.values())) <= width:
        for (row, column), text in texts.items():
            dark = np.isfinite(table[row, column]) and sum(image.to_rgba(table[row, column])[:3]) < 1.6
            ax.text(column, row, text, ha="center", va="center", size="small", c="white" if dark else "black")
