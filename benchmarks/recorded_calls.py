"""The cases of ``record.py``: every public call, on small seeded inputs.

A case is a function of no arguments that runs in an empty folder. It uses only the public interface, so
that it runs against any commit. A case with "refused" in its name is expected to raise.
"""

import contextlib
import html
import io
import json
import re
import shlex
import warnings
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import cvxpy as cp
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import fdro_cvx as fd
from fdro_cvx import baselines, datasets, interop, plots

CASES = {}


def add(name, function, *arguments, **options):
    """Register a case. Arguments made by ``later`` are built only when it runs."""
    assert name not in CASES, name
    CASES[name] = later(function, *arguments, **options)


class later:
    """A call that is put off, whose arguments may be put off too."""

    def __init__(self, function, *arguments, **options):
        self.function = function
        self.arguments = arguments
        self.options = options

    def __call__(self):
        def built(item):
            return item() if isinstance(item, later) else item

        options = {name: built(item) for name, item in self.options.items()}
        return self.function(*map(built, self.arguments), **options)


def shared(function):
    """Cache an input of several cases. Its warnings are dropped, or they would go to whichever ran first."""

    @cache
    def quiet(*arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*arguments)

    return quiet


# Inputs


def trial(rows=900, seed=0):
    """A randomised trial with a column for every role, and rewards of every kind."""
    random = np.random.default_rng(seed)
    area = random.choice(["city", "coast", "farm"], rows, p=[0.5, 0.3, 0.2])
    age = random.choice([20, 60], rows)
    score = random.normal(size=rows)
    sent = random.choice(["call", "mail", "none"], rows, p=[0.3, 0.3, 0.4])
    works = np.where(age > 30, sent == "call", sent == "mail")
    chance = 0.25 + 0.1 * (area == "coast") + 0.3 * works + 0.2 * np.tanh(score) * (sent == "mail")
    voted = (random.random(rows) < chance).astype(int)
    return pd.DataFrame(
        {
            "area": area,
            "age": age,
            "score": score,
            "gappy": np.where(random.random(rows) < 0.1, np.nan, score),
            "sent": sent,
            "voted": voted,
            "stars": random.binomial(4, chance),
            "spend": 10 * chance + random.normal(size=rows) * (1 + works),
            "revenue": voted * random.gamma(3, size=rows),
            "p": np.where(sent == "none", 0.4, 0.3),
            "n": random.integers(0, 4, rows),
            "w": random.uniform(0.5, 2, rows),
            "home": random.integers(0, max(rows // 3, 1), rows),
            "site": random.choice(["a", "b", "c"], rows),
        }
    )


COLUMNS = {"context": ["area", "age"], "action": "sent", "reward": "voted"}
CONTINUOUS = {"context": ["area", "age", "score"]}
LOGS = {
    "binary": {},
    "loss": {"higher_is_better": False},
    "stars": {"reward": "stars"},
    "spend": {"reward": "spend"},
    "spend-loss": {"reward": "spend", "higher_is_better": False},
    "count": {"count": "n"},
    "weight": {"weight": "w", "reward": "stars"},
    "cluster": {"cluster": "home"},
    "propensity": {"propensity": "p"},
    "cost": {"action_cost": {"call": 0.2, "mail": 0.05}},
    "all-roles": {"count": "n", "weight": "w", "cluster": "home", "propensity": "p", "reward": "spend"},
    "no-context": {"context": []},
    "thin": {"rows": 40},
    "continuous": CONTINUOUS,
    "continuous-spend": CONTINUOUS | {"reward": "spend", "propensity": "p", "higher_is_better": False},
    "continuous-revenue": {"context": ["area", "gappy"], "reward": "revenue", "weight": "w"},
    "continuous-stars": CONTINUOUS | {"reward": "stars", "count": "n", "cluster": "home"},
}
SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.01)}
SWEEP = {"context_set": fd.KLBall([0, 0.1, 3]), "reward_set": fd.KLBall([0, 0.02])}
BUDGET = fd.Budget({"call": 2, "mail": 1}, 0.6)
CLASSES = {"softmax": fd.Softmax(restarts=2), "table": fd.Table(["age"]), "tree": fd.Tree()}


def make_log(kind, seed=0):
    options = COLUMNS | LOGS[kind]
    return fd.BanditLog(trial(options.pop("rows", 900), seed), **options)


def log(kind="binary", seed=0):
    return later(make_log, kind, seed)


@shared
def make_fit(name, kind):
    return fd.learn_policy(make_log(kind), CLASSES[name], **SHIFT)


