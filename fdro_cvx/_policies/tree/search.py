"""The search for the tree with the best objective.

For a linear objective, sums over the leaves of every two questions give the best tree of depth two.
A robust objective is not linear, so a linear *guide* only picks a pool of good trees. Each evaluation
then bounds the whole pool by its tangent plane, and the tree with the highest bound is evaluated next.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np

from ..._base.arrays import Array, Floats, Integers
from ..._base.progress import progress
from ..objective import Objective, RobustObjective
from .candidates import Leaves, Pool
from .splits import Binned, Branch, Fork, Split, chosen

_ROUNDS = 5
_MOST_COLUMNS = 20
# Under a KL ball, the best tree maximises the mean of −exp(−β Q) for some β. These are over the range of Q.
_AVERSIONS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# The weight of the nominal value, which settles the choice for contexts that the worst case ignores.
_NOMINAL_WEIGHT = 1e-6
_TOLERANCE = 1e-10

Path = tuple[str, ...]


def _grafted(tree: Branch, path: Path, branch: Branch) -> Branch:
    if not path or not isinstance(tree, Fork):
        return branch
    return replace(tree, **{path[0]: _grafted(getattr(tree, path[0]), path[1:], branch)})  # type: ignore[arg-type]


def _nodes(branch: Branch, rows: Integers, path: Path = ()) -> Iterator[tuple[Path, Branch, Integers]]:
    """Every node with its contexts, parents first."""
    yield path, branch, rows
    if isinstance(branch, Fork):
        yes = branch.split.answers(rows)
        yield from _nodes(branch.yes, rows[yes], (*path, "yes"))
        yield from _nodes(branch.no, rows[~yes], (*path, "no"))


@dataclass(frozen=True, eq=False)
class _Trial:
    """An evaluated tree. Its value is over the objective's scale, and −∞ if it breaks a budget."""

    tree: Branch
    action: Integers
    value: float
    gradient: Floats


