"""The reward models by name: from the arguments ``data`` and ``reward_model`` to the nominal rewards.

A log cannot change, so a named model is fitted only once for each log.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import xarray as xr

from .._core.checks import suggestion
from .._data.log import LogData
from .empirical import EmpiricalRewards
from .fitted import FittedRewards
from .model import RewardModel, Rewards
from .table import TableRewards

T = TypeVar("T")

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


def model_name(log: LogData, reward_model: str) -> str:
    """The model that a name stands for. Auto is empirical unless a context column is continuous."""
    if reward_model == "auto":
        return "fitted" if log.contexts.continuous() else "empirical"
    if reward_model not in _BY_NAME:
        raise ValueError(
            f"There is no reward_model {reward_model!r}. {suggestion(reward_model, ['auto', *_BY_NAME])}"
        )
    return reward_model


def rewards_of(data: LogData | xr.Dataset, reward_model: Any) -> Rewards:
    """The rewards of a table or a log. A model that is given by name is fitted once for each log."""
    if isinstance(data, xr.Dataset):
        if not (isinstance(reward_model, str) and reward_model == "auto"):
            raise ValueError(
                "A reward table already holds its rewards, so it takes no reward_model. Pass the log."
            )
        return TableRewards(data)
    if isinstance(reward_model, str):
        name = model_name(data, reward_model)
        return once_per_log(data, name, _BY_NAME[name])
    if isinstance(reward_model, RewardModel):
        return reward_model._fit(data)
    if isinstance(reward_model, type) or not hasattr(reward_model, "fit"):
        raise TypeError(
            "reward_model must be 'auto', 'empirical', 'fitted', 'taylor', a Taylor(...) or an instance of a "
            f"scikit-learn estimator, not {reward_model!r}."
        )
    return FittedRewards.fit(data, reward_model)