def fit(name, kind="binary"):
    return later(make_fit, name, kind)


def by_age(frame):
    return np.where(frame["age"] > 30, "call", "mail")


def near_nominal(p, support):
    return {"close": cp.norm(p - support.nominal) <= 0.1}


def few_calls_to_the_old(policy, support):
    return [policy[support["age"] == 60, support.actions.index("call")] <= 0.3]


def age_distance(support):
    return abs(support["age"][:, None] - support["age"]) / 40 + 1 - np.eye(len(support.nominal))


BALLS = {
    "kl": fd.KLBall(0.1),
    "chi-square": fd.ChiSquareBall(0.2),
    "total-variation": fd.TotalVariationBall(0.1),
    "ratio": fd.RatioBound(lower=0.5, upper=2),
    "constraints": fd.Constraints(near_nominal),
    "kl-and-ratio": fd.KLBall(0.1) & fd.RatioBound(upper=1.3),
}
MEAN_AGE = fd.Moment("age", lower=38, upper=42)
CONTEXT_SETS = BALLS | {
    "wasserstein": fd.WassersteinBall(0.2, cost=age_distance),
    "group": fd.GroupShift("area"),
    "kl-and-group": fd.KLBall(0.1) & fd.GroupShift("area"),
    "chi-square-and-group": fd.ChiSquareBall(0.1) & fd.GroupShift(["age"]),
    "ratio-and-group": fd.RatioBound(upper=1.5) & fd.GroupShift("area"),
    "moment": MEAN_AGE,
    "kl-and-moments": fd.KLBall(0.2)
    & MEAN_AGE
    & fd.Moment(lambda s: s["area"] == "farm", equals=0.2, name="farm"),
}
REWARD_SETS = BALLS | {
    "wasserstein": fd.WassersteinBall(0.1),
    "kl-and-moment": fd.KLBall(1.5) & fd.Moment(lambda s: s.value == 0, upper=0.4, name="zeros"),
    "by-action": fd.KLBall(xr.DataArray([0.1, 0.0, 0.02], coords={"action": ["none", "call", "mail"]})),
    "by-column": fd.KLBall(xr.DataArray([0.1, 0.01], coords={"age": [60, 20]})),
}


# One distribution

PEOPLE = {"age": ("person", [20, 20, 60, 60, 20, 60]), "area": ("person", ["city", "farm", "coast"] * 2)}
VALUES = xr.DataArray(
    [[3, 1, 4, 1, 5, 9], [2.0, 7, 1, 8, 2, 8]], PEOPLE | {"row": ["u", "v"]}, ["row", "person"]
)
NOMINAL = xr.DataArray([0.1, 0.1, 0.2, 0.3, 0.1, 0.2], PEOPLE, ["person"])
ALONG = {"nominal": NOMINAL, "dim": "person"}


def solved_primal(uncertainty_set, higher_is_better):
    problem = fd.primal_problem(
        VALUES[0], uncertainty_set, nominal=NOMINAL, higher_is_better=higher_is_better
    )
    return {
        "value": problem.solve(solver="CLARABEL"),
        "variables": [each.name() for each in problem.variables()][:1],
    }


for name, each in CONTEXT_SETS.items():
    add(f"sets/repr/{name}", repr, each)
    for sign, higher in {"reward": True, "loss": False}.items():
        add(f"worst_case/{name}/{sign}", fd.worst_case, VALUES, each, higher_is_better=higher, **ALONG)
    add(f"worst_case/{name}/primal", fd.worst_case, VALUES[0], each, method="primal", **ALONG)
    add(f"certify/{name}", fd.certify, VALUES, each, higher_is_better=len(name) % 2 == 0, **ALONG)
for name in ("kl", "ratio", "kl-and-moments"):
    add(f"primal_problem/{name}", solved_primal, CONTEXT_SETS[name], name != "ratio")
for ball in (fd.KLBall, fd.ChiSquareBall, fd.TotalVariationBall, fd.WassersteinBall):
    add(f"worst_case/sweep/{ball.__name__}", fd.worst_case, VALUES, ball([0, 0.1, 1]), **ALONG)
