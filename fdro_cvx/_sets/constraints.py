"""Any convex constraints, written in CVXPY."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._primal.region import Region
from .base import UncertaintySet, function_name
from .support import Support, Supports


@dataclass(frozen=True, repr=False)
class Constraints(UncertaintySet):
    """The distributions that meet convex CVXPY constraints of your own.

    Parameters
    ----------
    build
        ``build(p, support)`` returns a list, or a dict by name, of constraints on the probability
        vector ``p``, which is already non-negative and sums to one. It may make extra variables.
        Each scalar constraint gets a ``shadow_price``: the change in value as its constant side
        rises or, where neither side is constant, as it loosens.

    Examples
    --------
    >>> import fdro_cvx as fd
    >>> known = fd.Constraints(lambda p, support: {"lowest": p[0] <= 0.25})
    >>> result = fd.worst_case([0, 1, 2], known)
    >>> round(result.value.item(), 6), round(result.shadow_price.item(), 6)
    (0.75, -1.0)
    """

    build: Callable[[Any, Support], Any]

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise TypeError(
                f"Constraints takes a function, not {type(self.build).__name__}. "
                "Write, for example, Constraints(lambda p, support: [p <= 2 * support.nominal])."
            )

    def __repr__(self) -> str:
        return f"Constraints({function_name(self.build)})"

    def _region(self, supports: Supports, radius: None) -> Region:
        from .._primal.conic import ConicRegion, named_constraints

        def build(cell: int, p: Any) -> dict[str, Any]:
            example = "[support['age'] @ p <= 45, p <= 2 * support.nominal]"
            return named_constraints(self.build(p, Support(supports, cell)), repr(self), example)

        return ConicRegion(supports.batch, build)
