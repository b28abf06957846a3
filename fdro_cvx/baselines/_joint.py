"""One KL ball on context and reward together (the paper's section 3), with two estimates of its worst mean.

One uses importance weights alone (Si et al., 2020). The other is doubly robust (Kallus et al., 2022).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .._core.checks import number, whole_number
from .._core.errors import AccuracyWarning, warn
from .._core.pieces import joined
from .._core.progress import tracked
from .._data.log import LogData
from .._data.store import Store
from .._policies.everywhere import kl_worst_mean
from .._policies.layers import ContextValues, Policy
from .._rewards.model import Rewards
from .._rewards.registry import chosen_model, unchecked_rewards
from ._method import BaselineObjective, Entries, Method, Sample, Weighted

_GROWTH = 1.5
_LARGEST_EXPONENT = 50.0

# A model's continuous rewards are rounded to this many steps. The correction makes up for that too.
_REWARD_STEPS = 4096


@dataclass(frozen=True)
class JointDRO(Method):
    """V = max over α > 0 of −α log(Σ w exp(−r/α) / Σ w) − α radius: the paper's baseline-DRO.

    This is the worst mean reward over one KL ball on context and reward together, estimated with
    self-normalised importance weights w, as in Si, Zhang, Zhou and Blanchet (2020). With two
    possible rewards it rises with the mean, so it learns what self-normalised importance sampling does.

    Parameters
    ----------
    radius
        One number, in nats.

    Examples
    --------
    >>> from fdro_cvx import baselines
    >>> baselines.JointDRO(0.1)
    JointDRO(radius=0.1)
    """

    radius: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", number(self.radius, "radius", least=0))

    def _objective(self, sample: Sample) -> BaselineObjective:
        return _WeightedJoint(sample, self.radius)


def _signed_dual(rewards: Floats, probability: Floats, radius: float) -> tuple[float, float] | None:
    """The worst mean and its multiplier α, for a distribution in which some masses are negative.

    That is the dual's first maximum, coming down from large α. Further down, Σ p exp(−r/α) may reach
    zero and the dual be unbounded. If that comes first, the answer is None.
    """
    from scipy.optimize import brentq

    span = float(np.ptp(rewards))
    x = (rewards - rewards[0]) / span

    def excess(beta: float) -> float:
        tilt = probability * np.exp(-beta * x)
        total = tilt.sum()
        return -beta * (tilt @ x) / total - math.log(total) - radius if total > 1e-200 else math.nan

    low = 0.0
    high = math.sqrt(2 * radius)
    if radius < 1e-12:
        mean = probability @ x
        deviation = span * math.sqrt(max(probability @ (x - mean) ** 2, 0.0))
        return rewards[0] + span * mean - deviation * high, deviation / high if radius else math.inf
    while (found := excess(high)) < 0 and high < 1e6:
        low = high
        high = high * _GROWTH
    if not found >= 0:
        return None
    beta = brentq(excess, low, high)
    return rewards[0] - span * (math.log(probability @ np.exp(-beta * x)) + radius) / beta, span / beta


# Parts of a distribution, as (pair, reward, mass). Under a policy π each has the mass π(pair) × mass, normalised.
Atoms = tuple[Integers, Floats, Floats]


def _weighted_atoms(entries: Entries) -> list[Atoms]:
    return [(entries.pair, entries.reward, entries.share / entries.propensity)]


class JointObjective(BaselineObjective):
    """The worst mean of the rewards under importance weights, with any further atoms as ``corrections``."""

    def __init__(self, sample: Sample, radius: float, corrections: Sequence[Atoms] = ()) -> None:
        super().__init__(sample)
        self.radius = radius
        self._corrections = corrections

    @cached_property
    def _distribution(self) -> tuple[Floats, Any]:
        """The distinct rewards, and the matrix that gives their masses from a policy's table."""
        from scipy.sparse import csr_array

        atoms = [*self.sample.entries.reduce(_weighted_atoms, joined), *self._corrections]
        self._corrections = ()
        pair, reward, mass = map(np.concatenate, zip(*atoms, strict=True))
        rewards, atom = np.unique(reward, return_inverse=True)
        return rewards, csr_array((mass, (atom, pair)), shape=(len(rewards), np.prod(self.layout.shape)))

    @property
    def rewards(self) -> Floats:
        return self._distribution[0]

    @property
    def mass(self) -> Any:
        return self._distribution[1]

    def _worst(self, probability: Floats) -> tuple[float, float, Floats]:
        """The worst mean, its multiplier, and the distribution that was solved, less any masses that had to go."""
        from .._dual.kl import solve_kl

        if probability.min() < -1e-12 and (found := _signed_dual(self.rewards, probability, self.radius)):
            return *found, probability
        if probability.min() < 0:
            probability = np.maximum(probability, 0) / np.maximum(probability, 0).sum()
        solution = solve_kl(
            Batch.dense(self.rewards, probability), np.array([self.radius]), distribution=False
        )
        assert solution.multiplier is not None
        return float(solution.value[0]), float(solution.multiplier[0]), probability

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        mass = self.mass @ policy.ravel()
        if not (total := mass.sum()) > 1e-100:
            return self.rewards[0] - self.scale * self.radius, self.mass.sum(axis=0).reshape(policy.shape)
        value, alpha, probability = self._worst(mass / total)
        if alpha == math.inf:
            slope = self.rewards - value
        elif alpha > 0:
            exponent = (value - self.rewards) / alpha + self.radius
            slope = -alpha * np.expm1(np.minimum(exponent, _LARGEST_EXPONENT))
        else:
            # A saturated ball is flat in the policy. Taking off the radius to spare shows the way out.
            is_worst = self.rewards <= value
            chance = probability[is_worst].sum()
            value -= self.scale * (self.radius + math.log(chance))
            slope = self.scale * (1 - is_worst / chance)
        return value, (slope @ self.mass).reshape(policy.shape) / total

    def _solved(self, policy: Policy) -> tuple[float, float, float, bool]:
        """The worst mean, its multiplier, the nominal mean, and whether negative masses had to go."""
        mass = self.mass @ policy(self.layout.contexts).ravel()
        probability = mass / mass.sum()
        value, alpha, solved = self._worst(probability)
        return value, alpha, float(probability @ self.rewards), np.abs(solved - probability).max() > 1e-9

    def variables(self, policy: Policy) -> dict[str, float]:
        value, alpha, nominal, is_changed = self._solved(policy)
        if is_changed:
            warn(
                f"The doubly robust estimate has no valid maximum at radius {self.radius:g}, so its "
                "negative probabilities were set to zero, and the value may be far off. Use a smaller "
                "radius, more data, or JointDRO.",
                AccuracyWarning,
            )
        elif alpha == 0 and nominal > value:
            warn(
                f"The joint ball of radius {self.radius:g} is saturated: it lets all mass move to the worst "
                "reward, so the value ignores how often the policy succeeds. Use a smaller radius.",
                AccuracyWarning,
            )
        signed = self.layout.signed
        return {"value": signed(value), "nominal_value": signed(nominal), "multiplier": alpha}


