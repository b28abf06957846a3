"""Logs of the shapes that users have: a trial with mixed columns and revenue, and a column of many postcodes."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fdro_cvx as fd

from .commands import RADII, run
from .measure import Row, at_most, megabytes, timed, under

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
CUSTOMER = ["recency", "history", "mens", "womens", "area", "newbie", "channel"]


def email_trial(rows: int, buyers: float, seed: int = 0) -> pd.DataFrame:
    """A trial shaped like Hillstrom's, in which about this share of the customers spend something."""
    random = np.random.default_rng(seed)
    mens = random.random(rows) < 0.55
    frame = pd.DataFrame(
        {
            "recency": random.integers(1, 13, rows),
            "history": np.maximum(random.lognormal(5, 1, rows), 29.99).round(2),
            "mens": mens.astype(int),
            "womens": (~mens | (random.random(rows) < 0.18)).astype(int),
            "area": random.choice(["rural", "suburban", "urban"], rows, p=[0.15, 0.45, 0.4]),
            "newbie": random.integers(0, 2, rows),
            "channel": random.choice(["phone", "web", "both"], rows, p=[0.44, 0.44, 0.12]),
            "mail": random.choice(["none", "mens", "womens"], rows),
        }
    )
    suits = (frame.mail == "mens") * frame.mens + (frame.mail == "womens") * frame.womens
    interest = np.exp(0.6 * suits - 0.05 * frame.recency + 0.2 * np.log(frame.history) - 0.3 * frame.newbie)
    interest /= interest.mean()
    amount = random.lognormal(4.4, 0.8, rows)
    spend = amount * interest if buyers == 1 else amount * (random.random(rows) < buyers * interest)
    return frame.assign(spend=spend.round(2))


def postcode_frame(rows: int, postcodes: int, seed: int = 0) -> pd.DataFrame:
    """A trial of three offers, whose effects differ by age and from one postcode to the next."""
    random = np.random.default_rng(seed)
    postcode = random.permutation(rows) % postcodes
    age = random.integers(18, 90, rows)
    offer = random.integers(0, 3, rows)
    score = random.normal(0, 0.7, (postcodes, 3))[postcode, offer] + (offer - 1) * (age - 50) / 40 - 1
    bought = random.logistic(size=rows) < score
    names = np.array([f"P{code:05}" for code in range(postcodes)])
    return pd.DataFrame({"postcode": names[postcode], "age": age, "offer": offer, "bought": bought * 1})


def suited(frame: pd.DataFrame, actions: object) -> float:
    """The share of customers who get a mail that suits them, which is the best that any policy can do for them."""
    return float(np.mean((actions == "mens") * frame.mens + (actions == "womens") * frame.womens))


def trees(name: str, buyers: float, folder: Path) -> Iterator[Row]:
    frame = email_trial(64_000, buyers)

    def on_new_log(call):
        # A log remembers its fitted model, so every run starts from the frame.
        return call(fd.BanditLog(frame, context=CUSTOMER, action="mail", reward="spend"), fd.Tree(), **SHIFT)

    work = f"a tree of depth 2 on 64,000 rows of {name}, with its model"
    one_fit, fit = timed(partial(on_new_log, fd.learn_policy), 3)
    if python := os.environ.get("PEERS_PYTHON"):
        ours = suited(
            frame, fit.action.values[np.asarray(fd.action_probabilities(fit, frame)).argmax(axis=1)]
        )
        frame.to_csv(folder / "trial.csv", index=False)
        for propensities in ("boosted", "constant"):
            command = [python, Path(__file__).with_name("with_econml.py"), folder / "trial.csv", propensities]
            seconds, actions = json.loads(subprocess.check_output(command).splitlines()[-1])
            yield at_most(
                f"{work} ({ours:.0%} get their best mail)",
                f"EconML, boosted rewards and {propensities} propensities ({suited(frame, np.array(actions)):.0%})",
                one_fit,
                seconds,
                1,
            )
    held_out = timed(partial(on_new_log, fd.cross_validate), 2)[0]
    yield at_most(f"`cross_validate` of the tree on {name}", "one fit", held_out, one_fit, 7)


def postcodes(folder: Path) -> Iterator[Row]:
    def learn(frame):
        log = fd.BanditLog(frame, context=["postcode", "age"], action="offer", reward="bought")
        return fd.learn_policy(log, fd.Softmax(), **SHIFT)

    few, many = (timed(partial(learn, postcode_frame(100_000, size)), 2)[0] for size in (1_000, 10_000))
    yield at_most("`Softmax` on 100,000 rows, 10,000 postcodes and an age", "1,000 postcodes", many, few, 10)
    postcode_frame(50_000, 10_000).to_csv(folder / "postcodes.csv", index=False)
    columns = ["--context", "postcode,age", "--action", "offer", "--reward", "bought"]
    peak = run("learn", folder / "postcodes.csv", *columns, *RADII)[1]
    yield under(
        "peak memory of `fdro learn` on 50,000 rows, 10,000 postcodes and an age", peak, 1e9, megabytes
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from trees("revenue with 1% buyers", 0.01, Path(name))
        yield from trees("dense revenue", 1, Path(name))
        yield from postcodes(Path(name))
