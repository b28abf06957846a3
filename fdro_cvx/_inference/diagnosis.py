"""What a log can support.

The figures say how many rows stand behind each pair, where a reward set saturates, and how well the reward
model predicts held-out rows. `findings` reads those figures, and says in a few sentences what is amiss.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .._core.arrays import Array, Floats, totals
from .._core.checks import percent
from .._core.descriptions import MISMATCH_ATTR, UNTRIED_REGIONS_ATTR
from .._core.pieces import added
from .._data.effective import effective_rows
from .._data.frames import counted
from .._data.log import LogData
from .._data.rows import Rows
from .._data.store import MemoryStore, constant
from .._policies.layers import Policy
from .._rewards.empirical import action_means
from .._rewards.model import Rewards
from .._rewards.warnings import OVERLAP_REMEDY, THIN_ROWS, UNTRIED_SHARE, saturated_pairs
from .._sets.base import UncertaintySet
from .._sets.kl import KLBall

_FOLDS = 5
_LEAST_ROWS = 20
# Past this many rows, one fold measures the error well enough.
_MANY_ROWS = 2_000

# Below this many rows with other than the usual reward, an action's mean is not known to a fifth of itself.
FEW_EVENTS = 25
# From this share of the decisions on thin or unlogged pairs, nothing can be concluded.
THIN_SHARE = 0.25
_FEW_ROWS = 100


def _worst_by_pair(sign: float, piece: MemoryStore) -> Floats:
    worst = np.full(piece.contexts.size * piece.actions, np.inf)
    np.minimum.at(worst, piece.rows.pair(piece.actions), sign * piece.rows.reward)
    return worst


def _mass_at(sign: float, worst: Floats, piece: MemoryStore) -> list[Floats]:
    pair = piece.rows.pair(piece.actions)
    return [totals(pair, piece.rows.mass * (sign * piece.rows.reward == worst[pair]), len(worst))]


def _chance_of_worst(log: LogData, rewards: Rewards) -> Floats:
    """The chance of each pair's worst reward, under a model or among its own rows. NaN without an estimate."""
    chance = np.full(rewards.layout.shape, np.nan)
    if not rewards.pools_contexts:
        pieces = log.store.pieces()
        worst = pieces.reduce(partial(_worst_by_pair, log.sign), partial(np.min, axis=0))
        (mass,) = pieces.reduce(partial(_mass_at, log.sign, worst), added)
        return np.divide(mass.reshape(chance.shape), log.cells.mass, out=chance, where=log.cells.mass > 0)
    for block in rewards.blocks(whole_support=False) if rewards.has_distribution else ():
        batch = block.supports.batch
        worst = batch.min(np.where(batch.nominal > 0, batch.values, np.inf))
        chance.flat[block.pairs] = batch.mean((batch.values == batch.repeat(worst)).astype(float))
    return chance


def saturation_radius(log: LogData, rewards: Rewards) -> Floats:
    """−log P(the pair's worst reward): the KL radius from which Q is that reward. NaN without an estimate."""
    chance = _chance_of_worst(log, rewards)
    return np.where(chance >= 1 - 1e-12, 0.0, -np.log(chance))


def _commonest(piece: MemoryStore) -> Floats:
    """The reward with the most mass, and the least of those that tie."""
    values, index = np.unique(piece.rows.reward, return_inverse=True)
    return values[[totals(index, piece.rows.mass).argmax()]]


def _sums_by_reward(rewards: Floats, piece: MemoryStore) -> list[Floats]:
    """The mass of each of some sorted rewards and last of all others, and their counts as (reward, action)."""
    rows = piece.rows
    place = np.searchsorted(rewards, rows.reward)
    place[np.append(rewards, np.nan)[place] != rows.reward] = len(rewards)
    counts = totals(place * piece.actions + rows.action, rows.count, (len(rewards) + 1) * piece.actions)
    return [totals(place, rows.mass, len(rewards) + 1), counts.reshape(-1, piece.actions)]


def informative_rows(log: LogData) -> Floats:
    """Each action's rows whose reward is not the log's most common one, such as its clicks.

    That reward is sought among those that are the most common in some piece or in the sample.
    """
    pieces = log.store.pieces()
    sample = log.store.sample
    found = [
        pieces.reduce(_commonest, np.concatenate),
        *([] if sample is log.store else [_commonest(sample)]),
    ]
    mass, counts = pieces.reduce(partial(_sums_by_reward, np.unique(np.concatenate(found))), added)
    return np.delete(counts, mass[:-1].argmax(), axis=0).sum(axis=0)


def _importance(policy: Policy, logging: Policy | Floats, piece: MemoryStore) -> Floats:
    """Each row's π / π0. Without logged propensities, the second is a policy or one chance for each action."""
    rows = piece.rows
    logged = rows.propensity
    if logged is None:
        logged = (
            logging(piece.contexts)[rows.context, rows.action] if callable(logging) else logging[rows.action]
        )
    return policy(piece.contexts)[rows.context, rows.action] / logged


