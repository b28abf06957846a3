"""Many trees of depth two at once, on which any linear function of the policy is cheap to work out.

A tree of depth two is a split at the root and a stump on each side of it. A stump is one more
split, with an action for each answer. A linear function of the policy is a (context, action) table
of scores, of which a tree collects the entries of the actions that it takes.
"""

import numpy as np

from ..._core.arrays import Array, Floats, Integers
from .answers import Answers
from .splits import BinnedColumn, Fork, Split, Subtree

_MOST_CANDIDATES = 600_000
_ACTIONS_TRIED = 4


class Leaves:
    """All the leaves that any two of some splits make of the contexts ``rows``.

    ``masks`` holds each column's splits, as (split, bin). Arrays over the leaves have the axes
    (answer at the root, root split, second split, second answer), with yes first. Split 0 stands for
    no split, to which everybody answers yes. With ``depth`` 1, it is the only split at the root.
    """

    def __init__(
        self,
        masks: dict[BinnedColumn, Array],
        rows: Integers,
        share: Floats,
        min_leaf_share: float,
        depth: int,
    ) -> None:
        self.rows = rows
        self.splits = [Split(column, mask) for column, column_masks in masks.items() for mask in column_masks]
        self.columns = len(masks)
        self.answers = Answers(masks, rows)
        self.mass = self.sums(share[:, None])[0]
        self.allowed = (self.mass >= min_leaf_share).all(axis=-1)
        self.allowed[:, :, 0] = True
        self.roots = np.flatnonzero(self.allowed[0, 0])[: 1 if depth == 1 else None]

    def sums(self, table: Floats) -> Floats:
        """A (context, action) table summed over each leaf, with the action as the first axis."""
        both_yes = self.answers.both_yes(table)
        sums = np.empty((len(both_yes), 2, *both_yes.shape[1:], 2))
        sums[:, 0, ..., 0] = both_yes
        sums[:, 1, ..., 0] = both_yes[:, :1] - both_yes
        sums[..., 1] = sums[..., :1, 0] - sums[..., 0]
        return sums

    def tree(self, root: int, stumps: list[tuple[int, int, int]]) -> Subtree:
        """The tree with the split ``root`` and, on each side, a stump (split, action if yes, action if no)."""
        yes, no = (Fork(self.splits[split - 1], a, b) if split and a != b else a for split, a, b in stumps)
        return Fork(self.splits[root - 1], yes, no) if root and yes != no else yes

    def best(self, sums: Floats, split_penalty: float = 0.0) -> tuple[Subtree, Integers]:
        """The tree that collects most of the leaves' ``sums``, and where its leaves lie in such sums, flattened."""
        top = sums.max(axis=0)
        stumps = np.where(self.allowed, top[..., 0] + top[..., 1], -np.inf)[:, self.roots]
        stumps[..., 1:] -= split_penalty
        place = (stumps.max(axis=-1).sum(axis=0) - split_penalty * (self.roots > 0)).argmax()
        root = self.roots[place]
        places = []
        sides = []
        for side, split in enumerate(stumps[:, place].argmax(axis=-1)):
            yes, no = sums[:, side, root, split].argmax(axis=0)
            places.append(np.ravel_multi_index(([yes, no], side, root, split, [0, 1]), sums.shape))
            sides.append((int(split), int(yes), int(no)))
        return self.tree(root, sides), np.concatenate(places)


class Candidates:
    """A shortlist of trees: for every split at the root, the stumps on each side that collect most of ``sums``.

    Arrays over the trees are (root split, stump if yes, stump if no). ``score`` is what each tree
    collects, or −∞ where there is no tree, and ``is_complete`` says that no tree was left off the list.
    """

    def __init__(self, leaves: Leaves, sums: Floats) -> None:
        self.leaves = leaves
        roots = leaves.roots
        sums = sums.take(roots, axis=2)
        # Each leaf tries its best few actions, which are all of them in most problems.
        action = np.broadcast_to(np.arange(len(sums)).reshape(-1, 1, 1, 1, 1), sums.shape)
        top = sums
        if len(sums) > _ACTIONS_TRIED:
            action = np.argsort(-sums, axis=0, kind="stable")[:_ACTIONS_TRIED]
            top = np.take_along_axis(sums, action, axis=0)
        score = top[:, None, ..., 0] + top[None, ..., 1]
        # A stump with one action on both sides is listed once, under split 0.
        needed = action[:, None, ..., 0] != action[None, ..., 1]
        needed[..., 0] = (np.arange(len(action)) == 0)[:, None, None]
        score = np.where(needed & leaves.allowed[:, roots], score, -np.inf)
        score = np.moveaxis(score, (0, 1), (3, 4))
        flat = score.reshape(2, len(roots), -1)
        stumps = int(np.isfinite(flat).sum(axis=-1).max())
        count = min(int(np.sqrt(_MOST_CANDIDATES / len(roots))), stumps)
        self.is_complete = count == stumps and len(action) == len(sums)
        kept = np.argpartition(-flat, count - 1, axis=-1)[..., :count]
        self.split, *ranks = np.unravel_index(kept, score.shape[2:])
        side = np.arange(2)[:, None, None]
        place = np.arange(len(roots))[:, None]
        self.actions = [action[rank, side, place, self.split, answer] for answer, rank in enumerate(ranks)]
        # For each answer, where every stump's leaf and action lie in a flattened result of ``Leaves.sums``.
        self._index = [
            np.ravel_multi_index(
                (taken, side, roots[place], self.split, answer), (len(sums), *leaves.mass.shape)
            )
            for answer, taken in enumerate(self.actions)
        ]
        self.score = self._paired(np.take_along_axis(flat, kept, axis=-1))

    @staticmethod
    def _paired(stumps: Floats) -> Floats:
        """Each tree's total, from those of the stumps (side, root split, stump)."""
        return stumps[0][:, :, None] + stumps[1][:, None, :]

    def totals(self, sums: Floats) -> Floats:
        """What each tree collects of a result of ``Leaves.sums``."""
        return self._paired(sums.take(self._index[0]) + sums.take(self._index[1]))

    def tree(self, number: int) -> Subtree:
        """The tree at this place of a flattened array over the trees."""
        place, *stumps = np.unravel_index(number, self.score.shape)
        parts = (self.split, *self.actions)
        sides = [tuple(int(part[side, place, stump]) for part in parts) for side, stump in enumerate(stumps)]
        return self.leaves.tree(self.leaves.roots[place], sides)  # type: ignore[arg-type]
