"""Duals and stacked primals against programs written plainly in CVXPY and in RSOME."""

import json
import os
import subprocess
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import xarray as xr

import fdro_cvx as fd

from .measure import Row, agree, faster, timed, under

RADIUS = 0.1


def plainly(
    values: np.ndarray, nominal: np.ndarray, more: Callable[[Any], list[Any]] = lambda _: []
) -> float:
    """A new problem, scaled so that its variables are near one, which is the form that solves best."""
    x, size = cp.Variable(len(values)), len(values)
    ball = [cp.sum(x) == size, cp.sum(cp.rel_entr(x, size * nominal)) <= size * RADIUS]
    with warnings.catch_warnings(action="ignore"):
        try:
            return cp.Problem(cp.Minimize(values @ x / size), ball + more(x / size)).solve(cp.CLARABEL)
        except cp.SolverError:
            return np.nan


def judged(peer: str, answer: Any, proof: xr.Dataset) -> str:
    """A peer's name, and whether its answer misses our certified one."""
    assert proof.certified.all()
    error = np.abs(np.asarray(answer, dtype=float) - proof.dual_value.values).max()
    return (
        peer if error <= 1e-6 else f"{peer} (failed)" if np.isnan(error) else f"{peer} (wrong by {error:.0e})"
    )


def one_problem(random: np.random.Generator) -> Iterator[Row]:
    values, nominal, ball = random.random(5_000), random.dirichlet(np.full(5_000, 5.0)), fd.KLBall(RADIUS)
    ours, proof = (
        timed(lambda: fd.worst_case(values, ball, nominal=nominal), 50)[0],
        fd.certify(values, ball, nominal=nominal),
    )
    theirs, answer = timed(lambda: plainly(values, nominal), 3)
    yield faster("one problem of 5,000 atoms", judged("plain CVXPY", answer, proof), ours, theirs, 500)
    if python := os.environ.get("PEERS_PYTHON"):
        problem = json.dumps([values.tolist(), nominal.tolist(), RADIUS])
        script = Path(__file__).with_name("with_rsome.py")
        printed = subprocess.run(
            [python, script], input=problem, capture_output=True, text=True, check=True
        ).stdout
        theirs, answer = json.loads(printed.splitlines()[-1])
        yield faster(
            "one problem of 5,000 atoms", judged("RSOME with ECOS", answer, proof), ours, theirs, 500
        )


def moments(random: np.random.Generator) -> Iterator[Row]:
    for atoms in (10_000, 1_000_000):
        age = random.random(atoms)
        values, nominal = (age + random.random(atoms)) / 2, random.dirichlet(np.full(atoms, 5.0))
        known = fd.KLBall(RADIUS) & fd.Moment(lambda _: age, lower=0.48)
        ours, work = (
            timed(lambda: fd.worst_case(values, known, nominal=nominal))[0],
            f"`KLBall & Moment`, {atoms:,} atoms",
        )
        if atoms > 10_000:
            yield under(work, ours, 10)
            continue
        theirs, answer = timed(lambda: plainly(values, nominal, lambda p: [age @ p >= 0.48]), 3)
        yield faster(
            work, judged("plain CVXPY", answer, fd.certify(values, known, nominal=nominal)), ours, theirs, 50
        )


def many_cells(random: np.random.Generator) -> Iterator[Row]:
    rewards, nominal = np.linspace(0, 1, 5), random.dirichlet(np.full(5, 3.0), (250, 4))
    table = xr.Dataset(
        {
            "reward": ("outcome", rewards),
            "nominal_reward_probability": (("context", "action", "outcome"), nominal),
            "nominal_context_probability": ("context", np.ones(250)),
        }
    )
    ball, cells, against = fd.KLBall(RADIUS), nominal.reshape(-1, 5), "a new CVXPY problem for each"
    capped = ball & fd.Constraints(lambda p, support: [p <= 1.5 * support.nominal])
    ours, found = timed(lambda: fd.worst_rewards(table, reward_set=capped), 3)
    theirs, answers = timed(
        lambda: [plainly(rewards, own, lambda p, own=own: [p <= 1.5 * own]) for own in cells], 2
    )
    agree(found.q_value, answers, 1e-5)
    yield faster("`KLBall & Constraints` on 1,000 cells", against, ours, theirs, 4)
    ours, proof = timed(lambda: fd.certify_policy(table, 0, context_set=ball, reward_set=ball), 3)
    theirs, answers = timed(lambda: [plainly(rewards, own) for own in cells], 2)
    agree(proof.dual_value, plainly(np.array(answers[::4]), np.full(250, 1 / 250)), 1e-5)
    yield faster("`certify_policy`, 1,000 cells", against, ours, theirs, 7)


def rows() -> Iterator[Row]:
    for part in (one_problem, moments, many_cells):
        yield from part(np.random.default_rng(0))
