"""What the estimators of a worst-case value share: the `Contrast` asked for, the `Estimate`, and an interval's width.

The reward layer has two *sides*, each with a ``direction``: 1 for the worst case Q of the rewards, and −1 for
the worst case of the negated rewards, which is −Q⁺. A policy's value reads the first, and an advantage reads both.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.solution import Solution
from ..._data.log import LogData
from ..._factored import advantage_weights, context_values, robust_value
from ..._rewards.model import BLOCK_ATOMS, Rewards
from ..._worst_case.problem import Problem, SetAtRadius

_ROUNDING = 1e-12


def has_two_outcomes(log: LogData) -> bool:
    """Whether the rewards are successes and failures."""
    outcomes = log.cells.outcomes
    return outcomes is not None and len(outcomes) == 2


def informative_share(log: LogData, step: SetAtRadius) -> Floats:
    """The share of each (context, action) pair's rows that its worst case effectively rests on.

    Two outcomes have no tail that the rows could miss.
    """
    influence = step.uncertainty_set._influence
    assert influence is not None
    share = np.ones(1) if has_two_outcomes(log) else influence.informative_share(step.radius)
    return np.broadcast_to(share, log.cells.mass.size).reshape(log.cells.mass.shape)


def reward_ends(log: LogData, direction: int) -> Floats:
    """The log's least and greatest reward on one side, after each action's cost, as (2, action)."""
    logged = log.sign * log.store.ends
    return np.sort(direction * (logged[:, None] - log.cost), axis=0)


def quantile(confidence: float, freedom: float = np.inf) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    from scipy.special import stdtrit

    return float(stdtrit(min(max(freedom, 1.0), 1e9), (1 + confidence) / 2))


def skewed_error(second: Any, third: Any, z: float) -> Floats:
    """The standard error (below, above) of a sum whose units have these summed squares and cubes.

    As in Wilson's interval, the variance is taken at the end and not at the centre: at a distance
    d it is second + d third / second. The side that this would shorten is left as it is.
    """
    shift = z / 2 * np.divide(third, second, out=np.zeros(np.shape(third)), where=second > 0)
    shift = np.maximum(np.array([-shift, shift]), 0.0)
    return shift + np.sqrt(shift**2 + second)


def jump_sums(mass: Floats, residual: Floats) -> Floats:
    """The sums of mass × |residual| and of mass × |residual|³, each for negative and for positive residuals."""
    parts = np.maximum(np.array([-residual, residual]), 0.0)
    return np.array([parts @ mass, (parts**2 * parts) @ mass])


def typical_jumps(sums: Floats) -> Floats:
    """The typical size of a negative and of a positive residual, from `jump_sums`. For rare clicks it is one click."""
    return np.sqrt(sums[1] / np.maximum(sums[0], 1e-300))


@dataclass(frozen=True, eq=False)
class Contrast:
    """A policy, or the difference Δ of two, as (fold, context, action); one table may serve all folds.

    Its values are the `context_values` or the `context_advantages`. ``logging`` is the multiple of the
    logging policy that it holds, which is itself an estimate.
    """

    tables: Floats
    logging: int = 0
    is_difference: bool = False

    def __sub__(self, other: Self) -> "Contrast":
        change = self.tables - other.tables
        return Contrast(np.where(np.abs(change) > _ROUNDING, change, 0.0), self.logging - other.logging, True)

    @property
    def directions(self) -> tuple[int, ...]:
        """The sides of the reward layer that it reads: the worst case and, for a difference, the best."""
        return (1, -1) if self.is_difference else (1,)

    def weights(self, direction: int) -> Floats:
        """The weights (fold, context, action) by which one side's Q enters the value."""
        return advantage_weights(self.tables, direction)

    def learning_variance(self) -> Floats:
        """The jackknife variance of each (context, action) entry of a learned table, at most its mean square.

        Each fold's policy is learned from the rows that score the other folds. That correlates the folds,
        and counts the variance of this unstable part of the policy a second time.
        """
        return np.minimum((len(self.tables) - 1) * self.tables.var(axis=0), np.mean(self.tables**2, axis=0))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimated worst-case ``value`` in the package's sign, and the same from each fold's rows alone.

    ``corrected`` is the value less its estimated bias, and ``lower`` and ``upper`` are the interval's ends.
    Where there is no interval, its ends are NaN and ``obstacle`` says why.
    """

    value: float
    by_fold: Floats
    corrected: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    obstacle: str | None = None


class Estimator:
    """Estimates the worst-case value of contrasts from a log's rows."""

    def __init__(self, rewards: Rewards, log: LogData) -> None:
        self.rewards = rewards
        self.layout = rewards.layout
        self.log = log

    def estimate(
        self, contrast: Contrast, contexts: SetAtRadius, rewards: SetAtRadius, confidence: float | None
    ) -> Estimate:
        """The value under the two sets, with an interval if a ``confidence`` is given."""
        raise NotImplementedError

    def _worst(self, step: SetAtRadius, values: Floats) -> tuple[Problem, Solution]:
        """The problem and the solution of the worst case over contexts, for each row of ``values``."""
        population = self.layout.population
        return step.on(population.with_rows(values)), robust_value(values, population, step)

    def _noise(self, draws: int) -> Floats:
        """Fixed standard normal noise (draw, context), in antithetic pairs. Many contexts need fewer draws."""
        contexts = self.layout.shape[0]
        pairs = int(np.clip(BLOCK_ATOMS // contexts, 4, draws)) // 2
        noise = np.random.default_rng(0).standard_normal((pairs, contexts))
        return np.vstack([noise, -noise])

    def _selection_bias(self, step: SetAtRadius, worst: Floats, drawn: Floats) -> float:
        """How much lower noise in the contexts' values makes their worst case, which seeks the noise out.

        It is g, the mean of p*·v′ − robust(v′) over the ``drawn`` rows v′, with p* the ``worst`` contexts.
        """
        return max(float(np.mean(drawn @ worst - self._worst(step, drawn)[1].value)), 0.0)

    def _logging_influence(self, contrast: Contrast, q: dict[int, Floats]) -> Floats:
        """How a row of each (fold, context, action) moves its context's value through the estimated logging policy."""
        if not contrast.logging:
            return np.zeros((1, *self.layout.shape))
        slope = np.where(contrast.tables < 0, -q[-1], q[1]) if contrast.is_difference else q[1]
        centred = slope - context_values(self.rewards.logging_policy, slope)[..., None]
        return contrast.logging * centred

    def _value_range(self, contrast: Contrast) -> tuple[float, float]:
        """The range of the value, which is known only where rewards have two outcomes."""
        if not has_two_outcomes(self.log):
            return -np.inf, np.inf
        if contrast.logging:
            # The true logging policy may mix the actions in any other way.
            ends = reward_ends(self.log, 1)
            low = float(ends.min())
            high = float(ends.max())
            return (low - high, high - low) if contrast.is_difference else (low, high)
        means = sum(contrast.weights(side) @ reward_ends(self.log, side).T for side in contrast.directions)
        return float(np.min(means)), float(np.max(means))
