"""Ridge regression with the exponential kernel exp(−‖x − x′‖), on Nyström's low-rank features.

Each column's length scale and each action's penalty maximise the marginal likelihood of the first
target. All targets then share them, so the predicted moments are those of one weighting of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Floats
from ..._data.contexts import Contexts
from ..._data.features import FeatureMatrix
from ..conditional.blocks import blocks_by_action
from ..conditional.inputs import NumericFeatures
from ..conditional.sample import Sample

_LANDMARKS = 300
_TUNING_LANDMARKS = 80
_TUNING_ROWS = 10_000
_MOST_TUNED_COLUMNS = 12
_PENALTIES = np.geomspace(1e-2, 1e6, 33)


@dataclass(frozen=True, eq=False)
class Kernel:
    """exp(−‖(x − x′) / length‖) between any contexts and some ``landmarks``. Each feature has a ``length``."""

    landmarks: FeatureMatrix
    length: Floats

    def __call__(self, features: FeatureMatrix) -> Floats:
        """The kernel (context, landmark)."""
        landmarks = self.landmarks
        length = self.length[features.places]
        squares = cdist(features.numbers.T / length, landmarks.numbers.T / length, "sqeuclidean")
        for codes, landmark_codes in zip(features.codes, landmarks.codes, strict=True):
            # Two labels of a column differ in two of its indicators, which have one length.
            squares += (codes[:, None] != landmark_codes) * (2 / self.length[landmark_codes[0]] ** 2)
        return np.exp(-np.sqrt(squares, out=squares), out=squares)

    def normalization(self) -> Floats:
        """The inverse square root of the kernel among the landmarks, which turns it into Nyström features."""
        spectrum, vectors = np.linalg.eigh(self(self.landmarks))
        return vectors / np.sqrt(np.maximum(spectrum, 1e-12)) @ vectors.T


@dataclass(frozen=True, eq=False)
class ActionRidges:
    """One ridge regression on Nyström features for each action.

    Those features are the kernel at the landmarks times a fixed matrix. That matrix is applied to sums and
    to coefficients, since applying it to every row would take a third longer. So
    ``coefficients`` (action, landmark, target) multiply the kernel itself, and ``intercept`` is (action, target).
    ``deviance`` is −2 log marginal likelihood of the first target, up to a constant.
    """

    kernel: Kernel
    intercept: Floats
    coefficients: Floats
    deviance: float

    @classmethod
    def fit(
        cls, sample: Sample, features: FeatureMatrix, targets: Floats, actions: int, kernel: Kernel
    ) -> Self:
        """Fit with this kernel. An action with no rows predicts the overall mean."""
        landmarks = kernel.landmarks
        normalization = kernel.normalization()
        intercept = np.tile(np.average(targets, axis=0, weights=sample.mass), (actions, 1))
        coefficients = np.zeros((actions, len(landmarks), targets.shape[1]))
        deviance = 0.0
        for action, spans in blocks_by_action(sample.action):
            products = np.zeros((len(landmarks) + targets.shape[1] + 1,) * 2)
            for span in spans:
                values = kernel(features.take(span))
                matrix = np.column_stack([values, targets[span], np.ones(len(values))])
                matrix *= np.sqrt(sample.mass[span, None])
                products += matrix.T @ matrix
            intercept[action], coefficients[action], least = _likeliest_ridge(products, normalization)
            deviance += least
        return cls(kernel, intercept, coefficients, deviance)

    def predict(self, features: FeatureMatrix) -> Floats:
        """The targets (row, action, target)."""
        return self.intercept + np.tensordot(self.kernel(features), self.coefficients, (1, 1))


def _likeliest_ridge(products: Floats, normalization: Floats) -> tuple[Floats, Floats, float]:
    """The intercepts, coefficients and deviance at the penalty with the greatest marginal likelihood.

    ``products`` is Z′WZ, where the columns of Z are the kernel at each landmark, the targets and a constant.
    ``normalization`` turns the kernel into Nyström features, whose coefficients are penalised.
    """
    size = len(normalization)
    mass = products[-1, -1]
    means = products[-1, :-1] / mass
    centred = products[:-1, :-1] - mass * np.outer(means, means)
    spectrum, rotation = np.linalg.eigh(normalization @ centred[:size, :size] @ normalization.T)
    spectrum = np.maximum(spectrum, 0)
    directions = normalization.T @ rotation
    moment = directions.T @ centred[:size, size:]
    unexplained = centred[size, size] - (moment[:, 0] ** 2 / (spectrum + _PENALTIES[:, None])).sum(axis=1)
    deviances = max(mass - 1, 0) * np.log(np.maximum(unexplained, 1e-12 * mass))
    deviances += np.log1p(spectrum / _PENALTIES[:, None]).sum(axis=1)
    coefficients = directions @ (moment / (spectrum + _PENALTIES[deviances.argmin()])[:, None])
    return means[size:] - means[:size] @ coefficients, coefficients, deviances.min()


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """The default regressor of the moments, with its length scales tuned and its landmarks drawn."""

    encode: NumericFeatures
    ridges: ActionRidges

    @classmethod
    def fit(cls, sample: Sample, contexts: Contexts, actions: int, targets: Floats) -> Self:
        """Tune on some rows and a few landmarks, and then fit the ``targets`` (row, target) on all."""
        random = np.random.default_rng(0)
        encode = NumericFeatures.fit(contexts, sample)
        features = encode(contexts.take(sample.context))
        one_row_per_context = np.unique(sample.context, return_index=True)[1]
        landmarks = features.take(random.permutation(one_row_per_context)[:_LANDMARKS])
        some = np.sort(random.permutation(len(sample))[:_TUNING_ROWS])
        tuning = sample.take(some), features.take(some), targets[some, :1]
        few = landmarks.take(slice(_TUNING_LANDMARKS))

        def deviance(length: Floats) -> float:
            return ActionRidges.fit(*tuning, actions, Kernel(few, length)).deviance

        length = _tuned_lengths(deviance, encode.by_column)
        return cls(encode, ActionRidges.fit(sample, features, targets, actions, Kernel(landmarks, length)))

    def predict(self, contexts: Contexts) -> Floats:
        """The targets (context, action, target)."""
        return self.ridges.predict(self.encode(contexts))


def _tuned_lengths(deviance: Callable[[Floats], float], by_column: list[list[int]]) -> Floats:
    """Each feature's length scale, moved by factors of four while the deviance clearly falls.

    All move together first, and then those of each column. ``by_column`` lists those.
    """
    columns = len(by_column)
    features = sum(map(len, by_column))
    length = np.full(features, 2 * np.sqrt(columns))
    least = deviance(length)
    for places in [range(features), *(by_column if 1 < columns <= _MOST_TUNED_COLUMNS else [])]:
        moved = np.isin(np.arange(features), places)
        for factor in (4.0, 0.25):
            steps = 0
            while steps < 2 and (trial := deviance(length * factor**moved)) < least - 1:
                length = length * factor**moved
                least = trial
                steps += 1
            if steps:
                break
    return length
