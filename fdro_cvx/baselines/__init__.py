"""The methods that Factored DRO is compared with, on the same logs and policy classes."""

# Read _calls first, and then _method, which says what a baseline provides to them.
from ._calls import evaluate_policy, learn_policy
from ._importance import POEM, ImportanceSampling
from ._joint import DoublyRobustJointDRO, JointDRO

__all__ = [
    "POEM",
    "DoublyRobustJointDRO",
    "ImportanceSampling",
    "JointDRO",
    "evaluate_policy",
    "learn_policy",
]
