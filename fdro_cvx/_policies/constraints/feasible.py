"""All constraints of one problem, in the only form that a policy class sees: a mask, some bounds and any functions."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import shown
from ..._data.contexts import Contexts
from ..._factored import context_values
from ..._rewards.layout import Layout
from ..._worst_case.problem import NO_SHIFT, SetAtRadius
from ..objective import RobustObjective, context_steps
from .base import Amounts, Limit, Mean, Setting
from .eligibility import Eligibility

# A search that meets a bound only in the limit may stop this far past it, as a share of the range of its costs.
EXCESS = 1e-9


class NotFoundError(ValueError):
    """A class's search found no policy that meets the constraints. The message says what the user can do."""


@dataclass(frozen=True, eq=False)
class Bound:
    """Σₓ p(x) Σₐ π(a|x) cost(x, a) ≤ limit, for the ``population`` p or, with a set as ``under``, for every p in it.

    ``cost`` is on [0, 1], and has a single row if it is the same for everybody. It is the ``mean`` that the
    user's ``owner`` bounds, turned so that less is better, less ``origin`` and over ``span``.
    """

    owner: Limit
    mean: Mean
    layout: Layout
    cost: Floats
    origin: float
    span: float
    population: Floats
    under: SetAtRadius | None

    @classmethod
    def of(cls, owner: Limit, mean: Mean, layout: Layout) -> Self:
        """A limit's mean, on the contexts of a layout."""
        cost = mean.direction * mean.amounts(layout.contexts)
        origin = float(cost.min())
        span = float(np.ptp(cost)) or 1.0
        under = None if mean.under is None else context_steps(mean.under)[0]
        return cls(
            owner, mean, layout, (cost - origin) / span, origin, span, layout.context_probability, under
        )

    @property
    def limit(self) -> float:
        """The limit on the scale of ``cost``. Any above 1 is met by every policy."""
        return min((self.mean.direction * self.mean.level - self.origin) / self.span, 2.0)

    @property
    def is_plain(self) -> bool:
        """Whether it depends only on the share of the nominal population that gets each action."""
        return (
            len(self.cost) == 1 and self.under is None and self.population is self.layout.context_probability
        )

    @property
    def table(self) -> Floats:
        """The cost of every (context, action) pair."""
        return np.broadcast_to(self.cost, (len(self.population), self.cost.shape[1]))

    @property
    def row(self) -> Floats:
        """The (context, action) table whose sum, weighted by the policy, is at most the limit."""
        return self.population[:, None] * self.cost

    @cached_property
    def saving(self) -> RobustObjective:
        """The negated mean cost in the worst case, as an objective. It must be at least the negated limit."""
        return RobustObjective(self.layout, -self.table, self.under or NO_SHIFT)

    def tangent(self, costs: Floats) -> Self:
        """The linear bound that follows from this one, and equals it where the contexts have these ``costs``."""
        if self.under is None:
            return self
        return replace(self, population=self.saving.population(-costs)[1], under=None)

    def costs(self, policy: Floats) -> Floats:
        """Each context's cost under a (context, action) table."""
        return context_values(policy, self.table)

    def excess(self, costs: Floats) -> float:
        """How far the mean of the contexts' costs is past the limit, in the worst case."""
        return float(self.tangent(costs).population @ costs) - self.limit

    def as_given(self, excess: float) -> float:
        """The mean, in the user's units and sign, that is so far past the limit."""
        return self.mean.direction * (self.origin + self.span * (self.limit + excess)) + 0.0


def _known_amounts(
    owner: str, amounts: Amounts, eligibility: Eligibility, actions: Array, contexts: Contexts
) -> Floats:
    """The amounts, with 0 for a gap where the action is not allowed. Any other gap is refused."""
    table = amounts(contexts)
    if not (gaps := np.isnan(table)).any():
        return table
    if (needed := gaps & eligibility.mask(contexts)).any():
        context, action = np.argwhere(needed)[0]
        raise ValueError(
            f"{owner} has no number for the action {shown(actions[action])} at {contexts.describe(context)}. Fill in "
            "the gaps of its column or, if such people cannot get that action, say so with Allowed."
        )
    return np.where(gaps, 0.0, table)


def _eligibility(limits: list[Limit], layout: Layout) -> Eligibility:
    columns = [""] * len(layout.actions)
    for limit in limits:
        for place, name in limit._columns(layout).items():
            if columns[place] not in ("", name):
                raise ValueError(
                    f"Both {columns[place]!r} and {name!r} say who may get {shown(layout.actions[place])}. "
                    "Combine them into one column."
                )
            columns[place] = name
    return Eligibility(tuple(columns))


@dataclass(frozen=True, eq=False)
class Feasible:
    """The policies that meet the user's constraints, which are the ``items``. It is false if there are none.

    Such a policy takes only the `allowed` pairs, keeps the ``bounds``, and meets the constraints that the
    `functions` write in CVXPY.
    """

    layout: Layout
    items: tuple[Any, ...] = ()
    bounds: tuple[Bound, ...] = ()

    @classmethod
    def of(cls, constraints: tuple[Any, ...], setting: Setting) -> Self:
        """The checked constraints, laid on a problem."""
        layout = setting.layout
        feasible = cls(layout, constraints)
        bounds = []
        for limit in feasible.limits:
            for mean in limit._means(setting):
                known = partial(
                    _known_amounts, repr(limit), mean.amounts, feasible.eligibility, layout.actions
                )
                bounds.append(Bound.of(limit, replace(mean, amounts=known), layout))
        return replace(feasible, bounds=tuple(bounds))

    def __bool__(self) -> bool:
        return bool(self.items)

    @property
    def limits(self) -> list[Limit]:
        """The items that are limits."""
        return [item for item in self.items if isinstance(item, Limit)]

    @property
    def functions(self) -> list[Any]:
        """The items that are functions ``(policy, support)``."""
        return [item for item in self.items if not isinstance(item, Limit)]

    @cached_property
    def eligibility(self) -> Eligibility:
        """The columns that say who may get each action."""
        return _eligibility(self.limits, self.layout)

    @cached_property
    def allowed(self) -> Array | None:
        """Whether each (context, action) pair is allowed, or None if no limit says so."""
        return self.eligibility.mask(self.layout.contexts) if self.eligibility else None

    def allowed_by_level(self, level: Integers) -> Array | None:
        """Whether each (level, action) pair is allowed, for levels that part people who may get different actions."""
        if self.allowed is None:
            return None
        allowed = np.empty((level.max() + 1, self.allowed.shape[1]), dtype=bool)
        allowed[level] = self.allowed
        return allowed

    def only(self, items: list[Any]) -> Self:
        """The policies that meet just some of the items."""
        bounds = tuple(bound for bound in self.bounds if any(bound.owner is item for item in items))
        return replace(self, items=tuple(items), bounds=bounds)

    def refuse_functions(self, kind: str) -> None:
        """Refuse any functions, for a class whose search is not a convex program."""
        if self.functions:
            raise ValueError(
                f"A {kind} takes only a Budget, an OutcomeBound or Allowed as a constraint. For functions, "
                "use Table(...)."
            )


def by_level(table: Floats, level: Integers) -> Floats:
    """A (context, action) table summed over the contexts of each level."""
    return np.column_stack([np.bincount(level, column) for column in table.T])
