"""How close Tree comes to the best of all trees of depth two, and how long it takes on a large log.

python benchmarks/trees.py [--runs 30]
"""

import argparse
import time
from itertools import combinations, product

import numpy as np
import pandas as pd
import xarray as xr

import fdro_cvx as fd

SETS = [
    *(fd.KLBall(radius) for radius in (0, 0.1, 0.5, 2)),
    fd.ChiSquareBall(0.5),
    fd.TotalVariationBall(0.2),
    fd.RatioBound(upper=5),
    fd.GroupShift(["town", "size"]),
    fd.KLBall(0.3) & fd.GroupShift("age"),
]


def small_problem(seed, contexts=40, actions=3):
    """A reward table whose rewards are noise, which leaves a search nothing to follow."""
    random = np.random.default_rng(seed)
    columns = {
        "age": random.integers(20, 26, contexts),
        "size": random.choice([1.5, 2.5, 4.0, np.nan], contexts),
        "town": random.choice(list("abcd"), contexts),
    }
    variables = {
        "reward": (("context", "action", "outcome"), random.random((contexts, actions, 1))),
        "nominal_reward_probability": ("outcome", [1.0]),
        "nominal_context_probability": ("context", random.dirichlet(np.full(contexts, 2.0))),
    }
    coords = {name: ("context", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords | {"action": np.arange(actions)})


def every_question(table):
    age, size, town = (table[name].values for name in ("age", "size", "town"))
    yield from (age <= value for value in np.unique(age)[:-1])
    for value in np.unique(size[~np.isnan(size)]):
        yield from (size <= value, ~(size > value))
    first, *others = np.unique(town)
    for count in range(len(others)):
        yield from (np.isin(town, [first, *some]) for some in combinations(others, count))


def every_tree(table, least, choices=None):
    """What is chosen in each context, for all trees of depth two or less whose leaves hold ``least``.

    A leaf picks one of so many ``choices``, which by default are the actions.
    """
    share, actions = table.nominal_context_probability.values, range(choices or table.sizes["action"])
    questions, trees = list(every_question(table)), []

    def stumps(side):
        found = [np.full(len(side), action) for action in actions]
        for yes, (a, b) in product(questions, product(actions, actions)):
            if a != b and min(share[side & yes].sum(), share[side & ~yes].sum()) >= least:
                found.append(np.where(yes, a, b))
        return np.unique(np.array(found, dtype=np.int8) * side, axis=0)

    for yes in questions:
        if min(share[yes].sum(), share[~yes].sum()) >= least:
            trees.append((stumps(yes)[:, None] + stumps(~yes)).reshape(-1, len(share)))
    return np.concatenate(trees)


def brute_force(table, context_set, least, budget=None):
    """The values of all trees in which action 0 has at most the share ``budget``."""
    trees, nominal = every_tree(table, least), table.nominal_context_probability
    trees = trees if budget is None else trees[(trees == 0) @ nominal.values <= budget]
    values = table.reward.values[np.arange(trees.shape[1]), trees, 0]
    values = xr.DataArray(values, nominal.coords, ("tree", "context"))
    return fd.worst_case(values, context_set, nominal=nominal, distribution=False).value.values


def shortfall(table, context_set, least=0.03, budget=None):
    """How far the learned tree falls below the best, over the range from the worst tree to the best."""
    constraints = [] if budget is None else [fd.Budget({0: 1}, budget)]
    shift = {"context_set": context_set, "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(table, fd.Tree(min_leaf_share=least), constraints=constraints, **shift)
    values = brute_force(table, context_set, least, budget)
    return (values.max() - fit.value.item()) / np.ptp(values)


def best_action(frame):
    return np.where(frame.x0 <= 0.3, np.where(frame.plan == "plus", 0, 1), np.where(frame.x1 <= -0.5, 1, 2))


def large_log(rows, seed=0):
    """Ten mixed columns and three actions. The best action follows a tree of depth two."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{k}": random.normal(size=rows) for k in range(6)})
    frame["income"] = np.where(random.random(rows) < 0.1, np.nan, random.lognormal(10, 1, rows))
    frame["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, rows), unit="D")
    frame["town"] = np.char.add("town ", random.integers(0, 200, rows).astype(str))
    frame["plan"] = random.choice(["basic", "plus", "family"], rows)
    context, frame["action"] = list(frame), random.integers(0, 3, rows)
    frame["reward"] = random.random(rows) < 0.3 + 0.1 * np.tanh(frame.x2) + 0.2 * (
        frame.action == best_action(frame)
    )
    return fd.BanditLog(frame, context=context, action="action", reward="reward")


def measure(runs):
    cases = [(each, None) for each in SETS] + [(fd.KLBall(0), 0.15), (fd.KLBall(0.3), 0.15)]
    print(f"Shortfall of Tree against brute force, over the range of all trees' values, {runs} problems")
    for context_set, budget in cases:
        gaps = np.array([shortfall(small_problem(seed), context_set, budget=budget) for seed in range(runs)])
        print(f"  {context_set!r}, budget {budget}: largest {gaps.max():.2%}, exact in {np.sum(gaps < 2e-6)}")
    log, start = large_log(100_000), time.process_time()
    shift = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
    fd.evaluate_policy(log, 0, **shift)
    middle, fit = time.process_time(), fd.learn_policy(log, fd.Tree(), **shift)
    seconds = (
        f"{middle - start:.1f} s for the reward model and {time.process_time() - middle:.1f} s for the tree"
    )
    print(f"100,000 rows, 10 columns: {seconds} (CPU)\n{fit.rules.item()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=30)
    measure(parser.parse_args().runs)
