"""What a baseline has to provide."""

from typing import Any

from .._core.arrays import Floats
from .._policies.objective import Objective
from ._sample import Sample


class BaselineObjective(Objective):
    """A baseline's estimate on one log, as a function of the policy."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.layout = sample.layout
        self.scale = sample.scale

    def variables(self, policy: Floats) -> dict[str, float]:
        """The policy's ``value``, ``nominal_value`` and any other numbers, in the user's sign."""
        raise NotImplementedError


class Method:
    """A baseline's settings. A new one defines ``_objective``."""

    def _objective(self, sample: Sample) -> BaselineObjective:
        raise NotImplementedError


def check_method(candidate: Any) -> Method:
    """The argument, if it is a baseline."""
    if not isinstance(candidate, Method):
        raise TypeError(
            "method must be ImportanceSampling(), POEM(penalty), JointDRO(radius) or "
            f"DoublyRobustJointDRO(radius), with brackets, not {candidate!r}."
        )
    return candidate
