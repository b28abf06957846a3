"""Simulated environments with known truth, and logs made from public data."""

from ._simulation import Simulation

__all__ = ["Simulation"]
