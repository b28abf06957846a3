"""Logs of the shapes that users have: a trial with mixed columns and revenue, and a column of many postcodes."""

import numpy as np
import pandas as pd

import fdro_cvx as fd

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
