"""Models that are fitted once for each log, since a log cannot change."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from .._data.log import LogData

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
