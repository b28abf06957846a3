"""Dates that are not written in ISO form, and the formats that fit a whole column of them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.arrays import Array

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?:sept|" + "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS) + r")\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"\d\d(?:\d\d)?"
# With dots or dashes, a short year needs two digits in each field, or else 1.2.10 would be a date.
_CALENDAR_DAY = "|".join(
    [
        r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?",
        r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}",
        r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d",
        rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
        rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
    ]
)
_TIME = (
    r"(?:t|:|,? +(?:at )?)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)[ \x{a0}\x{202f}]?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?"
)
WRITTEN_DATE = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>{_CALENDAR_DAY})(?:{_TIME})?"

_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"),
)
# A year of two digits that would fall in this range may as well be a year of birth, a century earlier.
_DOUBTFUL_YEARS = range(2040, 2069)


class WrittenDates:
    """Text that is wholly of the pattern `WRITTEN_DATE`, split into calendar days and times of day."""

    def __init__(self, values: pa.Array) -> None:
        self._parts = pc.extract_regex(pc.ascii_lower(values), f"^{WRITTEN_DATE}$")
        days = self._parts.field("day").dictionary_encode()
        self._codes = days.indices.to_numpy()
        fields = pd.Series(days.dictionary.to_pylist(), dtype=object).str.findall(
            r"\d+|" + "|".join(month[:3] for month in _MONTHS)
        )
        self._days = pd.Index(fields.str.join(" "))

    def _read(self, form: str) -> pd.DatetimeIndex:
        return pd.to_datetime(self._days, format=form, errors="coerce")

    def formats(self) -> tuple[str, ...]:
        """List the formats that fit every value."""
        fitting = {form: days for form in _FORMATS if not (days := self._read(form)).hasnans}
        if "%y %m %d" in fitting and "%d %m %y" in fitting:
            # 31/01/24 could be a day of 2031, but in a log the days vary more than the years.
            days = fitting["%d %m %y"]
            if days.day.nunique() > days.year.nunique():
                del fitting["%y %m %d"]
        return tuple(fitting)

    def misfits(self, formats: Iterable[str] = ()) -> Array:
        """Mark the values that do not fit the best of these formats, or of all formats."""
        return min((self._read(form).isna()[self._codes] for form in formats or _FORMATS), key=np.sum)

    def differ(self, formats: tuple[str, ...]) -> Array:
        """Mark the values to which these formats give different days."""
        first = self._read(formats[0])
        return np.any([self._read(form) != first for form in formats], axis=0)[self._codes]

    def lack_century(self, form: str) -> Array:
        """Mark the values whose year has two digits and may be of either century."""
        return (self._read(form).year.isin(_DOUBTFUL_YEARS) & ("%y" in form))[self._codes]

    def moments(self, form: str) -> Array:
        """Give the moments in UTC. One whose day does not fit, or whose time does not exist, is NaT."""
        days = self._read(form).to_numpy()[self._codes]
        fields = [self._parts.field(name).cast(pa.string()) for name in ("hour", "rest", "zone", "half")]
        times = pc.binary_join_element_wise(*fields, "|").dictionary_encode()
        written = [_iso_time(*time.split("|")) for time in times.dictionary.to_pylist()]
        since_midnight = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce").tz_localize(
            None
        )
        return days + (since_midnight.to_numpy() - np.datetime64(0, "s"))[times.indices.to_numpy()]


def _iso_time(hour: str, rest: str, zone: str, half: str) -> str:
    """Write a time of day as a moment of 1 January 1970. No time at all is midnight."""
    hours = int(hour or 0)
    if half and hours <= 12:
        hours = hours % 12 + 12 * (half == "pm")
    return f"1970-01-01T{hours:02}{rest or ':00'}{zone}"
