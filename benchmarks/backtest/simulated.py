"""How often the bounds cover a new site's true value and advantage, in worlds where those are known.

No constant of ``backtest`` was tuned here. They were tuned on normal summaries of sites, with no rows.
A run's coverage is the share of many new sites that its bound covers, so few runs give a small error.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import fdro_cvx as fd

GROUPS = 3
NEW_SITES = 2000
STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}

# Site effects with mean 0 and variance about 1.
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "heavy": lambda random, size: random.laplace(0, 0.707, size),
    "gamma": lambda random, size: (2 - random.gamma(2, size=size)) / 1.414,
    "lognormal": lambda random, size: (1.377 - random.lognormal(0, 0.8, size)) / 1.304,
    "failures": lambda random, size: random.normal(0.46, 0.4, size) - 2.3 * (random.random(size) < 0.2),
}


@dataclass
class World:
    """Sites with three groups of people. On the logit scale, a site moves all actions by ``level`` times a draw
    of the ``shape``, and each action but the first by ``effect`` times another.

    ``lift`` is each action's mean effect, and ``targeted`` makes action 1 good for one group and bad for another.
    From period to period the level and the effects move by a ``trend`` and by a random ``walk``. ``reward`` is
    "binary", a "loss", or "revenue" with lognormal amounts. With ``uneven`` logging, sites that do well take
    action 1 more often, and each in its own groups. A ``household`` shares its group, action and outcome.
    """

    name: str
    rows: int = 1500
    rate: float = 0.3
    lift: tuple = (0.0, 0.3)
    level: float = 0.3
    effect: float = 0.2
    shape: str = "normal"
    reward: str = "binary"
    targeted: float = 0.0
    uneven: bool = False
    household: int = 1
    trend: float = 0.0
    walk: float = 0.0
    policy: object = 1
    options: dict = field(default_factory=dict)
    sites: tuple = (5, 12, 50)
    runs: int = 120

    def moves(self, random, count):
        """One step of the trend and the walk, as (count, action)."""
        steps = self.trend + self.walk * random.normal(size=(count, 1 + len(self.lift)))
        return steps[:, :1] + steps[:, 1:] * (np.arange(len(self.lift)) > 0) / 2

    def draw_sites(self, random, moved):
        """The groups' shares (site, group) and the chances (site, group, action) of sites that have ``moved``."""
        count, actions = moved.shape
        draw = SHAPES[self.shape]
        effects = self.effect * draw(random, (count, actions)) * (np.arange(actions) > 0)
        score = moved + self.level * draw(random, (count, 1)) + self.lift + effects
        by_group = np.linspace(-1, 1, GROUPS)[:, None] * (0.3 + self.targeted * (np.arange(actions) == 1))
        sign = -1 if self.reward == "loss" else 1
        chance = expit(logit(self.rate) + sign * (score[:, None] + by_group))
        return random.dirichlet(np.full(GROUPS, 15), count), chance

    def log(self, random, share, chance):
        count = len(chance)
        score = np.zeros(chance.shape)
        if self.uneven:
            score[..., 1] = 8 * (chance[..., 0] - self.rate) + random.normal(0, 0.6, (count, GROUPS))
        logging = np.exp(score) / np.exp(score).sum(axis=2, keepdims=True)
        sizes = np.ceil(self.rows / self.household * random.lognormal(-0.18, 0.6, count)).astype(int)
        pairs = random.multinomial(sizes, (share[..., None] * logging).reshape(count, -1)).reshape(
            chance.shape
        )
        successes = random.binomial(pairs, chance)
        counts = np.stack([pairs - successes, successes], axis=-1)
        frame = pd.DataFrame(np.argwhere(counts), columns=["site", "group", "action", "reward"])
        frame["n"] = counts[counts > 0]
        roles = {"count": "n", "higher_is_better": self.reward != "loss"}
        if self.reward == "revenue":
            frame = frame.loc[frame.index.repeat(np.where(frame.reward, frame.n, 1))].reset_index(drop=True)
            frame["n"] = np.where(frame.reward, 1, frame.n)
            frame["reward"] = frame.reward * random.lognormal(-0.5, 1, len(frame))
        if self.household > 1:
            frame = frame.loc[frame.index.repeat(frame.n)].assign(n=self.household)
            frame["home"] = np.arange(len(frame))
            roles["cluster"] = "home"
        return fd.BanditLog(frame, context=["group"], action="action", reward="reward", **roles)

    def run(self, random, count):
        """The shares of new sites that the bounds on the value and on the advantage over action 0 cover."""
        moved = np.cumsum(self.moves(random, count), axis=0)
        log = self.log(random, *self.draw_sites(random, moved))
        result = fd.backtest(log, self.policy, by="site", baseline=0, **self.options)
        table = np.eye(len(self.lift))[[1] * GROUPS]
        if self.policy != 1:
            learning = {name: value for name, value in self.options.items() if name != "forward"}
            table = fd.learn_policy(log, self.policy, baseline=0, **STILL | learning).policy.values
        share, chance = self.draw_sites(random, moved[-1] + self.moves(random, NEW_SITES))
        sign = -1 if self.reward == "loss" else 1
        value = (share * (table * chance).sum(axis=2)).sum(axis=1)
        advantage = sign * (value - (share * chance[..., 0]).sum(axis=1))
        covered = sign * value >= sign * result.value_bound.item()
        return covered.mean(), np.mean(advantage >= result.advantage_bound.item() - 1e-9)


