"""Intervals for continuous rewards that stay in their partitions.

Without weights and clusters, a row enters the interval only through sums of the first three powers
of its influence. So each pair's rows are replaced by two that have the same sums, found by passes,
and the estimator of a log in memory does the rest.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .._base.arrays import Batch, Floats, Integers
from .._logs.log import BanditLog
from .._logs.partitioned.coded import Part, lottery
from .._logs.rows import Rows
from .._rewards.model import Rewards
from .._rewards.partitioned import PartitionedRewards, Signed
from .cells import CellErrors, CellSide
from .discrete import DiscreteEstimator
from .estimator import Contrast, Estimate, Estimator
from .sides import Side, Step, reward_ends
from .units import Units

NO_CROSS_FIT = "a fitted reward model needs all rows for one, and they stay in their partitions. Use a sample"
_JACKKNIFE_GROUPS = 10


def obstacle(log: BanditLog, rewards: Rewards) -> str | None:
    """Why a log whose rows stay in their partitions has no interval, if it has none."""
    named = [role for role in ("weight", "cluster") if role in log._roles.single]
    if isinstance(rewards, PartitionedRewards) and not named:
        return None
    if rewards.name != "empirical":
        return NO_CROSS_FIT
    name = " and ".join(named or ["propensity"])
    return f"it needs each row's {name}, and the rows stay in their partitions. Round or leave out the {name}"


def _influence(piece: Batch, pivot: Floats, alpha: Floats) -> Floats:
    """φ = α (1 − p* / p0), which is the centred reward without a shift and 0 in a saturated ball."""
    excess, alpha = piece.values - piece.spread(pivot), piece.spread(alpha)
    return np.select([alpha == 0, alpha == np.inf], [0.0, excess], -alpha * np.expm1(-excess / alpha))


def _powers(piece: Batch, pivot: Floats, alpha: Floats, mean: Floats) -> list[Floats]:
    """Sums of φ² and φ³, of the squared residuals, and of the residuals and their cubes below and above."""
    influence, residual = _influence(piece, pivot, alpha), piece.values - piece.spread(mean)
    below, above = np.maximum(-residual, 0.0), np.maximum(residual, 0.0)
    terms = [
        influence**2,
        influence**2 * influence,
        residual**2,
        below,
        above,
        below**2 * below,
        above**2 * above,
    ]
    return [piece.sum(piece.mass * term) for term in terms]


def _kept_sums(piece: Batch, pivot: Floats, alpha: Floats) -> list[Floats]:
    return [piece.sum(piece.mass), piece.sum(piece.mass * _influence(piece, pivot, alpha))]


@lru_cache(maxsize=1)
def _groups(part: Part, start: int) -> Integers:
    return (lottery(start, len(part.row)) * _JACKKNIFE_GROUPS).astype(np.int8)[part.row]


class _LeftOut(Signed):
    """The rewards without one of ten groups.

    Of a row's c copies a tenth leaves, give or take the √c by which c separate rows would vary.
    """

    def __call__(self, part: Part, start: int, version: int) -> tuple[Integers, Batch]:
        pairs, batch = super().__call__(part, start, version)
        group = _groups(part, start)
        root = np.sqrt(batch.mass)
        mass = batch.mass - (batch.mass - root) / _JACKKNIFE_GROUPS - root * (group == version)
        return pairs, Batch(batch.values, mass, batch.offsets)


@dataclass(frozen=True, eq=False)
class _Sums:
    """What the passes say of one side of the reward layer. Entries run over all pairs."""

    rewards: PartitionedRewards
    radius: Floats
    direction: int

    @cached_property
    def tilt(self) -> Any:
        return self.rewards.tilt(self.radius, self.direction)

    @cached_property
    def pivot(self) -> Floats:
        """The reward at which p* = p0."""
        binding = (self.tilt.multiplier > 0) & (self.tilt.multiplier < np.inf)
        return self.tilt.value + np.where(binding, self.tilt.multiplier, 0.0) * np.where(
            binding, self.radius, 0.0
        )

    @cached_property
    def powers(self) -> Floats:
        passes = self.rewards.passes(1, Signed(self.direction * self.rewards.layout.sign))
        return passes(_powers, [self.pivot, self.tilt.multiplier, self.tilt.nominal_value])[:, 0]

    @cached_property
    def bias(self) -> Floats:
        """The jackknife's. A row's group depends only on its place in the whole log."""
        passes = self.rewards.passes(_JACKKNIFE_GROUPS, _LeftOut(self.direction * self.rewards.layout.sign))
        tables = [np.broadcast_to(table, passes.shape) for table in (self.pivot, self.tilt.multiplier)]
        (kept, influence), q = passes(_kept_sums, tables), passes.solve(self.radius).value
        change = np.where(kept > 0, kept * (q - self.tilt.value) - influence, 0.0)
        return change.sum(axis=0) / np.maximum(self.rewards.cells.mass.ravel(), 1.0)


class _Side(CellSide):
    """A side of the reward layer, on the stand-in rows. ``influence`` is their φ."""

    def __init__(self, errors: CellErrors, sums: _Sums, influence: Floats) -> None:
        rewards, direction, logged = sums.rewards, sums.direction, sums.rewards.cells.logged
        self.errors, self.direction, self._sums, self._shortfalls = errors, direction, sums, {}
        self.ends, self.q = reward_ends(errors.units, direction), rewards.table(sums.tilt.value, direction)[0]
        # Residuals of just this size give the typical jumps of the real rows.
        first, third = sums.powers[3:].sum(axis=1).reshape(2, 2)
        jumps = np.sqrt(third / np.maximum(first, 1e-300)) * [-1, 1]
        residual = np.tile(jumps, len(logged))
        self.rows = Side(self.q[None], influence, residual, np.zeros(len(influence), dtype=bool))
        # And these rewards give each pair its mean and variance.
        share = errors.share.reshape(-1, 2)
        pattern = np.sqrt(share[:, ::-1] / share) * [-1, 1]
        mean = rewards.table(sums.tilt.nominal_value, direction).ravel()[logged]
        deviation = np.sqrt(sums.powers[2, logged] / rewards.cells.mass.ravel()[logged])
        self.values = (mean[:, None] + deviation[:, None] * pattern).ravel()

    @cached_property
    def bias(self) -> Floats:
        return self._sums.bias.reshape(self.q.shape)


def _two_points(sums: _Sums) -> tuple[Floats, Floats]:
    """(pair, lower or upper): the shares and values of two points with mean 0 and φ's next two moments."""
    cells = sums.rewards.cells
    second, third = sums.powers[:2, cells.logged] / cells.mass.ravel()[cells.logged]
    deviation = np.sqrt(second)
    skew = np.divide(third, deviation**3, out=np.zeros(len(third)), where=deviation**3 > 0)
    upper = np.exp(np.arcsinh(skew / 2))
    points = np.column_stack([-1 / upper, upper])
    return np.abs(points[:, ::-1]) / np.abs(points).sum(axis=1, keepdims=True), deviation[:, None] * points


