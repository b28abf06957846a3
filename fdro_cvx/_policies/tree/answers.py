"""How every context answers many splits, held as a few small codes so that sums over two splits take one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.arrays import Array, Floats, Integers
from ..._core.compiled import compiled
from .splits import BinnedColumn, distinct_rows

# Codes are crossed into one while that has at most this many values.
_MOST_CROSSED = 40


@compiled()
def _joint_sums(codes: Array, table: Floats, size: int) -> Floats:
    """The sum of the table's rows in every pair of bins, as (bin, bin, action). ``codes`` is (row, code).

    Each pair of codes is counted in one order only, and a code with itself counts half, so that
    the result plus its transpose is the whole histogram.
    """
    sums = np.zeros((size, size, table.shape[1]))
    for row in range(codes.shape[0]):
        for first in range(codes.shape[1]):
            line = sums[codes[row, first]]
            for second in range(first, codes.shape[1]):
                place = codes[row, second]
                part = 0.5 if first == second else 1.0
                for action in range(table.shape[1]):
                    line[place, action] += part * table[row, action]
    return sums


@dataclass(frozen=True, eq=False)
class _Code:
    """Each context's ``bin``, and whether each bin says ``yes`` to the splits at ``places``, as (bin, split)."""

    bin: Integers
    yes: Array
    places: Integers

    def crossed(self, other: Self) -> "_Code":
        """One code whose bins are the combinations of this one's and another's."""
        size = len(other.yes)
        yes = np.hstack([np.repeat(self.yes, size, axis=0), np.tile(other.yes, (len(self.yes), 1))])
        return _Code(self.bin * size + other.bin, yes, np.r_[self.places, other.places])


def _codes(bins: Integers, masks: Array, places: Integers) -> list[_Code]:
    """Codes for some splits of one column, in which the bins that none of them tells apart are merged.

    Unrelated sets of many labels would leave a bin for nearly every label, so they are shared among several codes.
    """
    yes, merged = distinct_rows(masks.T)
    if len(yes) <= 2 * len(masks) + _MOST_CROSSED:
        return [_Code(merged.astype(np.int32).take(bins), yes, places)]
    half = len(masks) // 2
    return _codes(bins, masks[:half], places[:half]) + _codes(bins, masks[half:], places[half:])


class Answers:
    """The answers of the contexts ``rows`` to the splits in ``masks``, which holds each column's as (split, bin).

    The splits are numbered from 1. Split 0 is no split, to which everybody answers yes.
    """

    def __init__(self, masks: dict[BinnedColumn, Array], rows: Integers) -> None:
        self.rows = rows
        found: list[_Code] = []
        splits = 1
        for column, column_masks in masks.items():
            found += _codes(column.code.take(rows), column_masks, splits + np.arange(len(column_masks)))
            splits += len(column_masks)
        # A pass costs the square of the number of codes, so the small ones are crossed.
        codes: list[_Code] = []
        for code in sorted(found, key=lambda code: len(code.yes)):
            fits = codes and len(codes[-1].yes) * len(code.yes) <= _MOST_CROSSED
            codes.append(codes.pop().crossed(code) if fits else code)
        first_bins = np.cumsum([0] + [len(code.yes) for code in codes]).tolist()
        self.codes = np.column_stack(
            [first + code.bin for first, code in zip(first_bins, codes, strict=False)]
        )
        # Whether each bin answers yes to each split. Everybody is in one bin of the first code.
        self.member = np.zeros((first_bins[-1], splits))
        self.member[: first_bins[1], 0] = 1.0
        for first, code in zip(first_bins, codes, strict=False):
            self.member[first : first + len(code.yes), code.places] = code.yes

    def both_yes(self, table: Floats) -> Floats:
        """A (context, action) table summed over those who say yes to two splits, as (action, split, split)."""
        joint = _joint_sums(self.codes, table.take(self.rows, axis=0), len(self.member))
        half = self.member.T @ np.ascontiguousarray(joint.transpose(2, 0, 1)) @ self.member
        return half + half.transpose(0, 2, 1)
