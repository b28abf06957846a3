"""The contexts over which a policy is valued: those of a table or a log, or more than can be listed."""

from typing import Any

from .._base.arrays import Floats
from .._rewards.model import Rewards
from .outcome import Variables
from .rule import PolicyClass, Rule


class Scope:
    """Every context is listed in ``rewards``, so what is found there stands as it is.

    Where ``rewards`` lists only a sample, a subclass carries each result over to the whole log.
    """

    def __init__(self, rewards: Rewards) -> None:
        self.rewards = rewards

    def refined(
        self, policy_class: PolicyClass, constraints: Any, rules: list[Rule], q: Floats
    ) -> list[Rule]:
        """The rules that were learned from ``rewards``, one for each step of the sweeps, made final."""
        return rules

    def of_given(self, policy: Any) -> Variables:
        """The variables of a given policy that differ from those on ``rewards``."""
        return {}

    def of_advantage(self, policy: Any, baseline: Any) -> Variables:
        """The same for what one given policy gains on another."""
        return {}

    def of_learned(self, rules: list[Rule], constraints: Any) -> Variables:
        """The same for the final rules."""
        return {}