class Search:
    """``found`` is the best tree so far. Subtrees of depth two are replaced, one at a time."""

    def __init__(
        self, objective: Objective, columns: list[Binned], budgets: tuple[Floats, Floats], least: float
    ) -> None:
        self.objective, self.columns, (self.costs, self.limits) = objective, columns, budgets
        self.share, (contexts, self.actions) = objective.layout.context_probability, objective.layout.shape
        self.everybody, self.least = np.arange(contexts), max(least - 1e-12, 1e-13)
        self.uniform = objective(np.full((contexts, self.actions), 1 / self.actions))[1] / objective.scale
        # Another objective's slope for each person stands in for Q.
        robust = self.is_robust = isinstance(objective, RobustObjective)
        q = objective.q if robust else self.uniform / np.maximum(self.share, 1e-300)[:, None]  # type: ignore[attr-defined]
        self.q = (q - q.min()) / (np.ptp(q) or 1.0)
        self.tiebreak = _NOMINAL_WEIGHT * robust * self.share[:, None] * self.q
        order = np.argsort(-self.share @ self.q, kind="stable")
        trials = (self._evaluate(int(action)) for action in order)
        self.found = max(trials, key=lambda trial: trial.value)

    def _evaluate(self, tree: Branch) -> _Trial:
        action = chosen(tree, self.everybody)
        value, gradient = self.objective(np.eye(self.actions)[action])
        value = value / self.objective.scale + self.tiebreak[self.everybody, action].sum()
        if np.isnan(value) or (self.costs[:, action] @ self.share > self.limits + 1e-12).any():
            value = -np.inf
        gradient = gradient / self.objective.scale + self.tiebreak
        return _Trial(tree, action, value, gradient if np.isfinite(gradient).all() else self.uniform)

    def _try(self, path: Path, branch: Branch, slack: float = -_TOLERANCE) -> _Trial:
        trial = self._evaluate(_grafted(self.found.tree, path, branch))
        if trial.value > self.found.value - slack:
            self.found = trial
        return trial

    def _leads(self, branch: Branch, rows: Integers, guide: Floats) -> Iterator[tuple[Integers, Floats]]:
        """Choices that a question could settle: their contexts, and the guide (context, option)."""
        for path, node, own in _nodes(branch, rows):
            if len(path) < 2:
                wins = np.bincount(guide[own].argmax(axis=1), self.share[own], self.actions)
                yield own, guide[own][:, np.argsort(-wins, kind="stable")[:4]]
            if not path and isinstance(node, Fork):
                yield own, np.column_stack([guide[own, chosen(side, own)] for side in (node.yes, node.no)])

    def _questions(self, branch: Branch, rows: Integers, guide: Floats) -> dict[Binned, Array]:
        """The branch's own questions, the best for each choice, and a grid on the most useful columns."""
        own = [node.split for _, node, _ in _nodes(branch, rows) if isinstance(node, Fork)]
        room = int(min(200, 500 / np.sqrt(self.actions)))
        ranked: list[tuple[int, tuple[float, Array, Binned]]] = []
        for part, table in self._leads(branch, rows, guide):
            found, share, options = [], self.share[part], np.ascontiguousarray(table.T)
            for column in self.columns:
                code = column.code[part].astype(np.intp)
                mass, *sums = (
                    np.bincount(code, each, column.size).astype(float) for each in (share, *options)
                )
                found += [(*column.best(mass, a - b, self.least), column) for a, b in combinations(sums, 2)]
            ranked += enumerate(sorted(found, key=lambda entry: -entry[0]))
        ranked.sort(key=lambda entry: entry[0])
        useful = [split.column for split in own] + [column for _, (*_, column) in ranked]
        masks: dict[Binned, list[Array]] = {
            column: [] for column in list(dict.fromkeys(useful))[:_MOST_COLUMNS]
        }
        for place, (_, (_, best, column)) in enumerate(ranked[: room // 4]):
            own += [Split(column, mask) for mask in best[: None if place < 6 else 1] if column in masks]
        for split in own:
            masks[split.column].append(split.mask)
        for place, column in enumerate(sorted(masks, key=lambda column: column.size)):
            mass = np.bincount(column.code[rows], self.share[rows], column.size)
            grid = column.grid(mass, max(room // (len(masks) - place), 1))  # type: ignore[arg-type]
            masks[column] += list(grid)
            room -= len(grid)
        return {column: np.unique(own, axis=0) for column, own in masks.items() if own}

    def _spare(self, rows: Integers) -> Floats:
        """What the other contexts leave of each budget."""
        spent = self.costs[:, self.found.action] * self.share
        return self.limits - spent.sum(axis=1) + spent[:, rows].sum(axis=1)

    def _priced(self, leaves: Leaves, guide: Floats) -> tuple[Floats, Floats]:
        """The guide's sums less each action's charge, and the charges: about the least that meet the budgets."""
        sums, charge = leaves.sums(guide), np.zeros(self.actions)
        for cost, spare in zip(self.costs, self._spare(leaves.rows), strict=True):
            spending = np.multiply.outer(cost, leaves.mass)
            if leaves.best(sums)[1] @ cost <= spare:
                continue
            unit = np.ptp(guide[leaves.rows], axis=1).sum() / self.share[leaves.rows].sum()
            low, high = np.log(1e-4), np.log(1e4)
            for _ in range(10):
                middle = (low + high) / 2
                is_met = leaves.best(sums - unit * np.exp(middle) * spending)[1] @ cost <= spare + 1e-12
                low, high = (low, middle) if is_met else (middle, high)
            sums, charge = sums - unit * np.exp(high) * spending, charge + unit * np.exp(high) * cost
        return sums, charge

    def _cut(self, path: Path, leaves: Leaves, guide: Floats) -> tuple[Floats, bool]:
        """Search a guide's pool. Gives the mean gradient, and whether all trees of these leaves are ruled out."""
        pool = Pool(leaves, guide)
        for cost, spare in zip(self.costs, self._spare(leaves.rows), strict=True):
            pool.guide[pool.totals(np.multiply.outer(cost, leaves.mass)) > spare + 1e-13] = -np.inf
        bound, number = np.where(np.isfinite(pool.guide), np.inf, -np.inf), int(pool.guide.argmax())
        # Work is counted, not timed, so that the search repeats exactly.
        work = (
            leaves.codes.size * leaves.codes.shape[1] / 2 + 2 * leaves.mass.size
        ) * self.actions + bound.size / 4
        mean, most = self.found.gradient.copy(), int(np.clip(1e8 / work, 12, 1_000))
        for count in range(2, most + 2):
            if not bound.flat[number] > self.found.value + _TOLERANCE:
                break
            trial = self._try(path, pool.branch(number))
            if np.isfinite(trial.value):
                inside = trial.gradient[leaves.rows, trial.action[leaves.rows]].sum()
                np.minimum(
                    bound, pool.totals(leaves.sums(trial.gradient)) + (trial.value - inside), out=bound
                )
            mean += (trial.gradient - mean) / count
            bound.flat[number] = -np.inf
            number = int(bound.argmax())
        return mean, self.is_robust and pool.is_whole and not bound.flat[
            number
        ] > self.found.value + _TOLERANCE

    def _averse(self, aversion: float) -> Floats:
        return self.share[:, None] * (-np.expm1(-aversion * self.q) / aversion if aversion else self.q)

    def _leaves(self, path: Path, rows: Integers, depth: int, guide: Floats) -> Leaves | None:
        masks = self._questions(reduce(getattr, path, self.found.tree), rows, guide)
        return Leaves(masks, rows, self.share, self.least, depth) if masks else None

    def _improve(self, path: Path, rows: Integers, depth: int) -> None:
        """Replace the branch at ``path``, whose contexts are ``rows``, by the best of at most this depth."""
        guide, charge, idle = self._averse(0.0), np.zeros(self.actions), 0
        for step in range(_ROUNDS):
            before = self.found.value
            if not (leaves := self._leaves(path, rows, depth, guide - np.outer(self.share, charge))):
                return
            if step % 2 == 0:
                trees = (leaves.best(self._priced(leaves, self._averse(each))[0])[0] for each in _AVERSIONS)
                values = np.array([self._try(path, tree).value for tree in trees])
                ties = np.flatnonzero(values == values.max())
                guide = self._averse(_AVERSIONS[ties[len(ties) // 2]])
            sums, charge = self._priced(leaves, guide)
            guide, is_proved = self._cut(path, leaves, sums)
            if (idle := 0 if self.found.value > before + 1e-5 else idle + 1) >= 2 - is_proved:
                break
        # Several trees may make the same decisions, and the one with the fewest questions reads best.
        agreement = self.share[:, None] * np.eye(self.actions)[self.found.action]
        if leaves := self._leaves(path, rows, depth, agreement):
            self._try(path, leaves.best(leaves.sums(agreement), fee=_TOLERANCE)[0], slack=_TOLERANCE)

    def _prune(self) -> bool:
        """Drop one question that gains nothing, if there is one."""
        for path, node, _ in _nodes(before := self.found.tree, self.everybody):
            for side in (node.yes, node.no) if isinstance(node, Fork) else ():
                self._try(path, side, slack=_TOLERANCE)
                if self.found.tree is not before:
                    return True
        return False

    def best(self, depth: int) -> Branch:
        """The best tree found. Past depth two, each level is fixed in turn, looking two levels ahead."""
        from threadpoolctl import threadpool_limits

        with progress("Learning the tree"), threadpool_limits(1, "blas"):
            for level in range(max(depth - 1, 1) if depth and self.actions > 1 else 0):
                for path, _, rows in list(_nodes(self.found.tree, self.everybody)):
                    if len(path) == level and self.share[rows].sum() >= 2 * self.least:
                        self._improve(path, rows, min(depth, 2))
            while self._prune():
                pass
        if self.found.value == -np.inf:
            raise ValueError(
                "No tree was found that meets all the budgets, since its leaves are not randomised. "
                "Raise a limit or max_depth, or use Table or Softmax."
            )
        return self.found.tree
