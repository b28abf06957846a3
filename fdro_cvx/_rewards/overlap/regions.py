"""An action's untried regions: the leaves of a tree of its rate that have next to none of its rows."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from .columns import Column, Condition
from .counts import Counts
from .nodes import Group, Node
from .oblique import weighted_sum
from .splits import best_interaction, best_split, likelihood_ratio

# A bound on the chance that a randomised log has any split, for any action and column.
_FALSE_SPLIT_CHANCE = 0.02
# The evidence that parts a leaf's border from its interior, which must hold this share of it.
_BORDER_EVIDENCE = 2.0
_INTERIOR = 0.7
_MOST_NODES = 48
# An action's untried regions together hold fewer of its rows than this, so a few overrides of a rule hide nothing.
_STRAY_ROWS = 5
# In a large region, strays may be this share of the rows that the action's overall rate would give it, up to a limit.
_STRAY_SHARE = 0.01
_MOST_STRAY_ROWS = 25
# An untried region's rate is at most this share of the action's overall rate.
_LOW_RATE = 0.1
# An action is rare in a leaf where its rate is at most this share of its overall rate.
_RARE_RATE = 0.3
# The log likelihood ratio by which a region must fall below the other leaves, if the action is rare in none.
_LEAST_RATIO = 4.0


class Leaf(NamedTuple):
    """A node, with the condition that it puts on each column."""

    node: Node
    conditions: dict[Column, Any]


def _border(leaf: Leaf) -> list[Condition]:
    """The split that leaves most of a leaf without the action, if its few rows lie along the leaf's own border.

    That is far fewer places to look than for any split, so less evidence will do.
    """
    node = leaf.node
    columns = list(leaf.conditions)
    split = best_split(node, columns, _BORDER_EVIDENCE - max(column.terms for column in columns))
    children = (node.take(node.group.meeting(condition)).units for condition in split)
    return split if any(not tried and total > _INTERIOR * node.units[1] for tried, total in children) else []


def _split(leaf: Leaf, root: Node, columns: list[Column], least: float) -> list[Condition]:
    """The conditions that split a leaf, or none if its rate is even as far as can be told."""
    tried, total = leaf.node.units
    if not 1e-9 < tried < total - 1e-9:
        return []
    split = best_split(leaf.node, columns, least) or best_interaction(leaf.node, least)
    is_low = tried / total <= _LOW_RATE * root.units[0] / root.units[1]
    return split or (_border(leaf) if is_low else [])


def _leaves(root: Node, least: float) -> list[Leaf]:
    """Split the root level by level, for as long as a split's evidence passes ``least``."""
    columns = root.group.columns + weighted_sum(root)
    leaves = []
    waiting = deque([Leaf(root, {})])
    for _ in range(_MOST_NODES):
        if not waiting:
            break
        node, conditions = leaf = waiting.popleft()
        if len(split := _split(leaf, root, columns, least)) < 2:
            leaves.append(leaf)
            continue
        for condition in split:
            column = condition.column
            if (chosen := node.group.meeting(condition)).any():
                joined = condition.within(conditions.get(column, condition))
                waiting.append(Leaf(node.take(chosen), conditions | {column: joined}))
    return leaves + list(waiting)


def untried_regions(everybody: Group, counts: Counts, action: int) -> list[list[Condition]]:
    """The regions in which an action was all but never tried, each as the conditions that its people meet."""
    root = Node(everybody, counts.units[:, action].copy())
    rate = root.units[0] / root.units[1]
    if not everybody.columns or rate > 1 - 1e-9 or counts.rows[:, action].sum() < _STRAY_ROWS:
        return []
    least = math.log(len(everybody.columns) * len(counts.rate) / _FALSE_SPLIT_CHANCE)
    leaves = _leaves(root, least)
    tried, total = np.array([leaf.node.units for leaf in leaves]).T
    rows = np.array([counts.rows[leaf.node.group.contexts, action].sum() for leaf in leaves])

    order = np.argsort(tried / total, kind="stable")
    most_strays = np.minimum(
        _STRAY_SHARE * rate * total[order].cumsum(), _MOST_STRAY_ROWS * counts.rate[action]
    )
    is_empty = np.zeros(len(leaves), dtype=bool)
    is_empty[order] = rows[order].cumsum() < np.maximum(most_strays, _STRAY_ROWS)
    is_empty &= tried <= _LOW_RATE * rate * total

    # Where an action was explored at a low rate, the search may have cut out a leaf that lacks it by chance.
    is_rare = ~is_empty & (tried <= _RARE_RATE * rate * total)
    others = is_rare if is_rare.any() else ~is_empty
    ratio = likelihood_ratio(tried, total, tried + tried[others].sum(), total + total[others].sum())
    is_clear = ratio > (least if is_rare.any() else _LEAST_RATIO)
    return [list(leaves[place].conditions.values()) for place in np.flatnonzero(is_empty & is_clear)]
