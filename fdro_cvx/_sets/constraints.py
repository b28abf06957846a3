"""Any convex constraints, written in CVXPY."""

from collections.abc import Callable, Iterator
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
        vector ``p``, which is already non-negative and sums to one. It may make extra variables,
        but the pairs of a reward set cannot share one.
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

    _meaning = "further conditions, written by the analyst, hold"
    _may_be_empty = True

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise TypeError(
                f"Constraints takes a function, not {type(self.build).__name__}. "
                "Write, for example, Constraints(lambda p, support: [p <= 2 * support.nominal])."
            )

    def __repr__(self) -> str:
        return f"Constraints({function_name(self.build)})"

    def _region(self, supports: Supports, radius: None) -> Region:
        from .._primal.conic import ConicRegion
        from .._primal.expressions import named_constraints

        def build(cell: int, p: Any) -> dict[str, Any]:
            example = "[support['age'] @ p <= 45, p <= 2 * support.nominal]"
            named = named_constraints(self.build(p, Support(supports, cell)), repr(self), example)
            self._refuse_shared(supports, cell, list(named.values()))
            return named

        return ConicRegion(supports.batch, build)

    def _refuse_shared(self, supports: Supports, cell: int, constraints: list[Any]) -> None:
        """Every cell shifts by itself, so a variable that ties several together would give each all of its room.

        The cells of a plain batch are separate problems, and may reuse a variable if all use it alike.
        """
        number = int(supports.cell_numbers[cell])
        for variable in {own.id: own for each in constraints for own in each.variables()}.values():
            key = variable.id
            owner, first, earlier = supports.variable_users.setdefault(key, (self, number, None))
            if owner is not self:
                raise ValueError(
                    f"{owner!r} and {self!r} both use the variable {variable.name()}, but the parts of an "
                    "intersection share only p. Write those constraints in one function."
                )
            uses = (
                None if supports.of_pairs else {use for each in constraints for use in _uses(each, variable)}
            )
            if first == number:
                supports.variable_users[key] = self, number, uses
            elif uses is None or uses != earlier:
                kind = "(context, action) pair" if supports.of_pairs else "cell"
                raise ValueError(
                    f"{self!r} uses the variable {variable.name()} for more than one {kind}, and again"
                    f"{supports.where(cell)}. Each {kind} shifts by itself, so they cannot share a budget. "
                    "Make the variable inside the function, and give each its own limit."
                )


def _uses(node: Any, variable: Any) -> Iterator[str]:
    """The parts of an expression that read nothing but the variable, such as an entry of it, as text."""
    if len(node.args) == 1 and node.args[0] is variable:
        yield str(node)
    for argument in node.args:
        yield from _uses(argument, variable)
