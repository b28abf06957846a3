"""A log's rows by site or period, and the groups in which sites are left out."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._core import limits
from ..._core.arrays import Array, Floats, Integers, totals
from ..._core.checks import listed, shown
from ..._data.codes import numbered
from ..._data.columns import MISSING, match
from ..._data.log import Levels, LogData
from ..._data.rows import Rows
from ..calibration.radii import levels_of_column, other_columns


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


def time_order(levels: Levels, by: str) -> Integers:
    """The places of a column's sorted levels, from the earliest period to the latest."""
    labels = levels.labels
    if labels.dtype != object:
        return np.arange(len(labels))
    if MISSING in labels:
        raise ValueError(f"forward=True needs every row's period, but {by!r} has gaps. Leave those rows out.")
    if (categories := levels.ordered_categories()) is not None:
        return np.argsort(match(categories, labels))
    if (numbers := _numbers_in(labels)) is None:
        raise ValueError(
            f"forward=True needs periods in a clear order, but {by!r} holds {listed(labels, 4)}. "
            "Give them as numbers, as dates, or as labels such as '2024-03' or 'week 2'."
        )
    return np.lexsort(numbers.T[::-1])


@dataclass(frozen=True, eq=False)
class Sites:
    """The levels of the column ``by``. With ``forward`` they are periods, and ``labels`` is in the order of time.

    ``site`` is the site of each row of the user's ``log``. ``blind`` is that log without ``by`` among its
    context columns, and ``blinded`` is the number in it of each of the log's contexts.
    """

    log: LogData
    by: str
    forward: bool
    labels: Array
    site: Integers
    blind: LogData
    blinded: Integers

    @classmethod
    def of(cls, log: LogData, by: Any, forward: bool) -> Self:
        """The sites of a log."""
        site, labels = levels_of_column(log, by)
        limits.refuse_above(limits.SITES, len(labels), f"levels of {by!r}", "Group them into fewer.")
        if forward:
            order = time_order(log.by(by), by)
            site = np.argsort(order)[site]
            labels = labels[order]
        return cls(log, by, forward, labels, site, *log.with_columns(other_columns(log, by)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def noun(self) -> str:
        """What a level is called in a message."""
        return "period" if self.forward else "site"

    def name(self, site: int) -> str:
        """One site in words."""
        return f"{self.by}={shown(self.labels[site])}"

    @cached_property
    def rows(self) -> Rows:
        """The merged rows of the blind log. Each one's ``fold`` is its site."""
        return replace(self.blind.rows, fold=self.site).merged()

    @property
    def of_row(self) -> Integers:
        """The site of each of the `rows`."""
        assert self.rows.fold is not None
        return self.rows.fold

    def total(self, terms: Floats) -> Floats:
        """Each site's sum of one term for each of the `rows`."""
        return totals(self.of_row, terms, len(self))

    @cached_property
    def mass(self) -> Floats:
        """The mass of each site."""
        return self.total(self.rows.mass)

    @cached_property
    def effective_rows(self) -> Floats:
        """Each site's effective number of rows, whatever their clusters."""
        return replace(self.rows, cluster=None).effective_units_by(self.of_row, len(self))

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
        return np.argsort(np.argsort(self.mass, kind="stable")) % most

    def training(self, groups: Integers, group: int) -> Rows:
        """The rows from which a group is predicted: those of all other groups, or of the earlier ones."""
        known = groups < group if self.forward else groups != group
        return replace(self.rows, fold=None).take(known[self.of_row])

    @cached_property
    def clusters_span_sites(self) -> bool:
        """Whether some cluster has rows at several sites."""
        cluster = self.rows.cluster
        return cluster is not None and len(numbered(cluster, self.of_row)[1]) > self.rows.units