add("certify/sweep", fd.certify, [0, 1, 5], fd.KLBall([0, 0.1, 9]))
add("worst_case/list", fd.worst_case, [0, 1, 1, 4], fd.KLBall(0.3), nominal=[1, 2, 0, 3], distribution=False)
add("worst_case/series", fd.worst_case, pd.Series({"a": 1.0, "b": 3.0}), fd.KLBall(0.1))
add(
    "worst_case/padded",
    fd.worst_case,
    [[0, 1, np.nan], [1, 2, 3]],
    fd.KLBall(0.1),
    nominal=[[1, 1, 0], [1, 1, 1]],
)
add("worst_case/many", fd.worst_case, np.random.default_rng(0).normal(size=(300, 8)), fd.KLBall(0.2))
add(
    "worst_case/labelled",
    fd.worst_case,
    VALUES,
    fd.KLBall(xr.DataArray([0.3, 0.1], {"row": ["v", "u"]})),
    **ALONG,
)
add("worst_case/chunked", fd.worst_case, later(VALUES.chunk, row=1), fd.KLBall([0.1, 0.2]), **ALONG)
add("worst_case/refused-empty", fd.worst_case, [0, 1], fd.KLBall(0.01) & fd.Moment("value", lower=0.9))
add("worst_case/refused-nan", fd.worst_case, [0, np.nan], fd.KLBall(0.1))
add("worst_case/refused-no-dual", fd.worst_case, [0, 1], BALLS["constraints"], method="dual")
add("worst_case/refused-number", fd.worst_case, [0, 1], 0.1)
add("sets/refused-radius", fd.KLBall, -1)


# Reward models and tables

MODELS = {
    "fitted": "fitted",
    "taylor": "taylor",
    "taylor-ridge": fd.Taylor(3, Ridge()),
    "regressor": LinearRegression(),
    "classifier": LogisticRegression(),
}
TABLE = xr.Dataset(
    {
        "reward": ("outcome", [0, 1]),
        "nominal_reward_probability": (
            ("context", "action", "outcome"),
            [[[5, 5], [8, 2]], [[8, 2], [4, 6]]],
        ),
        "nominal_context_probability": ("context", [0.2, 0.8]),
    },
    coords={"age": ("context", [20, 60]), "action": ["mail", "call"]},
)

for kind in LOGS:
    add(
        f"log/{kind}",
        lambda each: {"repr": repr(each), "rows": len(each), "context": each.context},
        log(kind),
    )
    add(f"fit_rewards/{kind}", fd.fit_rewards, log(kind))
for name, each in REWARD_SETS.items():
    add(f"worst_rewards/{name}", fd.worst_rewards, log("stars"), reward_set=each)
add("worst_rewards/sweep", fd.worst_rewards, log("spend-loss"), reward_set=SWEEP["reward_set"])
add("worst_rewards/continuous", fd.worst_rewards, log("continuous"), reward_set=fd.KLBall(0.1))
add("worst_rewards/table", fd.worst_rewards, TABLE, reward_set=fd.KLBall(0.1))
for name, each in MODELS.items():
    for kind in ("cost", "continuous", "continuous-spend", "continuous-revenue", "continuous-stars"):
        add(f"model/{name}/{kind}", fd.evaluate_policy, log(kind), "mail", reward_model=each, **SHIFT)
add("model/taylor/sweep", fd.evaluate_policy, log("stars"), "logging", reward_model="taylor", **SWEEP)
add("model/taylor/learn", fd.learn_policy, log(), fd.Tree(), reward_model="taylor", **SHIFT)
add("model/taylor/refused-table", fd.fit_rewards, log(), "taylor")
add(
    "model/taylor/refused-set",
    fd.evaluate_policy,
    log(),
    "mail",
    reward_model="taylor",
    context_set=BALLS["kl"],
    reward_set=BALLS["ratio"],
)
add(
    "model/empirical/continuous",
    fd.evaluate_policy,
    log("continuous"),
    "mail",
    reward_model="empirical",
    **SHIFT,
)
add("model/refused-name", fd.fit_rewards, log(), "forest")
for name, each in {"written": TABLE, "of-a-loss": later(fd.fit_rewards, log("loss"))}.items():
    add(f"table/{name}/evaluate", fd.evaluate_policy, each, by_age, confidence=0.9, **SHIFT)
    add(f"table/{name}/learn", fd.learn_policy, each, fd.Table([]), **SHIFT)
    add(f"table/{name}/certify", fd.certify_policy, each, "mail", **SHIFT)
    add(
        f"table/{name}/break-even",
        fd.break_even_radius,
        each,
        "mail",
        baseline="call",
        reward_set=fd.KLBall(0),
    )


# Evaluation, intervals and certificates

POLICIES = {
    "logging": "logging",
    "function": by_age,
    "labelled": xr.DataArray(
        [[0.2, 0.8, 0], [0.5, 0.25, 0.25]], {"age": [60, 20], "action": ["mail", "call", "none"]}
    ),
    "frame": lambda frame: pd.DataFrame(
        {"call": frame["age"] / 100, "mail": 0, "none": 1 - frame["age"] / 100}
    ),
} | {name: fit(name) for name in CLASSES}