def _action_mass(piece: MemoryStore) -> list[Floats]:
    return [totals(piece.rows.action, piece.rows.mass, piece.actions)]


def policy_effective_rows(log: LogData, rewards: Rewards, policy: Policy) -> float:
    """Kish's effective number of rows under the importance weights π / π0."""
    if rewards.pools_contexts:
        # Fitting the logging policy would take one more model for each action.
        (mass,) = log.store.pieces().reduce(_action_mass, added)
        return effective_rows(log.store, partial(_importance, policy, mass / mass.sum()))
    return effective_rows(log.store, partial(_importance, policy, constant(rewards.logging_policy)))


def thin_shares(rewards: Rewards, use: Floats) -> dict[str, Any]:
    """The variables for the shares of decisions on unlogged and on thin pairs. ``use`` is each pair's share.

    Under a model, a pair counts as unlogged if its action was never tried on similar people.
    """
    evidence = np.broadcast_to(np.asarray(rewards.evidence), use.shape)
    if rewards.overlap is not None:
        evidence = np.where(rewards.overlap.untried, 0.0, evidence)
    thin = (evidence > 0) & (evidence < THIN_ROWS - 1e-9)
    return {"unlogged_share": ((), use[evidence == 0].sum()), "thin_share": ((), use[thin].sum())}


def model_attrs(rewards: Rewards, use: Floats) -> dict[str, str]:
    """The attributes that say for whom a model can only guess, and how it disagrees with the log, if it does."""
    attrs = {MISMATCH_ATTR: rewards.mismatch} if rewards.mismatch else {}
    if rewards.overlap is not None and use[rewards.overlap.untried].sum() >= UNTRIED_SHARE:
        attrs[UNTRIED_REGIONS_ATTR] = rewards.overlap.in_words(use)
    return attrs


def saturation(rewards: Rewards, reward_set: UncertaintySet) -> Array:
    """Whether the set lowers a pair's Q all the way to its worst reward, as (step, context, action)."""
    layer = rewards.worst(reward_set)
    return saturated_pairs(layer, reward_set) & (layer.q < layer.nominal_q)


def _errors(train: Rows, test: Rows, rewards: Rewards) -> Floats:
    """The held-out mass, and the squared errors of the model and of each action's mean."""
    plain = action_means(train, len(rewards.layout.actions))
    expected = rewards.held_out_means(train, test)
    squares = (test.mass @ (test.reward - guess) ** 2 for guess in (expected, plain[test.action]))
    return np.array([test.mass.sum(), *squares])


def _fold_sums(centre: Floats, piece: MemoryStore) -> list[Floats]:
    """The mass and the summed deviation from its ``centre`` of each (fold, pair), and each fold's squared ones."""
    rows = piece.rows
    assert rows.fold is not None
    pair = rows.pair(piece.actions)
    deviation = rows.reward - centre[pair]
    key = rows.fold.astype(np.int64) * len(centre) + pair
    sums = [totals(key, terms, _FOLDS * len(centre)) for terms in (rows.mass, rows.mass * deviation)]
    return [*sums, totals(rows.fold, rows.mass * deviation**2, _FOLDS)]


def _pair_means(log: LogData, rewards: Rewards) -> tuple[Rows, Floats]:
    """One row for the mean of each pair in each random fold, and each fold's squared error about those means."""
    centre = (log.sign * (rewards.worst(KLBall(0)).nominal_q + log.cost)).ravel()
    mass, total, squares = log.store.in_folds(_FOLDS, 0).pieces().reduce(partial(_fold_sums, centre), added)
    held = np.flatnonzero(mass)
    fold, pair = np.divmod(held, len(centre))
    mean = total[held] / mass[held]
    rows = Rows(*np.divmod(pair, len(log.actions)), centre[pair] + mean, weight=mass[held], fold=fold)
    return rows, np.maximum(squares - totals(fold, mass[held] * mean**2, _FOLDS), 0.0)


def held_out_fit(log: LogData, rewards: Rewards) -> tuple[float, float]:
    """The root mean square error, and the share of the error of each action's mean that the model removes.

    Both are NaN for a tiny log, and for a model that has no distribution. Under the empirical
    model, a pair whose rows are all held out gets its action's mean.
    """
    count = log.store.total_count
    sums = np.zeros(3)
    if count < _LEAST_ROWS or not rewards.has_distribution:
        return np.nan, np.nan
    if rewards.pools_contexts:
        rows, within = log.store.sample.in_folds(_FOLDS, 0).rows, np.zeros(_FOLDS)
    else:
        rows, within = _pair_means(log, rewards)
    for number in range(_FOLDS if count < _MANY_ROWS else 1):
        train = rows.without_fold(number)
        test = rows.in_fold(number)
        if len(train) and len(test):
            sums += _errors(train, test, rewards) + within[number] * np.array([0, 1, 1])
    if not sums[0]:
        return np.nan, np.nan
    return float(np.sqrt(sums[1] / sums[0])), float(1 - sums[1] / sums[2]) if sums[2] else np.nan


