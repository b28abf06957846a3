"""A matrix of features whose indicators are held as codes, so that its size does not grow with the labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Integers


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """The matrix (context, feature) of ``width`` features.

    ``numbers`` (number, context) has the features at ``places``. All others are indicators of labels, and
    ``codes`` (column of labels, context) has the place of the one that is 1 in each of those columns.
    """

    numbers: Floats
    places: Integers
    codes: Integers
    width: int

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def take(self, rows: Array | slice) -> Self:
        """Some of the contexts, by index or by mask."""
        return replace(self, numbers=self.numbers[:, rows], codes=self.codes[:, rows])

    def with_intercept(self) -> Self:
        """The matrix with a feature of ones before all others."""
        numbers = np.vstack([np.ones(len(self)), self.numbers])
        return type(self)(numbers, np.r_[0, self.places + 1], self.codes + 1, self.width + 1)

    def scores(self, weights: Floats) -> Floats:
        """The weighted sums (score, context) of each context's features, for ``weights`` (score, feature)."""
        scores = weights[:, self.places] @ self.numbers
        for codes in self.codes:
            scores += weights.take(codes, axis=1)
        return scores

    def sums(self, table: Floats) -> Floats:
        """The sums (row, feature) of the features over the contexts, weighted by a ``table`` (row, context)."""
        sums = np.zeros((len(table), self.width))
        sums[:, self.places] = table @ self.numbers.T
        for codes in self.codes:
            sums += [np.bincount(codes, row, self.width) for row in table]
        return sums

    def squared_norms(self) -> Floats:
        """The sum of each context's squared features."""
        return np.einsum("fc,fc->c", self.numbers, self.numbers) + len(self.codes)

    def dense(self) -> Floats:
        """The matrix written out, which suits only columns with few labels."""
        matrix = np.zeros((len(self), self.width))
        matrix[:, self.places] = self.numbers.T
        matrix[np.arange(len(self)), self.codes] = 1.0
        return matrix

    def sparse(self) -> Any:
        """The matrix as compressed rows, with the 32-bit indices that scikit-learn's trees need."""
        from scipy.sparse import csr_matrix

        values = np.vstack([self.numbers, np.ones(self.codes.shape)])
        places = np.vstack([np.broadcast_to(self.places[:, None], self.numbers.shape), self.codes])
        starts = len(values) * np.arange(len(self) + 1)
        # Unlike csr_array, this class picks the narrowest indices that will do.
        matrix = csr_matrix((values.T.ravel(), places.T.ravel(), starts), shape=(len(self), self.width))
        return matrix.sorted_indices()
