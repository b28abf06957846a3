"""Checked rows that stay on the workers, and the cells that they add up to."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._base.arrays import Batch, Floats, Integers
from ..cells import MOST_OUTCOMES, Cells
from ..codes import code_type
from ..roles import Roles, role_floats
from .tally import locate
from .tasks import Partitions


def lottery(start: int, rows: int) -> Floats:
    """A number in [0, 1) for each row, which depends only on its place in the whole log (SplitMix64)."""
    bits = np.arange(start + 1, start + rows + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True, eq=False)
class Coder:
    """``pair`` is the number of each row of the tally ``known``, or −1 if rows of its kind are left out."""

    roles: Roles
    names: list[str]
    known: pd.DataFrame
    pair: Integers

    def kept(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
        """The rows of a partition that the log keeps, and their pairs."""
        if not len(frame):
            return frame, np.empty(0, dtype=np.int64)
        pair = self.pair.astype(code_type(int(self.pair.max())))[
            locate(self.known, self.roles, self.names, frame)
        ]
        return (frame, pair) if pair.min() >= 0 else (frame.iloc[pair >= 0], pair[pair >= 0])

    def numbers(self, frame: pd.DataFrame, role: str) -> Floats | None:
        """The column that plays a role, if one does."""
        name = self.roles.single.get(role)
        return None if name is None else role_floats(frame[name], role) if len(frame) else np.empty(0)


@dataclass(frozen=True, eq=False)
class Part:
    """A partition's rows, sorted by pair. ``pairs`` are those that it holds, and ``row`` undoes the sorting."""

    pairs: Integers
    offsets: NDArray[np.int64]
    row: Integers
    reward: Floats
    count: Floats | None
    weight: Floats | None

    @classmethod
    def of(cls, coder: Coder, frame: pd.DataFrame) -> Self:
        """The rows that the log keeps."""
        frame, pair = coder.kept(frame)
        row = np.argsort(pair, kind="stable").astype(code_type(len(pair)))
        pair = pair[row].astype(np.int64)
        starts = np.flatnonzero(np.diff(pair, prepend=-1))
        numbers = (coder.numbers(frame, role) for role in ("reward", "count", "weight"))
        columns = [None if column is None else column[row] for column in numbers]
        return cls(pair[starts], np.append(starts, len(row)), row, *columns)  # type: ignore[arg-type]

    def __sizeof__(self) -> int:
        """What Dask goes by when it decides to spill to disk."""
        return sum(column.nbytes for column in vars(self).values() if column is not None)

    @property
    def counts(self) -> Floats:
        """How many rows each one stands for."""
        return np.ones(len(self.reward)) if self.count is None else self.count

    @property
    def batch(self) -> Batch:
        """One cell for each pair, with one atom for each row."""
        return Batch(
            self.reward, self.counts if self.weight is None else self.counts * self.weight, self.offsets
        )


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over rows. ``table`` is (rows, mass, squared weights; pair), and ``rows`` has an entry for each partition.

    While the rewards are few, ``atoms`` has the mass of each (pair, reward).
    """

    rows: list[int]
    table: Floats
    low: float
    high: float
    atoms: pd.Series | None


def _totals(pairs: int, part: Part) -> Totals:
    table, batch = np.zeros((3, pairs)), part.batch
    if not len(batch):
        return Totals([0], table, np.inf, -np.inf, pd.Series(dtype=float))
    squares = batch.mass if part.weight is None else batch.mass * part.weight
    table[:, part.pairs] = [batch.sum(each) for each in (part.counts, batch.mass, squares)]
    atoms = None
    if all(len(pd.unique(rewards)) <= MOST_OUTCOMES for rewards in (part.reward[:1000], part.reward)):
        atoms = pd.Series(batch.mass).groupby([batch.spread(part.pairs), part.reward + 0.0]).sum()
    return Totals([len(part.reward)], table, part.reward.min(), part.reward.max(), atoms)


def _merge_totals(parts: list[Totals]) -> Totals:
    held = [part.atoms for part in parts if part.atoms is None or len(part.atoms)]
    atoms = None if held else parts[0].atoms
    if held and all(each is not None for each in held):
        atoms = pd.concat(held).groupby(level=[0, 1]).sum()
        atoms = atoms if atoms.index.get_level_values(1).nunique() <= MOST_OUTCOMES else None
    rows, table = (
        [size for part in parts for size in part.rows],
        np.sum([part.table for part in parts], axis=0),
    )
    return Totals(rows, table, min(part.low for part in parts), max(part.high for part in parts), atoms)


def add_up(parts: Partitions, pairs: int) -> Totals:
    """One pass over the rows."""
    return parts.reduce(partial(_totals, pairs), _merge_totals)


def cells_of(totals: Totals, shape: tuple[int, int]) -> Cells:
    """The cells of a log. Unless the rewards are few, they stay on the workers and ``rewards`` is None."""
    size, mass, squares = totals.table.reshape(3, *shape)
    effective = np.divide(mass**2, squares, out=np.minimum(size, 1.0), where=squares > 0)
    cells = Cells(size, mass, effective, np.flatnonzero(mass), None, None)  # type: ignore[arg-type]
    if totals.atoms is None:
        return cells
    pair, reward = (totals.atoms.index.get_level_values(level).to_numpy() for level in (0, 1))
    rewards = Batch.of_sizes(reward, totals.atoms.to_numpy(), np.unique(pair, return_counts=True)[1])
    return replace(cells, rewards=rewards, outcomes=np.unique(reward))
