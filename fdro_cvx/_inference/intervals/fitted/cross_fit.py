"""The reward layer of each fold's model, set against the rows that the model has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._core.arrays import Array, Floats, Integers
from ...._core.solution import Solution
from ...._rewards.fitted import FittedRewards
from ...._rewards.model import q_with_influence
from ...._sets.influence import InfluenceFunction
from ...._worst_case.problem import SetAtRadius
from ..sums import Piece

# Estimated propensities are at least this part of their action's overall share.
_LEAST_PROPENSITY = 1e-3


@dataclass(frozen=True, eq=False)
class Side:
    """The worst case of the rewards, or of their negatives, which is −Q⁺.

    ``q`` is over (model, context, action). The other arrays are over the rows: the influence φ of
    each, its distance from the mean, and whether its pair is saturated.
    """

    q: Floats
    influence: Floats
    residual: Floats
    saturated: Array

    @classmethod
    def empty(cls, models: int, shape: tuple[int, int], rows: int) -> Self:
        """Zeros for so many models, pairs and rows, which `record` fills in."""
        return cls(np.zeros((models, *shape)), np.zeros(rows), np.zeros(rows), np.zeros(rows, dtype=bool))

    def record(
        self,
        rows: Integers,
        cells: Integers,
        rewards: Floats,
        solution: Solution,
        function: InfluenceFunction,
    ) -> None:
        """Store the influence and residual of some rows, given their rewards and their cells in a solved block."""
        self.influence[rows] = function(cells, rewards)
        self.residual[rows] = rewards - solution.nominal_value[cells]
        self.saturated[rows] = function.anchors.saturated[cells]


@dataclass(frozen=True, eq=False)
class FittedSide:
    """A cross-fitted side. ``curvature`` is how far a tangent to each pair's Q lies below it, one model error away."""

    rows: Side
    curvature: Floats


def cross_fitted(piece: Piece, models: list[FittedRewards], step: SetAtRadius, direction: int) -> FittedSide:
    """One side of the reward layer, for rows sorted by pair. ``models`` has, for each fold, that of the others."""
    folds, layout, cost = len(models), models[0].layout, models[0].cost
    shape, values = layout.shape, direction * (layout.sign * piece.rows.reward - cost[piece.rows.action])
    side, gaps, previous = Side.empty(folds, shape, len(values)), np.zeros(shape), None
    for fold, model in enumerate(models):
        functions = []
        for block in model.blocks_for(step.uncertainty_set):
            block = block.turned(direction)
            solution, function = q_with_influence(block.supports, step)
            first, batch = block.pairs[0], block.supports.batch
            functions.append(function)
            side.q[fold].flat[block.pairs] = solution.value
            rows = np.arange(*np.searchsorted(piece.pair, [first, block.pairs[-1] + 1]))
            rows = rows[piece.fold[rows] == fold]
            side.record(rows, piece.pair[rows] - first, values[rows], solution, function)
            if previous is not None:
                moved = batch.mean(previous(first + batch.cell, batch.values))
                gaps.flat[block.pairs] += np.maximum(
                    solution.value - side.q[fold - 1].flat[block.pairs] - moved, 0
                )
        previous = InfluenceFunction.joined(functions)
    # Each of the K − 1 gaps spans two folds' models, which differ by 2K / (K − 1)² times the variance of either.
    return FittedSide(side, gaps * (folds - 1) / (2 * folds))


def estimated_propensity(piece: Piece, logging_policy: Floats) -> Floats:
    """The chance of each row's action, rescaled to its fold's mix of actions, since sites may differ in it."""
    rows, propensity = piece.rows, np.empty(len(piece.rows))
    for fold in range(piece.fold.max() + 1):
        held = piece.fold == fold
        chances, mass, action = logging_policy[rows.context[held]], piece.mass[held], rows.action[held]
        chances *= np.bincount(action, mass, chances.shape[1]) / np.maximum(mass @ chances, 1e-300)
        propensity[held] = chances[np.arange(len(mass)), action] / chances.sum(axis=1)
    return np.maximum(propensity, _LEAST_PROPENSITY * np.bincount(rows.action, piece.mass)[rows.action])
