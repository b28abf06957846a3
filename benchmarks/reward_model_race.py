"""Race the built-in reward model against tuned scikit-learn pipelines, on simulations and real trials.

python benchmarks/reward_model_race.py DATA_FOLDER [--only NAME ...]

The folder holds ggl2008_voting, star_kindergarten, pipeline_labs and scene, each as .csv.xz. Their sources
are the GitHub repositories grf-labs/maq, gsbDBI/ExperimentData, ying531/awesome-replicability-data and
tsoumakas/mulan. The Pipeline file is an extract of three experiments, with two conditions of each.

The rivals are a penalised spline model and boosted trees, each tuned by a three-fold grid search. "tuned"
is whichever of the two that search prefers, as a default would have to choose.

The built-in model wins a data set if its squared error is below that of "tuned" by more than two standard
errors of the paired difference, and loses it if the error is as far above. It is worth keeping if it wins
more sets than it loses, loses no more real sets than it wins, and takes no more CPU time in all.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from causaldata import social_insure, thornton_hiv
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer, StandardScaler
from threadpoolctl import threadpool_limits

import fdro_cvx as fd
from fdro_cvx._data.contexts import Contexts
from fdro_cvx._rewards.conditional import fit_conditional
from fdro_cvx.datasets import Simulation, load_scene

RUNS = 5
ROWS = 5_000
RADIUS = 0.1
PENALTIES = np.geomspace(0.3, 1000, 6)
# The rivals treat a number with this few values as a label, and multiply no label with more levels.
FEW_VALUES = 10


@dataclass(frozen=True)
class Split:
    """Rows to fit and rows to test, with the contexts, ``action`` (numbered from 0) and ``reward``.

    A simulation adds the true mean and Q of each test row's contexts, as tables (row, action).
    """

    train: pd.DataFrame
    test: pd.DataFrame
    mean: np.ndarray | None = None
    q: np.ndarray | None = None

    @property
    def context(self):
        return list(self.train.columns.drop(["action", "reward"]))

    @property
    def binary(self):
        return self.train["reward"].nunique() == 2


# Data sets. Each yields RUNS splits.


def paper_simulation(rewards):
    world = Simulation(rewards)
    for seed in range(RUNS):
        train, test = (world.sample(ROWS, seed=2 * seed + part).drop(columns="propensity") for part in (0, 1))
        yield Split(
            train, test, world.mean_reward(test).values, world.q_value(test, reward_radius=RADIUS).values
        )


def friedman(x):
    """Friedman's first function, with the columns rotated one place for each of three actions."""
    rotations = (np.roll(x, action, axis=1).T for action in range(3))
    return (
        np.column_stack(
            [
                10 * np.sin(np.pi * z[0] * z[1]) + 20 * (z[2] - 0.5) ** 2 + 10 * z[3] + 5 * z[4]
                for z in rotations
            ]
        )
        / 5
    )


def steps(x):
    """Boxes in two and three columns, which suit trees."""
    shared = 1.0 * (x[:, 0] > 0.5) * (x[:, 1] > 0.3)
    box = 2.0 * (x[:, 2] > 0.4) * (x[:, 3] > 0.4) * (x[:, 4] < 0.7)
    return shared[:, None] + np.column_stack([np.zeros(len(x)), box, 1.0 * (x[:, 2] < 0.25)])


def with_normal_noise(means):
    for seed in range(RUNS):
        random = np.random.default_rng(seed)
        x = random.random((2 * ROWS, 6))
        mean = means(x)
        action = random.integers(3, size=len(x))
        frame = (
            pd.DataFrame(x).add_prefix("x").assign(action=action, reward=random.normal(taken(mean, action)))
        )
        yield Split(frame[:ROWS], frame[ROWS:], mean[ROWS:], mean[ROWS:] - np.sqrt(2 * RADIUS))


def tidy(frame, numbers, labels, action, reward):
    """The named columns of the rows with an action and a reward, shuffled."""
    frame = frame.dropna(subset=[action, reward]).sample(frac=1, random_state=0)
    columns = {name: frame[name].astype(float) for name in numbers}
    columns |= {name: frame[name].map("level {}".format) for name in labels}
    return pd.DataFrame(columns).assign(
        action=pd.factorize(frame[action])[0], reward=frame[reward].astype(float)
    )


def in_folds(frame):
    for train, test in KFold(RUNS).split(frame):
        yield Split(frame.iloc[train], frame.iloc[test])


