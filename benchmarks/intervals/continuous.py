"""Coverage with continuous contexts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import fdro_cvx as fd

from .settings import ball, report
from .truth import draw_rewards, true_q, true_worst


@dataclass
class Continuous:
    """Features, and two actions logged with chances that depend on the first."""

    name: str
    rows: int
    strength: float
    noise: str = "click"
    propensity: bool = False
    # Further features, each with a weak effect of its own.
    more: int = 0
    context_set: tuple = ("kl", 0.05, 0.5)
    reward_set: tuple = ("kl", 0.001, 0.05)

    def means(self, x):
        curved = np.sin(2.5 * x[:, 0]) + x[:, 0] * x[:, 1] + 0.5 * x[:, 1]
        return expit(self.strength * (curved + 0.6 * x[:, 2:].sum(axis=1)))

    def truth(self):
        means, table = self.means(2 * stats.qmc.Sobol(2 + self.more, rng=0).random(2**16) - 1), []
        for size in self.reward_set[1:]:
            q = true_q(means, self.noise, 0.3, self.reward_set[0], size)[0]
            table.append(
                [true_worst(q, 1 / len(q), self.context_set[0], each) for each in self.context_set[1:]]
            )
        return np.ravel(np.transpose(table))

    def interval(self, random):
        x = random.uniform(-1, 1, (self.rows, 2 + self.more))
        chance = expit(0.4 + x[:, 0])
        first = random.random(self.rows) < chance
        reward = draw_rewards(np.where(first, self.means(x), 0.4), self.noise, 0.3, random)
        frame = pd.DataFrame(x).add_prefix("x").assign(a=1 - first, r=reward)
        frame["p"] = np.where(first, chance, 1 - chance)
        log = fd.BanditLog(
            frame,
            context=frame.columns[: x.shape[1]],
            action="a",
            reward="r",
            propensity="p" if self.propensity else None,
        )
        context_set, reward_set = (ball(kind, sizes) for kind, *sizes in (self.context_set, self.reward_set))
        result = fd.evaluate_policy(log, 0, context_set=context_set, reward_set=reward_set, confidence=0.95)
        return result.lower.values.ravel(), result.upper.values.ravel(), np.nan * result.lower.values.ravel()


CONTINUOUS = [
    Continuous("clicks, 2 features", 1500, 1.0),
    Continuous("clicks, 5 weak features", 1000, 0.25, propensity=True, more=3),
    Continuous("normal rewards, 2 features", 800, 0.7, noise="normal", propensity=True),
    Continuous(
        "ratio bound and chi-square ball", 800, 0.7, context_set=("ratio", 2), reward_set=("chi", 0.02)
    ),
]


def continuous(random, scale):
    print("| Setting (rows) | Coverage | Lower end holds | | No interval |")
    for setting in CONTINUOUS:
        runs = [setting.interval(random) for _ in range(round(120 * scale))]
        report(f"{setting.name} ({setting.rows})", setting.truth(), runs)
