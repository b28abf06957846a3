"""Numbers, truth values and dates from text, with a refusal where text has two readings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.arrays import Array, Floats, Integers
from ..columns import GAP_WORDS, ISO_DATE, arrow_text, distinct, label
from ..frames import first_row, option

TEXT = pd.StringDtype("pyarrow")
_TRUE = "yes|true|y|t"
_FALSE = "no|false|n|f"
# If this many rows at the top of a column all differ, its equal values are not merged.
_SAMPLE = 1000
_SPACE = "[ '\u00a0\u202f]"
# Digits that a number would not keep: a leading zero, or more of them than a float holds.
CODE = r"0\d+|\d{16,}"


def number_pattern(mark: str) -> str:
    """Make the pattern of numbers with this decimal mark, or of whole numbers if the mark is empty."""
    digits = rf"\d+[{mark}]?\d*|[{mark}]\d+" if mark else r"\d+"
    return rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)"


def _grouped_pattern(mark: str) -> str:
    """Make the pattern of numbers with this decimal mark whose thousands are set apart."""
    other = "," if mark == "." else r"\."
    return rf"[-+]?[1-9]\d{{0,2}}(?:(?:{other}|{_SPACE})\d{{3}})+(?:[{mark}]\d*)?"


_ANY_NUMBER = "|".join(pattern(mark) for pattern in (number_pattern, _grouped_pattern) for mark in ".,")


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers.

    ``mark`` is the decimal mark, or "" if it is unknown. Thousands may be set apart, as in 1,234.5,
    only if the user ``stated`` the mark.
    """

    mark: str = "."
    stated: bool = False


@dataclass(frozen=True, eq=False)
class Texts:
    """A dictionary-encoded column of text, so that a value which repeats is parsed once.

    ``values`` have no spaces around them, and ``codes`` give each row's position among them.
    """

    column: pd.Series
    codes: Integers
    values: pa.Array

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Encode a column of any type as text."""
        codes: Integers
        if (
            len(column) > _SAMPLE
            and isinstance(column.dtype, pd.StringDtype)
            and column.iloc[:_SAMPLE].is_unique
        ):
            codes = np.arange(len(column))
            values = column
        else:
            codes, values = distinct(column)
        if isinstance(values.dtype, pd.StringDtype):
            texts = arrow_text(values).combine_chunks().fill_null("")
        else:
            texts = pa.array([label(value) for value in values], pa.large_string())
        return cls(column, codes, pc.utf8_trim_whitespace(texts))

    def matches(self, pattern: str) -> Array:
        """Mark the values that are wholly of this pattern, in any letter case."""
        found = pc.match_substring_regex(self.values, f"^(?:{pattern})$", ignore_case=True)
        return found.to_numpy(zero_copy_only=False)

    @cached_property
    def gap(self) -> Array:
        """A mask of the values that are empty, or are a word such as NA that stands for a missing value."""
        short = pc.binary_length(self.values).to_numpy() <= max(map(len, GAP_WORDS))
        gap = short.copy()
        gap[short] = pc.is_in(pc.ascii_lower(self.values.filter(short)), pa.array(sorted(GAP_WORDS)))
        return gap

    def first_row(self, marked: Array) -> str:
        """Describe the first row that holds a marked value, in words such as ``row 17 holds 'x'``."""
        return first_row(self.column, marked[self.codes])

    def decode(self, per_value: Array) -> pd.Series:
        """Make a column in which each row has its value's entry of ``per_value``."""
        return pd.Series(per_value.take(self.codes), self.column.index, name=self.column.name, copy=False)

    def shows_decimal(self, mark: str) -> bool:
        """Say whether these are numbers in which ``mark`` can be nothing but the decimal mark."""
        marked = self.matches(f".*[{mark}].*") & ~self.gap
        if not marked.any() or (self.matches(_ANY_NUMBER) | self.gap).mean() <= 0.5:
            return False
        thousands = self.matches(_grouped_pattern("," if mark == "." else "."))
        return bool((marked & self.matches(number_pattern(mark)) & ~thousands).any())

    def numbers(self, notation: Notation) -> tuple[Floats, Array]:
        """Give each value as a number or NaN, and mark the values that are neither a number nor missing."""
        mark = notation.mark
        values = self.values
        valid = self.matches(number_pattern(mark))
        if notation.stated and (grouped := self.matches(_grouped_pattern(mark))).any():
            values = pc.if_else(grouped, pc.replace_substring_regex(values, rf"[^-\d{mark}]", ""), values)
            valid = valid | grouped
        if mark == ",":
            values = pc.replace_substring(values, ",", ".")
        numbers = np.full(len(values), np.nan)
        numbers[valid] = values.filter(valid).cast(pa.float64()).to_numpy()
        return numbers, ~valid & ~self.gap


