"""The reward model ``Taylor``, which finds Q from regressed moments in place of a distribution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..._core.arrays import Floats
from ..._core.checks import whole_number
from ..._core.errors import AccuracyWarning, warn
from ..._core.progress import tracked
from ..._data.contexts import Contexts
from ..._data.log import LogData
from ..._sets.base import UncertaintySet
from ..fitted import ModelledRewards
from ..model import Block, Keep, RewardLayer, RewardModel, Rewards
from ..warnings import percent
from .expansion import solve_expansion

if TYPE_CHECKING:
    from .moments import Moments

_HIGHEST_ORDER = 20
_REMEDY = "Use reward_model='fitted', which estimates the distribution and solves it exactly."


@dataclass(frozen=True)
class Taylor(RewardModel):
    """The paper's reward model: E[exp(−R/α)] ≈ Σ (−1/α)ʲ E[Rʲ] / j!, up to j = ``order`` (Eq. 11).

    It is accurate at small reward radii. At larger ones the expansion often has no minimum; such
    pairs get mean − sd √(2 radius), and an ``AccuracyWarning`` gives their share. It has no reward
    distribution, so it takes only a ``KLBall`` as the reward set, and cannot be certified.

    Parameters
    ----------
    order : int
        The number of moments, from 2 to 20.
    regressor : scikit-learn regressor, optional
        Predicts the moments, and is fitted to each action's rows separately. One that has a single
        output is fitted once for each moment. Default: exponential-kernel ridge regression that
        tunes its own length scales and penalties.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": "mail", "voted": [0, 1], "n": [70, 30]})
    >>> log = fd.BanditLog(frame, context=[], action="sent", reward="voted", count="n")
    >>> shift = dict(context_set=fd.KLBall(0), reward_set=fd.KLBall(0.02))
    >>> round(fd.evaluate_policy(log, "mail", reward_model=fd.Taylor(order=5), **shift).value.item(), 4)
    0.2114
    """

    order: int = 5
    regressor: Any = None

    def __post_init__(self) -> None:
        if whole_number(self.order, "order", least=2) > _HIGHEST_ORDER:
            raise ValueError(f"order must be at most {_HIGHEST_ORDER}, not {self.order}. {_REMEDY}")
        if self.regressor is not None:
            from ..conditional.estimators import check_regressor

            check_regressor(self.regressor)

    def _fit(self, log: LogData) -> Rewards:
        name = "taylor" if self == Taylor() else " ".join(repr(self).split())
        return TaylorRewards._of_log(log, name, self)


@dataclass(frozen=True, eq=False)
class TaylorRewards(ModelledRewards):
    """Moments in place of distributions. They are fitted on first use, so that a refusal is quick.

    A model that has been moved to other contexts has no rows to fit, and brings its ``regression``.
    """

    model: Taylor
    regression: "Moments | None" = None

    has_distribution = False

    @cached_property
    def _fitted(self) -> "Moments":
        """The regression of the moments on the context and the action."""
        # scikit-learn is slow to import, and only a fit needs it.
        from .moments import fit_moments

        if self.regression is not None:
            return self.regression
        assert self.training is not None
        actions = len(self.cost)
        return fit_moments(
            self.training, self.layout.contexts, actions, self.model.order, self.model.regressor
        )

    def on(self, contexts: Contexts, mass: Floats) -> Self:
        return replace(super().on(contexts, mass), regression=self._fitted)

    @cached_property
    def _moments(self) -> Floats:
        """The moments (order, pair) of the standardised reward, signed so that higher is better."""
        return self._fitted.predict(self.layout.contexts, self.layout.sign)

    def predict(self, contexts: Contexts) -> tuple[Floats, Floats]:
        moments = self._fitted
        mean = moments.center + moments.scale * moments.predict(contexts, 1.0)[0].reshape(
            contexts.size, -1, 1
        )
        return mean, np.ones(mean.shape)

    def blocks(self, whole_support: bool) -> Iterator[Block]:
        raise ValueError(f"This needs the rewards' distribution, and Taylor gives only moments. {_REMEDY}")

    def worst(self, reward_set: UncertaintySet, keep: Keep | None = None) -> RewardLayer:
        """Solve Eq. 12 for every pair at each radius, and warn of the pairs in which it has no minimum."""
        if keep is not None:
            self.blocks(whole_support=True)
        if not reward_set._is_tilt:
            raise ValueError(f"Taylor takes only a KLBall as reward_set, not {reward_set!r}. {_REMEDY}")
        steps = self.steps(reward_set)
        shape = self.layout.shape
        moments = self._moments
        lowest = self._fitted.bounds(self.layout.sign)[0]
        solved = [
            solve_expansion(moments, np.broadcast_to(np.asarray(radius, float), moments.shape[1]), lowest)
            for radius in tracked([step.radius for step in steps], "Worst-case rewards")
        ]
        q, multiplier, fell_back = (np.reshape(part, (-1, *shape)) for part in zip(*solved, strict=True))
        if fell_back.any():
            shares = ", ".join(percent(share) for share in fell_back.mean(axis=(1, 2)))
            warn(
                f"Taylor's expansion of order {self.model.order} had no valid minimum in {shares} of the "
                f"(context, action) pairs at {reward_set!r}. Those use mean − sd·√(2·radius), which may be "
                f"too high or too low. {_REMEDY}",
                AccuracyWarning,
            )
        scale = self._fitted.scale
        offset = self.layout.sign * self._fitted.center - self.cost
        # The fallback has no multiplier, and a zero would read as a saturated ball.
        multiplier = np.where(fell_back & (multiplier == 0), np.nan, multiplier)
        return RewardLayer(offset + scale * q, offset + scale * moments[0].reshape(shape), scale * multiplier)