for kind in LOGS:
    add(f"evaluate/log/{kind}", fd.evaluate_policy, log(kind), "logging", **SHIFT)
    add(f"interval/log/{kind}", fd.evaluate_policy, log(kind), "mail", confidence=0.9, **SHIFT)
for name, each in POLICIES.items():
    add(f"evaluate/policy/{name}", fd.evaluate_policy, log(seed=1), each, **SHIFT)
for layer, sets in {"context_set": CONTEXT_SETS, "reward_set": REWARD_SETS}.items():
    for name, each in sets.items():
        shift = SHIFT | {layer: each}
        add(f"evaluate/{layer}/{name}", fd.evaluate_policy, log("loss"), by_age, **shift)
        add(f"interval/{layer}/{name}", fd.evaluate_policy, log("stars"), by_age, confidence=0.95, **shift)
        add(f"certify_policy/{layer}/{name}", fd.certify_policy, log(), by_age, **shift)
for kind in ("binary", "spend-loss", "continuous"):
    add(f"evaluate/sweep/{kind}", fd.evaluate_policy, log(kind), by_age, **SWEEP)
    add(f"interval/sweep/{kind}", fd.evaluate_policy, log(kind), "logging", confidence=0.9, **SWEEP)
add("interval/in-sample", fd.evaluate_policy, log(), fit("tree"), confidence=0.9, **SHIFT)
add("certify_policy/sweep", fd.certify_policy, log("loss"), "mail", **SWEEP)
add("certify_policy/spend", fd.certify_policy, log("spend"), "logging", **SHIFT)
add("evaluate/refused-action", fd.evaluate_policy, log(), "visit", **SHIFT)
add("evaluate/refused-frame", fd.evaluate_policy, later(trial), "mail", **SHIFT)
add("evaluate/refused-confidence", fd.evaluate_policy, log(), "mail", confidence=95, **SHIFT)


# Learning


def reloaded(result):
    fd.save(result, "result.nc")
    return fd.load("result.nc")


for name, each in CLASSES.items():
    for kind in ("binary", "spend-loss", "all-roles", "cost", "continuous"):
        add(f"learn/{name}/{kind}", fd.learn_policy, log(kind), each, **SHIFT)
    for key in ("chi-square", "ratio", "wasserstein", "kl-and-group", "kl-and-moments"):
        add(f"learn/{name}/{key}", fd.learn_policy, log(), each, **SHIFT | {"context_set": CONTEXT_SETS[key]})
    add(f"learn/{name}/sweep", fd.learn_policy, log(), each, **SWEEP)
    add(f"learn/{name}/budget", fd.learn_policy, log(), each, constraints=[BUDGET], seed=3, **SHIFT)
    add(f"predict/{name}", fd.action_probabilities, fit(name, "continuous"), later(trial, 20, 1))
    add(f"files/{name}", reloaded, fit(name))
    add(f"files/{name}-acts", fd.action_probabilities, later(reloaded, fit(name)), later(trial, 20, 1))
add("learn/default", fd.learn_policy, log(), **SHIFT)
add(
    "learn/table/function",
    fd.learn_policy,
    log(),
    fd.Table(),
    constraints=[BUDGET, few_calls_to_the_old],
    **SHIFT,
)
add(
    "learn/table/constraints",
    fd.learn_policy,
    log(),
    fd.Table(),
    **SHIFT | {"context_set": BALLS["constraints"]},
)
add("learn/tree/deep", fd.learn_policy, log("continuous"), fd.Tree(max_depth=3, min_leaf_share=0.05), **SHIFT)
add("learn/refused-column", fd.learn_policy, log(), fd.Softmax(["height"]), **SHIFT)
add("learn/refused-function", fd.learn_policy, log(), fd.Tree(), constraints=[few_calls_to_the_old], **SHIFT)
add(
    "predict/refused-label",
    fd.action_probabilities,
    fit("softmax"),
    pd.DataFrame({"area": ["moon"], "age": [20]}),
)
add("files/sweep", reloaded, later(fd.evaluate_policy, log(), "mail", **SWEEP))
add("files/refused-missing", fd.load, "nothing.nc")


# Decisions

RIVALS = {"by age": by_age, "mail": "mail", "today": "logging"}

