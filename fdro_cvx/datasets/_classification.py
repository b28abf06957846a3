"""A classification set as a contextual bandit."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._api.log import BanditLog
from .._core.arrays import Array, Floats
from .._core.checks import column_names, listed, shown
from .._core.limits import CELLS, refuse_above
from .._data.columns import factorize, match
from ._environment import generator, policy_means, require_columns, shares

_ADDED = ("action", "reward", "propensity")


class ClassificationBandit:
    """Labelled rows as a bandit: each class is an action, which earns 1 if it is right and else 0.

    A log shows the reward of one drawn action for each row. The labels give every policy's true value.

    Parameters
    ----------
    frame : pandas.DataFrame
        The labelled rows.
    context : list of str
        The columns that describe a row.
    label : str or list of str
        One column of classes; or a list with one column of 0 and 1 for each class, in which case
        a row may have several.
    logging_policy : dict, optional
        For each class, the chance that the log takes it. By default they are equal.

    Examples
    --------
    >>> import pandas as pd
    >>> from fdro_cvx.datasets import ClassificationBandit
    >>> frame = pd.DataFrame({"legs": [2, 4, 4, 4], "animal": ["hen", "cow", "cow", "pig"]})
    >>> bandit = ClassificationBandit(frame, context=["legs"], label="animal")
    >>> list(bandit.sample())
    ['legs', 'action', 'reward', 'propensity']
    >>> bandit.true_value("cow")
    0.5
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        context: Iterable[str],
        label: str | Iterable[str],
        logging_policy: Mapping[Any, float] | None = None,
    ) -> None:
        context = list(column_names(context, "context"))
        labels = list(column_names(label, "label"))
        require_columns(frame, context + labels)
        if not len(frame) or not labels:
            raise ValueError("frame must have at least one row, and label at least one column.")
        for name in context:
            if name in labels:
                raise ValueError(f"Column {name!r} is a label, so it cannot be in context too.")
            if name in _ADDED:
                raise ValueError(f"The log needs the name {name!r} for itself. Rename that context column.")
        self._frame = frame[context].copy()
        self._actions, self._right = (
            _classes(frame[label]) if isinstance(label, str) else _marks(frame[labels])
        )
        self._logging = _chances(logging_policy, self._actions)

    def sample(self, *, seed: int = 0) -> pd.DataFrame:
        """Every row with one drawn ``action``, its ``reward`` and its ``propensity``."""
        rows = len(self._frame)
        action = generator(seed).choice(len(self._actions), rows, p=self._logging)
        reward = self._right[np.arange(rows), action].astype(float)
        return self._frame.assign(
            action=self._actions[action], reward=reward, propensity=self._logging[action]
        )

    def log(self, *, seed: int = 0) -> BanditLog:
        """The rows of :meth:`sample` as a log."""
        frame = self.sample(seed=seed)
        context = list(self._frame)
        return BanditLog(frame, context=context, action="action", reward="reward", propensity="propensity")

    def true_value(self, policy: Any) -> float:
        """The mean reward on these rows of anything that ``evaluate_policy`` takes."""
        return float(policy_means(policy, self._frame, self._actions, self._logging, self._right).mean())

    def __repr__(self) -> str:
        return f"ClassificationBandit of {len(self._frame):,} rows and {len(self._actions):,} actions"


def _chances(given: Any, classes: Array) -> Floats:
    """The logging policy, in the order of the classes."""
    if given is None:
        return np.full(len(classes), 1 / len(classes))
    if not isinstance(given, Mapping):
        raise TypeError(f"logging_policy must be a dict of classes and chances, not {shown(given)}.")
    places = match(classes, list(given))
    if sorted(places) != list(range(len(classes))):
        raise ValueError(
            f"logging_policy must name each of the classes {listed(classes)}, not {listed(given)}."
        )
    return shares(list(given.values()), "logging_policy", len(classes))[np.argsort(places)]


def _classes(column: pd.Series) -> tuple[Array, Array]:
    """The classes in order, and whether each is right (row, class)."""
    if column.hasnans:
        row = shown(column.index[column.isna()][0])
        raise ValueError(f"Column {column.name!r} has no class in row {row}. Leave such rows out.")
    codes, classes = factorize(column, categorical=True)
    refuse_above(CELLS, len(codes) * len(classes), "pairs of row and class", "Is the label an ID?")
    return classes, codes[:, None] == np.arange(len(classes))


def _marks(columns: pd.DataFrame) -> tuple[Array, Array]:
    """The classes in order, and whether each is right (row, class), from a column of 0 and 1 for each."""
    for name in columns:
        if len(stray := columns[name][~columns[name].astype(object).isin([0, 1])]):
            row = shown(stray.index[0])
            value = shown(stray.iloc[0])
            raise ValueError(
                f"Column {name!r} must hold 0 or 1; row {row} holds {value}. "
                "For one column of classes, give label its name and not a list."
            )
    names = sorted(columns)
    return np.array(names, dtype=object), columns[names].to_numpy(bool, copy=True)