def voting(folder):
    """One voter from each household. Each run has its own fifth of them, and tests on all but ROWS."""
    voters = (
        pd.read_csv(folder / "ggl2008_voting.csv.xz").sample(frac=1, random_state=0).drop_duplicates("hh_id")
    )
    voters["voted"] = voters["voted"] == "Yes"
    labels = ["sex", "g2000", "g2002", "p2000", "p2002", "p2004"]
    for split in in_folds(tidy(voters, ["yob", "hh_size"], labels, "treatment", "voted")):
        yield Split(split.test[:ROWS], split.test[ROWS:])


def star(folder):
    pupils = pd.read_csv(folder / "star_kindergarten.csv.xz")
    pupils["born"] = pupils["birthyear"] + pupils["birthmonth"] / 12
    labels = ["gender", "race", "gkfreelunch", "gksurban", "gkschid"]
    return in_folds(tidy(pupils, ["born"], labels, "gkclasstype", "gktmathss"))


def pipeline(folder):
    ratings = pd.read_csv(folder / "pipeline_labs.csv.xz")
    return in_folds(tidy(ratings, [], ["study", "lab", "gender"], "condition", "rating"))


def scene(folder):
    images = pd.concat(bandit.sample() for bandit in load_scene(folder / "scene.csv.xz"))
    return in_folds(tidy(images.reset_index(), ["x1", "x2", "x3"], ["group"], "action", "reward"))


def hiv_results():
    people = thornton_hiv.load_pandas().data
    return in_folds(tidy(people, ["distvct", "age"], ["hiv2004", "villnum"], "any", "got"))


def insurance():
    farmers = social_insure.load_pandas().data
    farmers["offer"] = 2 * farmers["default"] + farmers["intensive"]
    numbers = ["age", "agpop", "ricearea_2010", "disaster_prob", "risk_averse", "pre_takeup_rate"]
    return in_folds(tidy(farmers, numbers, ["male", "literacy", "village"], "offer", "takeup_survey"))


def data_sets(folder):
    simulated = {
        "bernoulli": partial(paper_simulation, "bernoulli"),
        "gaussian": partial(paper_simulation, "gaussian"),
        "friedman": partial(with_normal_noise, friedman),
        "steps": partial(with_normal_noise, steps),
    }
    in_files = {read.__name__: partial(read, folder) for read in (voting, star, pipeline, scene)}
    return simulated | in_files | {"hiv": hiv_results, "insurance": insurance}


# Contestants. Each returns the mean of each test row's contexts (row, action), its Q, and a search's score.


def built_in(split):
    log = fd.BanditLog(split.train, context=split.context, action="action", reward="reward")._data
    model = fit_conditional(log.rows, log.contexts, len(log.actions))
    outcomes, probability = model.predict(Contexts.like(split.test, split.context, log.contexts.numeric))
    return (outcomes * probability).sum(axis=-1), lambda: worst_means(outcomes, probability), np.nan


class SplineFeatures(TransformerMixin, BaseEstimator):
    """Splines, lines and indicators, and optionally products of two columns: shared, and for each action.

    ``by_action`` scales the actions' own copies, and so sets how much more they are penalised.
    """

    def __init__(self, pairs=False, by_action=1.0):
        self.pairs = pairs
        self.by_action = by_action

    def fit(self, frame, reward=None):
        contexts = frame.drop(columns="action")
        few = [name for name in contexts if contexts[name].nunique() <= FEW_VALUES]
        numbers = [name for name in contexts.select_dtypes("number") if name not in few]
        many = [name for name in contexts if name not in few + numbers]
        indicators = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
        line = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        spline = make_pipeline(SimpleImputer(), SplineTransformer(n_knots=5, knots="quantile"))
        parts = [(spline, numbers), (indicators, many)]
        self.plain_ = make_column_transformer((line, numbers), (indicators, few)).fit(contexts)
        self.rest_ = make_column_transformer(*parts).fit(contexts)
        products = PolynomialFeatures(interaction_only=True, include_bias=False)
        self.products_ = make_pipeline(products, VarianceThreshold()).fit(self.plain_.transform(contexts))
        self.actions_ = frame["action"].max() + 1
        return self

    def transform(self, frame):
        plain = self.plain_.transform(frame)
        if self.pairs:
            plain = np.hstack([plain, 0.5 * self.products_.transform(plain)[:, plain.shape[1] :]])
        shared = np.hstack([plain, self.rest_.transform(frame)])
        action = np.eye(self.actions_)[frame["action"]]
        separate = (action[:, :, None] * shared[:, None, :]).reshape(len(frame), -1)
        # The factor leaves each action's mean all but unpenalised.
        return np.hstack([10 * action, shared, self.by_action * separate])


