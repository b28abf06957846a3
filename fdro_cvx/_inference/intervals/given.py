"""A given policy as a quantity to estimate, and its interval as variables of a result."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from ..._core.arrays import Floats
from ..._core.errors import AccuracyWarning, warn
from ..._policies.given import is_logging, policy_table
from ..._rewards.model import RewardLayer, Rewards
from .estimator import Contrast

_IN_SAMPLE = (
    "A policy here was learned from this log, so its figures and intervals are optimistic. "
    "cross_validate gives held-out ones."
)


def given_contrast(policy: Any, rewards: Rewards) -> Contrast:
    """A policy's table, marked if it is the estimate of the logging policy."""
    layout = rewards.layout
    table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
    return Contrast(table[None], int(is_logging(policy, layout.actions)))


def warn_if_in_sample(policies: Iterable[Any], rewards: Rewards, layer: RewardLayer) -> None:
    """Warn if one of the policies is a fit to these very rewards."""
    layout = rewards.layout
    for policy in policies:
        if (
            isinstance(policy, xr.Dataset)
            and "policy_class" in policy.attrs
            and np.array_equal(policy.get("nominal_q_value", ()), layout.signed(layer.nominal_q))
        ):
            warn(_IN_SAMPLE, AccuracyWarning)
            return


def signed_interval(rewards: Rewards, interval: Floats) -> dict[str, Floats]:
    """The estimate and the two ends, which lie along the first axis, in the user's sign."""
    estimate, *ends = rewards.layout.signed(interval)
    return {"estimate": estimate, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}
