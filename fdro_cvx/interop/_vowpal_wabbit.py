"""Vowpal Wabbit's ``--cb`` text: ``action:cost:probability [tag]|namespace features ...``."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .._api.log import BanditLog
from .._core import limits
from .._core.arrays import Array
from .._core.checks import column_names, flag, listed
from .._core.errors import CoverageWarning, warn
from .._core.progress import progress
from .._data.frames import counted, find_columns
from .._data.reading.files import File

_ROLES = ("action", "reward", "propensity")
_ONLY_CB = (
    "Only --cb text, with one line for each decision, is read. Put each decision's shared features, chosen "
    "action, reward (minus the cost) and probability in one row of a frame, and pass that to BanditLog"
)

# A feature's name and, if its value is a word, that word; and its total in each row that has it.
Features = Mapping[tuple[str, str | None], Mapping[int, float]]
# Each list of allowed actions, and the rows that have it.
Lists = Mapping[frozenset[int], list[int]]


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def _labels(head: str, before_bar: bool) -> tuple[tuple[float, float, float], frozenset[int]]:
    """Parse a line's labels into the logged action, reward and propensity, and all the actions that they list.

    The first three are NaN if no action has a probability.
    """
    if head.lstrip().startswith(("{", "[")):
        raise ValueError(f"it is Vowpal Wabbit's JSON or DSJSON (--json, --dsjson). {_ONLY_CB}")
    words = head.split()
    if words[:1] in (["shared"], ["ccb"], ["slates"]):
        raise ValueError(f"{words[0]!r} belongs to a format of several lines, such as --cb_adf. {_ONLY_CB}")
    if words and (words[-1].startswith("'") or (before_bar and not head[-1].isspace())):
        tag = words.pop()
        if not words and tag.count(":") == 2 and not tag.startswith("'"):
            raise ValueError(f"{tag!r} touches the bar, which makes it a tag. Put a space after it")
    logged = []
    actions = set()
    for word in words:
        action, *rest = word.split(":")
        numbers = [number for text in rest if (number := _number(text)) is not None]
        if action.isdecimal() and int(action) == 0:
            raise ValueError(
                f"{word!r} looks like --cb_adf, since in --cb actions are numbered from 1. {_ONLY_CB}"
            )
        if not action.isdecimal() or len(rest) > 2 or len(numbers) < len(rest):
            raise ValueError(f"{word!r} is not action:cost:probability, with actions numbered from 1")
        actions.add(int(action))
        if len(numbers) == 2 and numbers[1] != 0:
            logged.append((int(action), 0.0 - numbers[0], numbers[1]))
    if len(logged) > 1:
        raise ValueError("several actions have a probability. Only the one that was taken may")
    return logged[0] if logged else (math.nan, math.nan, math.nan), frozenset(actions)


def _features(section: str) -> Iterator[tuple[str, str | None, float]]:
    """Yield the name, word and value of each feature between two bars. A numeric feature has no word."""
    words = section.split()
    prefix = ""
    scale = 1.0
    anonymous = count()
    if words and not section[0].isspace():
        namespace, colon, text = words.pop(0).partition(":")
        if (factor := _number(text) if colon else 1.0) is None:
            raise ValueError(f"the scale of the namespace {namespace!r} must be a number, not {text!r}")
        prefix = f"{namespace}^"
        scale = factor
    for word in words:
        name, colon, text = word.partition(":")
        value = _number(text) if colon else 1.0
        if value is None:
            yield prefix + name or "^", text, 1.0
        else:
            yield prefix + (name or str(next(anonymous))), None, scale * value


def _refuse_adf(labels: pd.DataFrame, name: str) -> None:
    """Refuse a file in which blank lines part groups of lines, each with at most one logged action.

    That is how --cb_adf writes a decision, with a line for each action. Its ``shared`` line is optional.
    """
    # Only a blank line moves a line's number away from its place among the others.
    groups = labels["action"].groupby(labels.index.to_numpy() - np.arange(len(labels)))
    if groups.ngroups > 1 and groups.count().max() == 1 and (groups.size() > 1).mean() >= 0.5:
        raise ValueError(
            f"{name!r} is in the --cb_adf format: each decision has several lines, and then a blank one. {_ONLY_CB}."
        )


def _warn_of_allowed_actions(lists: Lists, actions: list[int]) -> None:
    """Warn if some lines' lists of allowed actions leave out an action that a policy could choose."""
    if narrower := [allowed for allowed in lists if not allowed.issuperset(actions)]:
        lines = sum(len(lists[allowed]) for allowed in narrower)
        warn(
            f"On {counted(lines, 'line')} only some actions are allowed, such as {listed(sorted(narrower[0]))}. "
            "The log does not keep these lists, so a policy may choose an action where it is not allowed. "
            "Read it with keep_allowed=True, and learn with Allowed({1: 'allowed_1', 2: 'allowed_2', ...}).",
            CoverageWarning,
        )


def _allowed_columns(lists: Lists, actions: list[int], rows: int) -> dict[str, Array]:
    """For each action, the yes/no column of the rows on which it is allowed."""
    columns = {f"allowed_{action}": np.ones(rows, dtype=bool) for action in actions}
    for allowed, places in lists.items():
        for action in set(actions) - allowed:
            columns[f"allowed_{action}"][places] = False
    return columns


