"""Plots of results. Each function takes a result and an optional ``ax``, and returns the axes."""

# Read _canvas first: it holds what all plots share. _levels groups contexts into a plot's rows.
from ._budget import value_by_budget
from ._comparison import comparison
from ._contexts import distribution_shift, policy, q_values
from ._dual import dual_curve
from ._periods import periods
from ._radius import value_by_radius
from ._sites import sites

__all__ = [
    "comparison",
    "distribution_shift",
    "dual_curve",
    "periods",
    "policy",
    "q_values",
    "sites",
    "value_by_budget",
    "value_by_radius",
]
