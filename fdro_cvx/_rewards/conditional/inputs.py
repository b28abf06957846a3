"""The numbers that an estimator is given in place of the contexts.

While every column has few labels, that is a dense matrix with an indicator for each. With many labels it is a sparse
one or, for an estimator that takes none, a dense one in which each label stands as its mean reward.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from ..._core.arrays import Array, Floats, Integers
from ..._core.checks import listed
from ..._core.limits import PADDED_ENTRIES, refuse_above
from ..._data.columns import gaps, match
from ..._data.contexts import Contexts
from ..._data.encoding import Encoder
from ..._data.features import FeatureMatrix
from .additive.corrections import shrunken_means
from .sample import Sample

# The indicators of a column with more labels than this are never written out.
MOST_DENSE_LABELS = 64


@dataclass(frozen=True, eq=False)
class NumericFeatures:
    """Turns contexts into standardised numbers and indicators, or into one constant if they have no columns."""

    encoder: Encoder

    @classmethod
    def fit(cls, contexts: Contexts, sample: Sample) -> Self:
        """The features of these contexts, standardised over the sample."""
        features = cls(Encoder.fit(contexts, sample.context_mass(contexts.size)))
        refuse_above(
            PADDED_ENTRIES,
            len(sample) * (int(features.narrow.sum()) + len(features.wide)),
            f"entries (rows × features, with one for each label of a column that has up to {MOST_DENSE_LABELS})",
            'Use reward_model="fitted", or a Pipeline that starts with a ColumnTransformer.',
        )
        return features

    @cached_property
    def wide(self) -> list[int]:
        """Which of the columns of labels have too many to write out, as places among a `FeatureMatrix`'s codes."""
        sizes = (len(self.encoder.places[name]) for name in self.encoder.labelled)
        return [number for number, size in enumerate(sizes) if size > MOST_DENSE_LABELS]

    @cached_property
    def narrow(self) -> Array:
        """The mask of the features that come from all other columns."""
        narrow = np.ones(max(len(self.encoder.features), 1), dtype=bool)
        for number in self.wide:
            narrow[self.encoder.places[self.encoder.labelled[number]]] = False
        return narrow

    @property
    def by_column(self) -> list[list[int]]:
        """The places of the features that each context column gives."""
        return list(self.encoder.places.values()) or [[0]]

    def __call__(self, contexts: Contexts) -> FeatureMatrix:
        """The features of some contexts. A label or a gap that the fit never saw is refused."""
        for name in self.encoder.columns:
            self._refuse_unseen(name, contexts.columns[name])
        features = self.encoder.encode(contexts)
        if features.width:
            return features
        return replace(features, numbers=np.zeros((1, contexts.size)), places=np.arange(1), width=1)

    def _refuse_unseen(self, name: str, column: Array) -> None:
        features = [self.encoder.features[place] for place in self.encoder.places[name]]
        numeric = bool(features[0].scale)
        labels = column[gaps(column)] if numeric else column
        known = np.array([feature.level for feature in features if not feature.scale], dtype=object)
        if len(unseen := labels[match(known, labels) < 0]):
            raise ValueError(
                f"Column {name!r} holds {listed(pd.unique(unseen))}, which the reward model never saw. "
                'Leave those rows out, or use reward_model="fitted", which pools over them.'
            )

    def needs_means(self, estimator: Any) -> bool:
        """Whether some labels must stand as their `LabelMeans`, since the estimator takes no sparse matrix."""
        return bool(self.wide) and not get_tags(estimator).input_tags.sparse

    def indicators(self, features: FeatureMatrix) -> Any:
        """The matrix with an indicator for every label, which is sparse if a column has many."""
        return features.sparse() if self.wide else features.dense()


@dataclass(frozen=True, eq=False)
class LabelMeans:
    """Writes features out, with one number in place of the indicators of each column that has many labels.

    That is the label's entry of ``means``: how far its mean reward lies from that of all rows, in standard
    deviations, and shrunk as a random effect is. It is 0 for a label that has no rows.
    """

    encode: NumericFeatures
    means: Floats

    @classmethod
    def fit(cls, encode: NumericFeatures, features: FeatureMatrix, reward: Floats, weight: Floats) -> Self:
        """The means of the labels in some rows."""
        residual = reward - np.average(reward, weights=weight)
        residual /= np.sqrt(np.average(residual**2, weights=weight)) or 1.0
        means = np.zeros(features.width)
        for codes in features.codes[encode.wide]:
            means[: codes.max() + 1] += shrunken_means(codes, residual, weight)
        return cls(encode, means)

    def __call__(self, features: FeatureMatrix) -> Floats:
        """The dense matrix (context, feature)."""
        encode = self.encode
        place = np.cumsum(encode.narrow) - 1
        codes = place[np.delete(features.codes, encode.wide, axis=0)]
        rest = FeatureMatrix(features.numbers, place[features.places], codes, int(place[-1]) + 1)
        return np.hstack([rest.dense(), self.means[features.codes[encode.wide]].T])

    def held_out(self, features: FeatureMatrix, reward: Floats, weight: Floats, fold: Integers) -> Floats:
        """The matrix of the rows that were fitted, each with the means of the other folds.

        A mean that held the row's own reward would seem to foretell it, and the estimator would trust it too far.
        """
        matrix = self(features)
        for each in np.unique(fold):
            if (others := fold != each).any():
                means = self.fit(self.encode, features.take(others), reward[others], weight[others])
                matrix[~others] = means(features.take(~others))
        return matrix
