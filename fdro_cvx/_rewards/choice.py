"""From the arguments ``data`` and ``reward_model`` to the nominal rewards."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from .._base.checks import suggestion
from .._logs.log import BanditLog
from .empirical import EmpiricalRewards
from .fitted import FittedRewards
from .model import RewardModel, Rewards
from .table import TableRewards


def _taylor(log: BanditLog) -> Rewards:
    from .taylor.model import Taylor

    return Taylor()._fit(log)


def _empirical(log: BanditLog) -> Rewards:
    if log._spread is None or log._cells.outcomes is not None:
        return EmpiricalRewards(log)
    from .._dask.rewards import PartitionedRewards

    return PartitionedRewards(log)


_BY_NAME: dict[str, Callable[[BanditLog], Rewards]] = {
    "empirical": _empirical,
    "fitted": FittedRewards,
    "taylor": _taylor,
}


def check_log(log: Any, name: str = "log") -> BanditLog:
    """The argument, if it is a log."""
    if not isinstance(log, BanditLog):
        raise TypeError(
            f"{name} must be a BanditLog, not {type(log).__name__}. "
            "Write BanditLog(frame, context=[...], action=..., reward=...)."
        )
    return log


def model_name(log: BanditLog, reward_model: str) -> str:
    """The model that a name stands for. Auto is empirical unless a context column is continuous."""
    if reward_model == "auto":
        return "fitted" if log._contexts.continuous() else "empirical"
    if reward_model not in _BY_NAME:
        raise ValueError(
            f"There is no reward_model {reward_model!r}. {suggestion(reward_model, ['auto', *_BY_NAME])}"
        )
    return reward_model


def rewards_of(data: Any, reward_model: Any) -> Rewards:
    """The rewards of a table or a log. A log keeps the built-in models that were fitted to it."""
    if isinstance(data, xr.Dataset):
        if not (isinstance(reward_model, str) and reward_model == "auto"):
            raise ValueError(
                "A reward table already holds its rewards, so it takes no reward_model. Pass the log."
            )
        return TableRewards(data)
    log = check_log(data, "data, if not a reward table,")
    if isinstance(reward_model, str):
        if (name := model_name(log, reward_model)) not in log._fitted:
            log._fitted[name] = _BY_NAME[name](log)
        return log._fitted[name]
    if isinstance(reward_model, RewardModel):
        return reward_model._fit(log)
    if isinstance(reward_model, type) or not hasattr(reward_model, "fit"):
        raise TypeError(
            "reward_model must be 'auto', 'empirical', 'fitted', 'taylor', a Taylor(...) or an instance of a "
            f"scikit-learn estimator, not {reward_model!r}."
        )
    return FittedRewards(log, reward_model)
