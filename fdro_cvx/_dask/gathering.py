"""All of a partitioned log's rows in one place, where merging makes them few enough.

Rows with the total mass m and the summed squared weights s act in every mean and variance as m² / s copies of one
row with the weight s / m. So only their pair, fold, cluster and reward keep rows apart.
"""

from functools import partial

import numpy as np
import pandas as pd

from .._core import limits
from .._core.arrays import Array
from .._data.rows import Rows
from .partitions import Partitions
from .rows import Part

_SUMS = ["mass", "squares"]
_TOO_MANY = "too many"


def _merged(frames: list[pd.DataFrame | str]) -> pd.DataFrame | str:
    if any(isinstance(frame, str) for frame in frames):
        return _TOO_MANY
    frame = pd.concat(frames)
    frame = frame.groupby([name for name in frame if name not in _SUMS], as_index=False).sum()
    return frame if len(frame) <= limits.SUMMARY_ROWS else _TOO_MANY


def _of_part(rewards: bool, part: Part) -> pd.DataFrame | str | None:
    if not len(part.reward):
        return None
    if rewards and len(pd.unique(part.reward[: 2 * limits.SUMMARY_VALUES])) > limits.SUMMARY_VALUES:
        return _TOO_MANY
    keys: dict[str, Array | None] = {"pair": part.pair, "fold": part.fold, "cluster": part.cluster}
    keys["reward"] = part.reward + 0.0 if rewards else None
    mass = part.batch.mass
    sums = {"mass": mass} if part.weight is None else {"mass": mass, "squares": mass * part.weight}
    return _merged([pd.DataFrame({name: key for name, key in keys.items() if key is not None} | sums)])


def gathered_rows(parts: Partitions, actions: int, rewards: bool) -> Rows | None:
    """The merged rows, or None if they are too many. Without ``rewards``, each has the reward 0."""
    frame = parts.reduce(partial(_of_part, rewards), _merged)
    if isinstance(frame, str) or (rewards and frame["reward"].nunique() > limits.SUMMARY_VALUES):
        return None
    columns = {name: column.to_numpy() for name, column in frame.items()}
    context, action = np.divmod(columns["pair"], actions)
    mass = columns["mass"]
    weight = columns["squares"] / mass if "squares" in columns else None
    return Rows(
        context,
        action,
        columns.get("reward", np.zeros(len(mass))),
        count=mass if weight is None else mass / weight,
        weight=weight,
        cluster=pd.factorize(columns["cluster"], sort=True)[0] if "cluster" in columns else None,
        fold=columns.get("fold"),
    )
