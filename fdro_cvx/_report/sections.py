"""The tables and lists that fill the sections of a report, below its first answers."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.descriptions import Description, set_members, set_text
from .._inference.radius_words import break_even_in_words, radius_in_words, reward_radius_in_words
from .._sets.base import UncertaintySet
from ..plots._canvas import higher_is_better
from .answers import baseline_name, confidence_name
from .parts import Parts
from .summary import SWEEPS, action_name, action_shares

Table = list[list[str]]

_MOST_ACTIONS = 10
_MODELS = {
    "empirical": "Each action's rewards in each group are taken from that group's own rows.",
    "table": "The rewards come from a table that the analyst supplied.",
}


def _reward_radius(result: xr.Dataset, radius: float) -> str:
    """What a KL ball of this radius δ allows the rewards to do, as a clause.

    It moves a normal mean by √(2δ) standard deviations. Rewards that may be rates get an exact example.
    """
    if not 0 < radius < np.inf:
        return reward_radius_in_words(radius)
    means = result[["q_value", "nominal_q_value"]].to_dataarray()
    if means.min() < 0 or means.max() > 1:
        shape = "an average" if radius <= 0.1 else "the average of bell-shaped rewards"
        return f"at {radius:.3g}, {shape} could worsen by about {np.sqrt(2 * radius):.2g} standard deviations"
    # A result does not say whether rewards between 0 and 1 are successes and failures.
    rate = float(f"{result['nominal_value'].item():.2g}")
    example = reward_radius_in_words(radius, rate if 0 < rate < 1 and higher_is_better(result) else 0.3)
    return f"if each reward is a success or a failure, then {example}"


def _allowed_shift(result: xr.Dataset, layer: str, member: Description) -> str:
    """What one member of the ``context`` or ``reward`` set allows, as a clause."""
    if (radius := member.kl_radius) is not None:
        return radius_in_words(radius) if layer == "context" else _reward_radius(result, radius)
    return member.meaning


def _limits(result: xr.Dataset, layer: str) -> str:
    """The ``context`` or ``reward`` set as it was written, followed by what each of its members allows."""
    clauses = [_allowed_shift(result, layer, member) for member in set_members(result, layer)]
    return f"{set_text(result, layer)}: {'; '.join(dict.fromkeys(clauses)) or UncertaintySet._meaning}."


def _assumptions(result: xr.Dataset) -> list[str]:
    """The conditions under which the guarantee holds, one sentence for each."""
    model = str(result.attrs["reward_model"])
    return [
        f"The mix of people shifts no further than {_limits(result, 'context')}",
        f"The rewards of each action, for each kind of person, shift no further than {_limits(result, 'reward')}",
        "No kind of person appears that the data lacks.",
        "In the data, actions were assigned at random, or according to the context columns alone.",
        _MODELS.get(model, f"The rewards are estimated by a model ({model}), which is taken to be right."),
    ]


def _shares(result: xr.Dataset) -> list[tuple[str, float]]:
    """The most common actions with the share of people who get each, and one entry for all the others."""
    shares = [(action_name(action), share) for action, share in action_shares(result).items()]
    kept = [item for item in shares[:_MOST_ACTIONS] if item[1] >= 5e-4]
    rest = sum(share for _, share in shares[len(kept) :])
    return kept + ([("all other actions", rest)] if rest >= 5e-4 else [])


def _values(parts: Parts) -> Table:
    """The steps from the value with no shift to the worst case, beside any values on held-out rows."""
    result = parts.result
    held_out = parts.held_out
    sources = {"On the rows it was learned from (optimistic)" if parts.learned_here else "Estimate": result}
    if held_out is not None:
        sources[f"On held-out rows{parts.other_shift(held_out) and ', under another shift'}"] = held_out
    table = [
        ["", *sources],
        ["With no shift", *(parts.number(part["nominal_value"]) for part in sources.values())],
    ]
    for name, cause in {"reward_loss": "rewards", "context_loss": "population"}.items():
        blanks = [""] * (len(sources) - 1)
        table.append([f"Worsened by the shift of the {cause}", parts.difference(result[name]), *blanks])
    table.append(["Worst case", *(parts.number(part["value"]) for part in sources.values())])
    if measured := [part for part in sources.values() if parts.interval(part)]:
        table.append([f"Its {confidence_name(measured[0])}", *map(parts.interval, sources.values())])
    return table


def _sweep(parts: Parts) -> Table:
    """The values at each radius of a sweep. A sweep of both radii has no table, only a figure."""
    whole = parts.whole["result"]
    if len(dims := [dim for dim in SWEEPS if dim in whole.dims]) != 1:
        return []
    steps = [whole.sel({dims[0]: radius}) for radius in np.sort(whole[dims[0]].values)]
    table = [[dims[0].replace("_", " ").capitalize(), "With no shift", "Worst case", confidence_name(whole)]]
    for step in steps:
        values = (parts.number(step[name]) for name in ("nominal_value", "value"))
        table.append([f"{step[dims[0]].item():g}", *values, parts.interval(step)])
    return table if "lower" in whole else [row[:-1] for row in table]


def _comparison(parts: Parts) -> Table:
    """The values of each compared policy and its advantage, or nothing if there is no comparison."""
    if (comparison := parts.comparison) is None:
        return []
    table = [["Policy", "With no shift", "Worst case", "Least advantage"]]
    for name in comparison["policy_name"].values.tolist():
        one = comparison.sel(policy_name=name)
        ends = parts.interval(one, "advantage_")
        advantage = parts.difference(one["advantage"]) + (f" ({ends})" if ends else "")
        values = (parts.number(one[key]) for key in ("nominal_value", "value"))
        table.append([name, *values, "baseline" if name == comparison.attrs["baseline"] else advantage])
    return table


def _break_even(parts: Parts) -> str:
    """The sentences on the radius that erases the advantage, or nothing if that was not computed."""
    if (part := parts.break_even) is None:
        return ""
    text = break_even_in_words(part["context_radius"].item(), baseline_name(part))
    optimism = (
        ", and is optimistic if the policy was learned from the same rows" if parts.learned_somewhere else ""
    )
    return (
        f"{text} This leaves out sampling error{optimism}.{parts.other_shift(part)}{parts.other_rows(part)}"
    )


def _lines(parts: Parts, attribute: str) -> list[str]:
    """The distinct lines of all parts' ``warnings`` or ``notes``.

    Those that only the comparison has are marked, since they may be about another policy.
    """
    lines: dict[str, str] = {}
    for name, part in sorted(parts.whole.items(), key=lambda item: item[0] == "comparison"):
        for line in filter(None, part.attrs.get(attribute, "").split("\n")):
            lines.setdefault(
                line, f"For a policy in the comparison: {line}" if name == "comparison" else line
            )
    return list(lines.values())


def sections(parts: Parts) -> dict[str, Any]:
    """What the template needs below the first answers. A table's first row is its header."""
    result = parts.result
    whole = parts.whole["result"]
    comparison = parts.comparison
    diagnosed = [finding.text for finding in parts.findings]
    return {
        "higher_is_better": higher_is_better(result),
        "has_guarantee": parts.has_guarantee,
        "learned_here": parts.learned_here,
        "learned_somewhere": parts.learned_somewhere,
        "radii": [f"{dim.replace('_', ' ')} {result[dim].item():g}" for dim in SWEEPS if dim in whole.dims],
        "shares": _shares(result),
        "values": _values(parts) if parts.has_guarantee else [],
        "sweep": _sweep(parts),
        "assumptions": _assumptions(result) if parts.has_guarantee else [],
        "comparison": _comparison(parts),
        "comparison_shift": ""
        if comparison is None
        else parts.other_shift(comparison) + parts.other_rows(comparison),
        "break_even": _break_even(parts),
        "warnings": list(dict.fromkeys(diagnosed + _lines(parts, "warnings"))),
        "notes": _lines(parts, "notes"),
        "size": result.sizes,
    }
