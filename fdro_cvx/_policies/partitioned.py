"""The context layer of a log whose contexts stay in their partitions.

The result is that of the log's sample, with every figure that has no ``context`` replaced by the whole log's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._base.arrays import Batch, Floats, Integers
from .._base.errors import AccuracyWarning, warn
from .._base.progress import progress
from .._logs.contexts import Contexts
from .._logs.log import BanditLog
from .._logs.partitioned.spread import joined
from .._rewards.choice import rewards_of
from .._rewards.fitted import ModelledRewards
from .._rewards.passes import Passes, repeat_warnings
from .._rewards.population import Solved, has_population, sampled_rewards, solved_partitions
from .._sets.kl import KLBall
from .advantage import worst_advantage
from .budget import budget_costs
from .given import is_logging, policy_table
from .objective import RobustObjective
from .outcome import Shift, Variables, loss
from .partitioned_softmax import climbed
from .predict import rule_of
from .rule import PolicyClass, Rule
from .scope import Scope
from .softmax import Softmax, SoftmaxRule
from .table import TableRule

if TYPE_CHECKING:
    from .._dual.kl.passes import Tilt

# The table (context, action) of a policy, for any contexts.
Policy = Callable[[Contexts], Floats]


@dataclass(frozen=True, eq=False)
class _Valued:
    """Each row's mass and its value (version, row).

    ``sums`` is (version; the value with no shift of rewards, then each action's chance), summed by mass.
    """

    mass: Floats
    values: Floats
    sums: Floats
    warnings: list[str]

    def __sizeof__(self) -> int:
        return self.mass.nbytes + self.values.nbytes


def _valued(policies: list[Policy], part: Solved | None) -> _Valued | None:
    """One policy serves every reward step, and several are one for each (context step, reward step)."""
    if part is None:
        return None
    values, sums, mass = [], [], part.people.mass
    for number, policy in enumerate(policies):
        table = policy(part.people.contexts)
        for q in part.q if len(policies) == 1 else part.q[[number % len(part.q)]]:
            values.append(np.where(table > 0, table * q, 0.0).sum(axis=1))
            sums.append(np.append(mass @ np.einsum("xa,xa->x", table, part.nominal_q), mass @ table))
    if np.isnan(values).any():
        raise ValueError("The reward set has no certified point for a pair that the policy uses. Loosen it.")
    return _Valued(mass, np.array(values), np.array(sums), part.warnings)


def _gained(policy: Policy, baseline: Policy, part: Solved | None) -> _Valued | None:
    """The advantage at each reward step, with all mass as that of one action."""
    if part is None:
        return None
    new, old, mass = policy(part.people.contexts), baseline(part.people.contexts), part.people.mass
    nominal = mass @ worst_advantage(new, old, part.nominal_q, part.nominal_q)
    values = worst_advantage(new, old, part.q, part.q_best)
    return _Valued(mass, values, np.array([[nominal, mass.sum()]]), part.warnings)


def _one_cell(part: _Valued, version: int) -> tuple[Integers, Batch]:
    return np.zeros(1, dtype=int), Batch.dense(part.values[version % len(part.values)], part.mass)


def _nominal_sums(part: _Valued | None) -> list[tuple[Floats, list[str]]]:
    return [] if part is None else [(part.sums, part.warnings)]


class WholeLog(Scope):
    """A log's sampled ``rewards``, and the reward layer of all its ``parts``."""

    rewards: ModelledRewards

    def __init__(self, log: BanditLog, shift: Shift, reward_model: Any, with_best: bool) -> None:
        assert log._spread is not None
        self.shift = shift
        if not isinstance(shift.context_set, KLBall):
            need = f"The context set {shift.context_set!r} needs a table of all contexts"
            raise log._spread.refusal(need, "Use a KLBall, or round the context columns")
        super().__init__(sampled_rewards(log, reward_model))
        self.is_all_sampled = len(log._spread.population.sample) == len(log)
        self.parts = solved_partitions(log, self.rewards, shift.reward_set, with_best)
        self.shape = len(shift.context_steps), len(self.rewards.radii(shift.reward_set))
        self.radius = np.repeat([radius for (radius,) in shift.context_steps], self.shape[1])

    def refined(
        self, policy_class: PolicyClass, constraints: Any, rules: list[Rule], q: Floats
    ) -> list[Rule]:
        if self.is_all_sampled:
            return rules
        layout = self.rewards.layout
        if constraints or not isinstance(policy_class, Softmax):
            layout.attrs["notes"] += " The policy was learned from that sample too."
            return rules
        final = []
        for rule, (radii, step) in zip(rules, product(self.shift.context_steps, range(len(q))), strict=True):
            assert isinstance(rule, SoftmaxRule)
            sampled = RobustObjective(layout, q[step], self.shift.context_set, radii)
            final.append(climbed(self.parts, step, rule, sampled, policy_class.penalty))
        return final

    def _for_any_contexts(self, policy: Any) -> Policy:
        actions = self.rewards.layout.actions
        if is_logging(policy, actions):
            return self.rewards.logging_model
        if isinstance(policy, xr.Dataset) and not isinstance(rule_of(policy), TableRule):
            policy = policy.isel(context=slice(1))  # The workers need only its parameters.
        return partial(policy_table, policy, actions=actions, logging=None)

    def of_given(self, policy: Any) -> Variables:
        return self._figures([self._for_any_contexts(policy)], learned=False)[0]

    def of_advantage(self, policy: Any, baseline: Any) -> Variables:
        new, old = self._for_any_contexts(policy), self._for_any_contexts(baseline)
        tilt, means = self._solve(partial(_gained, new, old))
        return {
            "advantage": self.shift.variable((), tilt.value.reshape(self.shape)),
            "nominal_advantage": ((), means[0, 0, 0]),
        }

    def of_learned(self, rules: list[Rule], constraints: Any) -> Variables:
        variables, chances = self._figures([rule.probabilities for rule in rules], learned=True)
        budgets, costs = budget_costs(constraints, self.rewards.layout.actions)
        if not budgets:
            return variables
        for budget, cost in zip(budgets, costs, strict=True):
            if (spent := (chances @ cost).max()) > budget.limit + 1e-7 * np.ptp(cost):
                warn(
                    f"{budget!r} holds on the sample that the policy was learned from, but over all rows "
                    f"the mean cost is {spent:.6g}. If the limit is strict, lower it by the difference.",
                    AccuracyWarning,
                )
        return variables | {"mean_cost": self.shift.variable(("budget",), chances @ costs.T)}

    def _solve(self, valued: Callable[[Solved | None], _Valued | None]) -> tuple["Tilt", Floats]:
        """The context layer at each step of the sweeps, and the rows' ``sums`` as means."""
        parts = self.parts.map(valued, keep=True)
        with progress("Worst-case population"):
            sums, messages = zip(*parts.reduce(_nominal_sums, joined), strict=True)
            tilt = Passes(parts, _one_cell, (len(self.radius), 1)).solve(self.radius[:, None])
        repeat_warnings(messages)
        total = np.resize(np.sum(sums, axis=0), (*self.shape, sums[0].shape[1]))
        return tilt, total / total[..., 1:].sum(axis=-1, keepdims=True)

    def _figures(self, policies: list[Policy], learned: bool) -> tuple[Variables, Floats]:
        """The figures of one policy, or of a ``learned`` one for each step, and each action's share."""
        shift, signed = self.shift, self.rewards.layout.signed
        tilt, means = self._solve(partial(_valued, policies))
        nominal, chances = means[..., 0], means[..., 1:]
        value, between = tilt.value.reshape(self.shape), tilt.nominal_value.reshape(self.shape)
        variables = {
            "value": shift.variable((), signed(value)),
            "nominal_value": shift.variable((), signed(nominal), (learned, learned)),
            "reward_loss": shift.variable((), loss(nominal, between, np.abs(nominal).max()), (learned, True)),
            "context_loss": shift.variable((), between - value),
            "context_multiplier": shift.variable((), tilt.multiplier.reshape(self.shape)),
        }
        return variables, chances


def scope_of(data: Any, shift: Shift, reward_model: Any, with_best: bool = False) -> Scope:
    """The scope that suits a table or a log. An advantage needs it ``with_best`` cases."""
    return (
        WholeLog(data, shift, reward_model, with_best)
        if has_population(data)
        else Scope(rewards_of(data, reward_model))
    )
