"""The simulated environment of the paper's Table 1 and section 6.1."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from .._api.log import BanditLog
from .._core.arrays import Floats
from .._core.checks import number, shown, suggestion
from ._environment import (
    even_points,
    generator,
    policy_means,
    require_columns,
    row_count,
    shares,
)

_GROUPS = np.array([1, 2, 3, 4])
_FEATURES = ["x1", "x2", "x3", "x4"]

# Table 1. The first axis of the means and slopes is the kind of group: 1 and 3, then 2 and 4.
_TRAINING_MIX = np.array([0.1, 0.4, 0.1, 0.4])
_LOGGING = np.array([0.1, 0.2, 0.4, 0.3])
_MEANS = np.array([[0.35, 0.5, 0.2, 0.14], [0.35, 0.2, 0.5, 0.14]])

# The sizes sum to twice the smallest mean, so they are as large as a Bernoulli mean allows.
_PATTERN = np.array([0.10, -0.08, 0.06, -0.04])
_SLOPES = np.array([[sign * np.roll(_PATTERN, action) for action in range(4)] for sign in (1, -1)])


@dataclass(frozen=True)
class Simulation:
    """The paper's simulated environment: four groups, four actions and a shift in the groups' mix.

    A context is ``group`` (1 to 4) and ``x1`` to ``x4``, which are uniform on [0, 1]. The mean
    reward is the entry below plus a linear function of ``x1`` to ``x4`` that averages to zero.

    ==================  ====  ====  ====  ====
    action              0     1     2     3
    ==================  ====  ====  ====  ====
    groups 1 and 3      0.35  0.5   0.2   0.14
    groups 2 and 4      0.35  0.2   0.5   0.14
    logged with chance  0.1   0.2   0.4   0.3
    ==================  ====  ====  ====  ====

    The training mix of the groups is (0.1, 0.4, 0.1, 0.4). The group is one number, so a linear
    policy cannot give every group its best action, and must choose whom to serve less well.

    Parameters
    ----------
    rewards : {"bernoulli", "gaussian"}
        The distribution of a reward about its mean.
    spread : float
        The standard deviation of Gaussian rewards.

    Notes
    -----
    The paper leaves the slopes to an appendix that is not available. Here they are
    (0.10, −0.08, 0.06, −0.04), rotated one place for each action and negated in groups 2 and 4:
    equally large for every pair, and as large as keeps every mean in [0, 1]. The range of the
    features and the Gaussian spread are this package's choices too.

    Examples
    --------
    >>> from fdro_cvx.datasets import Simulation
    >>> list(Simulation().sample(100))
    ['group', 'x1', 'x2', 'x3', 'x4', 'action', 'reward', 'propensity']
    """

    rewards: Literal["bernoulli", "gaussian"] = "bernoulli"
    _: KW_ONLY
    spread: float = 0.2

    def __post_init__(self) -> None:
        if self.rewards not in (kinds := ("bernoulli", "gaussian")):
            raise ValueError(f"rewards cannot be {shown(self.rewards)}. {suggestion(self.rewards, kinds)}")
        number(self.spread, "spread", least=0)

    def sample(self, rows: int, *, mix: Sequence[float] | None = None, seed: int = 0) -> pd.DataFrame:
        """Draw logged rows from a population with this ``mix`` of the groups (default: as trained)."""
        rows = row_count(rows)
        random = generator(seed)
        frame = pd.DataFrame(random.random((rows, len(_FEATURES))), columns=_FEATURES)
        frame.insert(0, "group", random.choice(_GROUPS, rows, p=_mix(mix)))
        action = random.choice(len(_LOGGING), rows, p=_LOGGING)
        mean = _means(frame)[np.arange(rows), action]
        if self.rewards == "bernoulli":
            reward = (random.random(rows) < mean).astype(float)
        else:
            reward = random.normal(mean, self.spread)
        return frame.assign(action=action, reward=reward, propensity=_LOGGING[action])

    def log(self, rows: int, *, mix: Sequence[float] | None = None, seed: int = 0) -> BanditLog:
        """The rows of :meth:`sample` as a log."""
        frame = self.sample(rows, mix=mix, seed=seed)
        context = ["group", *_FEATURES]
        return BanditLog(frame, context=context, action="action", reward="reward", propensity="propensity")

    def mean_reward(self, frame: pd.DataFrame) -> xr.DataArray:
        """The true mean reward (row, action) of every action for each row of ``frame``."""
        return _by_row_and_action(_means(frame), frame, "mean_reward", "true mean reward")

    def q_value(self, frame: pd.DataFrame, *, reward_radius: float) -> xr.DataArray:
        """The true worst mean reward (row, action) over a KL ball, found without the package's solvers."""
        mean = _means(frame)
        radius = number(reward_radius, "reward_radius", least=0)
        if self.rewards == "bernoulli":
            worst = _worst_bernoulli(mean, radius)
        else:
            worst = mean - self.spread * np.sqrt(2 * radius)
        return _by_row_and_action(worst, frame, "q_value", "true worst-case mean reward")

    def true_value(self, policy: Any, *, mix: Sequence[float] | None = None) -> float:
        """The policy's mean reward in a population with this ``mix``, integrated on 65,536 fixed points.

        ``policy`` is anything that ``evaluate_policy`` takes.
        """
        weights = _mix(mix)
        points = even_points(_FEATURES)
        frame = pd.DataFrame({"group": _GROUPS}).merge(points, how="cross")
        value = policy_means(policy, frame, np.arange(len(_LOGGING)), _LOGGING, _means(frame))
        return float(weights @ value.reshape(len(_GROUPS), -1).mean(axis=1))


