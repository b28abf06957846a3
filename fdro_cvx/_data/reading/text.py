"""Numbers, truth values and dates from text, with a refusal where text has two readings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.arrays import Array, Floats, Integers
from ..columns import GAP_WORDS, ISO_DATE, arrow_text, distinct, label
from ..frames import first_row, option
from .dates import WRITTEN_DATE, WrittenDates

TEXT = pd.StringDtype("pyarrow")
_TRUE = "yes|true|y|t"
_FALSE = "no|false|n|f"
# If this many rows at the top of a column all differ, its equal values are not merged.
_SAMPLE = 1000
_THOUSANDS_MARKS = ("[ \u00a0\u2009\u202f]", "['\u2019]")
# More digits than a float holds.
_LONG = r"[-+]?\d{16,}(?:[.,]0*)?"
PADDED = r"0\d+"
# Digits that a number would not keep.
CODE = f"{PADDED}|{_LONG}"
# A number whose one mark may set apart either decimals or thousands.
_TWO_READINGS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Accountants write a negative number in brackets, or with its sign last. But 12.- is a round price.
_ACCOUNTANTS = r"\(([\d.,].*)\)|(\d|[\d.,].*\d)-"
# What any number is made of. This quick test spares long columns of dates or labels the slower ones.
_NUMBER_SIGNS = r"(?:[-+().,' \de]|[^\x00-\x7f])*"
# A column with more distinct values than this is no short list of codes or grades.
_MOST_CODES = 20


def number_pattern(mark: str) -> str:
    """Make the pattern of numbers with this decimal mark, or of whole numbers if the mark is empty."""
    digits = rf"\d+[{mark}]?\d*|[{mark}]\d+" if mark else r"\d+"
    return rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)"


def _grouped_pattern(mark: str) -> str:
    """Make the pattern of numbers with this decimal mark, if any, whose thousands are set apart."""
    others = {".": [","], ",": [r"\."], "": []}[mark]
    groups = [rf"\d{{0,2}}(?:{other}\d{{3}})+" for other in (*others, *_THOUSANDS_MARKS)]
    if mark == ".":
        groups.append(r"\d?(?:,\d\d)+,\d{3}")  # India writes 12,34,567.
    decimals = rf"(?:[{mark}]\d*)?" if mark else ""
    return rf"[-+]?[1-9](?:{'|'.join(groups)}){decimals}"


_NUMBER = {mark: f"{number_pattern(mark)}|{_grouped_pattern(mark)}" for mark in ".,"}
_ANY_NUMBER = "|".join(_NUMBER.values())


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers and dates.

    Attributes
    ----------
    mark
        The decimal mark, or "" if it is unknown.
    grouped
        Whether the mark is so sure that the other one may set thousands apart, as in 1,234.
    of_labels
        The notation in which labels count as numbers, if it is stricter than this one.
    date_formats
        The formats that fit the column's dates, if those are not in ISO form.
    """

    mark: str = "."
    grouped: bool = False
    of_labels: "Notation | None" = None
    date_formats: tuple[str, ...] = ()


