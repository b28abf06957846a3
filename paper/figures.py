"""The figures, drawn from saved numbers. Each function returns its figures by name."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import entropy

from . import accuracy, real, simulated
from .methods import FITTED, IS, JOINT, POEM, TAYLOR
from .summaries import fixed_against_best, gains, summary

Figures = dict[str, Figure]

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_COLOURS = {
    **dict(zip([TAYLOR, FITTED, JOINT, POEM, real.GROUP_SHIFT, real.EVEN_FITTED], _PALETTE, strict=False)),
    IS: "#000000",
    real.EVEN_IS: "#882255",
}
_MAIN = [IS, POEM, JOINT, TAYLOR, FITTED]


def _figure(title: str, panels: int, share: bool = True) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(4.0 * panels, 7.5), 3.7), layout="constrained")
    figure.suptitle(title)
    axes = list(figure.subplots(1, panels, sharey=share, squeeze=False)[0])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.2)
    return figure, axes


def _legend(figure: Figure, ax: Axes, columns: int = 3) -> Figure:
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _curve(ax: Axes, x: Any, found: pd.DataFrame, label: str, colour: str) -> None:
    """A mean with its interval. A method with no radius is a level line."""
    low, high = found["mean"] - found["half"], found["mean"] + found["half"]
    if len(found) == 1:
        ax.axhline(found["mean"].item(), color=colour, linestyle="--", linewidth=1, label=label)
        ax.axhspan(low.item(), high.item(), color=colour, alpha=0.12, linewidth=0)
    else:
        ax.plot(x, found["mean"], "o-", color=colour, markersize=3, label=label)
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)


def _part(found: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    return found[(found[list(wanted)] == pd.Series(wanted)).all(axis=1)]


def _by_radius(
    title: str,
    numbers: pd.DataFrame,
    methods: list[str] = _MAIN,
    measures: tuple[str, ...] = ("train", "test"),
    label: str = "radius",
) -> Figure:
    found, (figure, axes) = summary(numbers), _figure(title, len(measures))
    for ax, measure in zip(axes, measures, strict=True):
        for method in methods:
            part, name = (
                _part(found, method=method, measure=measure),
                method.removesuffix(real.BY_REWARD_RADIUS),
            )
            _curve(ax, part["radius"], part, name, _COLOURS[name])
        ax.set(xscale="log", xlabel=label, title=measure)
    axes[0].set_ylabel("mean reward")
    return _legend(figure, axes[0])


def _figure_1a(numbers: pd.DataFrame) -> Figure:
    title = f"1a. Factored DRO at radius {simulated.FIXED_RADIUS}, and each baseline at its best"
    found, (figure, (ax,)) = fixed_against_best(numbers), _figure(title, 1)
    shift = {name: entropy(mix, simulated.MIXES["as trained"]) for name, mix in simulated.MIXES.items()}
    ax.axhline(0, color="black", linestyle="--", linewidth=1, label=IS)
    for method in _MAIN[1:]:
        part = _part(found, method=method)
        _curve(ax, part["measure"].map(shift), part, method, _COLOURS[method])
    ax.set_xticks(list(shift.values()), [f"{size:.2f}\n{name}" for name, size in shift.items()])
    ax.set(xlabel="KL divergence of the test population", ylabel="gain in test reward")
    return _legend(figure, ax)


def _reward_models(numbers: pd.DataFrame) -> Figure:
    found, measures = summary(gains(numbers)), ("as trained", "mild shift", "large shift")
    found = found[found["method"].str.startswith("Factored") & found["radius"].isin(simulated.MODEL_RADII)]
    figure, axes = _figure("Figure 1a by reward model", len(measures))
    for ax, measure in zip(axes, measures, strict=True):
        for place, (radius, part) in enumerate(_part(found, measure=measure).groupby("radius")):
            rows = [row + 0.2 * (place - 1) for row in range(len(part))]
            style = {
                "fmt": "o",
                "markersize": 4,
                "color": _PALETTE[place],
                "label": f"context radius {radius:g}",
            }
            ax.errorbar(part["mean"], rows, xerr=part["half"], **style)
        ax.axvline(0, color="black", linestyle="--", linewidth=1)
        ax.set_yticks(range(len(part)), part["method"].str.removeprefix("Factored DRO, "))
        ax.set(title=measure, xlabel="gain over importance sampling")
    axes[0].invert_yaxis()
    return _legend(figure, axes[0])


def bernoulli(numbers: pd.DataFrame) -> Figures:
    return {"figure-1a": _figure_1a(numbers), "reward-models": _reward_models(numbers)}


def gaussian(numbers: pd.DataFrame) -> Figures:
    measures = ("as trained", "mild shift", "large shift")
    return {"figure-1d": _by_radius("1d. Gaussian rewards", numbers, measures=measures)}


def reward_shift(numbers: pd.DataFrame) -> Figures:
    return {"figure-1e": _by_radius("1e. The rewards shift, and the population does not", numbers)}


def scene(numbers: pd.DataFrame) -> Figures:
    swept = [IS, TAYLOR + real.BY_REWARD_RADIUS, FITTED + real.BY_REWARD_RADIUS]
    groups = [IS, FITTED, real.GROUP_SHIFT, real.EVEN_IS, real.EVEN_FITTED]
    title = f"1f. Scene at context radius {real.SCENE_SHIFT}"
    return {
        "figure-1b": _by_radius("1b. Scene", numbers),
        "figure-1f": _by_radius(title, numbers, swept, label="reward radius"),
        "scene-groups": _by_radius("Scene, knowing that only the groups' shares shift", numbers, groups),
    }


def voting(numbers: pd.DataFrame) -> Figures:
    return {
        "figure-1c": _by_radius("1c. Voting (the bands leave out the noise of the test households)", numbers)
    }


def mailing(numbers: pd.DataFrame) -> Figures:
    figure, axes = _figure("Voting with a quarter mailed, by past primaries voted in", 2, share=False)
    panels = {
        "mailed": (summary(numbers, bootstrap=True), "share mailed"),
        "turnout": (summary(gains(numbers, real.MAILING), bootstrap=True), "change in held-out turnout"),
    }
    groups = [*(f"{count} of 3" for count in range(4)), "everybody"]
    for ax, (measure, (found, label)) in zip(axes, panels.items(), strict=True):
        for group, colour in zip(groups, [*_PALETTE[:4], "black"], strict=True):
            part = _part(found, measure=f"{measure}, {group}")
            _curve(ax, part["radius"], part, group, colour)
        ax.set(xlabel="context radius", ylabel=label)
    axes[0].set_ylim(-0.02, 1.02)
    return {"mailing": _legend(figure, axes[0], len(groups))}


def convergence(numbers: pd.DataFrame) -> Figures:
    found, (figure, axes) = summary(numbers), _figure("Theorems 2 and 3", len(accuracy.CONTEXT_RADII))
    sizes = found["rows"].unique()
    for ax, radius in zip(axes, accuracy.CONTEXT_RADII, strict=True):
        for measure, colour in zip(found["measure"].unique(), _PALETTE, strict=False):
            part = _part(found, radius=radius, measure=measure)
            _curve(ax, part["rows"], part, measure, colour)
        ax.plot(sizes, 2 / sizes**0.5, "k--", linewidth=1, label="slope −0.5")
        ax.set(xscale="log", yscale="log", ylim=(1e-5, 0.1), xlabel="rows", title=f"context radius {radius}")
    axes[0].set_ylabel("mean absolute error")
    return {"convergence": _legend(figure, axes[0], 4)}


def taylor(numbers: pd.DataFrame) -> Figures:
    found, (figure, axes) = summary(numbers), _figure("The error in Q, for Bernoulli rewards", 3, share=False)
    for ax, measure in zip(axes, (accuracy.EXACT, accuracy.FALLBACK, accuracy.ESTIMATED), strict=True):
        for method, colour in zip(found["method"].unique(), _PALETTE, strict=False):
            if len(part := _part(found, method=method, measure=measure)):
                _curve(ax, part["radius"], part, method, colour)
        ax.set(xscale="log", xlabel="reward radius", title=measure)
    axes[0].set_yscale("log")
    return {"taylor": _legend(figure, axes[2], 7)}
