"""The regret of a Softmax, and the error of the reward models, when one context column has outliers or skew.

python benchmarks/outliers.py [--runs 3] [--rows 4000] [--seed 200]

Calling is best where a score of a hidden quantile and of a clean second column is positive. The log shows
the quantile only through the column of the setting. Regret is against the best action for each of 5,000 new
people, and a coin's is about 0.14. A model's error is the root mean square of its Q on the logged contexts.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.stats import expon, lomax, norm, t
from sklearn.linear_model import LogisticRegression

import fdro_cvx as fd

STILL = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}


def spoiled(values, sentinel, share):
    """The values with a sentinel in a share of the first rows, and in one at least."""
    return np.where(np.arange(len(values)) < max(1, share * len(values)), sentinel, values)


def days(quantile):
    return np.datetime64("2021-01-01") + (1000 * quantile).astype("timedelta64[D]")


def centred(quantile):
    return 3.5 * (quantile - 0.5)


# Each setting gives the column and its part of the score, from the hidden quantile.
SETTINGS = {
    "normal": lambda u: (norm.ppf(u), norm.ppf(u)),
    "uniform": lambda u: (u, centred(u)),
    "exponential": lambda u: (expon.ppf(u), expon.ppf(u) - 1),
    "one value of 999999": lambda u: (spoiled(20 + 60 * u, 999_999, 0), centred(u)),
    "-999 in 4%": lambda u: (spoiled(norm.ppf(u, 40, 9), -999, 0.04), norm.ppf(u)),
    "1900-01-01 in 2%": lambda u: (spoiled(days(u), np.datetime64("1900-01-01"), 0.02), centred(u)),
    "log-normal (2), score in its log": lambda u: (np.exp(2 * norm.ppf(u)), norm.ppf(u)),
    "log-normal (1), score in itself": lambda u: (np.exp(norm.ppf(u)), np.exp(norm.ppf(u)) - 1.3),
    "Pareto (0.8)": lambda u: (lomax.ppf(u, 0.8), centred(u)),
    "Cauchy": lambda u: (t.ppf(u, 1), norm.ppf(u)),
    "95% zeros": lambda u: (lomax.ppf(np.maximum(20 * u - 19, 0), 1), np.where(u > 0.95, 3, -0.5)),
}


def people(setting, rows, random):
    """The contexts, and each one's chance of success with a call. With mail it is one minus that."""
    column, score = SETTINGS[setting](random.random(rows))
    other = random.normal(size=rows)
    return pd.DataFrame({"x": column, "other": other}), 0.5 + 0.2 * np.tanh(score + 0.7 * other)


def run(setting, rows, seed):
    random = np.random.default_rng(seed)
    frame, chance = people(setting, rows, random)
    called = random.random(rows) < 0.5
    frame["sent"] = np.where(called, "call", "mail")
    frame["won"] = random.random(rows) < np.where(called, chance, 1 - chance)
    log = fd.BanditLog(frame, context=["x", "other"], action="sent", reward="won")
    new, truth = people(setting, 5000, random)
    call = fd.action_probabilities(fd.learn_policy(log, fd.Softmax(), **STILL), new).sel(action="call").values
    found = {"regret": np.mean(np.maximum(truth, 1 - truth) - call * truth - (1 - call) * (1 - truth))}
    in_order = pd.Series(chance, frame["other"])
    for name, model in {"fitted": "fitted", "logistic": LogisticRegression(), "taylor": "taylor"}.items():
        q = fd.evaluate_policy(log, "call", reward_model=model, **STILL).q_value.sel(action="call")
        found[name] = np.sqrt(np.mean((q.values - in_order[q["other"].values].to_numpy()) ** 2))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for setting in SETTINGS:
        runs = pd.DataFrame(run(setting, options.rows, options.seed + each) for each in range(options.runs))
        print(f"{setting:34}", *(f"{name} {mean:.4f}" for name, mean in runs.mean().items()), flush=True)