for kind in ("binary", "spend-loss", "all-roles", "cost", "thin", "continuous"):
    add(f"compare/{kind}", fd.compare_policies, log(kind), RIVALS, baseline="today", **SHIFT)
    add(f"cross_validate/{kind}", fd.cross_validate, log(kind), fd.Tree(max_depth=1), folds=2, **SHIFT)
    add(f"calibrate/{kind}", fd.calibrate_radii, log(kind), log(kind, seed=1))
    add(
        f"break_even/{kind}",
        fd.break_even_radius,
        log(kind),
        "mail",
        baseline="call",
        reward_set=fd.KLBall([0, 0.001]),
    )
    add(f"diagnose/{kind}", fd.diagnose, log(kind), by_age, reward_set=fd.KLBall(0.3))
add("compare/sweep", fd.compare_policies, log(), RIVALS, baseline="none", **SWEEP)
add(
    "compare/other-sets",
    fd.compare_policies,
    log("stars"),
    RIVALS,
    baseline="none",
    context_set=CONTEXT_SETS["kl-and-group"],
    reward_set=BALLS["chi-square"],
)
add(
    "cross_validate/softmax",
    fd.cross_validate,
    log("count"),
    CLASSES["softmax"],
    folds=3,
    constraints=[BUDGET],
    seed=1,
    **SHIFT,
)
add("cross_validate/by", fd.cross_validate, log(), CLASSES["table"], by="site", baseline="none", **SHIFT)
add("cross_validate/sweep", fd.cross_validate, log(), fd.Tree(), folds=2, **SWEEP)
add("calibrate/by", fd.calibrate_radii, log("stars"), by="site", policy=by_age, confidence=0.9)
add("calibrate/frame", fd.calibrate_radii, log(), later(lambda: trial(seed=1).query("score + age / 40 > 0")))
add("calibrate/refused-alone", fd.calibrate_radii, log())
add("break_even/logging", fd.break_even_radius, log(), by_age, baseline="logging", reward_set=BALLS["ratio"])
add("diagnose/alone", fd.diagnose, log("propensity"))
add("diagnose/continuous-spend", fd.diagnose, log("continuous-spend"), "logging")


# Baselines, data sets and other systems

METHODS = {
    "importance": baselines.ImportanceSampling(),
    "self-normalized": baselines.ImportanceSampling(self_normalized=True),
    "poem": baselines.POEM(0.5, clip=3),
    "joint": baselines.JointDRO(0.1),
    "doubly-robust": baselines.DoublyRobustJointDRO(0.1, folds=2),
}

for name, each in METHODS.items():
    for kind in ("propensity", "loss", "all-roles", "continuous-spend"):
        add(f"baselines/{name}/{kind}", baselines.evaluate_policy, log(kind), by_age, method=each)
    add(f"baselines/{name}/learn", baselines.learn_policy, log("propensity"), CLASSES["softmax"], method=each)
add("baselines/joint/logging", baselines.evaluate_policy, log(), "logging", method=baselines.JointDRO(0.5))
add(
    "baselines/joint/table",
    baselines.learn_policy,
    log(),
    fd.Table(),
    method=METHODS["joint"],
    constraints=[BUDGET],
)


def contents(bandit_log):
    """All that the public interface shows of a log's rows."""
    return {"repr": repr(bandit_log), "table": fd.fit_rewards(bandit_log, "empirical")}


def simulation(rewards):
    world = datasets.Simulation(rewards)
    frame = world.sample(30, mix=[0.25] * 4, seed=1)
    return {
        "sample": frame,
        "log": contents(world.log(30)),
        "mean": world.mean_reward(frame),
        "q": world.q_value(frame, reward_radius=0.1),
        "value": world.true_value(2, mix=[0.25] * 4),
    }


def reward_shift_simulation():
    world = datasets.RewardShiftSimulation()
    sample = world.sample(30, shift=0.2)
    return {
        "sample": sample,
        "log": contents(world.log(30)),
        "value": world.true_value(sample["action"][0], shift=0.2),
    }


def classification():
    bandit = datasets.ClassificationBandit(trial(60), context=["age"], label="area")
    return {
        "sample": bandit.sample(seed=1),
        "log": contents(bandit.log()),
        "value": bandit.true_value("city"),
    }


def scene():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 9, (1700, 294))).rename(columns=lambda place: f"Att{place + 1}")
    labels = ["Beach", "Sunset", "FallFoliage", "Field", "Mountain", "Urban"]
    label = np.r_[np.resize([0, 4, 5], 1150), np.resize([1, 2, 3], 550)]
    frame.join(pd.DataFrame(np.eye(6, dtype=int)[label], columns=labels)).to_csv("scene.csv", index=False)
    train, test = datasets.load_scene("scene.csv")
    return {"train": train.sample(), "test": test.sample()}


