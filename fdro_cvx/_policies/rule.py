"""What a policy class has to provide."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.checks import column_names
from .._logs.contexts import Contexts
from .objective import Objective


class Rule:
    """A learned policy. It applies to any contexts that have its ``columns``, and lives on in its fit."""

    # The variable by which a fit of this kind is known.
    marker: ClassVar[str]
    columns: list[str]

    def probabilities(self, contexts: Contexts) -> Floats:
        """The table (context, action)."""
        raise NotImplementedError

    def variables(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """The parameters, as variables of a fit, in the same shapes at every radius."""
        raise NotImplementedError

    def coords(self) -> dict[str, Any]:
        """The coordinates of those variables."""
        return {}

    @classmethod
    def of_fit(cls, fit: xr.Dataset) -> Self:
        """The rule that a fit holds."""
        raise NotImplementedError


@dataclass(frozen=True)
class PolicyClass:
    """A family of policies that may look at ``columns``. A new one defines ``_learn`` and a ``Rule``."""

    columns: Iterable[str] | None = None

    def __post_init__(self) -> None:
        if self.columns is not None:
            object.__setattr__(self, "columns", column_names(self.columns, "columns"))

    def _visible(self, objective: Objective) -> Contexts:
        return objective.layout.contexts.select(self.columns, type(self).__name__)

    def _learn(self, objective: Objective, constraints: tuple[Any, ...], random: np.random.Generator) -> Rule:
        """The best rule of the family that meets the constraints."""
        raise NotImplementedError


def check_policy_class(candidate: Any) -> PolicyClass:
    """The argument, if it is a policy class."""
    if not isinstance(candidate, PolicyClass):
        raise TypeError(
            f"policy_class must be Softmax(...), Table(...) or Tree(...), with brackets, not {candidate!r}."
        )
    return candidate
