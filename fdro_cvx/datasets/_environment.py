"""What the simulated environments share: drawing actions, and integrating a policy's reward."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Floats
from .._core.checks import suggestion, whole_number
from .._core.limits import ROWS, refuse_above
from .._data.contexts import Contexts


def generator(seed: int) -> np.random.Generator:
    """The random numbers of one seed."""
    return np.random.default_rng(whole_number(seed, "seed"))


def row_count(rows: int) -> int:
    """A checked number of rows to draw."""
    rows = whole_number(rows, "rows", least=1)
    refuse_above(ROWS, rows, "rows", "Draw several smaller samples with different seeds.")
    return rows


def shares(values: Any, name: str, size: int) -> Floats:
    """``size`` probabilities that sum to one."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a list of {size} numbers, not {values!r}.") from None
    if array.shape != (size,) or not (array >= 0).all() or abs(array.sum() - 1) > 1e-9:
        raise ValueError(f"{name} must be {size} shares, none negative, that sum to 1, not {values!r}.")
    return array / array.sum()


def require_columns(frame: pd.DataFrame, names: list[str], source: str = "frame") -> None:
    """Raise unless the frame has all these columns."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}.")
    for name in names:
        if name not in frame:
            raise ValueError(f"{source} has no column {name!r}. {suggestion(name, frame.columns)}")


def even_points(names: list[str]) -> pd.DataFrame:
    """16,384 Sobol points in the unit cube, each moved to the middle of its cell."""
    from scipy.stats import qmc

    points = qmc.Sobol(len(names), scramble=False).random_base2(14)
    return pd.DataFrame(points + 0.5 / len(points), columns=names)


def policy_means(policy: Any, frame: pd.DataFrame, actions: Any, logging: Floats, means: Floats) -> Floats:
    """The policy's mean reward in each row of a frame of contexts, given the true ``means`` (row, action)."""
    from .._factored import context_values
    from .._policies.given import policy_table

    contexts, context = Contexts.distinct(frame)
    logging_table = np.broadcast_to(logging, (contexts.size, len(actions)))
    return context_values(policy_table(policy, contexts, actions, logging_table)[context], means)
