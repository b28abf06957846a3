"""The search for the tree with the best objective.

For a linear objective, sums over the leaves of every two splits give the best tree of depth two.
A robust objective is not linear, so a linear surrogate, which is a (context, action) table of scores,
only picks a shortlist of candidates. These are searched by cutting planes: each evaluation bounds all
candidates by its tangent plane, and the one with the highest bound is evaluated next.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np

from ..._core.arrays import Array, Floats, Integers
from ..._core.progress import progress
from ..constraints.feasible import Bound, NotFoundError
from ..objective import Objective
from .candidates import Candidates, Leaves
from .splits import BinnedColumn, Fork, Split, Subtree, actions_taken, distinct_rows

_ROUNDS = 5
_MOST_COLUMNS = 20
# Under a KL ball, the best tree maximises the mean of −exp(−β Q) for some risk aversion β. These are
# the values of β that are tried, for a Q that is scaled to [0, 1].
_RISK_AVERSIONS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# The weight of the nominal value, which settles the choice for contexts that the worst case ignores.
_NOMINAL_WEIGHT = 1e-6
_TOLERANCE = 1e-10
# A bound may be passed by this much, which is rounding.
_ROUNDING = 1e-12
# How often each multiplier is set in turn, where bounds may pull against each other.
_MULTIPLIER_PASSES = 3

# The answers, each "yes" or "no", that lead from the root to a node.
Path = tuple[str, ...]


def _replaced(tree: Subtree, path: Path, subtree: Subtree) -> Subtree:
    """The tree with ``subtree`` in place of the node at ``path``."""
    if not path or not isinstance(tree, Fork):
        return subtree
    return replace(tree, **{path[0]: _replaced(getattr(tree, path[0]), path[1:], subtree)})  # type: ignore[arg-type]


def _nodes(tree: Subtree, rows: Integers, path: Path = ()) -> Iterator[tuple[Path, Subtree, Integers]]:
    """Every node of a tree, parents first, with its path and those of the contexts ``rows`` that reach it."""
    yield path, tree, rows
    if isinstance(tree, Fork):
        yes, no = tree.split.sides(rows)
        yield from _nodes(tree.yes, rows.take(yes), (*path, "yes"))
        yield from _nodes(tree.no, rows.take(no), (*path, "no"))


@dataclass(frozen=True, eq=False)
class _EvaluatedTree:
    """A tree, its action in each context, and the objective's value and gradient, divided by its scale.

    The value is −∞ if the tree breaks a bound, and ``excess`` is then by how much in all. ``broken`` holds a
    tangent of each bound under a set that it breaks.
    """

    tree: Subtree
    action: Integers
    value: float
    gradient: Floats
    excess: float
    broken: list[Bound]


@dataclass(frozen=True, eq=False)
class _Allowance:
    """A linear ``bound`` below one node: each leaf's ``spending`` on each action, and what is ``left`` for them."""

    bound: Bound
    spending: Floats
    left: float


