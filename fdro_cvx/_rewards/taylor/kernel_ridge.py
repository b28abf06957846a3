"""Ridge regression with the exponential kernel exp(−‖x − x′‖), in Nyström's low-rank form.

Each column's length scale and each action's penalty maximise the marginal likelihood of the first
target. All targets then share them, so the predicted moments are those of one weighting of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ..._base.arrays import Floats
from ..._logs.contexts import Contexts
from ..._logs.encoding import Encoder
from ..conditional.estimators import reader
from ..conditional.sample import Sample

_LANDMARKS = 300
_TUNING_LANDMARKS = 80
_TUNING_ROWS = 10_000
_MOST_TUNED_COLUMNS = 12
_PENALTIES = np.geomspace(1e-2, 1e6, 33)


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """prediction = intercept + kernel(context, landmarks) × coefficients, for each action and target."""

    read: Callable[[Contexts], Floats]
    scale: Floats
    landmarks: Floats
    intercept: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, sample: Sample, contexts: Contexts, actions: int, targets: Floats) -> Self:
        read, random = reader(None, contexts, sample), np.random.default_rng(0)
        features = read(contexts.take(sample.context))
        logged = np.unique(sample.context, return_index=True)[1]
        landmarks = features[random.permutation(logged)[:_LANDMARKS]]
        some = np.sort(random.permutation(len(sample))[:_TUNING_ROWS])
        tuning = sample.take(some), features[some], targets[some, :1]

        def loss(scale: Floats) -> float:
            return _ridge(*tuning, actions, scale, landmarks[:_TUNING_LANDMARKS])[0]

        names = np.array(
            [each.column for each in Encoder.fit(contexts, np.ones(contexts.size)).features] or [""]
        )
        scale = _tuned(loss, np.array([names == name for name in dict.fromkeys(names)]))
        return cls(read, scale, landmarks, *_ridge(sample, features, targets, actions, scale, landmarks)[1:])

    def predict(self, contexts: Contexts) -> Floats:
        """The targets (context, action, target)."""
        kernel = _kernel(self.read(contexts), self.landmarks, self.scale)
        return self.intercept + np.tensordot(kernel, self.coefficients, (1, 1))


def _kernel(features: Floats, landmarks: Floats, scale: Floats) -> Floats:
    return np.exp(-cdist(features * scale, landmarks * scale))


def _tuned(loss: Callable[[Floats], float], columns: Floats) -> Floats:
    """Each feature's inverse length scale, moved by factors of four while the loss clearly falls."""
    scale = np.full(columns.shape[1], 0.5 / np.sqrt(len(columns)))
    moves = [np.ones(len(scale)), *(columns if 1 < len(columns) <= _MOST_TUNED_COLUMNS else [])]
    least = loss(scale)
    for move in moves:
        for factor in (0.25, 4.0):
            steps = 0
            while steps < 2 and (trial := loss(scale * factor**move)) < least - 1:
                scale, least, steps = scale * factor**move, trial, steps + 1
            if steps:
                break
    return scale


def _ridge(
    sample: Sample, features: Floats, targets: Floats, actions: int, scale: Floats, landmarks: Floats
) -> tuple[float, Floats, Floats]:
    """−2 log marginal likelihood, the intercepts, and the coefficients (action, landmark, target).

    An action with no rows predicts the whole log's mean.
    """
    values, vectors = np.linalg.eigh(_kernel(landmarks, landmarks, scale))
    whiten = vectors[:, values > 1e-9 * values[-1]] / np.sqrt(values[values > 1e-9 * values[-1]])
    intercept = np.tile(np.average(targets, axis=0, weights=sample.mass), (actions, 1))
    coefficients, total, size = np.zeros((actions, len(landmarks), targets.shape[1])), 0.0, len(landmarks)
    for action, spans in sample.by_action():
        products = np.zeros((size + targets.shape[1] + 1,) * 2)
        for span in spans:
            kernel = _kernel(features[span], landmarks, scale)
            matrix = np.column_stack([kernel, targets[span], np.ones(len(kernel))])
            matrix *= np.sqrt(sample.mass[span, None])
            products += matrix.T @ matrix
        mass, means = products[-1, -1], products[-1, :-1] / products[-1, -1]
        centred = products[:-1, :-1] - mass * np.outer(means, means)
        spectrum, rotation = np.linalg.eigh(whiten.T @ centred[:size, :size] @ whiten)
        basis, spectrum = whiten @ rotation, np.maximum(spectrum, 0)
        moment = basis.T @ centred[:size, size:]
        left = centred[size, size] - (moment[:, 0] ** 2 / (spectrum + _PENALTIES[:, None])).sum(axis=1)
        losses = max(mass - 1, 0) * np.log(np.maximum(left, 1e-12 * mass))
        losses += np.log1p(spectrum / _PENALTIES[:, None]).sum(axis=1)
        coefficients[action] = basis @ (moment / (spectrum + _PENALTIES[losses.argmin()])[:, None])
        intercept[action] = means[size:] - means[:size] @ coefficients[action]
        total += losses.min()
    return total, intercept, coefficients
