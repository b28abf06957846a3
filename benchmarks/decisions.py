"""Calibration against known shifts, the break-even reference values, Tree, and a check on the voting data.

python benchmarks/decisions.py [--runs 200] [--model-runs 20] [--voting ggl2008_voting.csv.xz] [--only PART]
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import brentq
from scipy.special import expit, rel_entr
from scipy.stats import norm

import fdro_cvx as fd

ROWS, CONTEXTS, ACTIONS, SPREAD = 10_000, 12, 3, 0.2


@dataclass
class World:
    """A source, and a target at known divergences. Both shifts go against the policy "always 0".

    Contexts are 12 groups or three normal numbers. ``falls_on`` is "all" pairs, only "action 0", or has
    "mixed" signs. A ``household`` of several rows shares its context, action and luck.
    """

    context_radius: float
    reward_radius: float
    contexts: str = "discrete"
    rewards: str = "binary"
    falls_on: str = "all"
    household: int = 1

    def __post_init__(self):
        self.share = np.linspace(1, 3, CONTEXTS) / (2 * CONTEXTS)
        self.tilt = (
            brentq(lambda b: rel_entr(self._tilted(b), self.share).sum() - self.context_radius, -1e-9, 9)
            if self.context_radius
            else 0
        )
        # The fall of the logit that has the wanted divergence, tabulated by the logit.
        self.logits = np.linspace(-6, 6, 49)
        self.falls = [[self._fall(at, sign) for at in self.logits] for sign in (1, -1)]

    def _tilted(self, strength):
        mass = self.share * np.exp(-strength * np.linspace(-1, 1, CONTEXTS))
        return mass / mass.sum()

    def _fall(self, logit, sign):
        def excess(fall):
            old, new = expit([logit, -logit]), expit([logit - sign * fall, sign * fall - logit])
            return rel_entr(new, old).sum() - self.reward_radius

        return (
            brentq(excess, 0, 20)
            if self.reward_radius and excess(20) > 0
            else 20.0 * bool(self.reward_radius)
        )

    def draw(self, rows, random, shifted):
        if self.contexts == "discrete":
            group = random.choice(CONTEXTS, rows, p=self._tilted(self.tilt * shifted))
            return pd.DataFrame({"a": group // 3, "b": group % 3}), group / 5.5 - 1, group % 2 == 0
        x = random.normal(size=(rows, 3))
        x[:, :2] -= np.sqrt(self.context_radius) * shifted
        return pd.DataFrame(x, columns=list("abc")), np.tanh((x[:, 0] + x[:, 1]) / 2), x[:, 2] > 0

    def mean(self, score, rises, action, shifted):
        logit = (0.8 - 0.5 * action) * score + 0.1 * action
        sign = np.where(rises & (self.falls_on == "mixed"), -1, 1)
        moved = shifted * sign * ((action == 0) | (self.falls_on != "action 0"))
        if self.rewards != "binary":
            return expit(logit) - moved * SPREAD * np.sqrt(2 * self.reward_radius)
        down, up = (np.interp(logit, self.logits, falls) for falls in self.falls)
        return expit(logit - moved * np.where(sign > 0, down, up))

    def log(self, random, shifted, rows=ROWS):
        frame, score, rises = self.draw(rows // self.household, random, shifted)
        frame["action"] = random.integers(0, ACTIONS, len(frame))
        mean, luck = self.mean(score, rises, frame.action.to_numpy(), shifted), random.random(len(frame))
        frame["reward"] = luck < mean if self.rewards == "binary" else mean + SPREAD * norm.ppf(luck)
        frame = frame.loc[frame.index.repeat(self.household)].reset_index(names="household")
        cluster = "household" if self.household > 1 else None
        context = [name for name in "abc" if name in frame]
        return fd.BanditLog(frame, context=context, action="action", reward="reward", cluster=cluster)

    def true_value(self):
        _, score, rises = self.draw(1_000_000, np.random.default_rng(0), True)
        return self.mean(score, rises, 0, True).mean()


def calibration_run(world, seed):
    random = np.random.default_rng(seed)
    source, target = world.log(random, False), world.log(random, True)
    # The policy's action holds a third of the rows, so it is named only where the shift is its own.
    radii = fd.calibrate_radii(source, target, policy=0 if world.falls_on == "action 0" else None)
    shift = {f"{kind}_set": fd.KLBall(radii[f"{kind}_radius_upper"].item()) for kind in ("context", "reward")}
    value, unseen = fd.evaluate_policy(source, 0, **shift).value.item(), radii.unseen_share.item()
    record = {name: radii[name].item() for name in radii.data_vars if not radii[name].ndim}
    return record | {"guarantee": (1 - unseen) * value + unseen * source._data.rows.reward.min()}


def calibration(runs, model_runs):
    worlds = [
        *(World(radius, radius) for radius in (0, 0.1, 0.3)),
        World(0.1, 0.1, falls_on="action 0"),
        *(World(radius, radius, rewards="normal") for radius in (0, 0.1)),
        *(World(radius, radius, household=4) for radius in (0, 0.1)),
        *(World(radius, radius, "continuous") for radius in (0, 0.1, 0.3)),
        World(0.1, 0.1, "continuous", falls_on="mixed"),
        *(World(radius, radius, "continuous", "normal") for radius in (0, 0.1)),
    ]
    print(f"Calibration at {ROWS:,} rows a side. Close is under 0.01 with no shift, and else within 15%.")
    for world in worlds:
        count = runs if world.contexts == "discrete" else model_runs
        table, line = pd.DataFrame(calibration_run(world, seed) for seed in range(count)), ""
        for kind, truth in (("context", world.context_radius), ("reward", world.reward_radius)):
            found, upper = table[f"{kind}_radius"], table[f"{kind}_radius_upper"]
            close = (found - truth).abs() <= (0.15 * truth or 0.01)
            line += f" {kind}: mean {found.mean():.4f}, close {close.mean():.0%},"
            line += f" upper holds {(upper >= truth).mean():.0%};"
        print(
            f"{world}, {count} runs\n {line} guarantee holds {(table.guarantee <= world.true_value()).mean():.0%}",
            flush=True,
        )


def break_even():
    means = xr.DataArray(
        [[0.3, 0.5], [0.4, 0.3], [0.5, 0.5]], {"action": ["old", "new"]}, ("context", "action")
    )
    table = xr.Dataset(
        {
            "reward": ("outcome", [0.0, 1.0]),
            "nominal_reward_probability": xr.concat([1 - means, means], "outcome"),
            "nominal_context_probability": ("context", [0.5, 0.3, 0.2]),
        }
    )
    policy = [[0, 1], [0, 1], [1, 0]]
    found = fd.break_even_radius(table, policy, baseline="old", reward_set=fd.KLBall([0, 0.001, 0.005]))
    error = np.abs(found.context_radius.values - [0.13672424, 0.03663623, 0]).max()
    print(f"Break-even radii {found.context_radius.values.round(8)}, largest error {error:.1e}")


def voting(path, sites=10):
    """Hold out each range of clusters. Calibrate between the others, learn on them, and check the guarantee."""
    frame = pd.read_csv(path)
    frame["site"] = (frame.cluster - 1) * sites // frame.cluster.max()
    roles = {"context": ["sex", "p2000", "p2002", "p2004"], "action": "treatment", "reward": "voted"}
    roles |= {
        "cluster": "hh_id",
        "action_cost": {"Civic Duty": 0.06, "Hawthorne": 0.06, "Self": 0.06, "Neighbors": 0.06},
    }
    no_shift, records = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}, []
    for site in range(sites):
        known, new = (fd.BanditLog(frame[(frame.site == site) == held], **roles) for held in (False, True))
        radii = fd.calibrate_radii(known, by="site")
        record = {kind: radii[f"{kind}_radius_upper"].item() for kind in ("context", "reward")}
        fit = fd.learn_policy(known, fd.Tree(), **{f"{kind}_set": fd.KLBall(record[kind]) for kind in record})
        record |= {"guarantee": fit.value.item(), "nominal": fit.nominal_value.item()}
        records.append(record | {"held out": fd.evaluate_policy(new, fit, **no_shift).value.item()})
    table = pd.DataFrame(records).rename_axis("site")
    print(f"Voting, {sites} ranges of clusters\n{table.round(4).to_string()}")
    for name in ("guarantee", "nominal"):
        margin = table["held out"] - table[name]
        print(
            f"The {name} held in {(margin >= 0).sum()} of {sites}, by {margin.min():.3f} to {margin.max():.3f}"
        )


def main():
    import trees

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--model-runs", type=int, default=20)
    parser.add_argument("--voting", help="the path of the voting data")
    parser.add_argument("--only", choices=["calibration", "break-even", "tree", "voting"])
    options = parser.parse_args()
    parts = {
        "calibration": lambda: calibration(options.runs, options.model_runs),
        "break-even": break_even,
        "tree": lambda: trees.measure(options.model_runs),
        "voting": lambda: voting(options.voting) if options.voting else print("No --voting path was given."),
    }
    # Rare contexts and large radii are part of what is measured.
    warnings.simplefilter("ignore", fd.CoverageWarning)
    warnings.simplefilter("ignore", fd.AccuracyWarning)
    for name, part in parts.items():
        if options.only in (None, name):
            part()


if __name__ == "__main__":
    main()
