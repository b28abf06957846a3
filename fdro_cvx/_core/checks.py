"""Checks of arguments, and the wording that their messages share."""

import difflib
import math
import numbers
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np


def shown(value: Any) -> str:
    """A value as the user would type it, without NumPy's wrapper."""
    if isinstance(value, np.datetime64):
        return np.datetime_as_string(value, unit="auto").item()
    return repr(value.item() if isinstance(value, np.generic) else value)


def listed(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    items = list(values)
    text = ", ".join(shown(item) for item in items[:most])
    return f"{text} and {len(items) - most:,} more" if len(items) > most else text or "none"


def percent(share: float) -> str:
    """A share for a message, never rounded to nothing."""
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name and lists the choices."""
    names = list(known)
    folded = {str(item).casefold(): item for item in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    guess = f"Did you mean {shown(folded[nearest[0]])}? " if nearest else ""
    return f"{guess}The choices are: {listed(names, 12)}."


def number(value: Any, name: str, *, least: float = -math.inf, infinite: bool = False) -> float:
    """A real number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {shown(value)}.")
    if math.isnan(value) or (math.isinf(value) and not infinite):
        raise ValueError(f"{name} must be a finite number, not {shown(value)}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, not {shown(value)}.")
    return float(value)


def whole_number(value: Any, name: str, *, least: int = 0) -> int:
    """An integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {shown(value)}.")
    return int(number(value, name, least=least))


def flag(value: Any, name: str) -> bool:
    """True or False, and nothing that merely converts to one, such as the text "False"."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {shown(value)}.")
    return bool(value)


def column_name(value: Any, name: str) -> str:
    """The name of a single column."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be the name of one column, not {shown(value)}.")
    return value


def column_names(columns: Any, name: str) -> tuple[str, ...]:
    """One column name or several, as a tuple without repeats."""
    if isinstance(columns, str):
        return (columns,)
    if not isinstance(columns, Iterable):
        raise TypeError(f"{name} must be a list of column names, not {shown(columns)}.")
    # The order of a set changes from run to run.
    names = tuple(sorted(map(str, columns)) if isinstance(columns, set | frozenset) else map(str, columns))
    if repeated := [column for column, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{name} lists {repeated[0]!r} twice. Name each column once.")
    return names
