"""What a fit reports of its limits: the mean that each bounds, with no shift and in the worst case."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.errors import AccuracyWarning, warn
from ..._sets.base import UncertaintySet
from .base import Amounts
from .feasible import Bound, Feasible

# ``measure(amounts, set)`` is the largest mean of the amounts over the set's populations, or with None the nominal
# mean, under the policy of each step of the sweeps.
Measure = Callable[[Amounts, UncertaintySet | None], Floats]

# A mean may pass its limit by this share of the range of its amounts before it is said to break it.
_NOTICED = 1e-7


def _bounded_mean(bound: Bound, measure: Measure) -> Floats:
    """The mean that a bound limits. Only a policy that was learned from a sample can break it, which is then said."""
    mean = bound.mean
    found = measure(mean.amounts, mean.under)
    furthest = mean.direction * np.max(mean.direction * found)
    if mean.direction * (furthest - mean.level) > _NOTICED * bound.span:
        warn(
            f"{bound.owner!r} holds on the sample that the policy was learned from, but over all rows "
            f"the {mean.noun} is {furthest:.6g}{'' if mean.under is None else ' in the worst case'}. If the limit is "
            f"strict, {'lower' if mean.direction > 0 else 'raise'} it by the difference.",
            AccuracyWarning,
        )
    return found


@dataclass(frozen=True, eq=False)
class LimitFigures:
    """The ``variables`` of a fit as ``name: (dimension, data)``, where data is (step, limit), and their ``labels``."""

    variables: dict[str, tuple[str, Floats]] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    long_names: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, feasible: Feasible, measure: Measure, context_set: UncertaintySet | None) -> Self:
        """The figures of every limit that bounds a mean. Without a context set, there is no worst case under it."""
        figures = cls()
        by_kind: dict[Any, list[tuple[Bound, Floats]]] = defaultdict(list)
        for limit in feasible.limits:
            if measured := [
                (each, _bounded_mean(each, measure)) for each in feasible.bounds if each.owner is limit
            ]:
                by_kind[type(limit)].append(measured[0])
        for kind, measured in by_kind.items():
            figures.labels[kind._dim] = [repr(bound.owner) for bound, _ in measured]
            figures.long_names.update(kind._long_names)
            columns = {
                "nominal": [
                    mean if bound.under is None else measure(bound.mean.amounts, None)
                    for bound, mean in measured
                ]
            }
            if context_set is not None and "worst" in kind._variables:
                columns["worst"] = [measure(bound.mean.amounts, context_set) for bound, _ in measured]
            if any(bound.under is not None for bound, _ in measured):
                columns["under"] = [mean for _, mean in measured]
            for figure, means in columns.items():
                figures.variables[kind._variables[figure]] = kind._dim, np.stack(means, axis=-1)
        return figures
