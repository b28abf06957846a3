"""The builder of results, which turns plain arrays into a Dataset with the user's sign, sweeps and labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import xarray as xr

from .._core.arrays import Floats
from .._core.descriptions import THIN_SHARE_ATTR, VACUOUS_ATTR
from .._core.results import joined_coords, result
from .._core.solution import Solution
from .._rewards.layout import Layout
from .._rewards.model import PAIR_DIMS, RewardLayer, Rewards
from .._sets.base import UncertaintySet
from .._worst_case.problem import price_names, swept_radii
from .constraints.figures import LimitFigures
from .layers import Layers, Outcome, Shift
from .rule import Rule

Dims = tuple[str, ...]

CONTEXT_SWEEP = ("context_radius",)
REWARD_SWEEP = ("reward_radius",)
BOTH_SWEEPS = CONTEXT_SWEEP + REWARD_SWEEP
# What was learned has a step for every combination of radii.
ALL_SWEEPS = (*BOTH_SWEEPS, "effect_radius")


def advantage_sweeps(shift: Shift) -> Dims:
    """The sweeps along which a given policy's advantage varies."""
    return (*CONTEXT_SWEEP, "effect_radius") if shift.has_effect_set else BOTH_SWEEPS


def _loss(before: Floats, after: Floats, scale: float) -> Floats:
    """The fall of a value. Only a set that excludes the nominal can make it negative by more than rounding."""
    loss = before - after
    return np.where(loss > -1e-7 * scale, np.maximum(loss, 0.0), loss)


