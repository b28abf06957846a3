"""Figures 1a, 1d and 1e, and the part that the reward model plays in 1a."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import xarray as xr
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fdro_cvx as fd
from fdro_cvx.datasets import RewardShiftSimulation, Simulation

from .methods import RADII, Effort, Fits, Row, all_fits, factored_fits, rows_of

# The shares of groups 1 to 4. The first is the training mix.
MIXES = {
    "as trained": (0.1, 0.4, 0.1, 0.4),
    "even": (0.25, 0.25, 0.25, 0.25),
    "mild shift": (0.4, 0.1, 0.4, 0.1),
    "large shift": (0.05, 0.05, 0.85, 0.05),
}
# Figure 1a holds Factored DRO's context radius at this.
FIXED_RADIUS = 0.5
MODEL_RADII = (0.001, FIXED_RADIUS, 1.0)
# In Figure 1e every mean falls by this many standard deviations, which is a reward radius of 0.5.
REWARD_SHIFT = 1.0

_ESTIMATORS = {
    "boosting": HistGradientBoostingClassifier(max_depth=2),
    "forest": RandomForestClassifier(50, min_samples_leaf=200),
    "linear": LogisticRegression(),
}
_TEST_SEEDS = 1_000


def _tested(simulation: Simulation, fits: Fits, effort: Effort, seed: int) -> Iterator[Row]:
    """Each policy's true mean reward on fresh contexts, with the groups weighted by each mix."""
    test = simulation.sample(effort.rows, mix=MIXES["even"], seed=_TEST_SEEDS + seed)
    mean = simulation.mean_reward(test).values
    for method, radius, fit in fits:
        value = (fd.action_probabilities(fit, test).values * mean).sum(axis=1)
        by_group = test.assign(value=value).groupby("group")["value"].mean()
        yield from rows_of(method, radius, {name: by_group @ np.array(mix) for name, mix in MIXES.items()})


def _true_table(simulation: Simulation, log: fd.BanditLog) -> xr.Dataset:
    """The log's contexts with their true chances of a reward."""
    table = fd.fit_rewards(log)
    chance = simulation.mean_reward(table.context.to_dataframe()).values[..., None]
    probability = table.nominal_reward_probability
    table[probability.name] = probability.copy(data=np.where(table.reward == 1, chance, 1 - chance))
    return table


def bernoulli(effort: Effort, seed: int) -> Iterator[Row]:
    """Figure 1a, with Factored DRO on other reward models too."""
    simulation, softmax = Simulation(), effort.softmax()
    log, few = simulation.log(effort.rows, seed=seed), effort.radii(MODEL_RADII, FIXED_RADIUS)
    tables = {name: fd.fit_rewards(log, estimator) for name, estimator in _ESTIMATORS.items()}
    tables["true rewards"] = _true_table(simulation, log)
    fits = chain(
        all_fits(log, softmax, effort.radii(RADII, FIXED_RADIUS)),
        *(factored_fits(f"Factored DRO, {name}", table, softmax, few) for name, table in tables.items()),
    )
    return _tested(simulation, fits, effort, seed)


def gaussian(effort: Effort, seed: int) -> Iterator[Row]:
    """Figure 1d."""
    simulation = Simulation("gaussian")
    fits = all_fits(
        simulation.log(effort.rows, seed=seed), effort.softmax(), effort.radii(RADII, FIXED_RADIUS)
    )
    return _tested(simulation, fits, effort, seed)


def reward_shift(effort: Effort, seed: int) -> Iterator[Row]:
    """Figure 1e."""
    simulation = RewardShiftSimulation()
    log, radii = simulation.log(effort.rows // 4, seed=seed), effort.radii(RADII, REWARD_SHIFT**2 / 2)
    for method, radius, fit in all_fits(log, effort.softmax(), radii, swept="reward"):
        values = {"train": simulation.true_value(fit), "test": simulation.true_value(fit, shift=REWARD_SHIFT)}
        yield from rows_of(method, radius, values)
