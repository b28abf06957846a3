"""The two sets of one problem, and the Dataset that a policy's figures go into."""

from typing import Any

import numpy as np
import xarray as xr

from .._core.results import result
from .._core.solution import Solution
from .._rewards.layout import Layout
from .._rewards.model import Rewards
from .._sets.base import UncertaintySet, check_set
from .._worst_case.problem import price_names, swept_radii
from .objective import context_steps

Variables = dict[str, tuple[tuple[str, ...], Any]]


class Shift:
    """The two checked sets. Arrays over their sweeps start with the axes (context step, reward step)."""

    def __init__(self, context_set: UncertaintySet, reward_set: UncertaintySet) -> None:
        self.context_set, self.reward_set = (
            check_set(context_set, "context_set"),
            check_set(reward_set, "reward_set"),
        )
        self.context_steps = context_steps(context_set)
        self.sweeps = {"context_radius": swept_radii(context_set), "reward_radius": swept_radii(reward_set)}
        self.coords = {dim: list(radii) for dim, radii in self.sweeps.items() if radii}
        self.attrs = context_set._attrs("context_set") | reward_set._attrs("reward_set")

    def variable(self, dims: tuple[str, ...], data: Any, along: tuple[bool, bool] = (True, True)) -> Any:
        """A variable that keeps an axis for each sweep that it varies ``along``."""
        kept = [bool(radii) and varies for radii, varies in zip(self.sweeps.values(), along, strict=True)]
        leading = tuple(dim for dim, keep in zip(self.sweeps, kept, strict=True) if keep)
        return (*leading, *dims), np.asarray(data)[tuple(slice(None) if keep else 0 for keep in kept)]


def population_variables(
    layout: Layout, shift: Shift, solutions: list[Solution]
) -> tuple[Variables, dict[str, Any]]:
    """The population with and without shift, and its multipliers, with the coordinate of the prices."""
    shifted = np.array([step.probability for step in solutions]).reshape(len(solutions), -1, layout.shape[0])
    variables = {
        "context_probability": shift.variable(("context",), shifted),
        "nominal_context_probability": (("context",), layout.context_probability.copy()),
    }
    if solutions[0].multiplier is not None:
        variables["context_multiplier"] = shift.variable((), [step.multiplier for step in solutions])
    if not (keys := list(solutions[0].prices)):
        return variables, {}
    prices = np.array([[step.prices[key] for key in keys] for step in solutions]).swapaxes(1, 2)
    variables["context_shadow_price"] = shift.variable(("constraint",), layout.signed(prices))
    return variables, {"constraint": price_names(keys)}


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
