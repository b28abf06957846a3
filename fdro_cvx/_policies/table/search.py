"""Find the best table, and prove how close to the optimum it is."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import limits
from ..._core.arrays import Floats, Integers
from ..._core.errors import AccuracyWarning, warn
from ..._core.progress import progress
from ..._factored import context_values
from ..._primal.region import FEASIBILITY
from ..._rewards.layout import Layout
from ..._sets.base import function_name
from ..._sets.support import Support
from ..._worst_case.verdict import TOLERANCE
from ..budget import Budget, scaled_budgets
from ..objective import RobustObjective

if TYPE_CHECKING:
    from ..._primal.conic_form import ConicForm
    from ..._primal.table import Candidate

_AIM = TOLERANCE / 10
_MOST_CUTS = 200
# With this many contexts, and few levels, cutting planes are much quicker than the whole program.
_MANY_CONTEXTS, _FEW_ENTRIES = 3_000, 300


class PolicySupport(Support):
    """The contexts along a policy's rows, with the ``actions`` along its columns."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.population, 0)
        self.actions = layout.actions.tolist()


def _conic_form(layout: Layout, level: Integers, constraints: tuple[Any, ...]) -> "ConicForm":
    """The constraints on the flattened table, once it is known that they can be met."""
    import cvxpy as cp

    from ..._primal.conic_form import ConicForm
    from ..._primal.expressions import named_constraints
    from ..._primal.table import least_cost

    share, (costs, ceilings) = (
        np.bincount(level, layout.context_probability),
        scaled_budgets(constraints, layout.actions),
    )
    table = cp.Variable((len(share), len(layout.actions)), nonneg=True, name="policy")
    own: dict[str, Any] = {}
    for function in (item for item in constraints if not isinstance(item, Budget)):
        owner, example = f"The constraint {function_name(function)}", "[policy[support['age'] < 18, 1] == 0]"
        built = named_constraints(function(table[level], PolicySupport(layout)), owner, example)
        own |= {f"{name!r} of {function_name(function)} ({len(own)})": item for name, item in built.items()}
    spending = [share @ table @ cost <= ceiling for cost, ceiling in zip(costs, ceilings, strict=True)]

    def form_with(budgets: int) -> ConicForm:
        levels = np.repeat(np.arange(len(share)), len(layout.actions))
        return ConicForm([table], [*own.values(), *spending[:budgets]], levels)

    form = form_with(len(spending))
    if not own or least_cost(form, None, table.shape) <= FEASIBILITY:
        return form
    if least_cost(form_with(0), None, table.shape) <= FEASIBILITY:
        for count, budget in enumerate(item for item in constraints if isinstance(item, Budget)):
            least = least_cost(form_with(count), np.outer(share, costs[count]).ravel(), table.shape)
            if least > ceilings[count]:
                cost = budget._by_action(layout.actions)
                raise budget._unmet(cost.min() + np.ptp(cost) * least)
    names = ", ".join(function_name(item) for item in constraints if not isinstance(item, Budget))
    raise ValueError(
        f"No table meets the constraints of {names}. Loosen one, or let the table see the columns they read."
    )


class _Search:
    """The best table so far, with its value, and the lowest bound on all tables. Values are on [0, 1]."""

    def __init__(self, objective: RobustObjective, level: Integers, form: "ConicForm | None") -> None:
        from ..._primal.table import TableProgram

        self.objective, self.level = objective, level
        self.q = (objective.q - objective.q.min()) / objective.scale
        self.program = TableProgram(self.q, level, form)
        self.table: Floats | None = None
        self.value, self.ceiling = -np.inf, np.inf
        self.populations: list[Floats] = []
        # This also refuses an empty context set, by name.
        self.evaluate(np.full(self.program.shape, 1 / self.q.shape[1]))

    def evaluate(self, table: Floats) -> float:
        worst = self.objective.worst(context_values(table[self.level], self.q))
        if worst.probability is not None and not np.isnan(worst.value[0]):
            self.populations.append(worst.probability)
        return float(worst.value[0] if worst.bound is None else worst.bound[0])

    def consider(self, candidate: "Candidate", slack: float = 0.0) -> None:
        self.ceiling = min(self.ceiling, candidate.ceiling)
        if candidate.table is not None and (value := self.evaluate(candidate.table)) > self.value - slack:
            self.table, self.value = candidate.table, value

    def whole(self, formulation: Any, blend: float = 0.0) -> "Candidate":
        problem = self.objective.context_set.on(self.objective.layout.population)
        guess = self.populations[-1] if self.populations else None
        return self.program.over_set(problem.batch, problem.regions(), formulation, guess, blend)

    def cut(self) -> "Candidate":
        return self.program.over_mixtures(np.array(self.populations))

    def run(self) -> None:
        """One convex program nearly always closes the gap. If not, try its other forms, then cutting planes."""
        from ..._primal.program import LADDER

        entries = len(self.q) ** (2 if self.objective.context_set.uncertainty_set._is_pairwise else 1)
        whole: list[Callable[[], Candidate]] = [partial(self.whole, rung) for rung in LADDER]
        whole = whole if entries <= limits.PRIMAL_ATOMS else []
        cuts = [self.cut] * _MOST_CUTS
        is_large = entries > _MANY_CONTEXTS and np.prod(self.program.shape) <= _FEW_ENTRIES
        for attempt in cuts + whole if is_large else whole + cuts:
            self.consider(attempt())
            if self.ceiling - self.value <= _AIM:
                break
        # The worst case may ignore a level, whose rule is then arbitrary. The nominal value settles it.
        nominal = self.objective.layout.context_probability
        if (
            np.bincount(self.level, self.populations[-1]) < 1e-4 * np.bincount(self.level, nominal)
        ).any() and whole:
            self.consider(self.whole(LADDER[0], blend=1e-3), slack=_AIM / 10)


def best_table(
    objective: RobustObjective, level: Integers, constraints: tuple[Any, ...]
) -> tuple[Floats, float]:
    """The table (level, action), and the most that another could gain. ``level`` is each context's row."""
    actions = objective.q.shape[1]
    if level.max() + 1 == len(level) and not constraints:
        # With a rule for each context, the best action is best whatever the population.
        return np.eye(actions)[objective.q.argmax(axis=1)[np.argsort(level)]], 0.0
    remedy = "Give the table fewer or coarser columns, or use Softmax."
    limits.refuse_above(
        limits.TABLE_ENTRIES, int(level.max() + 1) * actions, "entries in a table's program", remedy
    )
    with progress("Learning the table"):
        form = _conic_form(objective.layout, level, constraints) if constraints else None
        search = _Search(objective, level, form)
        search.run()
    if search.table is None:
        raise ValueError("The solver found no table that meets the constraints. Loosen them a little.")
    gap = max(search.ceiling - search.value, 0.0)
    if not gap <= TOLERANCE:
        warn(
            f"The table is not proved optimal: another could gain up to {gap * objective.scale:.2g}.",
            AccuracyWarning,
        )
    return search.table, gap * objective.scale
