"""What every baseline shares: a log's rows with their importance weights, and the base classes of a method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.arrays import Floats, Integers, totals
from .._core.errors import CoverageWarning, warn
from .._core.pieces import Pieces, added, summed
from .._data.log import LogData
from .._data.rows import kish_size
from .._data.store import MemoryStore, Store, constant
from .._policies.layers import Policy
from .._policies.objective import Objective
from .._rewards.layout import Layout
from .._rewards.logging_policy import LoggingModel, action_frequencies
from .._rewards.registry import once_per_log

_FEW_ROWS = 30
_SMALL_SHARE = 0.05
# The weights' mean is one in expectation. It is suspect when it is off by both of these.
_DRIFT = 0.1
_DRIFT_ERRORS = 4.0


def models_logging(log: LogData) -> bool:
    """Whether the contexts are so many that only a model can estimate how the actions were chosen in each."""
    return not log.store.lists_contexts or bool(log.contexts.continuous())


def _estimated(log: LogData) -> tuple[Floats, Policy]:
    if not models_logging(log):
        table = action_frequencies(log.cells.mass)
        return table, constant(table)
    sample = log.store.sample
    model = LoggingModel.fit(sample.rows, sample.contexts, sample.actions)
    return model(sample.contexts), model


def logging_policy(log: LogData) -> tuple[Floats, Policy]:
    """The estimated chance of each action: in each of the contexts that the log lists, and as a function."""
    return once_per_log(log, "logging policy", _estimated)


@dataclass(frozen=True, eq=False)
class _Reading:
    """What makes entries of rows: the ``mass`` of all, and the ``logging`` policy if propensities are estimated."""

    sign: float
    cost: Floats
    mass: float
    logging: Policy | None


class Entries:
    """A piece of a log's distinct rows. ``reward`` is in the package's sign, after the action's cost.

    ``share`` is each entry's part of the log, and ``square`` the sum of its rows' squared shares.
    """

    def __init__(self, reading: _Reading, piece: MemoryStore) -> None:
        self._logging = reading.logging
        self.piece = piece
        self.rows = rows = piece.rows
        self.share = rows.mass / reading.mass
        self.square = self.share**2 / rows.counts
        self.reward = reading.sign * rows.reward - reading.cost[rows.action]

    @cached_property
    def pair(self) -> Integers:
        """The number of each entry's (context, action) pair."""
        return self.rows.pair(self.piece.actions)

    @cached_property
    def propensity(self) -> Floats:
        """The chance π0(a|x) of each entry's action, as logged or else as estimated."""
        if self._logging is None:
            assert self.rows.propensity is not None
            return self.rows.propensity
        return self._logging(self.piece.contexts).ravel()[self.pair]

    def weights(self, policy: Policy) -> Floats:
        """The importance weight π(a|x) / π0(a|x) of each entry."""
        return policy(self.piece.contexts).ravel()[self.pair] / self.propensity

    def by_pair(self, per_entry: Floats) -> Floats:
        """The sum of a figure over the entries of each pair, as a (context, action) table."""
        contexts = self.piece.contexts.size
        return totals(self.pair, per_entry, contexts * self.piece.actions).reshape(contexts, -1)


@dataclass(frozen=True, eq=False)
class Weighted:
    """Some ``entries`` with their importance ``weights`` under a policy."""

    entries: Entries
    weights: Floats

    @classmethod
    def of(cls, policy: Policy, entries: Entries) -> "Weighted":
        return cls(entries, entries.weights(policy))


def _mass(piece: MemoryStore) -> Any:
    return piece.rows.mass.sum()


def _reward_ends(entries: Entries) -> Floats:
    """The negated least reward and the greatest, so that a maximum merges both."""
    return np.array([-entries.reward.min(), entries.reward.max()])


def _reward_mean(entries: Entries) -> Any:
    return entries.share @ entries.reward


def _reward_variance(mean: float, entries: Entries) -> Any:
    return entries.share @ (entries.reward - mean) ** 2


def _weight_range(weighted: Weighted) -> Floats:
    """The sum of the weights times their shares, the largest weight, and the least propensity."""
    entries = weighted.entries
    return np.array([entries.share @ weighted.weights, weighted.weights.max(), entries.propensity.min()])


def _merged_range(parts: list[Floats]) -> Floats:
    means, largest, least = np.transpose(parts)
    return np.array([means.sum(), largest.max(), least.min()])