class Finding(NamedTuple):
    """One problem with a log, in words. With ``is_too_thin``, the log supports no conclusion at all.

    With ``lacks_rows``, some of the decisions rest on few rows, or on no similar ones.
    """

    text: str
    is_too_thin: bool = False
    lacks_rows: bool = False


def _too_thin(diagnosis: xr.Dataset) -> Finding | None:
    events = diagnosis["informative_rows"].values
    use = diagnosis["decision_share"].sum("context").values
    if not events.any():
        return Finding(
            "Every row has the same reward, so the log cannot tell the actions apart.", is_too_thin=True
        )
    if use @ (events < FEW_EVENTS) < 0.5:
        return None
    typical = np.median(events[use >= use.max() / 10])
    return Finding(
        f"The data is too thin to tell the actions apart: a typical action has {counted(typical, 'row')} "
        f"with other than the most common reward ({events.sum():,.0f} in the whole log). Collect more data, "
        "or merge actions.",
        is_too_thin=True,
    )


def _overlap(diagnosis: xr.Dataset) -> Finding | None:
    unlogged = diagnosis["unlogged_share"].item()
    thin = diagnosis["thin_share"].item()
    if unlogged + thin < 0.01:
        return None
    whose = "the policy's" if "policy_effective_rows" in diagnosis else "all possible"
    is_too_thin = unlogged + thin >= THIN_SHARE
    if regions := diagnosis.attrs.get(UNTRIED_REGIONS_ATTR):
        return Finding(
            f"{percent(unlogged + thin)} of {whose} decisions rest on no similar rows: the log all but never has "
            f"{regions}. {OVERLAP_REMEDY}",
            is_too_thin,
            lacks_rows=True,
        )
    verdict = "The data is too thin for these contexts: " if is_too_thin else ""
    none = f" ({percent(unlogged)} on none)" if unlogged else ""
    return Finding(
        f"{verdict}{percent(unlogged + thin)} of {whose} decisions rest on fewer than {THIN_ROWS} rows"
        f"{none}. Use fewer or coarser context columns.",
        is_too_thin,
        lacks_rows=True,
    )


def _effective(diagnosis: xr.Dataset) -> Finding | None:
    total = float(diagnosis.attrs.get("rows") or diagnosis["sample_size"].sum())
    weighted = diagnosis.get("policy_effective_rows")
    rows = (diagnosis["effective_rows"] if weighted is None else weighted).item()
    if rows >= _FEW_ROWS and rows >= total / 20:
        return None
    subject = "The log is" if weighted is None else "For this policy, the log is"
    if round(rows) == round(total):
        return Finding(f"The log has only {counted(total, 'row')}.", is_too_thin=True)
    return Finding(f"{subject} worth about {counted(rows, 'row')} of its {total:,.0f}.")


def _saturated(diagnosis: xr.Dataset) -> Finding | None:
    radius = diagnosis["saturation_radius"].values
    use = diagnosis["decision_share"].values
    if not (weight := use[radius > 0]).any():
        return None
    typical = np.quantile(radius[radius > 0], 0.5, weights=weight, method="inverted_cdf")
    tail = f"half of the pairs whose rewards vary fall to their worst reward at a KL radius of {typical:.2g}."
    if "saturated_share" not in diagnosis:
        return Finding(f"Keep the reward radius small: {tail}") if typical < 0.05 else None
    shares = diagnosis["saturated_share"]
    if (share := float(shares.max())) < 0.1 * weight.sum():
        return None
    where = "At its largest radius the" if shares.ndim else "The"
    return Finding(f"{where} reward set saturates {percent(share)} of the decisions: {tail}")


def _overfitted(diagnosis: xr.Dataset) -> Finding | None:
    if not (r2 := diagnosis["held_out_r2"].item()) < -0.02:
        return None
    remedy = "Use fewer context columns" + (
        ", or reward_model='fitted'." if diagnosis.attrs["reward_model"] == "empirical" else "."
    )
    return Finding(
        f"On held-out rows the reward model predicts worse than each action's plain mean (R² = {r2:.2f}), so "
        f"its differences between contexts are mostly noise. {remedy}"
    )


def _mismatched(diagnosis: xr.Dataset) -> Finding | None:
    return Finding(diagnosis.attrs[MISMATCH_ATTR]) if MISMATCH_ATTR in diagnosis.attrs else None


def findings(diagnosis: xr.Dataset) -> list[Finding]:
    """What is amiss in a result of :func:`diagnose`, gravest first. A sound log has no findings."""
    checks = (_too_thin, _overlap, _mismatched, _effective, _saturated, _overfitted)
    return [finding for check in checks if (finding := check(diagnosis))]
