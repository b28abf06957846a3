import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr


@pytest.fixture(scope="session")
def public_data():
    """The path of a public data set in the folder that FDRO_DATA names."""

    def find(name):
        folder = os.environ.get("FDRO_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"{name} is not in the folder that FDRO_DATA names")
        return Path(folder) / name

    return find


@pytest.fixture(scope="session")
def cases():
    """Reference problems, with values computed in 80-digit arithmetic."""
    return lambda name: json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def hard_problem():
    """Values from 1e-9 to 1e9 with ties, masses down to 1e-12, and radii from 1e-12 to past saturation."""

    def draw(random):
        size = random.choice([2, 3, 5, 10, 30, 100])
        shapes = [random.random(size), random.normal(size=size), random.lognormal(0, 3, size)]
        values = [*shapes, random.integers(0, 4, size) * 1.0][random.integers(4)] * 10 ** random.uniform(
            -9, 9
        )
        masses = [np.ones(size), random.dirichlet(np.ones(size)), 10 ** random.uniform(-12, 0, size)]
        mass = masses[random.integers(3)]
        return values, mass / mass.sum(), 10 ** random.uniform(-12, 1.6)

    return draw


@pytest.fixture(scope="session")
def bernoulli_table():
    """A reward table written by hand, from the (context, action) chances of a reward of 1."""

    def write(means, shares, **columns):
        means = np.asarray(means, dtype=float)
        return xr.Dataset(
            {
                "reward": ("outcome", [0.0, 1.0]),
                "nominal_reward_probability": (
                    ("context", "action", "outcome"),
                    np.dstack([1 - means, means]),
                ),
                "nominal_context_probability": ("context", np.asarray(shares, dtype=float)),
            },
            {"action": list("abcdefg"[: means.shape[1]]), **{k: ("context", v) for k, v in columns.items()}},
        )

    return write


@pytest.fixture
def trial():
    """A randomised trial in which calls work on the old and mail on the young."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": random.choice(["f", "m"], 3000),
            "age": random.choice([20, 40, 60], 3000, p=[0.5, 0.3, 0.2]),
            "sent": random.choice(["call", "mail", "none"], 3000),
        }
    )
    works = np.where(frame.age > 30, frame.sent == "call", frame.sent == "mail")
    chance = 0.15 + 0.1 * (frame.sex == "f") + frame.age / 300 + 0.25 * works
    return frame.assign(voted=(random.random(3000) < chance).astype(int))
