"""A product of cones in SCS's layout: zero, non-negative, second-order, semidefinite, exponential, power."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Integers


def _unpacking(side: int) -> Any:
    """The map from SCS's packed lower triangle, whose off-diagonal is times √2, to the full matrix."""
    column, row = np.triu_indices(side)
    weight, entry = np.where(row == column, 0.5, np.sqrt(0.5)), np.arange(len(row))
    places = (np.concatenate([row * side + column, column * side + row]), np.tile(entry, 2))
    return sparse.csr_array((np.tile(weight, 2), places), shape=(side * side, len(row)))


def _outside_exponential(x: Floats, y: Floats, z: Floats) -> Floats:
    """An upper bound on the distance to {y exp(x/y) ≤ z}: lower x, raise z, or move to the face y = 0."""
    positive_y, positive_z = np.maximum(y, 1e-300), np.maximum(z, 1e-300)
    with np.errstate(over="ignore"):
        along_x = x - positive_y * (np.log(positive_z) - np.log(positive_y))
        along_z = positive_y * np.exp(x / positive_y) - positive_z
    nearest = np.minimum(np.minimum(along_x, along_z), np.maximum(x, 0) + positive_y)
    return np.maximum(nearest, 0) + np.maximum(-y, 0) + np.maximum(-z, 0)


class Cones:
    """The cones of a canonical form. ``starts`` is the first row of each, and ``of_row`` each row's cone."""

    def __init__(self, dims: Any, rows: int) -> None:
        self._zero, self._linear = dims.zero, dims.zero + dims.nonneg
        self._orders, self._sides = np.array(dims.soc, dtype=int), list(dims.psd)
        self._powers = np.array(dims.p3d, dtype=float)
        groups = [
            np.ones(self._linear, dtype=int),
            self._orders,
            np.array([side * (side + 1) // 2 for side in self._sides], dtype=int),
            np.full(dims.exp, 3),
            np.full(len(self._powers), 3),
        ]
        sizes = np.concatenate(groups)
        if sizes.sum() != rows:
            raise ValueError(
                "A constraint uses a kind of cone that cannot be certified. Write it with real atoms."
            )
        self.starts, self.of_row = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        edges = np.cumsum([len(group) for group in groups])[:-1]
        _, self._second_order, self._semidefinite, self._exponential, self._power = np.split(
            self.starts, edges
        )

    def _second_order_rows(self) -> list[Integers]:
        return [
            self._second_order[self._orders == size, None] + np.arange(size)
            for size in np.unique(self._orders)
        ]

    def _matrices(self, vector: Any) -> list[Any]:
        return [
            (_unpacking(side) @ vector[start : start + side * (side + 1) // 2]).reshape(
                (side, side), order="C"
            )
            for start, side in zip(self._semidefinite, self._sides, strict=True)
        ]

    def _exponential_triples(self, vector: Any, dual: bool) -> tuple[Any, Any, Any]:
        x, y, z = (vector[self._exponential + offset] for offset in range(3))
        return (-y, -x, np.e * z) if dual else (x, y, z)

    def _power_triples(self, vector: Any, dual: bool) -> tuple[Any, Any, Any]:
        x, y, z = (vector[self._power + offset] for offset in range(3))
        return (x / self._powers, y / (1 - self._powers), z) if dual else (x, y, z)

    def contain(self, vector: Any, dual: bool = False) -> list[Any]:
        """CVXPY constraints that put a vector in the cones, or in their duals."""
        constraints = [vector[: self._zero] == 0] if self._zero and not dual else []
        if self._linear > self._zero:
            constraints.append(vector[self._zero : self._linear] >= 0)
        for rows in self._second_order_rows():
            tails = vector[rows[:, 1:].ravel()].reshape((len(rows), rows.shape[1] - 1), order="C")
            constraints.append(cp.SOC(vector[rows[:, 0]], tails, axis=1))
        constraints += [matrix >> 0 for matrix in self._matrices(vector)]
        if len(self._exponential):
            constraints.append(cp.ExpCone(*self._exponential_triples(vector, dual)))
        if len(self._power):
            # CVXPY 1.7 refuses a vector of one cone, so a lone one is stated twice.
            twice = np.tile(np.arange(len(self._power)), 2 if len(self._power) == 1 else 1)
            triples = (side[twice] for side in self._power_triples(vector, dual))
            constraints.append(cp.PowCone3D(*triples, self._powers[twice]))
        return constraints

    def outside(self, vector: Floats, dual: bool = False) -> Floats:
        """For each cone, how far the vector lies outside it, or outside its dual."""
        distance = -vector
        distance[: self._zero] = 0 if dual else np.abs(vector[: self._zero])
        for rows in self._second_order_rows():
            distance[rows[:, 0]] += np.linalg.norm(vector[rows[:, 1:]], axis=1)
        distance[self._semidefinite] = [-np.linalg.eigvalsh(matrix)[0] for matrix in self._matrices(vector)]
        distance[self._exponential] = _outside_exponential(*self._exponential_triples(vector, dual))
        x, y, z = self._power_triples(vector, dual)
        # The margin keeps a rounding error near x = 0 from growing under the root.
        mean = (np.maximum(x, 0) + 1e-10) ** self._powers * (np.maximum(y, 0) + 1e-10) ** (1 - self._powers)
        distance[self._power] = np.max([np.abs(z) - mean, -x, -y], axis=0)
        return np.maximum(distance[self.starts], 0)

    def slack(self, vector: Floats) -> Floats:
        """For each row, how far a linear inequality is from binding, and 0 for other rows."""
        slack = np.zeros(len(vector))
        slack[self._zero : self._linear] = vector[self._zero : self._linear]
        return slack
