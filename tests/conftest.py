import gc
import importlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fdro_cvx as fd


def pytest_collection_finish():
    """Collect garbage rarely, as the commands do: each time, Python scans the libraries' million objects."""
    gc.freeze()
    gc.set_threshold(100_000)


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


@pytest.fixture(scope="session")
def cut():
    """A frame in partitions that end at these rows. Each knows only the categories that it holds."""

    import dask.dataframe as dd
    from dask import delayed

    def piece(frame):
        names = frame.select_dtypes("category")
        return frame.assign(**{name: frame[name].cat.remove_unused_categories() for name in names})

    def partition(frame, *ends):
        pieces = [piece(frame.iloc[a:b]) for a, b in zip([0, *ends], [*ends, None], strict=True)]
        return dd.from_delayed([delayed(each) for each in pieces], meta=frame.head(0), verify_meta=False)

    return partition


@pytest.fixture(scope="session")
def sales():
    """Skewed spending, often zero, with half of the rows in one pair and one pair never logged."""

    def draw(rows):
        random = np.random.default_rng(1)
        area = np.sort(random.choice(["city", "coast", "farm"], rows, p=[0.6, 0.3, 0.1]))
        offer = np.where(random.random(rows) < 0.8, "none", random.choice(["gift", "coupon", "none"], rows))
        offer[(area == "farm") & (offer == "gift")] = "coupon"
        age = random.uniform(18, 80, rows)
        lift = np.select([offer == "gift", offer == "coupon"], [(age - 45) / 30, (45 - age) / 40], 0.0)
        spend = np.exp(lift + (area == "coast") / 2 + random.normal(size=rows) / 2) * (
            random.random(rows) < 0.8
        )
        columns = {"area": pd.Categorical(area), "age": age, "offer": offer, "spend": spend}
        return pd.DataFrame(columns | {"n": random.integers(0, 4, rows), "w": random.uniform(0.5, 2, rows)})

    return draw


@pytest.fixture
def logs(sales, cut):
    """The same rows as a log in partitions, some of them empty, and as one in memory."""

    def make(change=lambda frame: frame, **options):
        options = {"context": ["area"], "action": "offer", "reward": "spend"} | options
        frame = change(sales(3000))
        parts = fd.BanditLog(cut(frame, 0, 1, 800, 800, 2000), **options)
        assert "in 6 partitions" in repr(parts)
        return parts, fd.BanditLog(frame, **options)

    return make


@pytest.fixture(scope="session")
def same():
    """Assert that two results agree to 1e-9, in their attributes too."""

    def check(found, expected):
        xr.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        assert found.attrs == expected.attrs

    return check


@pytest.fixture
def fdro(cli, monkeypatch, capsys, tmp_path, trial):
    """Run a command in a folder that holds the trial, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FDRO_TRACEBACK", raising=False)
    trial.to_csv("log.csv", index=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["fdro", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    thresholds = gc.get_threshold()
    yield run
    gc.set_threshold(*thresholds)


# The fixtures below are the only way by which tests of the contract reach private names.


@pytest.fixture
def small_limits(monkeypatch):
    """Limits under which a few thousand rows are too many to gather. They hold in this process only."""
    monkeypatch.setattr("fdro_cvx._core.limits.SUMMARY_VALUES", 200)
    monkeypatch.setattr("fdro_cvx._core.limits.SUMMARY_ROWS", 1000)


@pytest.fixture
def small_runs(monkeypatch):
    """Several regrouped partitions, and pairs on both sides of the size at which the jackknife ends."""
    monkeypatch.setattr("fdro_cvx._dask.rows._ROWS", 1100)
    monkeypatch.setattr("fdro_cvx._inference.intervals.pair_errors.LARGE_PAIR", 1000)


@pytest.fixture
def no_figures(monkeypatch):
    """Reports without figures, for tests of their text, in which drawing would take nearly all of the time."""
    monkeypatch.setattr("fdro_cvx._report.figures._image", lambda *_: "data:,")


@pytest.fixture(scope="session")
def cli():
    """The module of the command line, with its Typer ``app`` and its ``main``."""
    return importlib.import_module("fdro_cvx._cli.app")


@pytest.fixture(scope="session")
def read_table():
    """The reader of a file's table, which ``read_log`` and the commands share."""
    return importlib.import_module("fdro_cvx._data.reading.read").read_table


@pytest.fixture(scope="session")
def contents():
    """What a log in memory has read, which no public call gives back."""

    def look(log):
        data = log._data
        return SimpleNamespace(
            column=data.column,
            numeric=data.contexts.numeric,
            actions=data.actions,
            costs=data.cost,
            notes=data.notes,
            action_codes=data.rows.action,
            rewards=data.rows.reward,
            propensities=data.rows.propensity,
        )

    return look