# A parser converts a column of text to the type that it holds, or refuses it with the row and the remedy.
Parser = Callable[[Texts, Notation], pd.Series]


def infer_notations(columns: Iterable[Texts], default: str) -> list[Notation]:
    """Find each column's decimal mark: the one it shows, or else the one that the others agree on.

    If no column shows a mark, all get ``default``.
    """
    shown = [next((mark for mark in ".," if texts.shows_decimal(mark)), "") for texts in columns]
    marks = (set(shown) - {""}) or {default}
    shared = marks.pop() if len(marks) == 1 else ""
    return [Notation(mark or shared) for mark in shown]


def _not_a_number(texts: Texts, invalid: Array, otherwise: str = "") -> ValueError:
    first = texts.codes[np.argmax(invalid[texts.codes])]
    if texts.matches(_ANY_NUMBER)[first]:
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
        f"Column {name!r} must hold numbers; {texts.first_row(invalid)}. {remedy} {otherwise}".strip()
    )


def quantity(texts: Texts, notation: Notation, *, words: bool = False) -> pd.Series:
    """Parse a column that must hold numbers. With ``words`` it may hold yes and no, which are 1 and 0."""
    numbers, invalid = texts.numbers(notation)
    if words and invalid.any() and np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        yes = texts.matches(_TRUE)
        no = texts.matches(_FALSE)
        numbers[yes] = 1.0
        numbers[no] = 0.0
        invalid &= ~(yes | no)
        if invalid.any() and (yes | no).any():
            raise ValueError(
                f"Column {texts.column.name!r} must hold yes or no, true or false, or numbers; "
                f"{texts.first_row(invalid)}. Correct it, or leave it empty if it is missing."
            )
    if invalid.any():
        raise _not_a_number(texts, invalid)
    return texts.decode(numbers)


def _dates(texts: Texts) -> pd.Series | None:
    """Parse a column of ISO dates as moments in UTC, or give None if some value is not such a date."""
    if not (texts.matches(ISO_DATE) | texts.gap).all():
        return None
    written = np.where(texts.gap, None, texts.values.to_numpy(zero_copy_only=False))
    moments = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
    return None if (moments.isna() & ~texts.gap).any() else texts.decode(moments.to_numpy())


def measurement(texts: Texts) -> pd.Series:
    """Parse a column that must hold numbers or dates."""
    dates = None if texts.gap.all() else _dates(texts)
    return quantity(texts, Notation()) if dates is None else dates


def _respelled(texts: Texts, numbers: Floats) -> bool:
    """Say whether some label would lose its spelling as a number, as 1.10 would. 12.0 counts as 12."""
    fractions = ~texts.matches(r"-?\d+(?:[.,]0*|e\+0\d)?") & ~texts.gap
    written = texts.values.filter(fractions).to_pylist()
    return any(
        text.replace(",", ".") != label(number)
        for text, number in zip(written, numbers[fractions], strict=True)
    )


def infer_type(
    texts: Texts, notation: Notation, *, labels: bool = False, gap_words: bool = True
) -> pd.Series:
    """Parse a column as the numbers, truth values or dates that it holds, or else keep its text.

    ``labels`` keep any spelling that a number would lose. Without ``gap_words``, NA is a label.
    """
    gap = texts.gap
    if (gap.all() or not gap_words) and (gap & ~texts.matches("")).any():
        return texts.column
    numbers, invalid = texts.numbers(notation)
    if not invalid.any():
        if texts.matches(CODE).any() or (labels and _respelled(texts, numbers)):
            return texts.column
        whole = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
        return texts.decode(numbers.astype(np.int64) if whole else numbers)
    if not labels and (texts.matches(_ANY_NUMBER) | gap).all():
        remedy = f"If these are labels, pass {option('categorical', [texts.column.name])}."
        raise _not_a_number(texts, invalid, remedy)
    if (texts.matches("true|false") | gap).all():
        return texts.decode(pd.arrays.BooleanArray(texts.matches("true"), gap))
    dates = None if labels else _dates(texts)
    return texts.column if dates is None else dates


def infer_type_or_keep(texts: Texts, notation: Notation) -> pd.Series:
    """Parse a column that nobody asked to be numbers. If its numbers are ambiguous, keep its text."""
    try:
        return infer_type(texts, notation)
    except ValueError:
        return texts.column
