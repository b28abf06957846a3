"""Whether any table meets the constraints and, if none does, which of them are in conflict.

The least excess over the bounds is the value of a game between a table and a mixture of linear bounds. It is found
by letting each side in turn add its best answer to the other's mixture. The table's answer also bounds that value
from below, so a conflict is reported only once it is proved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Floats, Integers
from .base import Limit, constraint_name
from .feasible import Bound, Feasible, by_level

_ROUNDS = 100
# An excess this small is rounding or, with functions, the error of a solver.
_ROUNDING = 1e-12
_SOLVER_ERROR = 1e-7
# While one bound's excess is made least, that of the others costs this much more.
_PRICE_OF_OTHERS = 1e5


@dataclass(frozen=True, eq=False)
class _Nearest:
    """The (level, action) ``table`` with about the least ``excess``, and a ``floor`` under that of every table."""

    table: Floats
    excess: float
    floor: float


def _cheapest(feasible: Feasible, level: Integers) -> Callable[[Floats], Floats]:
    """The function from (level, action) costs to the cheapest table that the mask and the functions allow."""
    if feasible.functions:
        from .written import cheapest_table

        return cheapest_table(feasible, level)
    allowed = feasible.allowed_by_level(level)
    certain = np.eye(len(feasible.layout.actions))
    return lambda cost: certain[(cost if allowed is None else np.where(allowed, cost, np.inf)).argmin(axis=1)]


def _best_mixture(excesses: Floats, counted: Floats) -> tuple[Floats, Floats, float]:
    """The tables' shares with the least excess over the ``counted`` rows, the rows' multipliers, and that excess.

    ``excesses`` is (row, table).
    """
    from scipy.optimize import linprog

    tables = excesses.shape[1]
    found = linprog(
        np.append(np.zeros(tables), [1, _PRICE_OF_OTHERS]),
        A_ub=np.column_stack([excesses, -counted, counted - 1]),
        b_ub=np.zeros(len(counted)),
        A_eq=[np.append(np.ones(tables), [0, 0])],
        b_eq=[1],
        bounds=[*[(0, None)] * tables, (None, None), (0, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    shares = np.maximum(found.x[:tables], 0)
    return shares / shares.sum(), np.maximum(-found.ineqlin.marginals, 0), found.fun


def _nearest(feasible: Feasible, level: Integers, target: Bound | None = None) -> _Nearest:
    """The table that is furthest inside all bounds or, among those that keep the others, least past the ``target``.

    Without a target, the search stops as soon as it is clear on which side of 0 the least excess lies.
    """
    bounds = feasible.bounds
    cheapest = _cheapest(feasible, level)
    uniform = np.full(feasible.layout.shape, 1 / feasible.layout.shape[1])
    # A set need not hold the nominal population, so even the first linear bounds are tangents.
    linear = [(bound, bound.tangent(bound.costs(uniform))) for bound in bounds]
    rows = [by_level(tangent.row, level) for _, tangent in linear]
    tables = [cheapest(np.sum(rows, axis=0))]
    floor = -np.inf
    for _ in range(_ROUNDS):
        limits = np.array([bound.limit for bound, _ in linear])
        counted = np.array([float(target in (None, bound)) for bound, _ in linear])
        excesses = np.array([[np.vdot(row, table) for table in tables] for row in rows]) - limits[:, None]
        shares, multipliers, least = _best_mixture(excesses, counted)
        mixture = np.tensordot(shares, tables, 1)
        cost = np.tensordot(multipliers, rows, 1)
        tables.append(cheapest(cost))
        floor = max(floor, np.vdot(cost, tables[-1]) - multipliers @ limits)
        excess = least
        for bound in bounds:
            costs = bound.costs(mixture[level])
            tangent = bound.tangent(costs)
            own = tangent.excess(costs)
            excess = max(excess, own if target in (None, bound) else least + own)
            if tangent is not bound:
                linear.append((bound, tangent))
                rows.append(by_level(tangent.row, level))
        is_clear = floor > _SOLVER_ERROR or (excess < 0 and excess <= floor / 4)
        if excess - floor <= 1e-9 or (target is None and is_clear):
            break
    return _Nearest(mixture, excess, floor)


def _inner_table(feasible: Feasible, level: Integers) -> tuple[bool, Floats | None]:
    """Whether the constraints are proved to conflict and, if they do not and there are bounds, a table inside them."""
    if feasible.functions:
        from .written import is_empty

        if is_empty(feasible, level):
            return True, None
    if not feasible.bounds:
        return False, None
    found = _nearest(feasible, level)
    return found.floor > (_SOLVER_ERROR if feasible.functions else _ROUNDING), found.table


def has_conflict(feasible: Feasible, level: Integers) -> bool:
    """Whether it is proved that no (level, action) table meets the constraints."""
    return _inner_table(feasible, level)[0]


def irreducible(feasible: Feasible, fails: Callable[[Feasible], bool]) -> Feasible:
    """Those of some failing constraints that still fail together, but not once any one of them is left out."""
    items = list(feasible.items)
    for place in reversed(range(len(items))):
        others = items[:place] + items[place + 1 :]
        if others and fails(feasible.only(others)):
            items = others
    return feasible.only(items)


def in_words(items: Any) -> str:
    """Some constraints, for a message."""
    names = (("" if isinstance(item, Limit) else "the constraint ") + constraint_name(item) for item in items)
    return " and ".join(names)


def _conflict(feasible: Feasible, level: Integers, further_remedy: str) -> ValueError:
    """The error for an irreducible conflict, which says how far its last bound would have to give way."""
    if not feasible.bounds:
        return ValueError(
            f"No table meets {in_words(feasible.items)}. Loosen one, or let the table see the columns they read."
        )
    owner = feasible.bounds[-1].owner
    others = [item for item in feasible.items if item is not owner]
    rest = feasible.only(others)
    # Of a lower and an upper bound, the one in conflict is the one that the others keep out of reach.
    reached = {
        bound: _nearest(Feasible(rest.layout, rest.items, (*rest.bounds, bound)), level, bound)
        for bound in feasible.bounds
        if bound.owner is owner
    }
    bound = max(reached, key=lambda each: reached[each].floor)
    extreme, change = ("least", "Raise") if bound.mean.direction > 0 else ("greatest", "Lower")
    worst = "" if bound.under is None else " in the worst case"
    about = "" if reached[bound].excess - reached[bound].floor <= 1e-6 else "about "
    best = f"the {extreme} possible {bound.mean.noun}{worst} is {about}{bound.as_given(reached[bound].floor):.6g}"
    if not others:
        return ValueError(f"{owner!r} cannot be met: {best}. {change} the limit{further_remedy}.")
    return ValueError(
        f"{owner!r} cannot be met together with {in_words(others)}, under which {best}. {change} the limit, "
        f"or loosen what it conflicts with{further_remedy}."
    )


def inner_table(feasible: Feasible, level: Integers) -> Floats | None:
    """A (level, action) table well inside the bounds, if there are any. Constraints that conflict are refused.

    ``level`` numbers the groups of contexts that the policy cannot tell apart.
    """
    is_empty, table = _inner_table(feasible, level)
    if not is_empty:
        return table
    culprits = irreducible(feasible, lambda some: has_conflict(some, level))
    sees_all = level.max() + 1 == len(level)
    columns_would_help = not (sees_all or culprits.functions or has_conflict(culprits, np.arange(len(level))))
    raise _conflict(culprits, level, ", or let the policy see more columns" * columns_would_help)
