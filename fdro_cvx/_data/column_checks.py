"""Checks for context and action columns that are probably not what the user takes them for, such as IDs."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats, Integers, totals
from .codes import blocks
from .columns import GAP_WORDS, ISO_DATE, MISSING, factorize, gaps, is_coded
from .contexts import MOST_DISCRETE_VALUES, Contexts
from .frames import counted, first_row, option
from .reading.dates import WRITTEN_DATE
from .reading.text import CODE, PADDED, Texts, number_pattern
from .rows import Rows

# A log typed by hand may well give each of its few rows a label of its own.
_FEWEST_IDS = 30
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key)$|[a-z](?:Id|ID)$|^(?i:id)[\W_]")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
_DATE_NAME = re.compile(r"(?:^|[\W_])(?:date|day)(?:$|[\W_])", re.IGNORECASE)
# A spreadsheet gives these numbers to the days from 1954 to 2064.
_DAY_NUMBERS = (20_000, 60_000)
_FORMATTED_NUMBER = r"[-−+($€£ ]*\d[\d.,' ]*[-%)$€£ ]*"
_LOCAL_DATE = r"(?:\d{1,2}[-/. ](?:\d{1,2}|[a-z]{3,9})[-/. ]\d{4}|\d{4}/\d\d?/\d\d?|\d\d?/\d\d?/\d\d)(?: .*)?"


def _as_labels(name: str) -> str:
    return f"If they are labels as they stand, pass {option('categorical', [name])}."


def _mostly_distinct(name: str, levels: int, rows: float) -> bool:
    """Whether there are so many distinct values that most have a row to themselves."""
    share = 0.5 if levels > 1000 or _ID_NAME.search(name) else 0.9
    return levels > max(_FEWEST_IDS, share * rows)


def _looks_like_id(name: str, levels: int, rows: float) -> str:
    return (
        f"Column {name!r} has {levels:,} distinct values in {counted(rows, 'row')}, so it looks like an ID."
    )


def _refuse_near_duplicates(name: str, levels: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", level))
        folded = " ".join(visible.casefold().split()).rstrip(".")
        if (duplicate := seen.setdefault(folded, level)) != level:
            how = (
                "letter case"
                if duplicate.casefold() == level.casefold()
                else "case, spacing or a final period"
            )
            raise ValueError(
                f"Column {name!r} holds {duplicate!r} and {level!r}, which differ only in {how}. If they are "
                f"one label, spell them alike. If they are two, pass {option('categorical', [name])}."
            )


def _two_spellings(name: str, levels: Iterable[str]) -> str:
    """Name labels that spell one whole number or truth value, such as 02134 and 2134, or else say nothing."""
    seen: dict[str, str] = {}
    pairs = []
    for level in levels:
        number = _WHOLE_NUMBER.fullmatch({"true": "1", "false": "0"}.get(level.lower(), level))
        if number and (other := seen.setdefault(number[1], level)) != level:
            pairs.append(f"{other!r} and {level!r}")
    if not pairs:
        return ""
    return f"Column {name!r} holds {', and also '.join(pairs[:3])}, which may be two spellings of one value."


def check_digits(name: str, values: Array) -> list[str]:
    """A note if floats are too large to have kept the last digits of the codes that they may stand for."""
    if values.dtype.kind != "f" or not (np.abs(values) >= 2**53).any():
        return []
    return [
        f"Column {name!r} holds floats above 2^53, which have lost their last digits. If they are IDs, give "
        "them as text."
    ]


def _check_text(column: pd.Series, values: Array, context: Integers, copies: Floats | None) -> list[str]:
    """Refuse numbers or dates that a few stray values, or their spelling, would turn into labels."""
    name = str(column.name)
    texts = Texts.of(pd.Series(values, dtype=object))
    known = ~texts.gap
    number = texts.matches(number_pattern("."))

    def where(chosen: Array) -> str:
        return first_row(column, chosen[texts.codes][context])

    date = texts.matches(f"{ISO_DATE}|{WRITTEN_DATE}")
    if (local := texts.matches(_LOCAL_DATE)).sum() > known.sum() / 2:
        stray = known & ~local & ~date
        raise ValueError(
            f"Column {name!r} seems to hold dates, but {where(stray if stray.any() else local)}. Write dates "
            f"as year-month-day, such as 2024-01-31, so that day and month cannot be confused. {_as_labels(name)}"
        )
    if texts.matches(CODE).any():
        padded = texts.matches(PADDED)
        if not 0 < padded.sum() < number.sum() / 2:
            return []
        return [
            f"Column {name!r} counts as labels, since {where(padded)}. If it holds numbers, drop the zeros."
        ]
    for noun, plain, near in (
        ("numbers", number, number | texts.matches(f"{_FORMATTED_NUMBER}|{number_pattern(',')}")),
        ("dates", date, date),
    ):
        if near.sum() <= known.sum() / 2:
            continue
        many = near.sum() > MOST_DISCRETE_VALUES
        stray = known & ~near if (known & ~near).any() else known & ~plain
        if not stray.any():
            return [f"Column {name!r} holds {noun} as text, so they count as labels."] if many else []
        sizes = totals(context, copies, len(values))
        if many or sizes[stray[texts.codes]].sum() <= max(1, sizes.sum() / 100):
            raise ValueError(
                f"Column {name!r} seems to hold {noun}, but {where(stray)}. Write plain {noun} only, and "
                f"leave missing ones empty. {_as_labels(name)}"
            )
        return [f"Column {name!r} counts as labels and not as {noun}, since {where(stray)}."]
    return []


def check_actions(
    column: pd.Series, actions: Array, rows: Rows, marked: bool, copies: Floats | None = None
) -> list[str]:
    """Refuse an ID or near-duplicate labels as actions, unless the user ``marked`` them as labels."""
    name = str(column.name)
    if marked:
        return []
    if _mostly_distinct(name, len(actions), rows.total_count):
        raise ValueError(
            f"{_looks_like_id(name, len(actions), rows.total_count)} The action is one of a few choices, each "
            f"logged many times: name that column, or group a dose or a price into bands. {_as_labels(name)}"
        )
    if actions.dtype != object or isinstance(column.dtype, pd.CategoricalDtype):
        return check_digits(name, actions)
    _refuse_near_duplicates(name, actions)
    last = rows.action[-1]
    is_total = actions[last].lower() in ("total", "totals", "grand total")
    if is_total and totals(rows.action, copies, len(actions))[last] == 1:
        raise ValueError(
            f"The last row seems to sum up the others: its {name!r} is {actions[last]!r}. Remove it. If "
            f"that is an action, pass {option('categorical', [name])}."
        )
    if spellings := _two_spellings(name, actions):
        return [f"{spellings} They count as two actions."]
    words = [action for action in actions if action.lower() in GAP_WORDS]
    if words and len(words) < len(actions) and all(action.isdigit() or action in words for action in actions):
        return [f"{words[0]!r} in column {name!r} counts as an action. A missing action is an empty cell."]
    return []


def check_context(
    column: pd.Series, contexts: Contexts, rows: Rows, marked: bool, copies: Floats | None = None
) -> list[str]:
    """Refuse an ID, or text that is not the labels it would be taken for. Returns notes."""
    name = str(column.name)
    total = rows.total_count
    values = contexts.columns[name]
    numeric = name in contexts.numeric
    if numeric and (values.dtype.kind == "M" or not _whole(values)):
        return []
    context = rows.context
    if is_coded(column):
        # That is quicker than comparing the texts of as many contexts as there are rows.
        context, values = factorize(column, True, narrow=True)
    levels = pd.unique(values)
    notes = check_digits(name, levels)
    if numeric and _DATE_NAME.search(name) and pd.Series(levels).dropna().between(*_DAY_NUMBERS).all():
        notes.append(
            f"Column {name!r} counts as numbers. If they are a spreadsheet's days, format them as dates."
        )
    if values.dtype == object and not marked and not isinstance(column.dtype, pd.CategoricalDtype):
        notes = _check_text(column, values, context, copies)
        if not _mostly_distinct(name, len(levels), total):
            _refuse_near_duplicates(name, (level for level in levels if level != MISSING))
            if spellings := _two_spellings(name, levels):
                raise ValueError(f"{spellings} If they are, spell them alike. {_as_labels(name)}")
    if not _mostly_distinct(name, len(levels), total):
        return notes
    verdict = _looks_like_id(name, len(levels), total)
    # Whole numbers such as incomes may all differ too, but then they leave wide gaps.
    serial = numeric and len(levels) == total and np.nanmax(levels) * 1.0 - np.nanmin(levels) < 4 * total
    named = _ID_NAME.search(name) or (serial and name.lower().endswith("id"))
    if not marked and (named or not numeric):
        raise ValueError(
            f"{verdict} A policy cannot learn from one: take it out of context. If it marks units that were "
            f"randomised together, name it as cluster (--cluster). {_as_labels(name)}"
        )
    return [f"{verdict} If it is one, take it out of context."] if marked or serial else []


def _whole(values: Array) -> bool:
    parts = (values[block] for block in blocks(len(values)))
    return values.dtype.kind in "iu" or not any((part > np.floor(part)).any() for part in parts)


def missing_notes(contexts: Contexts, rows: Rows) -> list[str]:
    """A sentence for each context column with gaps, which counts them."""
    missing = {name: gap for name, column in contexts.columns.items() if (gap := gaps(column)).any()}
    if not missing:
        return []
    size = totals(rows.context, rows.count, contexts.size)
    return [
        f"Context column {name!r} is missing in {counted(size[gap].sum(), 'row')}, kept as its own level."
        for name, gap in missing.items()
    ]
