"""The comparisons that a calibration makes, on rows in memory that stand for all of a log's.

Those are all rows, merged, wherever they then fit, and otherwise the store's sample. Continuous rewards do not merge,
so the contexts may be compared on all rows while the rewards are compared on the sample.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from ..._core import limits
from ..._core.arrays import Array
from ..._core.checks import shown
from ..._data.log import LogData
from .radii import level_against_rest, levels_of_column, other_columns
from .samples import Samples, paired, target_of


@dataclass(frozen=True, eq=False)
class _InMemory:
    """The logs in memory by which a log's ``people`` and its rewards are compared, and the ``attrs`` that say so."""

    people: LogData
    rewarded: LogData
    attrs: dict[str, Any]

    @classmethod
    def of(cls, log: LogData, has_rewards: bool, where: str = "The") -> Self:
        """All rows as far as they fit. The note on any sample starts with the words ``where``."""
        if (gathered := log.gathered(rewards=has_rewards)) is not None:
            return cls(gathered, gathered, {})
        sampled = log.sampled
        people = log.gathered(rewards=False) if has_rewards else None
        what = f"{where} radii rest" if people is None else f"{where} reward radii rest"
        return cls(people or sampled, sampled, log.store.sample_attrs({}, what))

    @property
    def is_one(self) -> bool:
        """Whether the same rows serve both."""
        return self.people is self.rewarded


@dataclass(frozen=True, eq=False)
class Comparisons:
    """So many targets against their sources: the ``samples`` for their contexts, and for their rewards if any."""

    count: int
    samples: Iterator[tuple[Samples, Samples | None]]
    columns: list[str]
    attrs: dict[str, Any]


def _with_rows(samples: Samples) -> Samples:
    """The samples for the rewards, which are refused if the target has no row left in them."""
    if not len(samples.target):
        raise ValueError(
            f"The sample of {samples.name} shares no context with its source's, so their rewards cannot be "
            "compared. Use fewer or coarser context columns."
        )
    return samples


def against_target(log: LogData, target: Any) -> Comparisons:
    """A log against a second one, or against a frame of contexts."""
    has_rewards = isinstance(target, LogData)
    ours = _InMemory.of(log, has_rewards)
    theirs = (
        _InMemory.of(target, True, "In the target, the") if has_rewards else _InMemory(target, target, {})
    )

    def samples(source: LogData, other: Any, quiet: bool) -> Samples:
        return paired(source.rows, source.contexts, *target_of(source, other), "the target", quiet)

    people = rewarded = samples(ours.people, theirs.people, False)
    if not (ours.is_one and theirs.is_one):
        rewarded = _with_rows(samples(ours.rewarded, theirs.rewarded, True))
    attrs = theirs.attrs | ours.attrs
    if ours.attrs and theirs.attrs:
        attrs["notes"] = f"{ours.attrs['notes']}\n{theirs.attrs['notes']}"
    return Comparisons(1, iter([(people, rewarded if has_rewards else None)]), list(log.roles.context), attrs)


def by_level(log: LogData, by: Any) -> tuple[Array, Comparisons]:
    """The levels of a column, and each as the target of all the rest, in the other context columns."""
    levels = levels_of_column(log, by)
    labels = levels.labels
    remedy = "Group them into fewer sites or periods."
    limits.refuse_above(limits.CALIBRATION_LEVELS, len(labels), f"levels of {by!r} to be compared", remedy)
    columns = other_columns(log, by)
    rows = _InMemory.of(levels.log.with_columns(columns)[0], True)

    def against_rest(log: LogData, place: int, quiet: bool) -> Samples:
        assert log.rows.fold is not None
        return level_against_rest(log, log.rows.fold == place, f"{by}={shown(labels[place])}", quiet)

    def samples(place: int) -> tuple[Samples, Samples]:
        people = against_rest(rows.people, place, False)
        return people, people if rows.is_one else _with_rows(against_rest(rows.rewarded, place, True))

    return labels, Comparisons(len(labels), map(samples, range(len(labels))), columns, rows.attrs)
