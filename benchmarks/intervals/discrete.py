"""Coverage and width with discrete contexts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize_scalar

import fdro_cvx as fd

from .settings import ball, report
from .truth import draw_rewards, true_q, true_worst


@dataclass
class Discrete:
    """Two actions, logged at random. The first is worth ``base`` ± ``range``, and the second ``gap`` less."""

    name: str
    contexts: int
    rows_per_cell: int
    base: float = 0.5
    range: float = 0.2
    gap: float = 0.1
    noise: str = "click"
    spread: float = 0.2
    context_set: tuple = ("kl", 0.05, 0.5)
    reward_set: tuple = ("kl", 0.001, 0.05)
    target: str = "action"
    household: int = 1
    weighted: bool = False

    def __post_init__(self):
        first = self.base + self.range * np.linspace(-1, 1, self.contexts)
        self.means = np.column_stack([first, first - self.gap])
        self.shift = {
            "context_set": ball(self.context_set[0], self.context_set[1:]),
            "reward_set": ball(self.reward_set[0], self.reward_set[1:]),
        }
        if self.context_set[0] == "group":
            self.shift["context_set"] &= fd.GroupShift("region")
        if self.context_set[0] == "worst group":
            self.shift["context_set"] = fd.GroupShift("region")
        if self.context_set[0] == "moment":
            self.shift["context_set"] &= fd.Moment(lambda support: support["x"] % 2, equals=0.5)

    def frame(self, random):
        units = 2 * self.contexts * self.rows_per_cell // self.household
        home = np.repeat(np.arange(units), self.household)
        context, action = (
            random.integers(self.contexts, size=units)[home],
            random.integers(2, size=units)[home],
        )
        reward = draw_rewards(self.means[context, action], self.noise, self.spread, random)
        # Most members of a household do as its first member does.
        reward = np.where(random.random(len(home)) < 0.8, reward[home * self.household], reward)
        weight = random.uniform(0.3, 2, len(home))
        return pd.DataFrame(
            {"x": context, "region": context % 4, "a": action, "r": reward, "home": home, "w": weight}
        )

    def worst_contexts(self, values, size):
        kind, groups = (
            self.context_set[0],
            values.reshape(-1, 4).mean(axis=0) if len(values) % 4 == 0 else None,
        )
        if kind == "moment":
            odd = np.arange(len(values)) % 2 - 0.5
            return -minimize_scalar(
                lambda price: -true_worst(values + price * odd, 1 / len(odd), "kl", size), bounds=(-1, 1)
            ).fun
        if kind == "worst group":
            return groups.min()
        return (
            true_worst(groups, 1 / 4, "kl", size)
            if kind == "group"
            else true_worst(values, 1 / len(values), kind, size)
        )

    def truth(self):
        table = []
        for size in self.reward_set[1:]:
            q, best = true_q(self.means, self.noise, self.spread, self.reward_set[0], size)
            values = {"action": q[:, 0], "logging": q.mean(axis=1), "advantage": (q[:, 0] - best[:, 1]) / 2}[
                self.target
            ]
            table.append([self.worst_contexts(values, each) for each in self.context_set[1:]])
        return np.ravel(np.transpose(table))

    def interval(self, frame, clustered=True):
        """The two ends at each pair of radii, and the delta method's width."""
        roles = {"cluster": "home"} if self.household > 1 and clustered else {}
        roles |= {"weight": "w"} if self.weighted else {}
        columns = ["x", "region"] if "group" in self.context_set[0] else ["x"]
        log = fd.BanditLog(frame, context=columns, action="a", reward="r", **roles)
        if self.target == "advantage":
            result = fd.compare_policies(log, {"new": 0}, baseline="logging", **self.shift).isel(
                policy_name=0
            )
            lower, upper = result.advantage_lower.values.ravel(), result.advantage_upper.values.ravel()
            return lower, upper, np.nan * lower
        result = fd.evaluate_policy(
            log, 0 if self.target == "action" else "logging", confidence=0.95, **self.shift
        )
        lower, upper = result.lower.values.ravel(), result.upper.values.ravel()
        plain = self.target == "action" and not roles and self.context_set[0] == self.reward_set[0] == "kl"
        return lower, upper, delta_width(frame, result, self.reward_set[1:]) if plain else np.nan * lower