def _weight_squares(mean: float, largest: float, weighted: Weighted) -> list[Any]:
    """The squared shares: alone, times the squared weights, and times those about the mean, over the largest."""
    square = weighted.entries.square
    relative = weighted.weights / largest
    return [square.sum(), square @ relative**2, square @ (relative - mean / largest) ** 2]


class Sample:
    """The ``entries`` of a log in pieces: of all its rows, or of those in a ``store`` that stands for them."""

    def __init__(self, log: LogData, estimate_propensity: bool = False, store: Store | None = None) -> None:
        self.log = log
        compacted = log.store.compacted(propensities=True)
        self.is_part = store is not None and store is not log.store
        self.store = store.compacted(propensities=True) if store and self.is_part else compacted
        # Summed over the merged rows, not even the rounding depends on the order of the log.
        self.layout = Layout.of_log(log.with_store(compacted).listed)
        is_estimated = estimate_propensity or "propensity" not in log.roles.single
        self.propensities = "estimated" if is_estimated else "logged"
        logging = None
        if is_estimated:
            table, function = logging_policy(log)
            logging = self.store.extended(table, lambda: function)
        pieces = self.store.pieces()
        self.entries_of = partial(
            Entries, _Reading(log.sign, log.cost, pieces.reduce(_mass, summed), logging)
        )
        self.entries = pieces.map(self.entries_of)

    @cached_property
    def ends(self) -> Floats:
        """The least and the greatest reward."""
        return self.entries.reduce(_reward_ends, partial(np.max, axis=0)) * [-1, 1]

    @cached_property
    def scale(self) -> float:
        """The rewards' unit. Their range would let one outlier set the strength of a policy's penalty."""
        variance = partial(_reward_variance, self.entries.reduce(_reward_mean, summed))
        return 2 * float(np.sqrt(self.entries.reduce(variance, summed))) if np.ptp(self.ends) else 1.0

    def total(self, function: Callable[[Entries], list[Any]]) -> list[Any]:
        """The sums that a function returns, added over all entries."""
        return self.entries.reduce(function, added)

    def weighted(self, policy: Policy) -> Pieces[Weighted]:
        """The entries with their importance weights under a policy."""
        return self.entries.map(partial(Weighted.of, policy))

    def effective_size(self, policy: Policy) -> float:
        """The effective number of rows under the policy's weights. It warns if they cannot carry an estimate."""
        weighted = self.weighted(policy)
        rows = self.store.total_count
        mean, largest, least = weighted.reduce(_weight_range, _merged_range)
        if not largest > 0:
            raise ValueError(
                "The policy never takes the action that was logged, so the effective sample size is 0 and "
                "importance weights say nothing about it. Use fdro_cvx.evaluate_policy, which can model "
                "the rewards."
            )
        square, squares, spread = weighted.reduce(partial(_weight_squares, mean, largest), added)
        size = float(kish_size(mean / largest, squares))
        error = largest * np.sqrt(spread)
        if abs(mean - 1) > max(_DRIFT, _DRIFT_ERRORS * error):
            cause = (
                f"The importance weights average {mean:.3g} and not 1, so the propensities are wrong, the "
                "policy takes actions that the log lacks, or it has memorised the log. Check the "
                "propensities, or give the policy fewer columns."
            )
        elif size < max(_FEW_ROWS, _SMALL_SHARE / square) or least * rows < 1:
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
    """A baseline's estimate on one log. Calling it, as learning does, needs a sample whose store lists its contexts."""

    # The name of the reward model, if the estimate uses one.
    reward_model: str | None = None

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.layout = sample.layout
        self.scale = sample.scale

    def variables(self, policy: Policy) -> dict[str, float]:
        """The policy's ``value``, ``nominal_value`` and any other numbers, in the user's sign."""
        raise NotImplementedError


class Method:
    """A baseline's settings. A new one defines ``_objective``."""

    def _objective(self, sample: Sample) -> BaselineObjective:
        raise NotImplementedError

    def _store(self, log: LogData, learning: bool) -> Store:
        """The rows on which an estimate rests. Learning makes very many estimates, so it takes the log's sample."""
        return log.sampled.store if learning else log.store


def check_method(candidate: Any) -> Method:
    """The argument, if it is a baseline."""
    if not isinstance(candidate, Method):
        raise TypeError(
            "method must be ImportanceSampling(), POEM(penalty), JointDRO(radius) or "
            f"DoublyRobustJointDRO(radius), with brackets, not {candidate!r}."
        )
    return candidate
