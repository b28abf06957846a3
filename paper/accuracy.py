"""The convergence of Theorems 2 and 3, and the accuracy of the Taylor expansion."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

import fdro_cvx as fd
from fdro_cvx._rewards.taylor.expansion import central_moments, solve_expansion
from fdro_cvx.datasets import Simulation

from .methods import SMALL_RADIUS, Effort, Row, rows_of
from .simulated import MIXES

SIZES = (1_000, 4_000, 16_000, 64_000, 256_000, 1_024_000)
# At the first the best rule is one action, and at the second a mix of two.
CONTEXT_RADII = (0.1, 0.5)
EVALUATION, OPTIMUM, REGRET = "error of a policy's value", "error of the best value", "regret"

ORDERS = range(2, 8)
TAYLOR_RADII = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
EXACT, FALLBACK, ESTIMATED = "largest error, exact moments", "share with no minimum", "RMS error, estimated"

# Table 1, with the four groups as the only context.
_MEANS = np.array([[0.35, 0.5, 0.2, 0.14], [0.35, 0.2, 0.5, 0.14]] * 2)
_LOGGING = np.array([0.1, 0.2, 0.4, 0.3])
_CHANCES = np.stack([1 - _MEANS, _MEANS], axis=-1)


def _true_table() -> xr.Dataset:
    variables = {
        "reward": ("outcome", [0.0, 1.0]),
        "nominal_reward_probability": (("context", "action", "outcome"), _CHANCES),
        "nominal_context_probability": ("context", np.array(MIXES["as trained"])),
    }
    return xr.Dataset(variables, {"group": ("context", np.arange(4)), "action": np.arange(4)})


def _estimated_table(truth: xr.Dataset, size: int, random: np.random.Generator) -> xr.Dataset:
    """Eq. 6 on a log of this size, with the contexts' distribution known, as the theorems assume."""
    chance = np.einsum("x,a,xar->xar", truth.nominal_context_probability, _LOGGING, _CHANCES).ravel()
    frame = pd.DataFrame(np.indices(_CHANCES.shape).reshape(3, -1).T, columns=["group", "action", "reward"])
    frame["n"] = random.multinomial(size, chance)
    table = fd.fit_rewards(
        fd.BanditLog(frame, context=["group"], action="action", reward="reward", count="n")
    )
    return table.assign(nominal_context_probability=truth.nominal_context_probability.variable)


def convergence(effort: Effort, seed: int) -> Iterator[Row]:
    """The uniform policy is evaluated, and one randomised rule for all groups is learned."""
    truth, random, uniform = _true_table(), np.random.default_rng(seed), np.full(4, 0.25)
    tables = {size: _estimated_table(truth, size, random) for size in SIZES[:: 5 if effort.quick else 1]}
    for radius in CONTEXT_RADII:
        shift = {"context_set": fd.KLBall(radius), "reward_set": fd.KLBall(SMALL_RADIUS)}
        value = fd.evaluate_policy(truth, uniform, **shift).value
        best = fd.learn_policy(truth, fd.Table([]), **shift).value
        for size, table in tables.items():
            fit = fd.learn_policy(table, fd.Table([]), **shift)
            errors = {
                EVALUATION: abs(fd.evaluate_policy(table, uniform, **shift).value - value),
                OPTIMUM: abs(fit.value - best),
                REGRET: max(best - fd.evaluate_policy(truth, fit, **shift).value, 0),
            }
            yield from (row | {"rows": size} for row in rows_of("empirical", radius, errors))


def _with_exact_moments(order: int, radius: float) -> dict[str, float]:
    """Eq. 12 against Eq. 5, for Bernoulli means from 0.1 to 0.9."""
    mean = np.linspace(0.1, 0.9, 81)
    exact = fd.worst_case([0, 1], fd.KLBall(radius), nominal=np.column_stack([1 - mean, mean])).value.values
    found, _, fell_back = solve_expansion(
        central_moments(np.tile(mean, (order, 1))), np.full(len(mean), radius), 0.0
    )
    return {EXACT: np.abs(found - exact).max(), FALLBACK: fell_back.mean()}


def taylor(effort: Effort, seed: int) -> Iterator[Row]:
    """Each order's error in Q, with exact moments and with estimated ones, beside the fitted model's."""
    simulation, radii = Simulation(), effort.radii(TAYLOR_RADII, 0.1)
    log, orders = simulation.log(effort.rows // 4, seed=seed), [5] if effort.quick else ORDERS
    contexts = fd.fit_rewards(log).context.to_dataframe()
    truth = {radius: simulation.q_value(contexts, reward_radius=radius).values for radius in radii}
    for order in [*orders, None]:
        name, model = (f"order {order}", fd.Taylor(order)) if order else ("fitted", "fitted")
        shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(radii)}
        q = fd.evaluate_policy(log, 0, reward_model=model, **shift).q_value
        for radius in radii:
            error = np.sqrt(np.mean((q.sel(reward_radius=radius).values - truth[radius]) ** 2))
            exact = _with_exact_moments(order, radius) if order else {}
            yield from rows_of(name, radius, {ESTIMATED: error} | exact)