def _matches(values: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(values, f"^(?:{pattern})$", ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


def _plain_signs(values: pa.Array) -> pa.Array:
    """Write full-width digits as plain ones, and each way to mark a negative number as a leading hyphen."""
    wide = _matches(values, ".*[\uff10-\uff19].*")
    if wide.any():
        values = pc.if_else(wide, pc.utf8_normalize(values, "NFKC"), values)
    values = pc.replace_substring_regex(values, "^[\u2212\u2013]", "-")
    return pc.replace_substring_regex(values, f"^(?:{_ACCOUNTANTS})$", r"-\1\2")


def _shown_mark(values: pa.Array) -> str:
    """Find the decimal mark without which some of these numbers could not be read, or else ""."""
    if not _matches(values, f"{_NUMBER_SIGNS}[.,]{_NUMBER_SIGNS}").any():
        return ""
    values = _plain_signs(values)
    point = _matches(values, _NUMBER["."])
    comma = _matches(values, _NUMBER[","])
    if (point | comma).mean() <= 0.5:
        return ""
    return "." if (point & ~comma).any() else "," if (comma & ~point).any() else ""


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
        return _matches(self.values, pattern)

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

    def _known(self, stop: int | None = None) -> pa.Array:
        """Give the values that are not missing, among all or among the first few."""
        gap = self.gap[:stop]
        return self.values[:stop].filter(~gap) if gap.any() else self.values[:stop]

    @cached_property
    def shown_mark(self) -> str:
        """The decimal mark that these numbers show beyond doubt, or "". The first few usually settle it."""
        return _shown_mark(self._known(_SAMPLE)) or _shown_mark(self._known())

    @property
    def has_two_readings(self) -> bool:
        """Whether some number here, such as 1.234, depends on a decimal mark that no other one shows."""
        return not self.shown_mark and bool(_matches(_plain_signs(self.values), _TWO_READINGS).any())

    @cached_property
    def written_dates(self) -> WrittenDates | None:
        """The values that are not missing, if all look like dates and not all are in ISO form."""
        if self.gap.all() or not _matches(self._known(_SAMPLE), WRITTEN_DATE).all():
            return None
        if self.are_iso_dates or not _matches(known := self._known(), WRITTEN_DATE).all():
            return None
        return WrittenDates(known)

    @cached_property
    def are_iso_dates(self) -> bool:
        """Whether all values that are not missing look like dates in ISO form."""
        return bool((self.matches(ISO_DATE) | self.gap).all())

    def numbers(self, notation: Notation, *, plain: bool = False) -> tuple[Floats, Array]:
        """Give each value as a number or NaN, and mark the values that are neither a number nor missing.

        A ``plain`` number has no sign but a leading one, and thousands apart only if the notation says so.
        """
        mark = notation.mark
        values = self.values
        valid = self.matches(number_pattern(mark))
        others = ~valid & ~self.gap
        if others.any() and (others & self.matches(_NUMBER_SIGNS)).any():
            values = values if plain else _plain_signs(values)
            if notation.grouped or not plain:
                grouped = _matches(values, _grouped_pattern(mark if notation.grouped else ""))
                values = pc.if_else(grouped, pc.replace_substring_regex(values, rf"[^-\d{mark}]", ""), values)
            valid = _matches(values, number_pattern(mark))
        if mark == ",":
            values = pc.replace_substring(values, ",", ".")
        numbers = np.full(len(values), np.nan)
        numbers[valid] = values.filter(valid).cast(pa.float64()).to_numpy()
        return numbers, ~valid & ~self.gap


# A parser converts a column of text to the type that it holds, or refuses it with the row and the remedy.
Parser = Callable[[Texts, Notation], pd.Series]


def infer_notations(
    columns: Mapping[str, Texts], default: str | None, elsewhere: frozenset[str], *, typed_cells: bool
) -> dict[str, Notation]:
    """Find each column's decimal mark: the one it shows, or else the one that the others agree on.

    If no column shows a mark, all get the one shown ``elsewhere`` in the log, or else the ``default``.
    A default of None is a point, and keeps labels such as 1,2 from counting as numbers. Where there are
    ``typed_cells``, their points say nothing of how another column's text is written.
    """
    shown = ({texts.shown_mark for texts in columns.values()} - {""}) or set(elsewhere)
    usual = "." if default is None else default
    shared = usual if not shown else min(shown) if len(shown) == 1 else ""
    # Where points are usual, commas in another column are too little to make 1.234 a whole number.
    sure = len(shown) == 1 and usual in ("", shared) and not typed_cells
    notations = {}
    for name, texts in columns.items():
        mark = texts.shown_mark or shared
        of_labels = Notation("." if default is None else mark)
        notations[name] = Notation(mark, sure or bool(texts.shown_mark), of_labels)
    return notations


def with_date_formats(texts: Texts, notation: Notation) -> Notation:
    """Add to a column's notation the formats that fit its dates, so that other rows can be read alike."""
    if notation.date_formats or texts.written_dates is None:
        return notation
    return replace(notation, date_formats=texts.written_dates.formats())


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


def _written_dates(texts: Texts, dates: WrittenDates, formats: tuple[str, ...]) -> pd.Series:
    """Parse dates in the format that fits them all. Refuse them if none does, or if two give different days."""

    def refuse(faulty: Array, problem: str) -> None:
        if faulty.any():
            marked = ~texts.gap
            marked[marked] = faulty
            name = texts.column.name
            raise ValueError(
                f"Column {name!r} seems to hold dates, but {texts.first_row(marked)}, which {problem}. Write "
                "dates as year-month-day, such as 2024-01-31. If they are labels as they stand, pass "
                f"{option('categorical', [name])}."
            )

    refuse(dates.misfits(formats), "is no date in the format of the others")
    refuse(dates.differ(formats), "can be read with the day, the month or the year first")
    refuse(dates.lack_century(formats[0]), "does not say its century")
    known = dates.moments(formats[0])
    refuse(np.isnat(known), "has no valid time of day")
    moments = np.full(len(texts.values), "NaT", known.dtype)
    moments[~texts.gap] = known
    return texts.decode(moments)


def _dates(texts: Texts, notation: Notation) -> pd.Series | None:
    """Parse a column of dates as moments in UTC, or give None if some value does not look like a date."""
    if texts.written_dates is not None:
        return _written_dates(texts, texts.written_dates, with_date_formats(texts, notation).date_formats)
    if not texts.are_iso_dates:
        return None
    written = np.where(texts.gap, None, texts.values.to_numpy(zero_copy_only=False))
    moments = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
    return None if (moments.isna() & ~texts.gap).any() else texts.decode(moments.to_numpy())


def measurement(texts: Texts, notation: Notation | None = None) -> pd.Series:
    """Parse a column that must hold numbers or dates. By default its decimal mark is a point."""
    notation = notation or Notation()
    dates = None if texts.gap.all() else _dates(texts, notation)
    if dates is not None:
        return dates
    if (date := texts.matches(f"{ISO_DATE}|{WRITTEN_DATE}")).sum() > (~texts.gap).sum() / 2:
        stray = ~date & ~texts.gap
        raise ValueError(
            f"Column {texts.column.name!r} must hold valid dates; {texts.first_row(stray if stray.any() else date)}. "
            "Write dates as year-month-day, and leave missing ones empty."
        )
    return quantity(texts, notation)


def _are_codes(texts: Texts) -> bool:
    """Say whether digits are codes, such as 02134, and not numbers of which one was typed as 07."""
    if not (code := texts.matches(CODE)).any():
        return False
    if (code & ~texts.matches(r"0\d")).any():
        return True
    lone = code.sum() == 1 and len(texts.values) > _MOST_CODES
    return not (lone or texts.matches("[1-9]").any())


def _are_grades(texts: Texts) -> bool:
    """Say whether values such as (1), 2- or (0,5) are more likely labels than negative numbers."""
    if len(texts.values) > _MOST_CODES or not (signed := texts.matches(_ACCOUNTANTS)).any():
        return False
    return not texts.shown_mark or bool((signed | texts.gap).all())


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
    if labels:
        numbers, invalid = texts.numbers(notation.of_labels or notation, plain=True)
    else:
        numbers, invalid = texts.numbers(notation, plain=_are_grades(texts))
    if not invalid.any():
        if (texts.matches(CODE).any() or _respelled(texts, numbers)) if labels else _are_codes(texts):
            return texts.column
        whole = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
        return texts.decode(numbers.astype(np.int64) if whole else numbers)
    if not labels and (texts.matches(_ANY_NUMBER) | gap).all():
        remedy = f"If these are labels, pass {option('categorical', [texts.column.name])}."
        raise _not_a_number(texts, invalid, remedy)
    if (texts.matches("true|false") | gap).all():
        return texts.decode(pd.arrays.BooleanArray(texts.matches("true"), gap))
    dates = None if labels else _dates(texts, notation)
    return texts.column if dates is None else dates


def infer_type_or_keep(texts: Texts, notation: Notation) -> pd.Series:
    """Parse a column that nobody asked to be numbers. If its numbers are ambiguous, keep its text."""
    try:
        return infer_type(texts, notation)
    except ValueError:
        return texts.column