def delta_width(frame, result, reward_radii):
    """2 z se, with se² = Σ p*² s² + Σ p0 [α (1 − w)]² / n and s² = Σ φ² / (m (m − 1))."""
    first = frame["a"].values == 0
    context, reward = (
        np.searchsorted(result.x.values.astype(int), frame["x"].values[first]),
        frame["r"].values[first],
    )
    nominal, worst = result.nominal_context_probability.values, result.context_probability.values
    rows, variance = np.bincount(context, minlength=len(nominal)), []
    for radius, q, alpha in zip(
        reward_radii, result.q_value.values[..., 0], result.reward_multiplier.values[..., 0], strict=True
    ):
        alpha, q = alpha[context], q[context]
        influence = alpha * (1 - np.exp(radius + (q - reward) / np.maximum(alpha, 1e-300)))
        variance.append(np.bincount(context, influence**2, len(nominal)) / np.maximum(rows * (rows - 1), 1))
    mix = (result.context_multiplier.values[..., None] * (1 - worst / nominal)) ** 2 @ nominal / len(frame)
    return (2 * stats.norm.ppf(0.975) * np.sqrt((worst**2 * np.array(variance)).sum(axis=-1) + mix)).ravel()


DISCRETE = [
    Discrete("clicks", 6, 12),
    Discrete("clicks", 12, 200),
    Discrete("clicks, equal contexts", 20, 30, range=0),
    Discrete("rare clicks", 8, 300, base=0.012, range=0.006, gap=0.002, reward_set=("kl", 0.001, 0.01)),
    Discrete("rare failures", 5, 40, base=0.96, range=0.02),
    Discrete("normal rewards", 6, 12, noise="normal"),
    Discrete("skewed rewards, equal contexts", 10, 40, range=0, noise="skewed"),
    Discrete(
        "rare purchases", 4, 60, base=0.1, range=0.04, gap=0.02, noise="purchase", reward_set=("kl", 0.001)
    ),
    Discrete("households of 4", 6, 120, household=4),
    Discrete("survey weights", 6, 40, noise="uniform", weighted=True),
    Discrete("logging policy", 6, 20, gap=0.25, target="logging"),
    Discrete("advantage over logging", 6, 40, target="advantage"),
    Discrete("chi-square balls", 8, 30, noise="normal", context_set=("chi", 0.1, 1), reward_set=("chi", 0.1)),
    Discrete("ratio bounds", 8, 30, noise="normal", context_set=("ratio", 2), reward_set=("ratio", 1.25)),
    Discrete("KL ball on groups", 12, 20, context_set=("group", 0.05, 0.5), reward_set=("chi", 0.02)),
    Discrete("worst group", 8, 25, context_set=("worst group", 0), reward_set=("ratio", 1.2)),
    Discrete("KL ball and a moment", 8, 25, context_set=("moment", 0.2), reward_set=("kl", 0.01)),
]


def discrete(random, scale):
    print("| Setting (contexts x rows a cell) | Coverage | Lower end holds | Width / delta | No interval |")
    widths = []
    for setting in DISCRETE:
        frames = (setting.frame(random) for _ in range(round(1000 * scale)))
        name = f"{setting.name} ({setting.contexts} x {setting.rows_per_cell})"
        width = report(name, setting.truth(), [setting.interval(frame) for frame in frames])
        widths += [] if "rare" in setting.name else list(width)
        if setting.household > 1:
            frames = (setting.frame(random) for _ in range(round(200 * scale)))
            report(
                "the same without cluster=",
                setting.truth(),
                [setting.interval(frame, False) for frame in frames],
            )
    print(f"Median width over the delta method's, rare events aside: {np.nanmedian(widths):.2f}")
