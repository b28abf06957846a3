"""What every baseline shares: a log's rows with their importance weights, and the base classes of a method."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Floats, totals
from .._core.errors import CoverageWarning, warn
from .._data.log import LogData
from .._data.rows import Rows
from .._policies.objective import Objective
from .._rewards.layout import Layout
from .._rewards.logging_policy import estimate_logging_policy
from .._rewards.registry import once_per_log

_FEW_ROWS = 30
_SMALL_SHARE = 0.05
# The weights' mean is one in expectation. It is suspect when it is off by both of these.
_DRIFT = 0.1
_DRIFT_ERRORS = 4.0


def _estimated(log: LogData) -> Floats:
    return estimate_logging_policy(log.rows, log.contexts, len(log.actions))


def logging_policy(log: LogData) -> Floats:
    """The estimated chance of each action in each of the log's contexts."""
    return once_per_log(log, "logging policy", _estimated)


class Sample:
    """The distinct rows of a log. ``reward`` is in the package's sign, after the action's cost.

    ``share`` is each entry's part of the log, and ``square`` the sum of its rows' squared shares.
    """

    def __init__(self, log: LogData, estimate_propensity: bool = False) -> None:
        self.log = log
        self.rows = rows = log.rows.merged()
        self.count = rows.counts
        self.share = rows.mass / rows.mass.sum()
        self.square = self.share**2 / self.count
        # Summed over the merged rows, not even the rounding depends on the order of the log.
        mass = totals(rows.context, self.share)
        self.layout = replace(Layout.of_log(log), context_probability=mass / mass.sum())
        self.pair = rows.pair(len(log.actions))
        self.reward = self.layout.sign * rows.reward - log.cost[rows.action]
        self.propensities = "estimated" if estimate_propensity or rows.propensity is None else "logged"
        self.propensity = self.propensity_of(rows)
        # The range would let one outlier set the strength of a policy's penalty.
        deviation = self.reward - self.share @ self.reward
        self.scale = 2 * float(np.sqrt(self.share @ deviation**2)) if np.ptp(self.reward) else 1.0

    def propensity_of(self, rows: Rows) -> Floats:
        """The chance π0(a|x) of the action in each of some of the log's rows, as logged or else as estimated."""
        if self.propensities == "logged" and rows.propensity is not None:
            return rows.propensity
        return logging_policy(self.log)[rows.context, rows.action]

    def weights(self, policy: Floats) -> Floats:
        """The importance weight π(a|x) / π0(a|x) of each entry."""
        return policy.ravel()[self.pair] / self.propensity

    def by_pair(self, per_entry: Floats) -> Floats:
        """The sum of a figure over the entries of each pair, as a (context, action) table."""
        contexts, actions = self.layout.shape
        return totals(self.pair, per_entry, contexts * actions).reshape(contexts, -1)

    def effective_size(self, policy: Floats) -> float:
        """The effective number of rows under the policy's weights. It warns if they cannot carry an estimate."""
        weights = self.weights(policy)
        rows = self.count.sum()
        least = self.propensity.min()
        if not (largest := weights.max()) > 0:
            raise ValueError(
                "The policy never takes the action that was logged, so the effective sample size is 0 and "
                "importance weights say nothing about it. Use fdro_cvx.evaluate_policy, which can model "
                "the rewards."
            )
        relative = weights / largest
        mean = self.share @ weights
        size = self.rows.effective_rows(relative)
        error = largest * np.sqrt(self.square @ (relative - mean / largest) ** 2)
        if abs(mean - 1) > max(_DRIFT, _DRIFT_ERRORS * error):
            cause = (
                f"The importance weights average {mean:.3g} and not 1, so the propensities are wrong, the "
                "policy takes actions that the log lacks, or it has memorised the log. Check the "
                "propensities, or give the policy fewer columns."
            )
        elif size < max(_FEW_ROWS, _SMALL_SHARE / self.square.sum()) or least * rows < 1:
            cause = (
                "The estimate may rest on a few rows. Use more data, or a policy nearer to the logging one."
            )
        else:
            return size
        warn(
            f"The effective sample size is {size:,.1f} of {rows:,.0f} rows, and the smallest propensity is "
            f"{least:.2g}. {cause}",
            CoverageWarning,
        )
        return size


class BaselineObjective(Objective):
    """A baseline's estimate on one log, as a function of the policy."""

    # The name of the reward model, if the estimate uses one.
    reward_model: str | None = None

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.layout = sample.layout
        self.scale = sample.scale

    def variables(self, policy: Floats) -> dict[str, float]:
        """The policy's ``value``, ``nominal_value`` and any other numbers, in the user's sign."""
        raise NotImplementedError


class Method:
    """A baseline's settings. A new one defines ``_objective``."""

    def _objective(self, sample: Sample) -> BaselineObjective:
        raise NotImplementedError


def check_method(candidate: Any) -> Method:
    """The argument, if it is a baseline."""
    if not isinstance(candidate, Method):
        raise TypeError(
            "method must be ImportanceSampling(), POEM(penalty), JointDRO(radius) or "
            f"DoublyRobustJointDRO(radius), with brackets, not {candidate!r}."
        )
    return candidate
