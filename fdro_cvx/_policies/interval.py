"""A given policy as a quantity to estimate, and its interval as variables of a result."""

from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._intervals.estimator import Contrast
from .._logs.columns import match
from .._rewards.model import Rewards
from .given import policy_table


def given_contrast(policy: Any, rewards: Rewards) -> Contrast:
    """A policy's table, marked if it is the estimate of the logging policy."""
    layout = rewards.layout
    table = policy_table(policy, layout.contexts, layout.actions, lambda: rewards.logging_policy)
    is_logging = isinstance(policy, str) and policy == "logging" and match(layout.actions, [policy])[0] < 0
    return Contrast(table[None], int(is_logging))


def signed_interval(rewards: Rewards, interval: Floats) -> dict[str, Floats]:
    """The estimate and the two ends, which lie along the first axis, in the user's sign."""
    estimate, *ends = rewards.layout.signed(interval)
    return {"estimate": estimate, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}
