"""Which log a result came from, and whether two results came from the same one."""

import json
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .descriptions import LOG_ATTR

# The summary's means are rounded to this many decimals, so that the order of the rows does not show in them.
MEAN_DECIMALS = 7
# Rewards whose sizes differ by more than this factor, on the same decisions, are in other units.
_OTHER_UNITS = 10


class LogSummary(NamedTuple):
    """A few figures that tell one log from another. The lists run over the actions, sorted by their labels.

    ``ends`` are the least and the greatest reward. They tell continuous rewards apart. Rewards with few
    distinct values also have ``means``, as shares of the largest reward's size.
    """

    rows: list[int]
    costs: list[float]
    ends: list[float]
    means: list[float]

    def attrs(self) -> dict[str, str]:
        """The attribute by which a result records the summary."""
        return {LOG_ATTR: json.dumps(self._asdict())}


def _summaries(*results: xr.Dataset) -> list[LogSummary]:
    """Each result's summary. There are none if one lacks it, or if they were made from different samples."""
    if len({result.attrs.get("sampled_rows") for result in results}) > 1:
        return []
    found = [result.attrs.get(LOG_ATTR) for result in results]
    return [LogSummary(**json.loads(str(text))) for text in found] if all(found) else []


def _differ(first: xr.Dataset, second: xr.Dataset, name: str) -> bool:
    """Whether both results have an attribute, and differ in more than its letter case."""
    values: list[Any] = [result.attrs[name] for result in (first, second) if name in result.attrs]
    return len({str(value).casefold() for value in values}) > 1


def other_outcome(result: xr.Dataset, other: xr.Dataset) -> str:
    """How the outcome of ``other`` differs from the result's, as a clause, or nothing if no difference shows."""
    if _differ(result, other, "reward_column"):
        return f"its reward is {other.attrs['reward_column']!r}, and not {result.attrs['reward_column']!r}"
    # A result with no direction, such as a diagnosis, holds no values that the costs would change.
    has_values = "higher_is_better" in result and "higher_is_better" in other
    if has_values and result["higher_is_better"].item() != other["higher_is_better"].item():
        return "its higher_is_better is the opposite"
    if not (summaries := _summaries(result, other)):
        return ""
    ours, theirs = summaries
    if has_values and len(ours.costs) == len(theirs.costs) and ours.costs != theirs.costs:
        return "its actions have other costs"
    small, large = sorted(max(map(abs, summary.ends)) for summary in summaries)
    if ours.rows == theirs.rows and large > _OTHER_UNITS * small > 0:
        return "its rewards run from {:g} to {:g}, and not from {:g} to {:g}".format(*theirs.ends, *ours.ends)
    return ""


def other_log(result: xr.Dataset, other: xr.Dataset) -> str:
    """How the log of ``other`` differs from the result's, as a clause, or nothing if no difference shows."""
    if _differ(result, other, "action_column"):
        return f"its actions are {other.attrs['action_column']!r}, and not {result.attrs['action_column']!r}"
    if _differ(result, other, "rows"):
        return f"it has {other.attrs['rows']:,} rows, and not {result.attrs['rows']:,}"
    if not (summaries := _summaries(result, other)):
        return ""
    ours, theirs = summaries
    if sorted(ours.rows) != sorted(theirs.rows):
        return "its actions have other numbers of rows"
    is_same = (
        # A file may keep fewer digits than the frame that it was written from.
        np.allclose(ours.ends, theirs.ends, rtol=1e-6, atol=0)
        and len(ours.means) == len(theirs.means)
        and np.allclose(ours.means, theirs.means, rtol=0, atol=2 * 10.0**-MEAN_DECIMALS)
    )
    return "" if is_same else "its rewards differ"


def is_same_log(result: xr.Dataset, other: xr.Dataset) -> bool:
    """Whether both results are known to come from one log, with one outcome."""
    return bool(_summaries(result, other)) and not (other_outcome(result, other) or other_log(result, other))
