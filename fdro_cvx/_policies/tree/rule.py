"""A learned tree: how it decides, how it prints, and how a fit holds it.

A node is a dict, so that a fit can hold the tree as one JSON text of the same shape at every radius.
A leaf has ``action``, ``share`` and, if not everybody may get that action, the list of those to try ``otherwise``.
A question has ``column``, the nodes ``yes`` and ``no``, and either
``labels`` and ``other_labels``, or ``at_most`` (None for no number), ``date`` and ``missing`` (the answer
for a gap, or None if there were no gaps).
"""

import json
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import listed, percent, shown
from ..._data.columns import MISSING, match
from ..._data.contexts import Contexts
from ..._data.encoding import as_numbers
from ..rule import Rule
from ..writer import Writer, Written

Node = dict[str, Any]


def _answers(node: Node, values: Array) -> Array:
    """Whether each of a column's values answers yes to a node's question. A value of a new kind is refused."""
    name = node["column"]
    if "labels" in node:
        known = np.array(node["labels"] + node["other_labels"], dtype=object)
        if ((places := match(known, values)) < 0).any():
            raise ValueError(
                f"Column {name!r} holds {listed(pd.unique(values[places < 0]))}, which the policy never saw. "
                f"It knows {listed(known)}. Map the new labels to those, or learn it again."
            )
        return places < len(node["labels"])
    numbers = as_numbers(name, values)
    if (gaps := np.isnan(numbers)).any() and node["missing"] is None:
        raise ValueError(
            f"Column {name!r} has missing values, but had none when the policy was learned. "
            "Fill them in or leave those rows out."
        )
    return np.where(gaps, bool(node["missing"]), node["at_most"] is not None and numbers <= node["at_most"])


def _has_no_answer(node: Node, values: Array) -> Array:
    """Which of a column's values are of a kind that a node's question never met."""
    if "labels" in node:
        return match(np.array(node["labels"] + node["other_labels"], dtype=object), values) < 0
    return np.isnan(as_numbers(node["column"], values)) & (node["missing"] is None)


def threshold(node: Node) -> str:
    """The threshold of a node's question, written as a number or a date."""
    if not node["date"]:
        return repr(node["at_most"]).removesuffix(".0")
    moment = pd.Timestamp(round(node["at_most"] * 86_400e3), unit="ms")
    return str(moment).removesuffix(" 00:00:00")


def _question(node: Node) -> str:
    """A node's question as text, such as ``age <= 40 or age is missing``."""
    name = node["column"] if node["column"].isprintable() else repr(node["column"])
    if "labels" in node:
        named = [shown(label) for label in node["labels"] if label != MISSING]
        test = f"{name} is {named[0]}" if len(named) == 1 else f"{name} in ({', '.join(named)})"
        has_test = bool(named)
        missing = MISSING in node["labels"]
    else:
        has_test = node["at_most"] is not None
        missing = node["missing"]
        test = f"{name} <= {threshold(node)}" if has_test else ""
    return " or ".join([test] * has_test + [f"{name} is missing"] * bool(missing))


def ranking(leaf: Node) -> list[Any]:
    """A leaf's actions, of which each person gets the first that they are allowed."""
    return [leaf["action"], *leaf.get("otherwise", [])]


def _choice(leaf: Node) -> str:
    """What a leaf does, such as ``'call' if allowed, else 'mail'``."""
    return " if allowed, else ".join(map(shown, ranking(leaf)))


def _lines(node: Node) -> Iterator[str]:
    """A tree as indented ``if`` and ``else`` lines, with each leaf's action and share of the population."""
    if "action" in node:
        yield f"{_choice(node)}  ({percent(node['share'])})"
        return
    for heading, side in ((f"if {_question(node)}:", "yes"), ("else:", "no")):
        yield heading
        yield from (f"    {line}" for line in _lines(node[side]))


