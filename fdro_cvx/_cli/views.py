"""Results as lines for a terminal, and as JSON."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from .._data.frames import counted
from .._report.costs import budgets_of, outcomes_of
from .._report.gains import gain_table, gain_title
from .._report.parts import Parts
from .._report.recommendation import recommendation
from .._report.sites import site_words
from .._report.summary import action_shares, how_certified, is_vacuous, policy_lines, population_changes
from .._report.wording import allows_shift, shift_in_words
from ..plots._levels import written
from .terminal import scalars, section, summary_of

_MOST_SITES = 20


@dataclass(frozen=True)
class _NumberFormat:
    """Writes several figures with the same number of decimals."""

    decimals: int

    @classmethod
    def of_result(cls, result: xr.Dataset) -> Self:
        """The format that shows four digits of a policy's value, and two of Q's range."""
        size = max(abs(result["value"].item()), abs(result["nominal_value"].item())) or 1.0
        q_range = float(np.ptp(result["nominal_q_value"].values)) or size
        decimals = max(3 - math.floor(math.log10(size)), 1 - math.floor(math.log10(q_range)))
        return cls(int(np.clip(decimals, 0, 15)))

    @classmethod
    def of_errors(cls, errors: xr.DataArray) -> Self:
        """The format that shows two digits of a typical standard error."""
        return cls(int(np.clip(1 - math.floor(math.log10(float(errors.median()) or 1.0)), 0, 15)))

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


def _limits(result: xr.Dataset) -> list[tuple[str, ...]]:
    """The rows on what the policy spends, with and without shift, and on any second outcomes."""
    rows: list[tuple[str, ...]] = []
    for budget in budgets_of(result):
        rows.append(("mean cost", f"{budget.mean:.6g}", "for each person, with no shift"))
        if budget.worst is not None:
            verdict = "OVER" if budget.may_overspend else "within"
            meaning = f"if the population shifts: {verdict} the budget of {budget.limit:g}"
            rows.append(("worst-case cost", f"{budget.worst:.6g}", meaning))
    for outcome in outcomes_of(result):
        rows.append(
            (f"mean of {outcome.name}", f"{outcome.mean:.6g}", f"with no shift; must be {outcome.bounds}")
        )
    return rows


def _value(result: xr.Dataset, figure: _NumberFormat) -> list[str]:
    """The section on the worst-case and nominal values, and on what each shift costs."""
    is_fit = "policy_class" in result.attrs
    why_negative = "because the logged population breaks your bounds" if result["context_loss"] < 0 else ""
    meaning = (
        "no better than the worst reward, so it says nothing" if is_vacuous(result) else "in the worst case"
    )
    rows = [
        ("guaranteed value", figure(result["value"]), meaning),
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
    rows += _limits(result)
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


def _worst_case(parts: Parts) -> list[str]:
    """The value, what each shift costs, what the policy does, and who the worst case consists of."""
    result = parts.result
    # Beside a backtest, the held-out rows may have met another shift than the stated one.
    held_out = parts.held_out if parts.backtest is None else None
    figure = _NumberFormat.of_result(result)
    heading = _heading(result)
    layers = {"reward": heading.pop(), "context": heading.pop()}
    for layer, line in layers.items():
        heading.append(f"{line}: {shift_in_words(result, layer)}" if allows_shift(result, layer) else line)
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


def _gain(parts: Parts) -> list[str]:
    """The section on the gain over the baseline, under each shift."""
    return section(gain_title(parts), gain_table(parts))


def _recommendation(parts: Parts) -> list[str]:
    advice = recommendation(parts)
    return section(f"Recommendation: {advice.verdict}", [advice.reason, advice.would_change])


def _bounds(backtest: xr.Dataset) -> list[str]:
    """The section that holds a backtest's own words."""
    return section(site_words(backtest)[1].capitalize(), backtest.attrs["in_words"].splitlines())


def policy_text(parts: Parts, shows_gain: bool) -> list[str]:
    """A policy with its worst case or its backtest, its gain if that is to be shown, and the recommendation."""
    result = parts.result
    if parts.backtest is None or allows_shift(result, "context", "reward"):
        lines = _worst_case(parts)
    else:
        lines = [_heading(result)[0], *section("Policy", [*policy_lines(result), *_limits(result)])]
    if parts.backtest is not None:
        lines += _bounds(parts.backtest)
    if shows_gain or parts.backtest is not None or parts.population is not None:
        lines += _gain(parts)
    return lines + _recommendation(parts)


