import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask import delayed

import fdro_cvx as fd
from fdro_cvx._core import limits


@pytest.fixture
def small_limits(monkeypatch):
    """Limits under which a few thousand rows are too many to gather. They hold in this process only."""
    monkeypatch.setattr(limits, "SUMMARY_VALUES", 200)
    monkeypatch.setattr(limits, "SUMMARY_ROWS", 1000)


@pytest.fixture(scope="session")
def cut():
    """A frame in partitions that end at these rows. Each knows only the categories that it holds."""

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
