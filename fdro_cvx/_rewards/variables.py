"""The reward layer as variables of a result."""

from typing import Any

from .model import RewardLayer, Rewards
from .table import DIMS


def swept(dim: str, radii: Any, dims: tuple[str, ...], data: Any) -> tuple[tuple[str, ...], Any]:
    """A variable whose first axis is the step of a sweep, which is dropped if there are no ``radii``."""
    return ((dim, *dims), data) if radii else (dims, data[0])


def layer_variables(rewards: Rewards, layer: RewardLayer, radii: Any) -> dict[str, Any]:
    """The variables of the reward layer, in the user's sign."""
    variables = {
        "q_value": swept("reward_radius", radii, DIMS[:2], rewards.layout.signed(layer.q)),
        "nominal_q_value": (DIMS[:2], rewards.layout.signed(layer.nominal_q)),
        "higher_is_better": ((), rewards.layout.sign > 0),
    }
    if layer.multiplier is not None:
        variables["reward_multiplier"] = swept("reward_radius", radii, DIMS[:2], layer.multiplier)
    return variables
