"""The package's own error and warnings."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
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


class InSampleWarning(AccuracyWarning):
    """A policy may have been learned from the rows on which it is measured."""


# Python prints a warning under this name, which must be one that users can import and filter by.
ThinPairsWarning.__name__ = CoverageWarning.__name__
NoOverlapWarning.__name__ = CoverageWarning.__name__
ModelMismatchWarning.__name__ = AccuracyWarning.__name__
InSampleWarning.__name__ = AccuracyWarning.__name__


class _Message(str):
    """The text of a recorded warning, which remembers its ``category``."""

    category: type[Warning]


def warning_kinds(messages: Iterable[str]) -> list[str]:
    """The names of the package's classes that some recorded warnings belong to."""
    classes = {kind for each in messages if isinstance(each, _Message) for kind in each.category.__mro__}
    return sorted(kind.__qualname__ for kind in classes if kind.__module__ == __name__)


_recorders: ContextVar[tuple[list[str], ...]] = ContextVar("recorders", default=())


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, and note the message for every result being built."""
    recorded = _Message(message)
    recorded.category = category
    for messages in _recorders.get():
        if message not in messages:
            messages.append(recorded)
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