def splines(split):
    if split.binary:
        last, penalty = LogisticRegression(solver="newton-cg"), {"last__C": 1 / PENALTIES}
    else:
        last, penalty = Ridge(), {"last__alpha": PENALTIES}
    grid = {"features__pairs": [False, True], "features__by_action": [0.3, 1.0]} | penalty
    return searched(split, Pipeline([("features", SplineFeatures()), ("last", last)]), grid)


def boosting(split):
    labels = [name for name in split.train if name == "action" or split.train[name].dtype.kind not in "iuf"]
    kind = HistGradientBoostingClassifier if split.binary else HistGradientBoostingRegressor
    trees = kind(max_iter=500, early_stopping=True, categorical_features=labels, random_state=0)
    return searched(split, trees, {"max_leaf_nodes": [4, 8, 24], "min_samples_leaf": [20, 80]})


def searched(split, estimator, grid):
    """Tune and fit a rival. Its Q is told the true family: Bernoulli, or normal with one variance."""
    scoring = "neg_brier_score" if split.binary else "neg_mean_squared_error"
    search = GridSearchCV(estimator, grid, scoring=scoring, cv=3, error_score="raise")
    search.fit(split.train.drop(columns="reward"), split.train["reward"])
    rows = split.test.drop(columns="reward")
    each_action = [rows.assign(action=action) for action in range(split.train["action"].max() + 1)]
    if split.binary:
        mean = np.column_stack([search.predict_proba(frame)[:, 1] for frame in each_action])
        return mean, lambda: worst_means([0, 1], np.dstack([1 - mean, mean])), search.best_score_
    mean = np.column_stack([search.predict(frame) for frame in each_action])
    return mean, lambda: mean - np.sqrt(-search.best_score_ * 2 * RADIUS), search.best_score_


def worst_means(outcomes, probability):
    values = np.broadcast_to(outcomes, probability.shape)
    return fd.worst_case(values, fd.KLBall(RADIUS), nominal=probability, distribution=False).value.values


# The race


def taken(table, action):
    return table[np.arange(len(table)), action]


def measured(contestant, split):
    """Each test row's squared error, the mean squared error of Q, the CPU seconds and the search's score.

    The error is from the true means where they are known, and else from the row's reward.
    """
    start = time.process_time()
    mean, q, score = contestant(split)
    found = {"seconds": time.process_time() - start, "score": score, "q": np.nan}
    if split.mean is None:
        return found | {"errors": (taken(mean, split.test["action"]) - split.test["reward"].to_numpy()) ** 2}
    return found | {"errors": ((mean - split.mean) ** 2).mean(axis=1), "q": np.mean((q() - split.q) ** 2)}


def one_run(split):
    found = {each.__name__: measured(each, split) for each in (built_in, splines, boosting)}
    rivals = [found["splines"], found["boosting"]]
    preferred = max(rivals, key=lambda rival: rival["score"])
    return found | {"tuned": preferred | {"seconds": sum(rival["seconds"] for rival in rivals)}}


def standard_error(differences):
    """Of the mean paired difference: the larger of that between rows and that between runs."""
    between_rows = pd.Series(np.concatenate(differences)).sem()
    return max(between_rows, pd.Series([run.mean() for run in differences]).sem())


def summary(runs):
    """A row for each contestant. Its excess is its mean squared error over the built-in model's, in percent."""
    reference = np.concatenate([run["built_in"]["errors"] for run in runs]).mean()
    rows = {}
    for name in runs[0]:
        differences = [run[name]["errors"] - run["built_in"]["errors"] for run in runs]
        rows[name] = {
            "rms error": np.sqrt(np.concatenate([run[name]["errors"] for run in runs]).mean()),
            "excess": 100 * np.concatenate(differences).mean() / reference,
            "its standard error": 100 * standard_error(differences) / reference,
            "rms error of Q": np.sqrt(np.mean([run[name]["q"] for run in runs])),
            "seconds": np.mean([run[name]["seconds"] for run in runs]),
        }
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--only", nargs="+", choices=list(data_sets(None)), metavar="NAME")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Found unknown categories")
    for name, splits in data_sets(options.data).items():
        if options.only and name not in options.only:
            continue
        with threadpool_limits(1):
            table = summary([one_run(split) for split in splits()])
        excess, error = table.loc["tuned", ["excess", "its standard error"]]
        verdict = "wins" if excess > 2 * error else "loses" if excess < -2 * error else "ties"
        print(f"{name}: the built-in model {verdict}", table.round(4).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
