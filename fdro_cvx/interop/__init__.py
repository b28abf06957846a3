"""Logs from Open Bandit Pipeline and Vowpal Wabbit, and policies for the former."""

# Each library has one file, which stands alone.
from ._open_bandit import from_open_bandit, to_action_dist
from ._vowpal_wabbit import read_vowpal_wabbit

__all__ = ["from_open_bandit", "read_vowpal_wabbit", "to_action_dist"]
