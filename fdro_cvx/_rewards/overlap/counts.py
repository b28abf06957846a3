"""How much evidence each pair holds of how the actions were assigned, in a table of bounded size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Integers, totals
from ..._data.codes import numbered

# Past this many contexts, about this many rows are drawn.
_MOST_CONTEXTS = 20_000
_LEAST_OF_AN_ACTION = 500


def independent_units(cluster: Integers, action: Integers, count: Floats) -> Floats:
    """How many independent assignments of an action each entry is worth, which stands for ``count`` rows.

    A cluster of m rows is worth m / (1 + (m − 1) ρ), where ρ is the correlation of the actions within
    clusters. That is one if whole clusters were randomised, and m if their rows were.
    """
    size = totals(cluster, count)
    by_chance = ((totals(action, count) / count.sum()) ** 2).sum()
    couples = size @ (size - 1)
    if couples <= 0 or by_chance >= 1:
        return count
    alike = totals(numbered(cluster, action)[0], count)
    correlation = np.clip((alike @ (alike - 1) / couples - by_chance) / (1 - by_chance), 0, 1)
    return count / (1 + (size - 1) * correlation)[cluster]


def units_by_context(size: Floats) -> Floats:
    """The independent units of each pair that has ``size`` rows, when every context is taken as a cluster."""
    context, action = np.nonzero(size)
    units = np.zeros(size.shape)
    units[context, action] = independent_units(context, action, size[context, action])
    return units


@dataclass(frozen=True, eq=False)
class Counts:
    """The ``rows`` and the independent ``units`` of the pairs of some ``contexts``, as (context, action).

    ``rate`` is the chance with which a row of each action was drawn.
    """

    contexts: Integers
    rows: Floats
    units: Floats
    rate: Floats

    @classmethod
    def sampled(cls, size: Floats, units: Floats) -> Self:
        """All of a log's pairs or, if its contexts are many, a sample of its rows that favours rare actions."""
        if len(size) <= _MOST_CONTEXTS:
            logged = np.flatnonzero(size.any(axis=1))
            return cls(logged, size[logged], units[logged], np.ones(size.shape[1]))
        wanted = max(_MOST_CONTEXTS / size.shape[1], _LEAST_OF_AN_ACTION)
        rate = wanted / np.maximum(size.sum(axis=0), wanted)
        context, action = np.nonzero(size)
        drawn = np.random.default_rng(0).binomial(np.ceil(size[context, action]).astype(int), rate[action])
        context, action, drawn = (array[drawn > 0] for array in (context, action, drawn))
        contexts, place = np.unique(context, return_inverse=True)
        rows, kept = np.zeros((2, len(contexts), size.shape[1]))
        rows[place, action] = drawn
        # Fewer rows of a cluster are drawn than were logged, so each is worth more.
        worth = units[context, action] / (size[context, action] * rate[action])
        kept[place, action] = drawn * np.minimum(worth, 1)
        return cls(contexts, rows, kept, rate)
