"""The split of some contexts across which an action's rate differs most, if that is more than chance allows.

A split's *evidence* is its log likelihood ratio, less the logarithm of the number of splits like it that were
tried. By Chernoff's bound, chance gives evidence above e with a probability of about exp(−e) at most.
"""

import math

import numpy as np
from scipy.special import gammaln

from ..._core.arrays import Array, Floats, Integers
from .columns import Column, Condition, Interval, Labels
from .nodes import BINS, Node, binned, common_units

# The intervals of the bins overlap so much that they count as about this many tests.
_DISTINCT_INTERVALS = 100
_STARTS, _STOPS = np.triu_indices(BINS + 1, 1)


def _log_likelihood(tried: Array | float, total: Array | float) -> Floats:
    """The binomial log likelihood of ``tried`` out of ``total`` units, at its own rate."""
    rate = np.clip(tried / np.maximum(total, 1e-300), 1e-15, 1 - 1e-15)
    return tried * np.log(rate) + (total - tried) * np.log1p(-rate)


def likelihood_ratio(
    tried: Array | float, total: Array | float, all_tried: Array | float, all_total: Array | float
) -> Floats:
    """The log likelihood ratio for a part of the units having another rate than the rest."""
    rest = _log_likelihood(all_tried - tried, all_total - total)
    return _log_likelihood(tried, total) + rest - _log_likelihood(all_tried, all_total)


def _ratio(node: Node, parts: Floats) -> Floats:
    """The `likelihood_ratio` of parts of a node, whose tried and total units lie along the first axis."""
    return likelihood_ratio(parts[0], parts[1], *node.units)


def _running(sums: Floats) -> Floats:
    """The sums of all groups before each one, and then of all, along the last axis."""
    return np.concatenate([np.zeros((*sums.shape[:-1], 1)), sums.cumsum(axis=-1)], axis=-1)


def _around(column: Column, present: Integers, start: int, stop: int) -> list[Condition]:
    """The intervals below, from ``start`` up to ``stop``, and above, among the ``present`` ranks of a column."""
    cuts = [
        column.cut(*present[end - 1 : end + 1]) for end in sorted({start, stop}) if 0 < end < len(present)
    ]
    return [
        Interval(column, low, high) for low, high in zip([-math.inf, *cuts], [*cuts, math.inf], strict=True)
    ]


def _sharpened(node: Node, column: Column, first_bin: int, last_bin: int) -> list[Condition]:
    """The split around some bins of a column, with each end moved in turn to the value where it does best."""
    present, place = np.unique(column.rank[node.group.contexts], return_inverse=True)
    running = _running(np.array([np.bincount(place, node.tried), np.bincount(place, node.group.total)]))
    start, stop = np.searchsorted(binned(present, BINS), [first_bin, last_bin])
    for _ in range(2):
        start = np.argmax(_ratio(node, running[:, [stop]] - running[:, :stop]))
        stop = start + 1 + np.argmax(_ratio(node, running[:, start + 1 :] - running[:, [start]]))
    return _around(column, present, int(start), int(stop))


def _best_interval(node: Node, columns: list[Column], least: float) -> tuple[float, list[Condition]]:
    """The evidence for the best interval of any numeric column and, if it passes ``least``, its split."""
    if not columns:
        return -math.inf, []
    sums = np.stack([node.histogram(each) for each in columns], axis=1)
    running = _running(sums)
    tests = [math.log(min(_DISTINCT_INTERVALS, len(each.levels) ** 2 / 2)) + each.terms for each in columns]
    evidence = _ratio(node, running[..., _STOPS] - running[..., _STARTS]) - np.array(tests)[:, None]
    column, interval = np.unravel_index(np.argmax(evidence), evidence.shape)
    if evidence.max() <= least:
        return -math.inf, []
    return evidence.max(), _sharpened(node, columns[column], _STARTS[interval], _STOPS[interval])


def _best_labels(node: Node, column: Column) -> tuple[float, list[Condition]]:
    """The evidence for the best set of a column's labels, and its split."""
    sums = node.histogram(column)
    present = np.flatnonzero(sums[1])
    if len(present) < 2:
        return -math.inf, []
    tried, total = sums[:, present]
    # Half a unit at the node's rate puts large labels without the action before small ones.
    order = present[np.argsort((tried + 0.5 * tried.sum() / total.sum()) / (total + 0.5), kind="stable")]
    size = np.arange(1, len(order))
    sets = gammaln(len(order) + 1) - gammaln(size + 1) - gammaln(len(order) - size + 1)
    evidence = _ratio(node, sums[:, order[:-1]].cumsum(axis=1)) - sets
    chosen = np.zeros(len(column.levels), dtype=bool)
    chosen[order[: np.argmax(evidence) + 1]] = True
    return evidence.max(), [Labels(column, chosen), Labels(column, ~chosen)]


def best_interaction(node: Node, least: float) -> list[Condition]:
    """The first of two splits that matter only together, as on a chessboard, if their evidence passes ``least``."""
    group = node.group
    if len(group.columns) < 2:
        return []
    stride, inside, columns, total = group.crossing
    tried = common_units(inside, node.tried[::stride])
    # Each part is split by every other, so that what a column does on its own does not count.
    ratio = likelihood_ratio(tried, total, np.diag(tried)[:, None], np.diag(total)[:, None])
    if ratio.max() - math.log(ratio.size / len(group.columns)) <= least:
        return []
    part = np.argmax(ratio.max(axis=1))
    column = columns[part]
    ranks = column.rank[group.contexts[::stride][inside[:, part]]]
    if column.is_label:
        chosen = np.isin(np.arange(len(column.levels)), ranks)
        return [Labels(column, chosen), Labels(column, ~chosen)]
    present = np.unique(column.rank[group.contexts])
    return _around(column, present, *np.searchsorted(present, [ranks.min(), ranks.max() + 1]))


def best_split(node: Node, columns: list[Column], least: float) -> list[Condition]:
    """The conditions that split a node, or none unless a column's evidence passes ``least``."""
    found = [_best_labels(node, column) for column in columns if column.is_label]
    found.append(_best_interval(node, [column for column in columns if not column.is_label], least))
    evidence, conditions = max(found, key=lambda split: split[0])
    return conditions if evidence > least else []
