"""An environment in which the rewards shift and the population does not."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._api.log import BanditLog
from .._core.arrays import Floats
from .._core.checks import number
from ._environment import even_points, generator, policy_means, row_count

_FEATURES = ["x1", "x2"]
_LOGGING = np.full(3, 1 / 3)
_MEANS = np.array([0.4, 0.5, 0.55])
_SLOPES = np.array([[0.0, 0.0], [0.2, 0.0], [0.0, 0.2]])
_DEVIATIONS = np.array([0.05, 0.2, 0.4])


@dataclass(frozen=True)
class RewardShiftSimulation:
    """Three actions with Gaussian rewards, of which the richer are the riskier.

    A context is ``x1`` and ``x2``, uniform on [0, 1], and the log takes each action equally often.

    ======  =====================  ======
    action  mean                   spread
    ======  =====================  ======
    0       0.4                    0.05
    1       0.5 + 0.2 (x1 − 0.5)   0.2
    2       0.55 + 0.2 (x2 − 0.5)  0.4
    ======  =====================  ======

    Under ``shift``, every mean falls by that many of its own standard deviations. This is the worst
    case at the reward radius ``shift**2 / 2``.

    Notes
    -----
    The paper's environment for its Figure 1e is in an appendix that is not available, so all of
    these numbers are this package's choices.

    Examples
    --------
    >>> from fdro_cvx.datasets import RewardShiftSimulation
    >>> simulation = RewardShiftSimulation()
    >>> [round(simulation.true_value(action, shift=1), 3) for action in range(3)]
    [0.35, 0.3, 0.15]
    """

    def sample(self, rows: int, *, shift: float = 0.0, seed: int = 0) -> pd.DataFrame:
        """Draw logged rows."""
        rows = row_count(rows)
        random = generator(seed)
        frame = pd.DataFrame(random.random((rows, len(_FEATURES))), columns=_FEATURES)
        action = random.choice(len(_LOGGING), rows, p=_LOGGING)
        reward = random.normal(_means(frame, shift)[np.arange(rows), action], _DEVIATIONS[action])
        return frame.assign(action=action, reward=reward, propensity=_LOGGING[action])

    def log(self, rows: int, *, shift: float = 0.0, seed: int = 0) -> BanditLog:
        """The rows of :meth:`sample` as a log."""
        frame = self.sample(rows, shift=shift, seed=seed)
        return BanditLog(frame, context=_FEATURES, action="action", reward="reward", propensity="propensity")

    def true_value(self, policy: Any, *, shift: float = 0.0) -> float:
        """The mean reward of anything that ``evaluate_policy`` takes, integrated on 16,384 fixed points."""
        frame = even_points(_FEATURES)
        actions = np.arange(len(_LOGGING))
        return float(policy_means(policy, frame, actions, _LOGGING, _means(frame, shift)).mean())


def _means(frame: pd.DataFrame, shift: float) -> Floats:
    """The true mean reward (row, action), lowered by ``shift`` standard deviations."""
    return _MEANS + (frame[_FEATURES].to_numpy() - 0.5) @ _SLOPES.T - number(shift, "shift") * _DEVIATIONS
