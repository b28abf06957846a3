"""Large logs against pandas, sweeps against separate calls, and learning against the paper's procedure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import softmax

import fdro_cvx as fd

from .duals import one_scalar_solve
from .measure import Row, agree, at_most, faster, megabytes, peak_bytes, timed

SHIFT: dict[str, Any] = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
COLUMNS: dict[str, Any] = {"context": ["region", "band"], "action": "offer", "reward": "spend"}


def large_frame(rows: int, continuous: bool) -> pd.DataFrame:
    """1,000 contexts and 5 actions. With continuous rewards, one cell holds half the rows."""
    random = np.random.default_rng(0)
    spread = random.random(rows) < 0.5 if continuous else 1
    frame = pd.DataFrame(
        {
            name: random.integers(0, size, rows) * spread
            for name, size in {"region": 50, "band": 20, "offer": 5}.items()
        }
    )
    return frame.assign(spend=random.normal(size=rows) if continuous else (random.random(rows) < 0.3) * 1.0)


def evaluated(frame: pd.DataFrame) -> xr.Dataset:
    return fd.evaluate_policy(fd.BanditLog(frame, **COLUMNS), 0, reward_model="empirical", **SHIFT)


def large_logs() -> Iterator[Row]:
    for continuous, time_target, memory_target in ((False, 1, 1), (True, 1.5, 2)):
        frame = large_frame(10_000_000, continuous)
        work = f"`BanditLog` and `evaluate_policy`, 10 million {'continuous' if continuous else 'binary'} rewards"
        ours, found = timed(lambda: evaluated(frame))
        theirs, means = timed(lambda: frame.groupby(["region", "band", "offer"]).mean())
        agree(found.nominal_q_value, means, 1e-9)
        yield at_most(work, "pandas `groupby().mean()`", ours, theirs, time_target)
        size = frame.memory_usage().sum()
        yield at_most(
            "its extra memory",
            "the frame's size",
            peak_bytes(lambda: evaluated(frame)),
            size,
            memory_target,
            megabytes,
        )


def sweep(voting: Path) -> Row:
    """The separate calls reuse the log and its cells, as a user's loop would."""
    log = fd.read_log(voting, context=["sex", "p2000", "p2002", "p2004"], action="treatment", reward="voted")
    contexts, rewards = list(np.linspace(0.01, 1, 50)), list(np.linspace(0.001, 0.05, 50))

    def value(context: Any, reward: Any) -> xr.DataArray:
        return fd.evaluate_policy(
            log, "Neighbors", context_set=fd.KLBall(context), reward_set=fd.KLBall(reward)
        ).value

    ours, found = timed(lambda: value(contexts, rewards))
    theirs, each = timed(
        lambda: [value(context, reward).item() for context in contexts for reward in rewards], 2
    )
    agree(found, each, 1e-12)
    return faster("a sweep of 50 × 50 radii on the voting log", "2,500 separate calls", ours, theirs, 200)


def as_in_the_paper(table: xr.Dataset, features: np.ndarray) -> np.ndarray:
    """A scalar solve for each cell; then, in turn, a solve for α and some L-BFGS steps on the weights."""
    rewards, chances = (
        table[name].values.reshape(-1, 2) for name in ("reward", "nominal_reward_probability")
    )
    q = np.reshape(
        [one_scalar_solve(*cell, 0.001)[0] for cell in zip(rewards, chances, strict=True)],
        (len(features), -1),
    )
    nominal, weights, value = (
        table.nominal_context_probability.values,
        np.zeros((features.shape[1], q.shape[1])),
        -np.inf,
    )
    penalty = 1e-4 * np.ptp(q) * (np.arange(len(weights)) > 0)[:, None]

    def loss(flat: np.ndarray, alpha: float) -> tuple[float, np.ndarray]:
        own = flat.reshape(weights.shape)
        policy = softmax(features @ own, axis=1)
        means = (policy * q).sum(axis=1)
        tilt = nominal * np.exp(-means / alpha)
        gradient = features.T @ ((tilt / tilt.sum())[:, None] * policy * (q - means[:, None]))
        return alpha * np.log(tilt.sum()) + (penalty * own**2).sum() / 2, (penalty * own - gradient).ravel()

    for _ in range(100):
        previous, (value, alpha) = (
            value,
            one_scalar_solve((softmax(features @ weights, axis=1) * q).sum(axis=1), nominal, 0.1),
        )
        if abs(value - previous) < 1e-6:
            break
        weights = minimize(
            loss, weights.ravel(), (alpha,), "L-BFGS-B", True, options={"maxiter": 20}
        ).x.reshape(weights.shape)
    return softmax(features @ weights, axis=1)


def learning() -> Row:
    """Both sides start from the same fitted rewards. Ours makes eight starts, and the plain one makes one."""
    table = fd.fit_rewards(fd.datasets.Simulation().log(20_000))
    columns = np.column_stack([table[name] for name in ("group", "x1", "x2", "x3", "x4")])
    features = np.column_stack(
        [np.ones(len(columns)), (columns - columns.mean(axis=0)) / columns.std(axis=0)]
    )
    ours, fit = timed(lambda: fd.learn_policy(table, **SHIFT), 3)
    theirs, policy = timed(lambda: as_in_the_paper(table, features), 1)
    plain = fd.evaluate_policy(table, xr.DataArray(policy, dims=("context", "action")), **SHIFT).value.item()
    work = f"`learn_policy`, 20,000 continuous contexts (value {fit.value.item():.5f})"
    row = faster(work, f"the paper's procedure (value {plain:.5f})", ours, theirs, 20)
    return row._replace(met=row.met and fit.value.item() >= plain)


def rows(voting: Path | None) -> Iterator[Row]:
    yield from large_logs()
    if voting:
        yield sweep(voting)
    yield learning()
