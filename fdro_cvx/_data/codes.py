"""Passes over arrays of codes that stay in the cache and make no copy as wide as the rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats, Integers, slices

BLOCK = 1 << 16
_PROBED_VALUES = 1000


def blocks(rows: int, least: int = 0) -> list[slice]:
    """Slices of the rows that fit in the cache. Work that costs ``least`` for each slice gets longer ones."""
    return slices(rows, max(BLOCK, least))


def code_type(size: int) -> np.dtype:
    """The smallest signed integer type that holds ``size``."""
    return np.min_scalar_type(-size - 1)


def recode(codes: Integers, table: Integers) -> Integers:
    """``table[codes]``, in the smallest type."""
    table = table.astype(code_type(int(table.max(initial=0)) + 1))
    recoded = np.empty(len(codes), table.dtype)
    for block in blocks(len(codes)):
        table.take(codes[block], out=recoded[block], mode="wrap")
    return recoded


def renumber(codes: Integers, size: int) -> tuple[Integers, Integers]:
    """Close the gaps in codes below ``size``: the new codes, in the same order, and a row for each.

    Codes without gaps are returned as they are, and not copied.
    """
    if size > max(BLOCK, len(codes)):
        present, codes = np.unique(codes, return_inverse=True)
        size = len(present)
        codes = codes.astype(code_type(size))
    example = np.full(size, -1)
    for block in blocks(len(codes), size):
        example[codes[block]] = np.arange(block.start, block.stop)
        if example.min() >= 0:
            return codes, example
    found = example >= 0
    return recode(codes, np.cumsum(found) - 1), example[found]


def combine(codes: Iterable[Integers], rows: int, *, narrow: bool = False) -> tuple[Integers, Integers]:
    """Number the distinct combinations of codes in order: each row's number, and a row for each.

    Once all rows differ, no more columns are drawn from ``codes``.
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
            if (size := len(example)) == rows:
                break
    key, example = renumber(key, size)
    return key if narrow else key.astype(np.int64), example


def _ranks(values: Floats) -> Integers:
    """Each value's place among the sorted distinct ones. Hashing is quicker if they are few, and sorting if not."""
    if len(pd.unique(values[:_PROBED_VALUES])) < _PROBED_VALUES / 2:
        return pd.factorize(values, sort=True)[0]
    return np.unique(values, return_inverse=True)[1]


def numbered(*keys: Array | None) -> tuple[Integers, Integers]:
    """Number the distinct combinations of some columns in order: each row's number, and a row for each.

    A column holds codes or floats. One that is None is left out.
    """
    given = [key for key in keys if key is not None]
    codes = (_ranks(key) if key.dtype.kind == "f" else key for key in given)
    return combine(codes, len(given[0]))
