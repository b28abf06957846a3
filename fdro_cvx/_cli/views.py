"""Results as lines for a terminal, and as JSON."""

import math
from typing import Any

import numpy as np
import xarray as xr

from .._core.descriptions import read_descriptions
from .._data.frames import counted
from .._inference.radius_words import radius_in_words
from .._report.summary import action_shares, how_certified, policy_lines, population_changes
from .terminal import scalars, section, summary_of


class _NumberFormat:
    """Writes a result's values with the same decimals: enough for four digits of its value and two of Q's range."""

    def __init__(self, result: xr.Dataset) -> None:
        size = max(abs(result["value"].item()), abs(result["nominal_value"].item())) or 1.0
        q_range = float(np.ptp(result["nominal_q_value"].values)) or size
        self.decimals = int(
            np.clip(max(3 - math.floor(math.log10(size)), 1 - math.floor(math.log10(q_range))), 0, 15)
        )

    def __call__(self, figure: xr.DataArray, sign: str = "") -> str:
        return f"{figure.item():{sign}z,.{self.decimals}f}"

    def interval(self, result: xr.Dataset, prefix: str = "", sign: str = "") -> str:
        """The interval whose variables start with ``prefix``, in words. With the sign "+", both ends are signed."""
        lower = result[f"{prefix}lower"]
        upper = result[f"{prefix}upper"]
        if lower.isnull() or upper.isnull():
            return "no valid interval"
        return f"{100 * result.attrs['confidence']:g}% interval {self(lower, sign)} to {self(upper, sign)}"


def _heading(result: xr.Dataset) -> list[str]:
    """Three lines: the size of the log, the context set and the reward set."""
    attrs = result.attrs
    listed = " listed" if "sampled_rows" in attrs else ""
    return [
        f"{counted(attrs['rows'], 'row')}, {counted(result.sizes['context'], 'context')}{listed}, "
        f"{counted(result.sizes['action'], 'action')}; "
        f"{attrs['reward_model']} reward model",
        f"Population may shift within {attrs['context_set']}",
        f"Rewards may shift within {attrs['reward_set']}",
    ]


def _value(result: xr.Dataset, figure: _NumberFormat) -> list[str]:
    """The section on the worst-case and nominal values, and on what each shift costs."""
    is_fit = "policy_class" in result.attrs
    why_negative = "because the logged population breaks your bounds" if result["context_loss"] < 0 else ""
    rows = [
        ("guaranteed value", figure(result["value"]), "in the worst case"),
        ("nominal value", figure(result["nominal_value"]), "with no shift"),
        ("cost of the reward shift", figure(result["reward_loss"])),
        ("cost of the population shift", figure(result["context_loss"]), why_negative),
    ]
    if "estimate" in result:
        rows.insert(1, ("corrected for sampling", figure(result["estimate"]), figure.interval(result)))
    if "optimality_gap" in result:
        rows.append(
            ("optimality gap", f"{result['optimality_gap'].item():.1g}", "the most another table could gain")
        )
    if "mean_cost" in result:
        rows.append(("mean cost", f"{result['mean_cost'].item():.6g}", "for each person, with no shift"))
    direction = "" if result["higher_is_better"] else " (lower is better)"
    where = ", on the rows that the policy was learned from (optimistic)" if is_fit else ""
    return section(f"Mean of {result.attrs['reward_column']}{direction}{where}", rows)


def _held_out(held_out: xr.Dataset, figure: _NumberFormat) -> list[str]:
    """The section on the values and the advantage that cross-validation found."""
    advantage = f"advantage over {held_out.attrs['baseline']}"
    rows = [
        ("guaranteed value", figure(held_out["value"]), figure.interval(held_out)),
        ("nominal value", figure(held_out["nominal_value"]), "with no shift"),
        (advantage, figure(held_out["advantage"], "+"), figure.interval(held_out, "advantage_", "+")),
    ]
    return section(f"On held-out rows ({held_out.attrs['folds']} folds)", rows)


def _prices(result: xr.Dataset) -> dict[str, float]:
    """The shadow price of each bound in the context set, by its name."""
    return result["context_shadow_price"].to_series().to_dict() if "context_shadow_price" in result else {}


def policy_text(result: xr.Dataset, held_out: xr.Dataset | None) -> list[str]:
    """The value, what each shift costs, what the policy does, and who the worst case consists of."""
    figure = _NumberFormat(result)
    heading = _heading(result)
    members = read_descriptions(result.attrs, "context_set")
    if len(members) == 1 and (radius := members[0].kl_radius) is not None:
        heading[1] += f": {radius_in_words(radius)}"
    changes = population_changes(result, most=6)

    def moved(verb: str, direction: int) -> list[str]:
        chosen = [change for change in changes if direction * (change.worst_share - change.nominal_share) > 0]
        rows = [(f"{c.column}: {c.level}", f"{c.nominal_share:.1%} -> {c.worst_share:.1%}") for c in chosen]
        return section(f"The worst case {verb}", rows)

    prices = [
        (name, f"{price:+.4g}" if price else "0 (does not bind)") for name, price in _prices(result).items()
    ]
    return [
        *heading,
        *_value(result, figure),
        *([] if held_out is None else _held_out(held_out, figure)),
        *section("Policy", policy_lines(result)),
        *moved("adds", +1),
        *moved("removes", -1),
        *section("Change in the guarantee for each unit that a bound rises", prices),
    ]


def policy_json(result: xr.Dataset, held_out: xr.Dataset | None) -> dict[str, Any]:
    """A policy's values, its actions' shares and the worst case's changes to the population, as one JSON object."""
    content = summary_of(result) | {
        "action_shares": action_shares(result),
        "population_changes": [change._asdict() for change in population_changes(result, most=6)],
    }
    if prices := _prices(result):
        content["context_shadow_price"] = prices
    if "mean_cost" in result:
        content["mean_cost"] = result["mean_cost"].item()
    if held_out is not None:
        held_out_values = scalars(held_out).items()
        content |= {
            f"held_out_{name}": value
            for name, value in held_out_values
            if not name.startswith(("in_sample", "higher"))
        }
        content["warnings"] = list(dict.fromkeys(content["warnings"] + summary_of(held_out)["warnings"]))
    return content


def certificate_text(proof: xr.Dataset) -> list[str]:
    """The lines that set a certificate's primal against its dual, in each layer and in both."""
    layers = [
        (
            "reward layer",
            f"{proof['reward_gap'].max(skipna=False).item():.1e}",
            f"the largest of {proof['reward_gap'].size:,} pairs",
        ),
        ("context layer", f"{proof['context_gap'].item():.1e}"),
        ("both layers", f"{proof['gap'].item():.1e}", f"tolerance {proof.attrs['tolerance']:g}"),
    ]
    values = [
        ("primal", f"{proof['primal_value'].item():.10g}", "a feasible shift attains it"),
        ("dual", f"{proof['dual_value'].item():.10g}", "no shift in the sets does worse"),
    ]
    verdict = (
        "Certified: primal and dual agree."
        if proof["certified"]
        else "NOT certified: primal and dual differ."
    )
    return [
        *_heading(proof),
        *section("Worst-case value", values),
        *section("Gap, over the range", layers),
        "",
        how_certified(proof),
        verdict,
    ]
