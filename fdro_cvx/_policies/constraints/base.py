"""What every kind of limit offers: who may get each action, or the means that it bounds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ..._core.arrays import Floats
from ..._data.contexts import Contexts
from ..._data.log import LogData
from ..._rewards.layout import Layout
from ..._sets.base import UncertaintySet, function_name

# An amount for each (context, action) pair of any contexts. A single row stands for all of them.
Amounts = Callable[[Contexts], Floats]


@dataclass(frozen=True, eq=False)
class Setting:
    """The problem on which limits are laid. ``log`` is None for a reward table.

    ``pools_contexts`` says whether the rewards come from a model, and not from each pair's own rows.
    """

    layout: Layout
    log: LogData | None = None
    pools_contexts: bool = False


@dataclass(frozen=True, eq=False)
class Mean:
    """A bound on the policy's mean of some ``amounts``, in the user's units. Messages call that mean ``noun``.

    It is at most ``level`` or, with ``direction`` −1, at least that. With a set as ``under``, this holds for
    every population in it, and otherwise for the nominal one. An amount is NaN where it is unknown.
    """

    noun: str
    amounts: Amounts
    level: float
    direction: int = 1
    under: UncertaintySet | None = None


class Limit:
    """The base of what ``constraints`` holds. A new kind defines ``_means`` or ``_columns``, and a ``repr``.

    A fit lists the limits of a kind along the dimension ``_dim``. The `_variables` name what it reports of each:
    the ``"nominal"`` mean, the ``"worst"`` under the fit's context set, and the worst ``"under"`` its own set.
    """

    _dim: ClassVar[str]
    _variables: ClassVar[Mapping[str, str]] = {}
    _long_names: ClassVar[Mapping[str, str]] = {}

    def _means(self, setting: Setting) -> list[Mean]:
        """The means that it bounds. A fit reports the first."""
        return []

    def _columns(self, layout: Layout) -> dict[int, str]:
        """For the place of each action that not everybody may get, the yes/no column that says who may."""
        return {}

    def _steps(self) -> dict[float, Self]:
        """If it holds a list of limits, itself at each of them."""
        return {}

    def _outcome(self) -> LogData | None:
        """The log of a second outcome, if a part of the main log needs its rows to lay this limit on itself."""
        return None

    def _carried_in(self, column: int) -> Self:
        """This limit for any log whose rows carry its `_outcome` in this column of their ``outcomes``."""
        return self


def check_constraints(constraints: Any) -> tuple[Any, ...]:
    """One constraint on the policy or several, as a tuple."""
    items = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
    for item in items:
        if not (isinstance(item, Limit) or (callable(item) and not isinstance(item, type))):
            raise TypeError(
                "constraints holds Budget(cost, limit), OutcomeBound(log, ...), Allowed(columns) and functions "
                f"(policy, support), not {item!r}. What is known about the shift belongs in context_set or reward_set."
            )
    return items


def constraint_name(item: Any) -> str:
    """A limit as it was written, or a function's name."""
    return repr(item) if isinstance(item, Limit) else function_name(item)


def constraint_attrs(constraints: tuple[Any, ...]) -> dict[str, str]:
    """The attribute that names the constraints, if there are any."""
    return {"constraints": ", ".join(map(constraint_name, constraints))} if constraints else {}
