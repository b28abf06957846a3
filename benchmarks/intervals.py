"""Coverage and width of the intervals, and false discoveries of cross-validation, by simulation.

    python benchmarks/intervals.py [discrete] [continuous] [noise] [--scale 1] [--seed 2026]

The true values come from the scalar duals below, which share no code with the package.
"""

import argparse
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp

import fdro_cvx as fd

QUANTILES = (np.arange(20_000) + 0.5) / 20_000
AMOUNTS = np.array([1.0, 2, 3, 5, 10])
NOISES = {"normal": stats.norm(), "uniform": stats.uniform(-(3**0.5), 2 * 3**0.5), "skewed": stats.expon(-1)}


def true_worst(values, nominal, kind, size):
    """The smallest mean over a KL ball, a chi-square ball or a bound on the ratio."""
    values, nominal = np.asarray(values, float), np.broadcast_to(nominal, len(values))
    if kind == "ratio":
        order = np.argsort(values)
        return np.diff(np.minimum(np.cumsum(size * nominal[order]), 1), prepend=0) @ values[order]
    if size == 0 or np.ptp(values) < 1e-12:
        return nominal @ values

    def dual(x):
        if kind == "kl":
            return -np.exp(x) * (logsumexp(-values / np.exp(x), b=nominal) + size)
        level = values.min() + np.exp(x)
        return level - np.sqrt((1 + size) * nominal @ np.maximum(level - values, 0) ** 2)

    return -minimize_scalar(lambda x: -dual(x), bounds=(-25, 8), options={"xatol": 1e-9}).fun


def bernoulli_worst(means, kind, size):
    """The same for clicks, interpolated where there are many."""
    grid = np.unique(means) if np.size(means) < 400 else np.linspace(np.min(means), np.max(means), 200)
    return np.interp(means, grid, [true_worst([0, 1], [1 - p, p], kind, size) for p in grid])


def true_q(means, noise, spread, kind, size):
    """The worst and the best case of each pair."""
    if noise == "click":
        return bernoulli_worst(means, kind, size), 1 - bernoulli_worst(1 - means, kind, size)
    if noise == "purchase":
        atoms = np.append(0, AMOUNTS)
        q = [
            true_worst(atoms, [1 - p, *[p / len(AMOUNTS)] * len(AMOUNTS)], kind, size) for p in means.ravel()
        ]
        return np.reshape(q, means.shape), np.nan * means
    atoms = spread * NOISES[noise].ppf(QUANTILES)
    worst, best = (true_worst(sign * atoms, 1 / len(atoms), kind, size) for sign in (1, -1))
    return means + worst, means - best


def ball(kind, sizes):
    if kind == "ratio":
        return fd.RatioBound(upper=sizes[0])
    return (fd.ChiSquareBall if kind == "chi" else fd.KLBall)(list(sizes))


def draw_rewards(means, noise, spread, random):
    if noise == "click":
        return (random.random(len(means)) < means).astype(float)
    if noise == "purchase":
        return (random.random(len(means)) < means) * random.choice(AMOUNTS, len(means))
    return means + spread * NOISES[noise].ppf(random.random(len(means)))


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


def report(name, truth, runs):
    """Print the range of coverage over the radii, among the runs that gave an interval."""
    lower, upper, delta = np.moveaxis(np.array(runs), 1, 0)
    given = ~np.isnan(lower)
    covered, held = (
        (hit & given).sum(axis=0) / given.sum(axis=0)
        for hit in ((lower <= truth) & (truth <= upper), lower <= truth)
    )
    width = np.nanmedian(upper - lower, axis=0) / np.nanmedian(np.where(given, delta, np.nan), axis=0)
    widths = "" if np.isnan(width).all() else f"{width.min():.2f}-{width.max():.2f}"
    refused = 1 - given.mean(axis=0).min()
    print(
        f"| {name} | {covered.min():.3f}-{covered.max():.3f} | {held.min():.3f} | {widths} | {refused:.3f} |",
        flush=True,
    )
    return width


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


def noise(random, scale):
    """No action is better than another, and at reward radius 0 the true advantage is exactly 0."""
    print("| Pure noise | Runs | Held out: significant | Nominal value, held out | In sample |")
    shift = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
    for name, levels, runs in [("8 contexts", 8, 300), ("a continuous context", None, 100)]:
        found = []
        for _ in range(round(runs * scale)):
            x = random.integers(levels, size=1200) if levels else random.normal(size=1200)
            frame = pd.DataFrame({"x": x, "a": random.integers(3, size=1200), "r": random.random(1200) < 0.5})
            log = fd.BanditLog(
                frame, context=["x"], action="a", reward="r", categorical=["x"] if levels else []
            )
            held = fd.cross_validate(log, fd.Softmax(restarts=1), **shift)
            found.append([held.advantage_lower > 0, held.nominal_value, held.in_sample_nominal_value])
        share, value, in_sample = np.mean(found, axis=0)
        print(f"| {name} | {len(found)} | {share:.3f} | {value:.3f} | {in_sample:.3f} |", flush=True)


def main():
    parts = {"discrete": discrete, "continuous": continuous, "noise": noise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of repetitions")
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        start = time.process_time()
        parts[name](np.random.default_rng(arguments.seed), arguments.scale)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU\n")


if __name__ == "__main__":
    main()
