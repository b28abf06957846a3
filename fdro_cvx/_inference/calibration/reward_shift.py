"""How far the rewards of a target lie from the source's, in the same context and under the same action.

Rewards are compared within cells. With few contexts, a cell is a (context, action) pair. With many,
it is a stratum of an action, in which cross-fitted models expect much the same reward and the same change.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Integers
from ..._data.store import MOST_OUTCOMES
from ..._rewards.conditional.atoms import point_masses
from ..._rewards.fitted import predicted_moments
from .context_shift import folded
from .divergence import Divergences, Estimate, Largest, quantile_bins, side_of_majority
from .mean_shift import MeanShifts
from .samples import Samples

_DECILES = 10
_MOST_BINS = 20
_LEAST_ROWS = 5
_MOST_THIN_SHARE = 0.2
_MOST_CHANGES = 8
_MOST_MEANS = 5
_FEW_ACTIONS = 10
_LEAST_PLACED = 5000
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class RewardShift:
    """The divergence for the policy and for each action, and each action's share of decisions without rows.

    ``out_of_reach`` says whether the mean reward fell further than any radius allows: first for the
    policy, and then for each action.
    """

    whole: Estimate
    by_action: list[Estimate]
    out_of_reach: list[bool]
    uncovered: Floats
    method: str


def _rows(samples: Samples, key: Integers, size: int) -> Floats:
    """The effective number of independent units with each key, in the source or the target, whichever has fewer."""
    split = len(samples.source)
    return np.minimum(
        samples.source.effective_units_by(key[:split], size),
        samples.target.effective_units_by(key[split:], size),
    )


def _pairs(samples: Samples, use: Floats, least: float) -> Integers | None:
    """Each (context, action)'s stratum: its context, or one for all thin pairs. None if too many are thin."""
    contexts, actions = use.shape
    pair = samples.both("context").astype(np.int64) * actions + samples.both("action")
    thin = _rows(samples, pair, use.size).reshape(use.shape) < least
    if use[thin].sum() > _MOST_THIN_SHARE * use.sum():
        return None
    return np.where(thin, contexts, np.arange(contexts)[:, None])


def _expected(samples: Samples, fold: Integers, actions: int) -> Floats:
    """The source's mean and standard deviation, and the target's mean, for each (row, action), from the other folds."""
    context = samples.both("context")
    split = len(samples.source)
    moments = np.zeros((3, len(fold), actions))
    for held in (fold == number for number in np.unique(fold)):
        source = samples.source.take(~held[:split])
        target = samples.target.take(~held[split:])
        if len(source) and len(target):
            moments[:2, held] = predicted_moments(source, samples.contexts, context[held], actions)
            moments[2, held] = predicted_moments(target, samples.contexts, context[held], actions)[0]
    return moments


