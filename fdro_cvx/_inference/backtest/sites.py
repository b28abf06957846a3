"""A log's rows by site or period, and the groups in which sites are left out."""

import re
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._core import limits
from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.checks import listed, shown
from ..._core.errors import AccuracyWarning, warn
from ..._core.pieces import added
from ..._data.columns import MISSING, match
from ..._data.log import Levels, LogData
from ..._data.rows import kish_size
from ..calibration.radii import levels_of_column, other_columns
from ..folds import clusters_span_folds, modelled_log
from ..intervals.estimator import reward_ends
from .local import Coding, LocalContexts

# So many weeks or months in a row may just be absent from a year's log.
_LONGEST_PAUSE = 4


def _numbers_in(labels: Array) -> Array | None:
    """The numbers (label, place) that set the labels in order, or None if their order is not clear.

    It is clear where the labels differ in one number only, as "week 2" and "week 10" do, or start with the year.
    """
    parts = [re.split(r"(\d+)", label) for label in labels]
    if len({tuple(part[::2]) for part in parts}) > 1 or re.search(r"(^|\s)[-−]\d", labels[0]):
        return None
    numbers = np.array([part[1::2] for part in parts], dtype=float)
    year_first = all(len(part[1]) == 4 for part in parts)
    is_clear = year_first or np.count_nonzero(np.ptp(numbers, axis=0)) == 1
    return numbers if is_clear and len(np.unique(numbers, axis=0)) == len(labels) else None


def _check_one_year(numbers: Array, by: str) -> None:
    """Object to sorted numbers that look like the weeks or months on both sides of a new year, such as 1, 2, 51, 52."""
    if numbers[0] not in (0, 1) or numbers[-1] not in (12, 52, 53) or (numbers % 1).any():
        return
    steps = np.diff(numbers)
    place = int(steps.argmax())
    message = (
        f"{by!r} runs from {numbers[0]:g} to {numbers[place]:g} and from {numbers[place + 1]:g} to {numbers[-1]:g}. "
        "If it starts again each year, the periods are out of order and the latest is not the last. "
        "Give them as dates, or with the year, as in '2024-W09'."
    )
    if steps[place] > _LONGEST_PAUSE + 1:
        raise ValueError(message)
    if steps[place] > 1:
        warn(message, AccuracyWarning)


def time_order(levels: Levels, by: str) -> Integers:
    """The places of a column's sorted levels, from the earliest period to the latest."""
    labels = levels.labels
    if labels.dtype != object:
        if labels.dtype.kind in "iuf":
            _check_one_year(labels, by)
        return np.arange(len(labels))
    if MISSING in labels:
        raise ValueError(f"Every row needs its period, but {by!r} has gaps. Leave those rows out.")
    if len(labels) == 1:
        return np.arange(1)
    if (categories := levels.ordered_categories()) is not None:
        return np.argsort(match(categories, labels))
    if (numbers := _numbers_in(labels)) is None:
        raise ValueError(
            f"The periods need a clear order, but {by!r} holds {listed(labels, 4)}. "
            "Give them as numbers, as dates, or as labels such as '2024-03' or 'week 2'."
        )
    if numbers.shape[1] == 1:
        _check_one_year(np.sort(numbers[:, 0]), by)
    return np.lexsort(numbers.T[::-1])


def _site_sums(local: LocalContexts) -> list[Floats]:
    sums = local.sums()
    return [local.by_action(sums.mass), local.by_action(sums.squares).sum(axis=1)]


class Sites:
    """The levels of the column ``by``. With ``forward`` they are periods, and ``labels`` is in the order of time.

    ``whole`` is the ``given`` log with its levels as folds. ``local`` has the local contexts of each section of its
    compacted ``store``. ``log`` lists the contexts of the ``modelled`` log, or its sample's. ``blind`` is that in
    those folds, with only the other context ``columns``, and ``blinded`` is the number in it of each of those contexts.
    """

    def __init__(self, log: LogData, by: Any, forward: bool) -> None:
        levels = levels_of_column(log, by)
        limits.refuse_above(limits.SITES, len(levels.labels), f"levels of {by!r}", "Group them into fewer.")
        order = time_order(levels, by) if forward else np.arange(len(levels.labels))
        self.by = by
        self.forward = forward
        self.labels = levels.labels[order]
        self.columns = other_columns(log, by)
        self.given = log
        self.store = levels.log.store.compacted(propensities=True)
        self.whole = levels.log
        self.modelled = modelled_log(log, levels)
        self.log = self.modelled.listed
        self.blind, self.blinded = self.whole.with_store(self.store).listed.with_columns(self.columns)
        self.coding = Coding(np.argsort(order), log.sign, log.cost, self.log.cells.mass.sum())
        self.local = self.store.sections().map(partial(LocalContexts, self.coding))
        mass, squares = self.local.reduce(_site_sums, added)
        self.mass = mass.sum(axis=1)
        # How often each site took each action, and its effective number of rows, whatever their clusters.
        self.action_share = mass / self.mass[:, None]
        self.effective_rows = kish_size(self.mass, squares)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def noun(self) -> str:
        """What a level is called in a message."""
        return "period" if self.forward else "site"

    def name(self, site: int) -> str:
        """One site in words."""
        return f"{self.by}={shown(self.labels[site])}"

    @property
    def reward_ends(self) -> Floats:
        """The least and the greatest reward of all rows, in the package's sign and after costs, as (2, action)."""
        return reward_ends(self.given, 1)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether the contexts are so many that only a model can say how the actions were chosen in each."""
        return not self.store.lists_contexts or bool(self.blind.contexts.continuous())

    def blind_table(self, table: Floats) -> Floats:
        """A table on the contexts of the user's log, averaged over the sites onto those of the blind log."""
        mass = self.log.cells.mass.sum(axis=1)
        sums = np.column_stack([totals(self.blinded, mass * column) for column in table.T])
        return sums / totals(self.blinded, mass)[:, None]

    def pooled(self, sums: Floats) -> Floats:
        """For each site along the first axis, the total over all sites or, for periods, over those up to it."""
        return np.cumsum(sums, axis=0) if self.forward else np.broadcast_to(sums.sum(axis=0), sums.shape)

    def groups(self, most: int) -> Integers:
        """Each site's group, for at most so many fits of a model.

        Periods are grouped in runs, after a first group of the first period alone. Sites are dealt out by size.
        """
        if len(self) <= most + self.forward:
            return np.arange(len(self))
        if self.forward:
            return np.append(0, 1 + np.arange(len(self) - 1) * most // (len(self) - 1))
        return np.argsort(np.argsort(self.mass.astype(np.float32), kind="stable")) % most

    def training(self, groups: Integers, group: int) -> Array:
        """The mask of the folds from which a group is predicted: those of all other groups, or of the earlier ones."""
        return (groups < group if self.forward else groups != group)[self.coding.site]

    @cached_property
    def clusters_span_sites(self) -> bool:
        """Whether some cluster has rows at several sites."""
        return clusters_span_folds(self.whole)
