"""The reward models by name: from the arguments ``data`` and ``reward_model`` to the nominal rewards.

A log cannot change, so a named model is fitted only once for each log.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import xarray as xr

from .._core.checks import suggestion
from .._core.errors import ModelMismatchWarning, warn
from .._data.log import LogData
from .empirical import EmpiricalRewards
from .fitted import FittedRewards
from .model import RewardModel, Rewards
from .table import TableRewards
from .warnings import THIN_ROWS

T = TypeVar("T")

# A log is sparse from this share of its rows in thin pairs on, unless it has too few rows or contexts to pool.
_SPARSE_SHARE = 0.1
_LEAST_ROWS = 200
_LEAST_CONTEXTS = 10

_FITTED: WeakKeyDictionary[LogData, dict[str, Any]] = WeakKeyDictionary()


def once_per_log(log: LogData, name: str, fit: Callable[[LogData], T]) -> T:
    """``fit(log)``, which is remembered under a name for as long as the log lives.

    The result may hold the log's store, but not the log itself, which would then never be freed.
    """
    fitted = _FITTED.setdefault(log, {})
    if name not in fitted:
        fitted[name] = fit(log)
    return fitted[name]


def _taylor(log: LogData) -> Rewards:
    from .taylor.model import Taylor

    return Taylor()._fit(log)


def fitted_rewards(log: LogData) -> FittedRewards:
    """The built-in model of the rewards, which is fitted once for each log."""
    return once_per_log(log, "fitted", FittedRewards.fit)


def _empirical(log: LogData) -> Rewards:
    return log.store.adapted(EmpiricalRewards.of_log)(log)


_BY_NAME: dict[str, Callable[[LogData], Rewards]] = {
    "empirical": _empirical,
    "fitted": fitted_rewards,
    "taylor": _taylor,
}


def _is_sparse(log: LogData) -> bool:
    """Whether so many rows lie in thin pairs that a model should pool the contexts, and there are enough for one.

    Pairs that were never logged do not count: where the others are full, a model could only guess at them.
    """
    cells = log.cells
    if len(cells.size) < _LEAST_CONTEXTS or cells.size.sum() < max(_LEAST_ROWS, THIN_ROWS * len(log.actions)):
        return False
    return cells.mass[cells.effective_size < THIN_ROWS - 1e-9].sum() >= _SPARSE_SHARE * cells.mass.sum()


def chosen_model(log: LogData, reward_model: Any) -> Any:
    """The model that an argument stands for. Auto is empirical unless the contexts are continuous or sparse.

    A procedure that fits several parts of a log chooses once, on the whole of it.
    """
    if isinstance(reward_model, str):
        if reward_model == "auto":
            return "fitted" if log.contexts.continuous() or _is_sparse(log) else "empirical"
        if reward_model not in _BY_NAME:
            raise ValueError(
                f"There is no reward_model {reward_model!r}. {suggestion(reward_model, ['auto', *_BY_NAME])}"
            )
    elif not isinstance(reward_model, RewardModel) and (
        isinstance(reward_model, type) or not hasattr(reward_model, "fit")
    ):
        raise TypeError(
            "reward_model must be 'auto', 'empirical', 'fitted', 'taylor', a Taylor(...) or an instance of a "
            f"scikit-learn estimator, not {reward_model!r}."
        )
    return reward_model


def unchecked_rewards(log: LogData, reward_model: Any) -> Rewards:
    """A model's rewards, not compared with the log, as for a fold. One given by name is fitted once for each log."""
    model = chosen_model(log, reward_model)
    if isinstance(model, str):
        return once_per_log(log, model, _BY_NAME[model])
    return model._fit(log) if isinstance(model, RewardModel) else FittedRewards.fit(log, model)


def rewards_of(data: LogData | xr.Dataset, reward_model: Any) -> Rewards:
    """The rewards of a table or a log, with a warning if a model disagrees with the log."""
    if isinstance(data, xr.Dataset):
        if not (isinstance(reward_model, str) and reward_model == "auto"):
            raise ValueError(
                "A reward table already holds its rewards, so it takes no reward_model. Pass the log."
            )
        return TableRewards(data)
    rewards = unchecked_rewards(data, reward_model)
    if rewards.mismatch:
        warn(rewards.mismatch, ModelMismatchWarning)
    return rewards