def _standing_for_all(samples: Samples, actions: int) -> Floats:
    """Masses under which some rows stand for all, each side's adding up to about a half.

    Every row counts while the actions are few. With many, rows are taken at even steps of mass, so that
    placing them in each action's strata takes time in proportion to the rows alone.
    """
    mass = samples.balanced
    size = max(_LEAST_PLACED, _FEW_ACTIONS * len(mass) // actions)
    return mass if size >= len(mass) else np.diff(np.round(np.cumsum(mass) * size), prepend=0) / size


@dataclass(frozen=True, eq=False)
class _Strata:
    """The ``stratum`` of each row under its own action, and the ``values`` to compare within strata.

    ``context`` and ``mass`` describe rows that stand for the target, and ``targets`` has their stratum
    under every action.
    """

    stratum: Integers
    values: Floats
    context: Integers
    mass: Floats
    targets: Integers


def _strata(samples: Samples, room: Floats, is_smooth: bool) -> tuple[Samples, _Strata]:
    """Put the samples in folds, and group the rows by what models expect, into about ``room`` strata for each action.

    The values to compare are the rewards or, if they are smooth, their standardised residuals.
    """
    if has_room := room.max() >= 2:
        samples, fold = folded(samples)
    values = samples.both("reward")
    mass = _standing_for_all(samples, len(room))
    standing = np.flatnonzero(mass)
    stratum = np.zeros(len(values), dtype=np.int64)
    table = np.zeros((len(standing), len(room)), dtype=np.int64)
    if has_room:
        mean, deviation, later = _expected(samples, fold, len(room))
        np.maximum(deviation, 0.05 * deviation.mean() or 1.0, out=deviation)
        taken = samples.both("action")
        for action, strata in enumerate(room):
            own = np.flatnonzero(taken == action)
            rows = np.append(standing, own[mass[own] == 0])
            # The action's other rows get their strata without moving the borders.
            weight = np.where(mass[rows] > 0, mass[rows], _NEGLIGIBLE)
            # A residual is already free of the mean, so all the room goes to the change.
            changes = int(np.clip(strata if is_smooth else np.sqrt(strata), 1, _MOST_CHANGES))
            means = 1 if is_smooth else int(np.clip(strata // changes, 1, _MOST_MEANS))
            level = quantile_bins(mean[rows, action], weight, means)
            change = (later[rows, action] - mean[rows, action]) / deviation[rows, action]
            found = level * changes + quantile_bins(change, weight, changes, level)
            table[:, action] = found[: len(standing)]
            stratum[rows[taken[rows] == action]] = found[taken[rows] == action]
        if is_smooth:
            logged = np.arange(len(values)), taken
            values = (values - mean[logged]) / deviation[logged]
    in_target = standing >= len(samples.source)
    chosen = standing[in_target]
    return samples, _Strata(stratum, values, samples.both("context")[chosen], mass[chosen], table[in_target])


def _bins(samples: Samples, values: Floats, cell: Integers, cells: int) -> Integers:
    """Each value's bin within its cell. A value that most rows have gets one, and the rest get their own."""
    mass = samples.both("mass")
    side = side_of_majority(values, mass)
    group = cell if side is None else 3 * cell + side
    fewest = 2 if side is None else 1
    bins = np.clip(_rows(samples, group, 3 * cells) // 10, fewest, _MOST_BINS).astype(np.int64)
    code = quantile_bins(values, mass, bins[group], group)
    return code if side is None else code + _MOST_BINS * side


def reward_shift(samples: Samples, policy: Floats, sign: float) -> RewardShift:
    """The cells' divergences, weighted by the target's share of each context times the policy.

    None is less than the radius that moves the cells' weighted mean as far as it moved. Rewards times
    ``sign`` are better when higher.
    """
    actions = policy.shape[1]
    distinct, index = np.unique(samples.both("reward"), return_inverse=True)
    least = max(10, 3 * min(len(distinct), _DECILES))
    by_action = _rows(samples, samples.both("action"), actions)
    share = np.bincount(samples.target.context, samples.target.mass, len(policy)).astype(float)
    use = share[:, None] * policy * (by_action >= _LEAST_ROWS)
    # In a small cell, the few bins that there is room for would hide much of a change in continuous rewards.
    least_in_pair = least if len(distinct) <= _DECILES else 10 * _DECILES
    pairs = None if samples.contexts.continuous() else _pairs(samples, use, least_in_pair)
    if pairs is not None:
        stratum = pairs[samples.both("context"), samples.both("action")]
        values = samples.both("reward")
        targets = pairs
        mass = share
        chance = policy
    else:
        is_smooth = len(distinct) > MOST_OUTCOMES and not len(
            point_masses(np.bincount(index, samples.both("mass")))
        )
        samples, strata = _strata(samples, by_action // (5 * least), is_smooth)
        stratum = strata.stratum
        values = strata.values
        targets = strata.targets
        mass = strata.mass
        chance = policy[strata.context]
    cell = stratum * actions + samples.both("action")
    cells = (max(stratum.max(), targets.max()) + 1) * actions
    is_few = len(distinct) <= _DECILES
    outcome = np.searchsorted(distinct, values) if is_few else _bins(samples, values, cell, cells)
    found = Divergences(samples.source, samples.target, cell, outcome, cells)
    wanted = (targets * actions + np.arange(actions)).ravel()
    covered = found.rows >= _LEAST_ROWS
    weight = np.bincount(wanted, (mass[:, None] * chance).ravel(), cells) / mass.sum()
    population = np.bincount(wanted, np.repeat(mass, actions), cells).astype(float)
    action = np.arange(cells) % actions
    means = MeanShifts(samples.source, samples.target, sign * values, cell, cells)
    moves = [means.mean(weight * covered), *means.by_group(population * covered, action, actions)]
    return RewardShift(
        Largest(found.mean(weight * covered), moves[0]),
        list(map(Largest, found.by_group(population * covered, action, actions), moves[1:])),
        [move.out_of_reach for move in moves],
        np.bincount(action, weight * ~covered).astype(float),
        "model" if pairs is None else "counts",
    )
