"""How time and memory grow with ten times the rows, cells or atoms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import fdro_cvx as fd

from .logs import SHIFT, evaluated, large_frame
from .measure import Row, at_most, megabytes, peak_bytes, timed


def _cells(shape: tuple[int, int]) -> Callable[[], Any]:
    values = np.random.default_rng(0).random(shape)
    return lambda: fd.worst_case(values, fd.KLBall(0.1))


def _model(reward_model: Any, rewards: str, rows: int) -> Callable[[], Any]:
    frame = fd.datasets.Simulation(rewards=rewards).sample(rows)
    columns: dict[str, Any] = {
        "context": ["group", "x1", "x2", "x3", "x4"],
        "action": "action",
        "reward": "reward",
    }
    return lambda: fd.evaluate_policy(fd.BanditLog(frame, **columns), 0, reward_model=reward_model, **SHIFT)


# Each entry makes a call of a given size, and names the smaller of the two sizes.
_WORK: dict[str, tuple[Callable[[int], Callable[[], Any]], int]] = {
    "cells of 32 atoms": (lambda size: _cells((size, 32)), 200_000),
    "atoms in one cell": (lambda size: _cells((1, size)), 5_000_000),
    "rows, empirical model": (lambda size: partial(evaluated, large_frame(size, True)), 2_000_000),
    "rows, fitted model, binary": (partial(_model, "fitted", "bernoulli"), 20_000),
    "rows, fitted model, continuous": (partial(_model, "fitted", "gaussian"), 20_000),
    "rows, Taylor": (partial(_model, "taylor", "gaussian"), 20_000),
    "rows, logistic regression": (partial(_model, LogisticRegression(), "bernoulli"), 20_000),
}


def rows() -> Iterator[Row]:
    for name, (make, size) in _WORK.items():
        (small, small_peak), (large, large_peak) = (
            (timed(call, 3)[0], peak_bytes(call)) for call in map(make, (size, 10 * size))
        )
        yield at_most(f"{10 * size:,} {name}", "a tenth as many", large, small, 12)
        yield at_most("its peak memory", "a tenth as many", large_peak, small_peak, 12, megabytes)
