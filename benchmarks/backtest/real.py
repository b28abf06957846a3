"""Three public trials with sites: the voting letters, Tennessee's STAR, and the Pipeline Project's labs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import fdro_cvx as fd

LETTERS = ["Neighbors", "Self", "Hawthorne", "Civic Duty"]
NAMES = ("value", "advantage")


class Trial(NamedTuple):
    """The rows with a column ``site``, their roles, the actions that are tried, and the status quo."""

    frame: pd.DataFrame
    roles: dict
    actions: list
    baseline: object

    def log(self, **changes):
        return fd.BanditLog(self.frame, **(self.roles | changes))


def trials(folder):
    """Each trial by name. Voting has no column of places, so its sites are 20 ranges of 500 clusters."""
    voting = pd.read_csv(folder / "ggl2008_voting.csv.xz", skipinitialspace=True)
    voting["site"] = (voting.cluster - 1) // 500
    roles = {"context": ["sex", "p2004"], "action": "treatment", "reward": "voted", "cluster": "hh_id"}
    found = {"Voting": Trial(voting, roles, LETTERS, "Control")}
    star = pd.read_csv(folder / "star_kindergarten.csv.xz").rename(columns={"gkschid": "site"})
    star["class"] = star.gkclasstype.map({1: "small", 2: "regular", 3: "aide"})
    star["free_lunch"] = star.gkfreelunch == 1
    for subject, score in {"maths": "gktmathss", "reading": "gktreadss"}.items():
        roles = {"context": ["gender", "free_lunch"], "action": "class", "reward": score}
        found[f"STAR {subject}"] = Trial(star.dropna(subset=score), roles, ["small"], "regular")
    pipeline = pd.read_csv(folder / "pipeline_labs.csv.xz").rename(columns={"lab": "site"})
    for study, ratings in pipeline.groupby("study"):
        roles = {"context": ["gender"], "action": "condition", "reward": "rating"}
        found[f"Pipeline {study}"] = Trial(ratings, roles, ["higher"], "lower")
    return found


def real_sites(folder):
    """How often the bounds held at left-out sites, and their margin over hindsight's."""
    records = []
    for name, trial in trials(folder).items():
        log = trial.log()
        for action in trial.actions:
            result = fd.backtest(log, action, by="site", baseline=trial.baseline)
            record = {"comparison": f"{name}: {action}", "sites": result.sizes["site"]}
            record |= {"gain": result.nominal_advantage.item(), "gain bound": result.advantage_bound.item()}
            for figure in NAMES:
                shown = result[f"site_{figure}"].values
                margin = shown.mean() - result[f"site_{figure}_bound"].values.mean()
                record[f"{figure} held"] = result[f"site_{figure}_held"].sum().item()
                record[f"{figure} margin"] = margin / (shown.mean() - np.quantile(shown, 0.1))
            records.append(record)
    table = pd.DataFrame(records).set_index("comparison")
    print(f"Bounds at 90%. A margin is a multiple of hindsight's.\n{table.round(3).to_string()}")
    total = table.sites.sum()
    for figure in NAMES:
        held = table[f"{figure} held"].sum()
        margins = table[f"{figure} margin"][table.sites >= 20]
        print(
            f"The {figure}'s bound held at {held} of {total} sites ({held / total:.1%}). With 20 sites or more, its "
            f"margin was {margins.mean():.2f} on average, and from {margins.min():.2f} to {margins.max():.2f}."
        )


def _learning_problems(folder):
    """For each trial, a log in which the actions cost about what they gain, and a budget for a third of the people.

    Without a cost, one action is best for everybody, and every way of learning finds it.
    """
    found = trials(folder)
    voting = found["Voting"]
    columns = ["sex", "p2000", "p2002", "p2004"]
    counts = voting.frame.groupby(["site", *columns, "treatment", "voted"]).size().reset_index(name="n")
    roles = voting.roles | {"context": columns, "cluster": None, "count": "n"}
    problems = {"Voting": (Trial(counts, roles, LETTERS, "Control"), dict.fromkeys(LETTERS, 0.07))}
    problems["STAR maths"] = found["STAR maths"], {"small": 7.0}
    problems["STAR reading"] = found["STAR reading"], {"small": 5.0}
    problems["Pipeline tipper"] = found["Pipeline tipper"], {"higher": 0.7}
    for name, (trial, cost) in problems.items():
        yield name, trial, trial.log(action_cost=cost), []
        yield f"{name}, budget", trial, trial.log(), [fd.Budget(dict.fromkeys(cost, 1), 1 / 3)]


def _worst_tenth(figures):
    """The mean of the lowest tenth along the last axis, of at least two sites."""
    return np.sort(figures)[..., : max(round(figures.shape[-1] / 10), 2)].mean(axis=-1)


def _paired(robust, plain, random):
    """The difference in the sites' mean and in their worst tenth, each with a bootstrap error over the sites."""
    draws = random.integers(len(plain), size=(1000, len(plain)))
    parts = []
    for summary in (lambda figures: figures.mean(axis=-1), _worst_tenth):
        error = np.std(summary(robust[draws]) - summary(plain[draws]))
        parts.append(f"{summary(robust) - summary(plain):+.4f} ± {error:.4f}")
    return parts


def robust_against_plain(folder):
    """What a Table learned with radii gains at left-out sites over one learned with none.

    The radii are fixed beforehand, since radii that were tuned on the sites would have seen them.
    """
    shift = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
    ways = {"value": shift, "advantage": shift | {"objective": "advantage", "effect_set": fd.KLBall(0.001)}}
    random = np.random.default_rng(0)
    records = []
    for name, trial, log, constraints in _learning_problems(folder):
        common = {"by": "site", "baseline": trial.baseline, "constraints": constraints}
        plain = fd.backtest(log, fd.Table(), **common)
        for figure, way in ways.items():
            robust = fd.backtest(log, fd.Table(), **common, **way)
            sites = np.intersect1d(robust.site, plain.site)
            both = (result[f"site_{figure}"].sel(site=sites).values for result in (robust, plain))
            records.append([name, figure, plain.nominal_advantage.item(), *_paired(*both, random)])
    columns = ["trial", "learned for, and judged on", "plain gain", "mean", "worst tenth"]
    table = pd.DataFrame(records, columns=columns).round(4)
    print(
        f"Robust less plain learning at left-out sites, ± one standard error\n{table.to_string(index=False)}"
    )