class _StoodIn(DiscreteEstimator):
    def __init__(self, log: BanditLog, rewards: Any, sums: dict[int, _Sums], on_best_side: Any) -> None:
        """A pair enters a contrast from one side only, and its two rows are made for that side."""
        logged, made = rewards.cells.logged, {key: _two_points(each) for key, each in sums.items()}
        share = np.where(on_best_side.ravel()[logged, None], made.get(-1, made[1])[0], made[1][0])
        context, action = np.divmod(np.repeat(logged, 2), rewards.layout.shape[1])
        count = (share * rewards.cells.mass.ravel()[logged, None]).ravel()
        rows = Rows(context, action, np.tile(rewards.spread.ends, len(logged)), count=count)
        super().__init__(rewards, Units(log, rows, count, np.zeros(len(count), dtype=np.int64)))
        self._made = {key: _Side(self.errors, each, made[key][1].ravel()) for key, each in sums.items()}

    def _side(self, step: Step, direction: int) -> CellSide:
        return self._made[direction]


class PartitionedEstimator(Estimator):
    """For policies that were fixed before the log was seen."""

    def __init__(self, log: BanditLog, rewards: PartitionedRewards) -> None:
        self.log, self.rewards, self._sums = log, rewards, dict[tuple[Step, int], _Sums]()

    def estimate(
        self, contrast: Contrast, contexts: Step, rewards: Step, confidence: float | None
    ) -> Estimate:
        assert isinstance(self.rewards, PartitionedRewards)
        radius = np.broadcast_to(rewards.radii[0], (1, self.rewards.cells.mass.size))
        sums = {
            direction: self._sums.setdefault((rewards, direction), _Sums(self.rewards, radius, direction))
            for direction in contrast.directions
        }
        estimator = _StoodIn(self.log, self.rewards, sums, contrast.tables[0] < 0)
        return estimator.estimate(contrast, contexts, rewards, confidence)
