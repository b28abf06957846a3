"""Numbers, truth values and dates from text, with a refusal where text has two readings."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._base.arrays import Array, Floats, Integers
from ..columns import arrow_text, distinct, label
from ..frames import first_row, option
from ..labels import GAP_WORDS, ISO_DATE

_TRUE, _FALSE = "yes|true|y|t", "no|false|n|f"
_SAMPLE = 1000
_SPACE = "[ '\u00a0\u202f]"
# Digits that a number would not keep: a leading zero, or more of them than a float holds.
CODE = r"0\d+|\d{16,}"


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark. With none, whole numbers."""
    digits = rf"\d+[{mark}]?\d*|[{mark}]\d+" if mark else r"\d+"
    return rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)"


def _grouped_pattern(mark: str) -> str:
    """Numbers with this decimal mark whose thousands are set apart."""
    other = "," if mark == "." else r"\."
    return rf"[-+]?[1-9]\d{{0,2}}(?:(?:{other}|{_SPACE})\d{{3}})+(?:[{mark}]\d*)?"


_EITHER = "|".join(pattern(mark) for pattern in (number_pattern, _grouped_pattern) for mark in ".,")


@dataclass(frozen=True)
class Notation:
    """The decimal mark, or "" if it is in doubt. Only one that the user ``stated`` allows 1,234.5."""

    mark: str = "."
    stated: bool = False


@dataclass(frozen=True, eq=False)
class Texts:
    """A column of text as its ``values``, without spaces around them, and each row's place among them."""

    column: pd.Series
    codes: Integers
    values: pa.Array

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """The texts of any column."""
        codes: Integers
        if (
            len(column) > _SAMPLE
            and isinstance(column.dtype, pd.StringDtype)
            and column.iloc[:_SAMPLE].is_unique
        ):
            codes, values = np.arange(len(column)), column  # Merging them would save nothing.
        else:
            codes, values = distinct(column)
        if isinstance(values.dtype, pd.StringDtype):
            texts = arrow_text(values).combine_chunks().fill_null("")
        else:
            texts = pa.array([label(value) for value in values], pa.large_string())
        return cls(column, codes, pc.utf8_trim_whitespace(texts))

    def matches(self, pattern: str) -> Array:
        """Which values are wholly of this pattern, in any letter case."""
        found = pc.match_substring_regex(self.values, f"^(?:{pattern})$", ignore_case=True)
        return found.to_numpy(zero_copy_only=False)

    @cached_property
    def gap(self) -> Array:
        """Which values are empty, or a word for a gap."""
        short = pc.binary_length(self.values).to_numpy() <= max(map(len, GAP_WORDS))
        gap = short.copy()
        gap[short] = pc.is_in(pc.ascii_lower(self.values.filter(short)), pa.array(sorted(GAP_WORDS)))
        return gap

    def first(self, values: Array) -> str:
        """The first row that holds one of these values, in words."""
        return first_row(self.column, values[self.codes])

    def spread(self, per_value: Array) -> pd.Series:
        """A column with each row's entry of ``per_value``."""
        return pd.Series(per_value.take(self.codes), self.column.index, name=self.column.name, copy=False)

    def shows(self, mark: str) -> bool:
        """Whether these are numbers in which ``mark`` can be nothing but the decimal mark."""
        marked = self.matches(f".*[{mark}].*") & ~self.gap
        if not marked.any() or (self.matches(_EITHER) | self.gap).mean() <= 0.5:
            return False
        thousands = self.matches(_grouped_pattern("," if mark == "." else "."))
        return bool((marked & self.matches(number_pattern(mark)) & ~thousands).any())

    def numbers(self, notation: Notation) -> tuple[Floats, Array]:
        """Each value as a number or NaN, and which values are neither a number nor a gap."""
        mark, values = notation.mark, self.values
        valid = self.matches(number_pattern(mark))
        if notation.stated and (grouped := self.matches(_grouped_pattern(mark))).any():
            values = pc.if_else(grouped, pc.replace_substring_regex(values, rf"[^-\d{mark}]", ""), values)
            valid = valid | grouped
        if mark == ",":
            values = pc.replace_substring(values, ",", ".")
        numbers = np.full(len(values), np.nan)
        numbers[valid] = values.filter(valid).cast(pa.float64()).to_numpy()
        return numbers, ~valid & ~self.gap