def paths(node: Node) -> Iterator[tuple[list[tuple[Node, bool]], Node]]:
    """Each leaf, in the order in which they print, after the questions and answers that lead to it."""
    if "action" in node:
        yield [], node
        return
    for answer, side in ((True, "yes"), (False, "no")):
        for path, leaf in paths(node[side]):
            yield [(node, answer), *path], leaf


def _columns(node: Node) -> list[str]:
    """The columns that a tree asks about, with repeats."""
    return [] if "action" in node else [node["column"], *_columns(node["yes"]), *_columns(node["no"])]


class TreeRule(Rule, name="tree"):
    """A tree over some ``actions``. Read from a fit, it needs only the columns that it asks about."""

    long_names: ClassVar = {
        "rules": "the tree as text, with each leaf's share of the population",
        "tree_nodes": "the tree as JSON",
    }

    def __init__(self, root: Node, actions: Array, columns: list[str] | None = None) -> None:
        self.root = root
        self.actions = actions
        self.columns = list(dict.fromkeys(_columns(root))) if columns is None else columns

    def probabilities(self, contexts: Contexts) -> Floats:
        table = np.zeros((contexts.size, len(self.actions)))
        allowed = self.eligibility.mask(contexts) if self.eligibility else np.broadcast_to(True, table.shape)
        for (_, leaf), rows in zip(paths(self.root), self.leaves(contexts), strict=True):
            places = self._places(leaf)
            choices = allowed[np.ix_(rows, places)]
            if not choices.any(axis=1).all():
                raise ValueError("A leaf of this tree has no action that is allowed, so the fit was edited.")
            table[rows, places[choices.argmax(axis=1)]] = 1.0
        return table

    def _places(self, leaf: Node) -> Integers:
        """Where the actions that a leaf ranks stand among the fit's."""
        if ((places := match(self.actions, ranking(leaf))) < 0).any():
            absent = ranking(leaf)[int(np.argmax(places < 0))]
            raise ValueError(f"The tree takes the action {shown(absent)}, which the fit lacks.")
        return places

    def leaves(self, contexts: Contexts) -> list[Integers]:
        def below(node: Node, rows: Integers) -> list[Integers]:
            if "action" in node:
                return [rows]
            yes = np.zeros(0, dtype=bool)
            if len(rows):
                yes = _answers(node, contexts.columns[node["column"]][rows])
            return below(node["yes"], rows[yes]) + below(node["no"], rows[~yes])

        return below(self.root, np.arange(contexts.size))

    def undecided(self, contexts: Contexts) -> Array:
        undecided = np.zeros(contexts.size, dtype=bool)

        def mark(node: Node, rows: Integers) -> None:
            if "action" in node or not len(rows):
                return
            column = contexts.columns[node["column"]]
            undecided[rows] = _has_no_answer(node, column[rows])
            if len(rows := rows[~undecided[rows]]):
                yes = _answers(node, column[rows])
                mark(node["yes"], rows[yes])
                mark(node["no"], rows[~yes])

        mark(self.root, np.arange(contexts.size))
        return undecided

    def write(self, writer: Writer[Written]) -> Written:
        def below(node: Node) -> Written:
            if "action" in node:
                return writer.first_allowed(self._places(node).tolist())
            yes, no = below(node["yes"]), below(node["no"])
            if "labels" in node:
                return writer.by_label(node["column"], [(node["labels"], yes), (node["other_labels"], no)])
            return writer.by_threshold(node["column"], node["at_most"], node["missing"], yes, no)

        return below(self.root)

    def questions(self) -> set[str]:
        return {_question(node) for path, _ in paths(self.root) for node, _ in path}

    def in_words(self) -> str:
        if "action" in self.root:
            return f"always {_choice(self.root)}"
        return "\n".join(_lines(self.root))

    def parameters(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        return {"tree_nodes": ((), json.dumps(self.root))}

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        return cls(json.loads(fit["tree_nodes"].item()), fit["action"].values)
