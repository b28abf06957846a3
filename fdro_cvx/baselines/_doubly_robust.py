"""The doubly robust estimate of the joint objective (Kallus, Mao, Wang and Zhou, 2022)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._core.arrays import Floats, Integers, totals
from .._core.checks import number, whole_number
from .._core.progress import tracked
from .._data.rows import Rows, in_folds
from .._rewards.model import Rewards
from .._rewards.registry import rewards_of
from ._joint import JointObjective
from ._method import BaselineObjective, Method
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

    def _objective(self, sample: Sample) -> BaselineObjective:
        parts = [(sample.pair, sample.reward, sample.share / sample.propensity)]
        log = sample.log
        rows = sample.rows
        if rows.units < 2 * self.folds:
            raise ValueError(
                f"{self.folds} folds need {2 * self.folds} {log.unit_name}, and the log has {rows.units}. Use JointDRO."
            )
        rows = in_folds(rows, self.folds, np.random.default_rng(0))
        assert rows.fold is not None
        for fold in tracked(np.unique(rows.fold), "Fitting the rewards of each fold"):
            # The training log lists every context, so that a model fitted to it predicts for all.
            model = rewards_of(log.with_rows(rows.without_fold(fold)), self.reward_model)
            parts.extend(_corrections(sample, rows.in_fold(fold), model))
        return JointObjective(sample, self.radius, *map(np.concatenate, zip(*parts, strict=True)))


def _corrections(sample: Sample, held_out: Rows, model: Rewards) -> Iterator[tuple[Integers, Floats, Floats]]:
    """The model's rewards as (pair, reward, mass): added for a fold's contexts, and taken off for its rows."""
    contexts, actions = sample.layout.shape
    share = held_out.mass / sample.rows.mass.sum()
    weighted = totals(held_out.pair(actions), share / sample.propensity_of(held_out), contexts * actions)
    factor = np.repeat(totals(held_out.context, share, contexts), actions) - weighted
    low = sample.reward.min()
    step = np.ptp(sample.reward) / _STEPS
    for block in model.blocks(whole_support=False):
        batch = block.supports.batch
        pair = batch.repeat(block.pairs)
        mass = factor[pair] * batch.nominal
        reward = batch.values[mass != 0]
        if sample.log.cells.outcomes is None:
            reward = low + step * np.round((reward - low) / step)
        yield pair[mass != 0], reward, mass[mass != 0]
