"""The doubly robust estimate of the joint objective (Kallus, Mao, Wang and Zhou, 2022)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from .._base.arrays import Floats, Integers
from .._base.checks import number, whole_number
from .._base.progress import tracked
from .._logs.log import BanditLog
from .._rewards.choice import rewards_of
from ._joint import JointEstimate
from ._method import Estimate, Method
from ._sample import Sample

# A model's continuous rewards are rounded to this many steps. The correction makes up for that too.
_STEPS = 4096


@dataclass(frozen=True)
class DoublyRobustJointDRO(Method):
    """The objective of :class:`JointDRO`, estimated as by Kallus, Mao, Wang and Zhou (ICML 2022).

    V = max over α of −α log W − α radius, with W = mean(Σ π(a|x) f(x, a) + w (exp(−r/α) − f(x, a))),
    where f = E[exp(−R/α) | x, a] comes from a model fitted to the other folds. It is consistent if
    either the model or the propensities are right. At radius 0 it is the usual doubly robust estimate.

    The model is a whole distribution, which gives f at every α. That is the authors' "continuum"
    form; their "localised" one, which regresses at one first guess of α, is then not needed.

    Parameters
    ----------
    radius
        One number, in nats.
    reward_model
        As for :func:`fdro_cvx.fit_rewards`.
    folds
        The number of folds, at least 2. They are the same on every call, and keep clusters whole.

    Examples
    --------
    >>> from fdro_cvx import baselines
    >>> baselines.DoublyRobustJointDRO(0.1)
    DoublyRobustJointDRO(radius=0.1, reward_model='auto', folds=5)
    """

    radius: float
    _: KW_ONLY
    reward_model: Any = "auto"
    folds: int = 5

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", number(self.radius, "radius", least=0))
        object.__setattr__(self, "folds", whole_number(self.folds, "folds", least=2))

    def _estimate(self, sample: Sample) -> Estimate:
        parts = [(sample.pair, sample.reward, sample.share / sample.propensity)]
        for held_out in tracked(_folds(sample, self.folds), "Fitting the rewards of each fold"):
            parts.extend(_corrections(sample, held_out, self.reward_model))
        return JointEstimate(sample, self.radius, *map(np.concatenate, zip(*parts, strict=True)))


def _folds(sample: Sample, folds: int) -> list[Floats]:
    """The part of each entry that lies in each fold. The rows behind a count are dealt one by one."""
    random, cluster = np.random.default_rng(0), sample.rows.cluster
    count = np.ceil(sample.count).astype(np.int64)
    units, name = (count.sum(), "rows") if cluster is None else (int(cluster.max()) + 1, "clusters")
    if units < 2 * folds:
        raise ValueError(f"{folds} folds need {2 * folds} {name}, and the log has {units}. Use JointDRO.")
    if cluster is None:
        parts = random.multinomial(count, np.full(folds, 1 / folds)).T / count
    else:
        parts = 1.0 * (random.permutation(units)[cluster] % folds == np.arange(folds)[:, None])
    return [part for part in parts if part.any()]


def _without(sample: Sample, held_out: Floats) -> BanditLog:
    """The log less a fold. It keeps every context, so that a model fitted to it predicts for all."""
    return sample.log._holding(replace(sample.rows, count=sample.count * (1 - held_out)).take(held_out < 1))


def _corrections(
    sample: Sample, held_out: Floats, reward_model: Any
) -> Iterator[tuple[Integers, Floats, Floats]]:
    """The model's rewards as (pair, reward, mass): added for the fold's contexts, taken off for its rows."""
    share = sample.share * held_out
    seen = sample.by_pair(share).sum(axis=1, keepdims=True)
    factor = (seen - sample.by_pair(share / sample.propensity)).ravel()
    low, step = sample.reward.min(), np.ptp(sample.reward) / _STEPS
    for block in rewards_of(_without(sample, held_out), reward_model).blocks(whole_support=False):
        batch = block.supports.batch
        pair = batch.spread(block.pairs)
        mass = factor[pair] * batch.nominal
        reward = batch.values[mass != 0]
        if sample.log._cells.outcomes is None:
            reward = low + step * np.round((reward - low) / step)
        yield pair[mass != 0], reward, mass[mass != 0]
