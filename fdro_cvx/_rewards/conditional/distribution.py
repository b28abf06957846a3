"""The conditional distribution, put together from a mean, a spread and a shape."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from threadpoolctl import ThreadpoolController

from ..._base.arrays import Array, Floats, Integers
from ..._base.progress import progress
from ..._logs.contexts import Contexts
from . import Conditional
from .additive.basis import MOST_INDICATORS, Basis
from .additive.regressor import Regression
from .additive.smooth import IDENTITY, LOG, LOGIT
from .atoms import ATOMS, quantise, spikes
from .estimators import Classified, check_estimator, fit_regressor
from .sample import BLOCK, Sample, blocks
from .shapes import Stretched, Tilted

# Residuals below this share of the rewards' range are rounding.
_LEAST_SPREAD = 1e-9


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """On matrices this small, threads cost more than they save, and would let rounding vary by machine."""
    return _threads().limit(limits=1)


@dataclass(frozen=True, eq=False)
class Constant:
    """The one reward that the log holds."""

    reward: float
    actions: int
    atoms: int = 1

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        return np.array([self.reward]), np.ones((contexts.size, self.actions, 1))


@dataclass(frozen=True, eq=False)
class Distribution:
    """Its parts work on rewards scaled to [0, 1]. Two outcomes need neither a spread nor a shape.

    ``outcomes`` is the atoms in the log's units where all pairs share them, and else None.
    """

    basis: Basis
    actions: int
    bounds: tuple[float, float]
    outcomes: Floats | None
    mean: Callable[[Contexts, Floats], Floats]
    spread: Regression | None = None
    shape: Stretched | Tilted | None = None

    @property
    def atoms(self) -> int:
        return ATOMS if self.outcomes is None else len(self.outcomes)

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        positions, (low, high) = self.basis.positions(contexts), self.bounds
        probability = np.empty((contexts.size, self.actions, self.atoms))
        outcomes = np.empty_like(probability) if self.outcomes is None else self.outcomes
        with one_thread():
            for span in blocks(contexts.size, size=max(1, 4 * BLOCK // self.actions)):
                scaled, chance = self._block(contexts.take(span), positions[:, span])
                probability[span] = chance.reshape(-1, self.actions, self.atoms)
                if self.outcomes is None:
                    outcomes[span] = np.clip(low + (high - low) * scaled, low, high).reshape(
                        -1, self.actions, ATOMS
                    )
        return outcomes, probability

    def _block(self, contexts: Contexts, positions: Floats) -> tuple[Floats, Floats]:
        mean = np.clip(self.mean(contexts, positions), 0, 1).ravel()
        if self.shape is None:
            return np.array([0.0, 1.0]), np.column_stack([1 - mean, mean])
        spread = self.spread.table(positions).ravel() if self.spread else np.ones(len(mean))
        action = np.tile(np.arange(self.actions), contexts.size)
        features = _shape_features(
            np.repeat(positions, self.actions, axis=1), action, self.actions, mean, spread
        )
        return self.shape.at(features, mean, spread)


def fit_distribution(sample: Sample, contexts: Contexts, actions: int, estimator: Any) -> Conditional:
    """Choose the model that suits the rewards and the estimator, and fit it."""
    if estimator is not None:
        check_estimator(estimator)
    if sample.reward.min() == sample.reward.max():
        return Constant(float(sample.reward[0]), actions)
    with progress("Fitting the reward model"):
        if estimator is not None and is_classifier(estimator):
            return Classified.fit(estimator, sample, contexts, actions)
        return _fit_by_mean(sample, contexts, actions, estimator)


def _fit_by_mean(sample: Sample, contexts: Contexts, actions: int, estimator: Any) -> Distribution:
    distinct, index = np.unique(sample.reward, return_inverse=True)
    low, high = bounds = float(distinct[0]), float(distinct[-1])
    reward, binary = (sample.reward - low) / (high - low), len(distinct) == 2
    basis = Basis.fit(contexts, sample)
    positions = basis.positions(contexts, sample.context)
    if estimator is None:
        with one_thread():
            model, fitted = Regression.fit(
                basis, sample, positions, reward, actions, LOGIT if binary else IDENTITY
            )
    else:
        regressor, fitted = fit_regressor(estimator, sample, contexts, actions, held_out=not binary)
        fitted = (fitted - low) / (high - low)

    def mean(contexts: Contexts, positions: Floats) -> Floats:
        return model.table(positions) if estimator is None else (regressor(contexts) - low) / (high - low)

    if binary:
        return Distribution(basis, actions, bounds, distinct, mean)
    fitted = np.clip(fitted, 0, 1)
    with one_thread():
        size, spread, scale = np.abs(reward - fitted), None, np.ones(len(sample))
        if np.ptp(size) > _LEAST_SPREAD:
            spread, scale = Regression.fit(basis, sample, positions, size, actions, LOG)
        features = _shape_features(positions, sample.action, actions, fitted, scale)
        if len(distinct) > ATOMS and not len(spikes(np.bincount(index, sample.mass))):
            stretched = Stretched.fit(sample, features, (reward - fitted) / scale)
            return Distribution(basis, actions, bounds, None, mean, spread, stretched)
        outcomes, atom = quantise(sample.reward, sample.mass)
        tilted = Tilted.fit(sample, features, (outcomes - low) / (high - low), atom)
        return Distribution(basis, actions, bounds, outcomes, mean, spread, tilted)


def _shape_features(positions: Floats, action: Integers, actions: int, mean: Floats, spread: Floats) -> Array:
    """What a stratum may depend on. The ratios tell how near a pair is to either bound."""
    which = action == np.arange(actions)[:, None] if actions <= MOST_INDICATORS else action
    derived = [mean, np.log(spread), mean / spread, (1 - mean) / spread]
    return np.vstack([*derived, which, positions], dtype=np.float32).T
