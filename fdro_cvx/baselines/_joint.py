"""One KL ball on context and reward together (Si et al., 2020; the paper's section 3)."""

import math
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Batch, Floats, Integers
from .._core.checks import number
from .._core.errors import AccuracyWarning, warn
from ._method import BaselineObjective, Method
from ._sample import Sample

_GROWTH = 1.5
_LARGEST_EXPONENT = 50.0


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
        return JointObjective(
            sample, self.radius, sample.pair, sample.reward, sample.share / sample.propensity
        )


def _signed_dual(rewards: Floats, law: Floats, radius: float) -> tuple[float, float] | None:
    """V and α where some masses are negative: the dual's first maximum, coming down from large α.

    Further down, Σ law exp(−r/α) may reach zero and the dual be unbounded. None if that comes first.
    """
    from scipy.optimize import brentq

    span = float(np.ptp(rewards))
    x = (rewards - rewards[0]) / span

    def excess(beta: float) -> float:
        tilt = law * np.exp(-beta * x)
        total = tilt.sum()
        return -beta * (tilt @ x) / total - math.log(total) - radius if total > 1e-200 else math.nan

    low = 0.0
    high = math.sqrt(2 * radius)
    if radius < 1e-12:
        mean = law @ x
        deviation = span * math.sqrt(max(law @ (x - mean) ** 2, 0.0))
        return rewards[0] + span * mean - deviation * high, deviation / high if radius else math.inf
    while (found := excess(high)) < 0 and high < 1e6:
        low = high
        high = high * _GROWTH
    if not found >= 0:
        return None
    beta = brentq(excess, low, high)
    return rewards[0] - span * (math.log(law @ np.exp(-beta * x)) + radius) / beta, span / beta


class JointObjective(BaselineObjective):
    """The worst mean of a law of rewards in which entry i has the mass π(pair[i]) mass[i], normalised."""

    def __init__(self, sample: Sample, radius: float, pair: Integers, reward: Floats, mass: Floats) -> None:
        from scipy.sparse import csr_array

        super().__init__(sample)
        self.radius, (contexts, actions) = radius, self.layout.shape
        self.rewards, atom = np.unique(reward, return_inverse=True)
        self.mass = csr_array((mass, (atom, pair)), shape=(len(self.rewards), contexts * actions))

    def _worst(self, law: Floats) -> tuple[float, float, Floats]:
        """V, α, and the law that was solved, which is another only if negative masses had to go."""
        from .._dual.kl import solve_kl

        if law.min() < -1e-12 and (found := _signed_dual(self.rewards, law, self.radius)):
            return *found, law
        if law.min() < 0:
            law = np.maximum(law, 0) / np.maximum(law, 0).sum()
        solution = solve_kl(Batch.dense(self.rewards, law), np.array([self.radius]), distribution=False)
        assert solution.multiplier is not None
        return float(solution.value[0]), float(solution.multiplier[0]), law

    def __call__(self, policy: Floats) -> tuple[float, Floats]:
        mass = self.mass @ policy.ravel()
        if not (total := mass.sum()) > 1e-100:
            return self.rewards[0] - self.scale * self.radius, self.mass.sum(axis=0).reshape(policy.shape)
        value, alpha, law = self._worst(mass / total)
        if alpha == math.inf:
            slope = self.rewards - value
        elif alpha > 0:
            exponent = (value - self.rewards) / alpha + self.radius
            slope = -alpha * np.expm1(np.minimum(exponent, _LARGEST_EXPONENT))
        else:
            # A saturated ball is flat in the policy. Taking off the radius to spare shows the way out.
            is_worst = self.rewards <= value
            chance = law[is_worst].sum()
            value -= self.scale * (self.radius + math.log(chance))
            slope = self.scale * (1 - is_worst / chance)
        return value, (slope @ self.mass).reshape(policy.shape) / total

    def variables(self, policy: Floats) -> dict[str, float]:
        mass = self.mass @ policy.ravel()
        law = mass / mass.sum()
        value, alpha, solved = self._worst(law)
        nominal = float(law @ self.rewards)
        if np.abs(solved - law).max() > 1e-9:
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
