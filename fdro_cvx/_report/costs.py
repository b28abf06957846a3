"""What a policy costs and which limits it keeps, in words."""

import ast
import json
import re
from dataclasses import dataclass

import xarray as xr

from .._core.descriptions import LOG_ATTR
from .._core.origin import LogSummary
from .._policies.constraints.eligibility import Eligibility
from .._policies.constraints.sweep import LIMIT_SWEEP
from ..plots._canvas import number_text
from ..plots._levels import written
from .parts import Parts
from .wording import allows_shift, quoted

_MOST_COSTS = 10

# The labels that a fit gives its limits, which are how they were written in Python.
_BUDGET = re.compile(
    r"Budget\((?P<cost>.*[]}]), (?P<limit>[-+.\de]+|\[[-+.\de, ]+\])(?P<under>, under=.*)?\)", re.DOTALL
)
_OUTCOME = re.compile(
    r"OutcomeBound\((?P<name>.*['\"])(?:, lower=(?P<lower>[^,]+))?(?:, upper=(?P<upper>[^,]+))?\)"
)
_ALLOWED = re.compile(r"Allowed\(\{.*?['\"{]\}\)")


@dataclass(frozen=True)
class Spending:
    """One budget of a fit, with its ``cost`` as it was written, and the policy's ``mean`` cost for each person.

    ``worst`` is the cost under the fit's context set, if that allows a shift. ``guaranteed`` is that under the
    budget's own set, if it has one.
    """

    cost: str
    limit: float
    mean: float
    worst: float | None
    guaranteed: float | None

    @property
    def may_overspend(self) -> bool:
        """Whether the worst cost is past the limit by more than rounding."""
        return self.worst is not None and self.worst - self.limit > 1e-6 * max(
            abs(self.limit), abs(self.worst), 1e-2
        )


@dataclass(frozen=True)
class SecondOutcome:
    """One outcome that a fit keeps within ``bounds``, which are in words, and the policy's ``mean`` of it."""

    name: str
    bounds: str
    mean: float


def budgets_of(result: xr.Dataset) -> list[Spending]:
    """The budgets of a fit at one step of its sweeps."""
    budgets = []
    shifts = "worst_cost" in result and allows_shift(result, "context")
    for place, label in enumerate(result["budget"].values.tolist() if "mean_cost" in result else []):
        if found := _BUDGET.fullmatch(label):
            one = result.isel(budget=place)
            limit = float(result[LIMIT_SWEEP] if found["limit"].startswith("[") else found["limit"])
            worst = one["worst_cost"].item() if shifts else None
            guaranteed = one["guaranteed_cost"].item() if found["under"] else None
            budgets.append(Spending(found["cost"], limit, one["mean_cost"].item(), worst, guaranteed))
    return budgets


def outcomes_of(result: xr.Dataset) -> list[SecondOutcome]:
    """The bounds on second outcomes of a fit at one step of its sweeps."""
    outcomes = []
    for place, label in enumerate(
        result["outcome_bound"].values.tolist() if "mean_outcome" in result.data_vars else []
    ):
        if found := _OUTCOME.fullmatch(label):
            ends = {"at least": found["lower"], "at most": found["upper"]}
            bounds = " and ".join(f"{side} {float(end):g}" for side, end in ends.items() if end)
            mean = result["mean_outcome"].values[place]
            outcomes.append(SecondOutcome(ast.literal_eval(found["name"]), bounds, mean))
    return outcomes


def _cost_in_words(text: str) -> str:
    """A clause on what each action costs against a budget, or nothing if that cannot be read from the text."""

    def amount(cost: float | str) -> str:
        return f"each person's {quoted(cost)}" if isinstance(cost, str) else f"{cost:g}"

    try:
        cost = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text))
    except (ValueError, SyntaxError):
        return ""
    if isinstance(cost, dict):
        costs = ", ".join(f"{quoted(written(action))} costs {amount(each)}" for action, each in cost.items())
        return f", where {costs}, and any other action nothing"
    return f", where the actions cost {', '.join(map(amount, cost))}, in their sorted order"


def _budget_in_words(budget: Spending, population: int | None) -> str:
    """Sentences on a budget, and on what the policy spends of it with and without shift."""

    def spent(cost: float) -> str:
        return f"{cost:.3g} for each" + (
            "" if population is None else f", or {number_text(cost * population)} in total"
        )

    text = (
        f"The budget is {budget.limit:g} for each person{_cost_in_words(budget.cost)}. "
        f"With no shift, the policy spends {spent(budget.mean)}."
    )
    if budget.worst is not None:
        verdict = "over" if budget.may_overspend else "still within"
        text += f" If the population shifts as stated, it could spend {spent(budget.worst)}"
        text += f", which is {verdict} the budget."
    if budget.guaranteed is not None and budget.guaranteed != budget.worst:
        text += (
            f" Under the shift that was stated for the budget, it spends at most {spent(budget.guaranteed)}."
        )
    return text


def _who_is_allowed(result: xr.Dataset) -> list[str]:
    """A sentence on the actions that not everybody may get, if there are any."""
    columns = Eligibility.from_fit(result).columns
    rules = [
        f"{quoted(written(result['action'].values[place]))} only where {quoted(column)} says yes"
        for place, column in enumerate(columns)
        if column
    ]
    more = f", and keeps to such a rule for {len(rules) - _MOST_COSTS} more actions" * (
        len(rules) > _MOST_COSTS
    )
    return [f"The policy chooses {', '.join(rules[:_MOST_COSTS])}{more}."] if rules else []


def _has_other_limits(result: xr.Dataset) -> bool:
    """Whether a fit has constraints that are not put into words here, such as functions."""
    text = result.attrs.get("constraints", "")
    for dim in {"budget", "outcome_bound"} & set(result.dims):
        for label in result[dim].values.tolist():
            text = text.replace(label, "")
    return bool(_ALLOWED.sub("", text).strip(", "))


def _action_costs(parts: Parts) -> list[str]:
    """A sentence on the costs that were counted against the rewards, if the result knows them."""
    result = parts.result
    if LOG_ATTR not in result.attrs:
        return []
    costs = LogSummary(**json.loads(result.attrs[LOG_ATTR])).costs
    if not any(costs):
        return ["The gain is counted before any costs of the actions."]
    named = []
    if parts.has_policy:
        actions = sorted(result["action"].values, key=str)
        pairs = zip(actions, costs, strict=True)
        named = [f"{cost:g} for {quoted(written(action))}" for action, cost in pairs if cost]
    which = f": {', '.join(named)}" if 0 < len(named) <= _MOST_COSTS else ""
    return [f"Every figure already counts the actions' costs{which}."]


def costs_and_limits(parts: Parts) -> list[str]:
    """Each limit with what the policy makes of it, and the costs of the actions."""
    result = parts.result
    lines = [_budget_in_words(budget, parts.population) for budget in budgets_of(result)]
    lines += [
        f"The mean of {quoted(outcome.name)} must be {outcome.bounds}. "
        f"With no shift, the policy's is {outcome.mean:.3g}."
        for outcome in outcomes_of(result)
    ]
    lines += _who_is_allowed(result)
    if _has_other_limits(result):
        lines.append(f"The policy also meets {'further ' * bool(lines)}limits that the analyst set.")
    return lines + _action_costs(parts)
