"""How the time of a calibration grows with the number of actions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import fdro_cvx as fd

from .measure import Row, at_most, timed


def log_of(rows: int, actions: int, continuous: bool, seed: int) -> fd.BanditLog:
    """Binary rewards that depend on the context and the action, and fall a little with the ``seed``."""
    random = np.random.default_rng(seed)
    size = random.normal(size=rows) if continuous else random.integers(0, 4, rows)
    action = random.integers(0, actions, rows)
    chance = 0.3 + 0.1 * (size > 0) + 0.2 * action / actions - 0.03 * seed
    frame = pd.DataFrame({"size": size, "group": random.integers(0, 2, rows), "action": action})
    frame["reward"] = random.random(rows) < chance
    return fd.BanditLog(frame, context=["size", "group"], action="action", reward="reward")


def seconds(rows: int, actions: int, continuous: bool) -> float:
    """Each run gets new logs, since a log keeps the models that were fitted to it."""
    pairs = [[log_of(rows, actions, continuous, seed) for seed in (0, 1)] for _ in range(2)]
    return timed(lambda: fd.calibrate_radii(*pairs.pop()), 2)[0]


def rows() -> Iterator[Row]:
    for continuous in (False, True):
        work = f"`calibrate_radii`, 200 actions, 40,000 rows, {'continuous' if continuous else 'discrete'} contexts"
        ours = seconds(40_000, 200, continuous)
        yield at_most(work, "100 actions", ours, seconds(40_000, 100, continuous), 2.5)
        yield at_most(work, "100 actions and half the rows", ours, seconds(20_000, 100, continuous), 2.5)