class ResultBuilder:
    """Collects the ``variables``, ``coords`` and ``attrs`` of a result on the contexts and actions of a ``layout``.

    The attributes start with what was assumed: the ``method``, the sets and the reward model. A set
    that holds a list of radii gives the result a dimension, and a set with one radius does not.
    """

    def __init__(
        self,
        layout: Layout,
        method: str,
        reward_model: str | None = None,
        context_set: UncertaintySet | None = None,
        reward_set: UncertaintySet | None = None,
        effect_set: UncertaintySet | None = None,
    ) -> None:
        self.layout = layout
        self.variables: dict[str, tuple[Dims, Any]] = {}
        self.coords: dict[str, Any] = {}
        self.long_names: dict[str, str] = {}
        self.attrs: dict[str, Any] = {"method": method}
        for layer, uncertainty_set in {
            "context": context_set,
            "reward": reward_set,
            "effect": effect_set,
        }.items():
            if uncertainty_set is not None:
                self.attrs |= uncertainty_set._attrs(f"{layer}_set")
                if radii := swept_radii(uncertainty_set):
                    self.coords[f"{layer}_radius"] = list(radii)
        if reward_model is not None:
            self.attrs["reward_model"] = reward_model
        self.attrs |= layout.attrs

    @classmethod
    def of_shift(cls, rewards: Rewards, shift: Shift, method: str = "Factored DRO") -> Self:
        """The builder of a result in which both the population and the rewards shift."""
        effect_set = shift.effect_set if shift.has_effect_set else None
        return cls(rewards.layout, method, rewards.name, shift.context_set, shift.reward_set, effect_set)

    @classmethod
    def of_layers(cls, layers: Layers) -> Self:
        """The builder of a result that these layers computed, with their notes on how the log was read."""
        builder = cls.of_shift(layers.rewards, layers.shift)
        builder.attrs |= layers.attrs
        return builder

    def add(self, name: str, data: Any, dims: Dims = (), *, over: Dims = ()) -> None:
        """Add a variable that has no sign, such as a probability or a gap.

        The last axes of ``data`` are ``dims``. Those before them, in any shape, run through the
        coordinates ``over``, with the last moving fastest. A sweep that has no coordinate has one step,
        and gets no dimension.
        """
        data = np.asarray(data)
        swept = tuple(dim for dim in over if dim in self.coords)
        steps = tuple(len(self.coords[dim]) for dim in swept)
        self.variables[name] = (swept + dims, data.reshape(steps + data.shape[data.ndim - len(dims) :]))

    def add_signed(self, name: str, data: Any, dims: Dims = (), *, over: Dims = ()) -> None:
        """Add a variable in the units of the reward, and turn it from the package's sign to the user's."""
        self.add(name, self.layout.signed(np.asarray(data)), dims, over=over)

    def add_direction(self) -> None:
        """Add ``higher_is_better``, which says what the user's sign is."""
        self.add("higher_is_better", self.layout.sign > 0)

    def add_reward_layer(self, layer: RewardLayer) -> None:
        """Add each pair's worst-case and nominal mean reward, and any multiplier."""
        self.add_signed("q_value", layer.q, PAIR_DIMS, over=REWARD_SWEEP)
        self.add_signed("nominal_q_value", layer.nominal_q, PAIR_DIMS)
        self.add_direction()
        if layer.multiplier is not None:
            self.add("reward_multiplier", layer.multiplier, PAIR_DIMS, over=REWARD_SWEEP)

    def add_population(self, worst: Sequence[Solution], over: Dims = BOTH_SWEEPS) -> None:
        """Add the population with and without shift, and any prices, from the worst case at each context step."""
        shifted = np.array([step.probability for step in worst]).reshape(-1, self.layout.shape[0])
        self.add("context_probability", shifted, ("context",), over=over)
        self.add("nominal_context_probability", self.layout.context_probability.copy(), ("context",))
        if keys := list(worst[0].prices):
            prices = np.array([[step.prices[key] for key in keys] for step in worst]).swapaxes(1, 2)
            self.add_signed("context_shadow_price", prices, ("constraint",), over=over)
            self.coords["constraint"] = price_names(keys)

    def add_context_multiplier(self, worst: Sequence[Solution], over: Dims = BOTH_SWEEPS) -> None:
        """Add the multiplier of the worst case at each context step, if the context set has exactly one ball."""
        if worst[0].multiplier is not None:
            self.add("context_multiplier", [step.multiplier for step in worst], over=over)

    def add_outcome(self, outcome: Outcome) -> None:
        """Add a policy with its values, and both layers of its worst case."""
        # A given policy is the same at every step, so it has no sweep, and its rewards have only their own.
        policy_sweeps = ALL_SWEEPS if outcome.learned else ()
        reward_sweeps = ALL_SWEEPS if outcome.learned else REWARD_SWEEP
        means = outcome.means
        scale = float(np.nanmax(np.abs(outcome.reward_layer.q)))
        self.add_signed("value", means.value, over=ALL_SWEEPS)
        self.add_signed("nominal_value", means.nominal, over=policy_sweeps)
        self.add("reward_loss", _loss(means.nominal, means.rewards_shifted, scale), over=reward_sweeps)
        self.add("context_loss", _loss(means.rewards_shifted, means.value, scale), over=ALL_SWEEPS)
        self.add_context_multiplier(means.worst, ALL_SWEEPS)
        self.add_population(outcome.listed_worst, ALL_SWEEPS)
        self.add_signed("context_value", outcome.context_values, ("context",), over=reward_sweeps)
        self.add("policy", outcome.tables, PAIR_DIMS, over=policy_sweeps)
        self.add_reward_layer(outcome.reward_layer)
        self.attrs[THIN_SHARE_ATTR] = outcome.thin_share
        if outcome.vacuous_value is not None:
            self.attrs[VACUOUS_ATTR] = self.layout.signed(outcome.vacuous_value)

    def add_limits(self, figures: LimitFigures) -> None:
        """Add what the policy of each step makes of each limit."""
        for name, (dim, data) in figures.variables.items():
            self.add(name, data, (dim,), over=ALL_SWEEPS)
        self.coords |= figures.labels
        self.long_names |= figures.long_names

    def add_rules(self, rules: list[Rule]) -> None:
        """Add the parameters of the rule that was learned at each step."""
        steps = [rule.variables() for rule in rules]
        for name, (dims, _) in steps[0].items():
            self.add(name, [step[name][1] for step in steps], dims, over=ALL_SWEEPS)
        self.coords |= rules[0].coords()

    def dataset(
        self, warnings: Iterable[str], attrs: Mapping[str, Any], long_names: Mapping[str, str] | None = None
    ) -> xr.Dataset:
        """The result, with these further ``attrs``, and labels for the contexts and actions if it has them."""
        used = {dim for dims, _ in self.variables.values() for dim in dims}
        labels = self.layout.coords() if "context" in used else {}
        if "action" not in used:
            labels.pop("action", None)
        coords = joined_coords(labels, self.coords)
        long_names = self.long_names | dict(long_names or {})
        return result(
            self.variables, coords, warnings=warnings, long_names=long_names, **(self.attrs | dict(attrs))
        )