def voting():
    random = np.random.default_rng(0)
    columns = {
        "yob": [1950, 1970],
        "hh_size": [1, 2],
        "treatment": ["Control", "Civic Duty", "Hawthorne", "Self", "Neighbors"],
        "voted": [0, 1],
        "cluster": [1, 9500],
        "hh_id": range(300),
    }
    pd.DataFrame({name: random.choice(levels, 500) for name, levels in columns.items()}).to_csv("voting.csv")
    train, test = datasets.load_voting("voting.csv")
    return {"train": contents(train), "test": contents(test)}


def open_bandit():
    frame = trial(300)
    feedback = {
        "n_rounds": 300,
        "n_actions": 4,
        "context": frame[["age"]].to_numpy(),
        "position": frame["n"].to_numpy() % 2,
        "action": pd.factorize(frame["sent"])[0],
        "reward": frame["voted"].to_numpy(),
        "pscore": frame["p"].to_numpy(),
    }
    read = interop.from_open_bandit(feedback)
    return contents(read) | {
        "dist": interop.to_action_dist(fd.learn_policy(read, fd.Tree(), **SHIFT), feedback)
    }


def vowpal_wabbit():
    Path("log.vw").write_text("1:2:0.4 |user age:31 city:paris\n2:0.5:0.6 |user age:45 city:rome\n")
    return contents(interop.read_vowpal_wabbit("log.vw"))


for rewards in ("bernoulli", "gaussian"):
    add(f"datasets/{rewards}", simulation, rewards)
for function in (reward_shift_simulation, classification, scene, voting):
    add(f"datasets/{function.__name__}", function)
for function in (open_bandit, vowpal_wabbit):
    add(f"interop/{function.__name__}", function)


# Reading files

WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
}
TEXTS = {
    "semicolons": ("Zip;Sent;Voted\n02134;None;0\n02134;Mail;12,5\n\n10001;Mail;8\n", {}),
    "tabs": ("\ufeffzip\tsent\tvoted\r\n1\ta\tyes\r\nNA\tb\tno\r\n", {}),
    "dates": ("zip,sent,voted\n2024-01-02,a,1\n2024-03-04,b,0\n", {}),
    "title": (
        'My log\nzip~sent~voted\n"a~\nb"~a~1.200,5\nc~b~3\n',
        {"skiprows": 1, "sep": "~", "decimal": ","},
    ),
    "latin": ("zip,sent,voted\nété,a,1\nhiver,b,0\n", {"encoding": "cp1252"}),
    "dropped": ("zip,sent,voted\n1,a,\n2,b,0\n1,a,1\n", {"drop_missing": True, "categorical": ["zip"]}),
    "refused-missing": ("zip,sent,voted\n1,a,\n2,b,0\n", {}),
    "refused-ragged": ("zip,sent,voted\n1,a,1\n2,b,0,7\n", {}),
    "refused-column": ("zap,sent,voted\n1,a,1\n", {}),
    "refused-percent": ("zip,sent,voted\n1,a,12%\n2,b,3%\n", {}),
    "refused-empty": ("", {}),
}


def read_format(extension):
    WRITERS[extension.split(".")[0]](trial(60), f"log.{extension}")
    return contents(fd.read_log(f"log.{extension}", count="n", **COLUMNS))


