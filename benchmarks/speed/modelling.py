"""A user's own problems: against `models/` and RSOME when small, and against the cone program when large."""

import ast
import json
import os
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

import cvxpy as cp
import numpy as np

import fdro_cvx as fd
import models.newsvendor
import models.portfolio

from .measure import Row, at_most, faster, megabytes, peak_bytes, timed

RSOME = Path(__file__).with_name("with_rsome.py")
RADIUS = 0.05

# Each of these four returns the optimum, and the values whose range an error is a share of.


def newsvendor(demand, nominal, radius):
    order = cp.Variable(nonneg=True)
    profit = 5 * cp.minimum(order, demand) - 2 * order
    ball = fd.WassersteinBall(radius, cost=abs(demand[:, None] - demand))
    return cp.Problem(cp.Maximize(fd.worst_mean(profit, ball, nominal=nominal))).solve(), profit


def portfolio(returns, radius):
    w = cp.Variable(returns.shape[1], nonneg=True)
    best = fd.optimize_worst_case(returns @ w, fd.KLBall(radius), constraints=[cp.sum(w) == 1])
    return best.value.item(), returns @ w


def logistic_regression(features, labels, radius):
    beta = cp.Variable(features.shape[1])
    loss = cp.logistic(-cp.multiply(labels, features @ beta))
    return fd.optimize_worst_case(loss, fd.KLBall(radius), higher_is_better=False).value.item(), loss


def expectation_constraint(yields, prices, radius):
    x = cp.Variable(len(prices), nonneg=True)
    enough = fd.worst_mean(yields @ x, fd.KLBall(radius)) >= 1
    return cp.Problem(cp.Minimize(prices @ x), [enough]).solve(), yields @ x


def returns_of(scenarios: int, assets: int) -> np.ndarray:
    """Normal returns with one market factor, whose mean rises with their risk."""
    random = np.random.default_rng(0)
    returns = random.standard_normal((scenarios, assets))
    returns *= np.linspace(0.01, 0.04, assets)
    returns += 0.01 * random.standard_normal((scenarios, 1))
    returns += np.linspace(0.001, 0.008, assets)
    return returns


def lines(path: Path, name: str) -> int:
    """The lines of a function's body. RSOME's last only hands back the model, so a bare name's return is free."""
    (function,) = [
        node for node in ast.parse(path.read_text("utf-8")).body if getattr(node, "name", "") == name
    ]
    body = [
        node
        for node in function.body
        if not (isinstance(node, ast.Return) and isinstance(node.value, ast.Name))
    ]
    return body[-1].end_lineno - body[0].lineno + 1


def with_rsome(python: str, name: str, arguments: tuple) -> float:
    given = json.dumps([np.asarray(each).tolist() for each in arguments])
    printed = subprocess.run([python, RSOME, name], input=given, capture_output=True, text=True, check=True)
    return json.loads(printed.stdout.splitlines()[-1])[1]


def agreement() -> Iterator[Row]:
    random = np.random.default_rng(0)
    features = random.standard_normal((200, 5))
    labels = np.sign(features @ np.linspace(-1, 1, 5) + random.standard_normal(200))
    cases = {
        newsvendor: (random.gamma(4, 2.5, 30), random.dirichlet(np.full(30, 5.0)), 0.5),
        portfolio: (returns_of(200, 10), RADIUS),
        logistic_regression: (features, labels, RADIUS),
        expectation_constraint: (random.uniform(0.2, 1.8, (200, 5)), np.linspace(1, 1.1, 5), RADIUS),
    }
    references = {
        newsvendor: lambda *arguments: models.newsvendor.solve(*arguments, price=5, cost=2),
        portfolio: models.portfolio.solve,
    }
    for solve, arguments in cases.items():
        name = solve.__name__
        work = name.replace("_", " ")
        ours, values = solve(*arguments)
        answers = {"`models/`": references[solve](*arguments)[0]} if solve in references else {}
        if python := os.environ.get("PEERS_PYTHON"):
            answers["RSOME with ECOS"] = with_rsome(python, name, arguments)
        for peer, theirs in answers.items():
            error = abs(ours - theirs) / np.ptp(values.value)
            yield Row(
                work,
                peer,
                f"{ours:.8g}",
                f"{theirs:.8g}",
                f"{error:.0e} of the range",
                "1e-06",
                error <= 1e-6,
            )
        yield at_most(work, "RSOME", lines(Path(__file__), name), lines(RSOME, name), 1, "{} lines".format)


def optimised(returns: np.ndarray, uncertainty_set) -> float:
    """The certified optimum. The expression is made here, so that CVXPY's copy of the data counts."""
    w = cp.Variable(returns.shape[1], nonneg=True)
    best = fd.optimize_worst_case(returns @ w, uncertainty_set, constraints=[cp.sum(w) == 1])
    assert best.certified
    assert best.proved
    return best.value.item()


def cone_program(returns: np.ndarray, uncertainty_set) -> float:
    """The optimum from the set's dual as one would write it by hand, or NaN if Clarabel fails."""
    if isinstance(uncertainty_set, fd.KLBall):
        problem = models.portfolio.program(returns, uncertainty_set.radius)
    else:
        w = cp.Variable(returns.shape[1], nonneg=True)
        level = cp.Variable()
        shortfall = cp.Variable(len(returns), nonneg=True)
        if isinstance(uncertainty_set, fd.RatioBound):
            charge = uncertainty_set.upper * cp.sum(shortfall) / len(returns)
        else:
            charge = np.sqrt((1 + uncertainty_set.radius) / len(returns)) * cp.norm(shortfall)
        problem = cp.Problem(cp.Maximize(level - charge), [shortfall >= level - returns @ w, cp.sum(w) == 1])
    with warnings.catch_warnings(action="ignore"):
        try:
            return problem.solve(cp.CLARABEL)
        except cp.SolverError:
            return np.nan


def at_scale() -> Iterator[Row]:
    """Only the KL ball has targets."""
    few = returns_of(20_000, 50)
    many = returns_of(1_000_000, 50)
    for uncertainty_set in (fd.KLBall(RADIUS), fd.ChiSquareBall(2 * RADIUS), fd.RatioBound(upper=5)):
        work = f"portfolio of 50 assets, `{type(uncertainty_set).__name__}`"
        ours, value = timed(lambda: optimised(few, uncertainty_set), 3)
        theirs, answer = timed(lambda: cone_program(few, uncertainty_set), 1)
        error = abs(answer - value) / np.ptp(few.mean(axis=1))
        verdict = "" if error <= 1e-6 else " (failed)" if np.isnan(error) else f" (wrong by {error:.0e})"
        rows = [faster(f"{work}, 20,000 scenarios", f"the cone program{verdict}", ours, theirs, 100)]
        large = timed(lambda: optimised(many, uncertainty_set), 1)[0]
        rows.append(at_most(f"{work}, a million scenarios", "20,000 scenarios", large, ours, 100))
        peak = peak_bytes(lambda: optimised(many, uncertainty_set))
        rows.append(
            at_most(f"{work}, a million scenarios", "the data's memory", peak, many.nbytes, 3, megabytes)
        )
        has_target = isinstance(uncertainty_set, fd.KLBall)
        yield from (row if has_target else row._replace(target="none", met=None) for row in rows)


def rows() -> Iterator[Row]:
    yield from agreement()
    yield from at_scale()
