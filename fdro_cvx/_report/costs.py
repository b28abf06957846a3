"""What a policy costs and which limits it keeps, in words."""

import json

from .._core.descriptions import LOG_ATTR
from .._core.origin import LogSummary
from ..plots._canvas import number_text
from ..plots._levels import written
from .parts import Parts
from .wording import budget_in_words, quoted

_MOST_COSTS = 10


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
    """Each budget with what the policy spends of it, any other constraint, and the costs of the actions."""
    result = parts.result
    lines = []
    budgets = result["budget"].values.tolist() if "mean_cost" in result else []
    for place, budget in enumerate(budgets):
        spent = result["mean_cost"].values[place]
        whole = "" if parts.population is None else f", or {number_text(spent * parts.population)} in total"
        lines.append(
            f"{budget_in_words(budget)} With no shift, the policy spends {spent:.3g} for each{whole}."
        )
    if result.attrs.get("constraints", "") != ", ".join(budgets):
        lines.append(f"The policy also meets {'further ' * bool(budgets)}limits that the analyst set.")
    return lines + _action_costs(parts)