def _weighted_rewards(weighted: Weighted) -> ContextValues:
    entries = weighted.entries
    return ContextValues(entries.share * weighted.weights, entries.reward[None, None], [])


class _WeightedJoint(JointObjective):
    """With no corrections every mass is positive, so a policy is valued without bringing the rows together."""

    def _solved(self, policy: Policy) -> tuple[float, float, float, bool]:
        atoms = self.sample.weighted(policy).map(_weighted_rewards, keep=True)
        found = self.sample.store.adapted(kl_worst_mean)(atoms, self.radius)
        assert found.multiplier is not None
        return found.value.item(), found.multiplier.item(), found.nominal_value.item(), False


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

    def _store(self, log: LogData, learning: bool) -> Store:
        return log.sampled.store

    def _objective(self, sample: Sample) -> BaselineObjective:
        log = sample.log.listed
        if (units := sample.store.rows.units) < 2 * self.folds:
            raise ValueError(
                f"{self.folds} folds need {2 * self.folds} {log.unit_name}, and the log has {units}. Use JointDRO."
            )
        folded = sample.store.sample.in_folds(self.folds, 0)
        rows = folded.rows
        assert rows.fold is not None
        # The weights correct the model, so it need not agree with the log.
        reward_model = chosen_model(log, self.reward_model)
        corrections: list[Atoms] = []
        for fold in tracked(np.unique(rows.fold), "Fitting the rewards of each fold"):
            # The training log lists every context, so that a model fitted to it predicts for all.
            model = unchecked_rewards(log.with_rows(rows.without_fold(fold)), reward_model)
            held_out = sample.entries_of(replace(folded, rows=rows.in_fold(fold)))
            corrections.extend(_corrections(sample, held_out, model))
        objective = JointObjective(sample, self.radius, corrections)
        objective.reward_model = model.name
        return objective


def _corrections(sample: Sample, held_out: Entries, model: Rewards) -> Iterator[Atoms]:
    """The model's rewards as atoms: added for a fold's contexts, and taken off for its rows."""
    weighted = held_out.by_pair(held_out.share / held_out.propensity)
    factor = (held_out.by_pair(held_out.share).sum(axis=1, keepdims=True) - weighted).ravel()
    low = sample.ends[0]
    step = np.ptp(sample.ends) / _REWARD_STEPS
    for block in model.blocks(whole_support=False):
        batch = block.supports.batch
        pair = batch.repeat(block.pairs)
        mass = factor[pair] * batch.nominal
        reward = batch.values[mass != 0]
        if sample.store.cells.outcomes is None:
            reward = low + step * np.round((reward - low) / step)
        yield pair[mass != 0], reward, mass[mass != 0]