def read_text(text, options):
    Path("log.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
    return contents(fd.read_log("log.csv", context=["zip"], action="sent", reward="voted", **options))


def read_folder():
    trial(200).to_parquet("log", partition_cols=["area"], basename_template="part{i}.parquet")
    return contents(fd.read_log("log", **COLUMNS))


def read_glob():
    for seed in range(2):
        trial(100, seed).to_csv(f"part{seed}.csv", index=False)
    return contents(fd.read_log("part*.csv", **COLUMNS))


for extension in (*WRITERS, "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "jsonl.gz"):
    add(f"read_log/{extension}", read_format, extension)
for name, (text, options) in TEXTS.items():
    add(f"read_log/{name}", read_text, text, options)
add("read_log/folder", read_folder)
add("read_log/glob", read_glob)
add("log/refused-propensity", fd.BanditLog, later(trial), propensity="age", **COLUMNS)


# Plots, reports and commands


def drawn(plot, *arguments, **options):
    """The words and the coordinates of a plot."""
    ax = plot(*arguments, ax=Figure().subplots(), **options)
    legend = ax.get_legend()
    texts = [*ax.texts, *ax.get_yticklabels(), *(legend.get_texts() if legend else [])]
    return {
        "words": [
            ax.get_title(),
            ax.get_title("left"),
            ax.get_xlabel(),
            ax.get_ylabel(),
            *(text.get_text() for text in texts),
        ],
        "lines": {place: line.get_xydata() for place, line in enumerate(ax.lines)},
        "bars": np.array([patch.get_patch_transform().get_matrix() for patch in ax.patches]),
        "colours": {place: each.get_array() for place, each in enumerate([*ax.images, *ax.collections])},
    }


def page_text(path):
    """The words of a report, a line for each element, without its styles and pictures."""
    page = re.sub(r"<(style|svg)\b.*?</\1>", "", Path(path).read_text(encoding="utf-8"), flags=re.DOTALL)
    return [" ".join(html.unescape(words).split()) for words in re.split(r"<[^>]*>", page) if words.strip()]


def report(result, **parts):
    fd.write_report(result, "report.html", **parts)
    return page_text("report.html")


def command(*lines):
    """Run ``fdro`` with each line in this process, and return what the last one printed and wrote."""
    main = entry_points(group="console_scripts")["fdro"].load()
    trial().to_csv("log.csv", index=False)
    trial(300, seed=1).to_csv("later.csv", index=False)
    for line in lines:
        with (
            mock.patch("sys.argv", ["fdro", *shlex.split(line)]),
            mock.patch.dict("os.environ", COLUMNS="100", FDRO_TRACEBACK=""),
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            try:
                status = main()
            except SystemExit as stop:
                status = stop.code
    return {
        "status": status,
        "out": json.loads(out.getvalue()) if "--json" in line else out.getvalue(),
        "err": err.getvalue(),
        "saved": {path.stem: fd.load(path) for path in Path().glob("*.nc")},
        "report": {path.stem: page_text(path) for path in Path().glob("*.html")},
    }


SWEPT = later(fd.evaluate_policy, log("loss"), by_age, **SWEEP)
COMPARED = later(fd.compare_policies, log(), RIVALS, baseline="today", **SHIFT)

for plot in (plots.distribution_shift, plots.policy, plots.q_values, plots.dual_curve):
    add(f"plots/{plot.__name__}", drawn, plot, later(reloaded, fit("tree")))
add("plots/by", drawn, plots.distribution_shift, fit("softmax", "continuous"), "score")
add(
    "plots/dual_curve-values",
    drawn,
    plots.dual_curve,
    later(fd.worst_case, [0, 1, 4], BALLS["kl"]),
    [0, 1, 4],
)
add("plots/value_by_radius", drawn, plots.value_by_radius, later(lambda: SWEPT().sel(reward_radius=0)))
add("plots/value_by_radius-both", drawn, plots.value_by_radius, SWEPT)
add("plots/comparison", drawn, plots.comparison, COMPARED, advantage=True)
add("report/sweep", report, SWEPT)
add("report/loaded-softmax", report, later(reloaded, fit("softmax")), comparison=COMPARED, command="fdro")
add(
    "report/thin",
    report,
    later(
        fd.evaluate_policy,
        log("thin"),
        "mail",
        context_set=CONTEXT_SETS["kl-and-moments"],
        reward_set=BALLS["ratio"],
    ),
)
add("report/baseline", report, later(baselines.evaluate_policy, log(), "mail", method=METHODS["joint"]))

FILE = "log.csv --context area,age --action sent --reward voted"
BOTH = f"{FILE} --context-radius 0.1 --reward-radius 0.01"
SAVE = f"learn {BOTH} --folds 0 --out fit.nc"
COMMANDS = {
    "demo": ["demo --json"],
    "evaluate": [f"evaluate {BOTH} --policy mail --confidence 0.9 --lower-is-better"],
    "evaluate-json": [
        f"evaluate {BOTH} --policy logging --mean age=38:42 --share area=farm=:0.22 --weight w --json"
    ],
    "evaluate-report": [
        f"evaluate {BOTH} --policy mail --baseline none --group-shift area --report out.html"
    ],
    "learn-report": [
        f"learn {BOTH} --policy-class tree --folds 2 --cluster home --out fit.nc --report out.html"
    ],
    "learn-json": [
        f"learn {BOTH} --policy-class table --policy-columns age --ratio :2 "
        "--budget 0.3 --budget-cost call=1 --folds 2 --json"
    ],
    "learn-classes": [
        "learn log.csv --context age --classes area --context-radius 0.1 --reward-radius 0 --folds 0"
    ],
    "verify": [SAVE, f"verify {BOTH} --policy fit.nc"],
    "verify-json": [f"verify {BOTH} --policy mail --action-cost mail=0.1 --json"],
    "predict": [SAVE, "predict fit.nc later.csv --seed 1"],
    "calibrate": [f"calibrate {FILE} --target later.csv"],
    "calibrate-json": [f"calibrate {FILE} --by site --policy mail --json"],
    "bad-input": [f"evaluate {BOTH} --policy visit"],
    "help": ["learn --help"],
}
for name, lines in COMMANDS.items():
    add(f"command/{name}", command, *lines)


# Dask. A column needs over 100,000 distinct values to keep its rows on the workers, a pair over 100,000
# rows to be solved there, and a log over 200,000 rows to be sampled.

PARTITIONED = {
    "counted": (900, {"count": "n"}),
    "paired": (130_000, {"context": ["age"], "reward": "spend"}),
    "paired-all-roles": (108_000, LOGS["all-roles"] | {"count": None, "higher_is_better": False}),
    "sampled": (210_000, {"context": ["score"], "propensity": "p"}),
}


@shared
def make_partitioned(kind):
    import dask.dataframe as dd

    rows, options = PARTITIONED[kind]
    frame = trial(rows)
    if kind == "paired":
        frame.loc[:105_000, ["age", "sent"]] = [20, "mail"]
    if kind == "sampled":
        frame["sent"] = frame["sent"].replace("call", "none")
        frame["p"] = np.where(frame["sent"] == "none", 0.7, 0.3)
    return fd.BanditLog(dd.from_pandas(frame, npartitions=3), **COLUMNS | options)


def thinned(function, *arguments, **options):
    """A result with every 500th context, which keeps the record of a large log small."""
    return function(*arguments, **options).isel(context=slice(None, None, 500), missing_dims="ignore")


for kind in ("counted", "paired"):
    parts = later(make_partitioned, kind)
    add(f"dask/{kind}/repr", repr, parts)
    add(f"dask/{kind}/sweep", fd.evaluate_policy, parts, "logging", **SWEEP)
    add(f"dask/{kind}/interval", fd.evaluate_policy, parts, by_age, confidence=0.9, **SHIFT)
    add(
        f"dask/{kind}/chi-square",
        fd.evaluate_policy,
        parts,
        "mail",
        confidence=0.9,
        context_set=BALLS["ratio"],
        reward_set=BALLS["chi-square"],
    )
    add(f"dask/{kind}/learn", fd.learn_policy, parts, fd.Table(), constraints=[BUDGET], **SHIFT)
    add(f"dask/{kind}/certify", fd.certify_policy, parts, "mail", **SHIFT)
    add(f"dask/{kind}/compare", fd.compare_policies, parts, {"by age": by_age}, baseline="logging", **SHIFT)
    add(
        f"dask/{kind}/break-even",
        fd.break_even_radius,
        parts,
        "mail",
        baseline="call",
        reward_set=fd.KLBall(0.001),
    )
add(
    "dask/counted/cross-validate",
    fd.cross_validate,
    later(make_partitioned, "counted"),
    fd.Tree(),
    folds=2,
    **SHIFT,
)
add("dask/counted/diagnose", fd.diagnose, later(make_partitioned, "counted"), "mail")
add(
    "dask/paired/regressor",
    fd.evaluate_policy,
    later(make_partitioned, "paired"),
    "mail",
    reward_model=LinearRegression(),
    **SHIFT,
)
add("dask/paired/refused-diagnose", fd.diagnose, later(make_partitioned, "paired"))
add(
    "dask/paired/all-roles",
    fd.evaluate_policy,
    later(make_partitioned, "paired-all-roles"),
    "mail",
    confidence=0.9,
    **SHIFT,
)

SAMPLED = later(make_partitioned, "sampled")
QUICK = SHIFT | {"reward_model": LogisticRegression()}
add("dask/sampled/repr", repr, SAMPLED)
add("dask/sampled/evaluate", thinned, fd.evaluate_policy, SAMPLED, "logging", **QUICK)
add("dask/sampled/compare", thinned, fd.compare_policies, SAMPLED, {"mail": "mail"}, baseline="none", **SHIFT)
add("dask/sampled/softmax", thinned, fd.learn_policy, SAMPLED, fd.Softmax(restarts=1), **QUICK)
add(
    "dask/sampled/tree",
    thinned,
    fd.learn_policy,
    SAMPLED,
    fd.Tree(max_depth=1),
    constraints=[fd.Budget({"mail": 1}, 0.3)],
    **QUICK,
)
add(
    "dask/sampled/refused-set", fd.evaluate_policy, SAMPLED, "mail", **QUICK | {"context_set": BALLS["ratio"]}
)
