"""Many trees of depth two at once, on which any linear function of the policy is cheap to work out."""

import numpy as np

from ..._base.arrays import Array, Floats, Integers
from ..._base.compiled import compiled
from .splits import Binned, Branch, Fork, Split

_POOL_TREES = 600_000
_ACTIONS_TRIED = 4


@compiled()
def _joint_sums(codes: Array, table: Floats, size: int) -> Floats:
    """The table's sum for every two bins. Those of one column with itself are halved, and none is mirrored."""
    sums = np.zeros((size, size, table.shape[1]))
    for row in range(codes.shape[0]):
        for first in range(codes.shape[1]):
            line = sums[codes[row, first]]
            for second in range(first, codes.shape[1]):
                place, part = codes[row, second], 0.5 if first == second else 1.0
                for action in range(table.shape[1]):
                    line[place, action] += part * table[row, action]
    return sums


class Leaves:
    """The leaves (side, first question, second question, answer) that any two questions make of some contexts.

    Question 0 is none: everybody answers yes. With ``depth`` 1, it is the only first question.
    """

    def __init__(
        self, masks: dict[Binned, Array], rows: Integers, share: Floats, least: float, depth: int
    ) -> None:
        self.rows, self.depth = rows, depth
        self.splits = [Split(column, mask) for column, own in masks.items() for mask in own]
        blocks: list[Floats] = []
        codes, size, first = [], 0, 1
        for column, own in masks.items():
            # Bins that no question tells apart are merged.
            merged, code = np.unique(own.T, axis=0, return_inverse=True)
            block = np.zeros((len(merged), 1 + len(self.splits)))
            block[:, 0], block[:, first : first + len(own)] = not blocks, merged
            codes.append((size + code.ravel()).astype(np.int32)[column.code[rows]])
            blocks.append(block)
            size, first = size + len(merged), first + len(own)
        self.codes, self.member = np.column_stack(codes), np.vstack(blocks)
        self.mass = self.sums(share[:, None])[0]
        self.allowed = (self.mass >= least).all(axis=-1)
        self.allowed[:, :, 0] = True
        self.roots = np.flatnonzero(self.allowed[0, 0])[: 1 if depth == 1 else None]

    def sums(self, table: Floats) -> Floats:
        """A (context, action) table summed over each leaf, with the action as the first axis."""
        joint = _joint_sums(self.codes, table[self.rows], len(self.member)).transpose(2, 0, 1)
        both = self.member.T @ (joint + joint.transpose(0, 2, 1)) @ self.member
        sums = np.empty((len(both), 2, *both.shape[1:], 2))
        sums[:, 0, ..., 0], sums[:, 1, ..., 0] = both, both[:, :1] - both
        sums[..., 1] = sums[..., :1, 0] - sums[..., 0]
        return sums

    def branch(self, root: int, stumps: list[tuple[int, int, int]]) -> Branch:
        """The tree with a first question and, on each side, a (second question, action if yes, action if no)."""
        yes, no = (
            Fork(self.splits[question - 1], a, b) if question and a != b else a for question, a, b in stumps
        )
        return Fork(self.splits[root - 1], yes, no) if root and yes != no else yes

    def best(self, sums: Floats, fee: float = 0.0) -> tuple[Branch, Floats]:
        """The tree with the largest sum less a ``fee`` for each question, and the share that gets each action."""
        top = sums.max(axis=0)
        stumps = np.where(self.allowed, top[..., 0] + top[..., 1], -np.inf)[:, self.roots]
        stumps[..., 1:] -= fee
        place = (stumps.max(axis=-1).sum(axis=0) - fee * (self.roots > 0)).argmax()
        root, spread, sides = self.roots[place], np.zeros(len(sums)), []
        for side, question in enumerate(stumps[:, place].argmax(axis=-1)):
            yes, no = sums[:, side, root, question].argmax(axis=0)
            np.add.at(spread, [yes, no], self.mass[side, root, question])
            sides.append((int(question), int(yes), int(no)))
        return self.branch(root, sides), spread


class Pool:
    """For every first question, the stumps on each side that have the largest ``guide``.

    Arrays over the pool's trees are (first question, stump if yes, stump if no).
    """

    def __init__(self, leaves: Leaves, guide: Floats) -> None:
        self.leaves, roots = leaves, leaves.roots
        guide = guide[:, :, roots]
        # Each leaf tries its best few actions, which are all of them in most problems.
        action = np.argsort(-guide, axis=0, kind="stable")[:_ACTIONS_TRIED]
        top = np.take_along_axis(guide, action, axis=0)
        score = top[:, None, ..., 0] + top[None, ..., 1]
        needed = action[:, None, ..., 0] != action[None, ..., 1]
        needed[..., 0] = (np.arange(len(action)) == 0)[:, None, None]
        score[~(needed & leaves.allowed[:, roots])] = -np.inf
        score = np.moveaxis(score, (0, 1), (3, 4))
        flat = score.reshape(2, len(roots), -1)
        stumps = int(np.isfinite(flat).sum(axis=-1).max())
        count = min(int(np.sqrt(_POOL_TREES / len(roots))), stumps)
        self.is_whole = count == stumps and len(action) == len(guide)
        kept = np.argpartition(-flat, count - 1, axis=-1)[..., :count]
        self.question, *ranks = np.unravel_index(kept, score.shape[2:])
        side, place = np.arange(2)[:, None, None], np.arange(len(roots))[:, None]
        self.actions = [action[rank, side, place, self.question, answer] for answer, rank in enumerate(ranks)]
        self._index = [
            np.ravel_multi_index(
                (own, side, roots[place], self.question, answer), (len(guide), *leaves.mass.shape)
            )
            for answer, own in enumerate(self.actions)
        ]
        self.guide = self._paired(np.take_along_axis(flat, kept, axis=-1))

    @staticmethod
    def _paired(stumps: Floats) -> Floats:
        return stumps[0][:, :, None] + stumps[1][:, None, :]

    def totals(self, sums: Floats) -> Floats:
        """What each tree collects of the leaves' sums."""
        return self._paired(sums.take(self._index[0]) + sums.take(self._index[1]))

    def branch(self, number: int) -> Branch:
        """A tree by its place in a flattened array."""
        place, *stumps = np.unravel_index(number, self.guide.shape)
        parts = (self.question, *self.actions)
        sides = [tuple(int(part[side, place, stump]) for part in parts) for side, stump in enumerate(stumps)]
        return self.leaves.branch(self.leaves.roots[place], sides)  # type: ignore[arg-type]
