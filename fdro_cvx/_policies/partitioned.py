"""The context layer of a log whose contexts stay in their partitions.

The result is that of the log's sample, with every figure that has no ``context`` replaced by the whole log's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from .._base.arrays import Batch, Floats, Integers
from .._base.errors import AccuracyWarning, recorded_warnings, warn
from .._base.progress import progress
from .._intervals.choice import NO_CROSS_FIT
from .._logs.contexts import Contexts
from .._logs.log import BanditLog
from .._logs.partitioned.spread import joined
from .._rewards.passes import Passes
from .._rewards.population import Solved, sampled_rewards, solved_partitions
from .._sets.kl import KLBall
from .given import is_logging, policy_name, policy_table
from .outcome import Shift, Variables, loss, policy_outcome, policy_result
from .predict import rule_of
from .table import TableRule

# The table (context, action) of a policy, for any contexts.
Policy = Callable[[Contexts], Floats]


@dataclass(frozen=True, eq=False)
class _Valued:
    """Each row's mass, and its value (version, row) with and without the shift of rewards."""

    mass: Floats
    values: Floats
    nominal: Floats
    warnings: list[str]

    def __sizeof__(self) -> int:
        return self.mass.nbytes + self.values.nbytes + self.nominal.nbytes


def _valued(policies: list[Policy], part: Solved | None) -> _Valued | None:
    """One policy serves every reward step, and several are one for each (context step, reward step)."""
    if part is None:
        return None
    values, nominal = [], []
    for number, policy in enumerate(policies):
        table = policy(part.people.contexts)
        for q in part.q if len(policies) == 1 else part.q[[number % len(part.q)]]:
            values.append(np.where(table > 0, table * q, 0.0).sum(axis=1))
            nominal.append(np.einsum("xa,xa->x", table, part.nominal_q))
    if np.isnan(values).any():
        raise ValueError("The reward set has no certified point for a pair that the policy uses. Loosen it.")
    return _Valued(part.people.mass, np.array(values), np.array(nominal), part.warnings)


def _one_cell(part: _Valued, version: int) -> tuple[Integers, Batch]:
    return np.zeros(1, dtype=int), Batch.dense(part.values[version % len(part.values)], part.mass)


def _nominal_sums(part: _Valued | None) -> list[tuple[Floats, list[str]]]:
    return [] if part is None else [(np.append(part.nominal @ part.mass, part.mass.sum()), part.warnings)]


class WholeLog:
    """A log's sampled ``rewards``, and the reward layer of all its ``parts``."""

    def __init__(self, log: BanditLog, shift: Shift, reward_model: Any) -> None:
        assert log._spread is not None
        self.spread, self.shift = log._spread, shift
        if not isinstance(shift.context_set, KLBall):
            need = f"The context set {shift.context_set!r} needs a table of all contexts"
            raise self.spread.refusal(need, "Use a KLBall, or round the context columns")
        self.rewards = sampled_rewards(log, reward_model)
        self.is_all_sampled = len(self.spread.population.sample) == len(log)
        self.parts = solved_partitions(log, self.rewards, shift.reward_set)
        self.shape = len(shift.context_steps), len(self.rewards.radii(shift.reward_set))
        self.radius = np.repeat([radius for (radius,) in shift.context_steps], self.shape[1])

    def variables(self, policies: list[Policy], learned: bool) -> Variables:
        """The figures of one policy, or of a ``learned`` one for each step of the sweeps."""
        shift, signed = self.shift, self.rewards.layout.signed
        parts = self.parts.map(partial(_valued, policies), keep=True)
        with progress("Worst-case population"):
            sums, messages = zip(*parts.reduce(_nominal_sums, joined), strict=True)
            tilt = Passes(parts, _one_cell, (len(self.radius), 1)).solve(self.radius[:, None])
        for message in dict.fromkeys(joined(list(messages))):
            warn(f"In a partition: {message}", AccuracyWarning)
        *nominals, mass = np.sum(sums, axis=0)
        nominal = np.resize(nominals, self.shape) / mass
        value, between = tilt.value.reshape(self.shape), tilt.nominal_value.reshape(self.shape)
        return {
            "value": shift.variable((), signed(value)),
            "nominal_value": shift.variable((), signed(nominal), (learned, learned)),
            "reward_loss": shift.variable((), loss(nominal, between, np.abs(nominal).max()), (learned, True)),
            "context_loss": shift.variable((), between - value),
            "context_multiplier": shift.variable((), tilt.multiplier.reshape(self.shape)),
        }


def _given(policy: Any, actions: Any, contexts: Contexts) -> Floats:
    return policy_table(policy, contexts, actions, None)


def evaluate_by_partition(
    log: Any, policy: Any, shift: Shift, reward_model: Any, confidence: float | None
) -> xr.Dataset:
    """What `evaluate_policy` returns."""
    assert log._spread is not None
    if is_logging(policy, log._actions):
        raise log._spread.refusal("The logging policy needs a table of all contexts", "Give it as a function")
    attrs: dict[str, Any] = {"policy_name": policy_name(policy)}
    if isinstance(policy, xr.Dataset) and not isinstance(rule_of(policy), TableRule):
        policy = policy.isel(context=slice(1))  # The workers need only its parameters.
    with recorded_warnings() as warnings:
        whole, table = WholeLog(log, shift, reward_model), partial(_given, policy, log._actions)
        rewards = whole.rewards
        layer = rewards.worst(shift.reward_set)
        variables, coords = policy_outcome(rewards, layer, shift, table(rewards.layout.contexts))
        variables |= whole.variables([table], learned=False)
        if confidence is not None:
            warn(f"There is no confidence interval, because {NO_CROSS_FIT}.", AccuracyWarning)
            attrs["confidence"] = confidence
            variables |= {
                name: shift.variable((), np.full(whole.shape, np.nan))
                for name in ("estimate", "lower", "upper")
            }
    return policy_result(rewards, shift, variables, coords, warnings, **attrs)