class Search:
    """A local search that replaces subtrees of depth two, one at a time. ``incumbent`` is the best tree so far.

    Until a tree keeps the ``bounds``, the best is the one that breaks them least. ``tangents`` holds each of them
    as a linear bound: one under a set has a running mean of the populations that have been worst for it.
    """

    def __init__(
        self,
        objective: Objective,
        columns: list[BinnedColumn],
        bounds: list[Bound],
        min_leaf_share: float,
    ) -> None:
        self.objective = objective
        self.columns = columns
        self.bounds = bounds
        self.share = objective.layout.context_probability
        contexts, self.actions = objective.layout.shape
        self.everybody = np.arange(contexts)
        self.min_leaf_share = max(min_leaf_share - 1e-12, 1e-13)
        uniform = np.full((contexts, self.actions), 1 / self.actions)
        self.tangents = [bound.tangent(bound.costs(uniform)) for bound in bounds]
        self.uniform_gradient = objective(uniform)[1] / objective.scale
        self.is_robust = objective.as_guarantee() is not None
        q = objective.action_values()
        self.q = (q - q.min()) / (np.ptp(q) or 1.0)
        self.tiebreak = _NOMINAL_WEIGHT * self.is_robust * self.share[:, None] * self.q
        self._latest: _EvaluatedTree | None = None
        order = np.argsort(-self.share @ self.q, kind="stable")
        constant_trees = (self._evaluate(int(action)) for action in order)
        self.incumbent = max(constant_trees, key=lambda evaluated: (evaluated.value, -evaluated.excess))

    def _evaluate(self, tree: Subtree) -> _EvaluatedTree:
        action = actions_taken(tree, self.everybody)
        # The same decisions often come up several times running. Under bounds, each time moves the tangents.
        if self._latest and not self.bounds and np.array_equal(action, self._latest.action):
            return replace(self._latest, tree=tree)
        table = np.eye(self.actions).take(action, axis=0)
        value, gradient = self.objective(table)
        value = value / self.objective.scale + float(np.vdot(self.tiebreak, table))
        excess = 0.0
        broken = []
        for place, bound in enumerate(self.bounds):
            costs = bound.table[self.everybody, action]
            tangent = bound.tangent(costs)
            if (past := tangent.excess(costs)) > _ROUNDING:
                excess += past
            if past > _ROUNDING and tangent is not bound:
                broken.append(tangent)
                mean = (self.tangents[place].population + tangent.population) / 2
                self.tangents[place] = replace(tangent, population=mean)
        if np.isnan(value) or excess:
            value = -np.inf
        gradient = gradient / self.objective.scale + self.tiebreak
        gradient = gradient if np.isfinite(gradient).all() else self.uniform_gradient
        self._latest = _EvaluatedTree(tree, action, value, gradient, excess, broken)
        return self._latest

    def _try(self, path: Path, subtree: Subtree, slack: float = -_TOLERANCE) -> _EvaluatedTree:
        """Evaluate the incumbent with ``subtree`` at ``path``, and keep that if it loses less than ``slack``."""
        evaluated = self._evaluate(_replaced(self.incumbent.tree, path, subtree))
        is_nearer = evaluated.excess < self.incumbent.excess - _ROUNDING
        if evaluated.value > self.incumbent.value - slack or is_nearer:
            self.incumbent = evaluated
        return evaluated

    def _choices(self, subtree: Subtree, rows: Integers, scores: Floats) -> Iterator[tuple[Integers, Floats]]:
        """The choices that a split could make, each as its contexts and their scores (context, option).

        The options are a node's four most favoured actions or, at the root, its two subtrees.
        """
        for path, node, reached in _nodes(subtree, rows):
            if len(path) < 2:
                table = scores.take(reached, axis=0)
                favoured = np.bincount(table.argmax(axis=1), self.share.take(reached), self.actions)
                yield reached, table[:, np.argsort(-favoured, kind="stable")[:4]]
            if not path and isinstance(node, Fork):
                sides = [scores[reached, actions_taken(side, reached)] for side in (node.yes, node.no)]
                yield reached, np.column_stack(sides)

    def _ranked_splits(
        self, subtree: Subtree, rows: Integers, scores: Floats
    ) -> list[tuple[BinnedColumn, Array]]:
        """Each column's best splits for each choice: first every choice's best column, then its second, and so on."""
        ranked = []
        for reached, table in self._choices(subtree, rows, scores):
            share = self.share[reached]
            options = np.ascontiguousarray(table.T)
            found = []
            for column in self.columns:
                code = column.code.take(reached).astype(np.intp)
                mass, *sums = (
                    np.bincount(code, each, column.size).astype(float) for each in (share, *options)
                )
                for first, second in combinations(sums, 2):
                    gain, masks = column.best_splits(mass, first - second, self.min_leaf_share)
                    found.append((gain, column, masks))
            found.sort(key=lambda entry: -entry[0])
            ranked += [(rank, column, masks) for rank, (_, column, masks) in enumerate(found)]
        ranked.sort(key=lambda entry: entry[0])
        return [(column, masks) for _, column, masks in ranked]

    def _splits_to_try(self, subtree: Subtree, rows: Integers, scores: Floats) -> dict[BinnedColumn, Array]:
        """The subtree's present splits, the best for each choice, and a grid on the most useful columns."""
        splits = [node.split for _, node, _ in _nodes(subtree, rows) if isinstance(node, Fork)]
        room = int(min(200, 500 / np.sqrt(self.actions)))
        ranked = self._ranked_splits(subtree, rows, scores)
        useful = dict.fromkeys([split.column for split in splits] + [column for column, _ in ranked])
        masks: dict[BinnedColumn, list[Array]] = {column: [] for column in list(useful)[:_MOST_COLUMNS]}
        for place, (column, best) in enumerate(ranked[: room // 4]):
            # The first few splits bring their neighbours along.
            splits += [Split(column, mask) for mask in best[: None if place < 6 else 1] if column in masks]
        for split in splits:
            masks[split.column].append(split.mask)
        for place, column in enumerate(sorted(masks, key=lambda column: column.size)):
            mass = np.bincount(column.code.take(rows), self.share.take(rows), column.size)
            grid = column.grid(mass, max(room // (len(masks) - place), 1))  # type: ignore[arg-type]
            masks[column] += list(grid)
            room -= len(grid)
        return {column: distinct_rows(np.array(listed))[0] for column, listed in masks.items() if listed}

    def _leaves(self, path: Path, rows: Integers, depth: int, scores: Floats) -> Leaves | None:
        """The leaves of the splits that are worth trying at ``path``, or None if there are no such splits."""
        masks = self._splits_to_try(reduce(getattr, path, self.incumbent.tree), rows, scores)
        return Leaves(masks, rows, self.share, self.min_leaf_share, depth) if masks else None

    def _allowance(self, leaves: Leaves, bound: Bound) -> _Allowance:
        """A linear bound on the leaves, once the incumbent has served all other contexts."""
        spent = bound.table[self.everybody, self.incumbent.action] * bound.population
        spending = np.multiply.outer(bound.cost[0], leaves.mass) if bound.is_plain else leaves.sums(bound.row)
        return _Allowance(bound, spending, bound.limit - spent.sum() + spent[leaves.rows].sum())

    def _multiplier(
        self, leaves: Leaves, sums: Floats, bound: Bound, allowance: _Allowance, unit: float
    ) -> float:
        """About the smallest multiplier of one bound at which the tree that collects most of the ``sums`` keeps it."""

        def is_kept(multiplier: float) -> bool:
            tree, places = leaves.best(sums - multiplier * allowance.spending)
            if bound.under is None:
                return bool(allowance.spending.take(places).sum() <= allowance.left + _ROUNDING)
            action = self.incumbent.action.copy()
            action[leaves.rows] = actions_taken(tree, leaves.rows)
            return bound.excess(bound.table[self.everybody, action]) <= _ROUNDING

        if is_kept(0.0):
            return 0.0
        # The spending is a step function, and the multiplier must end on the side that keeps the bound.
        low = np.log(1e-4)
        high = np.log(1e4)
        for _ in range(10):
            middle = (low + high) / 2
            if is_kept(unit * np.exp(middle)):
                high = middle
            else:
                low = middle
        return unit * np.exp(high)

    def _lagrangian(
        self, leaves: Leaves, allowances: list[_Allowance], scores: Floats
    ) -> tuple[Floats, Floats]:
        """The leaves' sums of the scores less each bound's costs times its multiplier, and those multipliers."""
        sums = leaves.sums(scores)
        multipliers = np.zeros(len(allowances))
        if not allowances:
            return sums, multipliers
        unit = np.ptp(scores[leaves.rows], axis=1).sum() / self.share[leaves.rows].sum()
        is_simple = len(self.bounds) == 1 or all(bound.is_plain for bound in self.bounds)
        for _ in range(1 if is_simple else _MULTIPLIER_PASSES):
            for place, (bound, allowance) in enumerate(zip(self.bounds, allowances, strict=True)):
                sums = sums + multipliers[place] * allowance.spending
                multipliers[place] = self._multiplier(leaves, sums, bound, allowance, unit)
                sums = sums - multipliers[place] * allowance.spending
        return sums, multipliers

    def _cutting_planes(
        self, path: Path, leaves: Leaves, allowances: list[_Allowance], sums: Floats
    ) -> tuple[Floats, bool]:
        """Search the candidates for the node at ``path`` that the leaves' ``sums`` favour.

        Returns the mean gradient of the trees that were evaluated, and whether it is proved that no
        tree of these leaves beats the incumbent.
        """
        candidates = Candidates(leaves, sums)

        def overspends(allowance: _Allowance) -> Array:
            return candidates.totals(allowance.spending) > allowance.left + _ROUNDING / 10

        for allowance in allowances:
            candidates.score[overspends(allowance)] = -np.inf
        bound = np.where(np.isfinite(candidates.score), np.inf, -np.inf)
        number = int(candidates.score.argmax())
        # Work is counted, not timed, so that the search repeats exactly.
        work_for_action = len(leaves.rows) * leaves.columns**2 / 2 + 2 * leaves.mass.size
        evaluations = int(np.clip(1e8 / (work_for_action * self.actions + bound.size / 4), 12, 1_000))
        mean_gradient = self.incumbent.gradient.copy()
        for count in range(2, evaluations + 2):
            if not bound.flat[number] > self.incumbent.value + _TOLERANCE:
                break
            evaluated = self._try(path, candidates.tree(number))
            if np.isfinite(evaluated.value):
                collected = evaluated.gradient[leaves.rows, evaluated.action[leaves.rows]].sum()
                tangent = candidates.totals(leaves.sums(evaluated.gradient)) + (evaluated.value - collected)
                np.minimum(bound, tangent, out=bound)
            for broken in evaluated.broken:
                bound[overspends(self._allowance(leaves, broken))] = -np.inf
            mean_gradient += (evaluated.gradient - mean_gradient) / count
            bound.flat[number] = -np.inf
            number = int(bound.argmax())
        could_gain = bound.flat[number] > self.incumbent.value + _TOLERANCE
        return mean_gradient, self.is_robust and candidates.is_complete and not could_gain

    def _utility(self, aversion: float) -> Floats:
        """Each context's share times the exponential utility (1 − exp(−β Q)) / β, which is Q at β = 0."""
        return self.share[:, None] * (-np.expm1(-aversion * self.q) / aversion if aversion else self.q)

    def _best_utility(self, path: Path, leaves: Leaves, allowances: list[_Allowance]) -> Floats:
        """Try the best tree at each risk aversion, and return the utility whose tree has the best objective."""
        sums = (self._lagrangian(leaves, allowances, self._utility(each))[0] for each in _RISK_AVERSIONS)
        trees = (leaves.best(each)[0] for each in sums)
        values = np.array([self._try(path, tree).value for tree in trees])
        ties = np.flatnonzero(values == values.max())
        return self._utility(_RISK_AVERSIONS[ties[len(ties) // 2]])

    def _improve(self, path: Path, rows: Integers, depth: int) -> None:
        """Replace the subtree at ``path``, whose contexts are ``rows``, by the best found of at most this depth.

        The linear surrogate is in turn an exponential utility and the last round's mean gradient.
        """
        scores = self._utility(0.0)
        charge: Floats | float = 0.0
        rounds_without_gain = 0
        for step in range(_ROUNDS):
            before = self.incumbent.value
            if not (leaves := self._leaves(path, rows, depth, scores - charge)):
                return
            allowances = [self._allowance(leaves, tangent) for tangent in self.tangents]
            if step % 2 == 0:
                scores = self._best_utility(path, leaves, allowances)
            sums, multipliers = self._lagrangian(leaves, allowances, scores)
            charge = sum(price * each.bound.row for price, each in zip(multipliers, allowances, strict=True))
            scores, is_proved = self._cutting_planes(path, leaves, allowances, sums)
            rounds_without_gain = 0 if self.incumbent.value > before + 1e-5 else rounds_without_gain + 1
            if rounds_without_gain >= (1 if is_proved else 2):
                break
        # Several trees may make the same decisions, and the one with the fewest splits reads best.
        agreement = self.share[:, None] * np.eye(self.actions).take(self.incumbent.action, axis=0)
        if leaves := self._leaves(path, rows, depth, agreement):
            simplest = leaves.best(leaves.sums(agreement), split_penalty=_TOLERANCE)[0]
            self._try(path, simplest, slack=_TOLERANCE)

    def _prune(self) -> bool:
        """Drop one split that gains nothing, and return whether there was one."""
        before = self.incumbent.tree
        for path, node, _ in _nodes(before, self.everybody):
            for side in (node.yes, node.no) if isinstance(node, Fork) else ():
                self._try(path, side, slack=_TOLERANCE)
                if self.incumbent.tree is not before:
                    return True
        return False

    def best(self, depth: int) -> Subtree:
        """The best tree found of at most this depth. Each level is fixed in turn, looking two levels ahead."""
        from threadpoolctl import threadpool_limits

        with progress("Learning the tree"), threadpool_limits(1, "blas"):
            for level in range(max(depth - 1, 1) if depth and self.actions > 1 else 0):
                for path, _, rows in list(_nodes(self.incumbent.tree, self.everybody)):
                    if len(path) == level and self.share[rows].sum() >= 2 * self.min_leaf_share:
                        self._improve(path, rows, min(depth, 2))
            while self._prune():
                pass
        if self.incumbent.value == -np.inf:
            raise NotFoundError(
                "Its leaves are not randomised. Loosen a limit, raise max_depth, or use Table or Softmax."
            )
        return self.incumbent.tree
