"""Solve a problem with RSOME, in the peers' own environment, and print time and value.

The argument names the function, by default `worst_case`. Standard input holds its arguments as a JSON list.
"""

import json
import sys
import time

import numpy as np
from rsome import eco_solver, kldiv, ro, softplus


def worst_case(values, nominal, radius):
    model = ro.Model()
    p = model.dvar(len(values))
    model.min(values @ p)
    model.st(p >= 0, p.sum() == 1, kldiv(p, nominal, radius))
    model.solve(eco_solver, display=False)
    return model


def newsvendor(demand, nominal, radius):
    model = ro.Model()
    order, sales, plan = model.dvar(), model.dvar(len(demand)), model.rvar((len(demand), len(demand)))
    ball = plan >= 0, plan.sum(axis=1) == nominal, (plan * abs(demand[:, None] - demand)).sum() <= radius
    model.maxmin(plan.sum(axis=0) @ (5 * sales) - 2 * order, ball)
    model.st(order >= 0, sales <= order, sales <= demand)
    model.solve(eco_solver, display=False)
    return model


def portfolio(returns, radius):
    model = ro.Model()
    w, p = model.dvar(returns.shape[1]), model.rvar(len(returns))
    model.maxmin(p @ returns @ w, (p >= 0, p.sum() == 1, kldiv(p, 1 / len(returns), radius)))
    model.st(w >= 0, w.sum() == 1)
    model.solve(eco_solver, display=False)
    return model


def logistic_regression(features, labels, radius):
    model = ro.Model()
    beta, loss, p = model.dvar(features.shape[1]), model.dvar(len(labels)), model.rvar(len(labels))
    model.minmax(p @ loss, (p >= 0, p.sum() == 1, kldiv(p, 1 / len(labels), radius)))
    model.st(softplus(-labels * (features @ beta)) <= loss)
    model.solve(eco_solver, display=False)
    return model


def expectation_constraint(yields, prices, radius):
    model = ro.Model()
    x, p = model.dvar(len(prices)), model.rvar(len(yields))
    model.min(prices @ x)
    model.st(x >= 0, (p @ yields @ x >= 1).forall(p >= 0, p.sum() == 1, kldiv(p, 1 / len(yields), radius)))
    model.solve(eco_solver, display=False)
    return model


if __name__ == "__main__":
    solve = globals()[sys.argv[1]] if sys.argv[1:] else worst_case
    arguments = [np.array(each) if isinstance(each, list) else each for each in json.load(sys.stdin)]
    start = time.perf_counter()
    model = solve(*arguments)
    print(json.dumps([time.perf_counter() - start, model.get() if model.optimal() else np.nan]))
