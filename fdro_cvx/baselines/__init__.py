"""The methods that Factored DRO is compared with, on the same logs and policy classes."""

from ._calls import evaluate_policy, learn_policy
from ._doubly_robust import DoublyRobustJointDRO
from ._importance import ImportanceSampling
from ._joint import JointDRO
from ._poem import POEM

__all__ = [
    "POEM",
    "DoublyRobustJointDRO",
    "ImportanceSampling",
    "JointDRO",
    "evaluate_policy",
    "learn_policy",
]
