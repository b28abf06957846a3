"""The trials. Each makes its inputs at some size, and returns the call to measure."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fdro_cvx as fd
from fdro_cvx._core import limits

Call = Callable[[], Any]
SHIFT: dict[str, Any] = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}


class Trial(NamedTuple):
    prepare: Callable[[int], Call]
    sizes: tuple[int, int]


def at_limit(limit: int, prepare: Callable[[int], Call], each: int = 1) -> Trial:
    """The largest size within a limit and the next, where one unit of size takes ``each`` of what is limited."""
    return Trial(prepare, (limit // each, limit // each + 1))


def tenfold(usual: int, prepare: Callable[[int], Call]) -> Trial:
    return Trial(prepare, (usual, 10 * usual))


def log_of(
    rows: int = 20_000, contexts: int = 4, actions: int = 2, sites: int = 2, columns: int = 0
) -> fd.BanditLog:
    """A log with binary rewards. Its context is a label, and ``columns`` continuous numbers."""
    random = np.random.default_rng(0)
    row = np.arange(rows)
    numbers = {f"x{place}": random.normal(size=rows) for place in range(columns)}
    action = random.permutation(row % actions)
    frame = {"group": row % contexts, "action": action, "site": random.permutation(row % sites), **numbers}
    frame["reward"] = random.random(rows) < 0.3 + 0.1 * (action % 2) * (row % contexts % 2)
    roles: dict[str, Any] = {"action": "action", "reward": "reward", "categorical": ["group", "action"]}
    return fd.BanditLog(pd.DataFrame(frame), context=["group", *numbers], **roles)


def radii(steps: int) -> fd.KLBall:
    return fd.KLBall(list(np.linspace(0.001, 0.5, steps)))


def values(atoms: int) -> np.ndarray:
    return np.random.default_rng(0).random(atoms)


def pairs(contexts: int) -> Call:
    """Most of these pairs have no row, so the log's summary and its cells are what is measured."""
    return lambda: repr(log := log_of(contexts, contexts, 1000)) + str(log._data.cells.size.shape)


def sweep(steps: int) -> Call:
    sets = {"context_set": radii(steps), "reward_set": radii(1000)}
    return partial(fd.evaluate_policy, log_of(), 0, **sets)


def transport(atoms: int, call: Any) -> Call:
    place = values(atoms)
    ball = fd.WassersteinBall(0.01, cost=lambda support: np.abs(place[:, None] - place))
    return partial(call, np.sin(9 * place), ball)


def table(contexts: int) -> Call:
    log = log_of(100 * contexts, contexts, 10)
    budget = fd.Budget({action: action for action in range(10)}, 2)
    return partial(fd.learn_policy, log, fd.Table(), constraints=[budget], reward_model="empirical", **SHIFT)


def reward_table(outcomes: int) -> Call:
    """One of 2,000 pairs has this many distinct rewards, to which all the others are padded."""
    pair = np.append(np.arange(1, 2000), np.zeros(outcomes, dtype=int))
    frame = {"group": pair // 2, "action": pair % 2, "reward": values(len(pair))}
    log = fd.BanditLog(frame, context=["group"], action="action", reward="reward")
    return partial(fd.fit_rewards, log, reward_model="empirical")


def worst_mean(atoms: int) -> Call:
    import cvxpy as cp

    return partial(fd.worst_mean, cp.Variable(atoms), fd.KLBall(0.1))


def comparison(policies: int) -> Call:
    named = {f"policy {place}": {0: chance, 1: 1 - chance} for place, chance in enumerate(values(policies))}
    return partial(fd.compare_policies, log_of(), named, baseline=0, **SHIFT)


def saved(contexts: int) -> Call:
    import tempfile

    found = fd.evaluate_policy(log_of(40 * contexts, contexts), 0, reward_model="empirical", **SHIFT)

    def round_trip() -> None:
        with tempfile.TemporaryDirectory() as folder:
            fd.save(found, f"{folder}/result.nc")
            fd.load(f"{folder}/result.nc")

    return round_trip


def growing(call: Any, direction: str, *arguments: Any, **options: Any) -> Callable[[int], Call]:
    """A call on a log that grows in one direction. It has one continuous column, unless those are what grows."""
    return lambda size: partial(call, log_of(**{"columns": 1, direction: size}), *arguments, **options)


AT_LIMITS = {
    "pairs": at_limit(limits.CELLS, pairs, 1000),
    "folds": at_limit(
        limits.FOLDS, lambda size: partial(fd.cross_validate, log_of(), fd.Table(), folds=size, **SHIFT)
    ),
    "calibration-levels": at_limit(
        limits.CALIBRATION_LEVELS, lambda size: partial(fd.calibrate_radii, log_of(sites=size), by="site")
    ),
    "sites": at_limit(
        limits.SITES, lambda size: partial(fd.backtest, log_of(200_000, sites=size), 0, by="site")
    ),
    "radii": at_limit(limits.RADII, lambda size: lambda: fd.worst_case(values(1000), radii(size))),
    "sweep-steps": at_limit(limits.SWEEP_STEPS, sweep, 1000),
    "sweep-entries": at_limit(
        limits.SWEEP_ENTRIES, lambda size: partial(fd.worst_case, values(100_000), radii(size)), 100_000
    ),
    "learned-steps": at_limit(
        limits.LEARNED_STEPS,
        lambda size: partial(fd.learn_policy, log_of(), context_set=radii(size), reward_set=radii(100)),
        100,
    ),
    "primal-atoms": at_limit(
        limits.PRIMAL_ATOMS,
        lambda size: partial(fd.worst_case, values(size), fd.KLBall(0.1), method="primal"),
    ),
    "scenarios": at_limit(limits.PRIMAL_ATOMS, worst_mean),
    "transport-atoms": at_limit(limits.TRANSPORT_ATOMS, partial(transport, call=fd.worst_case)),
    "transport-primal-atoms": at_limit(limits.TRANSPORT_PRIMAL_ATOMS, partial(transport, call=fd.certify)),
    "table-entries": at_limit(limits.TABLE_ENTRIES, table, 10),
    "reward-table": at_limit(limits.PADDED_ENTRIES, reward_table, 2000),
}
CALLS: dict[str, tuple[Any, tuple[Any, ...], dict[str, Any]]] = {
    "evaluate": (fd.evaluate_policy, (0,), SHIFT),
    "interval": (fd.evaluate_policy, (0,), SHIFT | {"confidence": 0.95}),
    "learn": (fd.learn_policy, (), SHIFT),
    "tree": (fd.learn_policy, (fd.Tree(),), SHIFT),
    "cross-validate": (fd.cross_validate, (fd.Tree(),), SHIFT),
    "certify": (fd.certify_policy, (0,), SHIFT),
    "diagnose": (fd.diagnose, (), {}),
    "break-even": (fd.break_even_radius, (1,), {"baseline": 0, "reward_set": fd.KLBall(0)}),
    "backtest": (fd.backtest, (0,), {"by": "site"}),
    "calibrate": (fd.calibrate_radii, (), {"by": "site"}),
}
TENFOLD = {
    f"{name}-{direction}": tenfold(usual, growing(call, direction, *arguments, **options))
    for name, (call, arguments, options) in CALLS.items()
    for direction, usual in {"rows": 20_000, "actions": 5, "columns": 10}.items()
} | {
    "backtest-sites": tenfold(10, growing(fd.backtest, "sites", 0, by="site")),
    "compare-policies": tenfold(100, comparison),
    "save-contexts": tenfold(10_000, saved),
}
TRIALS = AT_LIMITS | TENFOLD
