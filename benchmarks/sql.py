"""How closely the SQL of a policy follows action_probabilities on the public trials, and how large it is.

python benchmarks/sql.py DATA [--rows 2000]
"""

import argparse
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import fdro_cvx as fd

SHIFT = {"context_set": fd.KLBall(0.05), "reward_set": fd.KLBall(0)}
# Each file's context columns, those of them that a table may see, its action and its reward.
TRIALS = {
    "ggl2008_voting": (
        ["sex", "yob", "hh_size", "g2002", "p2004"],
        ["sex", "yob", "p2004"],
        "treatment",
        "voted",
    ),
    "star_kindergarten": (
        ["gender", "race", "birthyear", "gkfreelunch", "gksurban"],
        ["race", "gkfreelunch"],
        "gkclasstype",
        "gktreadss",
    ),
    "open_bandit_men_random": (
        ["timestamp", "position", "user_feature_0", "user_feature_1"],
        ["position", "user_feature_0"],
        "item_id",
        "click",
    ),
}
# At no cost, one mailing would be best for nearly everybody, and every rule would be a constant.
COSTS = {"ggl2008_voting": {"Neighbors": 0.08, "Self": 0.045, "Hawthorne": 0.025, "Civic Duty": 0.02}}


def run(engine, people, expression):
    """The expression's value for each person."""
    query = f"SELECT {expression} FROM people ORDER BY place"
    if engine == "duckdb":
        with duckdb.connect() as database:
            database.register("people", people)
            return [value for (value,) in database.execute(query).fetchall()]
    with closing(sqlite3.connect(":memory:")) as database:
        people.to_sql("people", database, index=False)
        return [value for (value,) in database.execute(query)]


def compared(fit, people):
    """The largest error in a probability, the number of wrong draws, and the size and CPU time of the draw's SQL."""
    expected = fd.action_probabilities(fit, people).values
    actions = fit.action.values
    drawn = actions[(expected.cumsum(axis=1) > people.u.values[:, None]).argmax(axis=1)]
    figures = {"largest error": 0.0, "wrong draws": 0}
    for engine in ("sqlite", "duckdb"):
        for place in np.argsort(-expected.mean(axis=0))[:5]:
            action = actions[place]
            found = np.array(
                run(engine, people, fd.interop.to_sql(fit, action=action, dialect=engine)), float
            )
            figures["largest error"] = np.maximum(
                figures["largest error"], np.abs(found - expected[:, place]).max()
            )
        sql = fd.interop.to_sql(fit, draw="u", dialect=engine)
        start = time.process_time()
        figures["wrong draws"] += int((np.array(run(engine, people, sql)) != drawn).sum())
        figures[f"{engine} s"] = round(time.process_time() - start, 2)
    return figures | {"SQL kB": round(len(sql) / 1000, 1)}


def file_sizes(fit):
    with tempfile.TemporaryDirectory() as folder:
        paths = {"whole kB": Path(folder, "whole.nc"), "rule_only kB": Path(folder, "rule.nc")}
        for name, path in paths.items():
            fd.save(fit, path, rule_only=name != "whole kB")
        return {name: round(path.stat().st_size / 1000) for name, path in paths.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--rows", type=int, default=2_000, help="how many people the SQL is run on")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    random = np.random.default_rng(0)
    results = {}
    for name, (context, keys, action, reward) in TRIALS.items():
        frame = pd.read_csv(options.data / f"{name}.csv.xz", usecols=[*context, action, reward]).dropna(
            subset=reward
        )
        if "timestamp" in frame:
            # SQLite keeps no more than milliseconds.
            frame["timestamp"] = pd.to_datetime(frame.timestamp, format="ISO8601").dt.floor("ms")
        log = fd.BanditLog(frame, context=context, action=action, reward=reward, action_cost=COSTS.get(name))
        people = frame[context].sample(options.rows, replace=True, random_state=0)
        people = people.assign(place=range(len(people)), u=random.random(len(people)))
        for kind in (fd.Tree(), fd.Table(keys), fd.Softmax(restarts=1)):
            fit = fd.learn_policy(log, kind, **SHIFT)
            results[name, type(kind).__name__] = compared(fit, people) | file_sizes(fit)
    print(pd.DataFrame.from_dict(results, orient="index").to_string())


if __name__ == "__main__":
    main()
