"""The KL kernel against SciPy's root finders and one pass of the exponential, and its two forms against each other."""

import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.optimize.elementwise import find_root

import fdro_cvx as fd
from fdro_cvx._core.arrays import Batch
from fdro_cvx._dual.kl import in_memory

from .measure import Row, agree, at_most, faster, timed, under

RADIUS = 0.1


def by_find_root(values: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Solve KL(tilt) = radius for all unsaturated cells at once, in log β, within a bracket that holds for these."""
    low = values.min(axis=1)
    x = values - low[:, None]

    def tilt(log_beta: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        beta, own, mass = (
            np.exp(log_beta),
            *((x, nominal) if len(cells) == len(x) else (x[cells], nominal[cells])),
        )
        weight = mass * np.exp(-beta[:, None] * own)
        total = weight.sum(axis=1)
        mean = np.einsum("ij,ij->i", weight, own) / total
        return mean, -beta * mean - np.log(total) - RADIUS

    cells = np.flatnonzero(-np.log(nominal[np.arange(len(x)), x.argmin(axis=1)]) > RADIUS)
    bracket = np.full(len(cells), -1.0), np.full(len(cells), 16.0)
    root = find_root(
        lambda b, c: tilt(b, c)[1], bracket, args=(cells,), tolerances={"xatol": 1e-10, "xrtol": 0}
    )
    low[cells] += tilt(root.x, cells)[0]
    return low


def one_scalar_solve(values: np.ndarray, nominal: np.ndarray, radius: float) -> tuple[float, float]:
    """The dual's maximum over α, and that α."""
    low = values.min()

    def loss(log_alpha: float) -> float:
        alpha = np.exp(log_alpha)
        return alpha * (np.log(nominal @ np.exp((low - values) / alpha)) + radius)

    found = minimize_scalar(loss, bounds=(-14, 8), method="bounded")
    return low - found.fun, np.exp(found.x)


def lanes_against_general(values: np.ndarray, nominal: np.ndarray) -> Row:
    """The two kernels for many cells, in CPU time on one thread. They take turns, so that load slows both alike."""
    batch = Batch.dense(values, nominal)
    best = {"lanes": np.inf, "general": np.inf}
    found = {}
    for _ in range(15):
        for name, many_cells in (("lanes", 0), ("general", np.inf)):
            with (
                patch.object(in_memory, "_MANY_CELLS", many_cells),
                patch("numba.config.NUMBA_NUM_THREADS", 1),
            ):
                start = time.process_time()
                found[name] = in_memory.solve_kl(batch, np.array([RADIUS]), distribution=False).value
                best[name] = min(best[name], time.process_time() - start)
    agree(found["lanes"], found["general"], 1e-11)
    work = "the lane kernel, CPU time on one thread, {:,} × {:,}".format(*values.shape)
    return faster(work, "the general kernel", best["lanes"], best["general"], 2)


def rows() -> Iterator[Row]:
    random, ball = np.random.default_rng(0), fd.KLBall(RADIUS)
    for cells, atoms in ((100_000, 32), (500_000, 4), (1, 2_000_000)):
        values, nominal = random.random((cells, atoms)), random.dirichlet(np.ones(atoms), cells)
        work = f"`worst_case`, values only, {cells:,} × {atoms:,}"
        ours, found = timed(lambda: fd.worst_case(values, ball, nominal=nominal, distribution=False), 20)
        theirs, other = timed(lambda: by_find_root(values, nominal), 3)
        agree(found.value, other, 1e-9)
        yield faster(work, "`find_root`", ours, theirs, 25)
        if cells > 1:
            yield lanes_against_general(values, nominal)
        if atoms == 32:
            yield at_most(work, "one `np.exp`", ours, timed(lambda: np.exp(values), 20)[0], 1.5)
            theirs, other = timed(
                lambda: [one_scalar_solve(*cell, RADIUS)[0] for cell in zip(values, nominal, strict=True)], 1
            )
            agree(found.value, other, 1e-6)
            yield faster(work, "a `minimize_scalar` loop", ours, theirs, 300)
    small = [
        timed(lambda: fd.worst_case([0, 1, 2, 3, 4], ball, nominal=[1, 2, 3, 2, 1]), 1)[0] for _ in range(500)
    ]
    yield under("`worst_case` on 5 atoms, labels included (median)", float(np.median(small)), 1e-3)
