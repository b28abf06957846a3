"""Simulated environments with known truth, and logs made from public data."""

# Read _simulation first. _environment holds what all the environments share.
from ._classification import ClassificationBandit
from ._public import load_scene, load_voting
from ._reward_shift import RewardShiftSimulation
from ._simulation import Simulation

__all__ = ["ClassificationBandit", "RewardShiftSimulation", "Simulation", "load_scene", "load_voting"]
