"""A private copy of the user's problem, with no integer variables, parameters or worst means inside it."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from .._core.arrays import Array
from .expression import WorstMean


def _entries_with(variable: Any, attribute: str) -> Array:
    """Which entries are "integer", or "boolean". CVXPY's versions list them differently, but all round them."""
    if not (marked := variable.attributes[attribute]):
        return np.zeros(variable.shape, dtype=bool)
    return cp.Variable(variable.shape, **{attribute: marked}).project(np.full(variable.shape, 0.25)) == 0


class Relaxed:
    """The ``gains`` and ``constraints`` in new variables, so that a search that fails leaves the user's alone.

    ``copies`` gives each variable's copy by its id. ``is_integer`` says, by the copy's id, which entries must be.
    """

    def __init__(self, gains: Any, constraints: Sequence[Any]) -> None:
        self.copies: dict[int, Any] = {}
        self.is_integer: dict[int, Array] = {}
        self.constraints: list[Any] = []
        self._originals: list[Any] = []
        self._worst_means: dict[int, Any] = {}
        self.gains = self._copied(gains)
        for constraint in constraints:
            self.constraints.append(self._copied(constraint))
        self.has_integers = any(entries.any() for entries in self.is_integer.values())

    def hand_back(self) -> None:
        """Give the user's variables the values of their copies."""
        for variable in self._originals:
            copy = self.copies[variable.id]
            is_integer = self.is_integer[copy.id]
            variable.value = (
                np.where(is_integer, np.round(copy.value) + 0.0, copy.value)
                if is_integer.any()
                else copy.value
            )

    def _copied(self, node: Any) -> Any:
        if isinstance(node, cp.Variable):
            if node.id not in self.copies:
                self.copies[node.id] = self._continuous(node)
                self._originals.append(node)
            return self.copies[node.id]
        if isinstance(node, cp.Parameter):
            if node.value is None:
                raise ValueError(f"The parameter {node.name()} has no value. Set one.")
            return cp.Constant(node.value)
        if isinstance(node, WorstMean):
            # In a convex problem a worst mean only ever gains by being high, so its dual can stand for it.
            if id(node) not in self._worst_means:
                dual = node.scenarios.conic_dual(node.scenarios.gains)
                self._worst_means[id(node)] = node.scenarios.sign * self._copied(dual.objective)
                for constraint in dual.constraints:
                    self.constraints.append(self._copied(constraint))
            return self._worst_means[id(node)]
        if isinstance(node, cp.Problem | cp.transforms.indicator):
            raise ValueError(
                "optimize_worst_case cannot look inside partial_optimize or an indicator. Write its constraints out."
            )
        return node.copy([self._copied(argument) for argument in node.args]) if node.args else node

    def _continuous(self, variable: Any) -> Any:
        if variable.is_complex():
            raise ValueError(f"The variable {variable.name()} is complex. Use two real ones.")
        attributes = variable.attributes | {"integer": False, "boolean": False}
        copy = cp.Variable(variable.shape, **attributes)
        is_boolean = _entries_with(variable, "boolean")
        self.is_integer[copy.id] = is_boolean | _entries_with(variable, "integer")
        if is_boolean.any():
            entries = copy.flatten(order="C")[np.flatnonzero(is_boolean)]
            self.constraints += [entries >= 0, entries <= 1]
        return copy