def _sites(backtest: xr.Dataset) -> list[str]:
    """The table of sites. Of many, it has those with the least gain, or the latest periods."""
    noun, _ = site_words(backtest)
    count = backtest.sizes["site"]
    forward = backtest.attrs["forward"]
    shown = np.arange(count)[-_MOST_SITES:]
    title = f"{noun.capitalize()}s, each against the bounds that were made without it"
    if not forward:
        shown = np.argsort(backtest["site_advantage"].values, kind="stable")[:_MOST_SITES]
    if count > _MOST_SITES:
        title += f" (the {_MOST_SITES} {'latest' if forward else 'with the least gain'} of {count:,})"
    figure = _NumberFormat.of_errors(backtest["site_value_error"])
    rows = [[backtest.attrs["by"], "gain", "error", "bound", "", "value", "error", "bound", ""]]
    for place in shown:
        site = backtest.isel(site=place)
        rows.append([written(site["site"].values[()])])
        for name, sign in (("site_advantage", "+"), ("site_value", "")):
            figures = (
                figure(site[name], sign),
                figure(site[f"{name}_error"]),
                figure(site[f"{name}_bound"], sign),
            )
            rows[-1] += [*figures, "held" if site[f"{name}_held"] else "FAILED"]
    return section(title, rows)


def backtest_text(parts: Parts) -> list[str]:
    """A backtest's sites, its bounds in words, the radii that say the same, and the recommendation."""
    backtest = parts.backtest
    assert backtest is not None
    radii = [
        (f"{layer} radius", f"{backtest[f'{layer}_radius'].item():.3g}")
        for layer in ("context", "reward", "effect")
    ]
    return [
        _heading(parts.result)[0],
        *_sites(backtest),
        *_bounds(backtest),
        *section("Radii that say the same, for this policy only", radii),
        *([] if parts.population is None else _gain(parts)),
        *_recommendation(parts),
    ]


def _verdict_json(parts: Parts, content: dict[str, Any]) -> dict[str, Any]:
    """The content with the recommendation, and with the findings and warnings on which that rests."""
    advice = recommendation(parts)
    tests = (part for part in (parts.result, parts.held_out, parts.backtest) if part is not None)
    return content | {
        "warnings": list(dict.fromkeys(line for part in tests for line in summary_of(part)["warnings"])),
        "findings": [finding.text for finding in parts.findings],
        "recommendation": advice.verdict,
        "recommendation_reason": f"{advice.reason} {advice.would_change}",
    }


def _backtest_json(backtest: xr.Dataset) -> dict[str, Any]:
    """A backtest's summary, with the list ``sites`` of each one's figures."""
    columns = {
        str(name).removeprefix("site_"): each.values.tolist() for name, each in backtest.items() if each.ndim
    }
    columns = {"site": [written(label) for label in backtest["site"].values]} | columns
    sites = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return summary_of(backtest) | {"sites": sites}


def backtest_json(parts: Parts) -> dict[str, Any]:
    """A backtest and its recommendation, as one JSON object."""
    assert parts.backtest is not None
    return _verdict_json(parts, _backtest_json(parts.backtest))


def policy_json(parts: Parts) -> dict[str, Any]:
    """A policy's values, its actions' shares and the worst case's changes to the population, as one JSON object."""
    result = parts.result
    held_out = parts.held_out
    content = summary_of(result) | {
        "action_shares": action_shares(result),
        "population_changes": [change._asdict() for change in population_changes(result, most=6)],
    }
    if prices := _prices(result):
        content["context_shadow_price"] = prices
    content |= {
        name: result[name].item() for name in ("mean_cost", "worst_cost", "guaranteed_cost") if name in result
    }
    if outcomes := outcomes_of(result):
        content["mean_outcome"] = {outcome.name: outcome.mean for outcome in outcomes}
    if held_out is not None:
        # Beside a backtest, only these figures do not depend on which shift the held-out rows met.
        kept = ("",) if parts.backtest is None else ("nominal_",)
        content |= {
            f"held_out_{name}": value
            for name, value in scalars(held_out).items()
            if name.startswith(kept) and not name.startswith(("in_sample", "higher"))
        }
    if parts.comparison is not None:
        gains = scalars(parts.comparison.isel(policy_name=0))
        content |= {name: gain for name, gain in gains.items() if "advantage" in name}
    if parts.backtest is not None:
        content |= {name: parts.backtest[name].item() for name in ("value_bound", "advantage_bound")}
        content["backtest"] = _backtest_json(parts.backtest)
    return _verdict_json(parts, content)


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
    gains = []
    if "advantage_gap" in proof:
        gains = [(side, f"{proof[f'advantage_{side}_value'].item():+.10g}") for side in ("primal", "dual")]
        layers.append(("the gain", f"{proof['advantage_gap'].item():.1e}"))
    verdict = (
        "Certified: primal and dual agree."
        if proof["certified"]
        else "NOT certified: primal and dual differ."
    )
    return [
        *_heading(proof),
        *section("Worst-case value", values),
        *section(f"Worst-case gain over {proof.attrs.get('baseline')}", gains),
        *section("Gap, over the range", layers),
        "",
        how_certified(proof),
        verdict,
    ]