def notations(columns: Iterable[Texts], doubt: str) -> list[Notation]:
    """Each column's decimal mark: the one it shows, or that the other columns show, or ``doubt``."""
    own = [next((mark for mark in ".," if texts.shows(mark)), "") for texts in columns]
    marks = set(own) - {""}
    shared = doubt if not marks else marks.pop() if len(marks) == 1 else ""
    return [Notation(mark or shared) for mark in own]


def _not_a_number(texts: Texts, stray: Array, otherwise: str = "") -> ValueError:
    first = texts.codes[np.argmax(stray[texts.codes])]
    if texts.matches(_EITHER)[first]:
        remedy = (
            "A comma or a point can mark decimals or thousands. When reading the file, name the decimal "
            f"mark with {option('decimal', '.')} or {option('decimal', ',')}."
        )
    elif texts.matches(".*%")[first]:
        remedy = "Write percentages as plain numbers: 12% as 0.12, or as 12."
    else:
        remedy = "Write a plain number there, such as -1200.5, or leave it empty if it is missing."
    name = texts.column.name
    return ValueError(
        f"Column {name!r} must hold numbers; {texts.first(stray)}. {remedy} {otherwise}".strip()
    )


def quantity(texts: Texts, notation: Notation, *, words: bool = False) -> pd.Series:
    """A column that must hold numbers, or with ``words`` may hold yes and no."""
    numbers, stray = texts.numbers(notation)
    if words and stray.any() and np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        yes, no = texts.matches(_TRUE), texts.matches(_FALSE)
        numbers[yes], numbers[no] = 1.0, 0.0
        stray &= ~(yes | no)
        if stray.any() and (yes | no).any():
            raise ValueError(
                f"Column {texts.column.name!r} must hold yes or no, true or false, or numbers; "
                f"{texts.first(stray)}. Correct it, or leave it empty if it is missing."
            )
    if stray.any():
        raise _not_a_number(texts, stray)
    return texts.spread(numbers)


def _dates(texts: Texts) -> pd.Series | None:
    if not (texts.matches(ISO_DATE) | texts.gap).all():
        return None
    written = np.where(texts.gap, None, texts.values.to_numpy(zero_copy_only=False))
    moments = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
    return None if (moments.isna() & ~texts.gap).any() else texts.spread(moments.to_numpy())


def measurement(texts: Texts) -> pd.Series:
    """A column that must hold numbers or dates."""
    dates = None if texts.gap.all() else _dates(texts)
    return quantity(texts, Notation()) if dates is None else dates


def _respelled(texts: Texts, numbers: Floats) -> bool:
    """Whether a number would lose its spelling, as the label 1.10 would. 12.0 is still 12."""
    fractions = ~texts.matches(r"-?\d+(?:[.,]0*|e\+0\d)?") & ~texts.gap
    written = texts.values.filter(fractions).to_pylist()
    return any(
        text.replace(",", ".") != label(number)
        for text, number in zip(written, numbers[fractions], strict=True)
    )


def typed(texts: Texts, notation: Notation, *, labels: bool = False, gap_words: bool = True) -> pd.Series:
    """A column of a file as the numbers, truth values or dates that it holds, or else as its text.

    ``labels`` keep any spelling that a number would lose. Without ``gap_words``, NA is a label.
    """
    gap = texts.gap
    if (gap.all() or not gap_words) and (gap & ~texts.matches("")).any():
        return texts.column
    numbers, stray = texts.numbers(notation)
    if not stray.any():
        if texts.matches(CODE).any() or (labels and _respelled(texts, numbers)):
            return texts.column
        whole = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
        return texts.spread(numbers.astype(np.int64) if whole else numbers)
    if not labels and (texts.matches(_EITHER) | gap).all():
        remedy = f"If these are labels, pass {option('categorical', [texts.column.name])}."
        raise _not_a_number(texts, stray, remedy)
    if (texts.matches("true|false") | gap).all():
        return texts.spread(pd.arrays.BooleanArray(texts.matches("true"), gap))
    dates = None if labels else _dates(texts)
    return texts.column if dates is None else dates
