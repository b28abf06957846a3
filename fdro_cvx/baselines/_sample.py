"""A log's rows with their propensities, and how far importance weights on them can be trusted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._base.arrays import Floats
from .._base.errors import CoverageWarning, warn
from .._base.progress import progress
from .._logs.columns import combine
from .._logs.log import BanditLog
from .._logs.rows import Rows
from .._rewards.fitted import estimate_logging_policy
from .._rewards.layout import Layout

_FEW_ROWS, _SMALL_SHARE = 30, 0.05
# The weights' mean is one in expectation. It is suspect when it is off by both of these.
_DRIFT, _DRIFT_ERRORS = 0.1, 4.0


def logging_policy(log: BanditLog) -> Floats:
    """Each context's own frequencies of the actions or, for continuous contexts, a smooth estimate."""
    if not log._contexts.continuous():
        return log._cells.mass / log._cells.mass.sum(axis=1, keepdims=True)
    if logging_policy not in log._fitted:
        with progress("Estimating the logging policy"):
            log._fitted[logging_policy] = estimate_logging_policy(log._rows, log._contexts, len(log._actions))
    return log._fitted[logging_policy]


def _merged(rows: Rows) -> Rows:
    """Identical rows as one, in a fixed order, so that a count is the same as repeated rows."""
    keys = (rows.context, rows.action, rows.reward, rows.propensity, rows.weight, rows.cluster)
    codes = (pd.factorize(key, sort=True)[0] for key in keys if key is not None)
    entry, example = combine(codes, len(rows))
    return replace(rows.take(example), count=np.bincount(entry, rows.count).astype(float))


class Sample:
    """The distinct rows of a log. ``reward`` is in the package's sign, after the action's cost.

    ``share`` is each entry's part of the log, and ``square`` the sum of its rows' squared shares.
    """

    def __init__(self, log: BanditLog, estimate_propensity: bool = False) -> None:
        self.log, self.rows = log, _merged(log._rows)
        rows = self.rows
        assert rows.count is not None
        self.count, self.share = rows.count, rows.mass / rows.mass.sum()
        self.square = self.share**2 / self.count
        self.layout = Layout.of_log(log, np.bincount(rows.context, self.share).astype(float))
        self.pair = rows.pair(len(log._actions))
        self.reward = self.layout.sign * rows.reward - log._cost[rows.action]
        logged = None if estimate_propensity else rows.propensity
        self.propensities = "estimated" if logged is None else "logged"
        self.propensity = logging_policy(log).ravel()[self.pair] if logged is None else logged
        # The range would let one outlier set the strength of a policy's penalty.
        deviation = self.reward - self.share @ self.reward
        self.scale = 2 * float(np.sqrt(self.share @ deviation**2)) if np.ptp(self.reward) else 1.0

    def weights(self, policy: Floats) -> Floats:
        """w = π(a|x) / π0(a|x) for each entry."""
        return policy.ravel()[self.pair] / self.propensity

    def by_pair(self, per_entry: Floats) -> Floats:
        """Sums over the entries of each (context, action)."""
        contexts, actions = self.layout.shape
        return np.asarray(np.bincount(self.pair, per_entry, contexts * actions), float).reshape(contexts, -1)

    def effective_size(self, policy: Floats) -> float:
        """Kish's (Σ w)² / Σ w² under the policy. It warns if the weights cannot carry an estimate."""
        weights, rows, least = self.weights(policy), self.count.sum(), self.propensity.min()
        if not (largest := weights.max()) > 0:
            raise ValueError(
                "The policy never takes the action that was logged, so the effective sample size is 0 and "
                "importance weights say nothing about it. Use fdro_cvx.evaluate_policy, which can model "
                "the rewards."
            )
        relative, mean = weights / largest, self.share @ weights
        size = float((self.share @ relative) ** 2 / (self.square @ relative**2))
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
