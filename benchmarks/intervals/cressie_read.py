"""Coverage under Cressie-Read balls: python -m benchmarks.intervals.cressie_read [scale of the repetitions]"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit

import fdro_cvx as fd

from .settings import report
from .truth import NOISES, QUANTILES, draw_rewards

CONTEXT_RADII = [0.05, 0.5]
REWARD_RADIUS = 0.02


def true_worst(values, nominal, radius, power):
    """The smallest mean, by the dual in its one variable η. The power 0 is taken as a limit."""
    k = power or 1e-6
    sign = np.sign(k - 1)
    low = values.min()

    def loss(log_distance):
        eta = sign * np.exp(log_distance)
        norm = (nominal @ np.maximum(sign * (eta - values + low), 0) ** (k / (k - 1))) ** (1 - 1 / k)
        return sign * (1 + k * (k - 1) * radius) ** (1 / k) * norm - eta

    return low - minimize_scalar(loss, bounds=(-25, 5), options={"xatol": 1e-9}).fun


@dataclass
class Setting:
    """One action, whose mean reward rises with x. That has some equal ``levels``, or else is normal."""

    context_power: float
    reward_power: float
    noise: str
    levels: int | None = 8
    rows: int = 400

    def draw_x(self, quantiles):
        return stats.norm.ppf(
            (np.floor(quantiles * self.levels) + 0.5) / self.levels if self.levels else quantiles
        )

    def truth(self):
        x = self.draw_x(QUANTILES)
        grid = np.unique(x) if self.levels else np.linspace(x.min(), x.max(), 200)
        means = expit(0.6 * grid)
        if self.noise == "click":
            q = [
                true_worst(np.arange(2.0), np.array([1 - p, p]), REWARD_RADIUS, self.reward_power)
                for p in means
            ]
        else:
            atoms = 0.2 * NOISES[self.noise].ppf(QUANTILES)
            q = means + true_worst(atoms, np.full(len(x), 1 / len(x)), REWARD_RADIUS, self.reward_power)
        values, nominal = np.interp(x, grid, q), np.full(len(x), 1 / len(x))
        return np.array([true_worst(values, nominal, radius, self.context_power) for radius in CONTEXT_RADII])

    def interval(self, random):
        x = self.draw_x(random.random(self.rows))
        frame = pd.DataFrame({"x": x, "a": 0, "r": draw_rewards(expit(0.6 * x), self.noise, 0.2, random)})
        result = fd.evaluate_policy(
            fd.BanditLog(frame, context=["x"], action="a", reward="r"),
            0,
            context_set=fd.CressieReadBall(CONTEXT_RADII, power=self.context_power),
            reward_set=fd.CressieReadBall(REWARD_RADIUS, power=self.reward_power),
            reward_model="empirical" if self.levels else "fitted",
            confidence=0.95,
        )
        return result.lower.values, result.upper.values, np.nan * result.lower.values


SETTINGS = [
    Setting(-2, 1.5, "click"),
    Setting(0, 1.2, "normal"),
    Setting(0.5, 3, "skewed"),
    Setting(1.5, 6, "normal"),
    Setting(4, 3, "click"),
    Setting(3, 1.5, "normal", levels=None, rows=800),
    Setting(0.5, 3, "normal", levels=None, rows=800),
    Setting(0, 3, "click", levels=None, rows=800),
    Setting(-2, 1.5, "normal", levels=None, rows=800),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    random = np.random.default_rng(2026)
    print("| Powers, rewards, contexts | Coverage | Lower end holds | | No interval |")
    for each in SETTINGS:
        runs = [each.interval(random) for _ in range(round(scale * (200 if each.levels else 40)))]
        name = (
            f"{each.context_power:g} and {each.reward_power:g}, {each.noise}, {each.levels or 'continuous'}"
        )
        report(name, each.truth(), runs)
