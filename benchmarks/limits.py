"""How close each policy class comes to the best policy within each kind of limit, and within every two kinds.

A Table is set against a CVXPY program written by hand, a Tree against all trees of depth two, and a Softmax against
the Table, which it cannot beat. Nothing in the references uses the package.

python -m benchmarks.limits [--runs 20]
"""

import argparse
from itertools import combinations, permutations

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import fdro_cvx as fd
from benchmarks.trees import every_tree, small_problem

KINDS = ("budget", "own cost", "under shift", "outcome", "allowed")
CASES = [*combinations(KINDS, 1), *combinations(KINDS, 2)]
COLUMNS = ["age", "size", "town"]
RADIUS = 0.1
BUDGET_RADIUS = 0.2
LEAST_LEAF = 0.05
# A problem counts as solved within this of the best value. The rewards lie between 0 and 1.
TOLERANCES = {"Table": 2e-6, "Tree": 2e-6, "Softmax": 1e-3}


def least_mean(values, share, radius):
    """The smallest mean over a KL ball, by its scalar dual."""

    def loss(log_alpha):
        alpha = np.exp(log_alpha)
        return alpha * (logsumexp(-values / alpha, b=share) + radius)

    return -minimize_scalar(loss, bounds=(-25, 12), method="bounded", options={"xatol": 1e-10}).fun


def least_mean_in_cvxpy(values, share, radius):
    """The same dual as a concave expression and its constraints, for values that hold variables."""
    alpha, level, terms = cp.Variable(nonneg=True), cp.Variable(), cp.Variable(len(share))
    cones = cp.ExpCone(level - values, alpha * np.ones(len(share)), terms)
    return level - alpha * radius, [cones, share @ terms <= alpha]


def least_means(values, share, radius):
    """A bound from below and one from above on `least_mean` of each row, from the tilts at a few temperatures."""
    below, above = values.min(axis=1), values @ share
    for alpha in np.geomspace(0.05, 3, 16):
        weights = np.exp(-values / alpha)
        total = weights @ share
        mean = (weights * values) @ share / total
        below = np.maximum(below, -alpha * (np.log(total) + radius))
        above = np.where(-mean / alpha - np.log(total) <= radius, np.minimum(above, mean), above)
    return below, above


