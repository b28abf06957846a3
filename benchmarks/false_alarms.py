"""How often the warnings of no overlap and of a model that disagrees with the log are raised, rightly and wrongly.

python benchmarks/false_alarms.py [DATA_FOLDER] [--only overlap|models|trials]

The folder holds ggl2008_voting, star_kindergarten, pipeline_labs and open_bandit_men_random, each as .csv.xz.
`reward_model_race.py` names the sources of the first three, and the last is from st-tech/zr-obp on GitHub.

The overlap needs no model, so it is measured without fitting one. A simulated log counts as an alarm if the
warning is raised for any policy that gives one action to everybody.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

import fdro_cvx as fd
from fdro_cvx._rewards.layout import Layout
from fdro_cvx._rewards.overlap import overlap_of
from fdro_cvx._rewards.registry import unchecked_rewards
from fdro_cvx._rewards.warnings import warn_of_no_overlap

RANDOMISED_RUNS = 100
FAULTY_RUNS = 25
MODEL_RUNS = 20
TRIAL_MODELS = ["fitted", Ridge()]


def people(random, rows, numbers=5, labels=12):
    """Correlated normal columns, a skewed income, an age in years, and two columns of labels."""
    normal = random.normal(size=(rows, numbers)) + 0.5 * random.normal(size=(rows, 1))
    shares = 1 / np.arange(3, labels + 3)
    return (
        pd.DataFrame(normal)
        .add_prefix("x")
        .assign(
            income=random.lognormal(10, 1.5, rows),
            age=random.integers(18, 80, rows),
            city=pd.Categorical(random.choice(labels, rows, p=shares / shares.sum())),
            member=random.random(rows) < 0.3,
        )
    )


def log_of(frame, action, reward=0.0, **roles):
    """A log of these contexts. Each of the roles is given as a column of values."""
    columns = frame.assign(action=action, reward=reward, **roles)
    return fd.BanditLog(
        columns, context=list(frame), action="action", reward="reward", **{n: n for n in roles}
    )


def untried_shares(log):
    """The share of decisions that is warned of, for each policy that gives one action to everybody."""
    data = log._data
    layout = Layout.of_log(data)
    overlap = overlap_of(data.rows, data.contexts, data.actions)
    tables = (np.broadcast_to(row, layout.shape) for row in np.eye(len(data.actions)))
    return np.array([warn_of_no_overlap(overlap, layout, table) for table in tables])


def disagrees(log, model):
    return unchecked_rewards(log._data, model).mismatch is not None


# Simulated assignments


def randomised(rows, chances, **columns):
    return lambda random: log_of(
        people(random, rows, **columns), random.choice(len(chances), rows, p=chances)
    )


def counted_and_weighted(random):
    frame = people(random, 6000)[["age", "city", "member"]].assign(action=random.integers(3, size=6000))
    cells = frame.value_counts().loc[lambda count: count > 0].reset_index()
    weight = random.lognormal(0, 1, len(cells))
    return log_of(cells[["age", "city", "member"]], cells.action, count=cells["count"], weight=weight)


def by_cluster(random):
    """Sixty clusters of very unequal sizes, which share their first three columns."""
    cluster = random.choice(60, 3000, p=random.dirichlet(np.ones(60)))
    frame = people(random, 3000)
    frame[["x0", "x1", "x2"]] = random.normal(size=(60, 3))[cluster]
    return log_of(frame, random.integers(2, size=60)[cluster], cluster=cluster)


def by_stratum(random):
    frame = people(random, 5000)
    return log_of(frame, random.random(5000) < np.where(frame.member, 0.5, 0.02))


def exploring(share, rule):
    """A rule that numbers the actions from 0, with a share of the decisions made at random."""

    def draw(random):
        frame = people(random, 5000)
        greedy = rule(frame)
        explored = random.integers(greedy.max() + 1, size=5000)
        return log_of(frame, np.where(random.random(5000) < share, explored, greedy))

    return draw


RANDOMISED = {
    "200 rows": randomised(200, [0.5, 0.5]),
    "3,000 rows": randomised(3000, [0.5, 0.5]),
    "two arms of 2%": randomised(3000, [0.02, 0.02, 0.96]),
    "60 columns": randomised(1500, [0.3, 0.7], numbers=56),
    "500 labels": randomised(3000, [0.2, 0.8], labels=500),
    "20 actions": randomised(3000, np.full(20, 0.05)),
    "counts and weights": counted_and_weighted,
    "60 randomised clusters": by_cluster,
    "50% in one stratum, 2% in the other": by_stratum,
    # The test against rare actions was set with the next two logs in view. Nothing was set on any other here.
    "a rule on two columns that explores 10%": exploring(0.1, lambda f: 2 * (f.x0 > 0) + (f.age > 40)),
    "a risk score that explores 15%": exploring(0.15, lambda f: np.digitize(f.x1 + f.x2 - f.x3, [-1, 1])),
    "a rule on labels that explores 8%": exploring(
        0.08, lambda f: 1 * (f.member | (f.city == 0) | (f.x4 > 1))
    ),
}

# Who never gets the first action.
FAULTS = {
    "a threshold, 30%": lambda f: f.income > f.income.quantile(0.7),
    "a threshold, 5%": lambda f: f.age < 21,
    "a band, 5%": lambda f: f.x2.between(0, 0.14),
    "a label, 5%": lambda f: f.city == 8,
    "two columns together, 5%": lambda f: f.member & (f.age > 69),
    "a chessboard, 50%": lambda f: (f.x0 > 0) == (f.age > 48),
    "an oblique rule, 30%": lambda f: f.x0 - f.x1 + 0.5 * f.x2 + f.age / 30 > 2.5,
    "an oblique rule, 5%": lambda f: f.x0 - f.x1 > 2.3,
}


def measure_overlap():
    print("No overlap, on randomised logs: the share of logs with an alarm")
    for name, draw in RANDOMISED.items():
        alarms = [untried_shares(draw(np.random.default_rng(seed))).any() for seed in range(RANDOMISED_RUNS)]
        print(f"  {name:40} {np.mean(alarms):4.0%}")
    print(
        "No overlap, in 3,000 rows with three actions: the share of logs with a warning, and of the region found"
    )
    for name, is_excluded in FAULTS.items():
        found = []
        for seed in range(FAULTY_RUNS):
            random = np.random.default_rng(seed)
            frame = people(random, 3000)
            excluded = is_excluded(frame).to_numpy()
            found.append(untried_shares(log_of(frame, random.integers(excluded, 3)))[0] / excluded.mean())
        print(f"  {name:40} {np.mean(np.array(found) > 0):4.0%} {np.mean(found):5.0%}")


# Simulated rewards

REWARDS = {
    "3% successes": lambda random, signal: random.random(len(signal)) < expit(signal - 3.7),
    "normal": lambda random, signal: random.normal(signal),
    "spending, 80% zero": lambda random, signal: (
        random.lognormal(signal) * (random.random(len(signal)) < 0.2)
    ),
}
SOUND = [
    *[(rewards, model) for rewards in REWARDS for model in ("fitted", Ridge())],
    ("3% successes", LogisticRegression()),
    ("3% successes", RandomForestClassifier(10, min_samples_leaf=20)),
    ("normal", HistGradientBoostingRegressor(max_iter=10, max_depth=3)),
    ("normal", "taylor"),
]
UNSOUND = [
    ("3% successes", LogisticRegression(class_weight="balanced")),
    ("3% successes", LogisticRegression(class_weight={1: 2})),
    ("3% successes", RandomForestClassifier(10, min_samples_leaf=20, class_weight="balanced")),
    ("spending, 80% zero", TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1)),
    ("spending, 80% zero", HuberRegressor(max_iter=20)),
]


def measure_models():
    for title, settings in {"sound": SOUND, "unsound": UNSOUND}.items():
        print(f"Disagreement of {title} models, in 2,000 rows: the share of logs with a warning")
        for rewards, model in settings:
            alarms = []
            for seed in range(MODEL_RUNS):
                random = np.random.default_rng(seed)
                frame = people(random, 2000, numbers=2)
                action = random.integers(2, size=2000)
                signal = 0.5 * frame.x0 * (2 * action - 1) + 0.3 * frame.member
                alarms.append(disagrees(log_of(frame, action, REWARDS[rewards](random, signal)), model))
            print(f"  {rewards:20} {' '.join(str(model).split())[:70]:70} {np.mean(alarms):4.0%}")


# Public trials. Each yields the name of a setting, and its log.


def voting(folder):
    voters = pd.read_csv(folder / "ggl2008_voting.csv.xz", skipinitialspace=True)
    history = ["g2000", "g2002", "p2000", "p2002", "p2004"]
    roles = {"action": "treatment", "reward": "voted"}
    for context in (["yob", "hh_size"], ["sex", *history], ["yob", "hh_size", "sex", *history]):
        for name, rows in {"all": voters, "first 10,000": voters[:10_000]}.items():
            for cluster in ("hh_id", None):
                yield (
                    f"{name}, {context}, {cluster=}",
                    fd.BanditLog(rows, context=context, cluster=cluster, **roles),
                )


def star(folder):
    pupils = pd.read_csv(folder / "star_kindergarten.csv.xz")
    pupil = ["gender", "race", "birthmonth", "birthyear", "gkfreelunch"]
    for reward in ("gktmathss", "gktreadss"):
        for context in (pupil, [*pupil, "gksurban"], [*pupil, "gkschid"]):
            labels = [name for name in context if name in ("race", "gksurban", "gkschid")]
            roles = {"context": context, "categorical": labels, "action": "gkclasstype", "reward": reward}
            for cluster in ("gktchid", None):
                log = fd.BanditLog(pupils.dropna(subset=reward), cluster=cluster, **roles)
                yield f"{reward}, {context[-1]}, {cluster=}", log


def pipeline(folder):
    for study, rows in pd.read_csv(folder / "pipeline_labs.csv.xz").groupby("study"):
        for context in (["gender"], ["lab"], ["lab", "gender"]):
            log = fd.BanditLog(
                rows, context=context, categorical=context, action="condition", reward="rating"
            )
            yield f"{study}, {context}", log


def open_bandit(folder):
    shown = pd.read_csv(folder / "open_bandit_men_random.csv.xz")
    features = [f"user_feature_{number}" for number in range(4)]
    roles = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    for context in (features[:2], features, [*features, "position"]):
        yield f"{len(context)} columns", fd.BanditLog(shown, context=context, **roles)


def measure_trials(folder):
    print("Public trials: alarms of no overlap among the policies, and of disagreement among the fits")
    for trial in (voting, star, pipeline, open_bandit):
        policies = []
        fits = []
        for name, log in trial(folder):
            shares = untried_shares(log)
            alarms = [disagrees(log, model) for model in TRIAL_MODELS]
            policies.extend(shares > 0)
            fits.extend(alarms)
            if shares.any() or any(alarms):
                data = log._data
                regions = overlap_of(data.rows, data.contexts, data.actions).descriptions
                print(f"    {name}: shares {shares}, {regions}, disagreement {alarms}")
        print(
            f"  {trial.__name__:12} {sum(policies)} of {len(policies)} policies, {sum(fits)} of {len(fits)} fits"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", choices=["overlap", "models", "trials"])
    arguments = parser.parse_args()
    parts = {"overlap": measure_overlap, "models": measure_models}
    if arguments.folder:
        parts["trials"] = lambda: measure_trials(arguments.folder)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name, measure in parts.items():
            if arguments.only in (None, name):
                measure()
    print(f"{time.process_time():.0f} seconds of CPU time")


if __name__ == "__main__":
    main()