def _mix(mix: Sequence[float] | None) -> Floats:
    """The checked shares of the four groups, which by default are those of training."""
    return _TRAINING_MIX if mix is None else shares(mix, "mix", len(_GROUPS))


def _unit_columns(frame: pd.DataFrame, names: list[str]) -> Floats:
    """The named columns, which must lie in [0, 1]."""
    require_columns(frame, names)
    values = frame[names].to_numpy(float)
    if len(outside := np.argwhere(~((values >= 0) & (values <= 1)))):
        row, column = outside[0]
        raise ValueError(
            f"Column {names[column]!r} must lie in [0, 1]; row {row} holds {values[row, column]}."
        )
    return values


def _by_row_and_action(values: Floats, frame: pd.DataFrame, name: str, long_name: str) -> xr.DataArray:
    """A table (row, action), indexed like the frame."""
    coords = {"row": frame.index.to_numpy(), "action": np.arange(values.shape[1])}
    return xr.DataArray(values, coords, ("row", "action"), name, {"long_name": long_name})


def _means(frame: pd.DataFrame) -> Floats:
    """The true mean reward (row, action) of a frame of contexts."""
    require_columns(frame, ["group"])
    if (stray := ~frame["group"].isin(_GROUPS)).any():
        raise ValueError(
            f"Column 'group' must hold 1, 2, 3 or 4, not {shown(frame['group'][stray].iloc[0])}."
        )
    centred = _unit_columns(frame, _FEATURES) - 0.5
    odd = frame["group"].to_numpy(int) % 2 == 1
    means = np.where(odd[:, None], _MEANS[0] + centred @ _SLOPES[0].T, _MEANS[1] + centred @ _SLOPES[1].T)
    return np.maximum(means, 0.0)


def _worst_bernoulli(mean: Floats, radius: float) -> Floats:
    """The least q with KL(Bernoulli(q) ‖ Bernoulli(mean)) ≤ radius, by bisection."""
    from scipy.special import rel_entr

    if radius == 0:
        return mean
    low = np.zeros_like(mean)
    high = mean
    for _ in range(52):
        middle = (low + high) / 2
        inside = rel_entr(middle, mean) + rel_entr(1 - middle, 1 - mean) <= radius
        low = np.where(inside, low, middle)
        high = np.where(inside, middle, high)
    return high
