"""Bounds and typical sizes of the variables of a conic form, found by passing them along its rows.

Both change with the units of a variable exactly as the variable does, so a program that is scaled by
them is the same in any units.
"""

import numpy as np

from .._core.arrays import Floats, Integers, totals
from .canonical import Canonical
from .region import ROUNDING

_MOST_ROUNDS = 60
_HUGE = 1e150


def _upper_sums(row: Integers, terms: Floats, rows: int) -> tuple[Floats, Floats]:
    """Upper bounds on each row's sum of terms that may be +∞, and on that sum without each term."""
    is_infinite = np.isinf(terms)
    finite = np.where(is_infinite, 0.0, terms)
    total = totals(row, finite + ROUNDING * np.abs(finite), rows)
    infinite = np.bincount(row[is_infinite], minlength=rows)
    return np.where(infinite > 0, np.inf, total), np.where(
        infinite[row] > is_infinite, np.inf, total[row] - finite
    )


def implied_bounds(form: Canonical, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Bounds that every feasible point meets, given that it meets these. They may be infinite.

    A power is written as cones that bound one another in a circle, as x ≤ √w and w ≤ √x do. To enter the
    circle, assume that their entries are at most huge. If bounds far below that follow, they hold without the
    assumption, since a convex set that reached beyond would have points in between.
    """
    low, high = _propagated(form, low, high, np.inf)
    is_capped = form.cones.is_signed & ~form.cones.is_inequality
    if np.isfinite(high - low).all() or not is_capped.any():
        return low, high
    assumed = _propagated(form, low, high, np.where(is_capped, _HUGE, np.inf))
    reach = abs(form.matrix)[is_capped] @ np.abs(assumed).max(axis=0)
    return assumed if (reach < np.sqrt(_HUGE)).all() else (low, high)


def _propagated(
    form: Canonical, low: Floats, high: Floats, slack_cap: Floats | float
) -> tuple[Floats, Floats]:
    entries = form.matrix.tocoo()
    b = form.b
    row = entries.row
    column = entries.col
    factor = entries.data
    low = low.copy()
    high = high.copy()
    margin = ROUNDING * np.abs(b)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_ROUNDS):
            ends = factor * low[column], factor * high[column]
            most, most_of_rest = _upper_sums(row, np.maximum(*ends), len(b))
            negated, negated_rest = _upper_sums(row, -np.minimum(*ends), len(b))
            slack_low, slack_high = form.cones.narrow(
                b - margin - most, np.minimum(b + margin + negated, slack_cap)
            )
            ends = (
                ((b - margin - slack_high - ROUNDING * np.abs(slack_high))[row] - most_of_rest) / factor,
                ((b + margin - slack_low + ROUNDING * np.abs(slack_low))[row] + negated_rest) / factor,
            )
            before = low.copy(), high.copy()
            np.fmax.at(low, column, np.where(factor > 0, *ends))
            np.fmin.at(high, column, np.where(factor > 0, *ends[::-1]))
            if (low > high).any():
                # The set is empty, which is for a certificate to show.
                return before
            is_finite_now = np.isinf(before) & np.isfinite([low, high])
            if not (is_finite_now.any() or (high - low < 0.5 * (before[1] - before[0])).any()):
                break
    return low, high


def typical_sizes(form: Canonical, known: Floats) -> Floats:
    """Fill each NaN of the variables' sizes with one that balances the known terms of its rows and cones."""
    entries = abs(form.matrix).tocoo()
    of_row = form.cones.of_row
    sizes = known.copy()
    for _ in range(_MOST_ROUNDS):
        if not (unknown := np.isnan(sizes)).any():
            break
        terms = entries @ np.nan_to_num(sizes)
        # A constant counts only beside a variable, since a lone one may be a huge bound.
        terms += np.where(terms > 0, np.abs(form.b), 0.0)
        terms = np.where(terms > 0, terms, totals(of_row, terms)[of_row])
        if not (usable := unknown[entries.col] & (terms[entries.row] > 0)).any():
            break
        column = entries.col[usable]
        logs = np.log(terms[entries.row[usable]]) - np.log(entries.data[usable])
        sizes[column] = np.exp(totals(column, logs)[column] / np.bincount(column)[column])
    return np.where(np.isnan(sizes), 1.0, sizes)