class Problem:
    """Noise for rewards, a second outcome, each person's price and who is allowed, with one row for each pair.

    The kinds of limit are in ``kinds``. Each bound is (amounts, limit, radius) on the largest mean of the amounts.
    """

    def __init__(self, seed, kinds, contexts=30):
        random = np.random.default_rng([seed, 1])
        self.table = table = small_problem(seed, contexts)
        self.q, self.share = table.reward.values[..., 0], table.nominal_context_probability.values
        self.people = people = pd.DataFrame({name: table[name].values for name in COLUMNS})
        people["price"], people["consent"] = random.uniform(0.2, 2, contexts), random.random(contexts) < 0.6
        # With one indicator for each of these groups, a softmax can come as close as it likes to any table.
        people["group"] = people.town + np.where(people.consent, " yes", " no")
        visits = random.random((contexts, 3)) + np.array([0, 0, 0.3])
        frame = people.iloc[np.repeat(np.arange(contexts), 3)].assign(
            action=[0, 1, 2] * contexts, spend=self.q.ravel(), visits=visits.ravel(), n=10
        )
        frame["weight"] = np.repeat(self.share, 3)
        roles = {"context": list(people), "action": "action", "count": "n", "weight": "weight"}
        self.log, second = (fd.BanditLog(frame, reward=name, **roles) for name in ("spend", "visits"))
        each, price, floor = np.ones((contexts, 1)), people.price.values, self.share @ visits[:, 2] - 0.05
        self.allowed = np.column_stack([people.consent | ("allowed" not in kinds), each, each]).astype(bool)
        limits = {
            "budget": (fd.Budget({0: 1, 2: 0.5}, 0.4), (each * [1, 0, 0.5], 0.4, 0)),
            "own cost": (
                fd.Budget({0: 0.5, 1: "price"}, 0.2),
                (np.column_stack([each / 2, price, 0 * each]), 0.2, 0),
            ),
            "under shift": (
                fd.Budget({0: "price", 1: 1}, 0.6, under=fd.KLBall(BUDGET_RADIUS)),
                (np.column_stack([price, each, 0 * each]), 0.6, BUDGET_RADIUS),
            ),
            "outcome": (fd.OutcomeBound(second, lower=floor), (-visits, -floor, 0)),
            "allowed": (fd.Allowed({0: "consent"}), None),
        }
        self.constraints = [limits[kind][0] for kind in kinds]
        self.bounds = [limits[kind][1] for kind in kinds if kind != "allowed"]

    def learn(self, policy_class):
        """The fit, or None if the limits are refused."""
        shift = {"context_set": fd.KLBall(RADIUS), "reward_set": fd.KLBall(0), "reward_model": "empirical"}
        try:
            return fd.learn_policy(self.log, policy_class, constraints=self.constraints, **shift)
        except ValueError as error:
            if "cannot be met" not in str(error) and "was found that meets" not in str(error):
                raise
            return None

    def measured(self, fit):
        """The value of what a fit does to these people, and how far that is past its worst limit."""
        policy = fd.action_probabilities(fit, self.people).values
        excess = [policy[~self.allowed].sum()]
        for amounts, limit, radius in self.bounds:
            costs = (policy * amounts).sum(axis=1)
            excess.append((-least_mean(-costs, self.share, radius) if radius else self.share @ costs) - limit)
        return least_mean((policy * self.q).sum(axis=1), self.share, RADIUS), max(excess)

    def best_table(self, columns):
        """The value of the best table over these columns and who is allowed, or None if there is none."""
        level = self.people.assign(may=self.allowed[:, 0]).groupby([*columns, "may"], dropna=False).ngroup()
        table = cp.Variable((level.max() + 1, 3), nonneg=True)
        policy = table[level.values]
        value, constraints = least_mean_in_cvxpy(cp.sum(cp.multiply(policy, self.q), 1), self.share, RADIUS)
        constraints += [cp.sum(table, 1) == 1, policy <= self.allowed]
        for amounts, limit, radius in self.bounds:
            savings = -cp.sum(cp.multiply(policy, amounts), 1)
            worst, own = (
                least_mean_in_cvxpy(savings, self.share, radius) if radius else (self.share @ savings, [])
            )
            constraints += [worst >= -limit, *own]
        problem = cp.Problem(cp.Maximize(value), constraints)
        problem.solve(cp.CLARABEL)
        return None if "infeasible" in problem.status else problem.value

    def best_tree(self):
        """The value of the best tree whose leaves rank the actions in any order, or None if there is none."""
        rankings = np.array(list(permutations(range(3))))
        taken = np.unique([order[self.allowed[:, order].argmax(axis=1)] for order in rankings], axis=0)
        everybody = np.arange(len(self.share))
        trees = taken[every_tree(self.table, LEAST_LEAF, len(taken)), everybody]
        for amounts, limit, _ in self.bounds:
            trees = trees[amounts[everybody, trees] @ self.share <= limit + 1e-12]
        under_shift = [bound for bound in self.bounds if bound[2]]
        for amounts, limit, radius in under_shift:
            trees = trees[least_means(-amounts[everybody, trees], self.share, radius)[1] >= -limit - 1e-9]
        values = self.q[everybody, trees]
        above = least_means(values, self.share, RADIUS)[1]
        best = -np.inf
        for tree in np.argsort(-above):
            if above[tree] <= best:
                break
            if all(
                least_mean(-amounts[everybody, trees[tree]], self.share, radius) >= -limit
                for amounts, limit, radius in under_shift
            ):
                best = max(best, least_mean(values[tree], self.share, RADIUS))
        return best if np.isfinite(best) else None


def outcome(problem, policy_class, best):
    """How far a class falls short of the best value, and how far it is past a limit. A right refusal has NaN."""
    fit = problem.learn(policy_class)
    if fit is None or best is None:
        return (np.nan, 0.0) if fit is best else (np.inf, 0.0 if fit is None else problem.measured(fit)[1])
    value, excess = problem.measured(fit)
    return best - value, excess


def measure(runs):
    print(f"Of {runs} problems: how many were solved or rightly refused, and the largest shortfall")
    totals, furthest = np.zeros(3, dtype=int), np.zeros(3)
    for kinds in CASES:
        found = []
        for seed in range(runs):
            problem = Problem(seed, kinds)
            columns = [COLUMNS, ["town"], list(problem.people)][seed % 3]
            found.append(
                [
                    outcome(problem, fd.Table(columns), problem.best_table(columns)),
                    outcome(problem, fd.Tree(COLUMNS, min_leaf_share=LEAST_LEAF), problem.best_tree()),
                    outcome(problem, fd.Softmax(["group"], penalty=1e-6), problem.best_table(["group"])),
                ]
            )
        shortfall, excess = np.transpose(found)
        exact = (~(np.abs(shortfall) > np.c_[list(TOLERANCES.values())])).sum(axis=1)
        totals, furthest = totals + exact, np.maximum(furthest, excess.max(axis=1))
        cells = (
            f"{name} {count:>2} ({np.isnan(gaps).sum():>2} refused) {np.nanmax([0, *gaps]):.0e}"
            for name, count, gaps in zip(TOLERANCES, exact, shortfall, strict=True)
        )
        print(f"  {' and '.join(kinds):<26}", *cells, sep="  ", flush=True)
    print(f"In all, of {runs * len(CASES)}: {totals}. Furthest past a limit: {furthest}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20)
    measure(parser.parse_args().runs)