FORWARD = {"options": {"forward": True}, "sites": (5, 12, 30), "runs": 80}
LEARNED = {"policy": fd.Table(), "sites": (5, 10, 30), "runs": 40}
EQUAL = {"lift": (0.0,) * 5, "rows": 2500}
FOR_GAIN = {"objective": "advantage", "effect_set": fd.KLBall(0.0005)}

SETTINGS = {
    "fixed": [
        World("normal sites", runs=100),
        World("small sites, heavy tails", rows=150, shape="heavy", runs=80),
        World("logging that differs by site", uneven=True, runs=80),
        World("households of four", household=4, runs=60),
        World("a loss at 1%", reward="loss", rate=0.01, runs=80),
        World("revenue from 3% buyers", reward="revenue", rate=0.03, runs=80),
    ],
    "skewed": [
        World("gamma effects", rows=5000, rate=0.45, shape="gamma", runs=100),
        World("lognormal effects", rows=5000, rate=0.45, shape="lognormal", runs=100),
        World("a fifth of the sites fail", rows=5000, rate=0.45, shape="failures", runs=100),
    ],
    "learned": [
        World("Table, five equal actions, equal sites", level=0, effect=0, **EQUAL | LEARNED),
        World("Table, five equal actions", effect=0.1, **EQUAL | LEARNED),
        World(
            "Table for the gain, equal actions",
            effect=0.1,
            options=FOR_GAIN,
            **EQUAL | LEARNED | {"sites": (10,)},
        ),
        World(
            "Tree, an action that suits one group",
            lift=(0, 0, 0),
            targeted=0.4,
            **LEARNED | {"policy": fd.Tree()},
        ),
    ],
    "forward": [
        World("steady decline", level=0.05, effect=0.05, trend=-0.04, **FORWARD),
        World("random walk", level=0, effect=0, walk=0.15, **FORWARD),
        World("walk, decline and own effects", level=0.1, effect=0.1, trend=-0.03, walk=0.08, **FORWARD),
        World(
            "Table under a random walk",
            level=0,
            effect=0,
            walk=0.12,
            targeted=0.4,
            **LEARNED | {"sites": (10,)},
            options={"forward": True},
        ),
    ],
}


def coverage(worlds, scale, seed):
    """Print each world's coverage of the value and of the advantage, with its Monte Carlo error."""
    print("Coverage at a stated 90%, in percent: value / advantage")
    for world in worlds:
        cells = []
        for count in world.sites:
            random = np.random.default_rng([seed, count])
            # A run with few sites is quick, and its coverage varies most.
            runs = max(round(world.runs * scale * (2 if count <= 5 else 1 if count <= 12 else 0.5)), 2)
            shares = 100 * np.array([world.run(random, count) for _ in range(runs)])
            errors = shares.std(axis=0, ddof=1) / np.sqrt(runs)
            both = " / ".join(
                f"{mean:.1f} ± {error:.1f}" for mean, error in zip(shares.mean(axis=0), errors, strict=True)
            )
            cells.append(f"{count} sites: {both}")
        print(f"{world.name:40}", " | ".join(cells), flush=True)
