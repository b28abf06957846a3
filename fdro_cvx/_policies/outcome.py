"""The two layers of one problem, and the result that a policy gets in them."""

from typing import Any

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.progress import tracked
from .._base.results import result
from .._base.solution import Solution
from .._rewards.calls import layer_variables
from .._rewards.model import RewardLayer, Rewards
from .._rewards.trust import warn_of_saturation, warn_of_thin_pairs
from .._sets.base import UncertaintySet, check_set
from .._worst_case.engine import solve
from .._worst_case.problem import price_names, swept_radii
from .objective import context_problem, context_radii

Variables = dict[str, tuple[tuple[str, ...], Any]]


class Shift:
    """The two checked sets. Arrays over their sweeps start with the axes (context step, reward step)."""

    def __init__(self, context_set: UncertaintySet, reward_set: UncertaintySet) -> None:
        self.context_set, self.reward_set = (
            check_set(context_set, "context_set"),
            check_set(reward_set, "reward_set"),
        )
        self.context_steps = context_radii(context_set)
        self.sweeps = {"context_radius": swept_radii(context_set), "reward_radius": swept_radii(reward_set)}
        self.coords = {dim: list(radii) for dim, radii in self.sweeps.items() if radii}
        self.attrs = {"context_set": repr(context_set), "reward_set": repr(reward_set)}

    def variable(self, dims: tuple[str, ...], data: Any, along: tuple[bool, bool] = (True, True)) -> Any:
        """A variable that keeps an axis for each sweep that it varies ``along``."""
        kept = [bool(radii) and varies for radii, varies in zip(self.sweeps.values(), along, strict=True)]
        leading = tuple(dim for dim, keep in zip(self.sweeps, kept, strict=True) if keep)
        return (*leading, *dims), np.asarray(data)[tuple(slice(None) if keep else 0 for keep in kept)]


def loss(before: Floats, after: Floats, scale: float) -> Floats:
    """Only a set that excludes the nominal can make a loss negative by more than rounding."""
    loss = before - after
    return np.where(loss > -1e-7 * scale, np.maximum(loss, 0.0), loss)


def context_variables(
    rewards: Rewards, shift: Shift, solutions: list[Solution]
) -> tuple[Variables, dict[str, Any]]:
    """The worst-case population and its multipliers at each step of the sweeps, and the prices' coordinate."""
    layout, first = rewards.layout, solutions[0]
    probability = np.stack([np.reshape(step.probability, (-1, layout.shape[0])) for step in solutions])  # type: ignore[arg-type]
    variables = {"context_probability": shift.variable(("context",), probability)}
    if first.multiplier is not None:
        variables["context_multiplier"] = shift.variable((), [step.multiplier for step in solutions])
    if not first.prices:
        return variables, {}
    prices = np.array([[step.prices[key] for key in first.prices] for step in solutions]).swapaxes(1, 2)
    variables["context_shadow_price"] = shift.variable(("constraint",), layout.signed(prices))
    return variables, {"constraint": price_names(list(first.prices))}


def policy_outcome(
    rewards: Rewards, layer: RewardLayer, shift: Shift, policy: Floats
) -> tuple[Variables, dict[str, Any]]:
    """The variables and coordinates of a (context, action) policy, or of one for each step of the sweeps."""
    layout, own = rewards.layout, (policy.ndim == 4,) * 2
    policies = policy if policy.ndim == 4 else policy[None, None]
    values = np.einsum("crxa,crxa->crx", *np.broadcast_arrays(policies, layer.q))
    if np.isnan(values).any():
        values = np.where(policies > 0, policies * layer.q, 0.0).sum(axis=-1)
    if np.isnan(values).any():
        raise ValueError("The reward set has no certified point for a pair that the policy uses. Loosen it.")
    solutions = [
        solve(context_problem(layout, shift.context_set, radii, values[step if len(values) > 1 else 0]))
        for step, radii in enumerate(tracked(shift.context_steps, "Context radii"))
    ]
    value, scale = np.array([step.value for step in solutions]), float(np.nanmax(np.abs(layer.q)))
    nominal = np.einsum("crxa,xa->crx", policies, layer.nominal_q) @ layout.context_probability
    between = values @ layout.context_probability
    shifted, coords = context_variables(rewards, shift, solutions)
    variables = {
        "value": shift.variable((), layout.signed(value)),
        "nominal_value": shift.variable((), layout.signed(nominal), own),
        "reward_loss": shift.variable((), loss(nominal, between, scale), (own[0], True)),
        "context_loss": shift.variable((), loss(between, value, scale)),
        **shifted,
        "nominal_context_probability": (("context",), layout.context_probability.copy()),
        "context_value": shift.variable(("context",), layout.signed(values), (own[0], True)),
        "policy": shift.variable(("context", "action"), policies.copy(), own),
        **layer_variables(rewards, layer, shift.sweeps["reward_radius"]),
    }
    worst = np.unravel_index(np.argmin(value), value.shape)
    worst_contexts = np.reshape(solutions[worst[0]].probability, (-1, layout.shape[0]))[worst[1]]  # type: ignore[arg-type]
    warn_of_thin_pairs(rewards, policy[worst] if policy.ndim == 4 else policy, worst_contexts)
    warn_of_saturation(rewards, layer, shift.reward_set, policies)
    return variables, layout.coords() | shift.coords | coords


def policy_result(
    rewards: Rewards,
    shift: Shift,
    variables: Variables,
    coords: dict[str, Any],
    warnings: list[str],
    **attrs: Any,
) -> xr.Dataset:
    """A Dataset whose attributes say what was assumed."""
    attrs = {
        "method": "Factored DRO",
        **shift.attrs,
        "reward_model": rewards.name,
        **rewards.layout.attrs,
        **attrs,
    }
    return result(variables, coords, warnings=warnings, **attrs)
