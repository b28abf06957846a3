"""Means over runs, with 95% intervals. Numbers are a frame of run, method, radius, measure and value."""

import numpy as np
import pandas as pd
from scipy.stats import t

from .methods import FITTED, IS, JOINT, POEM, TAYLOR
from .simulated import FIXED_RADIUS

_KEYS = ["method", "radius", "measure"]


def summary(numbers: pd.DataFrame, bootstrap: bool = False) -> pd.DataFrame:
    """The ``mean``, and the ``half`` width of Student's interval. Bootstrap runs do not average out."""
    found = numbers.groupby([*_KEYS, *numbers.columns.intersection(["rows"])], sort=False)["value"]
    half = t.ppf(0.975, found.size() - 1) * (found.std() if bootstrap else found.sem())
    return pd.DataFrame({"mean": found.mean(), "half": half}).reset_index()


def gains(numbers: pd.DataFrame, over: str = IS, radius: float = 0.0) -> pd.DataFrame:
    """Each value less that of one method in the same run."""
    reference = numbers[(numbers["method"] == over) & (numbers["radius"] == radius)]
    paired = numbers.merge(reference[["run", "measure", "value"]], on=["run", "measure"], suffixes=("", "_0"))
    return paired.assign(value=paired["value"] - paired.pop("value_0"))


def fixed_against_best(numbers: pd.DataFrame) -> pd.DataFrame:
    """Figure 1a: gains of Factored DRO at its fixed radius, and of each baseline at its best for each mix."""
    found = summary(gains(numbers))
    fixed = found[found["method"].isin([TAYLOR, FITTED]) & (found["radius"] == FIXED_RADIUS)]
    tuned = found[found["method"].isin([POEM, JOINT])]
    return pd.concat([fixed, tuned.loc[tuned.groupby(["method", "measure"], sort=False)["mean"].idxmax()]])


def slopes(numbers: pd.DataFrame) -> pd.DataFrame:
    """The slope of each mean error in the rows, on log axes, with an interval from resampling the runs."""
    found, random = [], np.random.default_rng(0)
    for (radius, measure), part in numbers.groupby(["radius", "measure"], sort=False):
        errors = part.pivot(index="run", columns="rows", values="value")
        draws = errors.to_numpy()[random.integers(len(errors), size=(1000, len(errors)))].mean(axis=1)
        means = np.array([errors.mean(), *draws])
        # The table's program is solved to about this, and an error that vanishes has no slope.
        if means.min() < 1e-7:
            continue
        slope = np.polyfit(np.log(errors.columns.to_numpy(float)), np.log(means).T, 1)[0]
        found.append({"radius": radius, "measure": measure, "mean": slope[0], "half": 1.96 * slope[1:].std()})
    return pd.DataFrame(found)
