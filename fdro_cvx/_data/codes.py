"""Passes over arrays of codes that stay in the cache and make no copy as wide as the rows."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.arrays import Array, Integers, slices

BLOCK = 1 << 16
_PROBED_VALUES = 1000
_MOSTLY_DISTINCT = 0.75
# Each thread holds a few copies of its column.
_MOST_THREADS = 4

T = TypeVar("T")

# Gives a column's codes, in the order of its values, for some rows or, given None, for all.
Column = Callable[[Integers | None], Integers]


def threads() -> int:
    """How many threads share the work on a table. Arrow counts the cores, and heeds ``OMP_NUM_THREADS``."""
    return min(pa.cpu_count(), _MOST_THREADS)


def each_column(work: Callable[[str], T], names: Iterable[str], rows: int) -> dict[str, T]:
    """Do some work for each named column, on several threads if they are long. The first one's error is raised."""
    names = list(names)
    if rows <= BLOCK or len(names) < 2:
        return {name: work(name) for name in names}
    with ThreadPoolExecutor(threads()) as pool:
        return dict(zip(names, pool.map(work, names), strict=True))


def blocks(rows: int, least: int = 0) -> list[slice]:
    """Slices of the rows that fit in the cache. Work that costs ``least`` for each slice gets longer ones."""
    return slices(rows, max(BLOCK, least))


def code_type(size: int) -> np.dtype:
    """The smallest signed integer type that holds ``size``."""
    return np.min_scalar_type(-size - 1)


def gathered(table: Array, codes: Integers) -> Array:
    """``table[codes]``, without a 64-bit copy of the codes. A code of -1 gives the last entry."""
    found = np.empty(len(codes), table.dtype)
    for block in blocks(len(codes)):
        table.take(codes[block], out=found[block], mode="wrap")
    return found


def recode(codes: Integers, table: Integers) -> Integers:
    """``table[codes]``, in the smallest type."""
    return gathered(table.astype(code_type(int(table.max(initial=0)) + 1)), codes)


def _order(codes: Integers, size: int) -> tuple[Integers, Integers]:
    """The order that sorts codes below ``size``, and the sorted codes."""
    bits = len(codes).bit_length()
    if size.bit_length() + bits > 63:
        order = np.argsort(codes)
        return order, codes[order]
    # With the row in the low bits, a plain sort does it, which is several times quicker.
    packed = np.left_shift(codes, bits, dtype=np.int64)
    packed |= np.arange(len(codes))
    packed.sort()
    return packed & ((1 << bits) - 1), packed >> bits


def _runs(order: Integers, ordered: Array) -> tuple[Integers, Integers]:
    """Number the runs of equal values among sorted ones: each row's number, and a row for each. NaNs are one run."""
    starts = np.ones(len(order), dtype=bool)
    starts[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    codes = np.empty(len(order), code_type(int(np.count_nonzero(starts))))
    codes[order] = np.cumsum(starts, dtype=codes.dtype) - 1
    return codes, order[starts]


def renumber(codes: Integers, size: int) -> tuple[Integers, Integers]:
    """Close the gaps in codes below ``size``: the new codes, in the same order, and a row for each.

    Codes without gaps are returned as they are, and not copied.
    """
    if size > max(BLOCK, len(codes)):
        return _runs(*_order(codes, size))
    example = np.full(size, -1)
    for block in blocks(len(codes), size):
        example[codes[block]] = np.arange(block.start, block.stop)
        if example.min() >= 0:
            return codes, example
    found = example >= 0
    return recode(codes, np.cumsum(found) - 1), example[found]


def combine(
    codes: Iterable[Integers], rows: int, *, narrow: bool = False, enough: float = 1.0
) -> tuple[Integers, Integers]:
    """Number the distinct combinations of codes in order: each row's number, and a row for each.

    Once there are ``enough`` numbers, as a share of the rows, no more columns are drawn from ``codes``.
    """
    key: Integers = np.zeros(rows, dtype=np.int8)
    size = 1
    for column in codes:
        levels = int(column.max(initial=0)) + 1
        size *= levels
        key = key.astype(code_type(size), copy=False)
        key *= levels
        key += column
        if size > BLOCK:
            key, example = renumber(key, size)
            if (size := len(example)) >= enough * rows:
                break
    else:
        key, example = renumber(key, size)
    return key if narrow else key.astype(np.int64), example


def ranks(values: Array) -> Integers:
    """Each number's or moment's place among the sorted distinct ones. A missing one comes last.

    Hashing is quicker if they are few, and sorting if not.
    """
    if len(pd.unique(values[:_PROBED_VALUES])) < 0.9 * _PROBED_VALUES:
        return pd.factorize(values, sort=True, use_na_sentinel=False)[0]
    keys = values.view(np.int64) if values.dtype.kind == "M" else values
    if (gap := pd.isna(values)).any():
        # NumPy's vectorised sort takes no NaN.
        known = np.flatnonzero(~gap)
        order = np.append(known[np.argsort(keys[known])], np.flatnonzero(gap))
    else:
        order = np.argsort(keys)
    return _runs(order, values[order])[0]


def _break_ties(key: Integers, size: int, columns: Iterable[Column]) -> tuple[Integers, Integers]:
    """Carry on `combine` from ``size`` numbers, with the further columns' codes for only the rows that share one."""
    tied = np.flatnonzero((np.bincount(key, minlength=size) > 1)[key])
    within, example = combine(chain([key[tied]], (column(tied) for column in columns)), len(tied))
    owner = key[tied[example]]
    parts = np.maximum(np.bincount(owner, minlength=size), 1)
    total = int(parts.sum())
    key = (np.cumsum(parts) - parts).astype(code_type(total))[key]
    key[tied] += (np.arange(len(example)) - np.searchsorted(owner, owner))[within]
    return renumber(key, total)


def combine_on_demand(columns: Iterable[Column], rows: int) -> tuple[Integers, Integers]:
    """`combine` columns whose codes take work to find. Once most rows differ, only the others' are asked for."""
    rest = iter(columns)
    key, example = combine((column(None) for column in rest), rows, narrow=True, enough=_MOSTLY_DISTINCT)
    if len(example) == rows or (following := next(rest, None)) is None:
        return key, example
    return _break_ties(key, len(example), chain([following], rest))


def numbered(*keys: Array | None) -> tuple[Integers, Integers]:
    """Number the distinct combinations of some columns in order: each row's number, and a row for each.

    A column holds codes or floats. One that is None is left out.
    """
    given = [key for key in keys if key is not None]
    codes = (ranks(key) if key.dtype.kind == "f" else key for key in given)
    return combine(codes, len(given[0]))
