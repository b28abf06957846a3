"""The policy class ``Tree``: a shallow decision tree.

``rule`` holds a learned tree. ``search`` finds it, among the ``candidates`` that are made of ``splits``.
Where some actions are not allowed, its leaves hold ``rankings``.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..._core.arrays import Array, Integers
from ..._core.checks import number, whole_number
from ..constraints.conflicts import inner_table
from ..constraints.feasible import Feasible
from ..objective import Objective
from ..rule import PolicyClass, Rule
from .rule import TreeRule

_DEEPEST = 8


@dataclass(frozen=True)
class Tree(PolicyClass):
    """A few questions about the context, which end in one action.

    A question compares a number or a date with a threshold, or asks whether a label is one of some.
    Missing values go to whichever side is better. ``print(fit.rules.item())`` shows the tree.

    Two levels are searched at once, so a pair of questions is found even where neither helps alone.
    The search is not exhaustive on large problems, and a deeper tree grows from the top.

    The leaves are not randomised, so a tree may leave part of a :class:`Budget` unspent. With
    :class:`Allowed`, a leaf also says what those get who may not get its first choice.

    Parameters
    ----------
    columns
        The context columns that the policy may look at. By default, all.
    max_depth
        The most questions asked of anybody, from 0 to 8.
    min_leaf_share
        The smallest share of the nominal population that a leaf may hold.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"age": [20, 20, 60, 60], "sent": ["mail", "text"] * 2, "voted": [0, 1, 1, 0]})
    >>> log = fd.BanditLog(frame.assign(n=9), context=["age"], action="sent", reward="voted", count="n")
    >>> fit = fd.learn_policy(log, fd.Tree(), context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> print(fit.rules.item())
    if age <= 40:
        'text'  (50%)
    else:
        'mail'  (50%)
    """

    _: KW_ONLY
    max_depth: int = 2
    min_leaf_share: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "max_depth", whole_number(self.max_depth, "max_depth"))
        object.__setattr__(self, "min_leaf_share", number(self.min_leaf_share, "min_leaf_share", least=0))
        if self.max_depth > _DEEPEST:
            raise ValueError(
                f"max_depth must be at most {_DEEPEST}, not {self.max_depth}. For finer rules, use Table."
            )
        if self.min_leaf_share > 1:
            raise ValueError(
                f"min_leaf_share is a share of the population, from 0 to 1, not {self.min_leaf_share:g}. "
                "Divide a number of rows by the size of the log."
            )

    def _learn(self, objective: Objective, feasible: Feasible, random: np.random.Generator) -> Rule:
        from .rankings import Rankings
        from .search import Search
        from .splits import BinnedColumn, as_node

        feasible.refuse_functions("Tree")
        layout = objective.layout
        contexts = self._visible(objective)
        share = layout.context_probability
        bounds = list(feasible.bounds)
        if bounds:
            inner_table(feasible, self._told_apart(objective, feasible).levels()[0])
        objective = objective.without_randomising()
        if rankings := Rankings(objective, feasible) if feasible.eligibility else None:
            objective = rankings.objective(objective)
            bounds = [rankings.bound(bound) for bound in bounds]
        columns = [BinnedColumn.of(contexts, name, share) for name in contexts.columns]
        tree = Search(objective, columns, bounds, self.min_leaf_share).best(self.max_depth)

        def choices(leaf: int, rows: Integers) -> Array:
            return layout.actions[rankings.in_leaf(leaf, rows) if rankings else [leaf]]

        root = as_node(tree, np.arange(contexts.size), share, choices)
        return TreeRule(root, layout.actions, list(contexts.columns))
