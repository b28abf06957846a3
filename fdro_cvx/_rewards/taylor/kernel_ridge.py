"""Ridge regression with the exponential kernel exp(−‖x − x′‖), on Nyström's low-rank features.

Each column's length scale and each action's penalty maximise the marginal likelihood of the first
target. All targets then share them, so the predicted moments are those of one weighting of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_approximation import Nystroem

from ..._core.arrays import Floats
from ..._data.contexts import Contexts
from ..conditional.blocks import blocks_by_action
from ..conditional.estimators import NumericFeatures
from ..conditional.sample import Sample

_LANDMARKS = 300
_TUNING_LANDMARKS = 80
_TUNING_ROWS = 10_000
_MOST_TUNED_COLUMNS = 12
_PENALTIES = np.geomspace(1e-2, 1e6, 33)


@dataclass(frozen=True, eq=False)
class ActionRidges:
    """One ridge regression on Nyström features for each action.

    Those features are the kernel at the landmarks times a fixed matrix. That matrix is applied to sums and
    to coefficients, since ``Nystroem.transform`` would apply it to every row and take a third longer. So
    ``coefficients`` (action, landmark, target) multiply the kernel itself, and ``intercept`` is (action, target).
    ``deviance`` is −2 log marginal likelihood of the first target, up to a constant.
    """

    nystroem: Nystroem
    intercept: Floats
    coefficients: Floats
    deviance: float

    @classmethod
    def fit(
        cls,
        sample: Sample,
        features: Floats,
        targets: Floats,
        actions: int,
        landmarks: Floats,
        length: Floats,
    ) -> Self:
        """Fit with these landmarks and length scales. An action with no rows predicts the overall mean."""
        # Matérn's kernel of smoothness ½ is the exponential one. "laplacian" would use the L1 distance.
        nystroem = Nystroem(Matern(length, nu=0.5), n_components=len(landmarks), random_state=0).fit(
            landmarks
        )
        intercept = np.tile(np.average(targets, axis=0, weights=sample.mass), (actions, 1))
        coefficients = np.zeros((actions, len(landmarks), targets.shape[1]))
        deviance = 0.0
        for action, spans in blocks_by_action(sample.action):
            products = np.zeros((len(landmarks) + targets.shape[1] + 1,) * 2)
            for span in spans:
                kernel = nystroem.kernel(features[span], nystroem.components_)
                matrix = np.column_stack([kernel, targets[span], np.ones(len(kernel))])
                matrix *= np.sqrt(sample.mass[span, None])
                products += matrix.T @ matrix
            intercept[action], coefficients[action], least = _likeliest_ridge(
                products, nystroem.normalization_
            )
            deviance += least
        return cls(nystroem, intercept, coefficients, deviance)

    def predict(self, features: Floats) -> Floats:
        """The targets (row, action, target)."""
        kernel = self.nystroem.kernel(features, self.nystroem.components_)
        return self.intercept + np.tensordot(kernel, self.coefficients, (1, 1))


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
        landmarks = features[random.permutation(one_row_per_context)[:_LANDMARKS]]
        some = np.sort(random.permutation(len(sample))[:_TUNING_ROWS])
        tuning = sample.take(some), features[some], targets[some, :1]

        def deviance(length: Floats) -> float:
            return ActionRidges.fit(*tuning, actions, landmarks[:_TUNING_LANDMARKS], length).deviance

        length = _tuned_lengths(deviance, encode.by_column)
        return cls(encode, ActionRidges.fit(sample, features, targets, actions, landmarks, length))

    def predict(self, contexts: Contexts) -> Floats:
        """The targets (context, action, target)."""
        return self.ridges.predict(self.encode(contexts))


def _tuned_lengths(deviance: Callable[[Floats], float], by_column: Floats) -> Floats:
    """Each feature's length scale, moved by factors of four while the deviance clearly falls.

    All move together first, and then those of each column. ``by_column`` (column, feature) marks them.
    """
    columns, features = by_column.shape
    length = np.full(features, 2 * np.sqrt(columns))
    least = deviance(length)
    for moved in [np.ones(features), *(by_column if 1 < columns <= _MOST_TUNED_COLUMNS else [])]:
        for factor in (4.0, 0.25):
            steps = 0
            while steps < 2 and (trial := deviance(length * factor**moved)) < least - 1:
                length = length * factor**moved
                least = trial
                steps += 1
            if steps:
                break
    return length
