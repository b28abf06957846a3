"""The package's own error and warnings."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class EmptySetError(ValueError):
    """No distribution meets all the conditions of an uncertainty set."""


class AccuracyWarning(UserWarning):
    """A number could not be certified, or says less than it seems to."""


class CoverageWarning(UserWarning):
    """The log holds too few rows where the answer depends on them."""


class ThinPairsWarning(CoverageWarning):
    """A policy puts weight on pairs with a few rows, or none. The commands say this only once."""


class NoOverlapWarning(ThinPairsWarning):
    """A policy takes an action for a kind of person on whom it was never tried."""


class ModelMismatchWarning(AccuracyWarning):
    """A reward model's predictions disagree with the rewards that it was fitted to."""


# Python prints a warning under this name, which must be one that users can import and filter by.
ThinPairsWarning.__name__ = CoverageWarning.__name__
NoOverlapWarning.__name__ = CoverageWarning.__name__
ModelMismatchWarning.__name__ = AccuracyWarning.__name__


_recorders: ContextVar[tuple[list[str], ...]] = ContextVar("recorders", default=())


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, and note the message for every result being built."""
    for messages in _recorders.get():
        if message not in messages:
            messages.append(message)
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("fdro_cvx.", "contextlib", "functools")):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect the package's warnings, which are still shown, so that a result can carry them."""
    messages: list[str] = []
    token = _recorders.set((*_recorders.get(), messages))
    try:
        yield messages
    finally:
        _recorders.reset(token)