def _parse(file: File, encoding: str) -> tuple[pd.DataFrame, Features, Lists]:
    """Parse a file into a frame of its labels, indexed by line number, its features and its lists of actions."""
    labels: dict[int, tuple[float, float, float]] = {}
    features: dict[tuple[str, str | None], dict[int, float]] = defaultdict(dict)
    lists: dict[frozenset[int], list[int]] = defaultdict(list)
    with file.text(encoding) as stream:
        for number, line in enumerate(stream, 1):
            if not (line := line.lstrip("\ufeff")).strip():
                continue
            row = len(labels)
            head, *sections = line.split("|")
            limits.refuse_long(row + 1)
            try:
                labels[number], actions = _labels(head, bool(sections))
                # A single label says what was done, and leaves every action allowed.
                if len(actions) > 1:
                    lists[actions].append(row)
                for section in sections:
                    for name, word, value in _features(section):
                        totals = features[f"{name}_" if name in _ROLES else name, word]
                        totals[row] = totals.get(row, 0.0) + value
            except ValueError as error:
                raise ValueError(f"Row {number} of {file.name!r} cannot be read: {error}.") from None
    frame = pd.DataFrame(list(labels.values()), list(labels), _ROLES, dtype=float)
    _refuse_adf(frame, file.name)
    return frame, features, lists


def _layout(features: Features) -> dict[str, dict[str | None, Mapping[int, float]]]:
    """Group the features into columns. The words of a feature share one column if no row has two of them."""
    by_name: dict[str, dict[str | None, Mapping[int, float]]] = defaultdict(dict)
    for (name, word), totals in features.items():
        by_name[name][word] = totals
    columns = {}
    for name, words in by_name.items():
        rows = [row for totals in words.values() for row in totals]
        if None not in words and len(set(rows)) == len(rows):
            columns[name] = words
        else:
            columns |= {name if word is None else f"{name}^{word}": {None: words[word]} for word in words}
    return columns


def _column(words: Mapping[str | None, Mapping[int, float]], rows: int) -> Array:
    """Fill a column: with numbers that are 0 where the feature is absent, or with words that are missing there."""
    column = np.zeros(rows) if None in words else np.full(rows, None)
    for word, totals in words.items():
        column[list(totals)] = list(totals.values()) if word is None else word
    return column


def read_vowpal_wabbit(
    path: str | PathLike[str],
    *,
    context: Iterable[str] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    drop_missing: bool = False,
    encoding: str = "utf-8",
    keep_allowed: bool = False,
) -> BanditLog:
    """Read a log in Vowpal Wabbit's ``--cb`` format, compressed or not.

    Actions keep their numbers, from 1, and the reward is minus the cost. Of several labels on a
    line, the logged one is that with a probability. Tags are ignored. Such a line allows only the
    actions that it lists, and a warning says so unless ``keep_allowed`` is set. ``--cb_adf``, JSON and
    DSJSON are refused.

    Each feature is a context column, named ``feature`` or ``namespace^feature``. It is 1 if it has
    no value and 0 where it is absent; repeats add up, and a namespace's scale applies. A feature
    whose values are words, such as ``city:paris``, is a column of labels, or one column for each
    word (``city^paris``) if a line has several.

    Parameters
    ----------
    path : str or path
        The text file.
    context : list of str, optional
        The columns to keep. By default all.
    action_cost : dict, optional
        As in `BanditLog`.
    drop_missing : bool
        Leave out lines on which no action has a probability. Otherwise they are refused.
    encoding : str
        The text encoding.
    keep_allowed : bool
        Add the yes/no context columns ``allowed_1``, ``allowed_2`` and so on, one for each logged action.
        A policy keeps to them if it is learned with :class:`fdro_cvx.Allowed`.

    Returns
    -------
    BanditLog

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fdro_cvx import interop
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "log.vw")
    ...     _ = path.write_text("1:2:0.4 |user age:31 new\\n1 2:0.5:0.6 |user age:45\\n")
    ...     interop.read_vowpal_wabbit(path)
    BanditLog of 2 rows
      context     'user^age', 'user^new' (2 distinct)
      action      'action': 1, 2
      reward      'reward', from -2 to -0.5, higher is better
      propensity  'propensity'
      Read user^age as numbers and user^new as numbers.
    """
    with progress("Reading the log"):
        labels, features, lists = _parse(File(path), encoding)
    actions = sorted(labels["action"].dropna().astype(int).unique().tolist())
    if not flag(keep_allowed, "keep_allowed"):
        _warn_of_allowed_actions(lists, actions)
    layout = _layout(features)
    if context is not None:
        parts = list(layout.values())
        places = find_columns(layout, column_names(context, "context"))
        layout = {name: parts[place] for name, place in places.items()}
    remedy = "Name the features to keep with context."
    width = len(layout) + keep_allowed * len(actions)
    limits.refuse_above(limits.PADDED_ENTRIES, len(labels) * width, "feature values", remedy)
    columns = {name: _column(words, len(labels)) for name, words in layout.items()}
    allowed = _allowed_columns(lists, actions, len(labels)) if keep_allowed else {}
    if taken := [name for name in allowed if name in columns]:
        raise ValueError(
            f"keep_allowed adds a column {taken[0]!r}, but a feature has that name. Leave it out of context."
        )
    columns |= allowed
    action = labels["action"].astype("Int64")
    return BanditLog(
        pd.DataFrame({**columns, **labels, "action": action}, labels.index, copy=False),
        context=list(columns),
        action="action",
        reward="reward",
        propensity="propensity",
        action_cost=action_cost,
        categorical=["action", *(name for name, words in layout.items() if None not in words)],
        drop_missing=drop_missing,
    )
