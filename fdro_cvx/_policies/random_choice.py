"""The best random choice within some limits, beside which a policy shows what its targeting is worth."""

from functools import partial

import numpy as np

from .constraints.conflicts import has_conflict
from .constraints.feasible import Feasible
from .layers import Layers, Means, Policy, policy_values
from .results import ALL_SWEEPS, ResultBuilder
from .table import Table

_LONG_NAMES = {
    "random_value": "worst-case value of the best random choice within the same limits",
    "nominal_random_value": "value of that random choice with no shift",
}


def has_random_choice(feasible: Feasible) -> bool:
    """Whether the limits can be met by a policy that knows of a person only which actions they may get."""
    known = feasible.layout.contexts.select(feasible.eligibility.names, "Allowed")
    return not has_conflict(feasible, known.levels()[0])


def add_random_choice(builder: ResultBuilder, layers: Layers, feasible: Feasible) -> None:
    """Add the values of the best policy that knows of a person only which actions they may get.

    They are NaN if no such policy meets the limits.
    """
    objectives = layers.objectives()
    worst = nominal = np.full(len(objectives), np.nan)
    if has_random_choice(feasible):
        policies: list[Policy] = [Table([])._best(each, feasible, 0).probabilities for each in objectives]
        values = layers.population.map(partial(policy_values, policies, layers.shift), keep=True)
        means = Means.of(values, layers.worst_means(values))
        worst = means.value
        nominal = means.nominal
    builder.add_signed("random_value", worst, over=ALL_SWEEPS)
    builder.add_signed("nominal_random_value", nominal, over=ALL_SWEEPS)
    builder.long_names |= _LONG_NAMES
